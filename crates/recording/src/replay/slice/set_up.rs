//! Adding to chosen steps all that they cannot do without.

use super::{Slicer, is_a_wait};
use crate::replay::{Call, Memory, Object, Span, Step};
use cuda_driver::description::{Access, Handle, Life, Work};
use std::collections::{BTreeMap, BTreeSet};

fn chooses_a_context(call: &Call) -> bool {
    matches!(call.symbol.base(), "cuCtxSetCurrent" | "cuCtxPushCurrent" | "cuCtxPopCurrent")
}

pub fn destroys(call: &Call) -> bool {
    call.may_end_a_context() || call.symbol.form.arguments.iter().any(|field| field.life == Life::Destroyed)
}

/// Whether it changes how an object, or the whole process, behaves from now on.
fn is_a_setting(call: &Call, step: &Step) -> bool {
    let is_for_captures = call.symbol.base() == "cuThreadExchangeStreamCaptureMode";
    call.has_succeeded()
        && call.symbol.form.work.is_none()
        && step.gives().is_empty()
        && !(is_a_wait(call)
            || call.is_a_query()
            || destroys(call)
            || chooses_a_context(call)
            || is_for_captures)
}

impl Slicer {
    /// A library's kernel and its function share their settings.
    fn family_of(&self, object: Object) -> Object {
        let giver = self.givers.get(&object).and_then(|&place| self.steps[place].call());
        let kernel = giver
            .filter(|call| call.symbol.base() == "cuKernelGetFunction")
            .and_then(|call| call.kernels().pop());
        kernel.map_or(object, |kernel| kernel.object)
    }

    pub(super) fn is_on_host(&self, object: Object) -> bool {
        self.allocations.get(&object).is_some_and(|allocation| allocation.memory.is_on_host())
    }

    /// The earlier steps that have made the contents of the host memory that this one reads.
    fn host_writers(&self, place: usize) -> Vec<usize> {
        let inputs = &self.facts[place].inputs;
        let whole = |object| Span { object, start: 0, end: u64::MAX };
        let mut spans: Vec<_> =
            inputs.spans.iter().copied().chain(inputs.addresses.iter().map(|at| whole(at.object))).collect();
        match &self.steps[place] {
            Step::Check(check) => spans.push(check.span()),
            Step::Call(call) if call.symbol.form.work.is_none() => spans.extend(call.spans(Access::Reads)),
            _ => {}
        }
        spans.retain(|span| self.is_on_host(span.object));
        let mut writers = Vec::new();
        for span in Span::joined(spans, 0) {
            // A kernel may also wait for what the host writes later.
            let end = if span.end == u64::MAX { self.steps.len() } else { place };
            for earlier in (self.givers[&span.object]..end).rev() {
                let written = match &self.steps[earlier] {
                    Step::Write { at, data, .. } => vec![Span::at(*at, data.bytes)],
                    Step::Call(call) if earlier < place && self.is_work(earlier) => {
                        call.spans(Access::Writes)
                    }
                    _ => continue,
                };
                let may_write =
                    self.facts[earlier].inputs.addresses.iter().any(|at| at.object == span.object);
                if may_write || written.iter().any(|own| own.overlaps(span)) {
                    writers.push(earlier);
                }
                if written
                    .iter()
                    .any(|own| own.object == span.object && own.start <= span.start && span.end <= own.end)
                {
                    break;
                }
            }
        }
        writers
    }

    /// Whether the step belongs to the set-up of those that are kept.
    fn is_needed(&self, place: usize, call: &Call, families: &BTreeSet<Object>, kept: &Kept) -> bool {
        let step = &self.steps[place];
        let is_variable = |span: &Span| {
            self.allocations.get(&span.object).is_some_and(|own| own.memory == Memory::Variable)
        };
        if self.facts[place].builds_a_graph {
            kept.has_a_graph && !destroys(call) && (!call.is_a_query() || !step.gives().is_empty())
        } else if is_a_setting(call, step) {
            let used = step.uses();
            self.asks_about_state
                || used.is_empty()
                || used.iter().any(|&object| families.contains(&self.family_of(object)))
        } else if call.symbol.base() == "cuDevicePrimaryCtxRetain" {
            kept.ends_a_context || self.asks_about_state
        } else if let Some(variable) =
            self.is_work(place).then(|| call.spans(Access::Writes).into_iter().find(is_variable)).flatten()
        {
            // No parameter shows which variables a kernel reads.
            self.steps[self.givers[&variable.object]].uses().iter().any(|module| families.contains(module))
        } else {
            let last = self.steps.last().and_then(Step::call).filter(|goal| goal.symbol.form.work.is_none());
            let event = call.handle(Handle::Event).and_then(|event| event.reference());
            let is_the_goals_event = event
                .zip(last)
                .is_some_and(|(event, _)| self.steps[self.steps.len() - 1].uses().contains(&event.object));
            (is_the_goals_event && call.symbol.form.work.is_some())
                || (self.asks_about_state
                    && !is_a_wait(call)
                    && call.symbol.form.work.is_none()
                    && !call.is_a_query())
        }
    }

    /// `objects` must exist too.
    pub(super) fn with_set_up(&self, chosen: BTreeSet<usize>, objects: &BTreeSet<Object>) -> BTreeSet<usize> {
        let mut kept = Kept::default();
        let mut families = BTreeSet::new();
        families.extend(objects.iter().map(|&object| self.family_of(object)));
        let mut pending: Vec<_> =
            chosen.iter().copied().chain(objects.iter().map(|object| self.givers[object])).collect();
        while !pending.is_empty() {
            while let Some(place) = pending.pop() {
                if !kept.places.insert(place) {
                    continue;
                }
                let step = &self.steps[place];
                for object in step.uses().into_iter().chain(self.facts[place].context) {
                    families.insert(self.family_of(object));
                    pending.push(self.givers[&object]);
                }
                pending.extend(self.host_writers(place));
                kept.has_a_graph |= self.facts[place].builds_a_graph;
                kept.ends_a_context |= step.call().is_some_and(Call::may_end_a_context);
            }
            let others = self.calls().filter(|(place, _)| !kept.places.contains(place));
            pending.extend(
                others
                    .filter(|(place, call)| self.is_needed(*place, call, &families, &kept))
                    .map(|(place, _)| place),
            );
        }
        self.drop_idle_settings(&mut kept.places, &chosen);
        kept.places
    }

    /// Programs set the same things again and again. Only the latest value before a launch counts, and only if it is new.
    fn drop_idle_settings(&self, kept: &mut BTreeSet<usize>, chosen: &BTreeSet<usize>) {
        let mut latest = BTreeMap::new();
        let mut latest_launch = 0;
        for place in kept.clone() {
            let Some(call) = self.steps[place].call() else { continue };
            let used = self.steps[place].uses();
            if matches!(call.symbol.form.work, Some(Work::Launch | Work::Graph))
                || self.facts[place].builds_a_graph
            {
                latest_launch = place;
            }
            if chosen.contains(&place)
                || !is_a_setting(call, &self.steps[place])
                || used.len() != call.kernels().len()
            {
                continue;
            }
            let subject = call.value("attribute").or(call.value("limit")).map(|value| value.number());
            let key = (call.symbol.base(), used.clone(), subject);
            match latest
                .get(&key)
                .copied()
                .and_then(|earlier: usize| Some((earlier, self.steps[earlier].call()?)))
            {
                Some((_, earlier)) if earlier.arguments == call.arguments => _ = kept.remove(&place),
                earlier => {
                    if let Some((earlier, _)) =
                        earlier.filter(|(earlier, _)| *earlier > latest_launch && !used.is_empty())
                    {
                        kept.remove(&earlier);
                    }
                    latest.insert(key, place);
                }
            }
        }
    }
}

#[derive(Default)]
struct Kept {
    places: BTreeSet<usize>,
    has_a_graph: bool,
    ends_a_context: bool,
}
