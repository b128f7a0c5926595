//! What the matrix cannot show about single cases: when they run, and what they are called.

use crate::kit::*;

#[test]
fn the_gpu_is_faulted_only_when_asked_for() {
    probe("driver_answers --case sticky_error --trace")
        .run()
        .verdict("unsupported")
        .has("CASE sticky_error SKIP .* only with --fault-gpu$")
        .lacks("TRACE cuLaunchKernel");
    probe("driver_answers --fault-gpu").run().verdict("pass").has("CASE sticky_error OK");
    // The error is reported once, and then forgotten.
    faulty("driver_answers --fault-gpu --case sticky_error", "skip call=cuCtxSynchronize from=2")
        .run()
        .verdict("wrong-error call=cuCtxSynchronize_v2 expected=700 code=0");
}

#[test]
fn peer_copies_go_to_and_from_the_gpu_under_test() {
    let on = |devices, flags| faulty(&format!("context_churn {flags}"), "none").run_on(devices);
    on("devices=3", "--case peer_copy_gpus --trace").verdict("pass").has_exactly(4, "TRACE cuMemcpyPeer ");
    on("devices=3", "--case peer_access --device 1 --trace")
        .verdict("pass")
        .has_exactly(2, "TRACE cuLaunchKernel");
    on("devices=1", "--case peer_copy_gpus --case peer_access")
        .verdict("unsupported")
        .has("CASE peer_access SKIP it needs a second GPU$");

    let with_two = |fault| faulty("context_churn --case peer_copy_gpus", fault).run_on("devices=2");
    with_two("skip call=cuMemcpyPeer once=2")
        .verdict("wrong-data stage=copy pattern=stale")
        .has("NOTE that was with GPU 1$");
    with_two("error call=cuDevicePrimaryCtxRetain once=2 code=2")
        .verdict("unsupported")
        .has("CASE peer_copy_gpus SKIP GPU 1 gives this process no context");
    faulty("context_churn --case peer_access", "skip call=cuCtxEnablePeerAccess")
        .run_on("devices=2")
        .verdict("driver-error call=cuCtxSynchronize_v2 code=700");
}

#[test]
fn cluster_kernels_are_built_for_hopper_and_later_alone() {
    probe("launch_config --version")
        .run()
        .has("clusters: cubin:sm_90 cubin:sm_100 cubin:sm_120 ptx:compute_90$");
    probe("launch_config")
        .run_on("cc=7.5")
        .verdict("pass")
        .has("CASE cluster_shape SKIP it needs a real GPU$");
}

#[test]
fn on_a_driver_before_cuda_12_its_calls_are_skipped_and_the_rest_pass() {
    for (name, skipped) in [("driver_answers", "lookup_unknown_name"), ("module_load", "library")] {
        let done = probe(name).run_on("api=11040");
        done.verdict("pass").has(&format!("CASE {skipped} SKIP it needs a driver for CUDA 12.0$"));
    }
}

#[test]
fn a_bug_that_breaks_one_promise_of_a_case_fails_only_that_sibling() {
    for (cases, fault, failed) in [
        (
            "graph_replay copy_node download_arrives download_not_repeated",
            "replay-graph",
            "download_not_repeated",
        ),
        (
            "graph_replay copy_node download_arrives download_not_repeated",
            "lose-readback only=async",
            "download_arrives",
        ),
        ("graph_replay replay each_launch capture_runs_nothing", "eager-capture", "capture_runs_nothing"),
        (
            "stream_order host_callbacks callback_after_download callback_arguments",
            "share-argument",
            "callback_arguments",
        ),
        ("host_memory pinned pinned_to_gpu pinned_from_gpu", "lose-upload only=async", "pinned_to_gpu"),
    ] {
        let done = faulty(&cases.replace(' ', " --case "), fault).run();
        assert_eq!(done.names("CASE .* FAIL"), [cases.split(' ').nth(1).unwrap(), failed], "{fault}");
    }
}

#[test]
fn old_data_is_called_stale_and_callbacks_out_of_turn_misplaced() {
    for (line, fault, pattern) in [
        ("host_memory --case round_trip", "eager-upload", "stale"),
        ("graph_replay --case copy_node", "replay-graph", "stale"),
        ("stream_order --case host_callbacks", "share-argument", "misplaced"),
    ] {
        faulty(line, fault).run().verdict(&format!("wrong-data stage=ordering pattern={pattern}"));
    }
}

#[test]
fn the_thread_that_releases_a_hold_has_a_context() {
    faulty("host_memory --case round_trip", "crash call=cuCtxSetCurrent only=second-thread")
        .run()
        .verdict("crash call=cuCtxSetCurrent signal=SIGSEGV");
}

#[test]
fn a_layer_that_holds_the_primary_context_itself_is_not_blamed_for_it() {
    faulty("context_churn --case primary_state", "skip call=cuDevicePrimaryCtxRelease once=1")
        .run()
        .verdict("unsupported")
        .has("CASE primary_state SKIP something else in this process keeps");
}

#[test]
fn a_mistake_may_be_refused_with_any_code_that_is_not_sticky() {
    let line = "driver_answers --case oversized_block";
    let refused_with = |code| faulty(line, &format!("error call=cuLaunchKernel once=1 code={code}")).run();
    refused_with(701).verdict("pass");
    refused_with(719).verdict("wrong-error call=cuLaunchKernel expected=1 code=719");
}

#[test]
fn a_case_whose_subject_is_absent_is_skipped() {
    faulty("graph_replay --case download_not_repeated", "lose-readback only=async")
        .run()
        .verdict("unsupported")
        .has("CASE download_not_repeated SKIP the download did not happen");
    faulty("driver_answers --case lookup_too_early", "missing call=cuMemAllocAsync")
        .run()
        .verdict("unsupported");

    let mut write = faulty("stream_order --case write_value_32", "error call=cuStreamWriteValue32 code=801");
    write.run_on("without=122").verdict("unsupported");
    write.run_on("").verdict("driver-error call=cuStreamWriteValue32_v2 code=801");
}

#[test]
fn a_hold_does_without_mapped_memory_that_is_not_supported() {
    faulty("stream_order --case event_wait", "error call=cuMemHostAlloc code=801").run().verdict("pass");
}

#[test]
fn a_capture_that_cannot_end_spoils_no_later_case() {
    let done = faulty("graph_replay", "error call=cuStreamEndCapture code=801").run();
    assert_eq!(done.lines("CASE .* FAIL"), done.lines("CASE .* FAIL .* call=cuStreamEndCapture "));
    done.verdict("driver-error call=cuStreamEndCapture code=801");
}

#[test]
fn a_new_process_takes_the_ptx_if_the_driver_refuses_cubins() {
    probe("context_churn --case library_before_context").run_on("refuses-cubins=209").verdict("pass");
}

#[test]
fn the_largest_copy_never_takes_more_than_half_of_the_free_memory() {
    probe("device_memory --case copy_above_256m").run_on("free=500").verdict("unsupported");
    probe("device_memory --case copy_above_256m").run_on("free=520").verdict("pass");
}
