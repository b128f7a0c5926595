//! Nothing is waited for without a deadline, and nothing that is alive is taken for hung.

use crate::kit::*;
use nix::sys::signal::Signal;
use std::time::Duration;

#[test]
fn another_program_is_killed_at_the_deadline_with_its_children() {
    let bench = Bench::new();
    bench.script("slow", "sleep 600 & echo $! >pid; echo STATUS OK; wait");
    bench.run(&["run", "--timeout=1", "./slow"]).exits(1).says("slow: hang").says("--timeout 1 -- ./slow");
    await_death(bench.await_file("pid"));
}

#[test]
fn a_probe_times_itself_until_its_status_line() {
    let bench = Bench::with_probe("wedge_ab", &format!("sleep 2; {PASS}"));
    bench.run(&["run", "--timeout", "1"]).exits(0);
    bench.probe("wedge_ab", "echo STATUS OK; sleep 600");
    bench.run(&["run", "--timeout", "1"]).exits(1).says("hang");
}

#[test]
fn endless_output_still_meets_the_deadline() {
    Bench::new().run(&["run", "--timeout", "0.5", "--", "yes"]).exits(1).says("hang");
}

#[test]
fn a_probe_that_cannot_time_itself_is_a_hang() {
    let args = ["run", "--timeout=1", "--", "wedge_ab", "--no-fork"];
    Bench::new().faulty(&args, "hang call=cuLaunchKernel").run().exits(1).says("wedge_ab: hang");
}

#[test]
fn a_script_that_hides_the_end_of_its_probe_is_a_hang() {
    let bench = Bench::new();
    for hidden in ["STATUS", "STATUS|VERDICT"] {
        let script = format!("'{}' | grep -Ev '{hidden}'; sleep 600", dist("wedge_ab").display());
        bench.simulated(&["run", "--timeout=1", "--", "sh", "-c", &script]).run().exits(1).says("sh: hang");
    }
}

#[test]
fn a_probe_without_a_heartbeat_has_a_deadline_too() {
    let bench = Bench::with_probe("wedge_ab", "sleep 600");
    bench.run(&["run", "--timeout=0.3"]).exits(1).says("wedge_ab: hang");
}

#[test]
fn a_probe_may_be_quiet_for_far_longer_than_the_timeout() {
    let bench = Bench::new();
    let pause = ["run", "--timeout=2", "--", "context_hold", "--case=device", "--wait=9"];
    let started = [None, Some("--no-fork")].map(|flag| bench.simulated(&pause).args(flag).start());
    for child in started {
        child.finish().exits(0);
    }
}

#[test]
fn time_for_which_cuprobe_was_stopped_does_not_count() {
    let bench = Bench::new();
    // More than a pipe holds, so that the program cannot end while cuprobe is stopped.
    let script = "echo >started; while [ ! -e go ]; do sleep 0.01; done; seq 100000";
    let cuprobe = bench.start(&["run", "--timeout=3", "--", "sh", "-c", script]);
    bench.await_file("started");
    signal(cuprobe.parent(), Signal::SIGSTOP);
    bench.write("go", "");
    std::thread::sleep(Duration::from_secs(4));
    cuprobe.stop(Signal::SIGCONT).exits(0);
}
