//! No password or token reaches a saved file or a report.

use super::bisect::{bisect, fails_if, versions};
use crate::kit::*;

const VIA: &str = "--via=env PASSWORD=hunter2";

#[track_caller]
fn assert_no_secret(text: &str) {
    assert!(!text.is_empty() && !text.contains("hunter2") && !text.contains("s3cr3t"), "{text}");
}

#[test]
fn only_the_variables_that_nvidia_documents_show_their_values() {
    let bench = Bench::with_probe("wedge_ab", HANG);
    let variables = [("CUDA_REMOTE_TOKEN", "s3cr3t"), ("CUDA_MODULE_LOADING", "EAGER")];
    let mut run = bench.command(&["run", VIA, "--json=r.json", "--junit=r.xml"]);
    assert!(run.envs(variables).run().exits(1).replay().contains("hunter2"), "it must work as it stands");
    let report = bench.run(&["compare", "--markdown", "r.json"]);
    let doctor = bench.simulated(&["doctor"]).envs(variables).run();
    for shown in [&report, &doctor] {
        shown.says("CUDA_REMOTE_TOKEN").says("EAGER");
    }
    for text in [bench.read("r.json"), bench.read("r.xml"), report.stdout, doctor.stdout] {
        assert_no_secret(&text);
    }
}

#[test]
fn a_via_that_fails_and_repeats_its_arguments_leaves_none_in_a_file() {
    let bench = Bench::with_probe("wedge_ab", PASS);
    bench.script("enter", "echo \"bad arguments: $*\" >&2; exit 1");
    bench.run(&["run", "--via=./enter --password hunter2", "--json=r.json", "--junit=r.xml"]).exits(125);
    assert_no_secret(&(bench.read("r.json") + &bench.read("r.xml")));
}

#[test]
fn a_stored_run_that_holds_secrets_opens_and_its_report_has_none() {
    let bench = Bench::new();
    bench.write("r.json", fixture("run-v1-with-secrets.json"));
    let report = bench.run(&["compare", "--markdown", "r.json"]);
    assert_no_secret(&report.says("wrong-data stage=launch").says("--seed 0xee26694f").stdout);
}

#[test]
fn a_bisect_stores_no_via_and_resumes_from_a_file_that_does() {
    let bench = versions(3, &fails_if("$v -ge 2", HANG));
    let search = |via| bisect(&bench, &[via, "--end-runs=5", "--", "./p", "{}"]);
    for _ in 0..2 {
        search(VIA).exits(0).ends("BISECT first-bad=2 ");
        assert_no_secret(&bench.read("state"));
    }
    let header = r#"{"format":"cuprobe-bisect","format_version":1,"versions":["1","2","3"],"command":"./p '{}'","bad":null,"switch":null,"manual":false,"ssh":null,"via":"env PASSWORD=hunter2","commits":null,"rules":"one-bug"}"#;
    bench.write("state", format!("{header}\n"));
    search("--via=env").exits(2).says("with another --via").omits("hunter2");
    search(VIA).exits(0).ends("BISECT first-bad=2 ");
}
