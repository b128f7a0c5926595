use crate::kit::*;
use std::path::Path;
use std::process::Command;

#[test]
fn every_fault_that_changes_something_is_caught_and_named() {
    let done =
        Command::new(dist("fault/matrix")).arg(dist("sim/libcuda.so.1")).arg("--dist").arg(dist("")).run();
    // Past the test runner's capture, so that the matrix and what was not run are always shown.
    std::io::Write::write_all(&mut std::io::stdout(), done.stdout.as_bytes()).unwrap();
    assert_eq!(done.lines("MATRIX .* missed=0 wrong=0 no_verdict=0 ").len(), 2, "{}", done.stderr);
    // None of these has an effect that a program can see. The simulator lacks the private tables.
    done.has("COMMON noticed=101/105 unnoticed=cuEventDestroy,cuFuncSetCacheConfig,cuGetExportTable,cuStreamDestroy$");
    assert!(done.lacks("PROBLEM").status.success());
}

#[test]
fn a_released_probe_holds_none_of_the_faults_that_are_aimed_at_it() {
    let aimed = std::fs::read_to_string(dist("fault/aimed.txt")).unwrap();
    assert!(aimed.lines().count() > 400);
    for name in all_probes() {
        let file = String::from_utf8_lossy(&std::fs::read(dist(&name)).unwrap()).into_owned();
        let own: Vec<_> = aimed.lines().filter(|line| line.split(' ').next() == Some(&name)).collect();
        let held = own.iter().find(|line| file.contains(line.split(" | ").nth(1).unwrap()));
        assert_eq!(held, None);
    }
}

#[test]
fn a_kernel_that_needs_a_real_gpu_skips_its_case_on_the_simulator() {
    test_probe("real_gpu", "", "none")
        .run()
        .verdict("unsupported")
        .has("CASE vote SKIP it needs a real GPU$");
}

#[test]
fn the_gpu_check_fails_if_a_marked_case_skips_or_nothing_is_found_to_check() {
    let checkout = tempfile::tempdir().unwrap();
    let lay_out = |command: &str| shell(checkout.path(), command);
    let check = || {
        let script = std::process::Command::new(checkout.path().join("scripts/gpu-check.sh"));
        with_simulator(script).arg("real").run()
    };
    let link =
        |name: &str| std::os::unix::fs::symlink(root().join(name), checkout.path().join(name)).unwrap();
    lay_out("mkdir dist");
    for name in ["scripts", "dist/wedge_ab", "dist/fault"] {
        link(name);
    }
    check().refuses("dist/probes.txt is missing");

    lay_out("echo wedge_ab port >dist/probes.txt");
    check().exits(1).has("FAILED: no case that needs a real GPU was found");

    link("dist/sim");
    check().exits(1).has("FAILED: fault/faulty-probes --case vote$");
}

fn measure_the_search(bench: &Bench, programs: &Path) -> Done {
    let mut matrix = bench.command_of(dist("fault/matrix"));
    matrix.arg(dist("sim/libcuda.so.1")).args(["--search", "--fault", "corrupt-upload", "--dist"]);
    matrix.arg(programs).run()
}

#[test]
fn the_measuring_of_the_search_fails_if_a_c_file_fails_without_its_fault() {
    let bench = Bench::new();
    let measure = || measure_the_search(&bench, &dist(""));
    measure().exits(0).has("SEARCHES always faults=1 found=1 c_always_right=1 c_unsound=0 ");
    bench.script("bin/cc", r#"printf '#!/bin/sh\nexit 1' >"$4"; chmod +x "$4""#);
    measure().exits(1).has("SEARCHES always faults=1 found=1 c_always_right=0 c_unsound=1 ");
}

#[test]
fn the_measuring_of_the_search_fails_on_a_miss_only_if_the_fault_always_strikes() {
    let bench = Bench::new();
    for (name, link) in [("wedge_ab", "wedge_ab"), ("fault", "fault"), ("call_sequence", "real_search")] {
        std::os::unix::fs::symlink(dist(name), bench.path(link)).unwrap();
    }
    let measure_blind_to = |fault: &str| {
        let search = format!(r#"[ "$CUPROBE_FAULT" = '{fault}' ] || exec ./real_search "$@""#);
        bench.script("call_sequence", &search);
        measure_the_search(&bench, &bench.path(""))
    };
    measure_blind_to("corrupt-upload").exits(1).has("SEARCHES always faults=1 found=0 ");
    measure_blind_to("corrupt-upload percent=30").exits(0).has("SEARCHES 30% faults=1 found=0 ");
}
