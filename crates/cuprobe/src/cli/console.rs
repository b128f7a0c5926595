//! Output for people. A closed pipe is not an error: the saved files and the exit code still count.

use crate::cli::text::printable;
use crate::error::{Error, Result};
use crate::files::{self, Fill};
use crate::machine::process;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::io::{self, Write};
use std::sync::OnceLock;
use std::time::Duration;

/// Why standard output could not be written, as on a full disk.
static FAILURE: OnceLock<String> = OnceLock::new();

/// If the write fails, [`check`] reports that later.
pub fn say(text: &str) {
    let _ = write_bytes(lines(text).as_bytes());
}

pub fn say_on_standard_error(text: &str) {
    let _ = io::stderr().write_all(lines(text).as_bytes());
}

pub fn warn(text: &str) {
    say_on_standard_error(&format!("cuprobe: {text}"));
}

fn lines(text: &str) -> String {
    text.split('\n').map(|line| printable(line) + "\n").collect()
}

pub fn write_bytes(bytes: &[u8]) -> Result<()> {
    write_with(&mut |out| out.write_all(bytes))
}

pub fn write_with(fill: Fill) -> Result<()> {
    if let Err(error) = files::fill_buffered(io::stdout().lock(), fill)
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        FAILURE.get_or_init(|| format!("cannot write the output: {error}"));
    }
    check()
}

/// Fails if anything that was said got lost.
pub fn check() -> Result<()> {
    FAILURE.get().map_or(Ok(()), |why| Err(Error::CannotTest(why.clone())))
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
        let weak = bar.downgrade();
        // indicatif's own ticker panics if no thread can be started. Here the spinner then only stands still.
        let _ = process::start_thread(move || {
            while weak.upgrade().map(|bar| bar.tick()).is_some() {
                std::thread::sleep(Duration::from_millis(200));
            }
        });
    }
    bar
}
