//! Starting a probe from the template, and building it alone.

use crate::kit::*;
use std::path::Path;
use std::process::Command;

fn new_probe(checkout: &Path, folder: impl AsRef<Path>) -> Done {
    Command::new(checkout.join("scripts/new-probe.sh")).arg(folder.as_ref()).current_dir(checkout).run()
}

fn make_probe(probe: &str) -> Done {
    Command::new("make").arg("probe").arg(format!("PROBE={probe}")).current_dir(root()).run()
}

#[test]
#[ignore = "run by `make release-check`"]
fn a_probe_outside_the_workspace_builds_portably_passes_and_fails() {
    let elsewhere = tempfile::tempdir().unwrap();
    let folder = elsewhere.path().join("my probes/outside_example");
    assert!(new_probe(&root(), &folder).status.success());
    let built = make_probe(folder.to_str().unwrap());
    assert!(built.status.success(), "{}", built.stderr);
    built.has("dist/single/outside_example$");

    let under = |fault| faulty("single/outside_example", fault).run();
    under("none").verdict("pass").has("PROBE outside_example ").has("CASE add OK");
    under("drop-launch").has("VERDICT wrong-data stage=launch ");
    under("lose-upload").has("VERDICT wrong-data stage=upload ");
    under("error call=cuInit").has("SOURCE crates/probe-core/");
    let images = |name| probe(&format!("{name} --version")).run().stdout.matches("cubin:").count();
    assert_eq!((images("single/outside_example"), images("wedge_recover")), (8, 8));
    std::fs::remove_file(dist("single/outside_example")).unwrap();
}

/// Adds the manual's line to its row, and has the new probe use that method.
fn make_the_manuals_new_call(checkout: &Path) {
    let replace = |file: &str, old: &str, new: &str| {
        let text = std::fs::read_to_string(checkout.join(file)).unwrap();
        assert!(text.contains(old), "{file} lacks {old}");
        std::fs::write(checkout.join(file), text.replace(old, new)).unwrap();
    };
    let row_and_line = &code_blocks(&root().join("docs/writing-a-probe.md"), "")[0];
    replace("crates/cuda-driver/rows/6-streams.txt", row_and_line.lines().next().unwrap(), row_and_line);
    let call = "let stream = run.stream_create()?; let _: i32 = run.stream_priority(&stream)?; let seed";
    replace("crates/probes/inside_example/src/main.rs", "let seed", call);
}

#[test]
#[ignore = "run by `make release-check`"]
fn a_probe_inside_the_workspace_gets_a_kernel_of_its_own_which_only_its_own_edits_compile_again() {
    let copy = copy_of_the_source();
    let made = new_probe(copy.path(), "crates/probes/inside_example");
    assert!(made.status.success(), "{}", made.stderr);
    shell(copy.path(), "grep -q '^KERNEL inside_example_add(' kernels/inside_example.cu");

    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("inside");
    let check = format!(
        "CARGO_TARGET_DIR='{}' cargo check --quiet --locked --package inside_example",
        target.display()
    );
    make_the_manuals_new_call(copy.path());
    shell(copy.path(), &check);
    let compiles_kernels_after = |file: &str| {
        let newer = format!("find '{}' -name 'inside_example*.cubin' -newer {file}", target.display());
        !shell(copy.path(), &format!("echo '// An edit.' >>{file}; {check}; {newer}")).stdout.is_empty()
    };
    assert!(!compiles_kernels_after("crates/probe-core/src/lab/run.rs"));
    assert!(!compiles_kernels_after("crates/probe-core/src/lib.rs"));
    assert!(compiles_kernels_after("kernels/include/common.cuh"));
}

#[test]
fn a_bad_name_or_place_is_refused_before_anything_is_written() {
    let elsewhere = tempfile::tempdir().unwrap();
    for (folder, cause) in [
        (elsewhere.path().to_path_buf(), "exists already"),
        (elsewhere.path().join("My-Probe"), "lowercase words"),
        (elsewhere.path().join("probe_core"), "has a crate called probe_core"),
        (root().join("crates/testing/my_probe"), "belongs in crates/probes/my_probe"),
        (root().join("crates/probes/mix_alone"), "kernels/mix_alone.cu exists already"),
    ] {
        let existed = folder.exists();
        let refused = new_probe(&root(), &folder);
        assert_eq!((refused.status.code(), folder.exists()), (Some(2), existed));
        assert!(refused.stderr.contains(cause), "{}", refused.stderr);
    }
    for probe in ["", ".", "no_such_probe", "x; echo run"] {
        let refused = make_probe(probe);
        assert!(refused.stderr.contains(&format!("PROBE='{probe}' is neither")), "{}", refused.stderr);
    }
}
