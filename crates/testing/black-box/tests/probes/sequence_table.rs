//! The fixed cases of `call_sequence`, and their controls. The matrix aims a fault at each case.

use crate::kit::*;

const COMMONEST: &str = "--case launch_in_null_then_blocking_download";
const HASTY_DOWNLOAD: &str = "overtake call=cuMemcpyDtoH queued=2";

#[test]
fn a_case_prints_as_a_script_that_makes_the_same_calls() {
    for case in [COMMONEST, "--case graph_in_non_blocking_then_callback", "--case async_upload_alignments"] {
        let script = file_with(probe(&format!("call_sequence {case} --emit-script")).run().stdout);
        let as_script = probe("call_sequence --trace --script").arg(script.path()).run();
        let as_case = probe(&format!("call_sequence {case} --trace")).run();
        // Without the release and the exit, since an ordering case runs more than once.
        let calls = as_script.verdict("pass").calls();
        assert!(as_case.verdict("pass").calls().starts_with(&calls[..calls.len() - 2]), "{case}");
    }
}

#[test]
fn a_control_shows_its_race_only_where_work_runs_by_itself() {
    let line = "call_sequence --case download_in_blocking_then_event_sync_by_thread";
    // In a batching driver, work that nobody waits for has never run.
    probe(line).run_on("batched").verdict("pass").has("CONTROLS raced=1 of=1$");
    faulty(line, "blocking-copies")
        .run()
        .verdict("pass")
        .has("CONTROLS raced=0 of=1 no_race=download_in_blocking_then_event_sync_by_thread");
}

/// A case gets its longest delay from each of these tricks, so a busy machine cannot hide the race.
fn over_slow_calls(cases: &str, fault: &str, trick: &str) -> Done {
    with_fault_and_trick(probe(&format!("call_sequence {cases} --route direct")), fault, trick).run()
}

#[test]
fn where_calls_are_slower_than_its_delay_a_case_runs_again_with_a_longer_one() {
    // The time is lost before the call that must wait, or inside it.
    for (case, fault, trick) in [
        (COMMONEST, HASTY_DOWNLOAD, "slow-launches"),
        (COMMONEST, HASTY_DOWNLOAD, "slow-downloads"),
        ("--case launch_in_null_then_stream_sync", "none", "empty-syncs"),
    ] {
        let done = over_slow_calls(case, fault, trick);
        done.verdict("wrong-data stage=ordering pattern=stale").has("NOTE the calls were slow");
    }
}

#[test]
fn a_sync_that_takes_as_long_as_the_delay_is_not_taken_for_one_that_waits() {
    // The longer delay is only about 25 ms here, so a busy machine may hide the race in a run or two.
    let mut caught = 0;
    for _ in 0..9 {
        let mut command = probe("call_sequence --case launch_in_null_then_stream_sync --route direct");
        command = with_fault_and_trick(command, "none", "lookalike-syncs");
        if command.run().stdout.contains("VERDICT wrong-data stage=ordering pattern=stale") {
            caught += 1;
        }
    }
    assert!(caught >= 6, "only {caught} of 9 runs failed");
}

#[test]
fn a_slow_call_that_does_wait_passes_and_its_control_shows_the_race() {
    over_slow_calls(COMMONEST, "none", "slow-downloads").verdict("pass").has("CONTROLS raced=1 of=1$");
}

#[test]
fn one_bug_fails_only_the_cases_that_depend_on_it() {
    let cases = format!("{COMMONEST} --case launch_in_null_then_launch --case two_grids");
    let done = over_slow_calls(&cases, HASTY_DOWNLOAD, "slow-launches");
    done.has("CASE launch_in_null_then_blocking_download FAIL wrong-data stage=ordering");
    done.has("CASE launch_in_null_then_launch OK").has("CASE two_grids OK").has("CONTROLS raced=. of=1");
}
