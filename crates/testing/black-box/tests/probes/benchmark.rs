//! The benchmark must give no figure that it has not properly measured.

use crate::support::*;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

/// Runs it in a checkout whose programs are all this shell script.
fn benchmark(program: &str, arguments: &str) -> Done {
    let checkout = tempfile::tempdir().unwrap();
    let at = |path: &str| checkout.path().join(path);
    std::fs::create_dir_all(at("dist/bench/originals")).unwrap();
    std::fs::create_dir(at("scripts")).unwrap();
    std::fs::copy(root().join("scripts/benchmark.py"), at("scripts/benchmark.py")).unwrap();
    std::fs::write(at("dist/bench/floor"), format!("#!/bin/sh\n{program}\n")).unwrap();
    std::fs::set_permissions(at("dist/bench/floor"), PermissionsExt::from_mode(0o755)).unwrap();
    for (folder, port) in PORTS.iter().flat_map(|port| [("dist", port), ("dist/bench/originals", port)]) {
        symlink(at("dist/bench/floor"), at(folder).join(port)).unwrap();
    }
    let mut python = Command::new("python3");
    python.arg("scripts/benchmark.py").args(arguments.split(' ')).current_dir(checkout.path()).run()
}

#[test]
fn it_times_only_real_runs_that_passed() {
    let quick = "--part default --rounds 1";
    assert_eq!(benchmark("true", quick).lines(r"\| `\w+`, default run \| \d+ ms \|").len(), PORTS.len());
    for (program, arguments, complaint) in [
        ("exit 1", quick, "did not pass"),
        ("echo STEP 1 vsub bad=7/32768", quick, "bad=7"),
        ("echo CASE held_wait_1 SKIP serialised", quick, "SKIP"),
        ("echo DEVICE Simulated GPU", quick, "needs a real GPU"),
        ("true", "nowhere", "nowhere lacks wedge_recover.cu"),
        ("true", "--rounds 0", "above 0"),
    ] {
        let done = benchmark(program, arguments);
        assert_eq!(done.lacks(r"\| `").status.code(), Some(2), "{program} {arguments}");
        assert!(done.stderr.contains(complaint), "{}", done.stderr);
    }
}
