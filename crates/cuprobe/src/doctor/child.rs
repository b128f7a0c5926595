//! The steps that can hang or crash. They run in a copy of cuprobe, which names each step before
//! taking it.

use super::nvml::Finding;
use super::startup::Obstacle;
use crate::error::{Error, Exit, Result};
use crate::machine::process::{self, Ending, Job};
use probe_core::driver::{self, Attribute, Code, Driver, Watcher};
use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::{ffi::OsStr, fs::File, time::Duration};

pub const ROLE: &str = "internal-doctor";
pub const LACKS_THE_CALL: &str = "the library lacks this call";
/// Less than any program needs, so that a GPU which is merely crowded passes.
const TRIAL_MIB: usize = 1;

#[derive(Serialize, Deserialize)]
pub enum Task {
    StartCuda { libcuda: Option<PathBuf>, device: u16 },
    OpenNodes(Vec<PathBuf>),
    AskNvml { libcuda: Option<PathBuf> },
}

/// The steps of starting CUDA, in order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Step {
    #[default]
    Load,
    Init,
    Device,
    Context,
    Memory,
    Exit,
}

impl Step {
    pub fn name(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Init => "init",
            Self::Device => "device",
            Self::Context => "context",
            Self::Memory => "memory",
            Self::Exit => "exit",
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    Begins(Step),
    Entering(String),
    Loaded(Option<String>),
    /// What the step has found.
    Passed(String),
    Counted(i32),
    Named(String),
    Stopped(Obstacle),
    BarredByComputeMode,
    /// The errno from opening the next node, or 0.
    Opened(i32),
    /// The next node is no character device.
    NotACharacterDevice,
    /// The steps are now taken again, with the calls that the CUDA runtime would look up.
    ByRuntimeRoute,
    Nvml(Finding),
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
    let ending = process::execute(&job, &mut |line, _| messages.extend(serde_json::from_str(line).ok()))?;
    match ending {
        Ending::NotFound | Ending::NotStarted(_) => {
            Err(Error::CannotTest(format!("a copy of cuprobe {ending}")))
        }
        _ => Ok((messages, ending)),
    }
}

/// Apart from starting CUDA, so that a hang in NVML is not blamed on that.
pub fn ask_nvml(libcuda: Option<PathBuf>, deadline: Duration) -> Result<Finding> {
    let (messages, ending) = ask(&Task::AskNvml { libcuda }, deadline)?;
    let mut call = "process start".to_owned();
    for message in messages {
        match message {
            Message::Entering(next) => call = next,
            Message::Nvml(finding) => return Ok(finding),
            _ => {}
        }
    }
    Ok(Finding::Fails(match ending {
        Ending::Exited(_) | Ending::Signalled(_) => format!("the process died in {call}"),
        _ => Obstacle::Hang { call }.to_string(),
    }))
}

pub fn serve(task: &OsStr) -> Result<Exit> {
    match serde_json::from_slice(task.as_encoded_bytes()).map_err(io::Error::from)? {
        Task::OpenNodes(nodes) => {
            for node in nodes {
                if node.metadata().is_ok_and(|found| !found.file_type().is_char_device()) {
                    send(&Message::NotACharacterDevice);
                    continue;
                }
                let opened = File::options().read(true).write(true).open(node);
                send(&Message::Opened(opened.map_or_else(|error| error.raw_os_error().unwrap_or(-1), |_| 0)));
            }
        }
        Task::AskNvml { libcuda } => {
            if let Ok(driver) = Driver::open(libcuda.as_deref(), &Announcer) {
                send(&Message::Nvml(Finding::gather(&driver, libcuda.as_deref())));
            }
        }
        Task::StartCuda { libcuda, device } => match Driver::open(libcuda.as_deref(), &Announcer) {
            Err(text) => send(&Message::Stopped(Obstacle::NotLoaded(text))),
            Ok(driver) => {
                send(&Message::Loaded(driver.path().map(|path| path.display().to_string())));
                if let Err(driver::Error { call, code, missing }) =
                    start_by_each_route(&driver, device.into())
                {
                    let text = match (missing, code) {
                        (true, _) => Some(LACKS_THE_CALL.into()),
                        (false, Code::SUCCESS) => Some("success, but no memory".into()),
                        (false, _) => driver.error_text(code),
                    };
                    send(&Message::Stopped(Obstacle::Failed { call: call.into(), code: code.0, text }));
                }
            }
        },
    }
    send(&Message::Entering("process exit".into()));
    Ok(Exit::Success)
}

struct Announcer;

impl Watcher for Announcer {
    fn enter(&self, call: &str, _arguments: &str) {
        send(&Message::Entering(call.into()));
    }
}

/// The runtime's route is taken too where it leads to other functions, as it may in a layer.
fn start_by_each_route(driver: &Driver, ordinal: i32) -> driver::Result<()> {
    let Some(api) = start(driver, ordinal)? else { return Ok(()) };
    send(&Message::ByRuntimeRoute);
    if let Ok(looked_up) = driver.offered_runtime_route(api)
        && !looked_up.has_direct_addresses(api)
        && start(&looked_up, ordinal)?.is_none()
    {
        return Ok(());
    }
    send(&Message::Begins(Step::Exit));
    Ok(())
}

/// Gives the library's version of CUDA, or `None` if there is no such device.
fn start(driver: &Driver, ordinal: i32) -> driver::Result<Option<i32>> {
    send(&Message::Begins(Step::Init));
    driver.init()?;
    let api = driver.api_version()?;
    send(&Message::Passed(format!("CUDA {}", driver::identity::cuda_version_text(api))));

    send(&Message::Begins(Step::Device));
    let count = driver.device_count()?;
    send(&Message::Counted(count));
    if ordinal >= count {
        send(&Message::Stopped(Obstacle::NoSuchDevice { count }));
        return Ok(None);
    }
    let device = driver.device_get(ordinal)?;
    let name = driver.device_name(device)?;
    send(&Message::Named(name.clone()));
    let major = driver.device_attribute(device, Attribute::COMPUTE_CAPABILITY_MAJOR)?;
    let minor = driver.device_attribute(device, Attribute::COMPUTE_CAPABILITY_MINOR)?;
    send(&Message::Passed(format!("{name} cc={major}.{minor} (device {ordinal} of {count})")));

    send(&Message::Begins(Step::Context));
    let context = driver.primary_context_retain(device).inspect_err(|error| {
        if probe_core::suite::compute_mode_explains(driver, device, error.code) {
            send(&Message::BarredByComputeMode);
        }
    })?;
    driver.context_set_current(&context)?;
    driver.context_synchronize()?;
    send(&Message::Passed("created".into()));

    send(&Message::Begins(Step::Memory));
    let address = driver.mem_alloc(TRIAL_MIB << 20)?;
    if address == 0 {
        return Err(driver::Error { call: "cuMemAlloc_v2", code: Code::SUCCESS, missing: false });
    }
    driver.mem_free(address)?;
    send(&Message::Passed(format!("{TRIAL_MIB} MiB allocated and freed")));

    send(&Message::Begins(Step::Context));
    driver.primary_context_release(device)?;
    send(&Message::Passed("created and released".into()));
    Ok(Some(api))
}
