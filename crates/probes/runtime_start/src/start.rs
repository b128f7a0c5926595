//! Starting the runtime before anything else has started the driver, as in a real program.

use crate::runtime::{Runtime, use_libcuda};
use probe_core::contract::Head;
use probe_core::driver::{self, Driver};
use probe_core::harness::Flags;
use probe_core::{Outcome, Run, Stop, say};
use std::sync::OnceLock;

/// How many devices the runtime has counted in this worker.
static DEVICES: OnceLock<driver::Result<i32>> = OnceLock::new();

/// Starts the runtime. The result is kept, and judged only once the set-up has shown that there is a GPU to
/// test.
pub fn first_calls(driver: &Driver, flags: &Flags) {
    if let Some(path) = &flags.libcuda {
        use_libcuda(path);
    }
    let runtime = Runtime(driver);
    _ = DEVICES
        .set(runtime.device_count().and_then(|count| runtime.set_device(flags.device).map(|()| count)));
}

/// Gives the runtime's count of devices. It skips only if the driver claims no version that this runtime supports.
pub fn started(run: &Run) -> Outcome<i32> {
    let devices = *DEVICES.get().expect("the first calls come before the set-up");
    // A runtime works with every driver of its own major version.
    let major = Runtime(run).version()? / 1000;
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
