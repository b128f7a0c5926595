//! From the steps as the recorder saw them to those that a replay can follow.
//!
//! The recorder notes what a download brought as soon as it is there. A replay must not wait for that, so each check
//! moves to the first step at which the program could know that the work was done.

use super::order::{Clock, Order};
use super::{Call, Check, Mark, Object, Piece, Span, Step};
use cuda_driver::description::{Handle, Wait, Work};
use std::collections::{BTreeMap, BTreeSet};

/// Work that may still be running.
struct Running {
    /// Its number among the calls that are kept.
    number: u64,
    clock: Clock,
    pageable: Vec<Object>,
    checks: Vec<Check>,
}

pub struct Arranger {
    /// The number that the GPU had for the program.
    device: i32,
    order: Order,
    calls_kept: u64,
    /// By the recorder's numbers.
    running: BTreeMap<u64, Running>,
    /// For each call that was left out, its number.
    left_out: Vec<u64>,
    pageable: BTreeSet<Object>,
    /// Those of them that are only kept for running work.
    released: BTreeSet<Object>,
    latest_work: Option<Call>,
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
        Arranger {
            device,
            order: Order::default(),
            calls_kept: 0,
            running: BTreeMap::new(),
            left_out: Vec::new(),
            pageable: BTreeSet::new(),
            released: BTreeSet::new(),
            latest_work: None,
            out: Vec::new(),
        }
    }

    /// Gives the steps that are due now.
    pub fn take(&mut self, step: Step) -> Vec<Step> {
        let may_settle =
            step.call().is_none_or(|call| matches!(call.symbol.form.wait, Wait::Polls | Wait::Always));
        match &step {
            // Libraries ask about every GPU, and a guest may have only one.
            Step::Call(call)
                if names_another_gpu(&call.arguments, self.device) && step.gives().is_empty() =>
            {
                self.left_out.push(call.number)
            }
            Step::Call(call) => self.take_call(call, &step),
            Step::Check(check) => self.take_check(check),
            Step::Release { object } if self.pageable.remove(object) => _ = self.released.insert(*object),
            _ => {
                match &step {
                    Step::Allocate { object, .. } => _ = self.pageable.insert(*object),
                    Step::Write { at, data, .. } => self.drop_checks_of(Span::at(*at, data.bytes)),
                    Step::Release { object } => {
                        self.drop_checks_of(Span { object: *object, start: 0, end: u64::MAX })
                    }
                    _ => {}
                }
                self.order.apply(&step, true);
                self.out.push(step);
            }
        }
        if may_settle {
            self.settle();
        }
        std::mem::take(&mut self.out)
    }

    /// The last steps. A program that was stopped early has not waited for its latest work.
    pub fn finish(mut self) -> Vec<Step> {
        let has_checks = self.running.values().any(|work| !work.checks.is_empty());
        match self.latest_work.take() {
            Some(latest) if has_checks && !self.order.has_open_capture() => {
                self.take(Step::Call(Call::plain("cuCtxSynchronize", &latest, &[])))
            }
            _ => Vec::new(),
        }
    }

    fn take_call(&mut self, call: &Call, step: &Step) {
        self.calls_kept += 1;
        let clock = self.order.apply(step, true);
        if call.symbol.form.work.is_some() {
            let pageable = step.uses().into_iter().filter(|object| self.pageable.contains(object)).collect();
            // A copy that names no stream has finished with the host's memory when it returns.
            let is_blocking =
                call.symbol.form.work == Some(Work::Copy) && call.handle(Handle::Stream).is_none();
            let clock = if is_blocking { Clock::default() } else { clock };
            self.running.insert(
                call.number,
                Running { number: self.calls_kept, clock, pageable, checks: Vec::new() },
            );
            self.latest_work = Some(call.clone());
        } else if call.may_end_a_context() {
            // There may be no context left to wait in.
            self.latest_work = None;
        }
        self.out.push(step.clone());
    }

    fn take_check(&mut self, check: &Check) {
        self.drop_checks_of(check.span());
        match self.running.get_mut(&check.call) {
            Some(work) => work.checks.push(Check { call: work.number, ..check.clone() }),
            None => {
                let call = check.call - self.left_out.partition_point(|&number| number < check.call) as u64;
                self.out.push(Step::Check(Check { call, ..check.clone() }));
            }
        }
    }

    /// What is written again before the program has waited for it is never seen.
    fn drop_checks_of(&mut self, span: Span) {
        for work in self.running.values_mut() {
            work.checks.retain(|check| !check.span().overlaps(span));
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
                work.pageable.contains(&object) || work.checks.iter().any(|check| check.at.object == object)
            };
            let is_kept = self.running.values().any(is_in_use);
            if !is_kept {
                self.out.push(Step::Release { object });
            }
            is_kept
        });
    }
}
