//! The lines and the verdict for a process that ends before its time.

use super::crash_record::Crash;
use super::in_flight::{NO_CALL, Thread};
use super::shared::shared;
use super::stdio::readable;
use super::threads::hex;
use super::{own_fault, process, signals};
use crate::contract::{Head, Verdict};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

/// The SIGNAL line. Call this before the process is killed, since it reads /proc.
pub(super) fn describe_signal(crash: &Crash) -> String {
    let Crash { thread, signal, address, instruction } = *crash;
    let maps = read_maps(thread).unwrap_or_default();
    format!(
        "{} {} thread={} name={} address={} pc={instruction:#x} {}",
        Head::Signal,
        signals::name(signal),
        thread.id,
        thread.name(),
        address.map_or("none".into(), |address| format!("{address:#x}")),
        place_in_library(&maps, instruction).unwrap_or("library=unknown".into()),
    )
}

/// Reading `maps` takes the process's mmap lock, which a thread that is stuck in the kernel may hold for
/// ever. So a child reads it, and we can give up on the child.
fn read_maps(thread: Thread) -> Option<String> {
    const PATIENCE: Duration = Duration::from_secs(2);
    let (mut ours, mut theirs) = UnixStream::pair().ok()?;
    let reader = process::fork(move || {
        _ = theirs.write_all(thread.read("maps").as_bytes());
        process::exit_at_once(0)
    })
    .ok()?;
    let mut maps = Vec::new();
    let mut buffer = [0; 4096];
    while readable([Some(ours.as_raw_fd())], PATIENCE) == [true]
        && let Ok(count @ 1..) = ours.read(&mut buffer)
    {
        maps.extend_from_slice(&buffer[..count]);
    }
    process::kill(reader);
    process::reap_killed(reader);
    Some(String::from_utf8_lossy(&maps).into())
}

/// The file that is mapped at an address, and how far that is from the file's start, which addr2line needs.
fn place_in_library(maps: &str, address: u64) -> Option<String> {
    let (mut library, mut base) = ("", 0);
    for line in maps.lines() {
        // As in `7f10-7f20 r-xp 00001000 fe:00 1234   /lib/libcuda.so.1`.
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let range = hex(start)?..hex(end)?;
        let file = fields.nth(4).unwrap_or_default().trim_ascii();
        if file != library && !file.is_empty() {
            (library, base) = (file, range.start);
        }
        if range.contains(&address) && !file.is_empty() {
            return Some(format!("offset={:#x} library={library}", address - base));
        }
    }
    None
}

/// The CRASH or INTERNAL_ERROR line, and the verdict.
pub(super) fn explain_death(pid: i32, status: ExitStatus) -> (String, Verdict) {
    if let Some(fields) = own_fault::take() {
        return (format!("{} {fields}", Head::InternalError), Verdict::InternalError);
    }
    // The parent kills a process that has recorded a crash, so its status would only say SIGKILL.
    let signal = shared().crash.of(pid).map(|crash| crash.signal).or(status.signal());
    explain_crash(pid, signal, status.code())
}

/// The CRASH line and the verdict, which blame the call that the fatal thread was in.
pub(super) fn explain_crash(pid: i32, signal: Option<i32>, exit: Option<i32>) -> (String, Verdict) {
    let mut in_flight = shared().calls.in_flight();
    in_flight.retain(|entry| entry.thread.process == pid);
    let is_by_one_thread = signal.is_some_and(|signal| signals::CRASHES.contains(&signal));
    // The crash record comes first: a child that the driver has forked notes a fatal thread when it exits.
    let fatal_thread = shared().crash.of(pid).map(|crash| crash.thread.id).or(shared().calls.fatal_thread());
    let call = match (fatal_thread, in_flight.as_slice()) {
        (Some(id), all) => {
            all.iter().find(|entry| entry.thread.id == id).map_or(NO_CALL, |entry| &entry.call)
        }
        (None, []) => NO_CALL,
        // Our handler did not run, as in a thread of the driver's that blocks signals.
        (None, _) if is_by_one_thread => NO_CALL,
        (None, [only]) => &only.call,
        (None, _) => "unknown",
    };
    let signal = signal.map_or("none".into(), signals::name);
    let mut line = format!("{} call={call} signal={signal}", Head::Crash);
    if let Some(code) = exit {
        line += &format!(" exit={code}");
    }
    if let Some(other) = in_flight.first().filter(|_| call == NO_CALL) {
        line += &format!(" in_flight={}", other.call);
    }
    (line, Verdict::Crash { call: call.into(), signal })
}
