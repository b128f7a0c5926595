//! A second process, for cases that need two. It starts before libcuda is loaded, because a CUDA
//! context does not survive a fork.

use super::death::explain_death;
use super::file_passing::{receive_file, send_file};
use super::link::say;
use super::message::{CaseEnd, Message};
use super::own_fault::give_up;
use super::process::{fork, has_ended, try_wait};
use super::reporter::CallReporter;
use super::shared::shared;
use super::signals::watch_for_crashes;
use crate::contract::Verdict;
use crate::driver::Watcher;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// How a peer's part of a case ended.
pub(crate) type Answer = Result<CaseEnd, Verdict>;

pub(crate) struct PeerProcess {
    pid: i32,
    socket: UnixStream,
}

impl PeerProcess {
    /// Forks a process that waits for one request and serves it. Its lines join the worker's.
    pub fn start(trace: bool, serve: impl FnOnce(&[u8], Option<OwnedFd>) -> Answer) -> PeerProcess {
        PeerProcess::try_start(trace, serve)
            .unwrap_or_else(|error| give_up(format_args!("cannot start a second process: {error}")))
    }

    fn try_start(
        trace: bool,
        serve: impl FnOnce(&[u8], Option<OwnedFd>) -> Answer,
    ) -> io::Result<PeerProcess> {
        let (socket, mut theirs) = UnixStream::pair()?;
        let pid = fork(move || {
            watch_for_crashes();
            let file = receive_file(&theirs);
            let mut request = Vec::new();
            if theirs.read_to_end(&mut request).is_ok_and(|count| count > 0) {
                let answer = serve(&request, file).map_or_else(Message::Failed, Message::Ended);
                _ = theirs.write_all(answer.encode().as_bytes());
                CallReporter { trace }.enter("exit", "");
            }
        })?;
        Ok(PeerProcess { pid, socket })
    }

    /// Hands over the request and waits for the peer to end. An empty request only dismisses it.
    pub fn ask(mut self, request: &[u8], file: Option<BorrowedFd>) -> Answer {
        let mut text = String::new();
        send_file(&self.socket, file);
        _ = self.socket.write_all(request);
        _ = self.socket.shutdown(Shutdown::Write);
        _ = self.socket.read_to_string(&mut text);
        let status = loop {
            match try_wait(self.pid).filter(has_ended) {
                Some(status) => break status,
                None => std::thread::sleep(Duration::from_millis(1)),
            }
        };
        let mut answer = match Message::decode(&text) {
            Some(Message::Failed(verdict)) => Err(verdict),
            Some(Message::Ended(end)) => Ok(end),
            _ => Ok(CaseEnd::Passed),
        };
        let has_crashed = shared().crash.of(self.pid).is_some();
        // A peer answers every request but the empty one.
        let broke_protocol = text.is_empty() != request.is_empty();
        if has_crashed || !status.success() || broke_protocol {
            let (line, verdict) = explain_death(self.pid, status);
            say(format_args!("{line} process=peer"));
            answer = answer.and(Err(verdict));
        }
        if has_crashed {
            shared().crash.clear();
        }
        shared().calls.forget(Some(self.pid));
        answer
    }
}
