//! Named cases: choosing them, skipping them, and going on after one fails.

use crate::kit::*;
use nix::sys::signal::Signal;

#[test]
fn list_names_the_cases_that_run_and_case_chooses_among_them() {
    let listed = probe("launch_abi --list").env_clear().run();
    assert_eq!(probe("launch_abi").run().names(r"CASE \w+ OK"), listed.stdout.lines().collect::<Vec<_>>());
    let chosen = probe("launch_abi --case=grid_3d --case mixed_widths --case grid_3d").run();
    assert_eq!(chosen.names(r"CASE \w+ "), ["mixed_widths", "grid_3d"]);
}

#[test]
fn an_error_a_hang_or_a_crash_hides_no_later_case() {
    for (fault, verdict) in [
        ("error call=cuMemsetD16 code=1", "driver-error call=cuMemsetD16_v2 code=1"),
        ("error call=cuMemsetD16 code=700", "driver-error call=cuMemsetD16_v2 code=700"),
        ("hang call=cuMemsetD16", "hang call=cuMemsetD16_v2"),
        ("crash call=cuMemsetD16", "crash call=cuMemsetD16_v2 signal=SIGSEGV"),
    ] {
        let done = faulty("device_memory --size 1M --timeout 2 --trace", fault).run();
        done.verdict(verdict).has(&format!("CASE memset_16 FAIL {verdict}$"));
        done.has_exactly(10, r"CASE \w+ OK").has_exactly(1, "DEVICE").has_exactly(2, "TRACE cuInit");
    }
}

#[test]
fn after_a_sticky_error_the_worker_makes_no_further_call() {
    for code in [214, 220, 226, 700, 721, 810, 911] {
        // These cases share their worker, so only the code can make the next one start afresh.
        let line = "context_hold --wait 0 --case pool --case vmm --trace";
        let done = faulty(line, &format!("error call=cuMemAllocAsync code={code}")).run();
        done.has("CASE vmm OK").has_exactly(3, "TRACE (cuInit|cuDevicePrimaryCtxRelease)");
    }
    let done = faulty("context_hold --wait 0 --trace", "error call=cuMemAllocAsync code=1").run();
    done.has_exactly(7, "CASE .* OK").has_exactly(1, "TRACE cuInit");
}

#[test]
fn a_lost_connection_is_one_failure_and_hides_none_in_the_teardown() {
    let lost = "driver-error call=cuMemsetD16_v2 code=46";
    let done = faulty("device_memory --size 1M", "disconnect call=cuMemsetD16").run();
    done.verdict(lost).has_exactly(1, r"CASE \w+ FAIL").lacks("OUTSIDE_CASES|ALSO_FAILED");

    // The same code is no sign of that while other calls work. Nor is a connection that the teardown ends.
    for second in ["error call=cuLibraryUnload code=46", "disconnect call=cuLibraryUnload"] {
        let fault = format!("error call=cuMemsetD16 code=46; {second}");
        let done = faulty("device_memory --case memset_16", &fault).run();
        done.verdict(lost).has("OUTSIDE_CASES driver-error call=cuLibraryUnload code=46$");
    }
}

#[test]
fn describe_adds_a_claim_to_each_name_that_list_prints() {
    for name in all_probes() {
        let [listed, described] =
            ["--list", "--describe"].map(|flag| probe(&format!("{name} {flag}")).env_clear().run());
        assert_eq!(described.status.code(), Some(if ports().contains(&name) { 2 } else { 0 }));
        let claimed: Vec<_> = described
            .lines(r"[\w.]+  +\S+ \S+ \S+")
            .iter()
            .map(|line| line.split(' ').next().unwrap())
            .collect();
        assert_eq!(claimed, listed.stdout.lines().collect::<Vec<_>>());
    }
}

#[test]
fn fail_fast_lists_the_rest_as_not_run() {
    for fault in ["flat-launch", "crash call=cuLaunchKernel once=4"] {
        let done = faulty("launch_abi --fail-fast", fault).run();
        done.has_exactly(3, r"CASE \w+ OK").has_exactly(6, r"CASE \w+ SKIP not run");
        assert_eq!(done.names(r"CASE \w+ FAIL"), ["grid_3d"]);
    }
}

#[test]
fn what_is_not_advertised_is_skipped_and_the_rest_still_runs() {
    let guest = "without=83 without=89 without=99 without=102 without=115 without=125";
    for (name, skipped) in [
        (
            "virtual_memory",
            "release_after_map kernel_across_blocks copy_across_blocks two_addresses retain_handle export \
          host_location own_pool pool_usage pool_threshold pool_trim pool_trim_releases",
        ),
        (
            "driver_answers",
            "pointer_registered pointer_managed pointers_registered pointers_managed release_returns_memory \
          register_twice unregister_unknown",
        ),
        ("device_memory", "vmm_remap vmm_in_thread pool"),
        ("context_churn", "ipc"),
        ("context_hold --wait 0", "pool vmm registered managed"),
    ] {
        let verdict = if name == "virtual_memory" { "unsupported" } else { "pass" };
        let done = probe(name).run_on(guest);
        let names = done.verdict(verdict).names(r"CASE \w+ SKIP the device does not advertise [A-Z_]+$");
        assert_eq!(names.join(" "), skipped);
    }
    let done = probe("host_memory").run_on(guest);
    assert_eq!(done.verdict("pass").lines("CASE .* SKIP"), done.lines(r"CASE \w*(registered|managed)"));
    probe("host_memory --case managed").run_on(guest).verdict("unsupported");
    assert_eq!(
        probe("context_churn").run_on("exclusive").verdict("pass").names(r"CASE \w+ SKIP COMPUTE_MODE is 3"),
        [
            "two_contexts",
            "ipc",
            "flags_before_retain",
            "library_before_context",
            "push_pop",
            "peer_copy",
            "peer_copy_async"
        ]
    );
}

#[test]
fn a_missing_jit_or_newer_symbol_is_skipped_by_name() {
    let done = probe("module_load").run_on("no-jit");
    assert_eq!(done.verdict("pass").names(r"CASE \w+ SKIP .*libnvidia-ptxjitcompiler"), ["ptx"]);
    done.has_exactly(done.lines("CASE").len() - 1, r"CASE \w+ OK");
    for (name, symbol, case) in [
        ("device_memory", "cuMemAllocAsync", "pool"),
        ("module_load", "cuGetProcAddress", "entry_points_in_thread"),
        ("context_churn", "cuIpcOpenMemHandle", "ipc"),
    ] {
        faulty(name, &format!("missing call={symbol}"))
            .run()
            .verdict("pass")
            .has(&format!("CASE {case} SKIP .* {symbol}(_v2)?$"));
    }
}

#[test]
fn the_sweep_names_the_first_aliased_offset() {
    faulty("device_memory --case sweep --size 16M", "alias-memory")
        .run()
        .has("SWEEP first_wrong_offset=0 belongs_at=8388608$");
    faulty("device_memory --case sweep --size 1%", "short-launch")
        .run()
        .has(r"SWEEP first_wrong_offset=429\d{5}( |$)");
    probe("device_memory --case past_4g --size 5G").run().verdict("pass");
}

#[test]
fn a_size_that_does_not_fit_is_never_ok() {
    probe("device_memory --size 500G")
        .run()
        .verdict("unsupported")
        .has("CASE sweep SKIP --size 536870912000 is more than 95%");
}

#[test]
fn a_missing_symbol_that_every_driver_has_is_a_failure() {
    for (name, symbol) in
        [("stream_order --case event_wait", "cuStreamWaitEvent"), ("streams_events_probe", "cuMemHostAlloc")]
    {
        faulty(name, &format!("missing call={symbol}"))
            .run()
            .verdict(&format!("driver-error call={symbol} code=500"));
    }
}

#[test]
fn success_without_memory_is_blamed_on_the_call() {
    let done = faulty("host_memory --case pinned", "skip call=cuMemHostAlloc").run();
    done.verdict("driver-error call=cuMemHostAlloc code=0")
        .has("CUDA_ERROR cuMemHostAlloc returned success but no memory");
}

#[test]
fn a_ports_extra_cases_can_be_listed_and_omitted() {
    assert_eq!(probe("streams_events_probe --list-extras").run().stdout, "held_wait_1\nheld_wait_2\n");
    assert_eq!(probe("wedge_ab --list-extras").run().stdout, "");
    let done = probe("streams_events_probe --omit held_wait_1").run();
    assert_eq!(
        done.verdict("pass").lines("OUTSIDE_CASES|CASE"),
        ["OUTSIDE_CASES pass", "CASE held_wait_2 OK"]
    );
    probe("streams_events_probe --omit typo").run().exits(2);
}

#[test]
fn after_a_failed_case_a_port_goes_on_and_prints_the_originals_lines_once() {
    for fault in ["crash call=cuEventQuery", "error call=cuEventQuery code=999"] {
        let done = faulty("streams_events_probe", fault).run();
        assert_eq!(done.names(r"CASE \w+ FAIL"), ["held_wait_1", "held_wait_2"]);
        done.has_exactly(5, "DRIVER|STREAMS3|TIMING|DPTRS|OUTSIDE_CASES");
    }
}

#[test]
fn hangs_can_be_limited() {
    let run = |limit| {
        let line = "launch_abi --timeout 1 --case grid_3d --case warp_shuffle --case vector_loads";
        faulty(line, "hang call=cuLaunchKernel").env("PROBE_MAX_HANGS", limit).run()
    };
    assert_eq!(run("2").names(r"CASE \w+ SKIP not run"), ["vector_loads"]);
    run("0").exits(2);
}

#[test]
fn there_is_a_heartbeat_only_if_it_is_asked_for() {
    let line = "context_hold --case device --wait signal";
    let mut running = probe(line).env("PROBE_HEARTBEAT", "1").start();
    running.await_line("READY");
    running.await_line("ALIVE");
    running.stop(Signal::SIGUSR1).verdict("pass");
    probe("context_hold --case device --wait 3").run().verdict("pass").lacks("ALIVE");
}
