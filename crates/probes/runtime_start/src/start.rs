//! Starting the runtime before anything else has started the driver, as in a real program.

use crate::MIX_ALONE_PROGRAM;
use crate::runtime::{standing_in_for, use_libcuda};
use probe_core::contract::Head;
use probe_core::driver::vendor::Runtime;
use probe_core::driver::{self, Driver};
use probe_core::harness::Flags;
use probe_core::{Outcome, Run, Stop, say};
use std::sync::OnceLock;

static STAND_IN: OnceLock<Driver> = OnceLock::new();
/// How many devices the runtime has counted in this worker.
static DEVICES: OnceLock<driver::Result<i32>> = OnceLock::new();

const TOO_EARLY: &str = "the first calls come before the set-up";

/// Each of its methods makes the runtime's counterpart of a driver call.
pub fn cuda() -> &'static Driver {
    STAND_IN.get().expect(TOO_EARLY)
}

/// For the calls that have no counterpart.
pub fn runtime() -> &'static Runtime {
    cuda().runtime().expect("it stands in for the driver")
}

/// Registers the kernel and starts the runtime. The result is kept, and judged only once the set-up has shown that
/// there is a GPU to test.
pub fn first_calls(driver: &Driver, flags: &Flags) {
    if let Some(path) = &flags.libcuda {
        use_libcuda(path);
    }
    _ = STAND_IN.set(standing_in_for(driver));
    _ = DEVICES.set(start(driver.api_version().unwrap_or(0), flags));
}

fn start(api: i32, flags: &Flags) -> driver::Result<i32> {
    runtime().register(MIX_ALONE_PROGRAM.for_the_runtime(api, flags.image))?;
    let count = cuda().device_count()?;
    runtime().set_device(runtime().device(flags.device))?;
    Ok(count)
}

/// Gives the runtime's count of devices. It skips only if the driver claims no version that this runtime supports.
pub fn started(run: &Run) -> Outcome<i32> {
    let devices = *DEVICES.get().expect(TOO_EARLY);
    // A runtime works with every driver of its own major version.
    let major = runtime().version()? / 1000;
    if run.cuda_version() / 1000 < major {
        say!(
            "{} programs built with CUDA {major} or later cannot start here; those built with an older runtime \
             may work, and were not tested",
            Head::Note
        );
        return Err(Stop::Skip(format!("it needs a driver for CUDA {major}.0")));
    }
    if devices.is_err() {
        say!(
            "{} the driver starts and the CUDA runtime does not, so nearly every CUDA program will fail here{}",
            Head::Hint,
            if run.has("cuGetExportTable") { "" } else { "; the library lacks cuGetExportTable" }
        );
    }
    Ok(devices?)
}
