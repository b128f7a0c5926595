//! The error codes with which CUDA refuses to start because of how the machine is set up.
//!
//! These mean "cannot test". A probe, `cuprobe doctor` and the reading of other programs share this list.

use std::time::Duration;

/// One such code.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Obstacle {
    /// The `CUresult`.
    pub code: i32,
    /// What follows `no-driver reason=`.
    pub reason: &'static str,
    /// Part of the CUDA runtime's text for the code, by which it is known in another program's output.
    pub runtime_text: Option<&'static str>,
    /// What to do about it.
    pub hint: &'static str,
}

/// The reason if libcuda cannot be loaded.
pub const NO_LIBRARY: &str = "no-library";
/// The reason if there is no such GPU.
pub const NO_DEVICE: &str = "no-device";
/// The reason if the driver can load none of the probe's kernel images.
pub const NO_IMAGE: &str = "no-image";
/// The reason if libcuda does not go with the kernel module, or with its JIT.
pub const VERSION_MISMATCH: &str = "version-mismatch";
/// The reason if the GPU's compute mode gives this process no context.
pub const COMPUTE_MODE: &str = "compute-mode";
/// The reason if the GPU has no room for a context, or for an experiment.
pub const NO_MEMORY: &str = "no-memory";
/// This GPU or its driver lacks something that a recording needs.
pub const UNFIT: &str = "unfit";

/// The hint if CUDA has GPUs, but none with the number that was asked for.
pub const NO_SUCH_NUMBER: &str = "there is no GPU with that number; check --device and CUDA_VISIBLE_DEVICES";

/// How long to wait for a driver that has worked and no longer starts, as when a layer's server restarts.
/// A shorter timeout takes its place.
pub const TIME_TO_RETURN: Duration = Duration::from_secs(20);

const STUB_HINT: &str = "this is the toolkit's link-time stub; take its folder off LD_LIBRARY_PATH, \
                         or name the driver's library with --libcuda";
const MPS_FULL_HINT: &str =
    "the MPS server has no room for another client; wait for one to end, or run without MPS";

/// Every code that means "cannot test", whichever call gives it on the way to the first context.
pub const OBSTACLES: &[Obstacle] = &[
    // Old stubs answer every call with this.
    Obstacle { code: -1, reason: "stub", runtime_text: None, hint: STUB_HINT },
    Obstacle { code: 34, reason: "stub", runtime_text: Some("stub library"), hint: STUB_HINT },
    Obstacle {
        code: 100,
        reason: NO_DEVICE,
        runtime_text: Some("no CUDA-capable device"),
        hint: "the driver sees no GPU; check that it is passed through, that /dev/nvidia* exist, \
               and CUDA_VISIBLE_DEVICES",
    },
    Obstacle {
        code: 102,
        reason: "not-licensed",
        runtime_text: Some("valid Grid license"),
        hint: "the vGPU has no licence; see `nvidia-smi -q`, and whether nvidia-gridd reaches the licence server",
    },
    Obstacle {
        code: 802,
        reason: "not-ready",
        runtime_text: Some("system not yet initialized"),
        hint: "the system is not ready for CUDA; with NVSwitches, start nvidia-fabricmanager, \
               and in a confidential guest, complete the GPU's attestation",
    },
    Obstacle {
        code: 803,
        reason: VERSION_MISMATCH,
        runtime_text: Some("unsupported display driver"),
        hint: "the library and the kernel module differ; use the library of the loaded module, \
               or reboot after an upgrade",
    },
    Obstacle {
        code: 804,
        reason: VERSION_MISMATCH,
        runtime_text: Some("forward compatibility was attempted"),
        hint: "the library is newer than the kernel module, and this GPU does not allow that; reboot after an \
               upgrade, or take a compat folder off the library path",
    },
    Obstacle {
        code: 805,
        reason: "mps",
        runtime_text: Some("MPS client failed to connect"),
        hint: "the MPS daemon or server cannot be reached; check that it runs, and CUDA_MPS_PIPE_DIRECTORY, \
               which a container must share with the daemon",
    },
    Obstacle {
        code: 807,
        reason: "mps",
        runtime_text: Some("MPS server is not ready"),
        hint: "the MPS server takes no clients now, as when it recovers from a fault; see its log, and try again",
    },
    Obstacle {
        code: 808,
        reason: "mps",
        runtime_text: Some("required to create MPS client"),
        hint: MPS_FULL_HINT,
    },
    Obstacle {
        code: 809,
        reason: "mps",
        runtime_text: Some("required to support device connections"),
        hint: MPS_FULL_HINT,
    },
];

/// The entry of [`OBSTACLES`] for a code.
pub fn obstacle(code: i32) -> Option<&'static Obstacle> {
    OBSTACLES.iter().find(|obstacle| obstacle.code == code)
}

/// Whether this is a code with which the driver refuses a context that the compute mode forbids:
/// `DEVICE_UNAVAILABLE`, `UNKNOWN`, or `INVALID_DEVICE` from R470 and older, which lack the first. A broken layer
/// gives them too, so ask for the mode before blaming it.
pub fn may_be_the_compute_mode(code: i32) -> bool {
    matches!(code, 46 | 101 | 999)
}
