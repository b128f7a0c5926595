//! A set-up that leaves nothing to test, and a driver that fails in its first calls.

use crate::kit::*;

#[test]
fn a_code_that_blames_the_set_up_cannot_test_and_gets_a_hint() {
    for (code, reason) in [
        (-1, "stub"),
        (102, "not-licensed"),
        (802, "not-ready"),
        (805, "mps"),
        (807, "mps"),
        (808, "mps"),
        (809, "mps"),
    ] {
        for call in ["cuInit", "cuDevicePrimaryCtxRetain"] {
            let done = faulty("launch_abi", &format!("error call={call} code={code}")).run();
            done.verdict(&format!("no-driver reason={reason}")).has_exactly(1, "HINT");
        }
    }
    // Once a context has worked, the set-up is no excuse.
    faulty("wedge_ab", "error call=cuMemAlloc code=802")
        .run()
        .verdict("driver-error call=cuMemAlloc_v2 code=802");
}

#[test]
fn no_first_context_is_a_failure_unless_the_compute_mode_explains_it() {
    for code in [46, 999] {
        let mut command = faulty("wedge_ab", &format!("error call=cuDevicePrimaryCtxRetain code={code}"));
        command
            .run()
            .verdict(&format!("driver-error call=cuDevicePrimaryCtxRetain code={code}"))
            .has("HINT the GPU gives no context");
        command.run_on("exclusive").verdict("no-driver reason=compute-mode").has("HINT .*compute mode");
    }
    probe("wedge_ab").run_on("prohibited").verdict("no-driver reason=compute-mode");
}

#[test]
fn a_lack_of_memory_gets_a_hint() {
    faulty("wedge_ab", "error call=cuDevicePrimaryCtxRetain code=2")
        .run()
        .has("HINT there is no room for a context");
    faulty("device_memory --case sweep --size 90%", "error call=cuMemAlloc code=2")
        .run()
        .verdict("driver-error call=cuMemAlloc_v2 code=2")
        .has("HINT .*other users of this GPU.*--size");
}

#[test]
fn a_peer_that_gets_no_gpu_fails_its_case() {
    let done = tricky("context_churn --cycles 1", "peer-sees-no-gpu").run();
    done.verdict("driver-error call=cuInit code=100").has("CASE ipc FAIL driver-error call=cuInit code=100$");
    assert_eq!(
        done.lines("CASE .* (FAIL|SKIP)"),
        done.lines("CASE (ipc|\\w+_before_\\w+|peer_copy_gpus|peer_access) ")
    );
    done.has("CASE two_contexts OK").has("CASE primary_state OK");
}

#[test]
fn a_driver_error_names_its_file_and_line() {
    for (line, call, file, text) in [
        ("wedge_ab", "cuCtxSynchronize", "crates/probes/wedge_ab/src/main.rs", "context_synchronize"),
        (
            "device_memory --case copy_2d",
            "cuMemcpy2DUnaligned",
            "crates/probes/device_memory/src/ranges.rs",
            "copy_rows",
        ),
        ("wedge_ab", "cuInit", "crates/probe-core/src/suite/set_up.rs", "init()"),
    ] {
        let done = faulty(line, &format!("error call={call}")).run();
        let number = done.line("CUDA_ERROR").rsplit(' ').next().unwrap();
        let lines = format!(" at line {number}\nSOURCE {file}:{number}\n");
        assert!(done.stdout.contains(&lines), "{}", done.stdout);
        assert!(source_line(&format!("{file}:{number}")).contains(text));
    }
}
