//! Derives the known probe names from `crates/probes`, so that nothing lists them by hand.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=../probes");
    let mut names = Vec::new();
    for entry in fs::read_dir("../probes")? {
        let entry = entry?;
        if entry.path().join("Cargo.toml").exists() {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();
    let out = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    fs::write(Path::new(&out).join("probes.rs"), format!("&{names:?}"))
}
