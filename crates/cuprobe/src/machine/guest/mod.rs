//! Runs programs in a guest, over one shell's standard input and output.
//!
//! cuprobe copies itself there and talks to that copy, so arguments never pass through a shell,
//! deadlines are kept in the guest, and a heartbeat tells a slow probe from a dead guest.

mod address;
pub mod agent;
mod bootstrap;
mod envelope;
mod link;

use crate::cli::{console, interruption};
use crate::error::{Error, Result};
use crate::files;
use crate::machine::process::{self, Ending, Job, OnLine, Stopwatch};
use crate::machine::program::Program;
use crate::machine::system::System;
use crate::trace::in_guest::Channel;
use crate::trace::record::Plan;
pub(crate) use address::with_guest_flags;
pub use address::{Address, DEFAULT_SILENCE};
use agent::{Reply, Request};
use base64::prelude::{BASE64_STANDARD, Engine};
use link::{Link, Loss};
use recording::replay::file::MARK;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const PAUSE_BETWEEN_CONNECTIONS: Duration = Duration::from_secs(1);

/// The last reply to a request.
enum Answer {
    Stored(OsString),
    Ended(Ending),
}

/// Takes what a program gives while it runs.
enum Listener<'a> {
    Lines(OnLine<'a>),
    /// Of a traced program, which is sent our signals.
    Pieces(OnPiece<'a>),
}

pub type OnPiece<'a> = &'a mut dyn FnMut(Channel, &[u8]) -> Result<()>;

pub struct Guest {
    link: Link,
    address: Address,
    pub system: System,
    /// Where each file that was sent lies in the guest.
    copies: HashMap<PathBuf, OsString>,
    bytes_sent: u64,
}

fn is_a_recording(path: &Path) -> bool {
    path.is_file() && files::read_start(path, MARK.len() as u64).is_ok_and(|start| start == MARK.as_bytes())
}

impl Guest {
    /// Keeps trying for as long as `patience`, for a guest that is rebooting.
    pub fn connect(address: &Address, patience: Duration) -> Result<Self> {
        let start = Instant::now();
        let mut has_warned = false;
        loop {
            let why = match Self::reach(address)? {
                Ok(guest) => return Ok(guest),
                Err(why) => why,
            };
            if start.elapsed() >= patience {
                return Err(Error::CannotTest(why));
            }
            if !has_warned {
                has_warned = true;
                console::warn(&format!("{why}; waiting up to {} s", patience.as_secs()));
            }
            let _progress = console::progress(&format!("waiting for {}", address.name()));
            interruption::pause(PAUSE_BETWEEN_CONNECTIONS)?;
        }
    }

    /// The inner error is one that waiting may cure: the guest did not answer.
    pub fn reach(address: &Address) -> Result<std::result::Result<Self, String>> {
        Ok(match bootstrap::start_agent(address)? {
            Ok((link, hello)) => {
                let copies = HashMap::from([(process::own_path()?, hello.own_path)]);
                Ok(Self { link, address: address.clone(), system: hello.system, copies, bytes_sent: 0 })
            }
            Err(why) => Err(format!("cannot reach {}: {why}", address.name())),
        })
    }

    /// Whether the guest keeps answering for this long.
    pub fn stays_up(&mut self, length: Duration) -> Result<bool> {
        let start = Instant::now();
        while start.elapsed() < length {
            let Ok(heartbeat) = self.link.receive(self.address.silence)? else { return Ok(false) };
            // If it is damaged, the next reply is refused too.
            self.link.replies.open::<Reply>(&heartbeat);
        }
        Ok(true)
    }

    pub fn execute(&mut self, program: &Program, mut job: Job, on_line: OnLine) -> Result<Ending> {
        let listener = &mut Listener::Lines(on_line);
        for argument in
            job.args.iter_mut().filter(|argument| program.is_ours && is_a_recording(argument.as_ref()))
        {
            match self.copy(argument.as_ref(), listener)? {
                Answer::Stored(path) => *argument = path,
                Answer::Ended(ending) => return Ok(ending),
            }
        }
        self.start(program, &|program| Request::Run(Job { program, ..job.clone() }), listener)
    }

    pub fn trace(&mut self, program: &Program, plan: Plan, on_piece: OnPiece) -> Result<Ending> {
        self.start(
            program,
            &|program| Request::Trace(Plan { program, ..plan.clone() }),
            &mut Listener::Pieces(on_piece),
        )
    }

    /// `request_for` is given the program's name or path in the guest.
    fn start(
        &mut self,
        program: &Program,
        request_for: &dyn Fn(OsString) -> Request,
        listener: &mut Listener,
    ) -> Result<Ending> {
        // The guest's own /bin/sh must win over a copy of this side's.
        let guest_may_have_it = !program.is_ours && Path::new(&program.word).is_absolute();
        if guest_may_have_it || program.file.is_none() {
            let ending = self.run(&request_for(program.local_path().into()), listener)?;
            if ending != Ending::NotFound {
                return Ok(ending);
            }
        }
        let Some(file) = &program.file else {
            return Ok(Ending::NotFound);
        };
        match self.copy(file, listener)? {
            Answer::Stored(path) => self.run(&request_for(path), listener),
            Answer::Ended(ending) => Ok(ending),
        }
    }

    /// Sends a file, unless the guest has it already.
    fn copy(&mut self, file: &Path, listener: &mut Listener) -> Result<Answer> {
        if let Some(path) = self.copies.get(file) {
            return Ok(Answer::Stored(path.clone()));
        }
        let content = std::fs::read(file).map_err(|error| Error::file(file, error))?;
        let name = file.file_name().unwrap_or_default().into();
        self.request(&Request::Store {
            name,
            size: content.len() as u64,
            checksum: crc32fast::hash(&content),
        });
        self.send(content);
        let answer = self.answer(listener)?;
        if let Answer::Stored(path) = &answer {
            self.copies.insert(file.into(), path.clone());
        }
        Ok(answer)
    }

    fn run(&mut self, request: &Request, listener: &mut Listener) -> Result<Ending> {
        self.request(request);
        match self.answer(listener)? {
            Answer::Ended(ending) => Ok(ending),
            Answer::Stored(_) => Err(Error::CannotTest("the guest answered out of turn".into())),
        }
    }

    fn request(&mut self, request: &Request) {
        let line = self.link.requests.seal(request);
        self.send(line.into());
    }

    fn send(&mut self, bytes: Vec<u8>) {
        self.bytes_sent += bytes.len() as u64;
        self.link.send(bytes);
    }

    fn answer(&mut self, listener: &mut Listener) -> Result<Answer> {
        let mut has_started = false;
        let mut arrived = 0;
        let mut since_arrival = Stopwatch::start();
        let problem = loop {
            let message = match self.link.receive(self.address.silence) {
                Err(Error::Interrupted) if has_started && matches!(listener, Listener::Pieces(_)) => {
                    self.request(&Request::Signal(interruption::take().unwrap_or(libc::SIGTERM)));
                    continue;
                }
                received => match received? {
                    Ok(message) => message,
                    Err(loss) => return self.blame(&loss, has_started).map(Answer::Ended),
                },
            };
            match self.link.replies.open(&message) {
                Some(Reply::Stored(path)) => return Ok(Answer::Stored(path)),
                Some(Reply::Ended(ending)) => return Ok(Answer::Ended(ending)),
                Some(Reply::Started) => has_started = true,
                Some(Reply::Line(line, stream)) => {
                    if let Listener::Lines(on_line) = listener {
                        on_line(&line, stream);
                    }
                }
                Some(Reply::Piece(channel, text)) => match (&mut *listener, BASE64_STANDARD.decode(text)) {
                    (Listener::Pieces(on_piece), Ok(bytes)) => on_piece(channel, &bytes)?,
                    _ => break "the guest answered out of turn",
                },
                Some(Reply::Paused) => self.request(&Request::Resume),
                Some(Reply::Alive { bytes_received }) => {
                    if bytes_received != arrived || (has_started && bytes_received >= self.bytes_sent) {
                        arrived = bytes_received;
                        since_arrival = Stopwatch::start();
                    } else if since_arrival.has_passed(self.address.silence) {
                        break "what was sent to the guest did not arrive whole";
                    }
                }
                // Going on without it could turn a failure into a pass.
                Some(Reply::Hello(_)) | None => break "an answer was lost or garbled on the way",
            }
        };
        self.link.close();
        Ok(Answer::Ended(Ending::LinkLost(problem.into())))
    }

    /// A lost guest counts against the program, so it must not be confused with a lost connection.
    fn blame(&self, loss: &Loss, has_started: bool) -> Result<Ending> {
        let is_only_the_link = !has_started || self.has_stayed_up()?;
        Ok(if is_only_the_link {
            Ending::LinkLost(loss.to_string())
        } else {
            Ending::GuestLost(loss.to_string())
        })
    }

    /// Whether a new connection finds the same boot.
    fn has_stayed_up(&self) -> Result<bool> {
        match Self::reach(&self.address) {
            Ok(Ok(now)) => Ok(now.system.is_same_boot(&self.system)),
            Err(Error::Interrupted) => Err(Error::Interrupted),
            _ => Ok(false),
        }
    }
}
