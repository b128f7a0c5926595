//! `--shrink`: trying ever smaller cuts of a recording, each in a fresh process.

mod finding;
mod snapshots;

use crate::diagnosis::{Failure, TRIES_IF_FLAKY, is_a_fault_of_the_gpu};
use crate::files::{Recording, Scratch, UNCHANGED, create_private};
use crate::options::Options;
use crate::plain::{self, Manner, Note};
use finding::Finding;
use probe_core::contract::Head;
use probe_core::harness::print_line;
use probe_core::suite::{Attempts, Rate};
use probe_core::{Report, Stage, Trials, Verdict};
use recording::replay::Step;
use recording::replay::file::{About, Standing, Writer};
use recording::replay::slice::{Choice, Cut, Slicer, Snapshots};
use std::io;
use std::time::{Duration, Instant};

/// Data may lead to further data that many times.
const MOST_ROUNDS_OF_SNAPSHOTS: usize = 4;
/// After so many, only those cuts are tried that keep the work which makes their inputs.
const MOST_FAILED_SNAPSHOTS: usize = 3;
/// Without the slow work that decides a race, a cut still fails in some runs, and on a busy machine in several in a row.
const FAILURES_OF_A_RACE: usize = 8;

/// A cut, in its file.
pub struct Candidate {
    choice: Choice,
    pub recording: Recording,
    pub is_estimated: bool,
}

struct Shrinker<'a> {
    attempts: &'a Attempts<'a>,
    original: &'a Recording,
    slicer: Slicer,
    scratch: Scratch,
    snapshots: Snapshots,
    failed_snapshots: usize,
    tried: usize,
    /// How often a cut is run before it counts as passing.
    tries: usize,
    /// How often it must fail in a row. A close race that fails here may pass on a colleague's machine.
    failures_needed: usize,
    /// The digest of the wrong data, if that is always the same. A cut that gives other data may just lack an input.
    wrong_data: Option<u64>,
    has_faulted_the_gpu: bool,
}

pub fn shrink(trials: &Trials, options: &Options, recording: &Recording, failure: &Failure, time: Duration) {
    let scratch = match Scratch::within(&std::env::temp_dir()) {
        Ok(scratch) => scratch,
        Err(error) => {
            return print_line(&format!(
                "{} cannot shrink: {error}; name another folder in TMPDIR",
                Head::Note
            ));
        }
    };
    // A cut is only replayed, which does not tell the stage.
    let verdict = match failure.verdict {
        Verdict::WrongData { pattern, .. } => Verdict::WrongData { stage: Stage::Unknown, pattern },
        ref other => other.clone(),
    };
    let healthy_time =
        if matches!(verdict, Verdict::Hang { .. }) { time.saturating_sub(trials.timeout()) } else { time };
    let attempts = Attempts::new(trials, &verdict, options.shrink_time(), healthy_time);
    let mut reader = recording.reader();
    let steps = (0..=failure.goal.place()).map_while(|_| reader.next_step().expect(UNCHANGED)).collect();
    let is_a_race = matches!(failure.verdict, Verdict::WrongData { stage: Stage::Ordering, .. });
    // A snapshot is a download itself. And if the stage is unknown, what it reads may be the wrong data.
    let doubts_snapshots =
        matches!(failure.verdict, Verdict::WrongData { stage: Stage::Readback | Stage::Unknown, .. });
    let mut shrinker = Shrinker {
        attempts: &attempts,
        original: recording,
        slicer: Slicer::new(steps, failure.goal),
        scratch,
        snapshots: Snapshots::new(),
        failed_snapshots: if doubts_snapshots { MOST_FAILED_SNAPSHOTS } else { 0 },
        tried: 0,
        tries: 1,
        failures_needed: if is_a_race { FAILURES_OF_A_RACE } else { 1 },
        wrong_data: None,
        has_faulted_the_gpu: false,
    };
    let Some(best) = shrinker.smallest(options.shrink_time()) else {
        return print_line(&format!(
            "{} the failure did not come back in a fresh process, so nothing was shrunk",
            Head::Note
        ));
    };
    let runs = if shrinker.tries == 1 && !is_a_race { Rate::RUNS_IF_STEADY } else { Rate::RUNS };
    let may_run = !shrinker.has_faulted_the_gpu;
    let (rate, _) = attempts.measure(runs, true, &|| may_run.then(|| shrinker.run(&best)).flatten());
    Finding { candidate: &best, verdict: &failure.verdict, rate }.show(options);
}

impl Shrinker<'_> {
    fn may_go_on(&self) -> bool {
        self.attempts.has_time() && !self.has_faulted_the_gpu
    }

    fn write(&self, steps: &[Step], data: &[Vec<u8>]) -> io::Result<Recording> {
        let path = self.scratch.0.join(self.tried.to_string());
        let (mut reader, mut writer) = (self.original.reader(), Writer::new(create_private(&path)?, true)?);
        for bytes in data {
            writer.add(bytes)?;
        }
        for step in steps {
            writer.copy(step, &mut reader)?;
        }
        writer.finish(&About { standing: Standing::Shrunk, ..self.original.index.about.clone() })?;
        Ok(Recording::open(&path)?)
    }

    fn cut(&mut self, choice: &Choice) -> Option<Candidate> {
        self.tried += 1;
        for _ in 0..=MOST_ROUNDS_OF_SNAPSHOTS {
            match self.slicer.cut(choice, &self.snapshots) {
                Cut::Made { steps, data, is_estimated } => {
                    let written = self.write(&steps, &data);
                    let recording = written.inspect_err(|error| {
                        print_line(&format!("{} cannot write a cut: {error}", Head::Note))
                    });
                    return Some(Candidate {
                        choice: choice.clone(),
                        recording: recording.ok()?,
                        is_estimated,
                    });
                }
                Cut::Needs(_) if self.failed_snapshots >= MOST_FAILED_SNAPSHOTS => break,
                Cut::Needs(wanted) => {
                    let path = self.scratch.0.join("snapshots");
                    if let Err(verdict) =
                        snapshots::take(self.attempts, self.original, &wanted, &path, &mut self.snapshots)
                    {
                        self.failed_snapshots += 1;
                        self.note_fault(&verdict?);
                        return None;
                    }
                }
                Cut::Impossible => break,
            }
        }
        None
    }

    fn note_fault(&mut self, verdict: &Verdict) {
        if is_a_fault_of_the_gpu(verdict) {
            self.has_faulted_the_gpu = true;
            print_line(&format!("{} a cut has faulted the GPU, so no more are tried", Head::Note));
        }
    }

    fn run(&self, candidate: &Candidate) -> Option<Report> {
        let cut_off = self.attempts.cut_off();
        let manner = Manner { cut_off: Some(cut_off), ..Manner::default() };
        let report =
            self.attempts.in_cold_worker(&|cold| plain::replay(cold, &candidate.recording, manner))?;
        let has_given_up = report.verdict == Verdict::Pass && Instant::now() > cut_off;
        (!self.attempts.is_interrupted() && !has_given_up).then_some(report)
    }

    /// Gives the digest of the wrong data, or 0 for another failure.
    fn failure_of(&mut self, candidate: &Candidate) -> Option<u64> {
        let report = self.run(candidate)?;
        self.note_fault(&report.verdict);
        let digest = Note::of(&report).wrong_data.map_or(0, |(_, digest)| digest);
        (self.attempts.is_like_the_original(&report.verdict)
            && self.wrong_data.is_none_or(|known| known == digest))
        .then_some(digest)
    }

    fn failing(&mut self, choice: &Choice) -> Option<Candidate> {
        let candidate = self.cut(choice)?;
        let fails_once =
            |own: &mut Self| (0..own.tries).any(|_| own.may_go_on() && own.failure_of(&candidate).is_some());
        if !(0..self.failures_needed).all(|_| fails_once(self)) {
            _ = std::fs::remove_file(&candidate.recording.path);
            return None;
        }
        print_line(&format!(
            "SHRINKING calls={} tried={}",
            candidate.recording.index.totals.calls, self.tried
        ));
        Some(candidate)
    }

    /// Runs all calls up to the goal, to learn how steady the failure is.
    fn whole(&mut self) -> Option<Candidate> {
        let whole = self.cut(&self.slicer.everything())?;
        match (self.failure_of(&whole), self.may_go_on().then(|| self.failure_of(&whole))) {
            (Some(one), Some(Some(other))) => self.wrong_data = (one == other).then_some(one),
            (first, second) => {
                (self.tries, self.failures_needed) = (TRIES_IF_FLAKY, 1);
                let has_failed = first.or(second.flatten()).is_some();
                if !has_failed
                    && !(0..self.tries).any(|_| !self.may_go_on() || self.failure_of(&whole).is_some())
                {
                    return None;
                }
            }
        }
        Some(whole)
    }

    fn smallest(&mut self, time: Duration) -> Option<Candidate> {
        let start = Instant::now();
        let mut best = self.whole()?;
        // Measuring the rate needs some of the time.
        let deadline =
            self.attempts.deadline.checked_sub((2 * start.elapsed()).min(time / 5)).unwrap_or(start);
        let may_go_on = |own: &Self| own.may_go_on() && Instant::now() < deadline;
        for choice in self.slicer.ladder() {
            if let Some(smaller) = may_go_on(self).then(|| self.failing(&choice)).flatten() {
                best = smaller;
                break;
            }
        }
        for round in 0.. {
            let parts = self.slicer.parts(&best.choice, round);
            let is_the_last = round > 0 && parts.iter().all(|part| part.len() == 1);
            let mut changes: Vec<_> = parts.into_iter().map(Some).collect();
            changes.extend((round == 0 || is_the_last).then_some(None));
            for part in changes {
                let mut choice = best.choice.clone();
                match part {
                    Some(part) => choice.places.retain(|place| part.binary_search(place).is_err()),
                    None => choice.keeps_threads = false,
                }
                if let Some(smaller) =
                    (choice != best.choice && may_go_on(self)).then(|| self.failing(&choice)).flatten()
                {
                    _ = std::fs::remove_file(&std::mem::replace(&mut best, smaller).recording.path);
                }
            }
            if is_the_last || !may_go_on(self) {
                break;
            }
        }
        if Instant::now() >= deadline {
            print_line(&format!(
                "{} the time is up; a longer --shrink-time may give a smaller cut",
                Head::Note
            ));
        }
        Some(best)
    }
}
