//! Checks for the work that follows a program's last checked result, as when `--launches` has stopped it.

use super::spans::SpanMap;
use super::values::{refers, visit_to};
use super::{Call, Check, Data, Object, Reference, Span, Step};
use cuda_driver::description::Access;
use std::collections::VecDeque;

const MOST_CANDIDATES: usize = 256;
const MOST_CHECKS: usize = 32;
const MOST_BYTES: u64 = 256 << 20;

/// Follows the steps of a proven recording.
#[derive(Default)]
pub struct Closing {
    /// The latest effects that are known, each with its call's number.
    effects: VecDeque<(u64, Span, Data)>,
    writers: SpanMap<u64>,
    /// The call of the latest of them, and its context.
    latest: Option<(Call, Object)>,
    calls: u64,
}

impl Closing {
    /// `context` is that of the step's thread.
    pub fn follow(&mut self, step: &Step, context: Option<Object>) {
        match step {
            Step::Call(call) => {
                self.calls = call.number;
                let is_gone = call.symbol.base() == "cuMemUnmap";
                let unmapped = call.value("address").and_then(|address| address.span()).filter(|_| is_gone);
                call.spans(Access::Writes)
                    .into_iter()
                    .chain(unmapped)
                    .for_each(|span| self.writers.clear(span));
                for effect in &call.effects {
                    self.writers.set(effect.span, call.number);
                    self.effects.extend(effect.data.clone().map(|data| (call.number, effect.span, data)));
                }
                self.effects.drain(..self.effects.len().saturating_sub(MOST_CANDIDATES));
                if let Some(context) = context.filter(|_| !call.effects.is_empty()) {
                    self.latest = Some((call.clone(), context));
                }
            }
            Step::Check(check) => self.effects.retain(|(call, ..)| *call > check.call),
            Step::Release { object } => self.writers.clear(Span::whole(*object)),
            _ => {}
        }
    }

    /// Steps that download what that work has left, and check it. Their objects follow `last_object`.
    pub fn steps(&self, last_object: Object) -> Vec<Step> {
        let is_intact = |(call, span, _): &&(u64, Span, Data)| self.writers.within(*span) == [(*span, *call)];
        let (Some((model, context)), true) =
            (&self.latest, self.effects.iter().any(|effect| is_intact(&effect)))
        else {
            return Vec::new();
        };
        let call = |name, arguments: &[_]| Step::Call(Call::plain(name, model, arguments));
        let [push, pop] = visit_to(*context, model);
        let mut steps = vec![Step::Call(push), call("cuCtxSynchronize", &[])];
        let mut bytes = 0;
        for (count, (_, span, data)) in
            (1..).zip(self.effects.iter().rev().filter(is_intact).take(MOST_CHECKS))
        {
            if bytes > MOST_BYTES {
                break;
            }
            bytes += span.bytes();
            let at = Reference::to(last_object + count);
            steps.extend([
                Step::Allocate { object: at.object, bytes: span.bytes(), lead: 0 },
                call("cuMemcpyDtoH_v2", &[refers(at), refers(span.first()), (span.bytes(), None)]),
                Step::Check(Check {
                    call: self.calls + 2 + u64::from(count),
                    at,
                    data: data.clone(),
                    left_out: Vec::new(),
                }),
                Step::Release { object: at.object },
            ]);
        }
        steps.push(Step::Call(pop));
        steps
    }
}
