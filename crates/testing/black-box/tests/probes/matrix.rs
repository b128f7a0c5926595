use crate::support::*;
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
