//! What users have stored. The files in `fixtures/stored/` were written by those releases' own programs, on the
//! simulator, and never change.

use crate::kit::*;

const RELEASES: [&str; 2] = ["0.1.1", "0.2.0"];

fn with_files_of(release: &str) -> Bench {
    let bench = Bench::new();
    for file in fixtures().join("stored").join(release).read_dir().unwrap() {
        let file = file.unwrap();
        bench.install(&file.path(), file.file_name().to_str().unwrap());
    }
    bench
}

#[test]
fn results_compare_with_each_other_and_with_a_new_run() {
    for release in RELEASES {
        let bench = with_files_of(release);
        assert_eq!(bench.json("bad.json")["cuprobe"], release);
        let ran = bench.run(&["compare", "good.json", "bad.json"]);
        ran.exits(1).says("OK -> FAIL wrong-data stage=launch pattern=partial").ends("COMPARE regressed=1 ");
        bench.run(&["compare", "--markdown", "bad.json"]).says("DIAG buffer=").says("launch_abi --");

        bench.simulated(&["run", "wedge_ab", "launch_abi", "--json=new.json"]).run().exits(0);
        let ran = bench.run(&["compare", "bad.json", "new.json"]);
        ran.exits(0).ends("COMPARE regressed=0 different=0 fixed=1 ");
    }
}

#[test]
fn a_search_goes_on_from_any_of_its_steps_and_keeps_the_earlier_ones() {
    for release in RELEASES {
        let bench = with_files_of(release);
        bench.install(&dist("wedge_ab"), "wedge_ab");
        bench.write("versions", "1\n2\n3\n4\n");
        for (version, driver) in [(1, "sim"), (2, "sim"), (3, "fault"), (4, "fault")] {
            bench.install(&dist(driver).join("libcuda.so.1"), &format!("{version}/libcuda.so.1"));
        }
        let whole = bench.read("bisect.jsonl");
        let lines: Vec<_> = whole.split_inclusive('\n').collect();
        let resume =
            "bisect --versions versions --state state --end-runs 5 -- ./wedge_ab --libcuda {}/libcuda.so.1";
        for kept in [1, lines.len() / 3, lines.len() / 2, lines.len()] {
            let stored = lines[..kept].concat();
            bench.write("state", &stored);
            let ran = with_fault(bench.command(&resume.split(' ').collect::<Vec<_>>()), "drop-launch").run();
            ran.exits(0).ends("BISECT first-bad=3 ");
            assert!(bench.read("state").starts_with(&stored), "{release}");
            if kept == lines.len() {
                ran.says(" runs=20");
            }
        }
    }
}

#[test]
fn expectations_and_a_finding_mean_what_they_meant() {
    let bench = with_files_of("0.2.0");
    let gate = ["run", "wedge_ab", "launch_abi", "--expect=known.txt"];
    bench.faulty(&gate, "flat-launch").run().exits(0).says("known-failures=1 unexpected=0");
    bench.faulty(&gate, "none").run().exits(1).says("launch_abi/grid_3d: unexpected pass");

    // The fault shows only if the download overtakes a delay of 2 ms, which a busy machine may prevent.
    let script = ["run", "--repeat=20", "--", "call_sequence", "--script=finding.steps"];
    bench.faulty(&script, "none").run().exits(0);
    bench.faulty(&script, "ignore-wait").run().exits(1).says("wrong-data stage=ordering");
}
