//! The suite on imitations of healthy systems of other kinds, where nothing may fail.

use crate::kit::*;

fn run_on(system: &str, selection: &[&str]) -> Done {
    Bench::new().simulated(&["run"]).args(selection).run_on(system)
}

#[track_caller]
fn suite_passes_on(profile: &str) -> Done {
    let probes = simulated_probes();
    let ran = run_on(profile, &probes.iter().map(String::as_str).collect::<Vec<_>>());
    ran.exits(0).says(" failed=0 ").says(" untested=0 not-run=0\nRUN ");
    ran
}

#[test]
fn r450() {
    suite_passes_on("r450").says("DRIVER api=11.0").says("ROUTES direct\n");
}

#[test]
fn r460() {
    suite_passes_on("r460").says("DRIVER api=11.2");
}

#[test]
fn r470() {
    suite_passes_on("r470").says("DRIVER api=11.4");
}

#[test]
fn wsl2() {
    suite_passes_on("wsl2");
}

#[test]
fn jetson() {
    suite_passes_on("jetson");
}

#[test]
fn a_vgpu_without_managed_memory() {
    suite_passes_on("vgpu");
}

#[test]
fn confidential_mode() {
    suite_passes_on("confidential");
}

#[test]
fn a_gpu_that_is_nearly_full() {
    suite_passes_on("nearly-full");
}

#[test]
fn a_full_neighbour() {
    suite_passes_on("full-neighbour");
}

#[test]
fn a_gpu_that_is_busy_or_full_cannot_be_tested_and_the_reason_is_given() {
    for args in [&["run", "wedge_ab"][..], &["doctor"]] {
        let bench = Bench::new();
        // That is how R470 refuses a second process.
        let mut busy = bench.faulty(args, "error call=cuDevicePrimaryCtxRetain code=101");
        busy.run_on("r470 exclusive").exits(125).says("exclusive");
        busy.run_on("r470").exits(1);
    }
    run_on("free=0", &["wedge_ab"]).exits(125).says("no-driver reason=no-memory");
}

#[test]
fn a_case_that_the_system_rules_out_skips_and_says_why() {
    for (system, case, reason) in [
        ("numa-node=63", "virtual_memory/host_location", "node"),
        ("devices=2 no-more-peers", "context_churn/peer_access", "peer"),
        ("full-neighbour", "context_churn/peer_copy_gpus", "GPU 1"),
        ("jetson", "context_churn/ipc", "integrated"),
        ("wsl2", "context_churn/ipc", "WSL"),
        ("r460", "virtual_memory/pool_usage", "CUDA 11.3"),
        ("confidential", "driver_answers/pointer_pinned", "confidential"),
        ("nearly-full", "call_sequence/upload_64m", "free"),
    ] {
        let (probe, case) = case.split_once('/').unwrap_or_default();
        let bench = Bench::new();
        let ran = with_simulator(bench.command_of(dist(probe))).args(["--case", case]).run_on(system);
        ran.exits(125).says(&format!("CASE {case} SKIP")).says(reason).ends("STATUS SKIP");
    }
}

#[test]
fn a_driver_that_is_too_old_to_advertise_a_feature_still_has_it_tested() {
    run_on("r470", &["context_churn/ipc"]).exits(0).says("CASES ok=1 ");
    let host_location = |system| run_on(system, &["virtual_memory/host_location"]).status.code();
    assert_eq!(host_location("api=12040"), host_location("api=13000"));
}

#[test]
fn the_same_refusal_is_a_failure_where_nothing_shows_such_a_system() {
    run_on("without=89 refuses-ipc-handles", &["context_churn/ipc"]).exits(1).says("code=400");
    for (case, fault) in [
        ("context_churn/ipc", "error call=cuIpcGetMemHandle code=801"),
        ("call_sequence/upload_64m", "error call=cuMemAlloc above=1000000 code=2"),
        ("host_memory/registered", "error call=cuMemHostRegister code=801"),
    ] {
        Bench::new().faulty(&["run", case], fault).run().exits(1).says("driver-error");
    }
}
