//! From the steps as the recorder saw them to those that a replay can follow.
//!
//! The recorder notes what a download brought as soon as it is there. A replay must not wait for that, so each check
//! moves to the first step at which the program could know that the work was done.

use super::flow::{Flow, Inputs};
use super::order::{Clock, Order};
use super::values::visit_to;
use super::{Call, Check, Mark, Object, Piece, Span, Step, Value};
use cuda_driver::description::{Access, Handle, Kind, Place, Wait, Work};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Work that may still be running.
struct Running {
    clock: Clock,
    context: Option<Object>,
    /// The memory that it may use.
    spans: Vec<Span>,
    checks: Vec<Check>,
}

#[derive(Default)]
pub struct Arranger {
    /// The number that the GPU had for the program.
    device: i32,
    flow: Flow,
    /// Unlike that of the flow, it counts all work.
    order: Order,
    calls: u64,
    /// The new number of each piece of work, by the recorder's.
    numbers: HashMap<u64, u64>,
    /// By the new numbers.
    running: BTreeMap<u64, Running>,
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
        let may_settle =
            step.call().is_none_or(|call| matches!(call.symbol.form.wait, Wait::Polls | Wait::Always));
        match step {
            // Libraries ask about every GPU, and a guest may have only one.
            Step::Call(ref call)
                if names_another_gpu(&call.arguments, self.device) && step.gives().is_empty() => {}
            Step::Call(call) => self.take_call(call),
            Step::Check(check) => self.take_check(check),
            Step::Release { object } if self.pageable.remove(&object) => _ = self.released.insert(object),
            _ => self.take_host_step(step),
        }
        if may_settle {
            self.settle();
        }
        std::mem::take(&mut self.out)
    }

    /// The last steps. A program that was stopped early has not waited for its latest work.
    pub fn finish(mut self) -> Vec<Step> {
        self.wait_for(|work| !work.checks.is_empty());
        self.out
    }

    fn take_host_step(&mut self, step: Step) {
        match step {
            Step::Allocate { object, .. } => _ = self.pageable.insert(object),
            Step::Write { at, ref data, .. } => {
                // The program knew that such work was done in a way that no call shows, as by watching a flag.
                let span = Span::at(at, data.bytes);
                self.wait_for(|work| work.spans.iter().any(|own| own.overlaps(span)));
                self.leave_out(span);
            }
            Step::Release { object } => self.leave_out(Span::whole(object)),
            _ => {}
        }
        self.order.apply(&step, true);
        self.pass_on(step);
    }

    fn pass_on(&mut self, step: Step) {
        self.flow.apply(&step);
        self.out.push(step);
    }

    /// Adds a wait for the context of each such piece of work, unless that would break a capture.
    fn wait_for(&mut self, is_wanted: impl Fn(&Running) -> bool) {
        self.settle();
        let Some(model) = self.latest_call.clone().filter(|_| !self.order.has_open_capture()) else { return };
        let wanted = self.running.values().filter(|work| is_wanted(work));
        for context in wanted.filter_map(|work| work.context).collect::<BTreeSet<_>>() {
            let [push, pop] = visit_to(context, &model);
            for call in [push, Call::plain("cuCtxSynchronize", &model, &[]), pop] {
                self.take_call(call);
            }
            self.settle();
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

    fn take_call(&mut self, mut call: Call) {
        self.calls += 1;
        let is_reached = |mark: &&Mark| mark.uses().is_none_or(|event| self.order.is_reached(event));
        if call.symbol.base() == "cuEventElapsedTime" && !call.arguments.all_marks().iter().all(is_reached) {
            // Whether the events were done was luck.
            call.code = None;
        }
        let (is_captured, step) = (self.order.is_captured(&call), Step::Call(call.clone()));
        let clock = self.order.apply(&step, true);
        if call.symbol.base() == "cuMemAllocManaged" {
            self.managed.extend(step.gives());
        }
        if call.symbol.form.work.is_some() {
            self.numbers.insert(call.number, self.calls);
        }
        if call.changes_memory() && !is_captured {
            let Inputs { mut spans, addresses } = self.flow.inputs(&call);
            let mut written = call.spans(Access::Writes);
            written.retain(|span| self.flow.objects.is_on_host(span.object));
            written.iter().for_each(|&span| self.leave_out(span));
            spans.extend(addresses.iter().map(|at| Span::whole(at.object)).chain(written));
            let clock = if self.is_blocking(&call) { Clock::default() } else { clock };
            let context = self.order.context_of(call.thread);
            self.running.insert(self.calls, Running { clock, context, spans, checks: Vec::new() });
        } else if call.may_end_a_context() {
            // There may be no context left to wait in.
            self.running.values_mut().for_each(|work| work.context = None);
        }
        self.latest_call = Some(call);
        self.pass_on(step);
    }

    fn take_check(&mut self, mut check: Check) {
        self.leave_out(check.span());
        let Some(&number) = self.numbers.get(&check.call) else { return };
        check.call = number;
        match self.running.get_mut(&check.call) {
            Some(work) => work.checks.push(check),
            None => self.out.push(Step::Check(check)),
        }
    }

    /// What is written again before the program has waited for it is never seen.
    fn leave_out(&mut self, span: Span) {
        for work in self.running.values_mut() {
            for check in work.checks.iter_mut().filter(|check| check.span().overlaps(span)) {
                let own = check.span();
                check.leave_out(Some(
                    span.start.max(own.start) - own.start..span.end.min(own.end) - own.start,
                ));
            }
            work.checks.retain(|check| check.checked_bytes() > 0);
        }
    }

    fn settle(&mut self) {
        let done = self.order.done();
        self.running.retain(|_, work| {
            let is_done = done.includes(&work.clock);
            if is_done {
                self.out.extend(work.checks.drain(..).map(Step::Check));
            }
            !is_done
        });
        self.released.retain(|&object| {
            let is_in_use = |work: &Running| {
                work.spans.iter().any(|span| span.object == object)
                    || work.checks.iter().any(|check| check.at.object == object)
            };
            let is_kept = self.running.values().any(is_in_use);
            if !is_kept {
                self.flow.apply(&Step::Release { object });
                self.out.push(Step::Release { object });
            }
            is_kept
        });
    }
}
