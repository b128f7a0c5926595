//! There is always a verdict, and never a worker left behind.

use crate::kit::*;
use nix::sys::signal::Signal::{SIGCONT, SIGINT, SIGKILL, SIGPIPE, SIGSTOP, SIGTERM, SIGUSR1};
use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

/// Longer than the one-second timeouts below.
const LONG_PAUSE: Duration = Duration::from_millis(2500);

#[test]
fn a_hang_or_crash_in_any_call_is_pinned_to_it() {
    let healthy = probe("wedge_recover 1 --trace").run();
    std::thread::scope(|scope| {
        for call in healthy.calls().into_iter().collect::<BTreeSet<_>>() {
            scope.spawn(move || {
                let run = |kind| faulty("wedge_recover 1 --timeout 2", &format!("{kind} call={call}")).run();
                run("hang")
                    .verdict(&format!("hang call={call}"))
                    .has(&format!(r"HANG call={call} .* state=S wchan=\S+$"));
                run("crash").verdict(&format!("crash call={call} signal=SIGSEGV")).has("CRASH");
            });
        }
    });
}

#[test]
fn a_driver_that_exits_with_success_is_no_pass() {
    faulty("wedge_ab", "exit call=cuMemcpyDtoH once=4")
        .run()
        .verdict("crash call=cuMemcpyDtoH_v2 signal=none")
        .has("CRASH .* exit=0");
}

#[test]
fn a_query_that_is_never_done_is_a_hang() {
    let done = faulty(
        "stream_order --case stream_query --case event_query --timeout 1",
        "error call=cuStreamQuery code=600",
    )
    .run();
    done.verdict("hang call=cuStreamQuery").has("CASE event_query OK");
}

#[test]
fn a_deliberate_sleep_is_no_hang() {
    faulty("wedge_recover 1 2 --timeout 1", "drop-launch once=1")
        .run()
        .lacks("HANG")
        .has("SUMMARY iters=1 fails=1 heals=1 sleep_s=2");
}

#[test]
fn time_spent_stopped_is_no_hang() {
    for stop_parent_too in [false, true] {
        let mut running = probe("wedge_recover 3000 --timeout 1 --trace").start();
        running.await_line("ITER 0");
        let pids = [Some(running.worker()), stop_parent_too.then(|| running.parent())];
        pids.iter().flatten().for_each(|&pid| signal(pid, SIGSTOP));
        std::thread::sleep(LONG_PAUSE);
        pids.iter().flatten().for_each(|&pid| signal(pid, SIGCONT));
        running.finish().verdict("pass");
    }
}

#[test]
fn time_spent_blocked_on_output_is_no_hang_and_trace_holds_the_worker_back() {
    let running = faulty("wedge_recover 400 --timeout 1 --trace", "hang call=exit").start();
    // More than a pipe holds, so the probe must wait for us.
    std::thread::sleep(LONG_PAUSE);
    let done = running.finish();
    done.has("SUMMARY iters=400 fails=0").verdict("hang call=exit");
    assert!(done.stdout.len() > 1 << 17);
}

#[test]
fn the_last_traced_line_names_the_call_that_never_returned() {
    let mut running = faulty("wedge_ab --trace", "hang call=cuLaunchKernel").start();
    running.await_line("TRACE cuLaunchKernel");
    let done = running.stop(SIGKILL);
    let last_line = done.has(r"RETURN cuInit code=0 us=\d+$").stdout.lines().last().unwrap();
    assert!(last_line.starts_with("TRACE cuLaunchKernel "), "{last_line}");
}

#[test]
fn an_interrupted_probe_leaves_no_worker_and_no_status() {
    for interruption in [SIGINT, SIGTERM, SIGKILL] {
        let mut running = interruptible(&faulty("wedge_ab", "hang call=cuLaunchKernel")).start();
        running.await_line("IMAGE");
        let worker = running.worker();
        signal(running.parent(), interruption);
        let status = running.child.wait().unwrap();
        await_death(worker);
        assert_eq!(status.signal(), Some(interruption as i32));
        assert!(!running.finish().lacks("STATUS").stderr.contains("panick"));
    }
}

#[test]
fn an_ignored_sigint_stays_ignored() {
    let mut running =
        with_signals("--ignore-signal=INT", &probe("context_hold --case device --wait signal")).start();
    running.await_line("READY");
    signal(running.parent(), SIGINT);
    running.stop(SIGUSR1).verdict("pass");
}

#[test]
fn the_crash_of_a_helper_thread_is_not_pinned_to_the_main_threads_call() {
    for (trick, signal) in
        [("helper-crash", "SIGSEGV"), ("deaf-helper-crash", "SIGSEGV"), ("helper-exit", "none")]
    {
        tricky("wedge_ab", trick)
            .run()
            .verdict(&format!("crash call=none signal={signal}"))
            .has("CRASH .* in_flight=cuCtxSynchronize$");
    }
}

#[test]
fn a_closed_pipe_ends_the_probe_even_while_it_prints_nothing() {
    let mut running = faulty("wedge_recover 1 3600", "drop-launch").start();
    running.await_line("ITER 0 SLEEP");
    let worker = running.worker();
    running.stdout = None;
    let done = running.finish();
    await_death(worker);
    assert_eq!(
        (done.status.signal(), done.stderr.as_str()),
        (Some(SIGPIPE as i32), "FAULT drop-launch effect=yes\n")
    );
}

#[test]
fn a_worker_that_outlives_sigkill_holds_up_neither_the_verdict_nor_the_pipes() {
    let mut running = faulty("launch_abi --timeout 2", "hang call=cuLaunchKernel").start();
    running.await_line("IMAGE");
    let worker = running.worker();
    let done = running.finish_with_unkillable(worker);
    done.verdict("hang call=cuLaunchKernel").has(&format!("UNKILLABLE pid={worker} state="));
    done.has("CASE mixed_widths FAIL").has("CASE grid_3d SKIP not run");
}

#[test]
fn the_parent_has_no_libcuda_and_the_worker_no_inherited_descriptor() {
    let inherited = std::fs::File::open(root().join("LICENSE")).unwrap();
    nix::fcntl::fcntl(&inherited, nix::fcntl::FcntlArg::F_SETFD(nix::fcntl::FdFlag::empty())).unwrap();
    let mut running = faulty("wedge_ab", "hang call=cuMemAlloc").start();
    running.await_line("DEVICE");
    let has_libcuda = |pid| std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().contains("libcuda");
    let descriptors = |pid| -> BTreeSet<_> {
        std::fs::read_dir(format!("/proc/{pid}/fd"))
            .unwrap()
            .map(|fd| fd.unwrap().path().read_link().unwrap())
            .collect()
    };
    let (parent, worker) = (running.parent(), running.worker());
    assert!(has_libcuda(worker) && !has_libcuda(parent));
    assert!(descriptors(parent).contains(&root().join("LICENSE")));
    assert!(descriptors(parent).is_disjoint(&descriptors(worker)));
}

#[test]
fn no_fork_gives_the_same_verdicts() {
    probe("context_churn --no-fork").run().verdict("pass").has("CASE ipc OK");
    faulty("wedge_ab --no-fork", "drop-launch from=2").run().verdict("wrong-data stage=launch pattern=stale");
    faulty("context_churn --no-fork --case ipc", "shadow-mapping")
        .run()
        .verdict("wrong-data stage=unknown pattern=untouched");
    assert!(faulty("wedge_ab --no-fork", "exit call=cuInit").run().lacks("CRASH").status.success());
}
