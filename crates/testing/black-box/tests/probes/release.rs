//! The two ways of getting a probe: the archive, and cargo.

use crate::kit::*;
use std::path::Path;
use std::process::Command;

#[test]
fn the_archive_holds_the_programs_and_their_checksums_and_runs_anywhere() {
    let name = format!("cuprobe-{}-x86_64-linux", env!("CARGO_PKG_VERSION"));
    let elsewhere = tempfile::tempdir().unwrap();
    for file in [format!("{name}.tar.gz"), format!("{name}.tar.gz.sha256")] {
        std::fs::copy(dist(&file), elsewhere.path().join(file)).unwrap();
    }
    shell(elsewhere.path(), "sha256sum -c *.sha256; tar -xzf *.tar.gz");
    let unpacked = elsewhere.path().join(name);

    let mut files = [
        all_probes(),
        [
            "CHANGELOG.md",
            "LICENSE",
            "LICENSE.cuda-runtime",
            "NOTICE",
            "README.md",
            "cuprobe",
            "fleet.yml",
            "trace_replay",
        ]
        .map(String::from)
        .into(),
    ]
    .concat();
    files.sort();
    let checked = shell(&unpacked, "LC_ALL=C sha256sum -c SHA256SUMS");
    assert_eq!(checked.stdout, files.iter().map(|file| format!("{file}: OK\n")).collect::<String>());
    assert_eq!(unpacked.read_dir().unwrap().count(), files.len() + 1);
    shell(&unpacked, "grep -q runtime_start NOTICE; grep -q libcudart_static.a LICENSE.cuda-runtime");

    let mut cuprobe = Command::new(unpacked.join("cuprobe"));
    let done = cuprobe.args(["run", "wedge_ab"]).env_clear().env("LD_LIBRARY_PATH", dist("sim")).run();
    assert!(done.has("STATUS OK").status.success());
    let mut cuprobe = with_simulator(Command::new(unpacked.join("cuprobe")));
    cuprobe.args(["trace", "--", "wedge_ab"]).run().exits(0).has(r"CALLS count=\d{3} ");
}

/// Unlike a portable build, this one shares its unwinder with libcuda.
#[test]
#[ignore = "run by `make release-check`"]
fn an_installed_probe_leaves_a_drivers_own_exceptions_alone() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("installed");
    std::fs::create_dir_all(&folder).unwrap();
    let mut install = Command::new(env!("CARGO"));
    install.args(["install", "--quiet", "--locked", "--force", "--path", "crates/probes/wedge_ab"]);
    let installed = install.arg("--root").arg(&folder).current_dir(root()).run();
    assert!(installed.status.success(), "{}", installed.stderr);

    let source =
        r#"extern "C" int cuInit(unsigned) { try { throw 100; } catch (int code) { return code; } }"#;
    shell(&folder, &format!("echo '{source}' | g++ -shared -fPIC -x c++ - -o throwing.so"));
    for program in [folder.join("bin/wedge_ab"), dist("wedge_ab")] {
        let with = |library: &Path| Command::new(&program).arg("--libcuda").arg(library).run();
        with(&dist("sim/libcuda.so.1")).verdict("pass");
        with(&folder.join("throwing.so")).verdict("no-driver reason=no-device");
    }
}

#[test]
#[ignore = "run by `make release-check`"]
fn an_installed_cuprobe_carries_its_recorder() {
    let folder = tempfile::tempdir().unwrap();
    let mut install = Command::new(env!("CARGO"));
    install.args(["install", "--quiet", "--locked", "--path", "crates/cuprobe", "--root"]).arg(folder.path());
    install.env_remove("CUPROBE_WITHOUT_RECORDER").current_dir(root()).run().exits(0);
    let mut cuprobe = with_simulator(Command::new(folder.path().join("bin/cuprobe")));
    cuprobe.args(["trace", "--"]).arg(dist("wedge_ab")).run().exits(0).has(r"CALLS count=\d{3} ");
}

#[test]
fn the_tests_refuse_a_dist_that_was_built_from_other_source() {
    let copy = tempfile::tempdir().unwrap();
    let is_current_after = |script: &str| {
        shell(copy.path(), script);
        is_built_from_its_source(copy.path(), "dist")
    };
    let checkout = root().display().to_string();
    assert!(!is_current_after(&format!(
        "for part in Cargo.toml Cargo.lock crates kernels scripts; do cp -r '{checkout}'/$part .; done"
    )));
    assert!(is_current_after(&format!("mkdir dist; cp '{checkout}/dist/source.sum' dist/")));
    assert!(is_current_after("echo >>crates/probe-core/tests/data.rs"), "a test is no part of dist/");
    assert!(!is_current_after("echo >>crates/probe-core/src/lib.rs"));
}
