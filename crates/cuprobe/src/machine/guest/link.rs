//! The process that leads to the guest, as a connection on which no read or write can block for ever.

use super::envelope::Envelopes;
use crate::cli::interruption::{self, TICK};
use crate::cli::text::{printable, shorten};
use crate::error::{Error, Result};
use crate::files::secrets;
use crate::machine::process::{self, Stopwatch};
use std::collections::VecDeque;
use std::fmt;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// What stands before each message from the guest. A login script may print anything else, at any time.
pub const MARK: &str = "CUPROBE-";

const LONGEST_MESSAGE: u64 = 1 << 20;
const MOST_LAST_WORDS: usize = 3;
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(5);
const TIME_FOR_LAST_WORDS: Duration = Duration::from_secs(1);

enum Event {
    Message(String),
    /// Any other line, on either stream.
    Chatter(String),
    Closed,
}

/// Why no message came.
pub struct Loss {
    /// How long the guest was silent. `None` if the connection closed.
    pub silence: Option<Duration>,
    /// Ready to append to a message.
    pub last_words: String,
}

impl fmt::Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.silence {
            Some(time) => write!(out, "no answer for {} s (--guest-timeout)", time.as_secs_f64())?,
            None => out.write_str("the connection closed")?,
        }
        out.write_str(&self.last_words)
    }
}

pub struct Link {
    process: Option<Child>,
    outgoing: Option<Sender<Vec<u8>>>,
    incoming: Receiver<Event>,
    /// The latest chatter, which usually says why a connection failed.
    last_words: VecDeque<String>,
    /// What must not show in those, since they are saved with the results.
    secret_words: Vec<String>,
    pub requests: Envelopes,
    pub replies: Envelopes,
    is_open: bool,
}

fn lines(source: impl Read) -> impl Iterator<Item = String> {
    let mut source = BufReader::new(source);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let mut limited = source.by_ref().take(LONGEST_MESSAGE);
        let count = limited.read_until(b'\n', &mut line).ok()?;
        (count > 0).then(|| String::from_utf8_lossy(&line).into())
    })
}

fn message_or_chatter(line: String) -> Event {
    match line.split_once(MARK) {
        Some((_, message)) if message.ends_with('\n') => Event::Message(message.trim_end().into()),
        // The connection ended in the middle of a message, which is dropped.
        Some(_) => Event::Chatter(String::new()),
        None => Event::Chatter(line),
    }
}

impl Link {
    pub fn open(mut command: Command, secret_words: Vec<String>) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let program = command.get_program().display().to_string();
        let cannot = |why: String| Error::CannotTest(format!("cannot start {program}: {why}"));
        let mut process = command.spawn().map_err(|error| cannot(error.to_string()))?;
        let (Some(mut input), Some(output), Some(errors)) =
            (process.stdin.take(), process.stdout.take(), process.stderr.take())
        else {
            return Err(cannot("no pipes".into()));
        };

        let (outgoing, to_send) = mpsc::channel::<Vec<u8>>();
        let (events, incoming) = mpsc::sync_channel(64);
        let chatter = events.clone();
        process::start_thread(move || to_send.iter().try_for_each(|bytes| input.write_all(&bytes)))?;
        process::start_thread(move || {
            let mut all = lines(output).map(message_or_chatter).chain([Event::Closed]);
            all.try_for_each(|event| events.send(event))
        })?;
        process::start_thread(move || lines(errors).try_for_each(|line| chatter.send(Event::Chatter(line))))?;
        Ok(Self {
            process: Some(process),
            outgoing: Some(outgoing),
            incoming,
            last_words: VecDeque::new(),
            secret_words,
            requests: Envelopes::default(),
            replies: Envelopes::default(),
            is_open: true,
        })
    }

    pub fn send(&mut self, bytes: Vec<u8>) {
        // A failure shows as the end of the connection in `receive`.
        let _ = self.outgoing.as_ref().map(|queue| queue.send(bytes));
    }

    /// The next message, without its mark. After a [`Loss`], the link is closed.
    pub fn receive(&mut self, patience: Duration) -> Result<std::result::Result<String, Loss>> {
        let mut stopwatch = Stopwatch::start();
        while self.is_open && !stopwatch.has_passed(patience) {
            interruption::check()?;
            if let Ok(Some(message)) = self.next_event() {
                return Ok(Ok(message));
            }
        }
        let silence = self.is_open.then_some(patience);
        self.is_open = false;
        Ok(Err(Loss { silence, last_words: self.close() }))
    }

    /// Waits a tick at most. Gives the event if it is a message, and takes note of any other.
    fn next_event(&mut self) -> std::result::Result<Option<String>, RecvTimeoutError> {
        match self.incoming.recv_timeout(TICK)? {
            Event::Message(message) => return Ok(Some(message)),
            Event::Closed => self.is_open = false,
            Event::Chatter(line) if line.trim().is_empty() => {}
            Event::Chatter(line) => {
                if self.last_words.len() == MOST_LAST_WORDS {
                    self.last_words.pop_front();
                }
                let line = secrets::without_words(line.trim(), &self.secret_words);
                self.last_words.push_back(printable(&shorten(&line, 200)));
            }
        }
        Ok(None)
    }

    /// Keeps earlier output, such as a login banner, out of later error messages.
    pub fn forget_chatter(&mut self) {
        self.last_words.clear();
    }

    /// Lets the guest clean up, ends the process, and returns its last words, ready to append to a message.
    pub fn close(&mut self) -> String {
        self.outgoing = None;
        let start = Instant::now();
        while self.is_open && start.elapsed() < TIME_TO_CLEAN_UP {
            let _ = self.next_event();
        }
        self.is_open = false;
        let start = Instant::now();
        while start.elapsed() < TIME_FOR_LAST_WORDS && self.next_event().is_ok() {}
        // Only once, since the id of a process that has been waited for may be reused.
        if let Some(mut process) = self.process.take() {
            process::kill_with_children(&mut process);
        }
        self.last_words.drain(..).map(|line| format!("; {line}")).collect()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}
