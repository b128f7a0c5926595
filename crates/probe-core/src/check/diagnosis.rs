//! Naming the stage from readbacks alone, so that looking cannot heal the bug.
//!
//! Readback is itself a suspect. Wrong contents are believed only if they read the same again, whole
//! and in small pieces, and if some known data reads right. Then the blame moves to the first input
//! that is wrong too, or else stays with the operation that wrote the buffer.

use super::{Mismatch, Pattern, Record, Shared, Stage};
use std::rc::Rc;

/// The words in a small readback. Layers often send small and large copies down different paths.
pub const PIECE: usize = 48;

/// The only access that diagnosis has to the device.
pub trait Reader {
    /// Reads words into a poisoned buffer. `None` if the call fails.
    fn read(&self, address: u64, len: usize) -> Option<Vec<u32>>;
    /// Reads one word by two copies: the only other way to read a buffer that has no more.
    fn read_halves(&self, address: u64) -> Option<u32>;
    /// Whether a piece of data that came with the kernels, not by an upload, reads back right.
    fn reads_witness(&self) -> bool;
}

pub struct Finding {
    pub stage: Stage,
    /// The mismatch that was seen, then that of each input which it traces back to.
    pub trail: Vec<Mismatch>,
}

impl Finding {
    /// The pattern of the damage at its source.
    pub fn pattern(&self) -> Pattern {
        self.trail[self.trail.len() - 1].pattern
    }
}

/// Without a `reader`, only the mismatch itself is evidence.
pub fn diagnose(
    record: &Record,
    mismatch: Mismatch,
    others: &[Shared],
    reader: Option<&dyn Reader>,
) -> Finding {
    let mut trail = Vec::new();
    let stage = match reader {
        Some(reader) => {
            Inquiry { reader, others, readback_proven: false }.blame(record, &mismatch, &mut trail)
        }
        None if mismatch.has_poison() => Stage::Readback,
        None => Stage::Unknown,
    };
    trail.push(mismatch);
    trail.reverse();
    Finding { stage, trail }
}

struct Inquiry<'a> {
    reader: &'a dyn Reader,
    others: &'a [Shared],
    readback_proven: bool,
}

impl Inquiry<'_> {
    fn blame(&mut self, record: &Record, mismatch: &Mismatch, trail: &mut Vec<Mismatch>) -> Stage {
        if let Some(stage) = self.doubt(record, mismatch) {
            return stage;
        }
        for (input, needed) in &record.origin.inputs {
            let input = input.borrow();
            if !Rc::ptr_eq(&input.expected, needed) {
                // Overwritten or freed since, so only a readback from back then can clear it.
                if input.verified.as_ref().is_some_and(|verified| Rc::ptr_eq(verified, needed)) {
                    continue;
                }
                return Stage::Unknown;
            }
            let Some(got) = self.reader.read(input.address, needed.len()) else { return Stage::Unknown };
            let Some(cause) = Mismatch::find(&input, &got, self.others) else {
                self.readback_proven |= got.iter().any(|&word| word != got[0]);
                continue;
            };
            let stage = self.blame(&input, &cause, trail);
            trail.push(cause);
            return stage;
        }
        if !self.readback_proven && !self.reader.reads_witness() {
            return Stage::Unknown;
        }
        // Readback works now. It may not have a moment ago.
        self.doubt(record, mismatch).unwrap_or_else(|| blame_writer(record, mismatch))
    }

    /// Reads the buffer again. Gives a stage if the mismatch is not what the device steadily holds.
    fn doubt(&self, record: &Record, mismatch: &Mismatch) -> Option<Stage> {
        if mismatch.has_poison() {
            return Some(Stage::Readback);
        }
        let (seen, wrong) = (&mismatch.got, &mismatch.wrong);
        // Odd starts, so that damage tied to a position within a copy shows up somewhere else.
        let around =
            [wrong[0], wrong[wrong.len() / 2], wrong[wrong.len() - 1], seen.len() / 3, seen.len() / 2];
        let pieces =
            around.map(|index| index.saturating_sub(7)).map(|start| start..seen.len().min(start + PIECE));
        let Some(word) = self.reader.read_halves(record.address + 4 * wrong[0] as u64) else {
            return Some(Stage::Unknown);
        };
        let mut agrees = vec![word == seen[wrong[0]]];
        for range in pieces.into_iter().chain([0..seen.len(), 0..seen.len()]) {
            let Some(again) = self.reader.read(record.address + 4 * range.start as u64, range.len()) else {
                return Some(Stage::Unknown);
            };
            // Work that lands late brings only contents that the buffer was meant to have at some time.
            let was_meant = |index: usize, word| {
                record.earlier().chain([&record.expected]).any(|meant| meant[index] == word)
            };
            if range.clone().zip(&again).any(|(index, &word)| word != seen[index] && !was_meant(index, word))
            {
                return Some(Stage::Readback);
            }
            agrees.push(again == seen[range]);
        }
        if !agrees.contains(&false) {
            return None;
        }
        // Work that lands late changes the contents for good, and from what they were before.
        let changed_back = agrees[agrees.len() - 1];
        let could_be_old = mismatch.looks_unwritten(record)
            || !record.primed && matches!(mismatch.pattern, Pattern::Junk | Pattern::Stale);
        Some(if could_be_old && !changed_back { Stage::Unknown } else { Stage::Readback })
    }
}

/// The device really holds the wrong contents, and the inputs are right by now.
fn blame_writer(record: &Record, mismatch: &Mismatch) -> Stage {
    let origin = &record.origin;
    if let Some(judge) = &origin.judge {
        return judge(mismatch);
    }
    let race = origin.race.as_ref();
    let raced =
        race.is_some_and(|race| mismatch.wrong.iter().all(|&index| (race.gives)(index, mismatch.got[index])));
    let crosses_streams = race.is_some_and(|race| race.crosses_streams);
    let strayed_in = mismatch.source.is_some_and(|source| source.stage != origin.stage || source.overlaps);
    match (raced, mismatch.looks_unwritten(record)) {
        (true, false) => Stage::Ordering,
        (true, true) if crosses_streams => Stage::Unknown,
        // Across streams, more can race than is modelled: a late upload, or memory that was never written.
        (false, false) if crosses_streams && mismatch.pattern == Pattern::Junk => Stage::Unknown,
        // Either this buffer's writer fetched the wrong data, or the other buffer's put its own here.
        _ if strayed_in => Stage::Unknown,
        _ => origin.stage,
    }
}
