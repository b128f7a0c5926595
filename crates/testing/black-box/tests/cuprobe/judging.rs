//! What counts as a pass, for programs that lie, hang, crash and flood.

use crate::kit::*;
use nix::sys::signal::Signal;

#[test]
fn a_pass_needs_every_sign_to_agree() {
    let cases = [
        ("true", 0, "pass"),
        ("printf 'STATUS OK\\r\\n'", 0, "pass"),
        ("echo 'STEP 0 vadd bad=0/32768'; echo STATUS OK", 0, "pass"),
        ("echo 'my counter bad=3'", 0, "pass"),
        ("exit 2", 1, "failed exit=2"),
        ("echo STATUS OK; exit 1", 1, "failed exit=1"),
        ("printf 'STATUS FAIL'", 1, "failed exit=0"),
        ("echo STATUS FAIL >&2", 1, "failed exit=0"),
        ("echo STATUS OK; echo STATUS FAIL", 1, "failed exit=0"),
        ("echo STATUS FAIL; echo STATUS OK", 1, "failed exit=0"),
        ("echo CASE a FAIL; echo STATUS OK", 1, "failed exit=0"),
        ("echo VERDICT hang call=x; echo STATUS OK", 1, "hang call=x"),
        ("echo 'STEP 1 vsub bad=32636/32768'; echo STATUS OK", 1, "wrong-data"),
        ("echo 'STEP 0 vadd bad=0/32768'", 1, "no-status"),
        ("echo PROBE x version=1 seed=1", 1, "no-status"),
        ("echo STATUS OK; kill -SEGV $$", 1, "crash signal=SIGSEGV"),
        ("echo CUDA_ERROR unknown error at line 9; echo STATUS FAIL; exit 1", 1, "driver-error"),
        (
            "echo CUDA_ERROR no CUDA-capable device is detected at line 9; echo STATUS FAIL; exit 1",
            125,
            "no-driver reason=no-device",
        ),
        (
            "echo CUDA_ERROR PTX JIT compiler library not found at line 9; exit 1",
            125,
            "no-driver reason=no-image",
        ),
        (
            "echo CUDA_ERROR the provided PTX was compiled with an unsupported toolchain. at line 9; exit 1",
            125,
            "no-driver reason=no-image",
        ),
        ("echo SUMMARY iters=0 fails=0; echo STATUS OK", 125, "nothing-checked"),
        ("echo STATUS SKIP", 125, "unsupported"),
        ("echo STATUS SKIP; echo PROBE x version=1 seed=1", 1, "no-status"),
        ("echo STATUS SKIP; echo STATUS BAD", 1, "no-status"),
        ("echo STATUS OK; exit 125", 125, "cannot-test"),
        ("./no-such-program", 125, "not-started"),
    ];
    let bench = Bench::new();
    for (script, exit, signature) in cases {
        let ran = bench.run(&["run", "--json", "r.json", "--", "sh", "-c", script]);
        assert_eq!(bench.json("r.json")["results"][0]["outcomes"][0]["signature"], signature, "{script}");
        ran.exits(exit);
        assert_eq!(ran.stdout.ends_with("STATUS OK\n"), exit == 0, "{script}");
    }
}

#[test]
fn a_failure_counts_whatever_shares_its_line_or_its_output() {
    let cases = [
        ("printf working...; echo STATUS FAIL", 1),
        ("head -c 100000 /dev/zero; echo STATUS FAIL", 1),
        (r"printf '\033[31mSTATUS FAIL\033[0m\n'", 1),
        (r"printf '50%%\rCASE a FAIL\n'", 1),
        ("echo '  STATUS FAIL'", 1),
        ("echo STATUS fail", 1),
        ("echo STATUS BAD", 1),
        ("echo VERDICT pass; echo STATUS OK; echo STEP 1 vsub bad=5/8; echo STATUS OK", 1),
        ("echo VERDICT PASS", 0),
        ("echo STATUS starting; echo STATUS ok", 0),
        ("echo 'as expected, the control said STATUS FAIL'; echo STATUS OK", 0),
    ];
    let bench = Bench::new();
    let is_misjudged = |(script, exit): &(&str, i32)| {
        bench.run(&["run", "--", "sh", "-c", script]).status.code() != Some(*exit)
    };
    assert_eq!(Vec::from_iter(cases.into_iter().filter(is_misjudged)), []);
}

#[test]
fn one_of_our_probes_that_says_nothing_has_failed() {
    let bench = Bench::new();
    bench.script("wedge_ab", "");
    bench.run(&["run"]).exits(1).says("no-status");
}

#[test]
fn a_program_that_is_missing_or_not_executable_is_not_a_success() {
    let bench = Bench::new();
    bench.run(&["run", "--", "no-such-program"]).exits(125).says("not found");
    bench.write("wedge_ab", "#!/bin/sh\n");
    bench.run(&["run"]).exits(125).says("Permission denied");
}

#[test]
fn a_descendant_that_keeps_the_pipe_does_not_hold_up_the_result() {
    let bench = Bench::new();
    bench.script("parent", "sleep 600 & echo $! >pid; echo STATUS OK");
    bench.run(&["run", "./parent"]).exits(0);
    await_death(bench.await_file("pid"));
}

#[test]
fn a_flood_of_output_fits_in_a_fixed_amount_of_memory() {
    let bench = Bench::new();
    // The script reads the peak memory of its parent, which is cuprobe.
    bench.script(
        "flood",
        "head -c 200000000 /dev/zero; head -c 3000000 /dev/urandom; echo
        seq -f 'DIAG %0200g' 300000; grep VmHWM /proc/$PPID/status >peak; echo STATUS FAIL",
    );
    let ran = bench.run(&["run", "--timeout", "600", "--json", "r.json", "./flood"]);
    ran.exits(1).says("failed exit=0");
    let peak_kib: u32 = bench.read("peak").split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(peak_kib < 30_000, "{peak_kib} KiB");
    assert!(ran.stdout.len() < 50_000 && bench.read("r.json").len() < 50_000);
}

#[test]
fn a_stopped_cuprobe_leaves_no_probe_and_no_status_ok() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL] {
        let bench = Bench::with_probe("victory_atomics", PASS);
        bench.probe("wedge_ab", "echo $$ >pid; exec sleep 600");
        let cuprobe = bench.start(&["run"]);
        let pid = bench.await_file("pid");
        assert_eq!(cuprobe.stop(signal).omits("STATUS OK").status.code(), None);
        await_death(&pid);
    }
}

#[test]
fn it_works_when_started_with_sigchld_ignored() {
    let bench = Bench::new();
    let ran = bench.command_of("env").args(["--ignore-signal=CHLD", "./cuprobe", "run", "--", "false"]).run();
    ran.exits(1).says("failed exit=1");
}

#[test]
fn a_lack_of_threads_is_a_message() {
    // A limit on processes does not bind root. No thread can have a stack of this size either.
    let ran =
        Bench::new().command(&["run", "--", "true"]).env("RUST_MIN_STACK", (1u64 << 60).to_string()).run();
    ran.exits(125).says("cannot start a thread").omits("panicked").ends("STATUS FAIL");
}

#[test]
fn a_closed_terminal_leaves_no_child_of_a_wrapper() {
    let bench = Bench::new();
    bench.script("wrapper", "sleep 600 & echo $! >child; wait");
    let mut with_default_signals = bench.command_of("env");
    with_default_signals.args(["--default-signal=HUP", "./cuprobe", "run", "./wrapper"]);
    let cuprobe = with_default_signals.start();
    let child = bench.await_file("child");
    cuprobe.stop(Signal::SIGHUP).omits("STATUS OK");
    await_death(&child);
}
