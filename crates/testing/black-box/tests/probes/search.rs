//! `call_sequence --search` and `--shrink`. `matrix --search` measures them under every fault.

use crate::kit::*;
use nix::sys::signal::Signal;
use std::process::Command;

/// Far more than a search needs to end by `--fail-fast`.
const SEARCH: &str = "call_sequence --search 600 --seed 1 --fail-fast";

fn shrunk_script(done: &Done) -> String {
    done.has("SHRUNK ").lines("    ").iter().map(|line| format!("{}\n", &line[4..])).collect()
}

#[test]
fn a_sound_driver_gives_no_finding() {
    for device in ["", "serial", "batched"] {
        let done = probe("call_sequence --search 2").run_on(device);
        done.verdict("pass").has(r"SEARCH programs=[1-9]\d* calls=[1-9]\d* ms=\d+ findings=0").lacks("FOUND");
    }
}

#[test]
fn a_finding_is_saved_as_a_script_and_a_c_file_that_fail_only_with_the_fault() {
    for fault in ["lose-readback only=async,interior-target", "ignore-wait", "drop-launch percent=30"] {
        let folder = tempfile::tempdir().unwrap();
        let done = faulty(SEARCH, fault).arg("--save").arg(folder.path().join("new")).run();
        done.has(r"FINDING \S+ steps=(\d|1[0-5]) \S+ failed \d+ of \d+: wrong-data").has("STATUS FAIL");
        let [steps, source] = done.lines("SAVED ")[..] else { panic!("{}", done.stdout) };
        let (steps, source) = (&steps["SAVED ".len()..], &source["SAVED ".len()..]);
        assert!(std::fs::read_to_string(steps).unwrap().starts_with(&shrunk_script(&done)));

        let program = compile(source.as_ref());
        probe("call_sequence --script").arg(steps).run().verdict("pass");
        with_fault(Command::new(&program), "none").run().has("STATUS OK");
        // A busy machine can hide a race for a run or two.
        let fails = |mut command: Command| (0..5).any(|_| command.run().status.code() == Some(1));
        assert!(fails(faulty(&format!("call_sequence --script {steps}"), fault)), "{}", done.stdout);
        assert!(fails(with_fault(Command::new(&program), fault)), "{}", done.stdout);
    }
}

#[test]
fn without_save_the_script_is_printed_and_no_file_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let done = faulty(SEARCH, "lose-memset").current_dir(folder.path()).run();
    done.lacks("SAVED").has("    memset ").verdict("wrong-data stage=memset pattern=stale");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_search_sets_a_finding_aside_and_goes_on_to_the_next() {
    for (second_fault, second_kind) in [
        ("crash call=cuMemHostRegister", "crash call=cuMemHostRegister_v2"),
        ("hang call=cuMemAllocManaged", "hang call=cuMemAllocManaged"),
    ] {
        let line = "call_sequence --search 600 --seed 1 --timeout 1 --shrink-time 5";
        let mut running = interruptible(&faulty(line, &format!("lose-copy; {second_fault}"))).start();
        let mut shrunk = String::new();
        while !(shrunk.contains("stage=copy") && shrunk.contains(second_kind)) {
            shrunk += &running.await_line("SHRUNK ");
        }
        let done = running.stop(Signal::SIGINT);
        done.has("FINDING .*stage=copy").has(&format!("FINDING .*{second_kind}")).has("SEARCH ");
    }
}

#[test]
fn a_fault_that_every_program_meets_ends_the_search() {
    let done = faulty("call_sequence --search 600", "lose-upload").run();
    done.has("NOTE the search ends here").has("FINDING .* steps=1 ").has("STATUS FAIL");
}

#[test]
fn a_search_that_cannot_start_or_cannot_end_cleanly_does_not_pass() {
    faulty("call_sequence --search 600", "error call=cuInit code=100")
        .run()
        .verdict("no-driver reason=no-device");
    let late = faulty("call_sequence --search 1", "crash call=cuDevicePrimaryCtxRelease").run();
    late.verdict("crash call=cuDevicePrimaryCtxRelease_v2 signal=SIGSEGV").has(r"SEARCH .* calls=[1-9]");
}

#[test]
fn a_search_says_what_it_leaves_out() {
    // It ends at its first graph, by when it has drawn a program with managed memory.
    let done = faulty(SEARCH, "double-graph").run_on("without=83");
    done.has("NOTE some programs will be skipped: .*MANAGED_MEMORY").has("SEARCH .* skipped=[1-9]");
}

#[test]
fn a_fault_that_needs_earlier_programs_gets_them_in_its_script() {
    let done = faulty(SEARCH, "drop-launch from=150").run();
    let script =
        file_with(shrunk_script(done.has(r"SHRUNK \S+ steps=(\d|1[0-5]) \S+ failed (4 of 4|10 of 10)")));
    faulty("call_sequence --script", "drop-launch from=150").arg(script.path()).run().has("STATUS FAIL");
}

const NOISY: &str = "registered h 40K; device a 40K; device b 40K; stream s non-blocking; \
                     upload h+3 to a+5 bytes=1001 in s; repeat 12 {; launch mix a to b in s; launch bump a in s; }; \
                     download b to h in s; query s; read h";

#[test]
fn a_wedge_shrinks_to_the_launches_that_it_takes() {
    // In a process that is wedged already, one launch would be enough.
    let done = run_script(NOISY, "--shrink", "drop-launch from=3");
    let script = shrunk_script(done.has("SHRINKING steps=").has("SHRUNK .* failed (4 of 4|10 of 10)"));
    assert!(script.lines().count() <= 5 && !script.contains("stream"), "{script}");
    let again =
        faulty("call_sequence --trace --script", "drop-launch from=3").arg(file_with(script).path()).run();
    let launches = again.has("STATUS FAIL").lines("TRACE cuLaunchKernel").len();
    assert!((3..=4).contains(&launches), "{}", done.stdout);
}

#[test]
fn a_close_race_with_a_callback_is_made_a_wide_one() {
    let steps = "pageable h 4K; delay 2ms; callback bump h sleep=20ms; sync; read h";
    let done = run_script(steps, "--shrink", "detach-callback percent=30");
    done.has(r" +callback .* sleep=\d\dms").has(r"SHRUNK .* failed \d+ of ");
}

#[test]
fn a_repeat_that_would_wait_too_long_gives_way_to_one_that_can_be_confirmed() {
    // The fault needs a long sleep, and 24 of those are more than an attempt may wait for at once.
    let steps = "pageable h 4K; callback bump h sleep=200ms";
    let done = run_script(steps, "--shrink", "impatient-wait delay_ms=60 percent=50 seed=1");
    done.has(r"SHRUNK .* failed \d+ of ");
}

#[test]
fn shrinking_keeps_the_kind_of_failure() {
    // Without its stream, the script would get as far as the crash.
    let done = run_script(
        NOISY,
        "--shrink",
        "lose-upload only=non-blocking; crash call=cuMemcpyDtoHAsync only=null",
    );
    done.has("SHRUNK .*: wrong-data").has("    stream s non-blocking").has("    upload h to a in s");
}

#[test]
fn a_script_that_passes_has_nothing_to_shrink() {
    run_script(NOISY, "--shrink", "none").verdict("pass").has("NOTE the script passed").lacks("SHRUNK");
}

#[test]
fn an_interruption_or_the_time_limit_leaves_the_best_script_so_far() {
    const HANG: &str = "hang call=cuStreamQuery";
    let script = file_with(NOISY.replace("; ", "\n"));
    let folder = tempfile::tempdir().unwrap();
    let mut command = interruptible(&faulty("call_sequence --shrink --timeout 1 --script", HANG));
    let mut running = command.arg(script.path()).arg("--save").arg(folder.path()).start();
    running.await_line("SHRINKING ");
    running.await_line("SHRINKING ");
    let done = running.stop(Signal::SIGINT);
    done.has("SHRUNK .* (failed 1 of 1|not tried in a fresh process): hang")
        .has("    query ")
        .has("SAVED .*steps");

    let limited = run_script(NOISY, "--shrink --timeout 1 --shrink-time 3", HANG);
    limited.verdict("hang call=cuStreamQuery").has("SHRUNK ").has("    query ");
}

#[test]
fn the_time_limit_also_ends_a_script_that_is_still_running() {
    // Without its first half the script has no launch, and goes on to a sleep that outlasts any test.
    let steps = "device d 4K; sync; sync; sync; launch bump d; device e 4K; sync; sleep 3600s";
    let done = run_script(steps, "--shrink --shrink-time 3", "crash call=cuLaunchKernel");
    done.has("SHRUNK ").verdict("crash call=cuLaunchKernel signal=SIGSEGV");
}

#[test]
fn it_names_what_it_sets_aside_and_still_finds_another_bug_there() {
    let fault = "lose-memset; crash call=cuMemsetD32_v2";
    let mut search = faulty("call_sequence --search 600 --seed 1", fault).start();
    assert!(search.await_line("SET_ASIDE features=").contains("memset"));
    while !search.await_line("FOUND ").contains("crash call=cuMemsetD32_v2") {}
}

#[test]
fn the_verdict_is_that_of_a_shrunk_finding() {
    let done = faulty("call_sequence --search 600 --fail-fast --seed 0x332b7a13", "ignore-wait").run();
    let verdict = done.has("VERDICT wrong-data").line("VERDICT ").strip_prefix("VERDICT ").unwrap();
    assert!(done.lines("SHRUNK ").iter().any(|line| line.ends_with(verdict)), "{}", done.stdout);
}

#[test]
fn a_finding_is_not_called_unconfirmed_for_lack_of_time_to_shrink_it() {
    let search = probe(&format!("{SEARCH} --route direct --shrink-time 1"));
    let done = with_fault_and_trick(search, "drop-launch", "slow-start").run();
    done.has(r"SHRUNK .* (failed \d+ of \d+|not tried in a fresh process): ").lacks(".* not confirmed");
}
