//! `cuprobe bisect`: the state file, through kills, crashes and mix-ups.

use super::bisect::{BISECT, PLAIN, bisect, fails_if, listed, versions};
use crate::kit::*;
use nix::sys::signal::Signal;

/// Makes the state file look as if the machine had rebooted since.
fn reboot(bench: &Bench) {
    let now = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    bench.write("state", bench.read("state").replace(now.trim(), "an-earlier-boot"));
}

fn until_it_ends(bench: &Bench, args: &[&str], between: impl Fn(&Bench)) -> Done {
    for _ in 0..40 {
        let ran = bisect(bench, args);
        if ran.status.code().is_some() {
            return ran;
        }
        between(bench);
    }
    panic!("the search does not end");
}

#[test]
fn a_state_cut_at_any_byte_resumes_to_the_same_answer() {
    let bench = versions(4, &fails_if("$v -ge 3", HANG));
    bisect(&bench, &PLAIN).ends("BISECT first-bad=3 ");
    let whole = bench.read("state");
    let line_ends = whole.match_indices('\n').take(4).flat_map(|(at, _)| [at, at + 1]);
    for length in (0..whole.len()).step_by(397).chain(line_ends).chain([20]) {
        bench.write("state", &whole[..length]);
        let resumed = bisect(&bench, &PLAIN);
        resumed.exits(0).ends("BISECT first-bad=3 ");
        assert!(bench.read("state").starts_with(&whole[..length]), "it must only append");
        bisect(&bench, &PLAIN).ends(resumed.stdout.lines().last().unwrap());
    }
}

#[test]
fn a_kill_loses_only_the_run_in_flight() {
    let body = format!("{COUNT}\n{}", fails_if("$v -ge 6", HANG));
    let calm = versions(8, &body);
    bisect(&calm, &["--", "./p", "{}"]).exits(0);
    let killer = format!("{COUNT}; [ $((n % 20)) = 0 ] && kill -KILL $PPID");
    let rough = versions(8, &format!("{killer}\n{}", fails_if("$v -ge 6", HANG)));
    // The kill may come with another version installed.
    let args = ["--switch=echo {} >installed", "--", "./p"];
    until_it_ends(&rough, &args, |bench| bench.write("installed", "8")).ends("BISECT first-bad=6 ");
    let [needed, made] = [&calm, &rough].map(|bench| bench.read("p.runs").len());
    assert_eq!(made - made / 20, needed);
}

#[test]
fn a_run_that_never_ends_is_reported_and_given_up() {
    let bench = versions(5, &(fails_if("$v = 3", "kill -KILL $PPID") + &fails_if("$v -ge 4", HANG)));
    (until_it_ends(&bench, &PLAIN, |_| {}).says("LOST cuprobe was stopped during a run of 3"))
        .says("\n3 untestable 0 0 0 3 ")
        .ends("BISECT first-bad-range=3..4 ");
}

#[test]
fn a_failure_that_takes_the_machine_down_can_be_bisected() {
    let bench = versions(8, &fails_if("$v -ge 6", "kill -KILL $PPID"));
    until_it_ends(&bench, &PLAIN, reboot).says("\n6 bad 1 0 0 1 guest-lost").ends("BISECT first-bad=6 ");
}

#[test]
fn one_power_cut_does_not_make_a_version_bad() {
    let cut = format!("{COUNT}\n{}", fails_if("$n = 2", "kill -KILL $PPID"));
    let bench = versions(4, &(cut + &fails_if("$v -ge 3", HANG)));
    until_it_ends(&bench, &PLAIN, reboot).says("the machine went down").ends("BISECT first-bad=3 ");
}

#[test]
fn a_hook_that_never_ends_is_given_up() {
    let bench = versions(4, &fails_if("$v -ge 3", HANG));
    let hook = "--switch=[ {} != 1 ] || kill -KILL $PPID; echo {} >installed";
    until_it_ends(&bench, &[hook, "--", "./p"], reboot).says("\n1 untestable").ends("BISECT first-bad=3 ");
}

#[test]
fn interruptions_are_not_held_against_a_version_and_one_search_runs_at_a_time() {
    let slow = fails_if("! -e quick", "echo >started; exec sleep 600");
    let bench = versions(2, &(slow + &fails_if("$v = 2", HANG)));
    for _ in 0..3 {
        bench.write("started", "");
        let cuprobe = bench.start(&[&BISECT[..], &PLAIN].concat());
        bench.await_file("started");
        bisect(&bench, &PLAIN).exits(2).says("in use");
        cuprobe.stop(Signal::SIGINT);
    }
    bench.write("quick", "");
    bisect(&bench, &PLAIN).omits("LOST").ends("BISECT first-bad=2 ");
}

#[test]
fn it_stops_for_a_reboot_after_a_worker_that_will_not_die() {
    let bench = versions(2, &fails_if("$v = 2", &format!("echo UNKILLABLE pid=1; {HANG}")));
    bisect(&bench, &PLAIN).exits(125).says("reboot").ends("BISECT stopped");
    bisect(&bench, &PLAIN).exits(0).ends("BISECT first-bad=2 ");
}

#[test]
fn a_state_file_from_elsewhere_is_refused_and_left_alone() {
    let bench = versions(3, "");
    bisect(&bench, &PLAIN).exits(1);
    let state = bench.read("state");
    bisect(&bench, &["--", "./p", "{}", "x"]).exits(2).says("different search, with another command");
    bisect(&bench, &["--bad=x", "--", "./p", "{}"]).exits(2).says("another --bad");
    bisect(&bench, &["--switch=true", "--", "./p", "{}"]).exits(2).says("another --switch");
    bench.write("list", "1\n3\n2\n");
    bisect(&bench, &PLAIN).exits(2).says("another version list");
    assert_eq!(bench.read("state"), state);

    bench.write("list", "1\n2\n3\n");
    let cases = [
        ("precious".into(), "state: line 1: not a state file"),
        (state.replace("\"format_version\":1", "\"format_version\":2"), "needs a newer cuprobe"),
        (state.replacen("running", "run ning", 1), "state: line 3: the line is damaged"),
    ];
    for (content, message) in cases {
        bench.write("state", &content);
        bisect(&bench, &PLAIN).exits(2).says(message);
        assert_eq!(bench.read("state"), content);
    }
}

#[test]
fn format_1_stays_readable() {
    let bench = Bench::new();
    bench.write("list", "535.261.03\n580.178.04\n590.48.01\n");
    bench.write("state", fixture("bisect-v1.jsonl"));
    (bisect(&bench, &["--end-runs=5", "--switch=./install {}", "--", "./p"]).exits(0))
        .says("535.261.03 untestable 0 0 0 0 will not install")
        .says("580.178.04 good 0 5 0 1\n")
        .ends("BISECT first-bad=590.48.01 ");
}

#[test]
fn a_stored_search_without_the_later_fields_keeps_its_list_and_its_command() {
    // In `ls` order, which a new search would refuse, and with a tab in the command.
    let bench = listed("1\n10\n2\n", &fails_if("$v = 2", WRONG_DATA));
    let header = r#"{"format":"cuprobe-bisect","format_version":1,"versions":["1","10","2"],"command":"./p '{}' $'a\\tb'","bad":null,"switch":null,"manual":false,"ssh":null}"#;
    bench.write("state", format!("{header}\n"));
    bisect(&bench, &["--end-runs=5", "--", "./p", "{}", "a\tb"]).exits(0).ends("BISECT first-bad=2 ");
}

#[test]
fn a_hook_that_outlives_cuprobe_is_waited_for_and_named() {
    for signal in [Signal::SIGKILL, Signal::SIGTERM] {
        let bench = versions(4, &fails_if("$v -ge 3", HANG));
        let slow = "echo $$ >pid; while [ ! -e go ]; do sleep 0.01; done; echo 4 >installed; exit";
        bench.script("install", &format!("{}echo $1 >installed", fails_if("! -e pid", slow)));
        let args = ["--end-runs=5", "--switch=./install {} >/dev/null 2>&1; true", "--", "./p"];
        let cuprobe = bench.start(&[&BISECT[..], &args].concat());
        let pid = bench.await_file("pid");
        cuprobe.stop(signal);

        let impatient = bisect(&bench, &[&["--wait=0.2"], &args[..]].concat());
        impatient
            .exits(125)
            .says(&format!("as process {pid} (install)"))
            .omits("SWITCH")
            .ends("BISECT stopped");
        let patient = bench.start(&[&BISECT[..], &args].concat());
        bench.write("go", "");
        patient.finish().exits(0).ends("BISECT first-bad=3 ");
    }
}

#[test]
fn a_server_that_a_finished_hook_has_started_is_not_waited_for() {
    let bench = versions(2, &fails_if("$v = 2", HANG));
    let hook = "--switch=echo {} >installed; (while [ -e list ]; do sleep 0.1; done) >/dev/null 2>&1 &";
    for _ in 0..2 {
        bisect(&bench, &["--end-runs=5", "--wait=1", hook, "--", "./p"]).exits(0).omits("still running");
    }
}

#[test]
fn a_hook_has_a_deadline() {
    let bench = versions(2, "");
    (bisect(&bench, &["--switch=exec sleep 600", "--switch-timeout=0.2", "--", "./p"]).exits(125))
        .says("--switch-timeout")
        .ends("BISECT stopped");
}
