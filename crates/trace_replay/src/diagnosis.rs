//! After a failure: finding, in fresh processes, the call that is to blame.

use crate::files::{Recording, UNCHANGED};
use crate::look;
use crate::plain::{self, Manner, Note, may_follow_a_wait};
use probe_core::contract::{Exit, Head};
use probe_core::harness::{as_diagnosis, print_line};
use probe_core::{Code, Pattern, Report, Stage, Trials, Verdict};
use recording::replay::slice::Goal;
use recording::replay::{Call, Objects, Step};

/// How often a replay that has passed is tried, if the failure comes and goes.
pub const TRIES_IF_FLAKY: usize = 5;

pub struct Failure {
    pub verdict: Verdict,
    pub goal: Goal,
}

/// After that, the GPU may need a reset, so nothing more is tried.
pub fn is_a_fault_of_the_gpu(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::DriverError { code, .. } if Code(*code).is_sticky())
}

/// Gives each step up to `last_place` to `visit`, with its place.
fn walk(recording: &Recording, last_place: u64, visit: &mut dyn FnMut(u64, &Step, &Objects)) {
    let (mut reader, mut objects) = (recording.reader(), Objects::default());
    for place in 0..=last_place {
        let Some(step) = reader.next_step().expect(UNCHANGED) else { break };
        visit(place, &step, &objects);
        objects.apply(&step);
    }
}

/// The latest call up to that place of which `is_wanted` holds.
fn describe_latest(recording: &Recording, place: u64, is_wanted: fn(&Call) -> bool) -> Option<String> {
    let mut latest = None;
    walk(recording, place, &mut |_, step, objects| {
        if let Some(call) = step.call().filter(|call| is_wanted(call)) {
            latest = Some(objects.describe(call));
        }
    });
    latest
}

/// `None` if there is no failure that a smaller recording could show.
pub fn diagnose(trials: &Trials, report: &Report, recording: &Recording) -> Option<Failure> {
    if report.verdict.exit() != Exit::Fail {
        return None;
    }
    let note = Note::of(report);
    let place = note.place.unwrap_or(trials.position());
    let mut failure = Failure { verdict: report.verdict.clone(), goal: Goal::Step(place as usize) };
    if matches!(report.verdict, Verdict::Hang { .. } | Verdict::Crash { .. })
        && let Some(call) = describe_latest(recording, place, |_| true)
    {
        print_line(&format!("{} {call}", Head::FailedStep));
    }
    if is_a_fault_of_the_gpu(&report.verdict) {
        print_line(&format!(
            "{} a kernel at or before that call has faulted the GPU, so nothing is replayed again",
            Head::Note
        ));
        return None;
    }
    if let Some((check_place, _)) = note.wrong_data
        && let Some(found) = as_diagnosis(|| Search { trials, recording, check_place }.find(&report.verdict))
    {
        trials.diagnose(&found.verdict);
        if is_a_fault_of_the_gpu(&found.verdict) {
            return None;
        }
        if check_place == place {
            failure = found;
        }
    }
    Some(failure)
}

struct Search<'a> {
    trials: &'a Trials<'a>,
    recording: &'a Recording,
    /// The step at which the data was wrong.
    check_place: u64,
}

impl Search<'_> {
    fn look(&self) -> Option<Report> {
        self.trials
            .run_cold(self.trials.timeout(), &|cold| look::replay(cold, self.recording, self.check_place))
    }

    /// Whether the data is wrong in one of so many plain replays. `None` if one fails in another way.
    fn fails(&self, waits_from: Option<u64>, tries: usize) -> Option<bool> {
        let manner = Manner { last_place: Some(self.check_place), waits_from, ..Manner::default() };
        for _ in 0..tries {
            let report = self
                .trials
                .run_cold(self.trials.timeout(), &|cold| plain::replay(cold, self.recording, manner))?;
            match report.verdict {
                Verdict::Pass => {}
                Verdict::WrongData { .. } => return Some(true),
                _ => return None,
            }
        }
        Some(false)
    }

    fn found_by(&self, report: Report) -> Option<Failure> {
        if !matches!(report.verdict, Verdict::WrongData { .. }) {
            print_line(&format!("{} looking at each step ended in: {}", Head::Note, report.verdict));
            return Some(Failure { verdict: report.verdict, goal: Goal::Step(0) })
                .filter(|own| is_a_fault_of_the_gpu(&own.verdict));
        }
        report.explanation.iter().for_each(|line| print_line(line));
        let effect = report.note.as_deref().and_then(|note| note.split_once(' '));
        let goal = match effect.and_then(|(place, index)| place.parse().ok().zip(index.parse().ok())) {
            Some((place, index)) => Goal::Effect { place, index },
            None => Goal::Step(self.check_place as usize),
        };
        Some(Failure { verdict: report.verdict, goal })
    }

    fn find(&self, first_verdict: &Verdict) -> Option<Failure> {
        let mut report = self.look()?;
        if report.verdict != Verdict::Pass {
            return self.found_by(report);
        }
        let is_steady = self.fails(None, 1)? && self.fails(None, 1)?;
        if !is_steady {
            // A fault that strikes at random may have spared that one replay.
            for _ in 1..TRIES_IF_FLAKY {
                report = self.look()?;
                if report.verdict != Verdict::Pass {
                    return self.found_by(report);
                }
            }
            if !self.fails(None, TRIES_IF_FLAKY)? {
                print_line(&format!(
                    "{} the data was right in the next replays, so the fault is rare; try a soak",
                    Head::Note
                ));
                return None;
            }
        }
        let pattern =
            if let Verdict::WrongData { pattern, .. } = first_verdict { *pattern } else { Pattern::Junk };
        self.find_cure(if is_steady { 1 } else { TRIES_IF_FLAKY }, pattern)
    }

    /// A fault that strikes at random spares some replays too. So they alternate, until several have failed without the
    /// waits and none with them.
    fn is_the_cure(&self, waits_from: u64) -> Option<bool> {
        const FAILURES_NEEDED: usize = 5;
        let mut failures = 0;
        for _ in 0..FAILURES_NEEDED * TRIES_IF_FLAKY {
            if self.fails(Some(waits_from), 1)? {
                break;
            }
            failures += usize::from(self.fails(None, 1)?);
            if failures == FAILURES_NEEDED {
                return Some(true);
            }
        }
        Some(false)
    }

    /// Looks by halves for the latest step from which waits cure the fault. So the wait before that step is the one needed.
    fn find_cure(&self, tries: usize, pattern: Pattern) -> Option<Failure> {
        let mut places = Vec::new();
        walk(self.recording, self.check_place, &mut |place, step, _| {
            places.extend(may_follow_a_wait(step).then_some(place))
        });
        if self.fails(Some(0), tries)? {
            print_line(&format!(
                "{} the fault vanishes if each result is read back, but not with waits alone",
                Head::Note
            ));
            return None;
        }
        let (mut cured, mut uncured) = (0, places.len());
        while uncured - cured > 1 {
            let middle = cured.midpoint(uncured);
            if self.fails(Some(places[middle]), tries)? { uncured = middle } else { cured = middle }
        }
        if !self.is_the_cure(places[cured])? {
            print_line(&format!(
                "{} the fault comes and goes, and no wait is seen to cure it; try a soak",
                Head::Note
            ));
            return None;
        }
        let orders = |call: &Call| call.has_succeeded() && call.is_a_wait();
        let (mut call, mut is_before) = (String::new(), false);
        walk(self.recording, places[cured], &mut |_, step, objects| {
            is_before = step.call().is_some();
            if let Some(latest) = step.call() {
                call = objects.describe(latest);
            }
        });
        let side = if is_before { "before" } else { "after" };
        print_line(&format!(
            "{} {call} stage=ordering pattern={} cure=wait-{side}",
            Head::Diag,
            pattern.name()
        ));
        let own_wait = describe_latest(self.recording, places[cured].saturating_sub(1), orders);
        print_line(&format!(
            "{} this is an ordering fault: a cuCtxSynchronize just {side} that call cures it{}",
            Head::Hint,
            own_wait.map_or(String::new(), |wait| format!("; the program's own latest wait is {wait}"))
        ));
        Some(Failure {
            verdict: Verdict::WrongData { stage: Stage::Ordering, pattern },
            goal: Goal::Step(self.check_place as usize),
        })
    }
}
