//! How far a run has come: in place on a terminal, and for a soak also now and then in a log.

use super::alarm::time_now;
use super::plan::Plan;
use super::runner::Runner;
use crate::cli::console;
use indicatif::ProgressBar;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

/// A short soak logs its progress about this many times.
const LINES_OF_A_SHORT_SOAK: u32 = 10;
/// Some CI systems end a job that has been silent for ten minutes.
const LONGEST_SILENCE: Duration = Duration::from_secs(5 * 60);

impl Runner<'_> {
    /// For the run of that `number` of the result at `index`, which is about to start.
    pub(super) fn show_progress(&mut self, index: usize, number: u32) -> ProgressBar {
        let Plan { items, repeat, .. } = self.plan;
        let name = &self.plan.item_of(index).name;
        let device = self.report.results[index].device;
        let place = format!("{name} ({} of {}), device {device}", index % items.len() + 1, items.len());
        let Some(soak) = &self.report.soak else {
            return console::progress(&match number > *repeat {
                true => format!("{place}, run {number}, to find what is flaky"),
                false => format!("{place}, run {number} of {repeat}"),
            });
        };

        let left = Duration::from_secs(self.time_left().as_secs());
        let state = format!("rounds={} failures={}", soak.rounds, self.alarm.unexpected_failures);
        // A narrow terminal cuts the end off, so the probe's name goes last.
        let bar = console::progress(&format!("{state}, {} left: {place}", humantime::format_duration(left)));

        let has_log = bar.is_hidden() || !std::io::stdout().is_terminal();
        let interval = LONGEST_SILENCE.min(self.plan.soak.unwrap_or_default() / LINES_OF_A_SHORT_SOAK);
        if has_log && self.progress_logged.elapsed() >= interval {
            self.progress_logged = Instant::now();
            let line = format!("PROGRESS time={} {state} seconds_left={}", time_now(), left.as_secs());
            bar.suspend(|| self.files.console()(&line));
        }
        bar
    }
}
