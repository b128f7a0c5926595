//! A second process, for cases that need two. It starts before libcuda is loaded, because a CUDA
//! context does not survive a fork.

use super::board::board;
use super::process::{fork, give_up, has_ended, try_wait};
use super::supervisor::describe_crash;
use super::{Failure, Publisher, say};
use crate::driver::Watcher;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

pub struct Peer {
    pid: i32,
    socket: UnixStream,
}

impl Peer {
    /// Forks a process that waits for one request and serves it. Its lines join the worker's.
    pub fn start(trace: bool, serve: impl FnOnce(&[u8]) -> Option<Failure>) -> Peer {
        let (socket, mut theirs) =
            UnixStream::pair().unwrap_or_else(|error| give_up("cannot make a socket pair", &error));
        let pid = fork(move || {
            let mut request = Vec::new();
            if theirs.read_to_end(&mut request).is_ok_and(|count| count > 0) {
                let failure = serve(&request).map(|failure| failure.0).unwrap_or_default();
                _ = writeln!(theirs, "{failure}");
                Publisher { trace }.enter("exit");
            }
        });
        Peer { pid, socket }
    }

    /// Hands over the request and waits for the peer to end. Gives its failure, if it had one.
    /// An empty request only dismisses it.
    pub fn ask(mut self, request: &[u8]) -> Option<Failure> {
        let mut answer = String::new();
        _ = self.socket.write_all(request);
        _ = self.socket.shutdown(Shutdown::Write);
        _ = self.socket.read_to_string(&mut answer);
        let status = loop {
            match try_wait(self.pid).filter(has_ended) {
                Some(status) => break status,
                None => std::thread::sleep(Duration::from_millis(1)),
            }
        };
        let crash = (!status.success() || answer.is_empty() != request.is_empty()).then(|| {
            let (line, failure) = describe_crash(self.pid, status);
            say(format_args!("{line} process=peer"));
            failure
        });
        board().forget(self.pid);
        Some(Failure(answer.trim_end().into())).filter(|failure| !failure.0.is_empty()).or(crash)
    }
}
