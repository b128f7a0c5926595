//! The real probes under a layer that treats the two routes differently, logs, or loses its server.

use crate::kit::*;
use probe_core::contract::field;
use std::process::Command;

/// A bench with layer.c as `layer.so`.
fn with_layer() -> Bench {
    let bench = Bench::new();
    compile_layer(&bench.path("layer.so"), &["layer.c", "-Wl,-Bsymbolic", "-ldl"]);
    bench
}

fn under_layer(bench: &Bench, args: &[&str], variable: &str, value: &str) -> Command {
    let mut command = bench.simulated(args);
    command.arg("--libcuda=./layer.so").env(variable, value);
    command
}

#[test]
fn a_call_that_is_broken_by_one_route_fails_a_default_run_which_names_the_route() {
    let bench = with_layer();
    let run = ["run", "graph_replay/replay", "graph_replay/capture_status", "--json=r.json"];
    under_layer(&bench, &run, "HOLLOW_LOOKUP", "").run().exits(0).says("ROUTES direct runtime");
    for (variable, route) in [("HOLLOW_LOOKUP", "runtime"), ("HOLLOW_EXPORT", "direct")] {
        let ran = under_layer(&bench, &run, variable, "cuGraphLaunch").run();
        ran.exits(1).says(&format!("(by the {route} route only)")).says("CASES ok=1 failed=1 ");
        let cases = bench.json("r.json")["results"][0]["cases"].clone();
        let named = |case: &&serde_json::Value| case["name"] == "replay";
        let replay: Vec<_> = cases.as_array().unwrap().iter().filter(named).collect();
        assert_eq!(replay.len(), 1);
        assert_eq!(replay[0]["outcomes"].as_array().unwrap().len(), 1);
        assert_eq!(replay[0]["outcomes"][0]["only_by"], route);

        with_simulator(bench.sh(ran.replay())).env(variable, "cuGraphLaunch").run().exits(1);
    }
}

#[test]
fn a_preloaded_layer_is_called_as_in_a_linked_program() {
    let bench = with_layer();
    for args in [&["run", "wedge_ab"][..], &["doctor"]] {
        let mut command = bench.simulated(args);
        command.env("LD_PRELOAD", "./layer.so").run().exits(0);
        command.env("EXPORTED_INIT_FAILS", "1").run().exits(1).says("cuInit").says("999");
    }
}

#[test]
fn doctor_tries_the_calls_that_programs_look_up() {
    under_layer(&with_layer(), &["doctor"], "HOLLOW_LOOKUP", "cuMemAlloc")
        .run()
        .exits(1)
        .says("not by those that programs look up");
}

#[test]
fn doctor_blames_no_route_for_a_crash_at_the_exit() {
    (under_layer(&with_layer(), &["doctor"], "CRASHES_AT_EXIT", "1").run().exits(1))
        .says("exit FAIL")
        .omits("cuGetProcAddress");
}

#[test]
fn the_summary_names_a_call_that_is_missing_or_is_not_given() {
    let bench = with_layer();
    under_layer(&bench, &["run", "driver_answers/lookup_every_call"], "NOT_GIVEN", "cuMemsetD16")
        .run()
        .exits(1)
        .says(r#"got="cuMemsetD16_v2""#);
    let run = ["run", "driver_answers/claimed_calls", "graph_replay/replay"];
    (bench.faulty(&run, "missing call=cuGraphLaunch").run().exits(1))
        .says("wrong-value name=missing_calls")
        .says(r#"got="cuGraphLaunch""#)
        .says("CASES ok=0 failed=1 skipped=1 ");
}

#[test]
fn every_counted_gpu_has_a_result() {
    let bench = with_layer();
    let mut run = under_layer(&bench, &["run", "wedge_ab", "--device=all"], "REFUSED_GPU", "1");
    run.run_on("devices=3").exits(125).says("wedge_ab (device 1) UNTESTED").says("wedge_ab (device 2) OK");
}

#[test]
fn what_a_layer_logs_does_not_override_a_probe() {
    let bench = with_layer();
    for line in ["CUDA_ERROR 600 is not an error", "STATUS FAIL", "CASE x FAIL hang call=x"] {
        under_layer(&bench, &["run", "wedge_ab"], "LOG_LINE", line).run().exits(0);
    }
}

#[test]
fn a_server_that_goes_is_waited_for_and_the_run_says_until_when_it_worked() {
    let bench = with_layer();
    // Under a probe's name, it may be given a probe's flags.
    bench.script("host_memory", "printf '%s' \"$AWAY\" >outage; echo STATUS SKIP; exit 125");
    let run = ["run", "launch_abi/grid_3d", "./host_memory", "wedge_ab", "victory_atomics", "--timeout=2"];
    for (away, results) in [("..", "victory_atomics OK"), (&".".repeat(1000), "victory_atomics UNTESTED")] {
        bench.write("outage", "");
        (under_layer(&bench, &run, "AWAY", away).run().ends("STATUS FAIL"))
            .says("CUDA worked until launch_abi/grid_3d")
            .says(results)
            .omits("route only")
            .omits("passed through");
    }
}

#[test]
fn a_c_file_whose_driver_ends_it_in_silence_has_not_passed() {
    let bench = Bench::new();
    let mut emit = bench.command_of(dist("call_sequence"));
    emit.args(["--emit-c", "--script"]).arg(root().join("examples/first.steps"));
    bench.write("repro.c", emit.run().stdout);
    bench.command_of("cc").args(["repro.c", "-ldl", "-o", "repro"]).run().exits(0);
    bench.faulty(&["run", "./repro"], "none").run().exits(0);
    bench.faulty(&["run", "./repro"], "exit call=cuLaunchKernel").run().exits(1).says("no-status");
}

#[test]
fn the_summary_leads_with_the_narrowest_case() {
    let run = ["run", "streams_events_probe", "graph_replay", "stream_order"];
    let ran = Bench::new().faulty(&run, "ignore-wait").run();
    let replay = ran.exits(1).replay();
    assert!(replay.contains("/stream_order ") && replay.contains("--case event_wait"), "{}", ran.stdout);
}

#[test]
fn a_search_waits_for_a_server_that_goes_and_then_goes_on() {
    let bench = with_layer();
    bench.write("coming-outage", "...");
    let mut command = with_simulator(bench.command_of(dist("call_sequence")));
    let ran = command.args(["--search=6", "--shrink-time=1", "--libcuda=./layer.so"]).run();
    ran.exits(1).says("NOTE CUDA worked until ").omits("passed through");
    assert_eq!(bench.read("outage"), "");
    let milliseconds: u32 = field(ran.line("SEARCH "), "ms").unwrap().parse().unwrap();
    assert!(milliseconds >= 6000, "it gave up early:\n{}", ran.stdout);
}
