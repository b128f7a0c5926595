//! Exact comparison, and the shape of the damage.

use super::{Record, Shared, Stage, Words, data};
use std::fmt::Write;

/// Fills every host buffer before a readback. As an f32 it is a NaN.
pub const POISON: u32 = 0x7fc5_5aa5;

/// The elements in one block of a launch, for saying which blocks are wrong.
const BLOCK: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pattern {
    /// Nothing was written: the host's poison, or the fill of fresh device memory.
    Untouched,
    /// Exactly what the buffer held in an earlier round.
    Stale,
    Zeros,
    /// Part is right, and the rest is untouched, stale or zero.
    Partial,
    /// Data that belongs at another offset or in another buffer.
    Misplaced,
    BitFlips,
    Junk,
}

impl Pattern {
    pub fn name(self) -> &'static str {
        match self {
            Pattern::Untouched => "untouched",
            Pattern::Stale => "stale",
            Pattern::Zeros => "zeros",
            Pattern::Partial => "partial",
            Pattern::Misplaced => "misplaced",
            Pattern::BitFlips => "bit-flips",
            Pattern::Junk => "junk",
        }
    }
}

/// Where the first of some misplaced data belongs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Source {
    buffer: &'static str,
    byte_offset: usize,
    /// What writes it there.
    pub stage: Stage,
}

/// Contents that differ from what a buffer should hold.
#[derive(Debug)]
pub struct Mismatch {
    pub buffer: &'static str,
    pub want: Words,
    pub got: Vec<u32>,
    /// The indices that differ, in order. Never empty.
    pub wrong: Vec<usize>,
    pub pattern: Pattern,
    pub(super) source: Option<Source>,
    is_float: bool,
}

impl Mismatch {
    /// Compares `got` with what `record` expects. `others` are buffers that data may have strayed from.
    pub fn find(record: &Record, got: &[u32], others: &[Shared]) -> Option<Mismatch> {
        let want = record.expected.clone();
        assert_eq!(got.len(), want.len(), "nothing of this size is expected in {}", record.name);
        if got == *want {
            return None;
        }
        let wrong = (0..got.len()).filter(|&index| got[index] != want[index]).collect();
        let (buffer, is_float) = (record.name, record.is_float);
        let mut mismatch = Mismatch {
            buffer,
            want,
            got: got.to_vec(),
            wrong,
            pattern: Pattern::Junk,
            source: None,
            is_float,
        };
        mismatch.pattern = mismatch.classify(record, others);
        Some(mismatch)
    }

    /// Whether `holds(want, got)` for every wrong word.
    pub fn every(&self, holds: impl Fn(u32, u32) -> bool) -> bool {
        self.wrong.iter().all(|&index| holds(self.want[index], self.got[index]))
    }

    /// Whether every wrong word is the one that `other` has in its place.
    fn wrong_words_are(&self, other: &[u32]) -> bool {
        self.explained_by(|index, word| word == other[index])
    }

    /// Whether `explains(index, got)` for the wrong words. Two may be exempt: the ends of a range can split a word.
    pub(super) fn explained_by(&self, explains: impl Fn(usize, u32) -> bool) -> bool {
        let exempt = if self.wrong.len() >= 16 { 2 } else { 0 };
        self.wrong.iter().filter(|&&index| !explains(index, self.got[index])).nth(exempt).is_none()
    }

    pub(super) fn has_poison(&self) -> bool {
        self.wrong.iter().any(|&index| self.got[index] == POISON)
    }

    /// Whether the wrong words are what the buffer would hold had the last write not happened.
    pub(super) fn looks_unwritten(&self, record: &Record) -> bool {
        let fill = self.got[self.wrong[self.wrong.len() / 2]];
        let is_fresh_fill = !record.primed
            && (fill == 0 || self.wrong.len() >= 4)
            && self.explained_by(|_, word| word == fill);
        is_fresh_fill || record.earlier().any(|earlier| self.wrong_words_are(earlier))
    }

    fn classify(&mut self, record: &Record, others: &[Shared]) -> Pattern {
        let is_all = |value| self.got.iter().all(|&word| word == value);
        if is_all(0) {
            Pattern::Zeros
        } else if record.earlier().any(|earlier| self.got == **earlier) {
            Pattern::Stale
        } else if is_all(POISON) || (!record.primed && self.got.len() >= 4 && is_all(self.got[0])) {
            Pattern::Untouched
        } else if self.looks_unwritten(record) && self.wrong.len() < self.got.len() {
            Pattern::Partial
        } else if self.every(|want, got| (want ^ got).count_ones() <= 2) {
            Pattern::BitFlips
        } else if self.explained_by(|_, word| word == POISON || word == 0) {
            Pattern::Partial
        } else {
            self.source = self.find_source(record, others);
            self.source.map_or(Pattern::Junk, |_| Pattern::Misplaced)
        }
    }

    /// Looks for samples of the wrong data elsewhere, at any byte offset. Half of them must turn up.
    fn find_source(&self, record: &Record, others: &[Shared]) -> Option<Source> {
        const SAMPLES: usize = 6;
        const RUN: usize = 3;
        let place = |other: &Record| {
            (
                Source { buffer: other.name, byte_offset: 0, stage: other.origin.stage },
                data::to_bytes(&other.expected),
            )
        };
        let places: Vec<_> =
            [place(record)].into_iter().chain(others.iter().map(|other| place(&other.borrow()))).collect();
        let locate = |index: usize| {
            let run = self.got.get(index..index + RUN).filter(|run| run[0] != run[1])?;
            let run = data::to_bytes(run);
            let at = |bytes: &[u8]| {
                bytes.windows(run.len()).position(|window| window[0] == run[0] && window == run)
            };
            places.iter().find_map(|(source, bytes)| Some(Source { byte_offset: at(bytes)?, ..*source }))
        };
        let found: Vec<_> = (0..SAMPLES)
            .filter_map(|sample| locate(self.wrong[sample * self.wrong.len() / SAMPLES]))
            .collect();
        (found.len() * 2 >= SAMPLES).then(|| found[0])
    }

    /// The fields of a DIAG line that follow the stage.
    pub fn describe(&self) -> String {
        let shown = &self.wrong[..self.wrong.len().min(4)];
        let list = |text: &dyn Fn(usize) -> String| {
            shown.iter().map(|&index| text(index)).collect::<Vec<_>>().join(",")
        };
        let value = |word: u32| {
            if self.is_float { format!("{:?}", f32::from_bits(word)) } else { format!("{word:#x}") }
        };
        let mut text = format!(
            "pattern={} wrong={}/{} first={} last={} exp={} got={} at={}",
            self.pattern.name(),
            self.wrong.len(),
            self.got.len(),
            self.wrong[0],
            self.wrong[self.wrong.len() - 1],
            list(&|index| value(self.want[index])),
            list(&|index| value(self.got[index])),
            list(&|index| index.to_string()),
        );
        if self.pattern == Pattern::Partial {
            _ = write!(text, " blocks={}", ranges(self.wrong.iter().map(|index| index / BLOCK)));
        }
        if let Some(Source { buffer, byte_offset, .. }) = self.source {
            _ = write!(text, " from={buffer}+{byte_offset}");
        }
        text
    }
}

/// Writes ascending numbers as `0-3,7`. After 16 ranges comes `...`.
pub fn ranges(numbers: impl Iterator<Item = usize>) -> String {
    let mut runs: Vec<(usize, usize)> = Vec::new();
    for number in numbers {
        match runs.last_mut() {
            Some((_, last)) if number <= *last + 1 => *last = number,
            _ => runs.push((number, number)),
        }
    }
    let text = |&(first, last): &(usize, usize)| {
        if first == last { first.to_string() } else { format!("{first}-{last}") }
    };
    let more = (runs.len() > 16).then(|| "...".to_string());
    runs.iter().take(16).map(text).chain(more).collect::<Vec<_>>().join(",")
}
