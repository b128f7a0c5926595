//! Adding to chosen steps all that they cannot do without.

use super::Slicer;
use crate::replay::{Call, Memory, Object, Span, Step};
use cuda_driver::description::{Access, Handle, Life, Work};
use std::collections::{BTreeSet, HashMap};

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
        && !(call.is_a_wait()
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

    /// The host memory that the step reads.
    fn host_inputs(&self, place: usize) -> Vec<Span> {
        let inputs = &self.facts[place].inputs;
        let mut spans = inputs.spans.clone();
        spans.extend(inputs.addresses.iter().map(|at| Span::whole(at.object)));
        match &self.steps[place] {
            Step::Check(check) => spans.push(check.span()),
            Step::Call(call) if call.symbol.form.work.is_none() => spans.extend(call.spans(Access::Reads)),
            _ => {}
        }
        spans.retain(|span| self.is_on_host(span.object));
        Span::joined(spans, 0)
    }

    /// The steps that have made what the host's span holds at this place.
    fn writers_of(&self, span: Span, place: usize) -> Vec<usize> {
        let all = self.host_writers.get(&span.object).map_or(&[][..], Vec::as_slice);
        let mut writers = Vec::new();
        for &earlier in all[..all.partition_point(|&other| other < place)].iter().rev() {
            let written = match &self.steps[earlier] {
                Step::Write { at, data, .. } => vec![Span::at(*at, data.bytes)],
                Step::Call(call) if self.is_work(earlier) => call.spans(Access::Writes),
                _ => continue,
            };
            let may_write = self.facts[earlier].inputs.addresses.iter().any(|at| at.object == span.object);
            if may_write || written.iter().any(|own| own.overlaps(span)) {
                writers.push(earlier);
            }
            if written.iter().any(|own| own.contains(span)) {
                break;
            }
        }
        writers
    }

    /// The steps whose writes into the host's memory this one needs, unless they have been given before.
    fn new_host_writers(&self, place: usize, kept: &mut Kept) -> Vec<usize> {
        let mut writers = Vec::new();
        for span in self.host_inputs(place) {
            let latest = kept.whole_readers.get(&span.object);
            if latest.is_some_and(|&latest| latest >= place) {
                continue;
            }
            writers.extend(self.writers_of(span, place));
            if span == Span::whole(span.object) {
                // A kernel may also wait for what the host writes later.
                let all = self.host_writers.get(&span.object).into_iter().flatten();
                writers.extend(all.filter(|&&later| matches!(self.steps[later], Step::Write { .. })));
                kept.whole_readers.insert(span.object, place);
            }
        }
        writers
    }

    /// No parameter shows which variables a kernel reads, so a copy into one counts for its whole module.
    fn sets_a_variable_of(&self, place: usize, call: &Call, families: &BTreeSet<Object>) -> bool {
        let is_variable = |span: &Span| {
            self.allocations.get(&span.object).is_some_and(|own| own.memory == Memory::Variable)
        };
        let modules_of = |variable: Span| self.steps[self.givers[&variable.object]].uses();
        self.is_work(place)
            && (call.spans(Access::Writes).into_iter().filter(is_variable).flat_map(modules_of))
                .any(|module| families.contains(&module))
    }

    /// As when the goal asks for an event's time.
    fn records_the_goals_event(&self, call: &Call) -> bool {
        let goal = &self.steps[self.steps.len() - 1];
        let event = call.handle(Handle::Event).and_then(|event| event.reference());
        goal.call().is_some_and(|goal| goal.symbol.form.work.is_none())
            && event.is_some_and(|event| goal.uses().contains(&event.object))
    }

    /// Whether the step belongs to the set-up of those that are kept.
    fn is_needed(&self, place: usize, call: &Call, families: &BTreeSet<Object>, kept: &Kept) -> bool {
        let step = &self.steps[place];
        let is_in_use = |object: &Object| families.contains(&self.family_of(*object));
        if self.facts[place].builds_a_graph {
            kept.has_a_graph && !destroys(call) && (!call.is_a_query() || !step.gives().is_empty())
        } else if is_a_setting(call, step) {
            self.asks_about_state || step.uses().is_empty() || step.uses().iter().any(is_in_use)
        } else if call.symbol.form.work.is_some() {
            self.sets_a_variable_of(place, call, families) || self.records_the_goals_event(call)
        } else {
            // Each release needs its own retain.
            let is_a_needed_retain = step.gives().iter().any(|object| kept.destroyed.contains(object))
                || (call.symbol.base() == "cuDevicePrimaryCtxRetain" && kept.ends_a_context);
            is_a_needed_retain || (self.asks_about_state && !call.is_a_wait() && !call.is_a_query())
        }
    }

    /// `objects` must exist too.
    pub(super) fn with_set_up(&self, chosen: BTreeSet<usize>, objects: &BTreeSet<Object>) -> BTreeSet<usize> {
        let mut kept = Kept { has_a_graph: self.is_in_a_capture, ..Kept::default() };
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
                pending.extend(self.new_host_writers(place, &mut kept));
                if step.call().is_some_and(destroys) {
                    kept.destroyed.extend(step.uses());
                }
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
        let mut latest = HashMap::new();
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
    destroyed: BTreeSet<Object>,
    /// For each allocation of the host, the latest step that may read all of it.
    whole_readers: HashMap<Object, usize>,
}
