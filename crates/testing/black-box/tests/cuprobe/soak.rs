//! `run --for`. Where a test needs a number of rounds, the soak is long and something else ends it.

use super::bisect::fails_if;
use super::sshd::guest;
use super::via::{BREAK_THE_LINK, BREAKABLE};
use crate::kit::*;
use nix::sys::signal::Signal;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

/// Sets `$n` to the number of this run, in the bench or in its guest.
const NUMBER: &str = r#"cd "${BENCH:-.}"; echo "${0##*/}" "$@" >>order; n=$(grep -c "^${0##*/}" order)"#;

fn numbered(bench: &Bench, name: &str, body: &str) {
    bench.probe(name, &format!("{NUMBER}\n{body}{PASS}"));
}

fn await_runs(bench: &Bench, count: usize) {
    eventually("more runs", || bench.read("order").lines().count() >= count);
}

#[test]
fn the_probes_take_turns_with_a_search_until_the_time_is_up() {
    let bench = Bench::new();
    numbered(&bench, "call_sequence", "");
    numbered(&bench, "wedge_ab", &fails_if("$n = 2", "sleep 20"));
    let soak = bench.start(&["run", "--for=10m", "--json=r.json"]);
    await_runs(&bench, 6);
    soak.stop(Signal::SIGTERM);
    assert_eq!(bench.read("order"), "call_sequence\ncall_sequence --search 15\nwedge_ab\n".repeat(2));

    let ran = bench.run(&["run", "wedge_ab", "--for=2s", "--json=r.json"]);
    ran.exits(0).says(" dropouts=0").ends("STATUS OK").omits("Stopped").omits("not run");
    assert!(bench.json("r.json")["soak"]["seconds"].as_u64().unwrap() >= 2);
}

#[test]
fn the_first_round_is_always_whole_and_covers_every_device() {
    let bench = Bench::new();
    let run = ["run", "wedge_ab", "victory_atomics", "--for=1ms", "--device=all"];
    bench.simulated(&run).run_on("devices=2").exits(0).says("rounds=1 ").says("RUN ok=4 ");
}

#[test]
fn a_time_is_read_as_people_write_it() {
    let bench = Bench::with_probe("wedge_ab", WRONG_DATA);
    for (text, seconds) in [("90", 90), ("8h", 28_800), ("1.5H", 5400), ("1h 30M", 5400), ("2 days", 172_800)]
    {
        bench.run(&["run", "--for", text, "--fail-fast", "--json=r.json"]).exits(1);
        assert_eq!(bench.json("r.json")["soak"]["planned_seconds"], seconds, "{text}");
    }
    for text in ["0", "0s", "-1h", "soon", "8:00", "1y"] {
        bench.run(&["run", "--for", text]).exits(2).says("such as 90s, 30m, 8h");
    }
}

#[test]
fn a_failure_is_printed_while_its_probe_still_runs() {
    let bench = Bench::new();
    let run = ["run", "launch_abi", "--for=1h", "--timeout=600", "--seed=7"];
    let mut soak = bench.faulty(&run, "drop-launch; hang call=cuDevicePrimaryCtxRelease").start();
    let line = soak.stdout.as_mut().unwrap().lines().next().unwrap().unwrap();
    soak.stop(Signal::SIGTERM).says("Stopped: interrupted");
    let (time, rest) = line.strip_prefix("FAILURE time=").unwrap().split_once(' ').unwrap();
    assert!(humantime::parse_rfc3339(time).is_ok(), "{line}");
    assert!(
        rest.starts_with("seed=0x00000007 device=0 launch_abi/mixed_widths: wrong-data stage=launch"),
        "{line}"
    );
}

#[test]
fn an_interruption_gives_the_summary_of_the_rounds_so_far() {
    for (failure, last_line) in [("", "STATUS OK"), (&*fails_if("$n = 2 -o $n = 3", HANG), "STATUS FAIL")] {
        let bench = Bench::new();
        numbered(&bench, "wedge_ab", failure);
        let soak = bench.start(&["run", "--for=1h"]);
        await_runs(&bench, 6);
        let ran = soak.stop(Signal::SIGINT);
        ran.says("Stopped: interrupted").says("SOAK seconds=").ends(last_line);
        assert_eq!(ran.status.code(), None);
        assert_eq!(ran.stdout.matches("FAILURE time=").count(), if failure.is_empty() { 0 } else { 2 });
    }
}

#[test]
fn fail_fast_ends_it_at_the_first_failure_that_is_not_expected() {
    let bench = Bench::new();
    numbered(&bench, "victory_atomics", &format!("{HANG}\n"));
    numbered(&bench, "wedge_ab", &fails_if("$n = 3", WRONG_DATA));
    bench.write("known", "victory_atomics fail hang\ncall_sequence.search flaky\n");
    let ran = bench.run(&["run", "--for=1h", "--fail-fast", "--expect=known"]);
    ran.exits(1)
        .says("wedge_ab: 1 in 3: wrong-data")
        .says("rounds=2 ")
        .says("(--fail-fast)")
        .omits("warning");
    assert_eq!(ran.stdout.matches("FAILURE time=").count(), 1);
    assert_eq!(bench.read("order"), "victory_atomics\nwedge_ab\n".repeat(3));
}

#[test]
fn a_finding_of_the_search_is_reported_with_its_script_and_can_be_omitted() {
    let bench = Bench::new();
    let real = dist("call_sequence");
    bench.script(
        "call_sequence",
        &format!("[ \"$1\" = --search ] && exec '{}' \"$@\"; {PASS}", real.display()),
    );
    let ran = with_fault(bench.command(&["run", "--for=1h", "--fail-fast"]), "drop-launch").run();
    ran.exits(1).says(" call_sequence.search: wrong-data");
    let after_its_heading = ran.stdout.lines().skip_while(|line| !line.contains("SHRUNK ")).nth(1);
    assert!(after_its_heading.is_some_and(|step| step.starts_with("      ")), "{}", ran.stdout);
    assert!(ran.replay().contains("call_sequence --search 15 --fail-fast --seed 0x"), "{}", ran.stdout);

    bench.write("known", "call_sequence.search omit\n");
    bench
        .run(&["run", "call_sequence", "--for=1ms", "--expect=known"])
        .exits(0)
        .says("call_sequence.search NOT RUN omitted");
}

#[test]
fn it_does_not_go_on_where_nothing_can_be_tested_but_does_tell_of_a_driver_that_goes() {
    let bench = Bench::with_probe("wedge_ab", NO_DEVICE);
    bench.run(&["run", "--for=1h"]).exits(125).says("rounds=1 ");
    numbered(&bench, "wedge_ab", &fails_if("$n = 3", NO_DEVICE));
    bench.run(&["run", "--for=1h", "--fail-fast"]).exits(1).says(" wedge_ab: no-driver reason=no-device");
}

#[test]
fn a_guest_that_returns_with_the_same_boot_id_has_only_dropped_out() {
    let Some(bench) = guest() else { return };
    numbered(&bench, "wedge_ab", &fails_if("$n = 2", "sleep 1; touch down; sleep 600"));
    let mut soak = bench.start(&["run", "--ssh=guest", "--for=1h", "--json=r.json"]);
    let warning = BufReader::new(soak.child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(warning.contains("cannot reach guest") && warning.contains("waiting up to"), "{warning}");
    std::fs::remove_file(bench.path("down")).unwrap();
    await_runs(&bench, 4);
    let ran = soak.stop(Signal::SIGTERM);
    ran.says("DROPOUT time=").says(" dropouts=1").omits("FAILURE").ends("STATUS OK");
}

#[test]
fn a_broken_link_is_counted_and_is_no_failure() {
    let bench = Bench::new();
    numbered(&bench, "wedge_ab", &fails_if("$n = 1 -o $n = 3", BREAK_THE_LINK));
    let soak = bench.start(&["run", "--via", BREAKABLE, "--for=1h", "--fail-fast"]);
    await_runs(&bench, 5);
    soak.stop(Signal::SIGTERM).says(" dropouts=2").omits("FAILURE").ends("STATUS OK");
}

#[test]
fn a_link_that_breaks_after_a_known_failure_is_no_failure_either() {
    let bench = Bench::new();
    let break_link = fails_if("$n = 2", &format!("sleep 1; {BREAK_THE_LINK}"));
    numbered(
        &bench,
        "wedge_ab",
        &format!("echo CASE a FAIL hang call=cuCtxSynchronize\n{break_link}{HANG}\n"),
    );
    bench.write("known", "wedge_ab/a fail hang\n");
    let soak =
        bench.start(&["run", "wedge_ab", "--via", BREAKABLE, "--for=1h", "--fail-fast", "--expect=known"]);
    await_runs(&bench, 4);
    soak.stop(Signal::SIGTERM).says(" dropouts=1").omits("FAILURE").ends("STATUS OK");
}

#[test]
fn the_result_file_stops_growing_although_every_failure_is_new() {
    let bench = Bench::new();
    numbered(&bench, "victory_atomics", "");
    numbered(&bench, "wedge_ab", "echo CASE a FAIL driver-error call=cuInit code=$n; exit 1\n");
    let mut soak = bench.command(&["run", "--for=1h", "--json=r.json"]);
    let soak = Running::from(soak.stdout(Stdio::null()).spawn().unwrap());
    let lines_after = |rounds: usize| {
        await_runs(&bench, 2 * rounds);
        bench.read("r.json").lines().count()
    };
    let (early, late) = (lines_after(25), lines_after(250));
    soak.stop(Signal::SIGTERM);
    assert_eq!(early, late);
}

#[test]
fn a_failure_counts_although_an_interruption_cuts_its_probe_short() {
    // A held probe has printed only ON_FAILURE. One that cannot be held has printed its CASE line.
    for (line, title) in [
        ("ON_FAILURE worker=1 case=a verdict=hang call=cuInit", "wedge_ab/a: hang call=cuInit"),
        ("ON_FAILURE worker=1 case= verdict=hang call=cuInit", "wedge_ab: 1 in 2: hang call=cuInit"),
        ("CASE a FAIL hang call=cuInit", "wedge_ab/a: hang call=cuInit"),
    ] {
        let bench = Bench::new();
        // The output is more than a pipe holds, so cuprobe has read the line when `seen` appears.
        let fail = format!("echo {line}; yes | head -n 100000; echo >seen; sleep 600");
        numbered(&bench, "wedge_ab", &fails_if("$n = 2", &fail));
        let soak = bench.start(&["run", "--for=1h", "--json=r.json"]);
        bench.await_file("seen");
        soak.stop(Signal::SIGINT).ends("STATUS FAIL").says(&format!("\n{title}")).says(" untested=0 ");
        assert_eq!(bench.json("r.json")["exit"], 1);
    }
}

#[test]
fn an_interruption_while_the_guest_is_away_is_no_pass() {
    let bench = Bench::new();
    numbered(&bench, "wedge_ab", &fails_if("$n = 2", BREAK_THE_LINK));
    // The second connection finds the guest still up, so the probe is not blamed. No later one succeeds.
    let via = format!("echo >>calls; [ $(wc -l <calls) -le 2 ] || exit; {BREAKABLE}");
    let soak = bench.start(&["run", "--via", &via, "--for=1h"]);
    eventually("a refused connection", || bench.read("calls").lines().count() >= 3);
    soak.stop(Signal::SIGINT).ends("STATUS FAIL").says("the guest had not come back").says(" failed=0 ");
}

#[test]
fn an_interruption_after_a_whole_round_still_writes_the_expectations() {
    let bench = Bench::new();
    numbered(&bench, "wedge_ab", &fails_if("$n = 2", HANG));
    let soak = bench.start(&["run", "wedge_ab", "--for=1h", "--write-expect=known"]);
    await_runs(&bench, 3);
    soak.stop(Signal::SIGINT).says("Wrote the expectations");
    let written = bench.read("known");
    assert!(written.ends_with("\nwedge_ab flaky hang call=cuCtxSynchronize\n"), "{written}");
}

#[test]
fn it_goes_on_when_it_cannot_save_and_saves_again_later() {
    let bench = Bench::new();
    bench.write("out/keep", "");
    let take_the_folder = fails_if("$n = 2", "mv out away; sleep 1") + &fails_if("$n = 4", "mv away out");
    numbered(&bench, "wedge_ab", &take_the_folder);
    let soak = bench.start(&["run", "--for=1h", "--json=out/r.json"]);
    await_runs(&bench, 6);
    soak.stop(Signal::SIGTERM).says("cannot save").ends("STATUS OK");
    assert!(bench.json("out/r.json")["soak"]["rounds"].as_u64() >= Some(5));
}

#[test]
fn a_link_that_stalls_is_a_dropout() {
    let bench = Bench::new();
    // The probe's parent is cuprobe's agent.
    numbered(&bench, "wedge_ab", &fails_if("$n = 2", "kill -STOP $PPID; sleep 4; kill -KILL $PPID"));
    let soak = bench.start(&["run", "--via=env", "--guest-timeout=2", "--for=1h"]);
    await_runs(&bench, 4);
    soak.stop(Signal::SIGTERM).says(" dropouts=1").omits("FAILURE").ends("STATUS OK");
}

#[test]
fn a_link_that_breaks_after_the_time_is_up_is_a_dropout_too() {
    let bench = Bench::new();
    let slow = fails_if("$n = 2", &format!("sleep 5; {BREAK_THE_LINK}"));
    numbered(&bench, "wedge_ab", &slow);
    bench.run(&["run", "--via", BREAKABLE, "--for=4s"]).exits(0).says(" dropouts=1");
}

#[test]
fn a_stop_during_a_hung_call_is_no_pass() {
    let bench = Bench::new();
    numbered(&bench, "wedge_ab", &fails_if("$n = 3", "sleep 4; echo >hung; sleep 600"));
    let soak = bench.start(&["run", "--for=1h"]);
    bench.await_file("hung");
    soak.stop(Signal::SIGTERM).says("silent").omits("STATUS OK");
}

#[test]
fn a_log_gets_the_rounds_the_unexpected_failures_and_the_time_left_now_and_then() {
    let bench = Bench::new();
    numbered(&bench, "victory_atomics", &format!("{HANG}\n"));
    // Each round outlasts a tenth of the soak, so a line is due after each.
    numbered(&bench, "wedge_ab", &format!("sleep 2\n{}", fails_if("$n = 1", WRONG_DATA)));
    bench.write("known", "victory_atomics fail hang\n");
    let mut soak = bench.start(&["run", "--for=20s", "--expect=known"]);
    let line = soak.await_line("PROGRESS time=");
    let (state, left) = line.trim().split_once(" seconds_left=").unwrap();
    assert!(left.parse::<u32>().unwrap() <= 18, "{line}");
    // On a busy machine, the first line may come before the first round has ended.
    let state = if state.contains("rounds=0") { &soak.await_line("PROGRESS time=") } else { state };
    assert!(state.contains(" rounds=1 failures=1"), "{state}");
    assert_eq!(soak.stop(Signal::SIGTERM).stderr.matches("rounds=").count(), 0);
}

#[test]
fn a_terminal_gets_the_progress_in_place_and_a_pipe_beside_it_gets_lines() {
    let bench = Bench::new();
    // The first round fails, and outlasts a tenth of the soak. The second ends the soak.
    let first = fails_if("$n = 1", &format!("sleep 2; {WRONG_DATA}"));
    numbered(&bench, "wedge_ab", &format!("{first}sleep 1; kill $PPID; sleep 20\n"));
    let on_a_terminal = |command: &str| {
        bench.write("order", "");
        let command = format!("stty cols 100 rows 24; {command}");
        bench.command_of("script").args(["-qec", &command, "/dev/null"]).env("TERM", "xterm").run()
    };
    let ran = on_a_terminal("./cuprobe run --for 20s");
    ran.says("rounds=0 failures=0, ")
        .says("s left: wedge_ab")
        .says("rounds=1 failures=1, ")
        .omits("PROGRESS");
    assert!(ran.stdout.contains("\r\x1b[2K"), "the line is never cleared");
    on_a_terminal("./cuprobe run --for 20s >log").says("rounds=1 failures=1, ");
    bench.holds("log", "PROGRESS time=");
}
