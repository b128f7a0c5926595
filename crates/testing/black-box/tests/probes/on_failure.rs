//! `--on-failure`, and the pause with which `cuprobe` does the same.

use crate::kit::*;
use nix::sys::signal::Signal::SIGTERM;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Instant;

/// Prints what the hook is told, and whether the worker still has the driver.
const LOOK: &str =
    r#"echo "HOOK $PROBE_CASE/$PROBE_VERDICT/$(grep -qs libcuda "/proc/$PROBE_WORKER/maps" && echo alive)""#;

fn with_hook(mut command: Command, hook: &str) -> Done {
    command.env("PATH", std::env::var("PATH").unwrap()).args(["--on-failure", hook]).run()
}

fn hook_lines(done: &Done) -> Vec<&str> {
    done.stderr.lines().filter_map(|line| line.strip_prefix("HOOK ")).collect()
}

#[test]
fn it_runs_once_with_the_verdict_and_straight_after_the_diagnosis() {
    for name in simulated_probes() {
        let arguments = if name == "wedge_recover" { "2 0" } else { "--fail-fast" };
        let done = with_hook(faulty(&format!("{name} {arguments} --trace"), "drop-launch"), LOOK);
        let verdict = done.line("VERDICT wrong-data").strip_prefix("VERDICT ").unwrap();
        let case = done.names("CASE .* FAIL").first().copied();
        let case = case.filter(|_| !ports().contains(&name)).unwrap_or("");
        assert_eq!(hook_lines(&done), [format!("{case}/{verdict}/alive")], "{name}");

        let before_the_hook = done.stdout.lines().take_while(|line| !line.starts_with("ON_FAILURE "));
        let last_call = before_the_hook.filter(|line| line.starts_with("TRACE ")).last().unwrap();
        assert!(last_call.ends_with(" diagnosis=yes"), "{name}: {last_call}");
    }
}

#[test]
fn it_sees_the_live_worker_of_an_error_a_hang_and_a_crash() {
    for (fault, verdict) in [
        ("error call=cuLaunchKernel code=719", "driver-error call=cuLaunchKernel code=719"),
        ("hang call=cuLaunchKernel", "hang call=cuLaunchKernel"),
        ("crash call=cuLaunchKernel", "crash call=cuLaunchKernel signal=SIGSEGV"),
    ] {
        let line = "launch_abi --case mixed_widths --case grid_3d --timeout 1";
        let done = with_hook(faulty(line, fault), LOOK);
        assert_eq!(hook_lines(done.verdict(verdict)), [format!("mixed_widths/{verdict}/alive")]);
        done.has_exactly(2, "CASE .* FAIL");
    }
}

#[test]
fn a_worker_that_has_exited_is_not_named() {
    let done = with_hook(faulty("wedge_ab", "exit call=cuLaunchKernel"), r#"echo "HOOK [$PROBE_WORKER]""#);
    assert_eq!(hook_lines(done.verdict("crash call=cuLaunchKernel signal=none")), ["[]"]);
}

#[test]
fn a_search_runs_it_for_its_first_finding() {
    let done = with_hook(faulty("call_sequence --search 600 --fail-fast", "drop-launch"), LOOK);
    let found = done.line("FOUND").splitn(3, ' ').nth(2).unwrap();
    assert_eq!(hook_lines(&done), [format!("/{found}/alive")]);
}

#[test]
fn it_does_not_run_unless_the_driver_has_failed() {
    assert!(hook_lines(with_hook(probe("wedge_ab"), LOOK).verdict("pass")).is_empty());
    assert!(hook_lines(with_hook(probe("wedge_ab --device 9"), LOOK).has("VERDICT no-driver")).is_empty());
    assert!(
        hook_lines(with_hook(test_probe("panic", "", "none"), LOOK).verdict("internal-error")).is_empty()
    );
    with_hook(probe("wedge_ab --no-fork"), LOOK).exits(2);
}

#[test]
fn its_time_is_no_hang_and_its_output_and_status_are_no_verdict() {
    let mut command = faulty("launch_abi --timeout 1", "error call=cuLaunchKernel code=1 once=1");
    command.env("PROBE_HEARTBEAT", "1");
    let done = with_hook(command, "sleep 3; echo STATUS OK; exit 3");
    done.verdict("driver-error call=cuLaunchKernel code=1")
        .lacks("HANG")
        .has("NOTE the --on-failure command failed");
    assert!(done.stdout.split("ON_FAILURE").nth(1).unwrap().contains("\nALIVE\n"), "{}", done.stdout);
}

#[test]
fn a_hang_that_ends_while_the_hook_runs_is_still_its_cases_failure() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = tricky("launch_abi --case mixed_widths --timeout 1", "wait-for-file");
    command.env("FILE", folder.path().join("wake"));
    let done = with_hook(command, r#"touch "$FILE"; sleep 1"#);
    done.verdict("hang call=cuCtxSynchronize").has("CASE mixed_widths FAIL hang").lacks("CASE .* OK");
}

#[test]
fn an_interruption_ends_the_hook_and_the_worker() {
    // A search defers an interruption, to print what it has found.
    for probe in ["wedge_ab", "call_sequence --search 600"] {
        let mut command = faulty(&format!("{probe} --on-failure"), "drop-launch");
        let mut running = command.arg("exec /bin/sleep 600").start();
        let line = running.await_line("ON_FAILURE");
        let worker = probe_core::contract::Failure::from_line(&line).unwrap().worker.unwrap();
        let start = Instant::now();
        // The hook has standard error, so this ends only when it does.
        running.stop(SIGTERM).lacks("STATUS");
        assert!(start.elapsed().as_secs() < 60, "{probe} waited for the hook");
        await_death(worker);
    }
}

#[test]
fn the_variable_pauses_at_each_failure_until_a_line_comes() {
    let mut command = faulty("launch_abi --case mixed_widths --case grid_3d", "drop-launch");
    let mut running = command.env("PROBE_PAUSE_ON_FAILURE", "1").stdin(Stdio::piped()).start();
    for case in ["mixed_widths", "grid_3d"] {
        let line = running.await_line("ON_FAILURE");
        let expected = format!("ON_FAILURE worker={} case={case} verdict=wrong-data", running.worker());
        assert!(line.starts_with(&expected));
        running.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    }
    running.finish().has("STATUS FAIL");

    let mut healthy = probe("context_hold --case device --wait input");
    healthy.env("PROBE_PAUSE_ON_FAILURE", "1").stdin(Stdio::piped()).run().verdict("pass");
}

#[test]
fn a_hook_that_ends_the_worker_costs_no_diagnosis() {
    for line in ["wedge_ab", "launch_abi --case grid_3d"] {
        let done = with_hook(faulty(line, "drop-launch"), "kill -KILL $PROBE_WORKER");
        done.has("DIAG buffer=.* stage=launch").has("VERDICT wrong-data stage=launch");
    }
}
