//! Ordering checks, on layers that make a stream hard to hold.

use crate::kit::*;

const HELD: [&str; 4] =
    ["stream_order", "streams_events_probe", "graph_replay", "host_memory --case round_trip"];

fn on(settings: &str, line: &str, fault: &str) -> Done {
    faulty(line, fault).run_on(settings)
}

#[test]
fn where_the_host_cannot_release_a_kernel_it_ends_by_its_own_clock() {
    // The gate leads elsewhere; nothing can be mapped; the kernel starts only at the next wait.
    for (settings, fault) in [("", "shadow-mapping"), ("without=19", "none"), ("batched", "none")] {
        for line in HELD {
            on(settings, line, fault).verdict("pass").lacks("CASE .* SKIP");
        }
    }
    // The kernel's own limit must not look like a hang, and is waited for once.
    let done =
        faulty("stream_order --case event_wait --case stream_sync --timeout 2 --trace", "shadow-mapping")
            .run();
    done.verdict("pass").has_exactly(1, "TRACE cuMemHostGetDevicePointer");
    assert!(done.stdout.contains("\nTRACE cuStreamQuery "), "the stream is not flushed");
}

#[test]
fn a_hold_by_the_clock_catches_a_lost_wait() {
    for settings in ["without=19", "batched"] {
        for (case, fault) in [("event_wait", "ignore-wait"), ("stream_sync", "skip call=cuStreamSynchronize")]
        {
            let done = on(settings, &format!("stream_order --case {case}"), fault);
            done.has(&format!("CASE {case} FAIL wrong-data stage=ordering "));
        }
    }
    faulty("stream_order --case event_sync", "shadow-mapping; skip call=cuEventSynchronize")
        .run()
        .has("CASE event_sync FAIL wrong-data stage=ordering ");
}

#[test]
fn right_data_without_a_race_in_the_control_proves_nothing() {
    on("serial", "stream_order --case event_wait", "none")
        .verdict("unsupported")
        .has("CASE event_wait SKIP the control showed no race");
    on("serial", "streams_events_probe", "none")
        .verdict("pass")
        .has("CASE held_wait_1 SKIP")
        .has("CASE held_wait_2 SKIP");
}

#[test]
fn wrong_data_without_a_race_in_the_control_fails() {
    // The fourth launch of this kernel is the consumer in the trial that has its wait.
    on("serial", "stream_order --case event_wait", "short-launch kernel=mix once=4")
        .verdict("wrong-data stage=launch pattern=partial");
}

#[test]
fn that_launches_block_is_learnt_once_and_the_data_is_still_checked() {
    let run = |fault| faulty("stream_order --trace", fault).env("CUDA_LAUNCH_BLOCKING", "1").run();
    let done = run("none");
    done.verdict("pass").has_exactly(16, "CASE .* SKIP a launch returns only when");
    // These hold no stream.
    assert_eq!(
        done.lines("CASE .* OK"),
        done.lines("CASE (callback_order|callback_arguments|write_value_32|write_value_64) ")
    );
    // Each trial ends in one such call: four in the first case, one in each other, and context_sync's own.
    done.has_exactly(4 + 15 + 1, "TRACE cuCtxSynchronize");
    run("drop-launch kernel=mix once=9").has("CASE default_after_blocking FAIL wrong-data stage=launch");
}

#[test]
fn a_lost_hold_is_a_lost_launch() {
    for settings in ["", "without=19"] {
        on(settings, "stream_order --case event_wait", "drop-launch kernel=hold")
            .verdict("wrong-data stage=launch pattern=stale");
    }
}

#[test]
fn the_held_chain_needs_no_event_query_to_catch_a_lost_wait() {
    let run =
        |fault| faulty("streams_events_probe", &format!("{fault}; error call=cuEventQuery code=801")).run();
    run("none").verdict("pass").lacks("CASE .* SKIP");
    run("ignore-wait once=4").has("CASE held_wait_1 FAIL wrong-data stage=ordering");
}

#[test]
fn host_functions_may_be_unsupported_only_before_volta() {
    let run =
        |settings| on(settings, "stream_order --case host_callbacks", "error call=cuLaunchHostFunc code=801");
    run("cc=6.1").verdict("unsupported").has("CASE host_callbacks SKIP host functions are not supported");
    run("cc=7.0").verdict("driver-error call=cuLaunchHostFunc code=801");
}
