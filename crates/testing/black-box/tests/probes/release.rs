//! The two ways of getting a probe: the archive, and cargo.

use crate::kit::*;
use std::path::{Path, PathBuf};
use std::process::Command;

#[test]
fn the_archive_holds_the_programs_and_their_checksums_and_runs_anywhere() {
    let elsewhere = tempfile::tempdir().unwrap();
    let unpacked = unpack_archive("x86_64", elsewhere.path());

    let mut files = all_probes();
    let others = "CHANGELOG.md LICENSE LICENSE.cuda-runtime NOTICE README.md cuprobe fault/libcuda.so.1 fleet.yml \
                  sim/libcuda.so.1 trace_replay";
    let manual = shell(&root(), "find docs examples -type f -not -name '*.pyc'").stdout;
    files.extend(others.split(' ').chain(manual.lines()).map(String::from));
    files.sort();
    let checked = shell(&unpacked, "LC_ALL=C sha256sum -c SHA256SUMS");
    assert_eq!(checked.stdout, files.iter().map(|file| format!("{file}: OK\n")).collect::<String>());
    assert_eq!(shell(&unpacked, "find . -not -type d").stdout.lines().count(), files.len() + 1);
    shell(&unpacked, "grep -q runtime_start NOTICE; grep -q libcudart_static.a LICENSE.cuda-runtime");

    let mut cuprobe = Command::new(unpacked.join("cuprobe"));
    let done =
        cuprobe.args(["run", "wedge_ab"]).env_clear().env("LD_LIBRARY_PATH", unpacked.join("sim")).run();
    assert!(done.has("STATUS OK").status.success());
    let mut cuprobe = with_simulator(Command::new(unpacked.join("cuprobe")));
    cuprobe.args(["trace", "--", "wedge_ab"]).run().exits(0).has(r"CALLS count=\d{3} ");
}

/// Installs from a repository that has the checkout's files as they are now, committed or not. Gives `bin/`.
fn install_from_git(folder: &Path, packages: &[&str]) -> PathBuf {
    let repository = copy_of_the_source();
    let commit =
        "git init --quiet; git add .; git -c user.name=test -c user.email=test@localhost commit -qm all";
    shell(repository.path(), commit);
    let url = format!("file://{}", repository.path().display());
    let mut install = Command::new(env!("CARGO"));
    install.args(["install", "--quiet", "--locked", "--git", &url]);
    install.args(packages).arg("--root").arg(folder).current_dir(folder);
    // As for a user, who has none of the Makefile's settings but NVCC.
    for variable in ["CUPROBE_WITHOUT_RECORDER", "CUPROBE_OLD_PTXAS", "CUPROBE_CUDART"] {
        install.env_remove(variable);
    }
    install.run().exits(0);
    folder.join("bin")
}

#[test]
#[ignore = "run by `make release-check`"]
fn what_cargo_installs_runs_traces_and_records_outside_the_checkout() {
    let folder = tempfile::tempdir().unwrap();
    let bin = install_from_git(folder.path(), &["wedge_ab", "cuprobe", "trace_replay"]);
    let run = |line: &str, fault| {
        let mut cuprobe = with_fault(Command::new(bin.join("cuprobe")), fault);
        cuprobe.args(line.split(' ')).current_dir(folder.path()).run()
    };
    run("run", "none").exits(0).has("wedge_ab +OK ");
    run("run", "drop-launch").exits(1).says("wrong-data stage=launch");
    run("trace -- wedge_ab", "none").exits(0).has(r"CALLS count=\d{3} ");
    run("record --save a.rec -- wedge_ab", "none").exits(0).has("RECORDED ");
    run("run -- trace_replay a.rec", "drop-launch").exits(1).says("wrong-data stage=launch");
    leaves_a_drivers_own_exceptions_alone(&bin.join("wedge_ab"), folder.path());
}

/// Unlike a portable build, an installed probe shares its unwinder with libcuda.
fn leaves_a_drivers_own_exceptions_alone(installed: &Path, folder: &Path) {
    let source =
        r#"extern "C" int cuInit(unsigned) { try { throw 100; } catch (int code) { return code; } }"#;
    shell(folder, &format!("echo '{source}' | g++ -shared -fPIC -x c++ - -o throwing.so"));
    for program in [installed.to_path_buf(), dist("wedge_ab")] {
        let with = |library: &Path| Command::new(&program).arg("--libcuda").arg(library).run();
        with(&dist("sim/libcuda.so.1")).verdict("pass");
        with(&folder.join("throwing.so")).verdict("no-driver reason=no-device");
    }
}

#[test]
fn the_tests_refuse_a_dist_that_was_built_from_other_source() {
    let copy = copy_of_the_source();
    let is_current_after = |script: &str| {
        shell(copy.path(), script);
        is_built_from_its_source(copy.path(), "dist")
    };
    let checkout = root().display().to_string();
    assert!(!is_built_from_its_source(copy.path(), "dist"));
    assert!(is_current_after(&format!("mkdir dist; cp '{checkout}/dist/source.sum' dist/")));
    assert!(is_current_after("echo >>crates/probe-core/tests/data.rs"), "a test is no part of dist/");
    assert!(!is_current_after("echo >>crates/probe-core/src/lib.rs"));
}
