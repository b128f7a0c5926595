//! `cuprobe bisect`: keeping to one bug among several.

use super::bisect::{BISECT, COUNT_BY_VERSION, PLAIN, bisect, fails_if, search, versions};
use crate::kit::*;

const ORDERING: &str = "FAIL wrong-data stage=ordering pattern=stale";

/// Runs a real probe, after `settings` have set its fault by the version.
fn search_real(count: u32, settings: &str, probe: &str) -> Done {
    let bench = versions(count, &format!("{settings}\nexec {}", dist(probe).display()));
    bench.faulty(&BISECT, "none").args(PLAIN).run()
}

/// Lines of script for a case that gives `result` if `test` holds, and else passes.
fn case(name: &str, test: &str, result: &str) -> String {
    format!("if [ {test} ]; then echo CASE {name} {result}; else echo CASE {name} OK; fi\n")
}

#[test]
fn an_older_bug_at_another_stage_is_not_taken_for_it() {
    let settings = fails_if("$v -ge 22 -a $v -le 27", "CUPROBE_FAULT=corrupt-upload")
        + &fails_if("$v -ge 41", "CUPROBE_FAULT='drop-launch from=2'");
    (search_real(50, &settings, "wedge_ab").exits(0))
        .says("FOLLOWING wedge_ab: wrong-data stage=launch\n")
        .says("fails in another way: wrong-data stage=upload")
        .says("41 is the first bad version; 40 is the last good one.")
        .ends("BISECT first-bad=41 ");
}

#[test]
fn a_change_from_fail_to_skip_is_reported_as_that() {
    let settings =
        "if [ $v -le 2 ]; then CUPROBE_FAULT=unblock-streams; else export CUDA_LAUNCH_BLOCKING=1; fi";
    (search_real(4, settings, "stream_order --case default_event").exits(1))
        .says("stream_order/default_event goes from FAIL to SKIP")
        .says("3 is the first skipping version; 2 is the last failing one.")
        .ends("BISECT fail-to-skip=3 ");
}

#[test]
fn a_skip_or_another_failure_at_one_end_is_searched_by_halves() {
    let upload = WRONG_DATA.replace("launch", "upload");
    let bad = fails_if("$v -ge 41", WRONG_DATA);
    let cases = [
        (fails_if("$v -le 40", UNSUPPORTED) + &bad, "skip-to-fail=41 ", 1),
        (fails_if("$v -le 20", UNSUPPORTED) + &bad, "first-bad=41 ", 0),
        (fails_if("$v -le 40", &upload) + &bad, "failure-changes=41 ", 1),
        (fails_if("$v -le 27", &upload) + &bad, "first-bad=41 ", 0),
        (fails_if("$v -le 40", WRONG_DATA) + UNSUPPORTED, "fail-to-skip=41 ", 1),
    ];
    for (body, answer, exit) in cases {
        let ran = search(64, &body, &[]);
        ran.exits(exit).ends(&format!("BISECT {answer}"));
        // Both ends, one of them again, and six halvings.
        assert!(ran.stdout.matches("TESTED").count() <= 9, "{}", ran.stdout);
    }
    let skips_at_both_ends = fails_if("$v = 1 -o $v -ge 6", UNSUPPORTED) + WRONG_DATA;
    search(9, &skips_at_both_ends, &[]).ends("BISECT fail-to-skip=6 ");
}

#[test]
fn the_pattern_may_vary_and_the_stage_may_be_unknown() {
    let verdict = "case $v in 6) s=unknown ;; *) s=launch ;; esac; echo VERDICT wrong-data stage=$s pattern=p$v; exit 1";
    search(8, &fails_if("$v -ge 6", verdict), &[]).exits(0).ends("BISECT first-bad=6 ");
    let calls = "echo VERDICT driver-error call=f$((v / 7)) code=$v; exit 1";
    search(8, &fails_if("$v -ge 6", calls), &[])
        .says("driver-error call=f1\n")
        .ends("BISECT first-bad-range=6..7 ");
}

#[test]
fn other_cases_do_not_matter() {
    let others = case("always", "1", ORDERING) + &case("midway", "$v -ge 3 -a $v -le 5", ORDERING);
    let body = others.clone() + &case("old", "$v -le 2", ORDERING) + &case("new", "$v -ge 7", ORDERING);
    search(9, &body, &[])
        .exits(0)
        .says("FOLLOWING new: wrong-data stage=ordering")
        .ends("BISECT first-bad=7 ");
    search(9, &body, &["--bad=CASE old FAIL"]).exits(0).ends("BISECT first-fixed=3 ");
    let fixed = others.clone() + &case("old", "$v -le 6", ORDERING);
    search(9, &fixed, &[])
        .says("7 is the first fixed version; 6 is the last bad one.")
        .ends("BISECT first-fixed=7 ");
    search(9, &others, &[]).exits(1).ends("BISECT both-ends-fail");
}

#[test]
fn a_rare_failure_is_found_beside_one_that_is_always_there() {
    let body = COUNT_BY_VERSION.to_owned()
        + &case("always", "1", ORDERING)
        + &case("rare", "$v -ge 3 -a $((n % 8)) = 0", ORDERING);
    search(4, &body, &[]).exits(0).ends("BISECT first-bad=3 ");
}

#[test]
fn a_flake_that_turns_up_at_both_ends_gives_way_to_another_bug() {
    let flake = case("flake", "$v = 8 -o $n = 9", ORDERING);
    let bench = versions(8, &(COUNT_BY_VERSION.to_owned() + &flake + &case("old", "$v -le 4", ORDERING)));
    let args = ["--end-runs=14", "--", "./p", "{}"];
    bisect(&bench, &args).says("FOLLOWING flake").says("FOLLOWING old").ends("BISECT first-fixed=5 ");
    bisect(&bench, &args).omits("FOLLOWING flake").says("FOLLOWING old").ends("BISECT first-fixed=5 ");
}

#[test]
fn a_skip_now_and_then_does_not_make_a_version_untestable() {
    let body =
        format!("{COUNT}\n{}{}", fails_if("$((n % 4)) = 0", UNSUPPORTED), fails_if("$v -ge 6", WRONG_DATA));
    search(8, &body, &[]).exits(0).omits("untestable").ends("BISECT first-bad=6 ");
}

#[test]
fn the_command_may_be_one_case() {
    let bench = Bench::new();
    bench.write("list", "sim\nfault\n");
    let library = format!("{}/{{}}/libcuda.so.1", dist("").display());
    let search = |word| {
        bench.faulty(&BISECT, "flat-launch").args(["--end-runs=5", "--", word, "--libcuda", &library]).run()
    };
    search("launch_abi/typo").exits(2).says("matches no case");
    assert!(!bench.path("state").exists());
    search("launch_abi/grid_3d")
        .exits(0)
        .says("FOLLOWING launch_abi/grid_3d: ")
        .ends("BISECT first-bad=fault ");
    assert!(!bench.read("state").contains("mixed_widths"));
}

#[test]
fn a_second_stretch_that_hides_the_bug_is_not_taken_for_the_first() {
    let crash = |call| format!("echo VERDICT crash call={call} signal=SIGSEGV; exit 1");
    let other_failures = fails_if("$v -le 3", &crash("f")) + &fails_if("$v -ge 8 -a $v -le 11", &crash("g"));
    search(16, &(other_failures + &fails_if("$v -ge 6", WRONG_DATA)), &[])
        .exits(0)
        .ends("BISECT first-bad=6 ");
    let skips = fails_if("$v -le 2 -o $v -ge 11 -a $v -le 13", UNSUPPORTED);
    search(16, &(skips + &fails_if("$v -ge 9", WRONG_DATA)), &[]).exits(0).ends("BISECT first-bad=9 ");
}

#[test]
fn another_failure_now_and_then_does_not_make_a_version_untestable() {
    let body = format!("{COUNT}\n{}{}", fails_if("$((n % 4)) = 0", HANG), fails_if("$v -ge 9", WRONG_DATA));
    for flags in [&[][..], &["--bad=wrong-data"]] {
        search(16, &body, flags).exits(0).omits("untestable").ends("BISECT first-bad=9 ");
    }
}

#[test]
fn a_regression_goes_before_an_old_failure_to_start_and_both_are_named() {
    let settings = fails_if("$v -le 3", "CUPROBE_FAULT='error call=cuInit code=999'")
        + &fails_if("$v -ge 9", "CUPROBE_FAULT=drop-launch");
    (search_real(16, &settings, "module_load --case globals").exits(0))
        .says("NOTE the ends also differ in module_load\n")
        .ends("BISECT first-bad=9 ");
}
