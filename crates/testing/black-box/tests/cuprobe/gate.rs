//! A gate is green only if nothing new went wrong and something was tested.

use crate::kit::*;

const KNOWN: &str = "hang call=x";
const NEW: &str = "crash call=y signal=SIGSEGV";
const CASES: [&str; 3] = ["a", "b", "c"];

/// A made-up run of a probe, and an expectations file for it.
#[derive(Debug, Default)]
struct Story {
    expectations: String,
    lines: Vec<String>,
    ending: String,
    has_something_new: bool,
    has_tested: bool,
    is_damaged: bool,
}

impl Story {
    fn whole(random: &mut fastrand::Rng) -> Story {
        let mut story = Story::default();
        story.lines.extend(["PROBE stream_order version=1 seed=0x1".into(), "PLAN cases=3".into()]);
        let mut failures = Vec::new();
        for case in CASES {
            story.add_case(case, random, &mut failures);
        }
        if random.usize(..10) == 0 {
            story.lines.push(format!("OUTSIDE_CASES {NEW}"));
            story.has_something_new = true;
            failures.push(NEW);
        }
        story.lines.push(format!("TOTALS results={}", story.lines.len() - 2));
        let (verdict, status, code) = match failures.first() {
            Some(&first) => (first, "FAIL", 1),
            None if story.has_tested => ("pass", "OK", 0),
            None => ("unsupported", "SKIP", 125),
        };
        story.lines.extend([format!("VERDICT {verdict}"), format!("STATUS {status}")]);
        story.ending = format!("exit {code}");
        story
    }

    fn add_case(&mut self, case: &str, random: &mut fastrand::Rng, failures: &mut Vec<&'static str>) {
        let (rule, allowed): (_, &[_]) =
            [("", &["OK"][..]), ("fail hang", &[KNOWN]), ("flaky hang", &["OK", KNOWN]), ("skip", &["SKIP"])]
                [random.usize(..4)];
        if !rule.is_empty() {
            self.expectations += &format!("stream_order/{case} {rule}\n");
        }
        let choices = if random.usize(..8) == 0 { &["OK", "SKIP", KNOWN, NEW] } else { allowed };
        let result = choices[random.usize(..choices.len())];
        self.has_something_new |= !allowed.contains(&result);
        self.has_tested |= result != "SKIP";
        if matches!(result, "OK" | "SKIP") {
            return self.lines.push(format!("CASE {case} {result}"));
        }
        if result == KNOWN && random.usize(..6) == 0 {
            self.lines.push(format!("ALSO_FAILED {NEW}"));
            self.has_something_new = true;
        }
        self.lines.push(format!("CASE {case} FAIL {result}"));
        failures.push(result);
    }

    /// Any lines but the first two, which say whose output it is and that it counts its results.
    fn lose_lines(&mut self, random: &mut fastrand::Rng) {
        for _ in 0..random.usize(1..=2) {
            self.lines.remove(random.usize(2..self.lines.len()));
        }
        self.is_damaged = true;
    }

    fn end_early(&mut self, random: &mut fastrand::Rng) {
        self.lines.truncate(random.usize(..self.lines.len() - 1));
        self.ending = ["exit 0", "exit 1", "exit 125", "kill -KILL $$"][random.usize(..4)].into();
        (self.is_damaged, self.has_something_new) = (true, true);
    }
}

#[test]
fn any_mix_of_failures_lost_lines_and_early_ends_passes_only_if_nothing_is_new() {
    let bench = Bench::new();
    let list = format!("[ \"$1\" = --list ] && exec printf '%s\\n' {}", CASES.join(" "));
    bench.script("stream_order", &format!("{list}\ncat lines; . ./ending"));
    let mut passes = 0;
    for seed in 0..500 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut story = Story::whole(random);
        match random.usize(..5) {
            0 | 1 => story.lose_lines(random),
            2 => story.end_early(random),
            _ => {}
        }
        bench.write("known", &story.expectations);
        bench.write("lines", story.lines.iter().map(|line| format!("{line}\n")).collect::<String>());
        bench.write("ending", &story.ending);
        let ran = bench.run(&["run", "stream_order", "--expect=known"]);
        let (is_green, may_be_green) =
            (ran.status.code() == Some(0), story.has_tested && !story.has_something_new);
        let is_right = is_green == may_be_green || (story.is_damaged && !is_green);
        assert!(is_right, "seed {seed}: {story:#?}\n{}", ran.stdout);
        passes += usize::from(is_green);
    }
    assert!(passes > 50, "only {passes} gates were green");
}

#[test]
fn a_ports_known_wrong_data_hides_no_new_failure() {
    let bench = Bench::new();
    bench.write("known", "wedge_ab fail wrong-data stage=launch\n");
    let run = |new: &str, json| {
        let args = ["run", "wedge_ab", "--timeout=1", "--expect=known", json];
        bench.faulty(&args, &format!("drop-launch from=2{new}")).run()
    };
    run("", "--json=before.json").exits(0);
    for (new, shown) in [
        ("; crash call=cuLaunchKernel from=3", "crash call=cuLaunchKernel"),
        ("; hang call=cuLaunchKernel from=3", "hang call=cuLaunchKernel"),
        ("; error call=cuLaunchKernel from=3 code=719", "driver-error call=cuLaunchKernel code=719"),
        ("; crash call=exit", "crash call=exit"),
    ] {
        run(new, "--json=after.json").exits(1).says(shown);
        bench.run(&["compare", "--strict", "before.json", "after.json"]).exits(1).says(shown);
    }
}

#[test]
fn another_programs_known_wrong_data_hides_no_crash_either() {
    let bench = Bench::new();
    bench.script("original", "echo STEP 1 vsub bad=5/32768; eval \"$THEN\"; echo STATUS FAIL; exit 1");
    bench.run(&["run", "./original", "--write-expect=known"]).exits(1);
    let mut gate = bench.command(&["run", "./original", "--expect=known"]);
    gate.run().exits(0);
    gate.env("THEN", "kill -SEGV $$").run().exits(1).says("crash signal=SIGSEGV");
}

#[test]
fn a_written_flaky_line_accepts_no_other_kind_and_a_bare_one_accepts_any() {
    let bench = Bench::new();
    // It fails in its first run and seldom after, so three runs would not show that it is flaky.
    bench.probe("wedge_ab", &format!("{COUNT}; [ $n -lt 9 ] && {{ {WRONG_DATA}; }}; {PASS}"));
    bench.run(&["run", "wedge_ab", "--write-expect=known"]).exits(1);
    assert!(bench.read("known").ends_with("\nwedge_ab flaky wrong-data stage=launch\n"));
    bench.probe("wedge_ab", HANG);
    bench.run(&["run", "wedge_ab", "--expect=known"]).exits(1);
    bench.write("known", "wedge_ab flaky\n");
    bench.run(&["run", "wedge_ab", "--expect=known"]).exits(0);
}

#[test]
fn a_gate_in_which_every_case_skips_is_not_green_and_nothing_is_written() {
    let bench = Bench::new();
    bench.probe_with_cases("stream_order", &["a SKIP", "b SKIP"]);
    bench.write("known", "stream_order/* skip\n");
    bench.run(&["run", "stream_order", "--expect=known"]).exits(125);
    bench.run(&["run", "stream_order", "--write-expect=new"]).exits(125);
    assert!(!bench.path("new").exists());
}

#[test]
fn a_case_that_had_a_line_or_passed_earlier_and_has_no_result_is_a_surprise() {
    let bench = Bench::new();
    bench.script("mine", &format!("{COUNT}; echo CASE a OK; [ $n = 1 ] && echo CASE b OK; exit 0"));
    bench.write("known", "");
    let ran = bench.run(&["run", "./mine", "--repeat=2", "--expect=known"]);
    assert_ne!(ran.says("mine/b").status.code(), Some(0));
    bench.write("known", "mine/b fail\n");
    bench.run(&["run", "./mine", "--expect=known"]).exits(1).says("mine/b: no such case");
}

#[test]
fn a_ports_cases_run_whether_or_not_its_experiment_fails() {
    let bench = Bench::new();
    let run = ["run", "streams_events_probe", "victory_atomics"];
    (bench.faulty(&run, "drop-launch once=1").run().exits(1))
        .says(" failed=2 skipped=0 untested=0 not-run=0\nRUN ");
}
