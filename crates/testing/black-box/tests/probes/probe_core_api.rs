//! What probe-core offers to a probe's author, tried with the probes in `faulty-probes`.

use crate::kit::*;
use std::collections::BTreeSet;

fn sound(case: &str, fault: &str) -> Done {
    test_probe("sound", &format!("--case {case}"), fault).run()
}

#[test]
fn every_verb_passes_on_a_healthy_driver() {
    test_probe("sound", "", "none").run().verdict("pass").has_exactly(8, "CASE .* OK");
}

#[test]
fn a_wrong_value_has_a_verdict_of_its_own() {
    let done = test_probe("sound", "--case value", "none").run_on("devices=2");
    done.verdict("wrong-value name=devices")
        .has("WRONG name=devices exp=1 got=2$")
        .has(r"SOURCE \S+/sound\.rs:\d+$");
    sound("range", "skip call=cuMemGetInfo")
        .verdict("wrong-value name=free")
        .has(r"WRONG name=free exp=1\.\.=\d+ got=0$");
    test_probe("nan", "", "none").run().verdict("wrong-value name=elapsed_ms");
}

#[test]
fn so_has_a_call_that_does_not_fail_as_it_must() {
    sound("must_fail", "skip call=cuMemAlloc").verdict("wrong-error call=cuMemAlloc_v2 expected=1 code=0");
    sound("must_fail", "error call=cuMemAlloc code=2")
        .verdict("wrong-error call=cuMemAlloc_v2 expected=1 code=2");
    sound("must_fail", "missing call=cuMemAlloc").verdict("driver-error call=cuMemAlloc_v2 code=500");
}

#[test]
fn a_comparison_fails_the_case_even_if_its_result_is_dropped() {
    sound("undiagnosed", "drop-launch")
        .has("CASE undiagnosed FAIL")
        .verdict("wrong-data stage=unknown pattern=stale");
}

#[test]
fn a_tolerated_error_fails_its_case() {
    sound("tolerate", "error call=cuEventCreate code=2")
        .has("CASE tolerate FAIL driver-error call=cuEventCreate code=2$")
        .verdict("driver-error call=cuEventCreate code=2");
}

#[test]
fn with_a_pause_a_case_may_end_before_it_by_choice_or_by_a_tolerated_error() {
    let done = test_probe("pause", "", "none").run();
    assert_eq!(done.verdict("pass").lines("CASE|PAUSED"), ["CASE at_once OK", "PAUSED", "CASE tolerate OK"]);
    test_probe("pause", "", "error call=cuEventCreate")
        .run()
        .has("CASE tolerate FAIL driver-error")
        .lacks("INTERNAL");
}

#[test]
fn a_buffer_may_be_its_own_input() {
    sound("in_place", "drop-launch once=2").verdict("wrong-data stage=launch pattern=stale");
    // Nothing has seen the upload, and the kernels have overwritten it.
    sound("in_place_unseen", "lose-upload").has("VERDICT wrong-data stage=unknown ");
}

#[test]
fn a_peer_that_skips_skips_its_case() {
    test_probe("peer_skips", "", "none").run().verdict("unsupported").has("CASE ask SKIP .*nothing to do");
}

/// The `key=` or `pid=` of each line that has one.
fn values<'a>(done: &'a Done, key: &str) -> Vec<&'a str> {
    done.stdout.lines().filter_map(|line| probe_core::contract::field(line, key)).collect()
}

#[test]
fn a_new_cases_data_follows_from_its_name_and_not_its_place() {
    let run = |name, seed| test_probe(name, &format!("--seed {seed}"), "none").run();
    let (two, three) = (run("two_cases", 7), run("three_cases", 7));
    let (&[one_first, two_second], &[new, two_again, one_last]) =
        (&values(&two, "key")[..], &values(&three, "key")[..])
    else {
        panic!("{}{}", two.stdout, three.stdout)
    };
    assert_eq!((one_first, two_second), (one_last, two_again));
    assert_eq!(BTreeSet::from([new, one_first, two_second, values(&run("two_cases", 8), "key")[0]]).len(), 4);
}

#[test]
fn only_a_failed_case_moves_the_next_to_a_fresh_worker() {
    let workers = |flags, fault| {
        let done = test_probe("three_cases", flags, fault).run();
        done.has_exactly(3, "CASE");
        BTreeSet::from_iter(values(&done, "pid")).len()
    };
    assert_eq!(workers("", "none"), 1);
    assert_eq!(workers("", "drop-launch once=2"), 2);
    assert_eq!(workers("", "drop-launch"), 3);
    assert_eq!(workers("--no-fork", "drop-launch"), 1);
    // A wedge stays behind with its worker.
    test_probe("three_cases", "", "drop-launch from=2").run().has("CASE two FAIL").has("CASE one OK");
}

#[test]
fn a_trial_is_quiet_has_a_process_and_data_of_its_own_and_leaves_the_verdict() {
    for (fault, verdict) in [
        ("none", "pass"),
        ("skip call=cuCtxGetFlags", "wrong-value name=flags"),
        ("crash call=cuCtxGetFlags", "crash call=cuCtxGetFlags signal=SIGSEGV"),
        ("hang call=cuCtxGetFlags", "hang call=cuCtxGetFlags"),
    ] {
        let done = test_probe("trials", "--timeout 2", fault).run();
        assert_eq!(done.verdict("pass").lines("TRIAL")[1].trim_end(), format!("TRIAL {verdict}"));
        done.lacks("WRONG|CRASH|HANG").has_exactly(3, "DATA|IMAGE|DEVICE");
        assert_eq!(done.stderr, "");
        for key in ["key", "pid"] {
            assert_eq!(BTreeSet::from_iter(values(&done, key)).len(), 3, "{}", done.stdout);
        }
    }
    test_probe("trials", "--no-fork", "none").run().verdict("pass").has("TRIAL impossible");
}
