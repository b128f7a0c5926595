//! The system calls that run a worker: forking, signals and waiting.
#![allow(unsafe_code)]

use super::board::{Board, board};
use super::stdio::write_all;
use libc::{SIG_DFL, SIG_IGN, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, c_int};
use std::cell::Cell;
use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// The process group of the running worker, for the signal handler.
static WORKER: AtomicI32 = AtomicI32::new(0);

thread_local! {
    static IDS: Cell<Option<(i32, i32)>> = const { Cell::new(None) };
}

pub(super) fn shared_board() -> &'static Board {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: a fresh mapping is zeroed, aligned and never unmapped, and a Board is all atomics.
    unsafe {
        let memory = libc::mmap(std::ptr::null_mut(), size_of::<Board>(), access, kind, -1, 0);
        if memory == libc::MAP_FAILED {
            give_up("cannot map shared memory", &io::Error::last_os_error());
        }
        &*memory.cast()
    }
}

/// The ids of this process and this thread.
pub(super) fn thread_ids() -> (i32, i32) {
    // SAFETY: gettid takes no argument. glibc 2.17 has no wrapper for it.
    let ids = IDS
        .get()
        .unwrap_or_else(|| (std::process::id() as i32, unsafe { libc::syscall(libc::SYS_gettid) } as i32));
    IDS.set(Some(ids));
    ids
}

/// Ends the run for a reason that says nothing about the GPU.
pub(super) fn give_up(what: &str, error: &io::Error) -> ! {
    kill_worker();
    _ = write_all(2, format!("{what}: {error}\n").as_bytes());
    std::process::exit(125)
}

fn set_handler(signal: c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: the handlers in this file use only atomics and async-signal-safe calls.
    unsafe { libc::signal(signal, handler) }
}

fn die_of(signal: c_int) {
    set_handler(signal, SIG_DFL);
    // SAFETY: takes no pointer. Within a handler, the signal arrives as the handler returns.
    unsafe { libc::raise(signal) };
}

pub(super) extern "C" fn on_interrupt(signal: c_int) {
    kill_worker();
    die_of(signal);
}

extern "C" fn on_crash(signal: c_int) {
    board().crashed_thread.store(thread_ids().1, Relaxed);
    die_of(signal);
}

extern "C" fn on_resume(_: c_int) {
    board().signals.fetch_add(1, Relaxed);
}

/// Call this first, with one thread.
pub(super) fn prepare() {
    board();
    // The JIT's cache would write files in the guest, and could hide a JIT that is broken.
    if std::env::var_os("CUDA_CACHE_DISABLE").is_none() {
        // SAFETY: no other thread is there to read the environment.
        unsafe { std::env::set_var("CUDA_CACHE_DISABLE", "1") };
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
        // What nohup or a shell chose to ignore stays ignored.
        if set_handler(signal, on_interrupt as *const () as usize) == SIG_IGN {
            set_handler(signal, SIG_IGN);
        }
    }
    set_handler(libc::SIGUSR1, on_resume as *const () as usize);
    // If this was inherited as ignored, the worker's exit status would be lost.
    set_handler(libc::SIGCHLD, SIG_DFL);
}

/// Runs `child` in a process that dies with this one. The caller must have one thread and no libcuda.
pub(super) fn fork(child: impl FnOnce()) -> i32 {
    let parent = std::process::id() as i32;
    // SAFETY: with one thread, the child inherits no held lock. The other calls take no pointer.
    unsafe {
        match libc::fork() {
            -1 => give_up("cannot start a process (--no-fork needs none)", &io::Error::last_os_error()),
            0 => {
                IDS.set(None);
                WORKER.store(0, Relaxed);
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
                if libc::getppid() != parent {
                    libc::_exit(1);
                }
                child();
                // The ordinary way out, so that the driver's exit handlers run under supervision too.
                std::process::exit(0)
            }
            pid => pid,
        }
    }
}

/// Forks a worker that holds no descriptor but `keep`, and whose own output goes to `output`.
/// One that cannot be killed then keeps no terminal, pipe or ssh connection of the user's open.
pub(super) fn fork_worker(keep: RawFd, output: RawFd, work: impl FnOnce()) -> i32 {
    let pid = fork(|| {
        let open: Vec<RawFd> = match std::fs::read_dir("/proc/self/fd") {
            Ok(entries) => {
                entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
            }
            Err(_) => (0..4096).collect(),
        };
        // SAFETY: nothing that owns the closed descriptors is used or dropped in this process again.
        unsafe {
            libc::setsid();
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            (0..3).for_each(|standard| _ = libc::dup2(output, standard));
            open.into_iter().filter(|&fd| fd > 2 && fd != keep).for_each(|fd| _ = libc::close(fd));
        }
        // This also replaces Rust's handler, which would swallow a SIGSEGV that the driver raises.
        for signal in [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT] {
            set_handler(signal, on_crash as *const () as usize);
        }
        work();
    });
    WORKER.store(pid, Relaxed);
    pid
}

/// Kills the worker and whatever it has started.
pub(super) fn kill_worker() {
    let pid = WORKER.swap(0, Relaxed);
    if pid != 0 {
        // SAFETY: takes no pointer. A worker so new that it leads no group yet needs the second call.
        unsafe {
            if libc::kill(-pid, libc::SIGKILL) != 0 {
                libc::kill(pid, libc::SIGKILL);
            }
        }
    }
}

/// Kills what a worker that has been reaped left behind.
pub(super) fn kill_leftovers() {
    let group = WORKER.swap(0, Relaxed);
    if group != 0 {
        // SAFETY: takes no pointer. A group's id is not reused while it has a member.
        unsafe { libc::kill(-group, libc::SIGKILL) };
    }
}

/// A child's latest change of state: it ended, was stopped or was continued. Never blocks.
pub(super) fn try_wait(pid: i32) -> Option<ExitStatus> {
    let mut status = 0;
    // SAFETY: the kernel writes one integer.
    let changed =
        unsafe { libc::waitpid(pid, &mut status, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED) };
    (changed == pid).then(|| ExitStatus::from_raw(status))
}

pub(super) fn has_ended(status: &ExitStatus) -> bool {
    status.code().is_some() || status.signal().is_some()
}

pub(super) fn signal_name(signal: c_int) -> String {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM";
    match NAMES.split(' ').nth((signal as usize).wrapping_sub(1)) {
        Some(name) => format!("SIG{name}"),
        None if signal == libc::SIGSYS => "SIGSYS".into(),
        None => signal.to_string(),
    }
}
