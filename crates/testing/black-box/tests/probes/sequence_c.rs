//! `call_sequence --emit-c`: the program must stand in for its script.

use crate::kit::*;
use sequence::{Plan, SetAside, generate};
use std::process::Command;

/// Between them, these have every kind of step.
fn scripts() -> Vec<String> {
    let generated = [19, 70, 400, 901, 902, 903, 904, 905, 906, 907]
        .map(|number| generate(1, number, &SetAside::default()));
    let mut scripts: Vec<_> = generated.iter().map(ToString::to_string).collect();
    scripts.push("repeat 2 {\nscope {\ndelay 1ms\n}\n}".into());
    for name in ["streams", "wedge-fresh-start"] {
        scripts.push(std::fs::read_to_string(root().join(format!("examples/{name}.steps"))).unwrap());
    }
    scripts
}

/// Those of the script itself. A query is counted once, however often it has to ask.
fn own_calls<'a>(calls: &[&'a str]) -> Vec<&'a str> {
    // The probe asks these to know whether it must skip.
    const QUESTIONS: [&str; 3] = ["cuDeviceGetAttribute", "cuMemGetInfo_v2", "cuDeviceTotalMem_v2"];
    let first = calls.iter().position(|call| *call == "cuModuleGetFunction").unwrap() + 3;
    let last = calls.iter().rposition(|call| call.starts_with("cuDevicePrimaryCtxRelease")).unwrap();
    let mut own = calls[first..last].to_vec();
    own.retain(|call| !QUESTIONS.contains(call));
    own.dedup_by(|one, other| one == other && one.ends_with("Query"));
    own
}

#[test]
fn the_program_passes_and_makes_the_same_calls_as_its_script() {
    let folder = tempfile::tempdir().unwrap();
    for text in scripts() {
        let script = file_with(&text);
        let traced = probe("call_sequence --route direct --trace --script").arg(script.path()).run();
        let expected = own_calls(&traced.verdict("pass").calls());

        // The loader reports each lookup, and the program looks a call up each time that it makes it.
        let mut program = Command::new(program_for(folder.path(), "direct", script.path()));
        let log = folder.path().join("bindings");
        program.arg(dist("sim/libcuda.so.1")).env("LD_DEBUG", "bindings").env("LD_DEBUG_OUTPUT", &log);
        let running = program.start();
        let log = log.with_extension(running.child.id().to_string());
        assert_eq!(running.finish().stdout, C_FILE_PASSES, "{text}");
        let log = std::fs::read_to_string(log).unwrap();
        // The reports of two threads may share a line.
        let symbols = log.split('`').skip(1).filter_map(|report| report.split('\'').next());
        let mut calls: Vec<_> = symbols.filter(|symbol| symbol.starts_with("cu")).collect();
        calls.dedup_by(|one, other| one == other && one.starts_with("cuGraphInstantiate"));
        assert_eq!(own_calls(&calls), expected, "{text}");
    }
}

#[test]
fn the_calls_that_a_search_counts_are_made() {
    for text in scripts() {
        let plan = Plan::of(&text.parse().unwrap(), 1).unwrap();
        let traced =
            probe("call_sequence --route direct --trace --script").arg(file_with(&text).path()).run();
        let made = own_calls(&traced.calls()).len();
        if plan.unchecked_lines.is_empty() {
            assert_eq!(plan.checked_calls, made, "{text}");
        } else {
            assert!(plan.checked_calls < made, "{text}");
        }
    }
}

#[test]
fn the_program_ends_in_a_status_line_whatever_happens() {
    let folder = tempfile::tempdir().unwrap();
    let program = program_for(folder.path(), "direct", &root().join("examples/first.steps"));
    for (fault, first_line, code) in [
        ("drop-launch from=2", "WRONG_DATA byte 0 of host", 1),
        ("drop-launch once=1", r"WRONG_DATA byte 0 of \(delays\)", 1),
        ("corrupt-upload once=4", "WRONG_DATA", 1),
        ("error call=cuLaunchKernel code=719", "CUDA_ERROR cuLaunchKernel gave 719", 1),
        ("crash call=cuLaunchKernel", "CRASH in or after cuLaunchKernel", 1),
        ("error call=cuInit code=100", "CUDA_ERROR cuInit gave 100", 125),
    ] {
        let done = with_fault(Command::new(&program), fault).run();
        assert!(done.has(first_line).stdout.ends_with("\nSTATUS FAIL\n"));
        assert_eq!(done.status.code(), Some(code), "{fault}");
    }
    let done = with_fault_and_trick(Command::new(&program), "none", "helper-exit").run();
    let ending = "\nCRASH the driver called exit in or after cuCtxSynchronize\nSTATUS FAIL\n";
    assert!(done.exits(1).stdout.ends_with(ending));
}

#[test]
fn the_program_looks_at_every_buffer_before_it_works_out_what_they_should_hold() {
    let folder = tempfile::tempdir().unwrap();
    // Working out `large` takes longer than the callback sleeps.
    let script = file_with(
        "pageable first 4K\npageable late 4K\npageable large 128M\ncallback bump late sleep=300ms\n",
    );
    let program = program_for(folder.path(), "direct", script.path());
    with_fault(Command::new(program), "detach-callback").run().has(r"WRONG_DATA byte \d+ of late");
}

#[test]
fn the_program_does_not_take_its_own_delays_for_a_hang() {
    let limit_for = |steps| run_script(steps, "--emit-c", "none");
    limit_for("delay 5ms").has("#define HANG_SECONDS 60$");
    limit_for("repeat 40 {; delay 2s; }").has("#define HANG_SECONDS 220$");
}

#[test]
fn names_and_comments_cannot_become_code() {
    let folder = tempfile::tempdir().unwrap();
    let script = file_with(
        "device int 4K # */ #error \\\npinned main 4K // \"??/\nstream steps\nevent errno\nevent free_managed\n\
         download int to main in steps\nrecord errno in steps\nsync errno\nread main\n",
    );
    let program = program_for(folder.path(), "direct", script.path());
    assert_eq!(with_fault(Command::new(program), "none").run().stdout, C_FILE_PASSES);
}
