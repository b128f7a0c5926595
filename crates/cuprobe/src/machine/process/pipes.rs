//! A child's output as lines, in bounded memory and without blocking.

use super::{OnLine, Stream};
use crate::cli::interruption::TICK;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::OwnedFd;
use std::process::Child;

const READ_SIZE: usize = 1 << 16;
const LONGEST_LINE: usize = 4096;
/// How much of a longer line comes from its end, where a STATUS may follow junk.
const KEPT_LINE_END: usize = 256;
/// More than a pipe holds, so whatever comes later is not from the program that has exited.
const MOST_BYTES_AFTER_EXIT: usize = 4 << 20;

struct Pipe {
    file: File,
    line: Vec<u8>,
    /// `None` for the exit notice.
    stream: Option<Stream>,
}

impl Pipe {
    fn new(end: impl Into<OwnedFd>, stream: Option<Stream>) -> Self {
        Self { file: File::from(end.into()), line: Vec::new(), stream }
    }

    fn feed(&mut self, bytes: &[u8], on_line: OnLine) {
        let ends_a_line = |byte: &u8| matches!(byte, b'\n' | b'\r');
        for piece in bytes.split_inclusive(ends_a_line) {
            self.line.extend(piece);
            if self.line.len() > LONGEST_LINE {
                self.line.drain(LONGEST_LINE - KEPT_LINE_END..self.line.len() - KEPT_LINE_END);
            }
            if piece.last().is_some_and(ends_a_line) {
                self.flush(on_line);
            }
        }
    }

    fn flush(&mut self, on_line: OnLine) {
        let line = self.line.trim_ascii_end();
        if let Some(stream) = self.stream.filter(|_| !line.is_empty()) {
            on_line(&String::from_utf8_lossy(line), stream);
        }
        self.line.clear();
    }
}

/// The pipes that are still open.
pub struct Pipes(Vec<Pipe>);

impl Pipes {
    /// `exit_notice` carries nothing, and is closed when the child exits.
    pub fn new(child: &mut Child, exit_notice: PipeReader) -> Self {
        let mut pipes = Vec::from_iter(child.stdout.take().map(|end| Pipe::new(end, Some(Stream::Output))));
        pipes.extend(child.stderr.take().map(|end| Pipe::new(end, Some(Stream::Errors))));
        pipes.push(Pipe::new(exit_notice, None));
        Self(pipes)
    }

    pub fn has_exited(&self) -> bool {
        !self.0.iter().any(|pipe| pipe.stream.is_none())
    }

    /// Waits a tick at most. Returns the bytes read, or `None` if nothing happened.
    pub fn read(&mut self, on_line: OnLine) -> io::Result<Option<usize>> {
        let watch = |pipe| PollFd::new(pipe, PollFlags::IN);
        let mut watched: Vec<_> = self.0.iter().map(|pipe| watch(&pipe.file)).collect();
        match poll(&mut watched, Timespec::try_from(TICK).ok().as_ref()) {
            Ok(0) => return Ok(None),
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ready: Vec<_> = watched.iter().map(|fd| !fd.revents().is_empty()).collect();
        let mut ready = ready.into_iter();
        let (mut buffer, mut total) = ([0; READ_SIZE], 0);
        self.0.retain_mut(|pipe| {
            if ready.next() != Some(true) {
                return true;
            }
            let count = pipe.file.read(&mut buffer).unwrap_or(0);
            total += count;
            match count {
                0 => pipe.flush(on_line),
                _ => pipe.feed(&buffer[..count], on_line),
            }
            count > 0
        });
        Ok(Some(total))
    }

    /// Reads what the program left, without waiting for a descendant that keeps a pipe open.
    pub fn drain(mut self, on_line: OnLine) -> io::Result<()> {
        let mut allowance = MOST_BYTES_AFTER_EXIT;
        while !self.0.is_empty() && allowance > 0 {
            // Each read counts as a full one, or a descendant that prints slowly would keep us here for ages.
            let Some(count) = self.read(on_line)? else {
                break;
            };
            allowance = allowance.saturating_sub(count.max(READ_SIZE));
        }
        self.0.iter_mut().for_each(|pipe| pipe.flush(on_line));
        Ok(())
    }
}
