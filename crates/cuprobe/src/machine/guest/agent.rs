//! The copy of cuprobe in the guest. It takes requests and replies, one JSON value a line.

use super::envelope::Envelopes;
use super::link::MARK;
use crate::cli::interruption::{self, TICK};
use crate::error::{Exit, Result};
use crate::machine::process::{self, Ending, Job, Stream};
use crate::machine::root::Root;
use crate::machine::system::System;
use crate::trace::in_guest::{self, Channel};
use crate::trace::record::Plan;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

pub const ROLE: &str = "internal-agent";
const HEARTBEAT: Duration = Duration::from_millis(250);

static BYTES_RECEIVED: AtomicU64 = AtomicU64::new(0);

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Followed by the file's bytes.
    Store {
        name: OsString,
        size: u64,
        checksum: u32,
    },
    Run(Job),
    /// The answer to [`Reply::Paused`].
    Resume,
    Trace(Plan),
    /// For the program that is being traced.
    Signal(i32),
}

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub system: System,
    pub own_path: OsString,
    /// Of the file that it runs from.
    pub checksum: u32,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Hello(Box<Hello>),
    /// The count shows a request that never arrives.
    Alive {
        bytes_received: u64,
    },
    Stored(OsString),
    Started,
    Line(String, Stream),
    /// The previous line was ON_FAILURE. The probe waits until [`Request::Resume`] comes.
    Paused,
    /// In Base64.
    Piece(Channel, String),
    Ended(Ending),
}

fn send_piece(channel: Channel, bytes: &[u8]) {
    reply(&Reply::Piece(channel, BASE64_STANDARD.encode(bytes)));
}

fn reply(message: &Reply) {
    static ENVELOPES: LazyLock<Mutex<Envelopes>> = LazyLock::new(Mutex::default);
    let mut envelopes = ENVELOPES.lock().unwrap_or_else(PoisonError::into_inner);
    // In one write, so that a login script that prints just then cannot get into the middle of it.
    if io::stdout().write_all(format!("{MARK}{}", envelopes.seal(message)).as_bytes()).is_err() {
        interruption::raise();
    }
}

/// Serves until the connection ends. The shell that started it then removes `folder`.
pub fn serve(folder: &Path) -> Result<Exit> {
    interruption::catch()?;
    let own_path = process::own_path()?;
    let checksum = crc32fast::hash(&fs::read(&own_path)?);
    reply(&Reply::Hello(Box::new(Hello {
        system: System::read(&Root::real()),
        own_path: own_path.into(),
        checksum,
    })));
    process::start_thread(|| {
        while interruption::pause(HEARTBEAT).is_ok() {
            reply(&Reply::Alive { bytes_received: BYTES_RECEIVED.load(Relaxed) });
        }
    })?;
    let (queue, requests) = mpsc::channel();
    let store = folder.to_owned();
    process::start_thread(move || {
        if take_requests(&store, &queue).is_err_and(|error| error.kind() == io::ErrorKind::InvalidData) {
            reply(&Reply::Ended(Ending::LinkLost(
                "what was sent to the guest was damaged on the way".into(),
            )));
        }
        interruption::raise();
    })?;
    while let Some(request) = next(&requests) {
        reply(&Reply::Started);
        let ending = match request {
            Request::Run(job) => run(&job, &requests),
            Request::Trace(plan) => Ok(trace(&plan, folder, &requests)),
            _ => break,
        };
        match ending {
            Ok(ending) => reply(&Reply::Ended(ending)),
            Err(_) if interruption::check().is_err() => break,
            Err(error) => return Err(error),
        }
    }
    // If this returned, `main` would die of the raised SIGTERM, and the shell would print "Terminated".
    std::process::exit(0)
}

fn run(job: &Job, requests: &Receiver<Request>) -> Result<Ending> {
    process::execute(job, &mut |line, stream| {
        reply(&Reply::Line(line.into(), stream));
        if job.is_paused_after(line, stream) {
            reply(&Reply::Paused);
            let _resume = next(requests);
        }
    })
}

fn trace(plan: &Plan, folder: &Path, requests: &Receiver<Request>) -> Ending {
    let next_signal = || match requests.try_recv() {
        Ok(Request::Signal(signal)) => Some(signal),
        // The connection has ended.
        _ => interruption::check().is_err().then_some(libc::SIGTERM),
    };
    in_guest::serve(plan, folder, send_piece, &next_signal)
        .unwrap_or_else(|why| Ending::NotStarted(why.to_string()))
}

/// `None` once the connection has ended, or after an interruption.
fn next(requests: &Receiver<Request>) -> Option<Request> {
    while interruption::check().is_ok() {
        if let Ok(request) = requests.recv_timeout(TICK) {
            return Some(request);
        }
    }
    None
}

struct CountedInput;

impl Read for CountedInput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = io::stdin().read(buffer)?;
        BYTES_RECEIVED.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}

/// Fails with `InvalidData` if something was damaged.
fn take_requests(folder: &Path, queue: &Sender<Request>) -> io::Result<()> {
    let mut input = BufReader::new(CountedInput);
    let mut envelopes = Envelopes::default();
    for number in 0u64.. {
        let mut line = String::new();
        if input.read_line(&mut line)? == 0 {
            break;
        }
        match envelopes.open(&line).ok_or(io::ErrorKind::InvalidData)? {
            Request::Store { name, size, checksum } => {
                let mut content = Vec::new();
                input.by_ref().take(size).read_to_end(&mut content)?;
                if crc32fast::hash(&content) != checksum {
                    return Err(io::ErrorKind::InvalidData.into());
                }
                reply(&match store(&folder.join(number.to_string()), name, &content) {
                    Ok(path) => Reply::Stored(path.into()),
                    Err(error) => Reply::Ended(Ending::NotStarted(format!(
                        "copying it to the guest failed: {error}; try --remote-dir"
                    ))),
                });
            }
            other => queue.send(other).map_err(io::Error::other)?,
        }
    }
    Ok(())
}

/// Each file gets a folder of its own, so that it keeps its name.
fn store(folder: &Path, name: OsString, content: &[u8]) -> io::Result<PathBuf> {
    fs::create_dir(folder)?;
    let path = folder.join(name);
    File::options().write(true).create_new(true).mode(0o700).open(&path)?.write_all(content)?;
    Ok(path)
}
