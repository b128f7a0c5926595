//! Where a process's messages go: from a worker to its parent, and from there to the tally and the user.

use super::kernel_log;
use super::message::Message;
use super::shared::shared;
use super::stdio::{drain_terminal, print_line, read_ends_line};
use super::tally::Tally;
use crate::contract::{Exit, Head, Verdict};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

/// Set in a worker, and inherited by its peers.
static PARENT: OnceLock<Mutex<UnixStream>> = OnceLock::new();
/// The tally that decides the verdict. Only the parent uses it, or under `--no-fork` the one process.
static TALLY: LazyLock<Mutex<Tally>> = LazyLock::new(Mutex::default);

pub(super) fn tally() -> MutexGuard<'static, Tally> {
    TALLY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Call this first in a new worker.
pub(super) fn connect(parent: UnixStream) {
    PARENT.get_or_init(|| parent.into());
}

/// Sends a message. If it is [awaited](Message::is_awaited), blocks until the parent answers with one byte.
pub(crate) fn tell_parent(message: Message) {
    let Some(parent) = PARENT.get() else { return act_here(message) };
    let mut parent = parent.lock().unwrap_or_else(PoisonError::into_inner);
    let mut sent = parent.write_all(message.encode().as_bytes());
    if message.is_awaited() {
        sent = sent.and_then(|()| parent.read_exact(&mut [0]));
    }
    if sent.is_err() {
        std::process::abort();
    }
}

/// Under `--no-fork`: does what the parent would do with a message.
fn act_here(message: Message) {
    if message == Message::WantsInput {
        while !read_ends_line() {}
        shared().lines.fetch_add(1, Relaxed);
    }
    if message.failure().is_some() {
        kernel_log::print_news();
    }
    let is_urgent = matches!(message, Message::UrgentLine(_));
    for line in tally().apply(message) {
        print_line(&line);
    }
    if is_urgent {
        drain_terminal();
    }
}

/// Prints the last lines after an internal error in the parent, or under `--no-fork`.
pub(super) fn conclude_here(own_fault: String) -> Exit {
    // This very thread may have failed while it held the tally.
    let mut held = TALLY.try_lock();
    let mut spare = Tally::default();
    let tally = held.as_deref_mut().unwrap_or(&mut spare);
    print_line(&format!("{} {own_fault}", Head::InternalError));
    for line in tally.cut_short(Verdict::InternalError).into_iter().chain(tally.last_lines()) {
        print_line(&line);
    }
    tally.report().verdict.exit()
}

/// Use the [`say!`](crate::say!) macro.
pub fn say(line: std::fmt::Arguments) {
    tell_parent(Message::Line(line.to_string()));
}
