//! From the steps as the recorder saw them to those that a replay can follow.
//!
//! The recorder notes what a download brought as soon as it is there. A replay must not wait for that, so each check
//! moves to the first step at which the program could know that the work was done.
//!
//! A program may also know that by watching a flag in its memory, which no call shows. If it then reuses the work's
//! memory, a wait for that stream is added.

use super::flow::{Flow, Inputs};
use super::order::{Order, Queue};
use super::running::{self, Running};
use super::values::{refers, visit_to};
use super::{Call, Check, Mark, Object, Piece, Reference, Span, Step, Value};
use cuda_driver::description::{Access, Handle, Kind, Place, Wait, Work};
use std::collections::{BTreeMap, BTreeSet, HashMap};

#[derive(Default)]
pub struct Arranger {
    /// The number that the GPU had for the program.
    device: i32,
    flow: Flow,
    /// Unlike that of the flow, it counts all work.
    order: Order,
    calls: u64,
    /// By the recorder's number of each piece of work: its new number, and whether it is a copy.
    numbers: HashMap<u64, (u64, bool)>,
    running: Running,
    /// The latest work in each queue that has written for the host, and is no copy. That may have been a flag.
    latest_flags: BTreeMap<Queue, u64>,
    managed: BTreeSet<Object>,
    pageable: BTreeSet<Object>,
    /// Those of them that are only kept for running work.
    released: BTreeSet<Object>,
    /// The calls of our own take its thread and its route.
    latest_call: Option<Call>,
    out: Vec<Step>,
}

fn names_another_gpu(piece: &Piece, device: i32) -> bool {
    piece.marks.iter().any(|(offset, mark)| match mark {
        Mark::Device => !piece.bytes[*offset as usize..].starts_with(&device.to_le_bytes()),
        Mark::Points(child) => names_another_gpu(child, device),
        _ => false,
    })
}

impl Arranger {
    pub fn new(device: i32) -> Arranger {
        Arranger { device, ..Arranger::default() }
    }

    /// Gives the steps that are due now.
    pub fn take(&mut self, step: Step) -> Vec<Step> {
        match step {
            // Libraries ask about every GPU, and a guest may have only one.
            Step::Call(ref call)
                if names_another_gpu(&call.arguments, self.device) && step.gives().is_empty() => {}
            Step::Call(call) => self.take_call(call),
            Step::Check(check) => self.take_check(check),
            Step::Release { object } if self.pageable.remove(&object) && self.running.uses(object) => {
                self.released.insert(object);
            }
            _ => self.take_host_step(step),
        }
        std::mem::take(&mut self.out)
    }

    /// The last steps. A program that was stopped early has not waited for its latest work.
    pub fn finish(mut self) -> Vec<Step> {
        self.wait_for(self.running.with_checks());
        self.out
    }

    fn take_host_step(&mut self, step: Step) {
        match step {
            Step::Allocate { object, .. } => _ = self.pageable.insert(object),
            Step::Write { at, ref data, .. } => {
                let span = Span::at(at, data.bytes);
                self.wait_for(self.running.users_of(span));
                self.running.leave_out(span);
            }
            Step::Release { object } => self.running.leave_out(Span::whole(object)),
            _ => {}
        }
        let is_a_wait = matches!(step, Step::Await { .. });
        self.order.apply(&step, true);
        self.pass_on(step);
        if is_a_wait {
            self.settle();
        }
    }

    fn pass_on(&mut self, step: Step) {
        self.flow.apply(&step);
        self.out.push(step);
    }

    /// Adds a wait for the stream of each, or else for its context, unless that would break a capture.
    fn wait_for(&mut self, numbers: Vec<u64>) {
        for number in numbers {
            let Some(&running::Work { queue, context: Some(context), .. }) = self.running.get(number) else {
                continue;
            };
            let Some(model) = self.latest_call.clone().filter(|_| !self.order.has_open_capture()) else {
                return;
            };
            let wait = match queue {
                Queue::Created(stream) if self.flow.objects.has(stream) => {
                    Call::plain("cuStreamSynchronize", &model, &[refers(Reference::to(stream))])
                }
                Queue::Legacy(_) => Call::plain("cuStreamSynchronize", &model, &[(0, None)]),
                _ => Call::plain("cuCtxSynchronize", &model, &[]),
            };
            let [push, pop] = visit_to(context, &model);
            [push, wait, pop].into_iter().for_each(|call| self.take_call(call));
        }
    }

    /// A copy that names no stream has finished with the host's memory when it returns, unless the driver takes that
    /// for the device's.
    fn is_blocking(&self, call: &Call) -> bool {
        let is_taken_for_the_devices = |value: &Value| {
            let is_named_as_the_hosts =
                matches!(value.field.kind, Kind::Address(Place::OnHost)) || call.symbol.base() == "cuMemcpy";
            value.reference().is_some_and(|at| {
                self.managed.contains(&at.object)
                    || (self.flow.objects.is_on_host(at.object) && !is_named_as_the_hosts)
            })
        };
        call.symbol.form.work == Some(Work::Copy)
            && call.handle(Handle::Stream).is_none()
            && !call.values().iter().any(is_taken_for_the_devices)
    }

    /// Before other work overwrites that span.
    fn make_way(&mut self, span: Span) {
        let may_have_been_seen = |number: &u64| {
            let work = self.running.get(*number).filter(|work| !work.checks.is_empty());
            work.and_then(|work| self.latest_flags.get(&work.queue)).is_some_and(|flag| flag >= number)
        };
        self.wait_for(self.running.users_of(span).into_iter().filter(may_have_been_seen).collect());
        self.running.leave_out(span);
    }

    /// The host's memory that the call's work uses. Of what a kernel is given, only the start is known.
    fn host_spans(&self, call: &Call) -> Vec<Span> {
        let Inputs { mut spans, addresses } = self.flow.inputs(call);
        spans.extend(addresses.into_iter().map(|at| Span::at(at, 1)).chain(call.spans(Access::Writes)));
        spans.retain(|span| self.flow.objects.is_on_host(span.object));
        spans
    }

    fn take_call(&mut self, mut call: Call) {
        let form = call.symbol.form;
        let runs = call.changes_memory() && !self.order.is_captured(&call);
        if runs {
            call.spans(Access::Writes).into_iter().for_each(|span| self.make_way(span));
        }
        let is_reached = |mark: &&Mark| mark.uses().is_none_or(|event| self.order.is_reached(event));
        if call.symbol.base() == "cuEventElapsedTime" && !call.arguments.all_marks().iter().all(is_reached) {
            // Whether the events were done was luck.
            call.code = None;
        }
        let step = Step::Call(call.clone());
        let clock = self.order.apply(&step, true);
        self.calls += 1;
        if form.work.is_some() {
            self.numbers.insert(call.number, (self.calls, form.work == Some(Work::Copy)));
        }
        if runs && !self.is_blocking(&call) {
            let (queue, context) = (self.order.queue_of(&call), self.order.context_of(call.thread));
            let spans = self.host_spans(&call);
            // The program may see such a write before the recorder sees that its work is done, and notes a check.
            let is_on_host = |span: &Span| self.flow.objects.is_on_host(span.object);
            if form.work != Some(Work::Copy) && call.spans(Access::Writes).iter().any(is_on_host) {
                self.latest_flags.insert(queue, self.calls);
            }
            self.running.add(self.calls, running::Work { clock, queue, context, spans, checks: Vec::new() });
        } else if call.may_end_a_context() {
            self.running.forget_contexts();
        } else if call.symbol.base() == "cuMemAllocManaged" {
            self.managed.extend(step.gives());
        }
        self.latest_call = Some(call);
        self.pass_on(step);
        if matches!(form.wait, Wait::Polls | Wait::Always) {
            self.settle();
        }
    }

    fn take_check(&mut self, check: Check) {
        self.running.leave_out(check.span());
        let Some(&(call, is_a_copy)) = self.numbers.get(&check.call) else { return };
        if let Some(work) = self.running.get(call).filter(|_| !is_a_copy) {
            let latest = self.latest_flags.entry(work.queue).or_default();
            *latest = call.max(*latest);
        }
        self.out.extend(self.running.add_check(Check { call, ..check }).map(Step::Check));
    }

    fn settle(&mut self) {
        let done = self.running.take_done(self.order.done());
        self.out.extend(done.iter().flat_map(|work| work.checks.clone()).map(Step::Check));
        for object in done.iter().flat_map(|work| &work.spans).map(|span| span.object) {
            if !self.running.uses(object) && self.released.remove(&object) {
                self.pass_on(Step::Release { object });
            }
        }
    }
}
