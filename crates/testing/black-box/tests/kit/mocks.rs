//! Mocks of the libraries above the driver: `runtime.c` and `vendor.c`.

use super::{built_once, compile_library, dist, root};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The folder of NVIDIA's own runtime, 12 or 13, in the toolchain.
pub fn nvidias_runtime(major: u32) -> PathBuf {
    root().join(".toolchain/nvidia").join(if major == 13 { "cu13" } else { "cuda_runtime" })
}

/// A runtime that claims `version`, such as 12040. `lack` is empty, or names a macro of `runtime.c`.
pub fn mock_runtime(version: u32, lack: &str) -> PathBuf {
    let headers = |major| format!("-I{}", nvidias_runtime(major).join("include").display());
    let macros = [format!("-DVERSION={version}"), format!("-DWITHOUT_{lack}")];
    // The wheel for CUDA 12 lacks the compiler's own headers.
    let args = [&headers(version / 1000), &headers(13), &macros[0], &macros[1], "runtime.c", "-ldl"];
    built_once(&format!("runtime-{version}{lack}.so"), compile_library, &args)
}

/// Sets what a mock gets wrong, and gives a mock runtime the simulator for its driver.
pub fn with_mock_fault(mut command: Command, fault: &str) -> Command {
    command.env("MOCK_FAULT", fault).env("MOCK_DRIVER", dist("sim/libcuda.so.1"));
    command
}

/// Puts the mock of cuBLAS, cuFFT and NVML into `folder`, under each of these names.
pub fn install_vendor_mock(folder: &Path, names: &[&str]) {
    let library = built_once("vendor.so", compile_library, &["-O3", "vendor.c", "-lm", "-ldl"]);
    std::fs::create_dir_all(folder).unwrap();
    for name in names {
        std::fs::copy(&library, folder.join(name)).unwrap();
    }
}

/// The names of those libraries in CUDA 13.
pub const VENDOR_FILES: [&str; 4] =
    ["libcublas.so.13", "libcublasLt.so.13", "libcufft.so.12", "libnvidia-ml.so.1"];
