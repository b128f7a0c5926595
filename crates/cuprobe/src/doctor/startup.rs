//! How far CUDA gets: loading the library, init, device, context and a first allocation.

use super::child::{self, Message, Step, Task};
use crate::error::Result;
use crate::machine::process::Ending;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

#[derive(Serialize, Deserialize)]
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
    pub passed: BTreeMap<Step, String>,
    /// The last step that was begun.
    pub step: Step,
    pub gpu_count: i32,
    pub gpu_name: Option<String>,
    pub obstacle: Option<Obstacle>,
    pub is_barred_by_compute_mode: bool,
    /// Whether the exported calls have passed, and the looked-up ones were next.
    pub is_by_runtime_route: bool,
}

impl Startup {
    pub fn attempt(libcuda: Option<PathBuf>, device: u16, deadline: Duration) -> Result<Self> {
        let (messages, ending) = child::ask(&Task::StartCuda { libcuda, device }, deadline)?;
        let mut startup = Self::default();
        let mut call = "process start".to_owned();
        for message in messages {
            match message {
                Message::Entering(next) => call = next,
                Message::Loaded(path) => startup.library = path.map(PathBuf::from),
                Message::Begins(step) => {
                    // The context step begins a second time, for the release, which may still fail.
                    startup.passed.remove(&step);
                    startup.step = step;
                }
                Message::Passed(detail) => {
                    startup.passed.insert(startup.step, detail);
                }
                Message::Counted(count) => startup.gpu_count = count,
                Message::Named(name) => startup.gpu_name = Some(name),
                Message::Stopped(obstacle) => startup.obstacle = Some(obstacle),
                Message::BarredByComputeMode => startup.is_barred_by_compute_mode = true,
                Message::ByRuntimeRoute => startup.is_by_runtime_route = true,
                Message::Opened(_) | Message::NotACharacterDevice | Message::Nvml(_) => {}
            }
        }
        // The exit comes after both routes, and belongs to neither.
        startup.is_by_runtime_route &= startup.step != Step::Exit;
        startup.obstacle = startup.obstacle.or(match ending {
            Ending::Exited(0) if startup.step == Step::Exit => None,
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
