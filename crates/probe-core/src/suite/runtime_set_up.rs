//! The set-up of a worker that tests a CUDA runtime, and so loads no libcuda. It starts as a program from nvcc does.

use super::opening::{DeviceFacts, print_device, print_library};
use super::set_up::explain_lack_of_context;
use crate::contract::{Head, SIMULATED_GPU, set_up};
use crate::driver::described::number_in;
use crate::driver::identity::cuda_version_text;
use crate::driver::vendor::{Runtime, text_in};
use crate::driver::{Attribute, Code, Context, Device, Driver, Error};
use crate::harness::Flags;
use crate::lab::program::Target;
use crate::lab::session::{Plan, Session};
use crate::lab::stop::{Outcome, Stop};
use crate::say;

/// `cudaErrorInsufficientDriver`
const DRIVER_TOO_OLD: Code = Code(35);

/// The first worker also prints DRIVER, DEVICE and GPU.
pub(super) fn start(driver: &'static Driver, plan: &Plan, flags: &Flags, is_first: bool) -> Outcome<Session> {
    let runtime = driver.runtime().expect("a runtime was opened");
    let version = runtime.version();
    if is_first {
        print_library(version, None, runtime.path());
    }
    let api = driver.api_version()?;
    let program = plan.programs[0];
    runtime.register(program.for_the_runtime(api, flags.image))?;

    let device = runtime.device(flags.device);
    let session = |capability| Session::new(plan, flags, device, Target { capability, api }, Context::NONE);
    let count = match driver.device_count() {
        Err(error) if error.code == DRIVER_TOO_OLD && api == 0 => {
            let hint = "this runtime needs the NVIDIA driver's libcuda.so.1, and the loader finds none";
            return Err(Stop::no_driver(set_up::NO_LIBRARY, hint, Some(error)));
        }
        // A runtime works with every driver of its own major version, so there that error is a failure.
        Err(error)
            if error.code == DRIVER_TOO_OLD && !version.is_ok_and(|version| version / 1000 <= api / 1000) =>
        {
            let reason = format!(
                "the driver is for CUDA {}, which is too old for this runtime",
                cuda_version_text(api)
            );
            let mut session = session((0, 0));
            session.reason_to_test_nothing = Some(reason.leak());
            return Ok(session);
        }
        count => count?,
    };
    if flags.device >= count {
        let error = Error { call: "cudaSetDevice", code: Code::INVALID_DEVICE, missing: false };
        return Err(Stop::no_driver(set_up::NO_DEVICE, set_up::NO_SUCH_NUMBER, Some(error)));
    }
    // Before CUDA 12, only a call that needs the context makes it. Programs free nothing for that.
    let context = runtime.set_device(device).and_then(|()| driver.mem_free(0));
    context.map_err(|error| explain_lack_of_context(driver, device, error))?;
    // A runtime must know its version by now.
    runtime.version()?;

    let major = driver.device_attribute(device, Attribute::COMPUTE_CAPABILITY_MAJOR)?;
    let minor = driver.device_attribute(device, Attribute::COMPUTE_CAPABILITY_MINOR)?;
    let multiprocessors = driver.device_attribute(device, Attribute::MULTIPROCESSOR_COUNT)?;
    let (name, memory) = name_and_memory(runtime, device);
    let facts = DeviceFacts { device, name, capability: (major, minor), multiprocessors, memory };
    if is_first {
        print_device(driver, &facts, flags.device)?;
    }
    say!("{} fatbin module={}", Head::Image, program.name);
    let mut session = session(facts.capability);
    session.is_simulated = facts.name == SIMULATED_GPU;
    Ok(session)
}

/// Every form of the properties starts with these. They are only shown, and a case judges the call.
fn name_and_memory(runtime: &Runtime, device: Device) -> (String, usize) {
    const NAME: std::ops::Range<usize> = 0..256;
    const TOTAL_MEMORY: std::ops::Range<usize> = 288..296;
    match runtime.device_properties(device, 0) {
        Ok(bytes) => (text_in(&bytes[NAME]), number_in(&bytes[TOTAL_MEMORY]) as usize),
        Err(_) => ("unknown".into(), 0),
    }
}
