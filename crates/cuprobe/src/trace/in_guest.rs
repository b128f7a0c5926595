//! The guest's side of `--ssh` and `--via`. It sends the program's output as it comes, and then the trace.

use super::record::{self, Company, Plan};
use crate::cli::interruption::TICK;
use crate::error::Result;
use crate::machine::process::{self, Ending};
use recording::file::BLOCK_BYTES;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionread;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// A process that outlives the program may keep its output open.
const TIME_FOR_LAST_OUTPUT: Duration = Duration::from_secs(2);

/// What a traced program gives.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Channel {
    Output,
    Errors,
    /// A piece is the next block, without the zeros at its end.
    Trace,
}

type SendPiece = fn(Channel, &[u8]);

struct Host<'a> {
    send: SendPiece,
    next_signal: &'a dyn Fn() -> Option<i32>,
    trace: PathBuf,
    /// Output that is written later than this is not sent. It is set once the program has ended.
    deadline: Arc<OnceLock<Instant>>,
    /// The threads that pass the program's output on.
    senders: Vec<JoinHandle<()>>,
}

/// All that was written by the deadline is sent, however long the link takes for it.
fn send_output(
    mut pipe: impl Read + AsFd,
    deadline: &OnceLock<Instant>,
    send: impl Fn(&[u8]),
) -> io::Result<()> {
    let mut buffer = vec![0; BLOCK_BYTES];
    while deadline.get().is_none_or(|&deadline| Instant::now() < deadline) {
        if poll(&mut [PollFd::new(&pipe, PollFlags::IN)], Timespec::try_from(TICK).ok().as_ref()) == Ok(1) {
            match pipe.read(&mut buffer)? {
                0 => return Ok(()),
                count => send(&buffer[..count]),
            }
        }
    }
    let mut rest = vec![0; ioctl_fionread(&pipe)? as usize];
    pipe.read_exact(&mut rest)?;
    rest.chunks(BLOCK_BYTES).for_each(send);
    Ok(())
}

impl Host<'_> {
    fn pass_on(
        &mut self,
        pipe: Option<impl Read + AsFd + Send + 'static>,
        channel: Channel,
    ) -> io::Result<()> {
        let Some(pipe) = pipe else { return Ok(()) };
        let send = self.send;
        let deadline = self.deadline.clone();
        let copy = move || _ = send_output(pipe, &deadline, |bytes| send(channel, bytes));
        let sender = process::start_thread(copy).map_err(|error| io::Error::other(error.to_string()))?;
        self.senders.push(sender);
        Ok(())
    }
}

impl Company for Host<'_> {
    fn create(&mut self, header: &[u8]) -> Result<PathBuf> {
        fs::write(&self.trace, header)?;
        Ok(self.trace.clone())
    }

    fn start(&mut self, command: &mut Command) -> io::Result<Child> {
        // A closed pipe stands in for /dev/null, which a bare root lacks.
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin = None;
        self.pass_on(child.stdout.take(), Channel::Output)?;
        self.pass_on(child.stderr.take(), Channel::Errors)?;
        Ok(child)
    }

    fn next_signal(&mut self) -> Option<i32> {
        (self.next_signal)()
    }

    fn notice(&mut self, text: &str) {
        (self.send)(Channel::Errors, format!("cuprobe: {text}\n").as_bytes());
    }
}

pub fn serve(
    plan: &Plan,
    folder: &Path,
    send: SendPiece,
    next_signal: &dyn Fn() -> Option<i32>,
) -> Result<Ending> {
    let trace = folder.join("trace");
    let mut host =
        Host { send, next_signal, trace: trace.clone(), deadline: Arc::default(), senders: Vec::new() };
    let ending = record::record(plan, folder, &mut host)?;
    host.deadline.get_or_init(|| Instant::now() + TIME_FOR_LAST_OUTPUT);
    for sender in host.senders {
        _ = sender.join();
    }
    if ending == Ending::Exited(0) {
        let mut file = File::open(&trace)?;
        let mut block = vec![0; BLOCK_BYTES];
        while file.read_exact(&mut block).is_ok() {
            let used = block.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            send(Channel::Trace, &block[..used]);
        }
    }
    Ok(ending)
}
