//! `cuprobe record`: what it keeps, what it leaves out, and what it refuses.

use crate::kit::*;
use nix::sys::signal::Signal;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

/// A bench that has the fixture `NAME.c` as `./NAME`.
fn with_fixture(name: &str) -> Bench {
    let bench = Bench::new();
    let mut cc = bench.command_of("cc");
    cc.arg(fixtures().join(format!("{name}.c"))).arg("-L").arg(dist("sim"));
    cc.args(["-Wl,--no-as-needed", "-l:libcuda.so.1", "-pthread", "-ldl", "-o", name]).run().exits(0);
    bench
}

fn with_program() -> Bench {
    with_fixture("recorded")
}

/// `cuprobe record --save rec` and these words.
pub fn record(bench: &Bench, line: &str) -> Command {
    let mut command = bench.simulated(&["record", "--save", "rec"]);
    command.args(line.split(' ')).env("HIDDEN", dist("sim/libcuda.so.1"));
    command
}

/// A bench whose `rec` is a recording of that command.
pub fn with_recording(command: &str) -> Bench {
    let bench = with_fixture(if command.starts_with("./awkward") { "awkward" } else { "recorded" });
    record(&bench, &format!("-- {command}")).run().exits(0).ends("STATUS OK");
    bench
}

pub fn replay(bench: &Bench, line: &str, fault: &str) -> Command {
    let mut command = faulty(&format!("trace_replay {line}"), fault);
    command.current_dir(bench.path(""));
    command
}

fn files_in(bench: &Bench) -> Vec<String> {
    let entries = bench.path("").read_dir().unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name.starts_with("rec") || name.contains("cuprobe."));
    names.sort();
    names
}

#[test]
fn every_kind_of_memory_and_work_is_recorded_in_a_private_file() {
    let bench = with_program();
    let done = record(&bench, "-- ./recorded everything").run();
    done.exits(0).has_exactly(1, "NOTE .*mode 0600").lacks("UNSTEADY").has("RECORDED .* threads=2 ");
    // Of one download, only the half that was written counts. Another has addresses.
    done.has("CHECKED results=11/12 bytes=[0-9/]* closing=0 effects=.* queries_left_out=0");
    assert_eq!(bench.path("rec").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(files_in(&bench), ["rec", "recorded"]);
    for route in ["", "--route direct", "--route runtime"] {
        replay(&bench, &format!("rec {route}"), "").run().verdict("pass");
    }
    replay(&bench, "rec", "").env("CUPROBE_SIM", "batched").run().verdict("pass");
}

#[test]
fn our_probes_and_scripts_are_recorded_with_their_routes() {
    let script = root().join("examples/streams.steps");
    for command in
        ["wedge_ab", "launch_abi", "victory_atomics", &format!("call_sequence --script {}", script.display())]
    {
        let bench = with_recording(command);
        replay(&bench, "rec", "").run().verdict("pass");
        replay(&bench, "rec", "hollow-entry").run().has("VERDICT wrong-data stage=launch");
        replay(&bench, "rec --route direct", "hollow-entry").run().verdict("pass");
    }
    replay(&with_recording("wedge_ab --route direct"), "rec", "hollow-entry").run().verdict("pass");
}

#[test]
fn a_context_that_is_current_before_it_is_retained_is_recorded() {
    replay(&with_recording("./recorded as-the-runtime"), "rec", "").run().verdict("pass");
}

#[test]
fn a_program_on_the_second_of_two_gpus_replays_on_any() {
    let bench = with_program();
    record(&bench, "-- ./recorded second-gpu").env("CUPROBE_SIM", "devices=2").run().exits(0);
    replay(&bench, "rec", "").run().verdict("pass");
    let done = replay(&bench, "rec --device 2 --trace", "").env("CUPROBE_SIM", "devices=3").run();
    done.verdict("pass").has("TRACE cuDevicePrimaryCtxRetain .* device=2");
}

#[test]
fn what_cannot_be_replayed_is_named_and_leaves_no_file() {
    let bench = with_program();
    bench.write("more.c", "int cuImportExternalMemory(void) { return 0; }\nint cuFuture(void) { return 0; }");
    compile_layer(&bench.path("more/libcuda.so.1"), &[bench.path("more.c").to_str().unwrap()]);
    for (task, problem) in [
        ("two-processes", "a second process has queued work"),
        ("two-gpus", "cuDevicePrimaryCtxRetain cannot be replayed: it is for a second GPU"),
        ("hidden-address", "cuLaunchKernel cannot be replayed: a parameter is an address of unknown origin"),
        ("hidden-kernel", "cuLaunchKernel cannot be replayed: it is given a kernel of unknown origin"),
        ("hidden-work", r"every replay gives call \d+ other data than the program got"),
        ("opaque-call", "cuImportExternalMemory cannot be replayed: its memory belongs to another API"),
        ("newer-call", "cuFuture cannot be replayed: it is newer than this cuprobe"),
        ("only-fresh-memory", "every result differs between healthy runs"),
        ("no-work", "no work for a GPU was seen"),
    ] {
        let mut command = record(&bench, &format!("-- ./recorded {task}"));
        if task.ends_with("-call") {
            command.env("LD_LIBRARY_PATH", bench.path("more"));
        }
        command
            .env("CUPROBE_SIM", "devices=2")
            .run()
            .exits(125)
            .has(&format!("PROBLEM {problem}"))
            .ends("STATUS FAIL");
        assert_eq!(files_in(&bench), ["recorded"], "{task}");
    }
}

#[test]
fn a_program_that_fails_gives_no_recording_and_an_earlier_one_stays() {
    let bench = with_recording("./recorded chain 1");
    let earlier = std::fs::read(bench.path("rec")).unwrap();
    let done = record(&bench, "-- ./recorded failure").run();
    done.exits(1)
        .has("PROBLEM recorded exited with 3")
        .has("No recording was saved, and the earlier one is as it was");
    record(&bench, "--timeout 0.3 -- ./recorded endless")
        .run()
        .exits(125)
        .has("PROBLEM recorded was ended at its --timeout");
    assert_eq!(std::fs::read(bench.path("rec")).unwrap(), earlier);
}

#[test]
fn what_varies_between_healthy_runs_is_left_out_with_all_that_reads_it() {
    let bench = with_program();
    let done =
        with_fault(record(&bench, "-- ./recorded dependent"), "drop-launch kernel=bump percent=50").run();
    done.exits(0).has("UNSTEADY .* kernel=bump").has("CHECKED results=1/2 bytes=1024/2048 ");
    replay(&bench, "rec", "").run().verdict("pass");
    replay(&bench, "rec", "drop-launch kernel=mix from=2").run().has("DIAG .* kernel=mix stage=launch ");
}

#[test]
fn what_is_steady_by_luck_is_left_out_however_it_is_passed_on() {
    let bench = with_fixture("awkward");
    let command = record(&bench, "-- ./awkward steady_by_luck");
    with_fault(command, "drop-launch kernel=delay percent=50").run().exits(0).has("CHECKED results=1/4 ");
}

#[test]
fn data_that_is_made_from_an_address_is_never_checked() {
    let bench = with_fixture("awkward");
    let done = record(&bench, "-- ./awkward half_an_address").run();
    // Which replay of the proof notices it depends on how the system places memory.
    if done.status.success() {
        replay(&bench, "rec", "").run().verdict("pass");
    } else {
        done.exits(125).has("PROBLEM the replay fails on this very machine: wrong-data");
    }
}

#[test]
fn small_numbers_are_not_taken_for_reserved_addresses() {
    let bench = with_fixture("awkward");
    let done = record(&bench, "-- ./awkward numbers_like_addresses").run();
    done.exits(0).has("CHECKED results=1/1 .* effects=5/5 ");
    let done = replay(&bench, "rec --trace", "").run();
    done.verdict("pass").has("RETURN cuMemAddressReserve .* address=0x302000000");

    let done = replay(&bench, "rec --shrink --save small", "drop-launch").run();
    let source = std::fs::read_to_string(bench.path(&done.line(r"SAVED .*\.c$")["SAVED ".len()..])).unwrap();
    assert!(source.contains("+ 0xfe000000") && !source.contains("+ 0xfe000004"), "{source}");
}

#[test]
fn awkward_programs_replay_and_have_their_results_checked() {
    for (task, fault) in [
        ("slow_write_for_the_host", "drop-launch kernel=mix"),
        ("overlapping_downloads", "drop-launch kernel=mix"),
        ("copy_into_managed_memory", "lose-copy"),
        ("reuse_after_a_flag", "lose-upload only=async"),
        ("downloads_behind_a_flag", "drop-launch once=1"),
        ("two_slots", "ignore-wait"),
        ("copies_of_a_table", "lose-upload"),
        ("free_during_a_download", "lose-upload"),
        ("pop_before_the_end", "lose-upload"),
        ("wait_in_a_new_thread", "lose-readback only=async"),
        ("callback_that_needs_a_lock", "lose-upload"),
        ("unmap_what_was_registered", "drop-launch"),
        ("timing", "skip call=cuEventSynchronize"),
        ("timing", "error call=cuMemAlloc code=600 once=2"),
        ("device_pointer", "skip call=cuMemHostGetDevicePointer"),
    ] {
        let bench = with_recording(&format!("./awkward {task}"));
        replay(&bench, "rec", "").run().verdict("pass");
        replay(&bench, "rec", fault).run().exits(1);
    }
    let bench = with_fixture("awkward");
    record(&bench, "-- ./awkward unmap_what_was_registered")
        .env("CUPROBE_SIM", "pins-as-managed")
        .run()
        .exits(0);
}

#[test]
fn all_that_a_kernel_writes_into_a_huge_allocation_is_seen_however_far_from_its_address() {
    for (task, bytes) in [("small_array_in_a_pool", 1 << 20), ("large_array_in_a_pool", 33 << 20)] {
        let bench = with_recording(&format!("./awkward {task}"));
        let done = replay(&bench, "rec", "drop-launch once=1").run();
        done.exits(1).has(&format!("DIAG .* kernel=mix .* bytes={bytes}\\b"));
    }
}

#[test]
fn launches_ends_a_program_that_never_would_and_its_last_work_is_checked() {
    let bench = with_program();
    let done = record(&bench, "--launches 7 -- ./recorded endless").run();
    done.exits(0)
        .has("RECORDED .* launches=7 ")
        .has("CHECKED results=0/0 .* closing=1 ")
        .has("NOTE none of the program's own");
    replay(&bench, "rec", "").run().verdict("pass");
    replay(&bench, "rec", "drop-launch once=7").run().has("VERDICT wrong-data stage=launch");
}

#[test]
fn repeated_data_is_stored_once_and_the_size_has_a_limit() {
    let bench = with_program();
    let done = record(&bench, "--max-size 1 -- wedge_recover 40 0").run();
    done.exits(125).has("PROBLEM the recording has outgrown 1 MiB after . launches");
    assert_eq!(files_in(&bench), ["recorded"]);
    // It moves 2 MiB, in 256 different pieces of 1 KiB.
    record(&bench, "--max-size 1 -- ./recorded uploads").run().exits(0);
}

#[test]
fn ctrl_c_ends_the_program_and_leaves_nothing() {
    let bench = with_program();
    bench.script("announce", "echo $$ >pid; exec ./recorded endless");
    let running = interruptible(&record(&bench, "-- ./announce")).current_dir(bench.path("")).start();
    let pid = bench.await_file("pid");
    assert_eq!(running.stop(Signal::SIGINT).status.signal(), Some(Signal::SIGINT as i32));
    await_death(pid.trim());
    assert_eq!(files_in(&bench), ["recorded"]);
}

#[test]
fn mistakes_are_refused_before_the_program_runs() {
    let bench = Bench::new();
    bench.write("notes", "mine");
    bench.script("p", "touch ran");
    bench.simulated(&["record", "--", "./p"]).run().refuses("--save");
    bench.simulated(&["record", "--save", "rec"]).run().refuses("give `-- COMMAND`");
    bench.simulated(&["record", "--save", "notes", "--", "./p"]).run().refuses("is not an earlier result");
    bench.simulated(&["record", "--save", "/dev/null", "--", "./p"]).run().refuses("needs a file");
    record(&bench, "--launches 0 -- ./p").run().refuses("--launches");
    record(&bench, "-- ./absent").run().refuses("absent");
    bench.run(&["record", "--save", "rec", "--", "./p"]).refuses("trace_replay is not beside cuprobe");
    assert!(!bench.path("ran").exists());
    assert_eq!(bench.read("notes"), "mine");
}
