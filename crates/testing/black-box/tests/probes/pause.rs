//! `context_hold`.

use crate::kit::*;
use nix::sys::signal::Signal::SIGUSR1;
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

/// Starts the probe, and lets it sit at READY for longer than its timeout.
fn paused(wait: &str) -> Running {
    let mut running = probe(&format!("context_hold --timeout 1 --wait {wait}")).stdin(Stdio::piped()).start();
    let ready = running.await_line("READY");
    assert_eq!(ready, format!("READY pid={} worker={}\n", running.parent(), running.worker()));
    std::thread::sleep(Duration::from_secs(2));
    assert!(running.child.try_wait().unwrap().is_none());
    running
}

#[test]
fn a_signal_to_either_process_ends_the_pause() {
    for pick in [Running::parent, Running::worker] {
        let running = paused("signal");
        signal(pick(&running), SIGUSR1);
        running.finish().verdict("pass").has_exactly(8, "CASE .* OK");
    }
}

#[test]
fn so_does_one_that_was_blocked_by_whatever_started_the_probe() {
    for pick in [Running::parent, Running::worker] {
        let mut running =
            with_signals("--block-signal=USR1", &probe("context_hold --case device --wait signal")).start();
        running.await_line("READY");
        signal(pick(&running), SIGUSR1);
        await_death(running.parent());
        running.finish().verdict("pass");
    }
}

#[test]
fn a_line_of_input_ends_the_pause() {
    let mut running = paused("input");
    writeln!(running.child.stdin.as_mut().unwrap(), "go").unwrap();
    running.finish().verdict("pass");
}

#[test]
fn the_first_call_after_the_pause_is_a_launch() {
    for flags in ["", "--case managed", "--case vmm"] {
        let done = probe(&format!("context_hold --wait 0 --trace {flags}")).run();
        assert!(done.verdict("pass").stdout.contains("\nRESUMED\nTRACE cuLaunchKernel "), "{flags}");
    }
}

#[test]
fn a_crash_while_filling_costs_only_that_case() {
    let done = faulty("context_hold --wait 0", "crash call=cuMemAllocManaged").run();
    done.has("CASE managed FAIL").has_exactly(7, "CASE .* OK").has_exactly(1, "READY");
}

#[test]
fn after_a_crash_only_the_default_pause_is_repeated() {
    let run = |flags| faulty(&format!("context_hold {flags}"), "crash call=cuStreamSynchronize").run();
    run("").has("CASE first_launch FAIL").has_exactly(7, "CASE .* OK");
    run("--wait input").has("CASE first_launch FAIL").has_exactly(7, "CASE .* SKIP .* lost");
}
