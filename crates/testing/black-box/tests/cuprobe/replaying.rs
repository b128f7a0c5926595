//! `trace_replay` under the fault driver: its verdicts, the call that it blames, and shrinking.

use super::recording::{replay, with_recording};
use crate::kit::*;
use nix::sys::signal::Signal;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;

fn number_in(line: &str, key: &str) -> usize {
    line.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('=')?.parse().ok()).unwrap()
}

#[test]
fn it_makes_the_recorded_calls_and_adds_no_wait() {
    let bench = with_recording("./recorded chain 2");
    let done = replay(&bench, "rec --trace", "").run();
    let calls = done.verdict("pass").has("DEVICE Simulated GPU").calls();
    let from_the_context: Vec<_> =
        calls.into_iter().skip_while(|call| *call != "cuDevicePrimaryCtxRetain").collect();
    assert_eq!(
        from_the_context.join(" "),
        "cuDevicePrimaryCtxRetain cuCtxSetCurrent cuModuleLoad cuModuleGetFunction cuModuleGetFunction cuModuleGetFunction \
         cuDeviceGet cuDeviceTotalMem_v2 cuMemAlloc_v2 cuMemcpyHtoD_v2 cuMemAlloc_v2 cuLaunchKernel cuLaunchKernel cuMemsetD8_v2 \
         cuMemcpyDtoD_v2 cuLaunchKernel cuMemcpyDtoH_v2 cuDevicePrimaryCtxRelease_v2 exit"
    );
}

#[test]
fn wrong_data_is_traced_to_its_call_with_its_stage_and_pattern() {
    let bench = with_recording("./recorded chain 9");
    for launch in 1..=9 {
        let done = replay(&bench, "rec", &format!("drop-launch once={launch}")).run();
        done.verdict("wrong-data stage=launch pattern=stale").has("MISMATCH call=25 ").lacks("ALSO_FAILED");
        done.has(&format!(
            "DIAG call={} symbol=cuLaunchKernel kernel=bump stage=launch pattern=stale ",
            12 + launch
        ));
    }
    for (fault, blamed) in [
        ("truncate-upload", "call=11 symbol=cuMemcpyHtoD_v2 stage=upload pattern=partial"),
        ("lose-memset", "call=22 symbol=cuMemsetD8_v2 stage=memset pattern=untouched"),
        ("lose-copy", "call=23 symbol=cuMemcpyDtoD_v2 stage=copy pattern=stale"),
        ("zero-readback", "symbol=cuMemcpyDtoH_v2 stage=readback pattern=zeros"),
    ] {
        replay(&bench, "rec", fault).run().exits(1).has(&format!("DIAG {blamed} "));
    }
}

#[test]
fn faults_in_each_kind_of_work_are_caught() {
    let bench = with_recording("./recorded everything");
    for (fault, verdict) in [
        ("lose-readback only=async", "wrong-data stage=readback pattern=untouched"),
        ("lose-upload only=second-thread", "wrong-data stage=upload "),
        ("double-graph", "wrong-data stage=launch "),
        ("skip call=cuMemcpy2DUnaligned", "wrong-data stage=upload "),
        ("drop-launch kernel=mix once=3", "wrong-data stage=launch "),
        ("skip call=cuLaunchHostFunc", "hang call=cuLaunchHostFunc"),
        ("skip call=cuStreamCreate", "driver-error call=cuStreamCreate code=0"),
        ("error call=cuTensorMapEncodeTiled code=801", "driver-error call=cuTensorMapEncodeTiled code=801"),
        ("missing call=cuMemMap", "driver-error call=cuMemMap code=500"),
        (
            "skip call=cuPointerGetAttribute once=1",
            "wrong-error call=cuPointerGetAttribute expected=1 code=0",
        ),
        ("skip call=cuPointerGetAttribute once=2", "wrong-value name=cuPointerGetAttribute.type"),
    ] {
        replay(&bench, "rec --timeout 2", fault).run().exits(1).has(&format!("VERDICT {verdict}"));
    }
    // A wrong answer hides no later failure.
    let done = replay(&bench, "rec", "drop-launch; skip call=cuPointerGetAttribute").run();
    done.has("VERDICT wrong-error ").has("ALSO_FAILED wrong-data stage=launch");
}

#[test]
fn a_hang_a_crash_and_a_fault_of_the_gpu_name_their_call() {
    let bench = with_recording("./recorded chain 3");
    let step = "FAILED_STEP call=14 symbol=cuLaunchKernel kernel=bump";
    replay(&bench, "rec --timeout 1", "hang call=cuLaunchKernel once=2")
        .run()
        .verdict("hang call=cuLaunchKernel")
        .has(step);
    replay(&bench, "rec", "crash call=cuLaunchKernel once=2")
        .run()
        .has("VERDICT crash call=cuLaunchKernel")
        .has(step);
    let done = replay(&bench, "rec --shrink", "error call=cuLaunchKernel once=2 code=700").run();
    done.verdict("driver-error call=cuLaunchKernel code=700")
        .has(step)
        .has("NOTE .*nothing is replayed again")
        .lacks("SHR");
}

#[test]
fn a_machine_that_cannot_run_it_is_no_failure() {
    let bench = with_recording("./recorded everything");
    for (machine, reason, hint) in [
        ("cc=8.6", "unfit", "it has the code for sm_90 .* this GPU is sm_86"),
        ("api=11040", "unfit", "the program calls cuTensorMapEncodeTiled as of CUDA 12.0"),
        ("without=83", "unfit", "the program uses .*MANAGED_MEMORY"),
        ("no-jit", "no-image", "the program loads PTX"),
        ("free=1", "no-memory", "the program allocates"),
        ("prohibited", "compute-mode", "the GPU's compute mode"),
        ("devices=0", "no-device", ""),
    ] {
        let done = replay(&bench, "rec", "").env("CUPROBE_SIM", machine).run();
        done.verdict(&format!("no-driver reason={reason}")).has(&format!("HINT {hint}"));
    }
}

#[test]
fn a_damaged_file_is_refused_before_any_call() {
    let bench = with_recording("./recorded chain 1");
    let whole = std::fs::read(bench.path("rec")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for (content, complaint) in [
        (&whole[..whole.len() - 1], "is cut short"),
        (&flipped, "is damaged"),
        (&[&whole[..], b"\n"].concat(), "is damaged"),
        (b"cuprobe-recording 2\n", "by a newer cuprobe"),
        (b"", "is not a recording"),
    ] {
        bench.write("bad", content);
        replay(&bench, "bad", "crash call=dlopen").run().refuses(complaint);
    }
    replay(&bench, ".", "").run().refuses("must be a plain file");
    replay(&bench, "rec --save small", "").run().refuses("are for --shrink");
    replay(&bench, "rec --classic", "").run().refuses("--classic");
}

#[test]
fn a_recording_of_the_first_format_still_replays() {
    let line = format!("trace_replay {}", fixtures().join("everything-v1.rec").display());
    probe(&line).run().verdict("pass").has("RECORDING program=recorded .* checks=11 ");
    faulty(&line, "drop-launch once=2")
        .run()
        .has("DIAG call=15 symbol=cuLaunchKernel kernel=bump stage=launch ");
}

fn saved(bench: &Bench, done: &Done, ending: &str) -> PathBuf {
    bench.path(&done.line(&format!(r"SAVED .*\.{ending}$"))["SAVED ".len()..])
}

/// Shrinks `rec`, and sees both saved forms fail with the fault and pass without. Gives the calls that are left.
#[track_caller]
fn shrunk(bench: &Bench, fault: &str) -> Vec<String> {
    let done = replay(bench, "rec --shrink --save small --timeout 2", fault).run();
    done.exits(1).has(r"SHRUNK .* failed (4 of 4|10 of 10): ");
    let line = saved(bench, &done, "rec").display().to_string();
    replay(bench, &line, "").run().verdict("pass");
    let kind = done.line("VERDICT ").split(" pattern=").next().unwrap();
    replay(bench, &line, fault).run().has(kind);
    let program = compile(&saved(bench, &done, "c"));
    for (fault, code, last) in [("", 0, "STATUS OK"), (fault, 1, "STATUS FAIL")] {
        with_fault(Command::new(&program), fault)
            .current_dir(bench.path("small"))
            .run()
            .exits(code)
            .ends(last);
    }
    let calls: Vec<_> =
        done.lines("    call=").iter().map(|line| line.split_once(" symbol=").unwrap().1.into()).collect();
    assert_eq!(calls.len(), number_in(done.line("SHRUNK"), "calls"));
    calls
}

fn launches(calls: &[String]) -> Vec<&str> {
    calls.iter().filter_map(|call| call.strip_prefix("cuLaunchKernel kernel=")).collect()
}

#[test]
fn a_lost_launch_shrinks_to_that_launch_with_its_inputs() {
    let calls = shrunk(&with_recording("./recorded chain 50"), "drop-launch kernel=mix");
    assert_eq!((launches(&calls), calls.len()), (vec!["mix"], 13), "{calls:?}");
}

#[test]
fn a_wedge_shrinks_to_the_history_that_it_needs() {
    let bench = with_recording("wedge_recover 10 0");
    assert_eq!(launches(&shrunk(&bench, "drop-launch from=2")), ["vadd"; 2]);
    assert_eq!(launches(&shrunk(&bench, "drop-launch from=6")), ["vadd"; 6]);
}

#[test]
fn an_ignored_wait_is_an_ordering_fault_and_shrinks_to_the_handover() {
    let bench = with_recording("./recorded handover");
    let done = replay(&bench, "rec", "ignore-wait").run();
    done.has("VERDICT wrong-data stage=ordering ")
        .has("DIAG call=30 symbol=cuLaunchKernel kernel=mix .* cure=wait-before");
    done.has("HINT this is an ordering fault.* call=29 symbol=cuStreamWaitEvent");
    let calls = shrunk(&bench, "ignore-wait");
    assert_eq!(launches(&calls), ["delay", "mix", "mix"]);
    assert!(calls.contains(&"cuStreamWaitEvent".into()), "{calls:?}");
}

#[test]
fn each_kind_of_work_and_failure_shrinks() {
    let bench = with_recording("./recorded everything");
    for (fault, needed, most_calls) in [
        ("double-graph", "cuGraphLaunch", 25),
        ("lose-upload only=second-thread", "cuMemcpyHtoDAsync_v2", 15),
        ("lose-readback only=async", "cuMemcpyDtoHAsync_v2", 15),
        ("skip call=cuMemcpy2DUnaligned", "cuMemcpy2DUnaligned_v2", 10),
        ("error call=cuTensorMapEncodeTiled code=801", "cuTensorMapEncodeTiled", 5),
        ("crash call=cuMemSetAccess", "cuMemMap", 8),
        ("skip call=cuPointerGetAttribute once=2", "cuPointerGetAttribute", 7),
        ("error call=cuMemRelease code=1 from=2", "cuMemRetainAllocationHandle", 12),
        ("skip call=cuStreamCreate", "cuStreamCreate", 5),
        ("zero-readback", "cuMemcpyDtoH_v2", 20),
    ] {
        let calls = shrunk(&bench, fault);
        assert!(calls.contains(&needed.into()) && calls.len() <= most_calls, "{fault}: {calls:?}");
    }
}

#[test]
fn a_cut_keeps_the_inputs_that_no_argument_shows() {
    for (task, fault) in [
        ("table_in_pinned_memory", "drop-launch kernel=through_table"),
        ("array_in_parts", "drop-launch"),
        ("query_in_a_capture", "skip call=cuStreamIsCapturing"),
    ] {
        shrunk(&with_recording(&format!("./awkward {task}")), fault);
    }
}

#[test]
fn a_flaky_failure_is_shrunk_with_its_rate() {
    let bench = with_recording("./recorded chain 60");
    let done = replay(&bench, "rec --shrink", "drop-launch kernel=bump percent=50").run();
    done.has("VERDICT wrong-data stage=launch")
        .has(r"(SHRUNK .* failed \d+ of \d+: |NOTE the failure did not come back)");
}

#[test]
fn ctrl_c_saves_the_smallest_cut_so_far() {
    let bench = with_recording("./recorded chain 40");
    let mut command = interruptible(&replay(
        &bench,
        "rec --shrink --save small --timeout 1",
        "hang call=cuLaunchKernel from=30",
    ));
    let mut running = command.current_dir(bench.path("")).env("TMPDIR", bench.path("")).start();
    running.await_line("SHRINKING");
    let done = running.stop(Signal::SIGINT);
    assert_eq!(done.status.signal(), Some(Signal::SIGINT as i32));
    replay(&bench, saved(&bench, done.lacks("STATUS"), "rec").to_str().unwrap(), "").run().verdict("pass");
    assert!(
        !bench.path("").read_dir().unwrap().any(|entry| entry
            .unwrap()
            .file_name()
            .to_string_lossy()
            .starts_with("trace_replay."))
    );
}

#[test]
fn run_and_bisect_drive_it_and_copy_its_file_to_a_guest() {
    let bench = with_recording("./recorded chain 3");
    // This guest has a folder of its own, in which there is no `rec`.
    let via = ["--via", "mkdir -p guest; cd guest; env"];
    bench
        .simulated(&[&["run"], &via[..], &["--", "trace_replay", "rec"]].concat())
        .run()
        .exits(0)
        .ends("STATUS OK");
    let done = bench.faulty(&["run", "--", "trace_replay", "rec"], "drop-launch once=2").run();
    done.exits(1)
        .says("wrong-data stage=launch pattern=stale")
        .says("call=14 symbol=cuLaunchKernel kernel=bump");
    bench.write("list", "1\n2\n3\n4\n");
    for (version, library) in [(1, "sim"), (2, "sim"), (3, "fault"), (4, "fault")] {
        std::os::unix::fs::symlink(dist(library), bench.path(&version.to_string())).unwrap();
    }
    let library = bench.path("{}/libcuda.so.1");
    let command = ["--", "trace_replay", "rec", "--libcuda", library.to_str().unwrap()];
    let words = [&super::bisect::BISECT[..], &via, &command].concat();
    bench.faulty(&words, "drop-launch from=2").run().exits(0).ends("BISECT first-bad=3 ");
}
