//! What `api_sweep` finds beyond a call that does nothing, which the matrix shows.

use crate::kit::*;

fn sweep_under(way: &str, flags: &str) -> Done {
    let folder = tempfile::tempdir().unwrap();
    let layer = folder.path().join("careless.so");
    compile_layer(&layer, &["careless.c", "-ldl"]);
    let mut command = probe(&format!("api_sweep --route direct {flags}"));
    command.arg("--libcuda").arg(layer).env("CARELESS", way).run()
}

#[test]
fn each_odd_argument_and_each_canary_fails_the_case_of_its_call_alone() {
    sweep_under("none", "").verdict("pass");
    for (way, case, verdict, clue) in [
        ("overrun", "cuDeviceGetUuid", "wrong-value name=cuDeviceGetUuid.uuid", "a changed canary"),
        ("half-written", "cuDeviceTotalMem", "wrong-value name=cuDeviceTotalMem.bytes", "written in full"),
        (
            "any-device",
            "cuDeviceGetUuid",
            "wrong-error call=cuDeviceGetUuid_v2 expected=101 code=0",
            "device is 1",
        ),
        (
            "no-null",
            "cuMemGetAddressRange",
            "driver-error call=cuMemGetAddressRange_v2 code=46",
            "null: start",
        ),
        ("no-capacity", "cuGraphGetNodes", "wrong-value name=cuGraphGetNodes.nodes", "count is 0"),
        (
            "any-enum",
            "cuFuncSetCacheConfig",
            "wrong-error call=cuFuncSetCacheConfig expected=1 code=0",
            "is 9999",
        ),
        ("one-kind", "cuMemFree.pool_memory", "driver-error call=cuMemFree_v2 code=-1", "recipe=pools.txt"),
        (
            "any-context",
            "cuCtxSynchronize.named_context",
            "driver-error call=cuStreamQuery code=600",
            "contexts.txt",
        ),
    ] {
        let done = sweep_under(way, "");
        assert_eq!(done.verdict(verdict).says(clue).names(r"CASE \S+ FAIL"), [case]);
    }
}

#[test]
fn a_call_that_is_not_supported_fails_only_if_real_programs_make_it() {
    let done = sweep_under("unsupported", "");
    assert_eq!(done.names(r"CASE \S+ FAIL").len(), 1);
    done.verdict("driver-error call=cuMemCreate code=801")
        .has("CASE cuMemCreate FAIL")
        .has("CASE cuMemPoolTrimTo SKIP the library does not support cuMemPoolTrimTo$")
        .has("CASE cuMemMap SKIP not run: blocked by cuMemCreate: driver-error call=cuMemCreate code=801$");
    // A worker names its image when it starts. There is one before the failure, and one for all that follows.
    done.has_exactly(2, "IMAGE ");

    for (call, result) in [
        ("cuStreamGetCtx", "FAIL driver-error"),
        ("cuGraphLaunch", "FAIL driver-error"),
        ("cuMemPoolTrimTo", "SKIP"),
    ] {
        faulty(&format!("api_sweep --case {call}"), &format!("missing call={call}"))
            .run()
            .has(&format!("CASE {call} {result}"));
    }
}

#[test]
fn a_case_that_is_skipped_half_way_leaves_no_work_for_the_next() {
    let done = sweep_under("none", "--case cuCtxWaitEvent --case cuMemcpyHtoD --trace");
    done.verdict("pass").has("CASE cuCtxWaitEvent SKIP the library does not support cuCtxWaitEvent$");
    let calls = done.calls();
    let refusal = calls.iter().position(|call| *call == "cuCtxWaitEvent").unwrap();
    assert_eq!(calls[refusal + 1], "cuCtxSynchronize");
}

#[test]
fn a_call_that_the_library_lacks_fails_no_case_of_another_call() {
    for (name, call) in [
        ("api_sweep", "cuEventRecord"),
        ("api_sweep", "cuStreamSynchronize"),
        ("api_sweep", "cuMemUnmap"),
        ("api_sweep", "cuCtxDestroy"),
        ("api_sweep", "cuCtxPopCurrent"),
        ("graph_replay", "cuStreamEndCapture"),
    ] {
        let done = faulty(&format!("{name} --route direct"), &format!("missing call={call}")).run();
        done.has(&format!(r"CASE \S+ (SKIP|FAIL) .*{call}")).has(r"CASE \S+ OK");
        for line in done.lines(r"CASE \S+ FAIL|OUTSIDE_CASES|ALSO_FAILED") {
            assert!(line.contains(&format!("call={call}")), "without {call}: {line}");
        }
    }
}

#[test]
fn each_bug_that_broke_a_real_program_fails_a_case_that_is_named_after_it() {
    for (fault, case) in [
        ("skip call=cuEventRecordWithFlags", "cuEventRecordWithFlags"),
        ("refuse-wrapper", "cuLibraryLoadData.fatbin_wrapper"),
        ("skip call=cuKernelSetAttribute", "cuKernelSetAttribute"),
        ("skip call=cuThreadExchangeStreamCaptureMode", "cuThreadExchangeStreamCaptureMode"),
        ("refuse-rdma", "cuMemCreate.rdma"),
        ("crash call=cuOccupancyMaxActiveClusters", "cuOccupancyMaxActiveClusters"),
    ] {
        let done = faulty("api_sweep", fault).run();
        let failed = done.names(r"CASE \S+ FAIL");
        assert!(failed.contains(&case) && failed.iter().all(|name| name.starts_with(case)), "{failed:?}");
    }
}

#[test]
fn a_look_up_that_ignores_its_version_is_noticed_by_the_canary_behind_the_last_argument() {
    for route in ["direct", "runtime"] {
        faulty(
            &format!("api_sweep --route {route} --case cuGetProcAddress.of_itself"),
            "fix-version version=13000",
        )
        .run()
        .verdict("wrong-value name=cuGetProcAddress.surplus_argument");
    }
}

#[test]
fn an_older_form_that_programs_still_use_must_work_and_its_absence_shows() {
    let under = |fault| faulty("api_sweep --case cuGraphAddNode", fault).run();
    under("error call=cuGraphAddNode_v1 code=801").verdict("driver-error call=cuGraphAddNode code=801");
    under("missing call=cuGraphAddNode_v1").verdict("pass").has("NOTE cuGraphAddNode was not tested");
    // Only a call of the linker may say that there is no JIT.
    under("error call=cuGraphAddNode code=221").verdict("driver-error call=cuGraphAddNode_v2 code=221");
}
