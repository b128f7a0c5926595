//! `call_sequence --script`: what it runs, what it says of a failure, and what it refuses.

use crate::kit::*;
use std::fs::File;

fn example(name: &str) -> String {
    format!("call_sequence --script {}", root().join(format!("examples/{name}.steps")).display())
}

#[test]
fn every_example_passes_on_a_sound_driver() {
    let entries = root().join("examples").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let examples: Vec<_> = entries.filter(|path| path.is_file()).collect();
    assert!(examples.len() >= 7);
    for file in examples {
        probe("call_sequence --script").arg(file).run().verdict("pass").lacks("NOTE");
    }
}

#[test]
fn the_wedge_examples_tell_the_triggers_apart() {
    const WEDGE: &str = "wrong-data stage=launch pattern=stale";
    faulty(&example("wedge"), "drop-launch from=30")
        .run()
        .verdict(WEDGE)
        .has("FAILED_STEP line=20 read result");
    let two_kernels = |fault| faulty(&example("wedge-two-kernels"), fault).run();
    two_kernels("drop-launch from=2").verdict(WEDGE).has("DIAG .* exp_line=11 got_line=7");
    two_kernels("drop-reused-launch").verdict(WEDGE).has("DIAG .* exp_line=15 got_line=11");
    faulty(&example("wedge-idle-gap"), "drop-launch idle_ms=900").run().verdict(WEDGE);
    faulty(&example("wedge-fresh-start"), "drop-launch once=4").run().verdict(WEDGE).has("DIAG buffer=d ");
}

#[test]
fn the_early_upload_gets_a_hint_that_the_real_driver_does_it_too() {
    let done = faulty(&example("early-upload"), "eager-upload").run();
    done.verdict("wrong-data stage=ordering pattern=stale").has("HINT line 11 is a small async upload");
}

#[test]
fn a_script_makes_the_calls_of_its_steps_and_no_others_between_them() {
    let steps = "pinned h 4K; device d 4K; stream s; event e; upload h to d in s; launch bump d in s; \
                 memset32 d+16 bytes=16 in s; record e in s; wait e; memcpy d to h; read h";
    let done = run_script(steps, "--trace", "none");
    let calls = done.verdict("pass").calls().join(" ");
    let expected = "cuEventCreate cuMemcpyHtoDAsync_v2 cuLaunchKernel cuMemsetD32Async cuEventRecord \
                    cuStreamWaitEvent cuMemcpy cuCtxSynchronize";
    assert!(calls.contains(expected), "{calls}");
}

#[test]
fn what_no_step_reads_is_checked_at_the_end_with_its_guard_zone() {
    let lost = run_script("device d 4K; launch bump d", "", "drop-launch");
    lost.verdict("wrong-data stage=launch pattern=stale")
        .has(r"FAILED_STEP line=3 \(the checks at the end\)");
    let overrun = run_script("pageable h 1001; device d 1001; upload h to d", "", "overrun-upload");
    overrun.has("DIAG buffer=d .* first=100[12] ").has("STATUS FAIL");
    let freed = run_script("device d 4K; memset d; sync; free d", "", "lose-memset");
    freed.verdict("wrong-data stage=memset pattern=stale").has("FAILED_STEP line=4 free d");
    run_script("device d 4K; delay 1ms", "", "drop-launch").has(r"DIAG buffer=\(delays\) stage=launch");
    run_script("scope {; delay 1ms; }; sync", "", "drop-launch").has("FAILED_STEP line=3 }");
}

#[test]
fn a_result_that_nothing_can_check_gets_a_note() {
    let done = run_script("device d 4K; launch bump d; memset d", "", "none");
    done.verdict("pass").has("NOTE .* line 2 was lost, since its result is overwritten");
    let round_trip = "pageable h 4K; device d 4K; upload h to d; download d to h; read h";
    run_script(round_trip, "", "none").has("NOTE .* line 4 was lost, since it writes what is there already");
    let mended = round_trip.replace("download", "write h; download");
    run_script(&mended, "", "lose-readback once=2").has("STATUS FAIL").lacks("NOTE");
}

#[test]
fn replays_that_cancel_out_are_refused() {
    let replays = |count| {
        let steps = format!(
            "device d 4K; stream s; capture g in s {{; launch bump d in s; }}; repeat {count} {{; replay g; }}"
        );
        run_script(&steps, "", "skip call=cuGraphLaunch")
    };
    replays(256).refuses("line 7: that many bumps");
    replays(1024).refuses("line 7: that many bumps");
    replays(257).has("STATUS FAIL");
}

#[test]
fn a_script_at_the_limits_is_accepted() {
    for steps in [
        "delay 1us; repeat 1000 {; device a 4; }",
        "delay 1us; repeat 4 {; device a 256M; }",
        "delay 1us; sync",
    ] {
        run_script(steps, "--emit-script", "none").exits(0);
    }
    let short_waits = "device a 4; stream s; stream t non-blocking; memset a in t; repeat 12 {; delay 100ms in s; sync s; }";
    run_script(short_waits, "--timeout 2", "none").verdict("pass");
}

#[test]
fn errors_hangs_and_crashes_get_their_verdicts() {
    let steps = "device d 4K; stream s; launch bump d in s; query s";
    let under = |fault| run_script(steps, "--timeout 1", fault);
    under("error call=cuLaunchKernel code=719")
        .verdict("driver-error call=cuLaunchKernel code=719")
        .has("FAILED_STEP line=3 launch bump d in s");
    under("error call=cuStreamQuery code=600").verdict("hang call=cuStreamQuery");
    under("hang call=cuLaunchKernel").verdict("hang call=cuLaunchKernel");
    under("crash call=cuLaunchKernel").verdict("crash call=cuLaunchKernel signal=SIGSEGV");
    run_script("device d 4K; sleep 2s", "--timeout 1", "none").verdict("pass");
}

#[test]
fn a_script_that_needs_what_the_driver_lacks_is_skipped_with_the_reason() {
    let done = run_script("pinned h 4K; callback bump h", "", "missing call=cuLaunchHostFunc");
    done.verdict("unsupported").has("NOTE the script cannot run here: .*cuLaunchHostFunc");
}

#[test]
fn a_flawed_script_is_refused_with_its_line_before_anything_runs() {
    let nested = "scope {; ".repeat(9);
    let long = "sync; ".repeat(10_001);
    let huge = format!("#{}", "-".repeat(1 << 20));
    for (steps, complaint) in [
        ("device d 4K; pinned h 4K; download d to h in null; read h", "line 4: a race with line 3,"),
        ("device d 4K; lanch bump d", "line 2: `lanch` is not a step"),
        ("device d 4K; launch bump e", "line 2: `e` has not been declared"),
        ("device d 4K; launch bump d byts=4", "line 2: did not expect `byts=4`"),
        ("device d 4K; free d; launch bump d", "line 3: `d` is used after line 2 released it"),
        ("scope {; device d 4K; }; launch bump d", "line 4: `d` is used after line 3 released it"),
        ("device d 4K; context {; launch bump d; }", "line 3: `d` belongs to another context"),
        ("device d 4K; device d 8K", "line 2: `d` was declared in line 1"),
        ("device d 4K; read d", "line 2: `read` cannot read `d`, which is device memory"),
        ("device d 4K; memset d+4000 bytes=97", "line 2: this reaches past the end of `d`"),
        ("device d 4K; repeat 2 {; sync", "line 2: this block has no `}`"),
        ("device d 4K; }", "line 2: this `}` closes no block"),
        ("# nothing", "checks nothing"),
        ("pageable h 4K; write h; read h; sync", "checks nothing"),
        (
            "pinned h 4K; repeat 2 {; write h; callback bump h; }",
            "line 3: a race with line 4 in an earlier pass",
        ),
        ("device d 1.5M", "line 1: expected bytes"),
        ("device d 257M", "line 1: expected bytes, such as 100, 4K or 2M, up to the limit of 256M"),
        ("repeat 5 {; device d 256M; }", "line 2: the limit is 1024M in all buffers"),
        ("device d 4K; repeat 1000 {; event e; }", "line 3: the limit is 1000 buffers, streams"),
        ("device d 4K; repeat 4000000000 {; repeat 9 {; }; }", "the limit is 100000 steps"),
        ("device d 4K; delay 3s", "line 2: expected a time"),
        ("device d 4K; launch bump d grid=1 block=1025", "line 2: a block has at most 1024 threads"),
        (
            "device d 4K; repeat 20 {; delay 2s; }",
            "line 3: the delays up to here make one wait last up to 40000 ms",
        ),
        (&nested, "line 9: the limit is 8 blocks"),
        (&long, "line 10001: the limit is 10000 lines"),
        (&huge, "line 1: the limit for a script is 1048576 bytes"),
    ] {
        run_script(steps, "", "crash call=dlopen").refuses(complaint);
    }
}

#[test]
fn a_script_reads_the_same_however_it_was_saved() {
    let clean = "device d 4K\nrepeat 2 {\n    launch bump d\n}\n";
    let read =
        |bytes: &[u8]| probe("call_sequence --emit-script --script").arg(file_with(bytes).path()).run();
    for text in [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\u{feff}{clean}"),
        clean.replace(' ', "\t"),
        clean.replace(' ', "\u{a0}"),
        clean.replace('\n', " # a comment; with } and é\n"),
        clean.replace('\n', "// another\n"),
        clean.replace("4K", "4096").replace(" {", "{").trim_end().into(),
    ] {
        assert_eq!(read(text.as_bytes()).stdout, clean, "{text:?}");
    }
    assert_eq!(read(b"device d 4K # caf\xe9\n").stdout, "device d 4K\n");
    let utf_16: Vec<_> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    read(&utf_16).refuses("save the file as UTF-8");

    let input = File::open(file_with(clean).path()).unwrap();
    probe("call_sequence --script -").stdin(input).run().verdict("pass");
}

#[test]
fn flags_that_do_not_go_together_are_refused() {
    for (flags, complaint) in [
        ("--script nowhere.steps", "cannot read nowhere.steps"),
        ("--script /dev/zero", "the limit for a script is"),
        ("--search 1 --case reload", "--case and --search do not go together"),
        ("--search 1 --emit-c", "do not go together"),
        ("--search 0", "expected seconds, above 0"),
        ("--search 1 --no-fork", "need fresh processes"),
        ("--search 1 --save /dev/null/findings", "cannot make the folder"),
        ("--save findings", "are for --search and --shrink"),
        ("--emit-c", "needs --script FILE, or one --case NAME"),
        ("--shrink --case reload --case two_grids", "needs --script FILE, or one --case NAME"),
    ] {
        probe(&format!("call_sequence {flags}")).run().refuses(complaint);
    }
}
