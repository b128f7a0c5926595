//! Derives the known probe names from `crates/probes`, so that nothing lists them by hand, and builds the recorder,
//! which cuprobe carries inside it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    list_probes(&out)?;
    println!("cargo::rerun-if-env-changed=CUPROBE_WITHOUT_RECORDER");
    let is_wanted = env::var_os("CUPROBE_WITHOUT_RECORDER").is_none();
    let recorder = if is_wanted { fs::read(build_recorder(&out)?)? } else { Vec::new() };
    fs::write(out.join("recorder.deflate"), miniz_oxide::deflate::compress_to_vec(&recorder, 9))
}

fn list_probes(out: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-changed=../probes");
    let mut names = Vec::new();
    for entry in fs::read_dir("../probes")? {
        let entry = entry?;
        if entry.path().join("Cargo.toml").exists() {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();
    fs::write(out.join("probes.rs"), format!("&{names:?}"))
}

/// Stable cargo cannot depend on a built library, and `cargo install` installs none.
fn build_recorder(out: &Path) -> io::Result<PathBuf> {
    for source in ["recorder", "recording", "cuda-driver", "probe-core/src/packing.rs"] {
        println!("cargo::rerun-if-changed=../{source}");
    }
    let target = env::var("TARGET").map_err(io::Error::other)?;
    let mut cargo = Command::new(env::var_os("CARGO").ok_or(io::ErrorKind::NotFound)?);
    cargo.args([
        "build",
        "--locked",
        "--release",
        "--manifest-path",
        "../recorder/Cargo.toml",
        "--target",
        &target,
        "--config=profile.release.package.recording.opt-level=3",
    ]);
    // A folder that it shared with the outer build would be locked. Clippy sets the wrapper.
    cargo
        .arg("--target-dir")
        .arg(out)
        .env("CARGO_BUILD_BUILD_DIR", out)
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    // The recorder keeps its unwind tables, since it lies between other people's frames.
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let flags: Vec<_> = flags.split('\x1f').filter(|flag| !flag.ends_with("no-unwind-tables.ld")).collect();
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    if !cargo.status()?.success() {
        return Err(io::Error::other("cannot build the recorder"));
    }
    Ok(out.join(target).join("release/librecorder.so"))
}
