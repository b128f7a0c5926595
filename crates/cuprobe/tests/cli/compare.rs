//! `cuprobe compare`.

use crate::bench::*;

const PROBES: [&str; 4] = ["streams_events_probe", "victory_atomics", "wedge_ab", "wedge_recover"];

/// Saves a run of as many probes as there are bodies.
fn save(bench: &Bench, label: &str, library: &str, bodies: &[&str]) {
    for (name, body) in PROBES.iter().zip(bodies) {
        bench.probe(name, body);
    }
    let mut command = bench.command(&["run", "--label", label, "--json", &format!("{library}.json")]);
    Ran::of(command.args(&PROBES[..bodies.len()]).env("LIBRARY", library));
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
        .lacks("driver kernel")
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
    let ran = Ran::of(&mut command);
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
