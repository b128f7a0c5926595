//! The steps that can hang or crash. They run in a copy of cuprobe, which names each step before
//! taking it.

use crate::error::{Error, Exit, Result};
use crate::process::{self, Ending, Job};
use probe_core::driver::{self, Attribute, Driver, Watcher};
use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use std::path::PathBuf;
use std::{ffi::OsStr, fs::File, time::Duration};

pub const ROLE: &str = "internal-doctor";

#[derive(Serialize, Deserialize)]
pub enum Task {
    StartCuda { libcuda: Option<PathBuf>, device: u16 },
    OpenNodes(Vec<PathBuf>),
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    Entering(String),
    Loaded(Option<String>),
    NotLoaded(String),
    Passed {
        step: String,
        detail: String,
    },
    Failed {
        call: String,
        code: i32,
        text: Option<String>,
    },
    NoSuchDevice {
        count: i32,
    },
    BarredByComputeMode,
    /// The errno from opening the next node, or 0.
    Opened(i32),
    Finished,
}

fn send(message: &Message) {
    if let Ok(line) = serde_json::to_string(message) {
        // On a line of its own, whatever the driver has printed.
        let _ = writeln!(io::stdout(), "\n{line}");
    }
}

pub fn ask(task: &Task, deadline: Duration) -> Result<(Vec<Message>, Ending)> {
    let task = serde_json::to_string(task).map_err(io::Error::from)?;
    let job = Job::new(process::own_path()?, [ROLE, &task], deadline);
    let mut messages = Vec::new();
    let ending = process::execute(&job, &mut |line| messages.extend(serde_json::from_str(line).ok()))?;
    match ending {
        Ending::NotFound | Ending::NotStarted(_) => {
            Err(Error::CannotTest(format!("a copy of cuprobe {ending}")))
        }
        _ => Ok((messages, ending)),
    }
}

pub fn serve(task: &OsStr) -> Result<Exit> {
    match serde_json::from_slice(task.as_encoded_bytes()).map_err(io::Error::from)? {
        Task::OpenNodes(nodes) => {
            for node in nodes {
                let opened = File::options().read(true).write(true).open(node);
                send(&Message::Opened(opened.map_or_else(|error| error.raw_os_error().unwrap_or(-1), |_| 0)));
            }
        }
        Task::StartCuda { libcuda, device } => match Driver::open(libcuda.as_deref(), &Announcer) {
            Err(text) => send(&Message::NotLoaded(text)),
            Ok(driver) => {
                send(&Message::Loaded(driver.path().map(|path| path.display().to_string())));
                if let Err(driver::Error { call, code, missing }) = start(&driver, device.into()) {
                    let text = match missing {
                        true => Some("the library lacks this call".into()),
                        false => driver.error_text(code),
                    };
                    send(&Message::Failed { call: call.into(), code: code.0, text });
                }
            }
        },
    }
    send(&Message::Entering("process exit".into()));
    Ok(Exit::Success)
}

struct Announcer;

impl Watcher for Announcer {
    fn enter(&self, call: &str) {
        send(&Message::Entering(call.into()));
    }
}

fn start(driver: &Driver, ordinal: i32) -> driver::Result<()> {
    let passed = |step: &str, detail| send(&Message::Passed { step: step.into(), detail });
    driver.init()?;
    let api = driver.api_version()?;
    passed("init", format!("CUDA {}.{}", api / 1000, api % 1000 / 10));

    let count = driver.device_count()?;
    if ordinal >= count {
        send(&Message::NoSuchDevice { count });
        return Ok(());
    }
    let device = driver.device_get(ordinal)?;
    let name = driver.device_name(device)?;
    let major = driver.device_attribute(device, Attribute::COMPUTE_CAPABILITY_MAJOR)?;
    let minor = driver.device_attribute(device, Attribute::COMPUTE_CAPABILITY_MINOR)?;
    passed("device", format!("{name} cc={major}.{minor} (device {ordinal} of {count})"));

    let context = driver.primary_context_retain(device).inspect_err(|error| {
        if driver.compute_mode_explains(device, error.code) {
            send(&Message::BarredByComputeMode);
        }
    })?;
    driver.context_set_current(&context)?;
    driver.context_synchronize()?;
    driver.primary_context_release(device)?;
    passed("context", "created and released".into());
    send(&Message::Finished);
    Ok(())
}
