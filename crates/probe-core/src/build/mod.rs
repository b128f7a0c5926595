//! The helper that each probe's build.rs calls, to compile .cu files and embed the images.

mod nvcc;
mod source;

pub use source::{KernelSource, Source};

use nvcc::{Compiled, Toolchain};
use std::fmt::Write;
use std::path::{Path, PathBuf};

/// Compiles each file into a module of its own, and writes the code that `probe!()` includes:
/// `<FILE>_PROGRAM` for each file, and a typed `Kernel` for each kernel. Paths are relative to the crate.
pub fn embed(files: &[&str]) {
    if let Err(message) = try_embed(files) {
        message.lines().for_each(|line| println!("cargo::error={line}"));
    }
}

fn try_embed(files: &[&str]) -> Result<(), String> {
    let out = PathBuf::from(
        std::env::var_os("OUT_DIR").ok_or("OUT_DIR is not set: call this from a build script")?,
    );
    let toolchain = Toolchain::find()?;
    let (mut code, mut programs, mut handles) = (String::new(), Vec::new(), Vec::new());
    for file in files {
        let source = Source::read(Path::new(file))?;
        let (name, program) = (&source.name, format!("{}_PROGRAM", source.name.to_uppercase()));
        let (mut kernels, mut images) = (String::new(), String::new());
        for kernel in &source.kernels {
            _ = write!(kernels, "c{:?},", kernel.name);
            let handle = format!(
                "#[allow(dead_code, clippy::type_complexity)]\nconst {}: probe_core::driver::Kernel<({})> = probe_core::driver::Kernel::new(c{:?});\n",
                kernel.name.to_uppercase(),
                kernel.parameters.iter().map(|parameter| format!("{parameter},")).collect::<String>(),
                kernel.name
            );
            if !handles.contains(&handle) {
                handles.push(handle);
            }
        }
        for Compiled { kind, arch, cuda, path } in toolchain.compile(Path::new(file), &out.join(name))? {
            _ = write!(
                images,
                "probe_core::lab::Image {{ kind: probe_core::harness::ImageKind::{kind:?}, arch: {arch}, cuda: {cuda}, bytes: include_bytes!({path:?}) }},"
            );
        }
        _ = writeln!(
            code,
            "static {program}: probe_core::lab::Program = probe_core::lab::Program {{ name: {name:?}, kernels: &[{kernels}], images: &[{images}] }};"
        );
        programs.push(format!("&{program}"));
    }
    _ = writeln!(
        code,
        "const PROGRAMS: &[&probe_core::lab::Program] = &[{}];\n{}",
        programs.join(", "),
        handles.concat()
    );
    std::fs::write(out.join("kernels.rs"), code)
        .map_err(|error| format!("cannot write to {}: {error}", out.display()))
}
