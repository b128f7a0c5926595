//! `runtime_start`, as far as it can be tested where the CUDA runtime cannot start.

use crate::kit::*;
use std::path::{Path, PathBuf};

/// C for a `cuGetExportTable` that has no table. It says when the runtime looks a call up.
pub const WITHOUT_TABLES: &str = r#"
    #include <stdio.h>
    int cuGetExportTable(void) { return 1; }
    int cuGetProcAddress_v2(const char *name, void **entry) { *entry = NULL; return fputs("ASKED\n", stderr) < 0; }
"#;

fn library_without_tables(folder: &Path) -> PathBuf {
    let source = folder.join("layer.c");
    std::fs::write(&source, WITHOUT_TABLES).unwrap();
    compile_layer(&folder.join("layer.so"), &[source.to_str().unwrap()]);
    folder.join("layer.so")
}

#[test]
fn a_library_that_claims_a_version_whose_runtime_cannot_start_on_it_fails() {
    for mut command in [probe("runtime_start"), faulty("runtime_start", "none")] {
        (command.run().verdict("driver-error call=cudaGetDeviceCount code=36"))
            .has("HINT the driver starts and the CUDA runtime does not.*lacks cuGetExportTable$");
    }
}

#[test]
fn the_runtime_starts_first_and_on_the_library_that_is_named() {
    let folder = tempfile::tempdir().unwrap();
    library_without_tables(folder.path());
    let done =
        probe("runtime_start --trace --route direct --libcuda layer.so").current_dir(folder.path()).run();
    done.has(r"VERDICT driver-error call=cudaGetDeviceCount code=\d+$")
        .has("HINT the driver starts and the CUDA runtime does not");
    done.exits(1).complains("ASKED");
    // As in a program from nvcc, the kernel is registered before that.
    let start = done.calls()[..9].join(" ");
    assert_eq!(
        start,
        "dlopen cuDriverGetVersion cuDriverGetVersion __cudaRegisterFatBinary __cudaRegisterFunction __cudaRegisterVar \
         __cudaRegisterFatBinaryEnd cudaGetDeviceCount cuInit"
    );
}

#[test]
fn a_driver_that_is_too_old_or_has_no_gpu_is_no_failure() {
    let folder = tempfile::tempdir().unwrap();
    let library = library_without_tables(folder.path());
    let on = |settings| probe("runtime_start --libcuda").arg(&library).run_on(settings);
    on("api=11080").verdict("unsupported").has("NOTE programs built with CUDA 12 or later cannot start here");
    on("devices=0").verdict("no-driver reason=no-device");
}
