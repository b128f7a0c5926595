//! dist/cuprobe with the real probes beside it, on the simulated and fault drivers.

use super::bisect::BISECT;
use super::sshd::guest;
use crate::kit::*;

#[test]
fn every_probe_is_known_and_takes_our_flags() {
    let bench = Bench::new();
    let flags =
        ["--libcuda=absent", "--seed=7", "--timeout=9.5", "--image=ptx", "--device=0", "--route=runtime"];
    let ran = bench.simulated(&["run"]).args(flags).run();
    let count = dist("../crates/probes").read_dir().unwrap().count();
    ran.exits(125).says("no-driver reason=no-library").says(&format!("untested={count} not-run=0"));
    assert_eq!(ran.stdout.matches("HINT").count(), 1, "{}", ran.stdout);
}

#[test]
fn doctor_and_the_probes_pass_on_every_simulated_device() {
    let bench = Bench::new();
    bench.simulated(&["doctor"]).run().exits(0).says("Simulated").says("context OK");
    let ran = bench.simulated(&["run", "--device=all"]).args(ports()).run_on("devices=2");
    ran.exits(0).says("wedge_ab (device 1) OK").says("RUN ok=8 failed=0 skipped=0 untested=0");
}

#[test]
fn the_route_reaches_the_probes_and_the_replay_command() {
    let bench = Bench::new();
    let run = ["run", "wedge_ab", "--route", "runtime"];
    bench.faulty(&["run", "wedge_ab", "--route", "direct"], "hollow-entry").run().exits(0);
    let ran = bench.faulty(&run, "hollow-entry").run();
    assert!(ran.exits(1).replay().contains(" --route runtime"), "{}", ran.stdout);

    let mut on_old_driver = bench.simulated(&["run", "victory_atomics", "launch_abi", "--route", "runtime"]);
    on_old_driver.run_on("api=11080").exits(125).says("RUN ok=0 failed=0 skipped=2 untested=0");
    bench.simulated(&["run", "--route", "fast"]).run().exits(2);
}

#[test]
fn a_wedge_fails_fast_replays_exactly_and_shows_as_a_regression() {
    let bench = Bench::new();
    let wedge = ("CUPROBE_FAULT", "drop-launch from=2");
    bench.simulated(&["run", "wedge_recover", "--json=a.json"]).run().exits(0);
    let mut run = bench.simulated(&["run", "wedge_recover", "--json=b.json", "--libcuda"]);
    let ran = run.arg(dist("fault/libcuda.so.1")).envs([wedge]).run();
    ran.exits(1).says("wrong-data stage=launch").says("HINT");

    let replayed = with_simulator(bench.sh(ran.replay())).envs([wedge]).run();
    let values = replayed.line("DIAG");
    assert!(ran.stdout.contains(values), "{values} is not in:\n{}", ran.stdout);
    bench
        .run(&["compare", "a.json", "b.json"])
        .exits(1)
        .says("fault/libcuda.so.1")
        .ends("COMPARE regressed=1");
}

#[test]
fn a_probe_reports_its_own_hang() {
    let bench = Bench::new();
    let mut run = bench.simulated(&["run", "wedge_ab", "--timeout=2", "--libcuda"]);
    let ran = run.arg(dist("fault/libcuda.so.1")).env("CUPROBE_FAULT", "hang call=cuLaunchKernel").run();
    ran.exits(1).says("hang call=cuLaunchKernel").omits("killed at the deadline");
}

#[test]
fn bisect_finds_the_library_that_crashes() {
    let bench = Bench::new();
    bench.write("list", "535.1\n570.1\n580.1\n585.1\n590.1\n595.1\n");
    // 535.1 is absent, and 570.1 is a copy of another version.
    let libraries = [
        ("570.1", "fault", "595.1"),
        ("580.1", "sim", "580.1"),
        ("585.1", "sim", "585.1"),
        ("590.1", "fault", "590.1"),
        ("595.1", "fault", "595.1"),
    ];
    for (label, driver, version) in libraries {
        let file = format!("libcuda.so.{version}");
        bench.install(&dist(&format!("{driver}/libcuda.so.1")), &format!("{label}/{file}"));
        std::os::unix::fs::symlink(file, bench.path(&format!("{label}/libcuda.so.1"))).unwrap();
    }
    let mut bisect = bench.simulated(&BISECT);
    bisect.args(["--end-runs=5", "--", "wedge_ab", "--libcuda", "{}/libcuda.so.1"]);
    (bisect.env("CUPROBE_FAULT", "crash call=cuLibraryLoadData").run().exits(0))
        .says("535.1 untestable 0 0 1 0 no-driver reason=no-library")
        .says("570.1 untestable 0 0 1 0 the DRIVER line shows version=595.1")
        .ends("BISECT first-bad=590.1 ");
}

#[test]
fn the_probes_run_in_a_guest() {
    let Some(bench) = guest() else { return };
    let mut run = bench.command_of(dist("cuprobe"));
    run.args(["run", "--ssh=guest", "--libcuda"]).arg(dist("sim/libcuda.so.1")).args(ports());
    run.run().exits(0).says("Simulated").says("RUN ok=4 ");
}

#[test]
fn a_fault_of_the_probe_itself_is_untested_and_shows_its_line() {
    let bench = Bench::new();
    let mut run = bench.simulated(&["run", "--json=result.json", "--"]);
    let ran = run.arg(dist("fault/faulty-probes")).env("FAULTY_PROBE", "panic").run();
    ran.exits(125).says("UNTESTED").says("INTERNAL_ERROR at=crates/testing/faulty-probes/src/slips.rs:");
    assert_eq!(bench.json("result.json")["results"][0]["outcomes"][0]["signature"], "internal-error");
}

#[test]
fn a_probe_is_known_by_its_mark_whatever_its_name_and_cuprobe_has_none() {
    let bench = Bench::new();
    bench.install(&dist("wedge_ab"), "renamed");
    bench.simulated(&["run", "--seed=7", "./renamed"]).run().exits(0);
    bench.run(&["run", "--seed=7", "./cuprobe"]).exits(2).says("cuprobe is another program");
}
