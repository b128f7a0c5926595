//! The fresh processes that are spent on making one failure smaller: their time, the rate of failure, and saving the result.

use super::cold_start::ColdExperiment;
use super::trials::Trials;
use crate::contract::sameness::{is_same_after_shrinking, is_same_for_a_rate};
use crate::contract::{Head, Verdict};
use crate::harness::{Report, print_line};
use crate::lab::run::Run;
use crate::lab::stop::Outcome;
use std::cell::Cell;
use std::fmt;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

/// Trials that try to repeat a failure, within a time limit.
pub struct Attempts<'a> {
    /// The failure.
    pub original: &'a Verdict,
    /// No attempt starts after this.
    pub deadline: Instant,
    cut_off: Cell<Instant>,
    trials: &'a Trials<'a>,
    timeout: Duration,
}

/// How a test fared in fresh processes.
#[derive(Clone, Copy, Default)]
pub struct Rate {
    /// Of the same kind as the original.
    pub failures: usize,
    /// Those that count.
    pub runs: usize,
    /// Whether a fresh process has run it to its end, if none has seen it fail.
    pub was_tried: bool,
}

impl Rate {
    /// How many runs a test gets.
    pub const RUNS: usize = 10;
    /// Enough for one that has never been seen to pass.
    pub const RUNS_IF_STEADY: usize = 4;
}

impl fmt::Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.runs {
            0 if self.was_tried => out.write_str("not confirmed in a fresh process"),
            0 => out.write_str("not tried in a fresh process"),
            runs => write!(out, "failed {} of {runs}", self.failures),
        }
    }
}

impl<'a> Attempts<'a> {
    /// `time` is that of `--shrink-time`. A healthy attempt makes progress at least once in `longest_wait`.
    ///
    /// From now on, the first Ctrl-C ends only the attempts, and a driver that has gone is waited for.
    pub fn new(
        trials: &'a Trials<'a>,
        original: &'a Verdict,
        time: Duration,
        longest_wait: Duration,
    ) -> Attempts<'a> {
        trials.defer_interruptions();
        trials.wait_out_outages();
        // Waiting a whole `--timeout` for each hang would leave no time to shrink.
        let timeout = trials.timeout().min(Duration::from_secs(2) + 2 * longest_wait);
        let now = Instant::now();
        Attempts {
            original,
            deadline: now + time.mul_f64(0.9),
            cut_off: Cell::new(now + time),
            trials,
            timeout,
        }
    }

    /// The end of `--shrink-time`. An attempt that is still running then is to give up.
    pub fn cut_off(&self) -> Instant {
        self.cut_off.get()
    }

    /// Lets attempts run for this long from now, even if `--shrink-time` is up by then.
    pub fn allow(&self, time: Duration) {
        self.cut_off.set(self.cut_off.get().max(Instant::now() + time));
    }

    /// The verdict of the latest attempt then means nothing.
    pub fn is_interrupted(&self) -> bool {
        self.trials.is_interrupted()
    }

    /// Whether another may start.
    pub fn has_time(&self) -> bool {
        Instant::now() < self.deadline && !self.is_interrupted()
    }

    /// Whether a smaller test that fails so shows the same bug.
    pub fn is_like_the_original(&self, verdict: &Verdict) -> bool {
        is_same_after_shrinking(self.original, verdict)
    }

    /// As [`Trials::run`].
    #[track_caller]
    pub fn in_fresh_worker(&self, experiment: &dyn Fn(&Run) -> Outcome) -> Option<Report> {
        self.trials.run_with_timeout(self.timeout, experiment)
    }

    /// As [`Trials::run_cold`].
    pub fn in_cold_worker(&self, experiment: ColdExperiment) -> Option<Report> {
        self.trials.run_cold(self.timeout, experiment)
    }

    /// Makes up to `runs` attempts, and one even if the time is up. Gives the latest report that is like the original too.
    pub fn measure(
        &self,
        runs: usize,
        goes_on_after_a_pass: bool,
        attempt: &dyn Fn() -> Option<Report>,
    ) -> (Rate, Option<Report>) {
        let (mut rate, mut latest) = (Rate::default(), None);
        while rate.runs == 0 || (rate.runs < runs && self.has_time()) {
            let Some(report) = attempt() else { break };
            rate.runs += 1;
            if is_same_for_a_rate(self.original, &report.verdict) {
                rate.failures += 1;
                if self.is_like_the_original(&report.verdict) {
                    latest = Some(report);
                }
            } else if !goes_on_after_a_pass {
                break;
            }
        }
        (rate, latest)
    }
}

/// Lets `write` make a file for `--save`, and prints SAVED, or why not.
pub fn save_finding(path: &Path, write: impl FnOnce(&Path) -> io::Result<()>) {
    let shown = path.display().to_string().replace(char::is_control, " ");
    match write(path) {
        Ok(()) => print_line(&format!("SAVED {shown}")),
        Err(error) => {
            // Part of a test may be a valid test that passes.
            _ = std::fs::remove_file(path);
            print_line(&format!("{} cannot write {shown}: {error}", Head::Note));
        }
    }
}

/// How a finding's name starts: with the stage of wrong data, or else with the kind of failure.
pub fn name_of_finding(verdict: &Verdict, hash: u64) -> String {
    let kind = match verdict {
        Verdict::WrongData { stage, .. } if *stage != crate::Stage::Unknown => stage.name(),
        other => other.kind(),
    };
    format!("{kind}-{:08x}", hash >> 32)
}

/// For an option such as `--shrink-time`.
pub fn parse_seconds(text: &str) -> Result<Duration, String> {
    crate::contract::seconds(text).ok_or("expected seconds, above 0".into())
}
