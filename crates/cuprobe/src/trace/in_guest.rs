//! The guest's side of `--ssh` and `--via`. It sends the program's output as it comes, and then the trace.

use super::record::{self, Company, Plan};
use crate::cli::interruption;
use crate::error::Result;
use crate::machine::guest::agent::{Channel, Request, send_piece};
use crate::machine::process::{self, Ending};
use recording::file::BLOCK_BYTES;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

/// A process that outlives the program may keep its output open.
const TIME_FOR_LAST_OUTPUT: Duration = Duration::from_secs(2);

struct Host<'a> {
    requests: &'a Receiver<Request>,
    trace: PathBuf,
    /// Each thread that passes output on holds a copy, so the channel closes when all have ended.
    is_talking: Sender<()>,
}

impl Host<'_> {
    fn pass_on(&self, pipe: Option<impl Read + Send + 'static>, channel: Channel) -> io::Result<()> {
        let Some(mut pipe) = pipe else { return Ok(()) };
        let is_talking = self.is_talking.clone();
        let copy = move || {
            let _held_to_the_end = is_talking;
            let mut buffer = vec![0; BLOCK_BYTES];
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                send_piece(channel, &buffer[..count]);
            }
        };
        process::start_thread(copy).map(drop).map_err(|error| io::Error::other(error.to_string()))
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
        match self.requests.try_recv() {
            Ok(Request::Signal(signal)) => Some(signal),
            // The connection has ended.
            _ => interruption::check().is_err().then_some(libc::SIGTERM),
        }
    }

    fn notice(&mut self, text: &str) {
        send_piece(Channel::Errors, format!("cuprobe: {text}\n").as_bytes());
    }
}

pub fn serve(plan: &Plan, folder: &Path, requests: &Receiver<Request>) -> Result<Ending> {
    let (is_talking, talkers) = mpsc::channel();
    let trace = folder.join("trace");
    let ending = record::record(plan, folder, &mut Host { requests, trace: trace.clone(), is_talking })?;
    if ending == Ending::Exited(0) {
        let _ = talkers.recv_timeout(TIME_FOR_LAST_OUTPUT);
        let mut file = File::open(&trace)?;
        let mut block = vec![0; BLOCK_BYTES];
        while file.read_exact(&mut block).is_ok() {
            let used = block.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            send_piece(Channel::Trace, &block[..used]);
        }
    }
    Ok(ending)
}
