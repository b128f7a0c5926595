//! What comes before and after every experiment: the library, the device and its primary context.

use super::ledger;
use super::program::Target;
use super::run::Run;
use super::session::{Plan, Session};
use super::stop::{Outcome, Stop, callers_line, print_error};
use crate::contract::{Head, Verdict, set_up};
use crate::driver::{
    self, Attribute, Code, Context, DefaultStream, Device, Driver, Error, Route, Watcher, identity,
};
use crate::harness::{CallReporter, Flags, Message, tell_parent};
use crate::say;

/// Which process is setting up.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It prints DRIVER, DEVICE and GPU.
    FirstWorker,
    LaterWorker,
    /// Its worker already has a GPU, so a peer that gets none is a failure, never `no-driver`.
    Peer,
}

/// Tells the parent and the ledger of each call.
struct Watchers(CallReporter);

impl Watcher for Watchers {
    fn wants_arguments(&self) -> bool {
        self.0.wants_arguments()
    }

    fn enter(&self, call: &str) {
        self.enter_with(call, "");
    }

    fn leave(&self, call: &str, code: i32) {
        self.leave_with(call, code, "");
    }

    fn enter_with(&self, call: &str, arguments: &str) {
        ledger::note_call(call);
        self.0.enter_with(call, arguments);
    }

    fn leave_with(&self, call: &str, code: i32, output: &str) {
        self.0.leave_with(call, code, output);
    }
}

/// How a worker gets to its work. It is a parameter so that a port is not linked with the code for peers.
pub(super) type SetUp<'a> = &'a dyn Fn(&Plan, &Flags, Role, Work);
pub(super) type Work<'a> = &'a dyn Fn(&Run);

/// The [`SetUp`] of a worker that needs no second process.
pub(super) fn alone(plan: &Plan, flags: &Flags, role: Role, work: Work) {
    _ = with_device(plan, flags, role, work);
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
    if !is_beyond_use && let Err(stop) = tear_down(&run) {
        run.report_stop(stop);
    }
    let first_failure = run.session.state().first_failure.clone();
    first_failure.map_or(Ok(value), Err)
}

fn tear_down(run: &Run) -> Outcome {
    // A module goes with its context, and a library does not.
    if run.code_route == Route::Runtime && run.has("cuLibraryUnload") {
        run.unload()?;
    }
    Ok(run.primary_context_release(run.device())?)
}

/// Cold, so that it is compiled for size even in a probe that is built for speed.
#[cold]
fn start(plan: &Plan, flags: &Flags, role: Role) -> Result<Run, Verdict> {
    let driver = open_library(flags, role)?;
    let stop = match open_device(driver, plan, flags, role) {
        Ok(run) => return Ok(run),
        Err(Stop::NoDriver { error: Some(error), line, .. }) if role == Role::Peer => {
            Stop::Driver { error, line }
        }
        Err(stop) if role == Role::Peer => stop,
        Err(stop) => explain_absence(stop),
    };
    Err(stop.report(driver).expect("set-up skips nothing"))
}

fn open_library(flags: &Flags, role: Role) -> Result<&'static Driver, Verdict> {
    const HINT: &str = "install the NVIDIA driver's libcuda.so.1, or name one with --libcuda (WSL keeps it in /usr/lib/wsl/lib)";
    let watchers = Box::leak(Box::new(Watchers(CallReporter { trace: flags.trace })));
    let text = match Driver::open(flags.libcuda.as_deref(), watchers) {
        Ok(driver) => return Ok(Box::leak(Box::new(driver))),
        Err(text) => text,
    };
    let (verdict, hint) = match role {
        Role::Peer => (Verdict::DriverError { call: "dlopen".into(), code: 1 }, None),
        _ => (Verdict::NoDriver { reason: set_up::NO_LIBRARY.into() }, Some(HINT)),
    };
    tell_parent(Message::Failed(verdict.clone()));
    print_error(&text, callers_line(), hint);
    Err(verdict)
}

fn open_device(mut driver: &'static Driver, plan: &Plan, flags: &Flags, role: Role) -> Outcome<Run> {
    // This works before cuInit, so that even a library that will not start is named.
    let api = driver.api_version();
    if role == Role::FirstWorker {
        print_driver(driver, api);
    }
    if let Some(first_calls) = plan.first_calls {
        first_calls(driver, flags);
    }
    let mut route_problem = None;
    if flags.route == Route::Runtime {
        let api = api.or_else(|_| driver.init().and_then(|()| driver.api_version()))?;
        match by_runtime_route(driver, api) {
            Ok(looked_up) => driver = Box::leak(Box::new(looked_up)),
            Err(problem) => route_problem = Some(problem),
        }
    }
    driver.init()?;
    // A layer may have no answer before cuInit, but it must have one now.
    let api = api.or_else(|_| driver.api_version())?;
    let device = driver.device_get(flags.device)?;
    let name = driver.device_name(device)?;
    let major = driver.device_attribute(device, Attribute::COMPUTE_CAPABILITY_MAJOR)?;
    let minor = driver.device_attribute(device, Attribute::COMPUTE_CAPABILITY_MINOR)?;
    let multiprocessors = driver.device_attribute(device, Attribute::MULTIPROCESSOR_COUNT)?;
    let memory = driver.device_total_memory(device)?;
    if role == Role::FirstWorker {
        say!("{} {name} cc={major}.{minor} sm={multiprocessors} mem={memory}", Head::Device);
        print_gpu(driver, device, flags.device)?;
    }
    let context = first_context(driver, device)?;
    driver.context_set_current(&context)?;
    let mut session = Session::new(plan, flags, device, Target { capability: (major, minor), api }, context);
    session.route_problem = route_problem;
    Ok(Run::new(driver, Box::leak(Box::new(session))))
}

fn by_runtime_route(driver: &Driver, api: i32) -> Result<Driver, &'static str> {
    if api < 12000 {
        return Err("the runtime's route needs a driver for CUDA 12 or later");
    }
    if !driver.has("cuGetProcAddress_v2") {
        return Err("the runtime's route needs cuGetProcAddress_v2, which the library lacks");
    }
    let looked_up = driver.by_runtime_route(api, DefaultStream::Legacy);
    if !looked_up.has("cuLibraryLoadData") || !looked_up.has("cuLibraryGetKernel") {
        return Err(
            "the runtime's route needs cuLibraryLoadData and cuLibraryGetKernel, and the library lacks one",
        );
    }
    Ok(looked_up)
}

fn print_driver(driver: &Driver, api: driver::Result<i32>) {
    let known = |text: Option<String>| text.unwrap_or("unknown".into());
    let path = driver.path();
    say!(
        "{} api={} version={} kernel={} path={}",
        Head::Driver,
        known(api.ok().map(|api| format!("{}.{}", api / 1000, api % 1000 / 10))),
        known(path.as_deref().and_then(identity::library_version)),
        known(identity::kernel_module_version(|path| std::fs::read_to_string(path).ok())),
        known(path.map(|path| path.display().to_string())),
    );
}

/// The GPU line. The CUDA runtime makes these calls at its start too, so they are nothing unusual for a layer.
/// A missing `cuDeviceGetCount` or PCI address is shown as `unknown`.
fn print_gpu(driver: &Driver, device: Device, number: i32) -> Outcome {
    let mut others = "unknown".to_string();
    if driver.has("cuDeviceGetCount") {
        others = (driver.device_count()?.max(1) - 1).to_string();
    }
    let domain = driver.device_attribute(device, Attribute::PCI_DOMAIN_ID);
    let bus = driver.device_attribute(device, Attribute::PCI_BUS_ID);
    let slot = driver.device_attribute(device, Attribute::PCI_DEVICE_ID);
    // As the kernel module writes it in an Xid line.
    let address = match (domain, bus, slot) {
        (Ok(domain), Ok(bus), Ok(slot)) => format!("{domain:04x}:{bus:02x}:{slot:02x}"),
        _ => "unknown".into(),
    };
    say!("{} number={number} pci={address} others_not_tested={others}", Head::Gpu);
    Ok(())
}

fn first_context(driver: &Driver, device: Device) -> Outcome<Context> {
    const HINT: &str = "the GPU's compute mode is exclusive or prohibited; end the process that holds it, \
                        choose another with --device, or see `nvidia-smi -q -d COMPUTE`";
    let error = match driver.primary_context_retain(device) {
        Ok(context) => return Ok(context),
        Err(error) => error,
    };
    if driver.compute_mode_explains(device, error.code) {
        let line = callers_line();
        return Err(Stop::NoDriver {
            reason: set_up::COMPUTE_MODE,
            hint: HINT.into(),
            error: Some(error),
            line,
        });
    }
    Err(error.into())
}

/// Tells a set-up in which there is nothing to test from a driver that fails.
fn explain_absence(stop: Stop) -> Stop {
    let Stop::Driver { error, line } = stop else { return stop };
    let (reason, hint) = match (error, set_up::obstacle(error.code.0)) {
        (Error { code: Code::INVALID_DEVICE, call: "cuDeviceGet", .. }, _) => {
            (set_up::NO_DEVICE, "there is no GPU with that number; check --device and CUDA_VISIBLE_DEVICES")
        }
        (_, Some(obstacle)) => (obstacle.reason, obstacle.hint),
        _ => return stop,
    };
    Stop::NoDriver { reason, hint: hint.into(), error: Some(error), line }
}
