//! Fetching what device memory held before some steps, by a replay that waits after all work.
//!
//! It runs on the faulty machine, so all that can be checked on the way is. Wrong data would make a cut fail everywhere.

use crate::files::{Recording, create_private};
use crate::look::known_effects;
use crate::mismatch::Mismatch;
use crate::plain::may_follow_a_wait;
use crate::replay::{self, Machine, Onlooker, enough};
use probe_core::suite::{Attempts, ColdStart};
use probe_core::{Outcome, Verdict};
use recording::replay::file::{In, Out};
use recording::replay::slice::{Snapshot, Snapshots, Wanted};
use recording::replay::{Check, Data, Effect, Span, Step};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

/// Of all snapshots together, since the parent keeps them in its memory.
const MOST_BYTES: u64 = 512 << 20;

/// Writes each snapshot as a step that describes it, and then its bytes. It stops at any doubt, so that the rest is missing.
struct Taker<'a> {
    wanted: &'a Wanted,
    file: BufWriter<File>,
    cut_off: Instant,
    /// The known effects inside what is wanted that no later work has overwritten.
    intact: Vec<Effect>,
}

const WRITABLE: &str = "a snapshot cannot be written; name another folder in TMPDIR";

impl Onlooker for Taker<'_> {
    fn before(&mut self, machine: &mut Machine, step: &Step) -> Outcome {
        let place = machine.place as usize;
        machine.placement.get_or_insert_default();
        if Instant::now() > self.cut_off {
            return Err(enough());
        }
        if let Some(call) = step.call().filter(|_| may_follow_a_wait(step)) {
            machine.wait_for_all(call.thread)?;
        }
        for &span in self.wanted.get(&place).into_iter().flatten() {
            let bytes = machine.read(span)?;
            let part = |inner: Span| &bytes[(inner.start - span.start) as usize..][..inner.bytes() as usize];
            let is_spoilt = |effect: &Effect| {
                span.contains(effect.span) && Some(Data::of(part(effect.span))) != effect.data
            };
            if self.intact.iter().any(is_spoilt) || machine.read(span)? != bytes {
                return Err(enough());
            }
            let mut out = Out::default();
            out.step(&Step::Write {
                at: span.first(),
                data: Data::of(&bytes),
                marks: machine.addresses.marks_in(&bytes),
            });
            self.file.write_all(&out.0).and_then(|()| self.file.write_all(&bytes)).expect(WRITABLE);
        }
        if self.wanted.range(place + 1..).next().is_none() { Err(enough()) } else { Ok(()) }
    }

    fn after(&mut self, machine: &mut Machine, step: &Step) -> Outcome {
        let Some(call) = step.call().filter(|call| call.changes_memory()) else { return Ok(()) };
        self.intact.retain(|earlier| call.effects.iter().all(|effect| !effect.span.overlaps(earlier.span)));
        let is_wanted =
            |effect: &&Effect| self.wanted.values().flatten().any(|&span| span.contains(effect.span));
        self.intact.extend(known_effects(call).map(|(_, effect)| effect).filter(is_wanted).cloned());
        if machine.wait_for_all(call.thread)? {
            for (_, effect) in known_effects(call) {
                if Some(Data::of(&machine.read(effect.span)?)) != effect.data {
                    return Err(enough());
                }
            }
        }
        Ok(())
    }

    fn wrong_data(&mut self, _: &mut Machine, _: &Check, _: Mismatch) -> Outcome {
        Err(enough())
    }
}

/// Adds them to `snapshots`. The error is the verdict of a replay that has failed, if there was one.
pub fn take(
    attempts: &Attempts,
    recording: &Recording,
    wanted: &Wanted,
    path: &Path,
    snapshots: &mut Snapshots,
) -> Result<(), Option<Verdict>> {
    let held = snapshots.values().flatten().map(|snapshot| snapshot.span);
    if held.chain(wanted.values().flatten().copied()).map(|span| span.bytes()).sum::<u64>() > MOST_BYTES {
        return Err(None);
    }
    let experiment = |cold: &ColdStart| {
        let mut taker = Taker {
            wanted,
            file: create_private(path).expect(WRITABLE),
            cut_off: attempts.cut_off(),
            intact: Vec::new(),
        };
        replay::play(cold, recording, &mut taker)?;
        taker.file.flush().expect(WRITABLE);
        Ok(())
    };
    let verdict = attempts.in_cold_worker(&experiment).ok_or(None)?.verdict;
    if verdict != Verdict::Pass {
        return Err(Some(verdict));
    }
    let content = fs::read(path).or(Err(None))?;
    let mut input = In(&content);
    for (&place, spans) in wanted {
        let mut taken = Vec::new();
        for &span in spans {
            let Some(Step::Write { marks, .. }) = input.step() else { return Err(None) };
            taken.push(Snapshot {
                span,
                bytes: input.0.split_off(..span.bytes() as usize).ok_or(None)?.into(),
                marks,
            });
        }
        snapshots.insert(place, taken);
    }
    Ok(())
}
