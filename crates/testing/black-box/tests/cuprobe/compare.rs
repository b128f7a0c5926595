//! `cuprobe compare`.

use crate::kit::*;

const PROBES: [&str; 4] = ["streams_events_probe", "victory_atomics", "wedge_ab", "wedge_recover"];

/// Saves a run of as many probes as there are bodies.
fn save(bench: &Bench, label: &str, library: &str, bodies: &[&str]) {
    for (name, body) in PROBES.iter().zip(bodies) {
        bench.probe(name, body);
    }
    let mut command = bench.command(&["run", "--label", label, "--json", &format!("{library}.json")]);
    command.args(&PROBES[..bodies.len()]).env("LIBRARY", library).run();
}

#[test]
fn every_kind_of_change_is_named() {
    let bench = Bench::new();
    save(&bench, "host", "580", &[PASS, HANG, HANG, PASS]);
    save(&bench, "guest", "590", &[WRONG_DATA, PASS, WRONG_DATA]);
    (bench.run(&["compare", "580.json", "590.json"]).exits(1))
        .says("Regressed:\n - streams_events_probe: OK -> FAIL wrong-data")
        .says("Fixed:\n - victory_atomics")
        .says("Failing differently:\n - wedge_ab")
        .says("Missing:\n - wedge_recover")
        .says("driver version 580 host\n driver version 590 guest")
        .omits("driver kernel")
        .ends("COMPARE regressed=1 different=1 fixed=1 missing=1 new=0");
    bench.run(&["compare", "590.json", "590.json"]).exits(0).ends("COMPARE regressed=0 different=0");
}

#[test]
fn only_a_regression_against_the_first_exits_1() {
    let cases = [
        (HANG, PASS, 0),
        (HANG, WRONG_DATA, 0),
        (PASS, HANG, 1),
        (PASS, NO_DEVICE, 1),
        (PASS, "kill -KILL $PPID", 1),
        (PASS, UNSUPPORTED, 125),
        (NO_DEVICE, NO_DEVICE, 125),
    ];
    let bench = Bench::new();
    for (before, after, exit) in cases {
        save(&bench, "a", "1", &[before]);
        save(&bench, "b", "2", &[after]);
        bench.run(&["compare", "1.json", "2.json"]).exits(exit);
    }
}

#[test]
fn a_hundred_guests_fit_on_a_screen() {
    let bench = Bench::new();
    save(&bench, "same", "580", &[PASS, PASS]);
    save(&bench, "same", "590", &[PASS, HANG]);
    let mut command = bench.command(&["compare"]);
    for guest in 0..100 {
        let file = format!("g{guest}.json");
        bench.write(&file, bench.read(if guest % 40 == 7 { "590.json" } else { "580.json" }));
        command.arg(file);
    }
    let ran = command.run();
    ran.exits(1).says("in g7.json, g47.json, g87.json").ends("COMPARE regressed=3 ");
    assert!(ran.stdout.lines().count() < 25, "{}", ran.stdout);
}

#[test]
fn markdown_keeps_labels_and_output_as_text() {
    let bench = Bench::new();
    save(&bench, "host", "580", &[PASS]);
    save(&bench, "a|b `c` <img>\n# @all", "590", &["echo '``` <b>'; exit 1"]);
    let ran = bench.run(&["compare", "--markdown", "580.json", "590.json"]);
    let page = &ran.exits(1).says("### Regressed").says("### What was the same").stdout;
    let head = "| probe | `host` | `` a\\|b `c` <img>\\n# @all `` |\n|---|---|---|\n";
    assert!(page.starts_with(head) && page.contains("\n      ``` <b>\n"), "{page}");
}

#[test]
fn format_1_stays_readable() {
    let bench = Bench::new();
    let sample = fixture("run-v1.json");
    bench.write("old.json", &sample);
    bench.write("resaved.json", format!("\u{feff}{}", sample.replace('\n', "\r\n")));
    save(&bench, "new", "590", &[PASS, PASS, PASS, PASS]);
    for old in ["old.json", "resaved.json"] {
        (bench.run(&["compare", "590.json", old]).exits(1))
            .says("wedge_ab: OK -> FAIL 1 in 3: wrong-data stage=launch pattern=stale in sample")
            .says("wedge_recover: OK -> FAIL never finished")
            .says("streams_events_probe: OK -> SKIP");
    }
}

#[test]
fn a_truncated_or_foreign_file_is_named_with_its_line() {
    let bench = Bench::new();
    let sample = fixture("run-v1.json");
    bench.write("good.json", &sample);
    let cases = [
        (sample.lines().take(9).collect::<Vec<_>>().join("\n"), "line 9: the file is cut short"),
        (String::new(), "line 1: the file is cut short"),
        ("\n\n{\"name\": 1}".into(), "line 3: not a result"),
        ("STATUS OK".into(), "line 1: not a result"),
        (sample.replace("cuprobe-run", "other"), "line 2: the format is"),
        (sample.replace("\"format_version\": 1", "\"format_version\": 2"), "line 3: format version 2"),
    ];
    for (content, message) in cases {
        bench.write("bad.json", content);
        bench.run(&["compare", "good.json", "bad.json"]).exits(2).says(&format!("bad.json: {message}"));
    }
    bench.run(&["compare", "good.json", "/dev/zero"]).exits(2).says("larger than");
    bench.run(&["compare", "good.json", "absent.json"]).exits(2).says("absent.json");
    bench.run(&["compare", "good.json"]).exits(2);
}

/// Saves a run of one probe with these cases.
fn save_cases(bench: &Bench, file: &str, results: &[&str]) {
    bench.probe_with_cases("stream_order", results);
    bench.run(&["run", "stream_order", "--json", file]);
}

#[test]
fn more_failing_cases_behind_the_same_verdict_are_regressions() {
    let bench = Bench::new();
    let fault = "error code=801 call=cuMemsetD8,cuMemHostRegister";
    for (file, fault) in [("a.json", fault), ("b.json", &format!("{fault},cuMemcpyDtoD,cuMemAllocManaged"))] {
        bench.faulty(&["run", "device_memory", "host_memory", "--json", file], fault).run().exits(1);
    }
    (bench.run(&["compare", "a.json", "b.json"]).exits(1))
        .says("- device_memory/device_copy: OK -> FAIL driver-error call=cuMemcpyDtoD_v2 code=801")
        .says("- host_memory/managed: OK -> FAIL")
        .omits("host_memory/registered:");
    bench
        .run(&["compare", "b.json", "a.json"])
        .exits(0)
        .says("Fixed:")
        .ends("COMPARE regressed=0 different=0 ");
}

#[test]
fn strict_also_fails_on_another_kind_and_on_lost_coverage() {
    const KNOWN: &str = "a FAIL wrong-data stage=launch pattern=stale";
    let cases: [(&[&str], &str, i32, i32); 9] = [
        (
            &[KNOWN, "b OK", "c SKIP", "d FAIL hang call=x"],
            "regressed=0 different=0 fixed=0 missing=0 new=1",
            0,
            1,
        ),
        (
            &["a FAIL wrong-data stage=launch pattern=zeros", "b OK", "c SKIP"],
            "regressed=0 different=0 fixed=0 missing=0",
            0,
            0,
        ),
        (
            &["a FAIL wrong-data stage=unknown pattern=junk", "b OK", "c SKIP"],
            "regressed=0 different=0",
            0,
            0,
        ),
        (
            &["a FAIL wrong-data stage=upload pattern=stale", "b OK", "c SKIP"],
            "regressed=0 different=1",
            0,
            1,
        ),
        (&[KNOWN, "b SKIP", "c SKIP"], "regressed=0 different=0 fixed=0 missing=1", 0, 1),
        (&[KNOWN, "c SKIP"], "regressed=0 different=0 fixed=0 missing=1", 0, 1),
        (&[KNOWN, "b OK", "c OK", "d OK"], "regressed=0 different=0 fixed=0 missing=0 new=2", 0, 0),
        (&[KNOWN, "b OK", "c FAIL hang call=x"], "regressed=1 ", 1, 1),
        (&["a OK", "b FAIL hang call=x", "c SKIP"], "regressed=1 different=0 fixed=1", 1, 1),
    ];
    let bench = Bench::new();
    save_cases(&bench, "base.json", &[KNOWN, "b OK", "c SKIP"]);
    for (results, counts, exit, strict_exit) in cases {
        save_cases(&bench, "new.json", results);
        bench.run(&["compare", "base.json", "new.json"]).exits(exit).ends(&format!("COMPARE {counts}"));
        bench.run(&["compare", "--strict", "base.json", "new.json"]).exits(strict_exit);
    }
}

#[test]
fn a_probe_with_a_failing_case_can_still_regress_as_a_whole() {
    let bench = Bench::new();
    save_cases(&bench, "base.json", &["a FAIL hang call=x", "b OK"]);
    for body in [NO_DEVICE, HANG, "kill -KILL $PPID"] {
        bench.probe("stream_order", body);
        bench.run(&["run", "stream_order", "--json=new.json"]);
        let ran = bench.run(&["compare", "base.json", "new.json"]);
        ran.exits(1).ends("COMPARE regressed=1 different=0 fixed=0 missing=0");
    }
}

#[test]
fn a_file_without_cases_is_compared_probe_by_probe() {
    let bench = Bench::new();
    bench.write("old.json", fixture("run-v1.json"));
    bench.probe_with_cases("victory_atomics", &["a OK", "b FAIL hang call=x", "c FAIL hang call=x"]);
    bench.run(&["run", "victory_atomics", "--json=new.json"]).exits(1);
    bench
        .run(&["compare", "old.json", "new.json"])
        .exits(1)
        .says("- victory_atomics: OK -> FAIL")
        .ends("COMPARE regressed=1 ");
}

#[test]
fn one_file_in_markdown_is_a_bug_report() {
    let bench = Bench::with_probe("wedge_ab", &format!("echo 'DIAG ``` <b>'; {WRONG_DATA}"));
    bench.probe_with_cases("stream_order", &["a OK", "b FAIL wrong-data stage=launch pattern=zeros"]);
    bench.run(&["run", "--json=r.json", "--label=@all|x"]).exits(1);
    (bench.run(&["compare", "--markdown", "r.json"]).exits(0))
        .says("| `stream_order` | FAIL | 1 ok, 1 failed |")
        .says("### `wedge_ab: wrong-data stage=launch pattern=stale`\n\n DIAG ``` <b>\n")
        .says(" also in: stream_order/b\n replay: ")
        .says("| label | `@all\\|x` |")
        .says("| `driver version` | `580.1` |");
    bench.write("old.json", fixture("run-v1.json"));
    bench
        .run(&["compare", "--markdown", "old.json"])
        .exits(0)
        .says("### `wedge_ab: 1 in 3: wrong-data")
        .says("never finished");
}

#[test]
fn a_probe_that_failed_at_its_exit_and_now_does_not_start_has_regressed() {
    let bench = Bench::new();
    let save = |file, fault| bench.faulty(&["run", "module_load", "--json", file], fault).run();
    save("base.json", "crash call=exit");
    for fault in ["error call=cuInit code=999", "error call=cuInit code=100"] {
        save("new.json", fault);
        bench.run(&["compare", "base.json", "new.json"]).exits(1).ends("COMPARE regressed=1 different=0 ");
    }
}
