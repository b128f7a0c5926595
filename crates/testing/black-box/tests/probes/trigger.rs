//! `wedge_ab` claims only what it has shown.

use crate::kit::*;

#[test]
fn each_trigger_gets_its_conclusion_and_a_second_process_only_where_several_fit() {
    for (flags, fault, conclusion, needs_trial) in [
        ("", "none", "no-wedge", false),
        ("", "drop-reused-launch", "same-program-reuse", true),
        ("--sequence AABB", "drop-reused-launch", "same-program-reuse", false),
        ("", "drop-launch from=2", "second-launch", false),
        ("--classic", "drop-launch from=2", "second-launch", false),
        ("--fail-fast", "drop-launch from=2", "second-launch", true),
        ("--sequence AABB", "drop-launch from=2", "second-launch", false),
        ("--sequence AA", "drop-launch from=2", "second-launch", true),
        ("", "drop-launch from=3", "from-launch=3", true),
        ("", "drop-launch from=4", "from-launch=4", true),
        ("--sequence ABABABABAB --fail-fast", "drop-launch from=9", "from-launch=9", true),
        ("", "drop-launch kernel=vsub", "one-program: no launch of vsub ran,", false),
        ("--fail-fast", "drop-launch kernel=vsub", "one-program: no launch of vsub ran,", true),
        ("--fail-fast", "drop-launch kernel=vadd", "one-program: no launch of vadd ran,", true),
        ("--fail-fast", "drop-launch once=2", "other", true),
        ("", "drop-launch once=4", "other", true),
        ("", "drop-launch kernel=vsub from=2", "other: no trigger fits both", true),
        ("", "drop-launch", "other", false),
        ("", "short-launch from=2", "other", false),
        ("", "lose-upload from=3", "other", false),
    ] {
        let done = faulty(&format!("wedge_ab {flags}"), fault).run();
        done.has(&format!("CONCLUSION {conclusion}"));
        assert_eq!(done.status.code(), Some((fault != "none").into()), "{flags} {fault}");
        done.has_exactly(1, "CONCLUSION").has_exactly(needs_trial.into(), "TRIAL");
    }
    probe("wedge_ab --sequence BBA").run().has("STEP 1 vsub ").has("STEP 2 vadd ").lacks("STEP 3");
}

#[test]
fn the_trial_adds_no_step_that_a_script_would_count() {
    let done = faulty("wedge_ab", "drop-launch from=3").run();
    done.verdict("wrong-data stage=launch pattern=stale")
        .has("TRIAL sequence=AABBAB steps=ran,ran,wedged,wedged,wedged,wedged$");
    done.has_exactly(4, "STEP").has_exactly(2, "DIAG").has_exactly(1, "IMAGE");
}

#[test]
fn without_a_second_process_it_says_what_would_decide() {
    for (flags, fault) in [
        ("--no-extras", "drop-launch from=3"),
        ("--classic", "drop-reused-launch"),
        ("--no-fork", "drop-launch from=3"),
        ("--no-extras --fail-fast", "drop-launch once=2"),
    ] {
        let done = faulty(&format!("wedge_ab {flags} --trace"), fault).run();
        done.has("CONCLUSION other: these launches fit several triggers; --sequence AABBAB,");
        done.has_exactly(1, "TRACE cuInit");
    }
}

#[test]
fn stale_readbacks_are_not_called_lost_launches() {
    faulty("wedge_ab", "stale-readback").run().has("CONCLUSION other");
    faulty("wedge_ab --no-extras", "stale-readback")
        .run()
        .has("CONCLUSION second-launch: .*or the readbacks were stale");
}

#[test]
fn a_trial_that_crashes_decides_nothing_and_leaves_the_verdict() {
    faulty("wedge_ab", "drop-launch from=3; crash call=cuLaunchKernel once=5")
        .run()
        .has("TRIAL sequence=AABBAB stopped: ")
        .has("CONCLUSION other: these launches fit several")
        .lacks("CRASH")
        .verdict("wrong-data stage=launch pattern=stale");
}
