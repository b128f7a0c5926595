//! One recorded process: the course of each of its calls, and its file.

use super::answers::Answers;
use super::arguments::sibling;
use super::callbacks::Callbacks;
use super::folder::{Appender, Folder};
use super::host_memory::Host;
use super::inputs::{Copier, Inputs};
use super::known::Known;
use super::{own_calls, rules};
use cuda_driver::description::{Handle, Kind, Life, Shape, Wait, Work};
use cuda_driver::{Code, Values};
use recording::replay::file::{MOST_THREADS, Writer};
use recording::replay::notes::Note;
use recording::replay::order::Order;
use recording::replay::placement::Placement;
use recording::replay::{Call, Data, Lookup, Mark, Object, POISON, Piece, Reference, Step, Symbol};
use std::io;
use std::time::{Duration, Instant};

const BETWEEN_NOTES: Duration = Duration::from_millis(200);

pub struct Process {
    folder: &'static Folder,
    /// With its name.
    file: Option<(Writer<Appender>, String)>,
    pub known: Known,
    pub host: Host,
    pub order: Order,
    pub callbacks: Callbacks,
    pub placement: Placement,
    pub architectures: Option<Vec<u64>>,
    /// The system's id of each, in the order of their first calls.
    threads: Vec<libc::c_long>,
    device: Option<u64>,
    primary_context: Option<Object>,
    /// The CUDA runtime gets the primary context from a private table, and makes it current before it retains it. These
    /// calls, each with its context, are written down once that has happened.
    early_choices: Vec<(Call, u64)>,
    pub calls: u64,
    launches: u64,
    latest_note: Instant,
    /// The latest call, if it has said "not ready".
    unready: Option<Call>,
    has_worked: bool,
    pub has_ended: bool,
}

impl Process {
    pub fn new(folder: &'static Folder) -> Process {
        Process {
            folder,
            file: None,
            known: Known::default(),
            host: Host::default(),
            order: Order::default(),
            callbacks: Callbacks::default(),
            placement: Placement::default(),
            architectures: None,
            threads: Vec::new(),
            device: None,
            primary_context: None,
            early_choices: Vec::new(),
            calls: 0,
            launches: 0,
            latest_note: Instant::now(),
            unready: None,
            has_worked: false,
            has_ended: false,
        }
    }

    pub fn refuse(&mut self, call: &str, why: &str) {
        self.give_up(format!("{call} cannot be replayed: {why}"));
    }

    fn give_up(&mut self, why: String) {
        if !std::mem::replace(&mut self.has_ended, true) {
            self.folder.note(&Note::Refusal(why));
        }
    }

    fn with_writer<T: Default>(&mut self, write: impl FnOnce(&mut Writer<Appender>) -> io::Result<T>) -> T {
        let has_ended = self.has_ended;
        let attempt = || {
            let (writer, _) = match &mut self.file {
                Some(file) => file,
                none => {
                    let (out, name) = self.folder.create()?;
                    none.insert((Writer::new(out, false)?, name))
                }
            };
            write(writer).map(|result| (result, writer.bytes))
        };
        if !has_ended {
            match attempt() {
                Ok((result, bytes)) if bytes <= self.folder.most_bytes => return result,
                Ok(_) => self.give_up(format!(
                    "the recording has outgrown {} MiB after {} launches; record fewer with --launches, or raise --max-size",
                    self.folder.most_bytes >> 20,
                    self.launches
                )),
                Err(error) => self.give_up(format!("the recording cannot be written: {error}")),
            }
        }
        T::default()
    }

    pub fn store(&mut self, bytes: &[u8]) -> Data {
        self.with_writer(|writer| writer.add(bytes))
    }

    pub fn emit(&mut self, step: Step) {
        if let Step::Call(call) = &step {
            self.calls += 1;
            self.known.addresses.follow(call);
        }
        self.order.apply(&step, false);
        self.with_writer(|writer| writer.step(&step));
    }

    fn thread(&mut self) -> u32 {
        // SAFETY: takes nothing. glibc 2.17 has no function for it.
        let id = unsafe { libc::syscall(libc::SYS_gettid) };
        let number = self.threads.iter().position(|&known| known == id).unwrap_or_else(|| {
            self.threads.push(id);
            self.threads.len() - 1
        });
        if number >= MOST_THREADS as usize {
            self.give_up(format!("more than {MOST_THREADS} threads have made calls"));
        }
        number as u32
    }

    /// Writes down all that must come before the call.
    ///
    /// # Safety
    /// The values must be those of a valid call of that symbol.
    pub unsafe fn begin(&mut self, symbol: Symbol, lookup: Option<Lookup>, values: Values) -> (Call, Inputs) {
        let thread = self.thread();
        let mut call = Call {
            number: 0,
            thread,
            symbol,
            lookup,
            arguments: Piece::default(),
            code: None,
            effects: Vec::new(),
        };
        if !call.is_a_query() {
            self.note_callbacks();
            self.look_at_running_work();
        }
        if call.may_end_a_context() {
            self.await_running_work(true);
        }
        let slots = symbol.form.arguments.last().map_or(0, |last| {
            let bytes = if matches!(last.shape, Shape::Value) { last.bytes } else { 8 };
            (last.offset + bytes).next_multiple_of(8)
        });
        let mut arguments = Piece::of(vec![0; slots.into()]);
        let mut copier = Copier { process: self, call: &call, inputs: Inputs::default() };
        // SAFETY: the caller vouches for the values.
        unsafe { copier.copy_fields(values, &mut arguments, 0) };
        let mut inputs = copier.inputs;
        call.arguments = arguments;
        self.before_call(&call, &mut inputs);
        (call, inputs)
    }

    /// # Safety
    /// The values must be those that [`Process::begin`] has seen.
    pub unsafe fn end(&mut self, mut call: Call, mut inputs: Inputs, code: i32, values: Values) {
        call.code = Some(code);
        let name = call.symbol.name;
        if Code(code).is_sticky() {
            self.give_up(format!("{name} gave error {code}, so the program has faulted the GPU"));
        }
        if call.symbol.base() == "cuCtxSetCurrent" && code == 0 {
            self.early_choices.retain(|(earlier, _)| earlier.thread != call.thread);
            if inputs.obstacle.is_some() {
                return self.early_choices.push((call, sibling(values, "context").unwrap_or(0)));
            }
        }
        let has_unknown_context = self.early_choices.iter().any(|(earlier, _)| earlier.thread == call.thread);
        if has_unknown_context && call.symbol.form.work.is_some() {
            inputs.obstacle = Some("it works in a context of unknown origin".into());
        }
        if let Some(why) = inputs.obstacle.as_deref().or(rules::obstacle(&call)).filter(|_| code == 0) {
            self.refuse(name, why);
        }
        let is_left_out = match Code(code) {
            _ if has_unknown_context && call.symbol.base().starts_with("cuCtxGet") => true,
            Code::SUCCESS => false,
            // A program may ask millions of times.
            Code::NOT_READY => self.unready.as_ref() == Some(&call),
            code => inputs.obstacle.is_some() || rules::is_a_passing_failure(&call, code),
        };
        if !is_left_out && !self.has_ended {
            self.unready = (Code(code) == Code::NOT_READY).then(|| call.clone());
            // SAFETY: the caller vouches for the values.
            unsafe { self.write_down(call, &mut inputs, values) };
        }
        self.callbacks.confirm(code == 0);
        if let Some(object) = inputs.registered.filter(|_| code != 0) {
            inputs.pageable.extend(self.known.destroy(object));
        }
        self.release(inputs.pageable);
    }

    unsafe fn write_down(&mut self, mut call: Call, inputs: &mut Inputs, values: Values) {
        let has_succeeded = call.has_succeeded();
        if has_succeeded {
            let (symbol, context) = (call.symbol, self.order.context_of(call.thread));
            // SAFETY: the caller vouches for the values.
            unsafe { Answers { process: self, inputs, symbol, context }.add_to(values, &mut call.arguments) };
        }
        if call.symbol.base() == "cuGetProcAddress" {
            // What a driver offers is its own matter, until the program calls it.
            call.code = None;
        }
        self.emit(Step::Call(call.clone()));
        if has_succeeded {
            inputs.destroyed.iter().for_each(|&object| self.host.remove(object));
            self.after_call(&call, inputs);
            self.note_contexts(&call, sibling(values, "device"));
            let ended: Vec<_> =
                inputs.destroyed.iter().flat_map(|&object| self.known.destroy(object)).collect();
            self.release(ended);
            self.count(&call);
        }
        // A program may end at any moment, without running its exit handlers.
        if !call.is_a_query() {
            self.with_writer(Writer::flush);
        }
    }

    fn release(&mut self, objects: Vec<Object>) {
        for object in objects {
            self.host.remove(object);
            self.emit(Step::Release { object });
        }
    }

    fn note_contexts(&mut self, call: &Call, device: Option<u64>) {
        let Some(device) = device else { return };
        let makes_a_context = call.symbol.form.arguments.iter().any(|field| {
            field.life == Life::Made
                && matches!(field.kind, Kind::Handle(Handle::Context | Handle::GreenContext))
        });
        if makes_a_context && *self.device.get_or_insert(device) != device {
            self.refuse(
                call.symbol.name,
                "it is for a second GPU; show the program one, with CUDA_VISIBLE_DEVICES",
            );
        }
        if call.symbol.base() == "cuDevicePrimaryCtxRetain" {
            self.primary_context = call.arguments.all_marks().into_iter().find_map(Mark::gives);
            for (mut choice, value) in std::mem::take(&mut self.early_choices) {
                match self.known.handle(Handle::Context, value).map(|known| known.object) {
                    Some(context) => {
                        choice.arguments = Piece {
                            bytes: vec![0; 8],
                            marks: vec![(0, Mark::Refers(Reference::to(context)))],
                        };
                        self.emit(Step::Call(choice));
                    }
                    None => self.early_choices.push((choice, value)),
                }
            }
        } else if call.may_end_a_context() && !own_calls::is_primary_context_active(device) {
            let ended = self.primary_context.map(|context| self.known.forget_children(context));
            self.release(ended.unwrap_or_default());
        }
    }

    fn count(&mut self, call: &Call) {
        let work = call.symbol.form.work;
        if let (Some(_), Some((_, name)), Some(device)) =
            (work.filter(|_| !self.has_worked), &self.file, self.device)
        {
            self.has_worked = true;
            self.folder.note(&Note::Gpu(device as i32, own_calls::gpu(device)));
            self.folder.note(&Note::Works(name.clone()));
        }
        self.launches += u64::from(matches!(work, Some(Work::Launch | Work::Graph)));
        if (work.is_some() || call.symbol.form.wait == Wait::Always)
            && self.latest_note.elapsed() > BETWEEN_NOTES
        {
            self.latest_note = Instant::now();
            let bytes = self.file.as_ref().map_or(0, |(writer, _)| writer.bytes);
            self.folder.note(&Note::Progress { launches: self.launches, bytes });
        }
        if self.launches >= self.folder.most_launches && !self.order.has_open_capture() && !self.has_ended {
            self.await_running_work(true);
            self.with_writer(Writer::flush);
            self.folder.note(&Note::Enough);
            self.has_ended = true;
        }
    }

    /// For a kernel that the program has from a list or a private call, as cuFFT's: adds the call that finds it by its name.
    pub fn trace_kernel(&mut self, kind: Handle, value: u64, user: &Call) -> Option<Object> {
        let (finder, home_kind) = match kind {
            Handle::Function => ("cuModuleGetFunction", Handle::Module),
            Handle::Kernel => ("cuLibraryGetKernel", Handle::Library),
            _ => return None,
        };
        let Some((home, name)) = own_calls::origin_of(value, kind) else {
            return if kind == Handle::Function {
                self.trace_kernel(Handle::Kernel, value, user)
            } else {
                None
            };
        };
        let home = self.known.handle(home_kind, home)?.object;
        let object = self.known.add_handle(kind, value, false, Some(home));
        let output = Piece { bytes: vec![POISON; 8], marks: vec![(0, Mark::Gives(object))] };
        let arguments =
            [Mark::Points(output), Mark::Refers(Reference::to(home)), Mark::Points(Piece::of(name))];
        self.emit(Step::Call(Call::plain(finder, user, &arguments.map(|mark| (0, Some(mark))))));
        Some(object)
    }
}
