//! What comes before and after every experiment: the library, the device and its primary context.

use super::opening::{DeviceFacts, print_device, print_driver, print_route};
use crate::contract::{SIMULATED_GPU, Verdict, set_up};
use crate::driver::{Attribute, Code, Context, Device, Driver, Error, Route, Watcher, description};
use crate::harness::{CallReporter, Flags, Message, as_diagnosis, tell_parent};
use crate::lab::data::ledger;
use crate::lab::program::Target;
use crate::lab::run::Run;
use crate::lab::session::{Libcudart, Plan, Session};
use crate::lab::stop::{Outcome, Stop, callers_line, print_error};

/// Which process is setting up.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It prints DRIVER, ROUTE, DEVICE and GPU.
    FirstWorker,
    LaterWorker,
    /// Its worker already has a GPU, so a peer that gets none is a failure, never `no-driver`.
    Peer,
    /// A peer that takes no context.
    BarePeer,
}

impl Role {
    fn is_peer(self) -> bool {
        matches!(self, Role::Peer | Role::BarePeer)
    }
}

/// Tells the parent and the ledger of each call.
struct Watchers(CallReporter);

impl Watcher for Watchers {
    fn wants_arguments(&self) -> bool {
        self.0.wants_arguments()
    }

    fn queue(&self, work: description::Work) {
        ledger::note_queued(work);
    }

    fn enter(&self, call: &str, arguments: &str) {
        self.0.enter(call, arguments);
    }

    fn leave(&self, call: &str, code: i32, answers: &str) {
        self.0.leave(call, code, answers);
    }
}

/// How a worker gets to its work. It is a parameter so that a port is not linked with the code for peers.
pub(super) type SetUp<'a> = &'a dyn Fn(&Plan, &Flags, Role, Work);
pub(super) type Work<'a> = &'a dyn Fn(&Run);

/// The [`SetUp`] of a worker that needs no second process.
pub(super) fn alone(plan: &Plan, flags: &Flags, role: Role, work: Work) {
    _ = with_device(plan, flags, role, work);
}

/// The work of a worker that only finds out whether CUDA starts.
pub(super) fn start_only(plan: &Plan, flags: &Flags) {
    alone(plan, flags, Role::LaterWorker, &|_| ());
}

/// Sets up as the CUDA runtime does, runs `work`, and tears down. Everything that goes wrong is
/// reported; the first failure is returned too.
pub(super) fn with_device<T>(
    plan: &Plan,
    flags: &Flags,
    role: Role,
    work: impl FnOnce(&Run) -> T,
) -> Result<T, Verdict> {
    let run = start(plan, flags, role)?;
    let value = work(&run);
    let is_beyond_use = run.session.state().is_beyond_use;
    if !is_beyond_use && role != Role::BarePeer {
        let known = error_of_a_lost_connection(&run);
        match tear_down(&run) {
            // That is the same bug again, under another call's name.
            Err(Stop::Driver { error, .. }) if Some(error.code) == known => {}
            Err(stop) => run.report_stop(stop),
            Ok(()) => {}
        }
    }
    let first_failure = run.session.state().first_failure.clone();
    first_failure.map_or(Ok(value), Err)
}

/// The code of the worker's failure, if that has ended a layer's connection, so that other calls give it too.
fn error_of_a_lost_connection(run: &Run) -> Option<Code> {
    let first_failure = run.session.state().first_failure.clone();
    let Some(Verdict::DriverError { code, .. }) = first_failure else { return None };
    // A layer cannot answer this without its server, and it waits for no work.
    let later = as_diagnosis(|| run.memory_info()).err()?.code;
    (later == Code(code)).then_some(later)
}

fn tear_down(run: &Run) -> Outcome {
    if let Some(runtime) = run.runtime() {
        return Ok(runtime.unregister().map(drop)?);
    }
    // A module goes with its context, and a library does not.
    if run.code_route == Route::Runtime && run.has("cuLibraryUnload") {
        run.unload()?;
    }
    Ok(run.primary_context_release(run.device())?)
}

/// Cold, so that it is compiled for size even in a probe that is built for speed.
#[cold]
fn start(plan: &Plan, flags: &Flags, role: Role) -> Result<Run, Verdict> {
    let (driver, opened) = match plan.libcudart {
        Some(Libcudart { name, open, start }) => {
            const HINT: &str = "give --libcudart the path of the libcudart.so that your programs load";
            let driver = keep_or_report(open(name, watchers(flags)), HINT, role)?;
            let session = start(driver, plan, flags, role == Role::FirstWorker);
            (driver, session.map(|session| Run::new(driver, Box::leak(Box::new(session)))))
        }
        None => {
            let driver = open_library(flags, role)?;
            (driver, open_device(driver, plan, flags, role))
        }
    };
    let mut stop = match opened {
        Ok(run) => {
            if !role.is_peer() {
                tell_parent(Message::Started);
            }
            return Ok(run);
        }
        Err(Stop::NoDriver { error: Some(error), line, .. }) if role.is_peer() => {
            Stop::Driver { error, line }
        }
        Err(stop) if role.is_peer() => stop,
        Err(stop) => explain_absence(stop),
    };
    if let (Stop::NoDriver { hint, .. }, Role::LaterWorker) = (&mut stop, role) {
        *hint = "CUDA started earlier in this run, so the GPU or the layer's server has gone since".into();
    }
    Err(stop.report(driver).expect("set-up skips nothing"))
}

pub(super) fn open_library(flags: &Flags, role: Role) -> Result<&'static Driver, Verdict> {
    const HINT: &str = "install the NVIDIA driver's libcuda.so.1, or name one with --libcuda (WSL keeps it in /usr/lib/wsl/lib)";
    keep_or_report(Driver::open(flags.libcuda.as_deref(), watchers(flags)), HINT, role)
}

fn watchers(flags: &Flags) -> &'static dyn Watcher {
    Box::leak(Box::new(Watchers(CallReporter { trace: flags.trace })))
}

fn keep_or_report(
    opened: Result<Driver, String>,
    hint: &str,
    role: Role,
) -> Result<&'static Driver, Verdict> {
    let text = match opened {
        Ok(driver) => return Ok(Box::leak(Box::new(driver))),
        Err(text) => text,
    };
    let (verdict, hint) = match role {
        Role::Peer | Role::BarePeer => (Verdict::DriverError { call: "dlopen".into(), code: 1 }, None),
        _ => (Verdict::NoDriver { reason: set_up::NO_LIBRARY.into() }, Some(hint)),
    };
    print_error(&text, callers_line(), hint);
    tell_parent(Message::Failed(verdict.clone()));
    Err(verdict)
}

fn open_device(mut driver: &'static Driver, plan: &Plan, flags: &Flags, role: Role) -> Outcome<Run> {
    // This works before cuInit, so that even a library that will not start is named.
    let api = driver.api_version();
    let is_nvidias = role == Role::FirstWorker && print_driver(driver, api).is_some();
    if let Some(first_calls) = plan.first_calls {
        first_calls(driver, flags);
    }
    let mut flags = flags.clone();
    let mut route_problem = None;
    let mut is_same_code = false;
    if flags.route == Route::Runtime {
        let api = api.or_else(|_| driver.init().and_then(|()| driver.api_version()))?;
        match driver.offered_runtime_route(api) {
            Ok(looked_up) => {
                is_same_code = is_nvidias && looked_up.has_direct_addresses(api);
                driver = Box::leak(Box::new(looked_up));
            }
            Err(problem) if flags.chosen_route.is_some() => route_problem = Some(problem),
            Err(_) => flags.route = Route::Direct,
        }
    }
    if role == Role::FirstWorker && route_problem.is_none() {
        print_route(plan, &flags, is_same_code);
    }
    driver.init()?;
    // A layer may have no answer before cuInit, but it must have one now.
    let api = api.or_else(|_| driver.api_version())?;
    let facts = ask_about_device(driver, flags.device)?;
    if role == Role::FirstWorker {
        print_device(driver, &facts, flags.device)?;
    }
    let DeviceFacts { device, name, capability, .. } = facts;
    let mut context = Context::NONE;
    if role != Role::BarePeer {
        context = driver
            .primary_context_retain(device)
            .map_err(|error| explain_lack_of_context(driver, device, error))?;
        driver.context_set_current(&context)?;
    }
    let mut session = Session::new(plan, &flags, device, Target { capability, api }, context);
    session.reason_to_test_nothing = route_problem;
    session.is_simulated = name == SIMULATED_GPU;
    Ok(Run::new(driver, Box::leak(Box::new(session))))
}

pub(super) fn ask_about_device(driver: &Driver, number: i32) -> Outcome<DeviceFacts> {
    let device = driver.device_get(number)?;
    let name = driver.device_name(device)?;
    let major = driver.device_attribute(device, Attribute::COMPUTE_CAPABILITY_MAJOR)?;
    let minor = driver.device_attribute(device, Attribute::COMPUTE_CAPABILITY_MINOR)?;
    let multiprocessors = driver.device_attribute(device, Attribute::MULTIPROCESSOR_COUNT)?;
    let memory = driver.device_total_memory(device)?;
    Ok(DeviceFacts { device, name, capability: (major, minor), multiprocessors, memory })
}

/// Whether the compute mode accounts for a first context that failed with `code`. It asks for the mode only if
/// that could be so.
pub fn compute_mode_explains(driver: &Driver, device: Device, code: Code) -> bool {
    // Exclusive to a thread, prohibited, and exclusive to a process.
    set_up::may_be_the_compute_mode(code.0)
        && matches!(driver.device_attribute(device, Attribute::COMPUTE_MODE), Ok(1..=3))
}

pub(super) fn explain_lack_of_context(driver: &Driver, device: Device, error: Error) -> Stop {
    const MODE_HINT: &str = "the GPU's compute mode is exclusive or prohibited; end the process that holds it, \
                             choose another with --device, or see `nvidia-smi -q -d COMPUTE`";
    const MPS_HINT: &str = "the GPU's compute mode is exclusive, as it is under MPS, and the MPS server may have \
                            no room for this client; run `cuprobe doctor`";
    const MEMORY_HINT: &str = "there is no room for a context, which takes some hundreds of megabytes; \
                               look for a memory quota, and for other users of this GPU";
    let (reason, hint) = if error.code == Code::OUT_OF_MEMORY {
        (set_up::NO_MEMORY, MEMORY_HINT)
    } else if !compute_mode_explains(driver, device, error.code) {
        return error.into();
    } else if std::env::var_os("CUDA_MPS_PIPE_DIRECTORY").is_some() {
        (set_up::COMPUTE_MODE, MPS_HINT)
    } else {
        (set_up::COMPUTE_MODE, MODE_HINT)
    };
    Stop::no_driver(reason, hint, Some(error))
}

/// Tells a set-up in which there is nothing to test from a driver that fails.
pub(super) fn explain_absence(stop: Stop) -> Stop {
    let Stop::Driver { error, line } = stop else { return stop };
    let (reason, hint) = match (error, set_up::obstacle(error.code.0)) {
        (Error { code: Code::INVALID_DEVICE, call: "cuDeviceGet", .. }, _) => {
            (set_up::NO_DEVICE, set_up::NO_SUCH_NUMBER)
        }
        (_, Some(obstacle)) => (obstacle.reason, obstacle.hint),
        _ => return stop,
    };
    Stop::NoDriver { reason, hint: hint.into(), error: Some(error), line }
}
