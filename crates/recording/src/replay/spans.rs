//! Ranges of an allocation's bytes.

use super::{Object, Reference};
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub object: Object,
    pub start: u64,
    pub end: u64,
}

impl Span {
    pub fn at(at: Reference, bytes: u64) -> Span {
        Span { object: at.object, start: at.offset, end: at.offset.saturating_add(bytes) }
    }

    pub fn whole(object: Object) -> Span {
        Span { object, start: 0, end: u64::MAX }
    }

    pub fn first(self) -> Reference {
        Reference { object: self.object, offset: self.start }
    }

    pub fn bytes(self) -> u64 {
        self.end - self.start
    }

    pub fn overlaps(self, other: Span) -> bool {
        self.object == other.object && self.start < other.end && other.start < self.end
    }

    pub fn contains(self, inner: Span) -> bool {
        self.object == inner.object && self.start <= inner.start && inner.end <= self.end
    }

    /// What is left of it before and after the other.
    pub fn without(self, other: Span) -> Vec<Span> {
        if !self.overlaps(other) {
            return vec![self];
        }
        let sides = [Span { end: other.start, ..self }, Span { start: other.end, ..self }];
        sides.into_iter().filter(|side| side.start < side.end).collect()
    }

    /// Sorts them, and joins those that are at most `gap` bytes apart.
    pub fn joined(mut spans: Vec<Span>, gap: u64) -> Vec<Span> {
        spans.sort_unstable();
        spans.dedup_by(|next, last| {
            let is_near = next.object == last.object && next.start <= last.end.saturating_add(gap);
            if is_near {
                last.end = last.end.max(next.end);
            }
            is_near
        });
        spans
    }
}

/// Where two slices of one length differ, in whole words of eight bytes. Ranges less than `gap` apart are joined.
pub fn differences(one: &[u8], other: &[u8], gap: usize) -> Vec<Range<usize>> {
    const STRIDE: usize = 4096;
    let mut found: Vec<Range<usize>> = Vec::new();
    for (index, (ours, theirs)) in one.chunks(STRIDE).zip(other.chunks(STRIDE)).enumerate() {
        if ours == theirs {
            continue;
        }
        for (word, (ours, theirs)) in ours.chunks(8).zip(theirs.chunks(8)).enumerate() {
            let start = index * STRIDE + word * 8;
            match found.last_mut() {
                _ if ours == theirs => {}
                Some(last) if start <= last.end + gap => last.end = start + ours.len(),
                _ => found.push(start..start + ours.len()),
            }
        }
    }
    found
}

/// A value for some bytes of some allocations.
#[derive(Clone)]
pub struct SpanMap<T>(BTreeMap<(Object, u64), (u64, T)>);

impl<T> Default for SpanMap<T> {
    fn default() -> Self {
        SpanMap(BTreeMap::new())
    }
}

impl<T: Copy> SpanMap<T> {
    /// The parts of `span` that have a value, in their order.
    pub fn within(&self, span: Span) -> Vec<(Span, T)> {
        let before = self.0.range((span.object, 0)..(span.object, span.start)).next_back();
        let inside = self.0.range((span.object, span.start)..(span.object, span.end));
        let mut parts = Vec::new();
        for (&(object, start), &(end, value)) in before.into_iter().chain(inside) {
            let part = Span { object, start: start.max(span.start), end: end.min(span.end) };
            if part.start < part.end {
                parts.push((part, value));
            }
        }
        parts
    }

    pub fn clear(&mut self, span: Span) {
        for (part, value) in self.within(span) {
            let (&key, &(end, _)) =
                self.0.range(..=(part.object, part.start)).next_back().expect("it is there");
            self.0.remove(&key);
            if key.1 < part.start {
                self.0.insert(key, (part.start, value));
            }
            if part.end < end {
                self.0.insert((part.object, part.end), (end, value));
            }
        }
    }

    pub fn assign(&mut self, span: Span, value: Option<T>) {
        match value {
            Some(value) => self.set(span, value),
            None => self.clear(span),
        }
    }

    pub fn set(&mut self, span: Span, value: T) {
        self.clear(span);
        if span.start < span.end {
            self.0.insert((span.object, span.start), (span.end, value));
        }
    }
}
