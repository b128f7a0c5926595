//! Results that cannot be written, or that two runs want to write.
#![allow(clippy::unwrap_used)]

use crate::bench::*;
use crate::bisect::BISECT;
use std::fs::File;

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let bench = Bench::new();
    bench.probe("wedge_ab", PASS);
    bench.write("list", "1\n2\n");
    let manual = [&BISECT[..], &["--manual", "--", "wedge_ab"]].concat();
    let all: [&[&str]; 7] = [
        &["run", "--json=r.json"],
        &["run", "--json", "-"],
        &["compare", "r.json", "r.json"],
        &["doctor", "--libcuda=absent"],
        &manual,
        &["--version"],
        &["--help"],
    ];
    for args in all {
        let full = File::options().write(true).open("/dev/full").unwrap();
        Ran::of(bench.command(args).stdout(full)).exits(125).says("cannot write the output");
    }
    assert_eq!(bench.json("r.json")["exit"], 125);
    assert!(!bench.read("state").contains("asked"));
}

#[test]
fn a_dash_is_standard_output_and_the_summary_makes_way() {
    let bench = Bench::new();
    bench.probe("wedge_ab", HANG);
    let ran = bench.run(&["run", "--json", "-"]);
    let saved: serde_json::Value = serde_json::from_str(&ran.exits(1).says("STATUS FAIL").stdout).unwrap();
    assert_eq!(saved["exit"], 1);
    bench.run(&["run", "--junit", "-"]).ends("</testsuites>");
    bench.run(&["run", "--write-expect", "-"]).ends("wedge_ab fail hang call=cuCtxSynchronize");
    bench.run(&["run", "--json", "-", "--junit", "-"]).exits(2);
    assert!(!bench.path("-").exists());
}

#[test]
fn a_second_run_on_the_same_file_is_refused() {
    for flag in ["--json=result", "--junit=result"] {
        let bench = Bench::new();
        bench.probe("victory_atomics", PASS);
        bench.probe("wedge_ab", &format!("echo >started; while [ ! -e go ]; do sleep 0.01; done; {HANG}"));
        let first = bench.start(&["run", flag]);
        bench.await_file("started");
        let second = bench.run(&["run", flag, "victory_atomics"]);
        bench.write("go", "");
        Ran::new(first.wait_with_output().unwrap()).exits(1);
        second.exits(2).says("in use by another cuprobe");
        assert!(bench.read("result").contains("hang call="));
        bench.run(&["run", flag, "victory_atomics"]).exits(0);
    }
}

#[test]
fn a_full_disk_leaves_no_older_pass() {
    let bench = Bench::new();
    bench.probe("wedge_ab", PASS);
    bench.run(&["run", "--json=r.json", "--junit=r.xml"]).exits(0);
    bench.write("known", "# precious\n");
    let on_full_disk = |flags: &str| {
        Ran::of(
            bench.command_of("sh".as_ref()).args(["-c", &format!("ulimit -f 0; exec ./cuprobe run {flags}")]),
        )
    };
    on_full_disk("--json=r.json --junit=r.xml").exits(2).says("cannot save");
    assert_eq!([bench.read("r.json"), bench.read("r.xml")], ["", ""]);
    on_full_disk("--write-expect=known").exits(2).says("cannot save").ends("STATUS FAIL");
    assert_eq!(bench.read("known"), "# precious\n");
}
