//! `cuprobe run`, case by case.

use crate::kit::*;
use serde_json::Value;

const WEDGE: &str = "drop-launch from=2";

/// `probe/case status` for each result in the file, and `probe/ status` for a probe's own.
fn statuses(bench: &Bench, file: &str) -> Vec<String> {
    let mut all = Vec::new();
    for result in bench.json(file)["results"].as_array().unwrap() {
        for case in result["cases"].as_array().unwrap() {
            let words = [&result["probe"], &case["name"], &case["outcomes"][0]["status"]];
            let [probe, name, status] = words.map(|word| word.as_str().unwrap_or("omitted"));
            all.push(format!("{probe}/{name} {status}"));
        }
    }
    all
}

fn first_outcome(bench: &Bench, file: &str, name: &str) -> Value {
    let cases = bench.json(file)["results"][0]["cases"].as_array().unwrap().clone();
    cases.into_iter().find(|case| case["name"] == name).unwrap()["outcomes"][0].clone()
}

#[test]
fn one_wedge_is_one_finding_on_one_screen_and_every_case_runs() {
    let bench = Bench::new();
    let ran = bench.faulty(&["run", "--json=r.json"], WEDGE).args(simulated_probes()).run();
    ran.exits(1)
        .says("CONCLUSION second-launch")
        .says("launch_abi (parameters_320 ")
        .says(" not-run=0\nRUN ");
    for once in ["HINT", "replay:", "wrong-data stage=launch pattern=stale"] {
        assert_eq!(ran.stdout.matches(once).count(), 1, "{once} in:\n{}", ran.stdout);
    }
    assert!(ran.stdout.lines().count() <= 48, "{}", ran.stdout);
    let recorded = statuses(&bench, "r.json");
    for case in ["launch_abi/parameters_320 fail", "launch_abi/shared_static pass", "wedge_recover/ fail"] {
        assert!(recorded.contains(&case.into()), "{recorded:?}");
    }
}

#[test]
fn each_failure_has_its_own_diagnosis_and_a_replay_that_shows_it_again() {
    let bench = Bench::new();
    bench.faulty(&["run", "launch_abi", "--json=r.json"], WEDGE).run().exits(1);
    // This case fails only after another has had the first launch.
    let outcome = first_outcome(&bench, "r.json", "grid_3d");
    assert_eq!(outcome["signature"], "wrong-data stage=launch pattern=stale");
    let diag = outcome["diagnosis"][0].as_str().unwrap();
    assert!(diag.starts_with("DIAG buffer=visits "), "{diag}");
    let mut replay = with_fault(bench.sh(outcome["replay"].as_str().unwrap()), WEDGE);
    replay.run().says(diag).says("CASE grid_3d FAIL").omits("mixed_widths");
}

#[test]
fn what_fail_fast_leaves_out_is_not_run_and_is_no_skip() {
    let bench = Bench::new();
    let ran = bench.faulty(&["run", "--fail-fast", "launch_abi", "--json=r.json"], "flat-launch").run();
    ran.exits(1)
        .says("3 ok, 1 failed, 6 not run")
        .omits("skipped:")
        .says("CASES ok=3 failed=1 skipped=0 untested=0 not-run=6");
    assert_eq!(first_outcome(&bench, "r.json", "warp_shuffle")["status"], "not-run");
    assert_eq!(bench.json("r.json")["results"][0]["skipped_cases"], serde_json::json!([]));
}

#[test]
fn hangs_end_a_family_after_three() {
    let ran = Bench::new().faulty(&["run", "--timeout=1", "launch_abi"], "hang call=cuCtxSynchronize").run();
    ran.exits(1).says("3 failed, 7 not run").says("each hang ends its family");
}

#[test]
fn hangs_in_one_family_leave_the_others_their_turn() {
    let bench = Bench::new();
    let words = ["run", "--timeout=1", "--route=runtime", "api_sweep", "--json=r.json"];
    bench.faulty(&words, "hang call=cuMemsetD8,cuMemsetD16,cuMemsetD32").run().exits(1);
    let recorded = statuses(&bench, "r.json");
    for case in ["cuMemsetD32 fail", "cuMemsetD8Async not-run", "cuGraphLaunch pass"] {
        assert!(recorded.contains(&format!("api_sweep/{case}")), "{case}");
    }
}

#[test]
fn a_failure_that_passes_alone_names_the_earlier_case_that_it_needs() {
    let bench = Bench::new();
    // Of the cases before this one, only one launches.
    let ran = bench.faulty(&["run", "--route=runtime", "api_sweep"], WEDGE).run();
    ran.exits(1).has("  alone: cuModuleLoad passes; it fails after the case cuModuleLoadData$");

    let words = ["run", "--route=runtime", "api_sweep", "--json=r.json"];
    bench.faulty(&words, WEDGE).run().exits(1);
    let outcome = first_outcome(&bench, "r.json", "cuModuleLoad");
    let replay = with_fault(bench.sh(outcome["replay"].as_str().unwrap()), WEDGE).run();
    assert_eq!(replay.names("CASE"), ["cuModuleLoadData", "cuModuleLoad"]);
    replay.has("CASE cuModuleLoad FAIL wrong-data stage=launch");
}

#[test]
fn a_failure_that_needs_no_earlier_case_is_replayed_alone() {
    let ran = Bench::new().faulty(&["run", "api_sweep"], "skip call=cuThreadExchangeStreamCaptureMode").run();
    ran.exits(1)
        .omits("alone:")
        .has("  replay: .*/api_sweep --case cuThreadExchangeStreamCaptureMode --seed");
}

#[test]
fn one_refused_allocation_fails_one_case_of_a_probe_and_blocks_the_rest() {
    let bench = Bench::new();
    let fault = "error call=cuMemHostAlloc code=801";
    let ran = bench.faulty(&["run", "call_sequence", "api_sweep", "--json=r.json"], fault).run();
    ran.exits(1).has(r"call_sequence .* ok, 1 failed, \d\d+ blocked").has(r"  cases that it blocks: \d\d+$");
    let recorded = statuses(&bench, "r.json");
    assert_eq!(recorded.iter().filter(|case| case.ends_with(" fail")).count(), 2);
    assert!(recorded.contains(&"api_sweep/cuMemHostAlloc fail".into()));

    // A blocked case is no pass, and a line that called it a failure still holds.
    let words = ["run", "api_sweep/cuMemHostAlloc", "api_sweep/cuMemFreeHost", "--expect=known"];
    bench.write("known", "api_sweep/cuMemHostAlloc fail");
    bench.faulty(&words, fault).run().exits(1).says("api_sweep/cuMemFreeHost: not run");
    bench.write("known", "api_sweep/* fail driver-error call=cuMemHostAlloc");
    bench.faulty(&words, fault).run().exits(0);
    bench.write("known", "api_sweep/cuMemHostAlloc fail\napi_sweep/cuMemFreeHost fail hang");
    bench.faulty(&words, fault).run().exits(1);
}

#[test]
fn cases_are_chosen_by_name_and_by_pattern() {
    let bench = Bench::new();
    let chosen = |words: &[&str]| {
        bench.simulated(&["run", "--json=r.json"]).args(words).run().exits(0);
        statuses(&bench, "r.json").join(", ").replace(" pass", "")
    };
    assert_eq!(
        chosen(&["stream_order/*sync"]),
        "stream_order/stream_sync, stream_order/event_sync, stream_order/context_sync, stream_order/other_event_sync"
    );
    assert_eq!(chosen(&["module_load/ptx", "module_load/cubin"]), "module_load/cubin, module_load/ptx");
    assert_eq!(chosen(&["*/vmm_r?map", "wedge_a*"]), "device_memory/vmm_remap, wedge_ab/");
    assert_eq!(chosen(&["Module_Load/CUBIN"]), "module_load/cubin");
    assert_eq!(chosen(&["--", "module_load/cubin", "--seed=1"]), "module_load/cubin");
    // A port's case needs the port's own experiment before it.
    assert_eq!(
        chosen(&["streams_events_probe/held_wait_2"]),
        "streams_events_probe/, streams_events_probe/held_wait_2"
    );

    let refused = [
        ("stream_order/nothing", "those of stream_order are same_stream "),
        ("wedge_ab/x", "wedge_ab lists no cases"),
        ("*/nothing", "matches no probe"),
    ];
    for (word, message) in refused {
        bench.simulated(&["run", "--json=r.json", word]).run().exits(2).says(message);
        assert_eq!(bench.json("r.json")["exit"], 0);
    }
    bench.script("stream_order/event_sync", "echo this is the file; exit 1");
    bench.simulated(&["run", "stream_order/event_sync"]).run().exits(1).says("this is the file");
}

#[test]
fn a_probe_of_another_name_is_treated_like_ours() {
    let bench = Bench::new();
    bench.install(&dist("launch_abi"), "mine");
    bench.install(&dist("launch_abi"), "elsewhere/theirs");
    let library = format!("--libcuda={}", dist("sim/libcuda.so.1").display());
    for word in ["mine/grid_3d", "./mine/grid*", "elsewhere/theirs/grid_3d"] {
        bench.run(&["run", &library, word]).exits(0).says("CASES ok=1 ");
    }
    bench.run(&["run", &library, "mine"]).exits(0).says("CASES ok=10 ");
    bench.run(&["run"]).exits(125).says("no probe lies beside cuprobe");
    bench.install(&dist("cuprobe"), "no_probe");
    bench.run(&["run", &library, "./no_probe"]).exits(2).says("is another program");
}

#[test]
fn a_failure_outside_the_cases_is_not_hidden_by_one_in_a_case() {
    let bench = Bench::new();
    let args = ["run", "--json=r.json", "launch_abi/grid_3d"];
    bench.faulty(&args, "flat-launch; crash call=exit").run().exits(1).says("launch_abi: crash call=exit");
    assert_eq!(statuses(&bench, "r.json"), ["launch_abi/ fail", "launch_abi/grid_3d fail"]);

    let failed_case = "echo PROBE x version=1 seed=1; echo CASE a FAIL hang call=x";
    let ending = "echo VERDICT hang call=x; echo STATUS FAIL";
    let scripts = [
        (format!("{failed_case}; kill -SEGV $$"), "crash signal=SIGSEGV"),
        (failed_case.to_owned(), "no-status"),
        (format!("{failed_case}; {ending}; echo PROBE y version=1 seed=1; {ending}; exit 1"), "hang call=x"),
    ];
    for (script, signature) in scripts {
        bench.run(&["run", "--json=r.json", "--", "sh", "-c", &script]).exits(1);
        assert_eq!(first_outcome(&bench, "r.json", "")["signature"], signature);
    }
}

#[test]
fn a_port_has_a_result_of_its_own_and_one_failed_case_hides_no_other() {
    let bench = Bench::new();
    let results = |fault| {
        bench.faulty(&["run", "--json=r.json", "streams_events_probe"], fault).run().exits(1);
        statuses(&bench, "r.json").join(", ").replace("streams_events_probe/", "")
    };
    assert_eq!(results("crash call=cuEventQuery"), " pass, held_wait_1 fail, held_wait_2 fail");
    assert_eq!(results("crash call=cuLaunchKernel"), " fail, held_wait_1 not-run, held_wait_2 not-run");
}

#[test]
fn junit_has_each_case_beside_each_probe_with_the_signature_in_the_text() {
    let bench = Bench::new();
    let results = ["a OK", "b FAIL hang call=x", "c SKIP no such feature", "d SKIP not run: stopped"];
    bench.probe_with_cases("stream_order", &results);
    bench.run(&["run", "--junit=r.xml"]).exits(1);
    let wanted = [
        r#"tests="5" failures="2" errors="0" skipped="2""#,
        r#"<testcase classname="cuprobe" name="stream_order" "#,
        r#"<testcase classname="cuprobe.stream_order" name="stream_order/a" time="0.000"/>"#,
        "<failure message=\"hang call=x\">hang call=x\n",
        "unsupported\nno such feature</skipped>",
        r#"<skipped message="not run">"#,
    ];
    for text in wanted {
        bench.holds("r.xml", text);
    }
}

#[test]
fn a_failure_past_the_limit_on_cases_is_the_programs_own() {
    let bench = Bench::new();
    let script = "seq -f 'CASE %g OK' 1500; echo CASE last FAIL hang call=x; exit 1";
    bench
        .run(&["run", "--", "sh", "-c", script])
        .exits(1)
        .says("sh: hang call=x")
        .says("CASES ok=1000 failed=1 ");
}
