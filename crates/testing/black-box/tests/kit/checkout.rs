//! Finds what `make dist` built.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use tempfile::TempDir;

/// The checkout.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../..")
        .canonicalize()
        .expect("this crate lies in the checkout")
}

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// A temporary folder with the checkout's code and scripts as they are now, and nothing built.
pub fn copy_of_the_source() -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    let mut cp = Command::new("cp");
    cp.args(["-r", "Cargo.toml", "Cargo.lock", "crates", "kernels", "scripts"]).arg(copy.path());
    assert!(cp.current_dir(root()).status().unwrap().success());
    copy
}

/// Of the checkout, or of an unpacked archive.
pub fn manual_pages(top: &Path) -> Vec<PathBuf> {
    let docs = top.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    docs.chain([top.join("README.md"), top.join("CHANGELOG.md")]).collect()
}

/// The text of each block of a page that is marked so, as by `sh`.
pub fn code_blocks(page: &Path, mark: &str) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap();
    let blocks = text.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix(mark)?.strip_prefix('\n')).map(String::from).collect()
}

/// A file in `dist/`. Panics if that was built from other source, since a test of it would prove nothing.
pub fn dist(name: &str) -> PathBuf {
    static IS_CURRENT: LazyLock<bool> = LazyLock::new(|| is_built_from_its_source(&root(), "dist"));
    assert!(*IS_CURRENT, "dist/ is missing, or was built from other source: run `make test`");
    root().join("dist").join(name)
}

/// A file in `dist/aarch64/`, which is built apart from the rest and so can be stale by itself.
pub fn dist_aarch64(name: &str) -> PathBuf {
    static IS_CURRENT: LazyLock<bool> = LazyLock::new(|| is_built_from_its_source(&root(), "dist/aarch64"));
    assert!(*IS_CURRENT, "dist/aarch64/ is missing, or was built from other source: run `make test-aarch64`");
    root().join("dist/aarch64").join(name)
}

/// Checks and unpacks a release archive in `folder`, as the README says. Gives the folder that it makes.
pub fn unpack_archive(architecture: &str, folder: &Path) -> PathBuf {
    let name = format!("cuprobe-{}-{architecture}-linux", env!("CARGO_PKG_VERSION"));
    for file in [format!("{name}.tar.gz"), format!("{name}.tar.gz.sha256")] {
        std::fs::copy(dist(&file), folder.join(file)).unwrap();
    }
    super::shell(folder, &format!("sha256sum -c {name}.tar.gz.sha256; tar -xzf {name}.tar.gz"));
    folder.join(name)
}

pub fn is_built_from_its_source(checkout: &Path, folder: &str) -> bool {
    let now = Command::new(checkout.join("scripts/source-sum.sh")).output().expect("the script runs");
    now.status.success()
        && std::fs::read(checkout.join(folder).join("source.sum")).is_ok_and(|then| then == now.stdout)
}

/// For a test that lacks its equipment. Where `CI` is set, that is a failure.
pub fn say_skipped(what: &str, obstacle: &str) {
    assert!(std::env::var_os("CI").is_none(), "{what} must run when CI is set, but {obstacle}");
    // Not through eprintln, which the test harness would hide.
    _ = writeln!(std::io::stderr(), "SKIPPED: {what}, since {obstacle}");
}

/// The names in the list that `make dist` has written, of the probes whose kind is wanted.
fn probes_where(is_wanted: fn(&str) -> bool) -> Vec<String> {
    let list = std::fs::read_to_string(dist("probes.txt")).unwrap();
    let lines = list.lines().map(|line| line.split(' ').collect::<Vec<_>>());
    lines.filter(|words| is_wanted(words[1])).map(|words| words[0].into()).collect()
}

pub fn all_probes() -> Vec<String> {
    probes_where(|_| true)
}

pub fn ports() -> Vec<String> {
    probes_where(|kind| kind == "port")
}

/// Those that can pass on the simulator, where NVIDIA's runtime and libraries cannot start.
pub fn simulated_probes() -> Vec<String> {
    all_probes().into_iter().filter(|name| name != "runtime_start" && name != "vendor_libraries").collect()
}
