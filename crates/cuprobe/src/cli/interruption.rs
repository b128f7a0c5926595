//! Ctrl-C, SIGTERM and their like as an error that every wait returns, so that cuprobe cleans up before it dies.

use crate::error::{Error, Result};
use crate::machine::process;
use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{io, thread};

/// How often a wait looks for an interruption. Output and exits end the wait at once.
pub const TICK: Duration = Duration::from_millis(100);

static CAUGHT_SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// The signal that [`take`] gave last, and that is to end cuprobe all the same.
static TAKEN_SIGNAL: AtomicUsize = AtomicUsize::new(0);

/// From here on, the signals that would end cuprobe make waits return [`Error::Interrupted`].
pub fn catch() -> io::Result<()> {
    let others = [SIGHUP, SIGQUIT, SIGALRM, SIGUSR1, SIGUSR2]
        .into_iter()
        .filter(|&signal| !process::is_ignored(signal));
    for signal in [SIGINT, SIGTERM].into_iter().chain(others) {
        signal_hook::flag::register_usize(signal, CAUGHT_SIGNAL.clone(), signal as usize)?;
    }
    Ok(())
}

/// Ends every wait, as SIGTERM would.
pub fn raise() {
    CAUGHT_SIGNAL.store(SIGTERM as usize, Ordering::SeqCst);
}

pub fn check() -> Result<()> {
    match CAUGHT_SIGNAL.load(Ordering::SeqCst) {
        0 => Ok(()),
        _ => Err(Error::Interrupted),
    }
}

/// The signal that was caught, for passing on to a program. Waits then go on as before.
pub fn take() -> Option<i32> {
    let signal = Some(CAUGHT_SIGNAL.swap(0, Ordering::SeqCst) as i32).filter(|&signal| signal != 0)?;
    if !is_for_the_program(signal) {
        TAKEN_SIGNAL.store(signal as usize, Ordering::SeqCst);
    }
    Some(signal)
}

/// A scheduler sends these to ask a program for a checkpoint, or for its progress.
pub fn is_for_the_program(signal: i32) -> bool {
    signal == SIGUSR1 || signal == SIGUSR2
}

/// Dies of the signal that was caught, so that a calling shell loop stops too.
pub fn die_if_caught() {
    if let signal @ 1.. = CAUGHT_SIGNAL.load(Ordering::SeqCst).max(TAKEN_SIGNAL.load(Ordering::SeqCst)) {
        let _ = signal_hook::low_level::emulate_default_handler(signal as i32);
    }
}

pub fn pause(length: Duration) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < length {
        thread::sleep(TICK.min(length));
        check()?;
    }
    Ok(())
}
