//! The user's descriptors, without buffers.
#![allow(unsafe_code)]

use super::process::kill_worker;
use super::signals::on_interrupt;
use crate::contract::Exit;
use crate::driver::memory_file;
use libc::c_int;
use std::io::{self, ErrorKind, Read, Seek};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

static HAS_PRINTED: AtomicBool = AtomicBool::new(false);

/// Waits until one of the descriptors can be read, and says which. Ends the run if nobody reads our output.
pub(super) fn readable<const N: usize>(fds: [Option<RawFd>; N], limit: Duration) -> [bool; N] {
    let entry = |fd, events| libc::pollfd { fd, events, revents: 0 };
    let mut entries: Vec<_> =
        fds.iter().map(|fd| entry(fd.unwrap_or(-1), libc::POLLIN)).chain([entry(1, 0)]).collect();
    // SAFETY: the pointer and the count describe `entries`.
    unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, limit.as_millis() as c_int) };
    if entries[N].revents & libc::POLLERR != 0 {
        on_interrupt(libc::SIGPIPE);
    }
    std::array::from_fn(|index| entries[index].revents != 0)
}

/// Reads one byte of standard input, and says whether a line, or the input, has ended. A buffered read
/// would take input that is meant for the next program.
pub(super) fn read_ends_line() -> bool {
    let mut byte = 0u8;
    // SAFETY: the kernel writes at most one byte.
    let count = unsafe { libc::read(0, (&raw mut byte).cast(), 1) };
    count != 1 || byte == b'\n'
}

pub(super) fn write_all(fd: RawFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        // SAFETY: the pointer and the length describe `bytes`.
        match usize::try_from(unsafe { libc::write(fd, bytes.as_ptr().cast(), bytes.len()) }) {
            Ok(written) => bytes = &bytes[written..],
            Err(_) => match io::Error::last_os_error() {
                error if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {
                    std::thread::sleep(Duration::from_millis(1))
                }
                error => return Err(error),
            },
        }
    }
    Ok(())
}

/// Writes one line to standard output, at once.
pub fn print_line(line: &str) {
    match write_all(1, format!("{line}\n").as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {
            on_interrupt(libc::SIGPIPE);
            std::process::exit(128 + libc::SIGPIPE)
        }
        Err(error) => {
            kill_worker();
            _ = write_all(2, format!("cannot write the output: {error}\n").as_bytes());
            std::process::exit(Exit::CannotTest as i32)
        }
        Ok(()) => HAS_PRINTED.store(true, Relaxed),
    }
}

pub(super) fn has_printed_since_last_asked() -> bool {
    HAS_PRINTED.swap(false, Relaxed)
}

/// Waits until a serial console has sent what it was given.
pub(super) fn drain_terminal() {
    // SAFETY: takes no pointer, and fails harmlessly on anything but a terminal.
    unsafe { libc::tcdrain(1) };
}

/// Runs `work`, and gives what this process wrote to its standard output meanwhile, the C library's buffer included.
pub fn output_during<T>(work: impl FnOnce() -> T) -> io::Result<(T, Vec<u8>)> {
    let usual = io::stdout().as_fd().try_clone_to_owned()?;
    let mut file = memory_file()?;
    let send_output_to = |fd: RawFd| {
        // SAFETY: null stands for all streams, and both descriptors are open.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::dup2(fd, 1);
        }
    };
    send_output_to(file.as_raw_fd());
    let value = work();
    send_output_to(usual.as_raw_fd());
    let mut output = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut output)?;
    Ok((value, output))
}
