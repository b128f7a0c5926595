//! What /proc shows of a worker's threads. What it does not show is `unknown`.

use super::in_flight::{InFlight, NO_CALL, Thread};
use crate::contract::Head;
use std::time::Duration;

/// A simulated or remoted driver may have a thread for each of hundreds of streams.
const MOST_THREADS: usize = 32;
const MOST_FRAMES: usize = 12;
/// The time between the two samples of a thread's CPU time.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);
/// A thread spins if it has used half of that interval. A clock tick is 10 ms.
const TICKS_OF_SPINNING: u64 = 5;

/// The system calls in which a driver is likely to wait. Others are shown by their numbers.
const SYSTEM_CALLS: &[(libc::c_long, &str)] = &[
    (-1, "none"),
    (libc::SYS_ioctl, "ioctl"),
    (libc::SYS_futex, "futex"),
    (libc::SYS_read, "read"),
    (libc::SYS_write, "write"),
    (libc::SYS_openat, "openat"),
    (libc::SYS_close, "close"),
    (libc::SYS_mmap, "mmap"),
    (libc::SYS_munmap, "munmap"),
    (libc::SYS_connect, "connect"),
    (libc::SYS_recvfrom, "recvfrom"),
    (libc::SYS_recvmsg, "recvmsg"),
    (libc::SYS_sendto, "sendto"),
    (libc::SYS_sendmsg, "sendmsg"),
    (libc::SYS_ppoll, "ppoll"),
    (libc::SYS_epoll_pwait, "epoll_pwait"),
    (libc::SYS_nanosleep, "nanosleep"),
    (libc::SYS_clock_nanosleep, "clock_nanosleep"),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_poll, "poll"),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_epoll_wait, "epoll_wait"),
];

fn first_word(text: &str) -> String {
    text.split_ascii_whitespace().next().unwrap_or("unknown").into()
}

pub(super) fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

impl Thread {
    pub fn main_of(process: i32) -> Thread {
        Thread { process, id: process }
    }

    /// Empty if the file cannot be read.
    pub fn read(self, file: &str) -> String {
        let bytes = std::fs::read(format!("/proc/{}/task/{}/{file}", self.process, self.id));
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into()
    }

    /// The fields of its `stat` after the name, which may itself hold spaces and parentheses.
    fn status(self) -> String {
        self.read("stat").rsplit(')').next().unwrap_or_default().into()
    }

    /// A letter, as `ps` shows it.
    pub fn state(self) -> String {
        first_word(&self.status())
    }

    pub fn wait_channel(self) -> String {
        first_word(&self.read("wchan"))
    }

    pub fn name(self) -> String {
        first_word(&self.read("comm").replace(' ', "_"))
    }

    /// Its `utime` plus its `stime`.
    fn cpu_ticks(self) -> Option<u64> {
        let status = self.status();
        let mut fields = status.split_ascii_whitespace().skip(11);
        let user: u64 = fields.next()?.parse().ok()?;
        let kernel: u64 = fields.next()?.parse().ok()?;
        Some(user + kernel)
    }

    /// The value of `syscall=`, and the further fields of an ioctl.
    fn system_call(self) -> String {
        let text = self.read("syscall");
        let mut words = text.split_ascii_whitespace();
        let Some(number) = words.next().and_then(|word| word.parse().ok()) else {
            // The kernel does not look into a thread that is `running`.
            return first_word(&text);
        };
        let known = SYSTEM_CALLS.iter().find(|(known, _)| *known == number);
        let name = known.map_or(number.to_string(), |(_, name)| name.to_string());
        match (number, words.next().and_then(hex), words.next().and_then(hex)) {
            (libc::SYS_ioctl, Some(descriptor), Some(request)) => {
                let device = std::fs::read_link(format!("/proc/{}/fd/{}", self.process, descriptor as u32));
                let device = first_word(&device.unwrap_or_default().to_string_lossy());
                format!("{name} device={device} request={:#x}", request as u32)
            }
            _ => name,
        }
    }

    /// The innermost function first. Only root may read it.
    fn kernel_stack(self) -> String {
        let mut fields = String::new();
        for line in self.read("stack").lines().take(MOST_FRAMES) {
            // As in `[<0>] os_acquire_mutex+0x35/0x40 [nvidia]`.
            fields += if fields.is_empty() { " stack=" } else { "," };
            fields += line.split([' ', '+']).nth(1).unwrap_or("unknown");
        }
        fields
    }
}

fn threads_of(process: i32) -> Vec<Thread> {
    let mut threads = vec![Thread::main_of(process)];
    for entry in std::fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten() {
        threads.extend(entry.file_name().to_string_lossy().parse().map(|id| Thread { process, id }));
    }
    threads
}

/// A line for each thread of a worker that hangs. Those in a call come first, and may be a peer's.
pub(super) fn describe_all(worker: i32, in_flight: &[InFlight]) -> Vec<String> {
    let mut threads: Vec<_> = in_flight.iter().map(|entry| entry.thread).collect();
    let peer = threads.iter().map(|thread| thread.process).find(|&process| process != worker);
    for thread in peer.into_iter().chain([worker]).flat_map(threads_of) {
        if !threads.contains(&thread) {
            threads.push(thread);
        }
    }
    let left_out = threads.len().saturating_sub(MOST_THREADS);
    threads.truncate(MOST_THREADS);

    let first_samples: Vec<_> = threads.iter().map(|thread| (thread.state(), thread.cpu_ticks())).collect();
    std::thread::sleep(SAMPLE_INTERVAL);
    let mut lines = Vec::new();
    for (thread, (earlier_state, earlier_ticks)) in threads.into_iter().zip(first_samples) {
        let state = thread.state();
        let spins = match (earlier_ticks, thread.cpu_ticks()) {
            // Runnable both times. On a busy machine it may have had too little CPU time for the next test.
            _ if state == "R" && earlier_state == "R" => "yes",
            (Some(earlier), Some(now)) if now >= earlier + TICKS_OF_SPINNING => "yes",
            (Some(_), Some(_)) => "no",
            _ => "unknown",
        };
        let call = in_flight.iter().find(|entry| entry.thread == thread).map_or(NO_CALL, |entry| &entry.call);
        lines.push(format!(
            "{} id={} name={} call={call} state={state} spins={spins} syscall={} wchan={}{}",
            Head::Thread,
            thread.id,
            thread.name(),
            thread.system_call(),
            thread.wait_channel(),
            thread.kernel_stack(),
        ));
    }
    if left_out > 0 {
        lines.push(format!("{} {left_out} more threads are not shown", Head::Note));
    }
    lines
}
