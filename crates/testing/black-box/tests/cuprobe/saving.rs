//! Results that cannot be written, or that two runs want to write.

use super::bisect::BISECT;
use crate::kit::*;
use std::fs;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let bench = Bench::with_probe("wedge_ab", PASS);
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
        bench.command(args).stdout(full).run().exits(125).says("cannot write the output");
    }
    assert_eq!(bench.json("r.json")["exit"], 125);
    assert!(!bench.read("state").contains("asked"));
}

#[test]
fn a_dash_is_standard_output_and_the_summary_makes_way() {
    let bench = Bench::with_probe("wedge_ab", HANG);
    let ran = bench.run(&["run", "--json", "-"]);
    let saved: serde_json::Value = serde_json::from_str(&ran.exits(1).says("STATUS FAIL").stdout).unwrap();
    assert_eq!(saved["exit"], 1);
    bench.run(&["run", "--junit", "-"]).ends("</testsuites>");
    bench.run(&["run", "wedge_ab", "--write-expect", "-"]).ends("wedge_ab fail hang call=cuCtxSynchronize");
    bench.run(&["run", "--json", "-", "--junit", "-"]).exits(2);
    assert!(!bench.path("-").exists());
}

#[test]
fn a_second_run_on_the_same_file_is_refused() {
    for flag in ["--json=result", "--junit=result"] {
        let bench = Bench::with_probe("victory_atomics", PASS);
        bench.probe("wedge_ab", &format!("echo >started; while [ ! -e go ]; do sleep 0.01; done; {HANG}"));
        let first = bench.start(&["run", flag]);
        bench.await_file("started");
        let second = bench.run(&["run", flag, "victory_atomics"]);
        bench.write("go", "");
        first.finish().exits(1);
        second.exits(2).says("in use by another cuprobe");
        bench.holds("result", "hang call=");
        bench.run(&["run", flag, "victory_atomics"]).exits(0);
    }
}

#[test]
fn a_full_disk_leaves_no_older_pass() {
    let bench = Bench::with_probe("wedge_ab", PASS);
    bench.run(&["run", "--json=r.json", "--junit=r.xml"]).exits(0);
    bench.write("known", "# precious\n");
    let on_full_disk = |flags| bench.sh(&format!("ulimit -f 0; exec ./cuprobe run {flags}")).run();
    on_full_disk("--json=r.json --junit=r.xml").exits(125).says("cannot save");
    assert_eq!([bench.read("r.json"), bench.read("r.xml")], ["", ""]);
    on_full_disk("--write-expect=known").exits(125).says("cannot save").ends("STATUS FAIL");
    assert_eq!(bench.read("known"), "# precious\n");
}

#[test]
fn what_is_added_to_the_expectations_during_a_run_is_kept_and_so_is_their_mode() {
    let bench = Bench::new();
    bench.write("known", "# ours\n");
    fs::set_permissions(bench.path("known"), fs::Permissions::from_mode(0o640)).unwrap();
    bench.probe("victory_atomics", HANG);
    let meanwhile = "[ -e done ] || { touch done; echo 'launch_abi omit' >>known
        ./cuprobe run victory_atomics --write-expect=known >/dev/null; }";
    bench.probe("wedge_ab", &format!("{meanwhile}\n{HANG}"));
    bench.run(&["run", "wedge_ab", "--write-expect=known"]).exits(1);
    for line in ["# ours\n", "launch_abi omit\n", "victory_atomics fail hang", "wedge_ab fail hang"] {
        bench.holds("known", line);
    }
    assert_eq!(bench.path("known").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn expectations_that_cannot_be_written_are_refused_before_anything_runs() {
    let bench = Bench::with_probe("wedge_ab", &format!("touch ran; {PASS}"));
    bench.run(&["run", "--write-expect=absent/known"]).exits(2).says("absent/known");
    bench.write("known", "# ours\n");
    fs::set_permissions(bench.path("known"), fs::Permissions::from_mode(0o444)).unwrap();
    bench.run(&["run", "--write-expect=known"]).exits(2).says("read-only");
    assert!(!bench.path("ran").exists());
}

#[test]
fn a_usage_error_shows_in_the_junit_file_and_costs_no_earlier_json() {
    let bench = Bench::with_probe("wedge_ab", PASS);
    let save = ["run", "--json=r.json", "--junit=r.xml"];
    bench.write("known", "wedge_ab fial\n");
    for (mistake, shown) in [("--expect=known", "fial"), ("wedge_abc", "wedge_abc")] {
        bench.run(&save).exits(0);
        let earlier = bench.read("r.json");
        bench.run(&[&save[..], &[mistake]].concat()).exits(2);
        bench.holds("r.xml", r#"errors="1""#).holds("r.xml", shown);
        assert_eq!(bench.read("r.json"), earlier);
    }
}

#[test]
fn the_next_run_removes_the_draft_of_a_killed_one_and_nothing_else() {
    let bench = Bench::with_probe("wedge_ab", PASS);
    for name in [".cuprobeZvZuQ0", ".cuprobeconfig"] {
        bench.write(name, "");
    }
    bench.run(&["run", "--json=r.json"]).exits(0);
    assert!(!bench.path(".cuprobeZvZuQ0").exists() && bench.path(".cuprobeconfig").exists());
}
