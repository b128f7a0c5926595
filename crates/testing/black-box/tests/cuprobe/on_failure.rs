//! `run --on-failure`, here and with the probes in a guest.

use super::sshd::faulty_guest;
use crate::kit::*;

/// Adds a line to `hook`: what it is told, where it runs, and whether the worker still has the driver.
const LOOK: &str = r#"alive=$(grep -qs libcuda "/proc/$PROBE_WORKER/maps" && echo alive)
    echo "$PROBE_NAME/$PROBE_CASE: $PROBE_VERDICT: ${SSH_CONNECTION:+in the guest}$alive" >>hook"#;
const REFUSED: &str = "error call=cuLaunchKernel code=1";

#[test]
fn it_runs_once_and_its_time_is_no_hang() {
    let bench = Bench::new();
    let hook = format!("sleep 7; {LOOK}; echo STATUS OK");
    let run = ["run", "launch_abi/grid_3d", "wedge_ab", "--timeout=1", "--on-failure", &hook];
    let ran = bench.faulty(&run, REFUSED).run();
    ran.exits(1).ends("STATUS FAIL").says("RUN ok=0 failed=2").omits("hang");
    assert!(!ran.stdout.contains("STATUS OK"), "{}", ran.stdout);
    assert_eq!(bench.read("hook"), "launch_abi/grid_3d: driver-error call=cuLaunchKernel code=1: alive\n");
}

#[test]
fn it_runs_on_this_side_while_the_worker_in_the_guest_is_held() {
    let Some(bench) = faulty_guest("hang call=cuLaunchKernel") else { return };
    let mut run = bench.command_of(dist("cuprobe"));
    run.env_remove("SSH_CONNECTION");
    run.args(["run", "wedge_ab", "--ssh=guest", "--timeout=1", "--guest-timeout=4"]);
    let ran = run.args(["--on-failure", &format!("sleep 7; {LOOK}")]).run();
    ran.exits(1)
        .says("wedge_ab: hang call=cuLaunchKernel")
        .says("syscall=futex")
        .omits("deadline")
        .omits("lost");
    assert_eq!(bench.read("hook"), "wedge_ab/: hang call=cuLaunchKernel: alive\n");
}

#[test]
fn it_passes_over_known_failures() {
    let bench = Bench::new();
    bench.write("known", "launch_abi/mixed_widths fail driver-error\nlaunch_abi/grid_3d fail hang\n");
    let run =
        ["run", "launch_abi/mixed_widths", "launch_abi/grid_3d", "--expect=known", "--on-failure", LOOK];
    bench.faulty(&run, REFUSED).run().exits(1);
    assert_eq!(bench.read("hook"), "launch_abi/grid_3d: driver-error call=cuLaunchKernel code=1: alive\n");
}

#[test]
fn for_another_program_it_runs_afterwards_and_only_for_a_failure() {
    let bench = Bench::new();
    bench.run(&["run", "--on-failure", LOOK, "--", "cat"]).exits(0);
    bench.run(&["run", "--on-failure", LOOK, "--", "sh", "-c", "exit 125"]).exits(125);
    assert_eq!(bench.read("hook"), "");
    let hook = format!("{LOOK}; exit 4");
    bench.run(&["run", "--on-failure", &hook, "--", "false"]).exits(1).says("--on-failure failed");
    assert_eq!(bench.read("hook"), "false/: failed exit=1: \n");
}

#[test]
fn what_a_probe_prints_stays_text() {
    let bench = Bench::new();
    bench.write("verdict", format!("VERDICT {AWKWARD}\n"));
    bench.probe("wedge_ab", "cat verdict; exit 1");
    bench.run(&["run", "--on-failure", LOOK]).exits(1);
    assert!(bench.read("hook").contains("$(touch pwned)") && !bench.path("pwned").exists());
}
