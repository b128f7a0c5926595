//! The replay that gives the verdict. It makes no call but the recorded ones, so races stay races.

use crate::files::Recording;
use crate::mismatch::Mismatch;
use crate::replay::{self, Complaint, Machine, Onlooker, enough};
use probe_core::suite::ColdStart;
use probe_core::{Outcome, Report, Stage, Stop, Verdict, say};
use recording::replay::{Call, Check, Step, digest};
use std::time::Instant;

/// How a trial departs from that.
#[derive(Clone, Copy, Default)]
pub struct Manner {
    /// It ends with this step, and minds no failure of a query before it.
    pub last_place: Option<u64>,
    /// From this step on, it waits for the context before each piece of work.
    pub waits_from: Option<u64>,
    /// It ends then, wherever it is.
    pub cut_off: Option<Instant>,
}

/// What a worker has found, for its parent.
#[derive(Clone, Copy, Default)]
pub struct Note {
    /// The step of its first failure, unless that has ended it.
    pub place: Option<u64>,
    /// Of wrong data: its step, and its digest.
    pub wrong_data: Option<(u64, u64)>,
}

impl Note {
    pub fn of(report: &Report) -> Note {
        let mut numbers = report.note.as_deref().unwrap_or_default().split(' ').map(|word| word.parse().ok());
        let mut next = || numbers.next().flatten();
        Note { place: next(), wrong_data: next().zip(next()) }
    }
}

struct Plain {
    manner: Manner,
    first_failure: Option<u64>,
    reported: Vec<Verdict>,
    /// That of the latest call.
    thread: u32,
}

impl Onlooker for Plain {
    fn before(&mut self, machine: &mut Machine, step: &Step) -> Outcome {
        let is_late = self.manner.cut_off.is_some_and(|cut_off| Instant::now() > cut_off);
        if is_late || self.manner.last_place.is_some_and(|last| machine.place > last) {
            return Err(enough());
        }
        self.thread = step.call().map_or(self.thread, |call| call.thread);
        if self.manner.waits_from.is_some_and(|first| machine.place >= first) && may_follow_a_wait(step) {
            machine.wait_for_all(self.thread)?;
        }
        Ok(())
    }

    fn wrong_data(&mut self, machine: &mut Machine, check: &Check, mismatch: Mismatch) -> Outcome {
        let (place, pattern) = (machine.place, mismatch.pattern(None));
        machine.cold.leave_note(&format!(
            "{} {place} {}",
            self.first_failure.unwrap_or(place),
            digest(&mismatch.got)
        ));
        say!("MISMATCH call={} pattern={} {}", check.call, pattern.name(), mismatch.details());
        Err(machine.cold.fail(Verdict::WrongData { stage: Stage::Unknown, pattern }))
    }

    fn wrong_query(
        &mut self,
        machine: &mut Machine,
        call: &Call,
        Complaint { verdict, line }: Complaint,
    ) -> Outcome {
        let is_of_no_interest = self.manner.last_place.is_some_and(|last| machine.place < last);
        if is_of_no_interest || self.reported.contains(&verdict) {
            return Ok(());
        }
        machine.cold.leave_note(&self.first_failure.get_or_insert(machine.place).to_string());
        say!("FAILED_STEP {}", machine.objects.describe(call));
        say!("{line}");
        // A program would go on after a wrong answer, and not after an error.
        let must_stop = machine.cold.flags.fail_fast || matches!(verdict, Verdict::DriverError { .. });
        self.reported.push(verdict.clone());
        machine.cold.fail(verdict);
        if must_stop { Err(Stop::Reported) } else { Ok(()) }
    }
}

/// Whether the step relies on earlier work being done.
pub fn may_follow_a_wait(step: &Step) -> bool {
    match step {
        Step::Call(call) => call.changes_memory(),
        other => matches!(other, Step::Write { .. } | Step::Check(_)),
    }
}

pub fn replay(cold: &ColdStart, recording: &Recording, manner: Manner) -> Outcome {
    replay::play(cold, recording, &mut Plain { manner, first_failure: None, reported: Vec::new(), thread: 0 })
}
