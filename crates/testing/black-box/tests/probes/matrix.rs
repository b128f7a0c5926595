use crate::kit::*;
use std::process::Command;

#[test]
fn every_fault_that_changes_something_is_caught_and_named() {
    let done =
        Command::new(dist("fault/matrix")).arg(dist("sim/libcuda.so.1")).arg("--dist").arg(dist("")).run();
    // Past the test runner's capture, so that the matrix and what was not run are always shown.
    std::io::Write::write_all(&mut std::io::stdout(), done.stdout.as_bytes()).unwrap();
    assert_eq!(done.lines("MATRIX .* missed=0 wrong=0 no_verdict=0 ").len(), 2, "{}", done.stderr);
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
