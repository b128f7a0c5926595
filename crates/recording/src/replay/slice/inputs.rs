//! The device memory that kept work needs, and that work which is left out has written.

use super::Slicer;
use crate::replay::spans::SpanMap;
use crate::replay::{Mark, Marks, Memory, Object, Reference, Span};
use cuda_driver::description::Access;
use std::collections::{BTreeMap, BTreeSet};

/// A kernel gets this much data, even if it seems to need less.
const GENEROUS_BYTES: u64 = 1 << 20;
/// Parts that are nearer to each other are put back by one upload.
const GAP: u64 = 32 << 10;
/// Spans start and end on a multiple of this, which cuts no address and no tensor map.
const ALIGNMENT: u64 = 256;

/// What some memory held just before a step.
pub struct Snapshot {
    pub span: Span,
    pub bytes: Vec<u8>,
    pub marks: Marks,
}

/// By the places of their steps.
pub type Snapshots = BTreeMap<usize, Vec<Snapshot>>;
/// The snapshots that are still to be taken.
pub type Wanted = BTreeMap<usize, Vec<Span>>;

#[derive(Default)]
pub struct Restoring {
    /// Each with the step that needs it, and the latest kept step before which it must not be put back.
    pub parts: Vec<(usize, Option<usize>, Snapshot)>,
    /// No part is put back before this step.
    pub first_place: usize,
    pub wanted: Wanted,
    /// Whether a kernel follows work that is left out, and may read what that has written in ways that are not known.
    pub is_estimated: bool,
}

/// What the steps so far have written.
#[derive(Default)]
struct History {
    /// Whether the latest writer is kept, or its data has been put back.
    is_there: SpanMap<bool>,
    /// For each start of a write, its furthest end.
    writes: BTreeMap<(Object, u64), u64>,
}

impl History {
    fn note(&mut self, span: Span, is_kept: bool) {
        self.is_there.set(span, is_kept);
        let end = self.writes.entry((span.object, span.start)).or_default();
        *end = span.end.max(*end);
    }

    fn written_parts(&self, spans: Vec<Span>) -> Vec<Span> {
        let parts = Span::joined(spans, 0).into_iter().flat_map(|span| self.is_there.within(span));
        Span::joined(parts.map(|(part, _)| part).collect(), 0)
    }

    /// An array is mostly written as a whole, so a kernel is taken to read as far as any write that covered its address.
    fn array_at(&self, at: Reference) -> Span {
        let covering =
            self.writes.range((at.object, 0)..=(at.object, at.offset)).filter(|(_, end)| **end > at.offset);
        covering.fold(Span::at(at, 1), |hull, (&(_, start), &end)| Span {
            start: hull.start.min(start),
            end: hull.end.max(end),
            ..hull
        })
    }

    /// `is_one_array` says that no other address leads into that allocation.
    fn reach_of(&self, addresses: &[Reference], is_one_array: impl Fn(Object) -> bool) -> Vec<Span> {
        let total = |spans: &[Span]| spans.iter().map(|span| span.bytes()).sum::<u64>();
        let all = self.written_parts(addresses.iter().map(|at| Span::whole(at.object)).collect());
        if total(&all) <= GENEROUS_BYTES {
            return all;
        }
        let arrays = Span::joined(addresses.iter().map(|&at| self.array_at(at)).collect(), 0);
        let margin = GENEROUS_BYTES.saturating_sub(total(&arrays)) / arrays.len() as u64;
        let widened = |span: Span| Span {
            end: if is_one_array(span.object) { u64::MAX } else { span.end + margin },
            ..span
        };
        self.written_parts(arrays.into_iter().map(widened).collect())
    }
}

impl Snapshot {
    fn part(&self, span: Span) -> Snapshot {
        let (start, end) = (span.start - self.span.start, span.end - self.span.start);
        let inside = self.marks.iter().filter(|(offset, _)| (start..end).contains(offset));
        let marks = inside.map(|(offset, mark)| (offset - start, mark.clone())).collect();
        Snapshot { span, bytes: self.bytes[start as usize..end as usize].into(), marks }
    }
}

impl Slicer {
    fn is_in_a_snapshot(&self, object: Object) -> bool {
        self.allocations
            .get(&object)
            .is_some_and(|own| matches!(own.memory, Memory::Device | Memory::Reserved))
    }

    fn writes_of(&self, place: usize) -> Vec<Span> {
        let Some(call) = self.steps[place].call().filter(|_| self.is_work(place)) else { return Vec::new() };
        let mut spans = call.spans(Access::Writes);
        spans.extend(call.effects.iter().map(|effect| effect.span));
        spans.retain(|span| self.is_in_a_snapshot(span.object));
        spans
    }

    fn aligned(&self, spans: Vec<Span>) -> Vec<Span> {
        let align = |span: Span| {
            let end = span.end.next_multiple_of(ALIGNMENT).min(self.allocations[&span.object].bytes);
            Span { start: span.start - span.start % ALIGNMENT, end, ..span }
        };
        Span::joined(spans.into_iter().map(align).collect(), GAP)
    }

    /// What the step's result may depend on. That includes what its outputs held, since lost work leaves it there.
    fn needs_of(&self, place: usize, history: &History, taken: &[Snapshot]) -> Vec<Span> {
        let inputs = &self.facts[place].inputs;
        let in_the_data =
            taken.iter().flat_map(|snapshot| &snapshot.marks).filter_map(|(_, mark)| match mark {
                Mark::Refers(to) => Some(*to),
                Mark::Token(token) => self.tokens.get(token).copied(),
                _ => None,
            });
        let mut addresses = inputs.addresses.clone();
        if !addresses.is_empty() {
            addresses.extend(in_the_data);
        }
        let mut spans =
            history.reach_of(&addresses, |object| matches!(self.offsets_in_use.get(&object), Some(Some(_))));
        spans.extend(history.written_parts([&inputs.spans[..], &self.writes_of(place)].concat()));
        spans
    }

    pub(super) fn restoring(&self, kept: &BTreeSet<usize>, snapshots: &Snapshots) -> Restoring {
        let (mut history, mut restoring) = (History::default(), Restoring::default());
        let mut users = SpanMap::<usize>::default();
        let mut has_left_out_work = false;
        for place in (0..self.steps.len()).filter(|&place| self.is_work(place)) {
            let is_kept = kept.contains(&place);
            has_left_out_work |= !is_kept;
            if is_kept && has_left_out_work {
                let taken = snapshots.get(&place).map_or(&[][..], Vec::as_slice);
                let needs = self.needs_of(place, &history, taken);
                restoring.is_estimated |= !self.facts[place].inputs.addresses.is_empty();
                let lacking = needs
                    .iter()
                    .flat_map(|&span| history.is_there.within(span))
                    .filter(|(_, is_there)| !is_there);
                for span in self.aligned(lacking.map(|(span, _)| span).collect()) {
                    match taken.iter().find(|snapshot| snapshot.span.contains(span)) {
                        Some(snapshot) => {
                            let latest_user = users.within(span).into_iter().map(|(_, user)| user).max();
                            restoring.parts.push((place, latest_user, snapshot.part(span)));
                        }
                        // All that it needs, so that other choices need no further snapshot.
                        None => _ = restoring.wanted.insert(place, self.aligned(needs.clone())),
                    }
                    history.is_there.set(span, true);
                    users.set(span, place);
                }
                needs.into_iter().for_each(|span| users.set(span, place));
            } else if is_kept {
                // Its inputs are not worked out, so nothing may be put back before it.
                restoring.first_place = place;
            }
            for span in self.writes_of(place) {
                history.note(span, is_kept);
                if is_kept {
                    users.set(span, place);
                }
            }
        }
        restoring
    }
}
