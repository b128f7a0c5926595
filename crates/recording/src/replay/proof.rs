//! Deciding, from replays on the healthy machine, what a recording may be believed to check.
//!
//! Two replays fill fresh memory alike, so what differs between them comes of timing, as with float atomics. That is
//! left out, with all that reads it: a sum may round alike in a few runs, and not in the next. A third fills it
//! otherwise, which shows the bytes that nothing wrote. The fourth is the replay that a guest will make.

use super::closing::Closing;
use super::file::{In, Out, Totals};
use super::flow::Flow;
use super::spans::SpanMap;
use super::{Call, Check, Effect, Span, Step};
use cuda_driver::description::Access;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// With more, a check is left out whole.
pub const MOST_LEFT_OUT: usize = 64;

/// Data that is not the program's.
#[derive(Clone, Debug, PartialEq)]
pub struct Deviation {
    pub digest: u64,
    pub ranges: Vec<Range<u64>>,
}

/// What one replay saw. Calls go by their numbers, and checks by their place among the steps.
#[derive(Default)]
pub struct Sightings {
    /// Only the first replay looks for these.
    pub effects: BTreeMap<u64, Vec<Effect>>,
    /// For each call, those of its effects that were not as in the first replay.
    pub wrong_effects: BTreeMap<u64, Vec<Effect>>,
    pub wrong_checks: BTreeMap<u64, Deviation>,
    /// Queries with another result or answer than the program got.
    pub wrong_queries: BTreeSet<u64>,
}

impl Sightings {
    /// For the way from a worker to its parent.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Out::default();
        for effects in [&self.effects, &self.wrong_effects] {
            out.list(&Vec::from_iter(effects), |out, (call, effects)| {
                out.numbers(&[**call]);
                out.effects(effects);
            });
        }
        out.list(&Vec::from_iter(&self.wrong_checks), |out, (place, deviation)| {
            out.numbers(&[**place, deviation.digest]);
            out.ranges(&deviation.ranges);
        });
        out.list(&Vec::from_iter(&self.wrong_queries), |out, call| out.numbers(&[**call]));
        out.0
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Sightings> {
        let (mut input, mut sightings) = (In(bytes), Sightings::default());
        for effects in [&mut sightings.effects, &mut sightings.wrong_effects] {
            effects.extend(input.list(|input| Some((input.number()?, input.effects()?)))?);
        }
        let deviation = |input: &mut In| Some(Deviation { digest: input.number()?, ranges: input.ranges()? });
        sightings.wrong_checks.extend(input.list(|input| Some((input.number()?, deviation(input)?)))?);
        sightings.wrong_queries.extend(input.list(In::number::<u64>)?);
        Some(sightings)
    }
}

pub struct Replays {
    pub first: Sightings,
    pub same_fill: Sightings,
    pub other_fill: Sightings,
    pub plain: Sightings,
}

/// What the proof has come to.
#[derive(Default)]
pub struct Summary {
    pub queries_left_out: u64,
    /// Of the program's own results, those that are checked.
    pub checks: u64,
    pub checked_bytes: u64,
    pub closing_checks: u64,
    /// Describes the first call whose own result varies.
    pub first_unsteady: Option<String>,
}

/// Every replay has brought the same data for this check, and the program got other data. So the program has done
/// something that the recording lacks.
pub struct Contradiction(pub Check);

#[derive(Clone, Copy, PartialEq)]
enum Unsteady {
    SeenToVary,
    /// It was the same in each replay, perhaps by luck.
    ByItsInputs,
}

pub struct Proof {
    replays: Replays,
    flow: Flow,
    steps: u64,
    draft: Totals,
    closing: Closing,
    unsteady_memory: SpanMap<Unsteady>,
    unsteady_calls: BTreeSet<u64>,
    /// If the effects of calls are unknown, all that follows an unsteady result may depend on it.
    doubts_the_rest: bool,
    pub summary: Summary,
}

impl Proof {
    pub fn new(replays: Replays, draft: Totals) -> Proof {
        Proof {
            replays,
            flow: Flow::default(),
            steps: 0,
            draft,
            closing: Closing::default(),
            unsteady_memory: SpanMap::default(),
            unsteady_calls: BTreeSet::new(),
            doubts_the_rest: false,
            summary: Summary::default(),
        }
    }

    /// Takes each step of the draft, and gives those that take its place.
    pub fn revise(&mut self, mut step: Step) -> Result<Vec<Step>, Contradiction> {
        let place = self.steps;
        self.steps += 1;
        let mut is_kept = true;
        match &mut step {
            Step::Call(call) => self.revise_call(call),
            Step::Check(check) => {
                is_kept = self.revise_check(check, place)?;
                self.summary.checks += u64::from(is_kept);
                self.summary.checked_bytes += if is_kept { check.checked_bytes() } else { 0 };
            }
            Step::Write { at, data, .. } => self.unsteady_memory.clear(Span::at(*at, data.bytes)),
            _ => {}
        }
        self.flow.apply(&step);
        let mut steps = Vec::from_iter(is_kept.then_some(step));
        for step in &steps {
            self.closing.follow(step, step.call().and_then(|call| self.flow.order.context_of(call.thread)));
        }
        if place == self.draft.place_of_last_work && !self.flow.order.has_open_capture() {
            let closing = self.closing.steps(self.draft.last_object);
            self.summary.closing_checks =
                closing.iter().filter(|step| matches!(step, Step::Check(_))).count() as u64;
            steps.extend(closing);
        }
        Ok(steps)
    }

    fn reads_unsteady_memory(&self, call: &Call) -> bool {
        let inputs = self.flow.inputs(call);
        let is_written = |span: Span| call.effects.iter().any(|effect| effect.span.overlaps(span));
        // A kernel that writes where varying data lay may have read that, but then its own effect varies too. To assume
        // so here would lose all that reuses the memory.
        let counts = |(span, how)| how == Unsteady::ByItsInputs || !is_written(span);
        let mut first_bytes =
            inputs.addresses.iter().flat_map(|&at| self.unsteady_memory.within(Span::at(at, 1)));
        inputs.spans.iter().any(|&span| !self.unsteady_memory.within(span).is_empty())
            || first_bytes.any(counts)
    }

    fn revise_call(&mut self, call: &mut Call) {
        let Replays { first, same_fill, other_fill, plain } = &self.replays;
        if [first, same_fill, other_fill, plain].iter().any(|run| run.wrong_queries.contains(&call.number)) {
            call.arguments.drop_answers();
            call.code = None;
            self.summary.queries_left_out += 1;
        }
        call.effects = first.effects.get(&call.number).cloned().unwrap_or_default();
        let is_dependent = self.reads_unsteady_memory(call);
        if is_dependent {
            self.unsteady_calls.insert(call.number);
        }
        if call.changes_memory() && !self.flow.order.is_captured(call) {
            for span in call.spans(Access::Writes) {
                self.unsteady_memory.assign(span, is_dependent.then_some(Unsteady::ByItsInputs));
            }
        }
        let mut varies_by_itself = false;
        for effect in &mut call.effects {
            let differs_in =
                |run: &Sightings| run.wrong_effects.get(&call.number).is_some_and(|all| all.contains(effect));
            let varies = differs_in(same_fill);
            if is_dependent || varies || differs_in(other_fill) {
                effect.data = None;
            }
            let how =
                varies.then_some(Unsteady::SeenToVary).or(is_dependent.then_some(Unsteady::ByItsInputs));
            self.unsteady_memory.assign(effect.span, how);
            varies_by_itself |= varies;
        }
        if varies_by_itself && self.summary.first_unsteady.is_none() {
            self.summary.first_unsteady = Some(self.flow.objects.describe(call));
        }
    }

    /// Says whether it stays.
    fn revise_check(&mut self, check: &mut Check, place: u64) -> Result<bool, Contradiction> {
        let Replays { first, same_fill, other_fill, plain } = &self.replays;
        let seen = [first, same_fill, other_fill, plain].map(|run| run.wrong_checks.get(&place));
        let [first, same_fill, other_fill, _] = seen;
        if self.doubts_the_rest || self.unsteady_calls.contains(&check.call) {
            let how = if first == same_fill { Unsteady::ByItsInputs } else { Unsteady::SeenToVary };
            self.unsteady_memory.set(check.span(), how);
            return Ok(false);
        }
        if first.is_some() && seen.iter().all(|other| *other == first) {
            return Err(Contradiction(check.clone()));
        }
        let depends_on_the_fill = first == same_fill && first != other_fill;
        if seen.iter().any(Option::is_some) && !depends_on_the_fill {
            self.unsteady_memory.set(check.span(), Unsteady::SeenToVary);
            self.doubts_the_rest = self.replays.first.effects.is_empty();
            return Ok(false);
        }
        check.leave_out(seen.into_iter().flatten().flat_map(|deviation| deviation.ranges.clone()));
        Ok(check.left_out.len() <= MOST_LEFT_OUT && check.checked_bytes() > 0)
    }
}
