//! What the host writes into memory that the GPU reads, and what the GPU writes for the host.
//!
//! No call shows the host's writes. So each such allocation has a shadow, which holds what a replay's memory would.
//! A difference before work is queued was written by the host. Work that may write there is waited for at once, so a
//! difference after that was written by the work.

use super::arguments::bytes_at;
use super::inputs::Inputs;
use super::own_calls::Marker;
use super::process::Process;
use cuda_driver::abi::PER_THREAD_STREAM;
use cuda_driver::description::{Access, Wait, Work};
use recording::replay::{Call, Check, Mark, Memory, Object, POISON, Reference, Span, Step, differences};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Changes that are nearer to each other become one step.
const GAP: usize = 64;
/// Work that takes longer may be waiting for the host.
const TIME_FOR_WORK: Duration = Duration::from_secs(10);
/// For a wait that can be done without.
pub const TIME_FOR_A_STREAM: Duration = Duration::from_secs(2);
/// Of a page, as far as a replay keeps an address's place in it.
const PAGE_BYTES: u64 = 4096;
const LOG_BYTES: u64 = 16 << 20;

struct Shared {
    address: u64,
    bytes: u64,
    /// Empty until it is needed.
    shadow: Vec<u8>,
}

/// Work that uses the host's memory, and was not done when we last looked.
struct Running {
    call: u64,
    end: Marker,
    /// What it writes, and where that lies in this process.
    landings: Vec<(Span, u64)>,
    /// It waits for a value in these, which the host may write at any time.
    watched: Vec<Object>,
    pageable: Vec<Object>,
}

#[derive(Default)]
pub struct Host {
    shared: BTreeMap<Object, Shared>,
    /// Any kernel may reach these, since their addresses are in memory.
    within_reach: BTreeSet<Object>,
    /// Any graph may use these. Each says whether it may write there too.
    in_graphs: BTreeMap<Object, bool>,
    running: Vec<Running>,
    log: Option<Object>,
}

impl Host {
    pub fn add(&mut self, object: Object, address: u64, bytes: u64, is_within_reach: bool) {
        self.shared.insert(object, Shared { address, bytes, shadow: Vec::new() });
        if is_within_reach {
            self.within_reach.insert(object);
        }
    }

    pub fn remove(&mut self, object: Object) {
        self.shared.remove(&object);
        self.within_reach.remove(&object);
        self.in_graphs.remove(&object);
        for work in &mut self.running {
            work.landings.retain(|(span, _)| span.object != object);
        }
    }

    pub fn has(&self, object: Object) -> bool {
        self.shared.contains_key(&object)
    }

    /// A later copy overwrites that span, so what earlier ones bring there is never seen.
    fn cut_from_landings(&mut self, later: Span) {
        for work in &mut self.running {
            let rest = |&(span, address): &(Span, u64)| {
                span.without(later).into_iter().map(move |part| (part, address + part.start - span.start))
            };
            work.landings = work.landings.iter().flat_map(rest).collect();
        }
    }

    fn whole(&self, object: Object) -> Option<Span> {
        Some(Span { object, start: 0, end: self.shared.get(&object)?.bytes })
    }

    fn shadow(&mut self, span: Span) -> Option<(&mut [u8], u64)> {
        let shared = self.shared.get_mut(&span.object)?;
        shared.shadow.resize(shared.bytes as usize, POISON);
        Some((&mut shared.shadow[span.start as usize..span.end as usize], shared.address + span.start))
    }

    /// The parts of the span that have changed, each with its new bytes. Where a copy is landing, nothing counts.
    fn take_changes(&mut self, span: Span) -> Vec<(Reference, Vec<u8>)> {
        let landings = self.running.iter().flat_map(|work| &work.landings).map(|(landing, _)| *landing);
        let mut busy = Span::joined(landings.filter(|landing| landing.overlaps(span)).collect(), 0);
        busy.push(Span { start: span.end, ..span });
        let mut changes = Vec::new();
        let mut start = span.start;
        for landing in busy {
            let part = Span { start, end: landing.start, ..span };
            start = landing.end;
            let Some((shadow, address)) = (part.start < part.end).then(|| self.shadow(part)).flatten() else {
                continue;
            };
            // SAFETY: the allocation exists. If it changes meanwhile, the copy is some mixture of old and new.
            let now = unsafe { bytes_at(address, part.bytes()) };
            for range in differences(shadow, now, GAP) {
                shadow[range.clone()].copy_from_slice(&now[range.clone()]);
                changes.push((
                    Reference { object: span.object, offset: part.start + range.start as u64 },
                    shadow[range].into(),
                ));
            }
        }
        changes
    }
}

impl Process {
    pub fn allocate(&mut self, object: Object, address: u64, bytes: u64) {
        self.emit(Step::Allocate { object, bytes, lead: address % PAGE_BYTES });
    }

    /// For memory of the program's own that the driver is to pin.
    pub fn register(&mut self, address: u64, bytes: u64, thread: u32) -> Reference {
        let object =
            self.known.add_allocation(address, bytes, Memory::Pageable, self.order.context_of(thread));
        self.allocate(object, address, bytes);
        self.host.add(object, address, bytes, false);
        Reference::to(object)
    }

    /// The JIT is told a log's size by another option, and may keep its address. A replay needs no log, so all share one.
    pub fn room_for_a_log(&mut self) -> Reference {
        if self.host.log.is_none() {
            let object = self.known.new_object();
            self.allocate(object, 0, LOG_BYTES);
            self.host.log = Some(object);
        }
        Reference::to(self.host.log.unwrap_or_default())
    }

    fn write(&mut self, at: Reference, bytes: &[u8]) {
        let marks = self.known.addresses.marks_in(bytes);
        let addressed = marks
            .iter()
            .filter_map(|(_, mark)| if let Mark::Refers(to) = mark { Some(to.object) } else { None });
        self.host.within_reach.extend(addressed.filter(|object| self.host.shared.contains_key(object)));
        let data = self.store(bytes);
        self.emit(Step::Write { at, data, marks });
    }

    fn check(&mut self, call: u64, at: Reference, bytes: &[u8]) {
        let data = self.store(bytes);
        self.emit(Step::Check(Check { call, at, data, left_out: Vec::new() }));
    }

    fn save_writes(&mut self, span: Span) {
        for (at, bytes) in self.host.take_changes(span) {
            self.write(at, &bytes);
        }
    }

    fn save_writes_to(&mut self, objects: &[Object]) {
        for span in objects.iter().filter_map(|&object| self.host.whole(object)).collect::<Vec<_>>() {
            self.save_writes(span);
        }
    }

    /// Notes what has happened since the last look.
    pub fn look_at_running_work(&mut self) {
        let mut index = 0;
        while let Some(work) = self.host.running.get(index) {
            let is_done = work.end.is_reached_within(Duration::ZERO);
            self.save_writes_to(&work.watched.clone());
            if is_done {
                let work = self.host.running.remove(index);
                self.land(work);
            } else {
                index += 1;
            }
        }
    }

    fn land(&mut self, work: Running) {
        for (span, address) in work.landings {
            // SAFETY: the program has not been told yet that the copy is done, so the memory is still there.
            let bytes = unsafe { bytes_at(address, span.bytes()) };
            if let Some((shadow, _)) = self.host.shadow(span) {
                shadow.copy_from_slice(bytes);
            }
            self.check(work.call, span.first(), bytes);
        }
        work.end.destroy();
        work.pageable.into_iter().for_each(|object| self.emit(Step::Release { object }));
    }

    /// Gives up on what is still running after a while.
    pub fn await_running_work(&mut self, gives_up: bool) {
        for work in self.host.running.iter().filter(|work| gives_up || !work.landings.is_empty()) {
            work.end.is_reached_within(TIME_FOR_A_STREAM);
        }
        self.look_at_running_work();
        for work in self.host.running.extract_if(.., |_| gives_up).collect::<Vec<_>>() {
            self.land(Running { landings: Vec::new(), ..work });
        }
    }

    fn stream_of(call: &Call, inputs: &Inputs) -> u64 {
        match inputs.stream.unwrap_or(0) {
            0 if call.symbol.is_per_thread() => PER_THREAD_STREAM,
            stream => stream,
        }
    }

    /// Writes down what the call is about to read.
    pub fn before_call(&mut self, call: &Call, inputs: &mut Inputs) {
        if inputs.obstacle.is_some() {
            // Its addresses may be wrong.
            return;
        }
        if inputs.destroyed.iter().any(|&object| self.host.has(object)) {
            // Freeing waits for the downloads, and then their memory is gone.
            self.await_running_work(false);
        }
        let work = call.symbol.form.work;
        let is_for_a_graph = self.order.is_captured(call) || (work.is_none() && call.names_a_graph());
        if is_for_a_graph {
            let touched =
                inputs.touches.drain(..).map(|touch| (touch.span.object, touch.access != Access::Reads));
            for (object, may_write) in touched.chain(inputs.reached.drain(..).map(|object| (object, true))) {
                *self.host.in_graphs.entry(object).or_default() |= may_write;
                if inputs.pageable.contains(&object) {
                    inputs.obstacle = Some("it puts pageable memory into a graph".into());
                }
            }
            return;
        }
        let mut sources = Vec::new();
        match work {
            Some(Work::Launch) => inputs.reached.extend(&self.host.within_reach),
            Some(Work::Graph) => {
                inputs.reached.extend(&self.host.within_reach);
                for (&object, &may_write) in &self.host.in_graphs {
                    if may_write { inputs.reached.push(object) } else { sources.push(object) }
                }
            }
            // The stream waits for a value, which the host may write at any time.
            Some(Work::Order) => {
                inputs.reached.extend(inputs.touches.drain(..).map(|touch| touch.span.object))
            }
            // The callback may tell another thread that a download is there, and that may reuse its memory.
            Some(Work::Callback) => self.await_running_work(false),
            _ => {}
        }
        inputs.reached.sort();
        inputs.reached.dedup();
        sources.extend(&inputs.reached);
        let reads = !sources.is_empty() || inputs.touches.iter().any(|touch| touch.access == Access::Reads);
        if reads && work.is_some() && self.callbacks.are_pending() {
            // One of them may write what the work reads.
            let end = Marker::at_end_of(Process::stream_of(call, inputs));
            end.is_reached_within(TIME_FOR_A_STREAM);
            end.destroy();
            self.note_callbacks();
        }
        self.save_writes_to(&sources);
        for touch in inputs.touches.iter().filter(|touch| touch.access == Access::Reads || !touch.is_whole) {
            if inputs.pageable.contains(&touch.span.object) {
                // SAFETY: the program has passed that much memory.
                self.write(touch.span.first(), unsafe { bytes_at(touch.address, touch.span.bytes()) });
            } else {
                self.save_writes(touch.span);
            }
        }
    }

    /// Sees to it that what the call's work writes is noted. The call must be the latest that was written down.
    pub fn after_call(&mut self, call: &Call, inputs: &mut Inputs) {
        let writes = inputs.touches.iter().filter(|touch| touch.access == Access::Writes);
        let landings: Vec<_> = writes.map(|touch| (touch.span, touch.address)).collect();
        let work = call.symbol.form.work;
        if work.is_some() && (!landings.is_empty() || !inputs.reached.is_empty()) {
            landings.iter().for_each(|(span, _)| self.host.cut_from_landings(*span));
            let end = Marker::at_end_of(Process::stream_of(call, inputs));
            let mut watched = Vec::new();
            if work == Some(Work::Order) {
                watched = std::mem::take(&mut inputs.reached);
            } else if !inputs.reached.is_empty() {
                self.check_what_work_writes(call, &end, &inputs.reached);
            } else if inputs.stream.is_none() || !inputs.pageable.is_empty() {
                // Such a copy may have returned with its data, which the program can now change or free.
                end.is_reached_within(TIME_FOR_A_STREAM);
            }
            let pageable = std::mem::take(&mut inputs.pageable);
            self.host.running.push(Running { call: self.calls, end, landings, watched, pageable });
            self.look_at_running_work();
        } else if call.symbol.form.wait != Wait::Never {
            self.look_at_running_work();
        }
    }

    fn check_what_work_writes(&mut self, call: &Call, end: &Marker, reached: &[Object]) {
        if !end.is_reached_within(TIME_FOR_WORK) {
            let seconds = TIME_FOR_WORK.as_secs();
            let why = format!(
                "its work can reach the host's memory, and is not done after {seconds} s, so its writes cannot be told from the host's"
            );
            return self.refuse(call.symbol.name, &why);
        }
        for span in reached.iter().filter_map(|&object| self.host.whole(object)).collect::<Vec<_>>() {
            for (at, bytes) in self.host.take_changes(span) {
                self.check(self.calls, at, &bytes);
            }
        }
    }
}
