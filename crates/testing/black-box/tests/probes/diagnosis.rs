//! What the ports say about a failure. The matrix covers the stages.

use crate::kit::*;

#[test]
fn diag_gives_the_first_wrong_values_and_the_blocks() {
    let done = faulty("wedge_ab --classic --fail-fast", "short-launch").run();
    done.has(r"DIAG buffer=c stage=unknown pattern=partial wrong=16384/32768 first=16384 last=32767 exp=222\.5,223\.25,");
    done.has("DIAG .* at=16384,16385,16386,16387 blocks=64-127$").has("HINT").lacks("STEP 1");
    done.verdict("wrong-data stage=unknown pattern=partial");
}

#[test]
fn the_verdict_has_the_pattern_of_the_damaged_input() {
    let done = faulty("wedge_ab", "misplace-upload once=4").run();
    done.verdict("wrong-data stage=upload pattern=misplaced")
        .has(r"DIAG buffer=b stage=upload .* from=b\+65536$");
    faulty("wedge_ab", "corrupt-upload once=1").run().verdict("wrong-data stage=upload pattern=bit-flips");
    faulty("wedge_ab", "lose-readback").run().verdict("wrong-data stage=readback pattern=untouched");
}

#[test]
fn zeros_everywhere_are_not_blamed_on_the_upload() {
    faulty("wedge_ab", "zero-readback").run().verdict("wrong-data stage=readback pattern=zeros");
    let blind = faulty("wedge_ab", "zero-readback; error call=cuLibraryGetGlobal").run();
    blind.verdict("wrong-data stage=unknown pattern=zeros");
}

#[test]
fn a_lasting_wedge_is_stale_prev_in_every_later_iteration() {
    let done = faulty("wedge_recover 80 0", "drop-launch from=2").run();
    done.verdict("wrong-data stage=launch pattern=stale").has("SUMMARY iters=80 fails=316 heals=0 sleep_s=0");
    let stale = r"ITER \d+ BAD bad=32768/32768 attempt=\d launch_us=\d+ class=STALE-PREV\(NOWRITE\)$";
    done.has_exactly(316, stale).has_exactly(316, "DIAG .* pattern=stale");
    done.has_exactly(79, r"ITER \d+ GIVEUP$").has_exactly(237, r"ITER \d+ SLEEP 0s before retry$");
}

#[test]
fn only_the_whole_last_verified_output_is_stale_prev() {
    for fault in ["short-launch from=2", "lose-readback from=2", "drop-launch"] {
        faulty("wedge_recover 2 0", fault)
            .run()
            .has("ITER 1 BAD .* class=OTHER/PARTIAL$")
            .lacks(".*STALE-PREV");
    }
}

#[test]
fn a_late_launch_is_no_heal_but_a_retry_that_runs_is() {
    let late = faulty("wedge_recover 2 2", "late-launch once=2 delay_ms=700").run();
    late.has("LATE iter=1 ").lacks("ITER 1 OK").has("SUMMARY iters=2 fails=1 heals=0 ").has("STATUS FAIL");
    let healed = faulty("wedge_recover 2 0", "drop-launch once=2").run();
    healed
        .lacks("LATE")
        .has("ITER 1 OK attempt=1 ")
        .has("SUMMARY iters=2 fails=1 heals=1 ")
        .has("STATUS FAIL");
    faulty("wedge_recover 2 0", "lose-readback once=2").run().lacks("LATE");
}

#[test]
fn a_call_that_the_original_ignores_fails_the_run_but_does_not_end_it() {
    let done = faulty("wedge_recover 3 0", "error call=cuEventCreate once=1 code=2").run();
    done.has("CALL_ERROR call=cuEventCreate code=2$")
        .has("SUMMARY iters=3 fails=0 ")
        .verdict("driver-error call=cuEventCreate code=2");
}

#[test]
fn victory_atomics_names_wrong_bins_and_sees_what_a_histogram_cannot() {
    faulty("victory_atomics", "corrupt-readback once=1").run().has("BINS wrong=85$").has("ATOMICS .* bad=1 ");
    let swapped = faulty("victory_atomics", "misplace-upload once=1").run();
    swapped.has("ATOMICS .* bad=0 ").verdict("wrong-data stage=upload pattern=misplaced");
    faulty("victory_atomics", "lose-memset from=3")
        .run()
        .has("ATOMICS .* bad=0 ")
        .has("CASE dirty_counters FAIL wrong-data stage=memset");
}

#[test]
fn the_first_mismatch_outranks_what_follows() {
    for (later, line, verdict) in [
        ("hang call=exit", "HANG call=exit ", "launch"),
        ("crash call=cuLaunchKernel once=3", "CRASH call=cuLaunchKernel ", "launch"),
        ("error call=cuCtxSynchronize once=3 code=700", "CUDA_ERROR an illegal", "launch"),
        ("error call=cuEventRecord once=1", "CALL_ERROR", "launch"),
        ("hang call=cuMemcpyDtoH once=3", "HANG call=cuMemcpyDtoH_v2 ", "unknown"),
    ] {
        let done = faulty("wedge_recover 2 0 --timeout 2", &format!("drop-launch from=2; {later}")).run();
        done.has(line).verdict(&format!("wrong-data stage={verdict} pattern=stale"));
    }
}

#[test]
fn no_hint_names_the_probe_that_prints_it() {
    for (line, fault) in [
        ("wedge_ab", "drop-launch"),
        ("launch_abi", "flat-launch"),
        ("launch_abi", "narrow-parameters"),
        ("device_memory --case memset_8", "lose-memset"),
        ("device_memory --case sweep --size 16M", "alias-memory"),
        ("stream_order --case event_wait", "ignore-wait"),
        ("stream_order --case event_wait", "zero-readback once=1"),
    ] {
        let name = line.split(' ').next().unwrap();
        faulty(line, fault).run().has("HINT").lacks(&format!("HINT .*({name}|--classic)"));
    }
}

#[test]
fn a_hint_names_no_cause_that_the_evidence_does_not_show() {
    let run = |fault| faulty("launch_abi --fail-fast", fault).run();
    run("flat-launch").has("HINT .*grid size");
    // These kernels ran whole, and wrote the zeros that they were given.
    run("narrow-parameters").has("HINT .*result is wrong").lacks("HINT .*grid");
    run("empty-parameters").has("HINT .*result is wrong").lacks("HINT .*wrote nothing");
}
