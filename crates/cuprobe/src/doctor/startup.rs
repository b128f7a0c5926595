//! How far CUDA gets: loading the library, init, device and context.

use super::child::{self, Message, Task};
use crate::error::Result;
use crate::process::Ending;
use std::{fmt, path::PathBuf, time::Duration};

pub enum Obstacle {
    NotLoaded(String),
    Failed { call: String, code: i32, text: Option<String> },
    NoSuchDevice { count: i32 },
    Hang { call: String },
    Crash { call: String, how: String },
}

#[derive(Default)]
pub struct Startup {
    /// The file that the loader chose.
    pub library: Option<PathBuf>,
    /// Each step that passed, and what it found.
    pub passed: Vec<(String, String)>,
    pub obstacle: Option<Obstacle>,
    pub is_barred_by_compute_mode: bool,
}

impl Startup {
    pub fn attempt(libcuda: Option<PathBuf>, device: u16, deadline: Duration) -> Result<Self> {
        let (messages, ending) = child::ask(&Task::StartCuda { libcuda, device }, deadline)?;
        let mut startup = Self::default();
        let (mut call, mut has_finished) = ("process start".to_owned(), false);
        for message in messages {
            match message {
                Message::Entering(next) => call = next,
                Message::Loaded(path) => startup.library = path.map(PathBuf::from),
                Message::Passed { step, detail } => startup.passed.push((step, detail)),
                Message::NotLoaded(text) => startup.obstacle = Some(Obstacle::NotLoaded(text)),
                Message::Failed { call, code, text } => {
                    startup.obstacle = Some(Obstacle::Failed { call, code, text });
                }
                Message::NoSuchDevice { count } => {
                    startup.obstacle = Some(Obstacle::NoSuchDevice { count });
                }
                Message::BarredByComputeMode => startup.is_barred_by_compute_mode = true,
                Message::Finished => has_finished = true,
                Message::Opened(_) => {}
            }
        }
        startup.obstacle = startup.obstacle.or(match ending {
            Ending::Exited(0) if has_finished => None,
            Ending::Exited(code) => Some(Obstacle::Crash { call, how: format!("exit code {code}") }),
            Ending::Signalled(signal) => Some(Obstacle::Crash { call, how: format!("signal {signal}") }),
            _ => Some(Obstacle::Hang { call }),
        });
        Ok(startup)
    }

    pub fn code(&self) -> Option<i32> {
        match self.obstacle {
            Some(Obstacle::Failed { code, .. }) => Some(code),
            _ => None,
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotLoaded(text) => out.write_str(text),
            Self::Failed { call, code, text: Some(text) } => write!(out, "{call} returned {code} ({text})"),
            Self::Failed { call, code, text: None } => write!(out, "{call} returned {code}"),
            Self::NoSuchDevice { count } => write!(out, "no such device; CUDA sees {count}"),
            Self::Hang { call } => write!(out, "{call} did not return by the deadline"),
            Self::Crash { call, how } => write!(out, "the process died in {call}, with {how}"),
        }
    }
}
