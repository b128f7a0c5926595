//! Output for people. A closed pipe is not an error: the saved files and the exit code still count.

use crate::text::printable;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::io::{self, Write};
use std::time::Duration;

pub fn say(text: &str) {
    write_lines(io::stdout().lock(), text);
}

pub fn warn(text: &str) {
    write_lines(io::stderr().lock(), &format!("cuprobe: {text}"));
}

fn write_lines(mut out: impl Write, text: &str) {
    for line in text.split('\n') {
        let _ = writeln!(out, "{}", printable(line));
    }
}

/// Shows what is going on until it is dropped, and only if standard error is a terminal.
pub fn progress(message: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = ProgressBar::new_spinner()
        .with_style(style.tick_chars("-\\|/ "))
        .with_finish(ProgressFinish::AndClear)
        .with_message(printable(message));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}
