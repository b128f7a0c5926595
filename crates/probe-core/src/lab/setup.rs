//! What comes before and after every experiment: the library, the device and its primary context.

use super::program::Target;
use super::run::Session;
use super::{Outcome, Probe, Run, Stop};
use crate::driver::{Attribute, Code, Driver, Error, identity};
use crate::harness::{Event, Failure, Flags, Publisher, send};
use crate::say;

/// Sets up as the CUDA runtime does, runs the experiment, and tears down. Everything that goes
/// wrong is reported; the first failure is returned too. With `introduce`, prints DRIVER and DEVICE.
pub(super) fn with_device(
    probe: &Probe,
    flags: &Flags,
    names: &[&'static str],
    introduce: bool,
    experiment: &dyn Fn(&Run) -> Outcome,
) -> Option<Failure> {
    let publisher = Box::leak(Box::new(Publisher { trace: flags.trace }));
    let driver = match Driver::open(flags.libcuda.as_deref(), publisher) {
        Ok(driver) => &*Box::leak(Box::new(driver)),
        Err(text) => {
            let failure = Failure::no_driver("no-library");
            send(Event::Failed(failure.clone()));
            say!("CUDA_ERROR {text} at line {}", line!());
            say!(
                "HINT install the NVIDIA driver's libcuda.so.1, or name one with --libcuda (WSL keeps it in /usr/lib/wsl/lib)"
            );
            return Some(failure);
        }
    };
    let run = match open_device(driver, probe, flags, names, introduce) {
        Ok(session) => Run::new(driver, Box::leak(Box::new(session))),
        Err(stop) => return explain_absence(stop).report(driver),
    };
    run.settle(experiment(&run));
    if !run.is_spoiled() {
        run.settle(run.primary_context_release(run.device()).map_err(Stop::from));
    }
    run.first_failure()
}

fn open_device(
    driver: &Driver,
    probe: &Probe,
    flags: &Flags,
    names: &[&'static str],
    introduce: bool,
) -> Result<Session, Stop> {
    // This works before cuInit, so that even a library that will not start is named.
    let api = driver.api_version();
    if introduce {
        let known = |text: Option<String>| text.unwrap_or("unknown".into());
        let path = driver.path();
        say!(
            "DRIVER api={} version={} kernel={} path={}",
            known(api.ok().map(|api| format!("{}.{}", api / 1000, api % 1000 / 10))),
            known(path.as_deref().and_then(identity::library_version)),
            known(identity::kernel_module_version(|path| std::fs::read_to_string(path).ok())),
            known(path.map(|path| path.display().to_string())),
        );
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
    if introduce {
        say!("DEVICE {name} cc={major}.{minor} sm={multiprocessors} mem={memory}");
    }
    let context = driver.primary_context_retain(device)?;
    driver.context_set_current(&context)?;
    Ok(Session::new(
        flags,
        names,
        probe.programs,
        device,
        Target { capability: (major, minor), api },
        context,
    ))
}

/// Tells a set-up in which there is nothing to test from a driver that fails.
fn explain_absence(stop: Stop) -> Stop {
    let Stop::Driver { error, line } = stop else { return stop };
    let (reason, hint) = match error {
        Error { code: Code::STUB_LIBRARY, .. } => (
            "stub",
            "this is the toolkit's link-time stub; take its folder off LD_LIBRARY_PATH, or name the driver's library with --libcuda",
        ),
        Error { code: Code::NO_DEVICE, .. } => (
            "no-device",
            "the driver sees no GPU; check that it is passed through, that /dev/nvidia* exist, and CUDA_VISIBLE_DEVICES",
        ),
        Error { code: Code::INVALID_DEVICE, call: "cuDeviceGet", .. } => {
            ("no-device", "there is no GPU with that number; check --device and CUDA_VISIBLE_DEVICES")
        }
        Error { code: Code::SYSTEM_DRIVER_MISMATCH, .. } => (
            "version-mismatch",
            "the library and the kernel module differ; use the library of the loaded module, or reboot after an upgrade",
        ),
        Error { code: Code::COMPAT_NOT_SUPPORTED, .. } => (
            "version-mismatch",
            "this GPU cannot use a forward-compatibility library; take the compat folder off the library path",
        ),
        _ => return stop,
    };
    Stop::NoDriver { reason, hint: hint.into(), error: Some(error), line }
}
