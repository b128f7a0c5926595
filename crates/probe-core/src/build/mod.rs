//! The helper that each probe's build.rs calls, to compile .cu files and embed the images.

mod nvcc;
mod source;

pub use source::{KernelSource, Source};

use nvcc::{Compiled, Toolchain};
use std::fmt::Write;
use std::path::{Path, PathBuf};

/// Compiles each file into a module of its own, and writes the code that `probe!()` includes:
/// `<FILE>_PROGRAM` for each file, and a typed `Kernel` for each kernel. Paths are relative to the crate.
///
/// A kernel that has the name of an earlier one, and other parameters, is `<FILE>_<KERNEL>`. A file in a
/// folder called `sm_90` is built for Hopper and later GPUs alone.
pub fn embed(files: &[&str]) {
    report(try_embed(files, None));
}

/// [`embed`], and one of those files again as compressed fatbins: `<FILE>_LZ4_PROGRAM` and `<FILE>_ZSTD_PROGRAM`.
pub fn embed_with_fatbins(files: &[&str], packed: &str) {
    report(try_embed(files, Some(packed)));
}

/// Links the static CUDA runtime into the probe.
pub fn link_cuda_runtime() {
    report(Toolchain::find().and_then(|toolchain| toolchain.static_runtime()).map(|archive| {
        println!("cargo::rerun-if-changed={}", archive.display());
        println!("cargo::rustc-link-search=native={}", archive.with_file_name(".").display());
        println!("cargo::rustc-link-lib=static=cudart_static");
    }));
}

fn report(result: Result<(), String>) {
    if let Err(message) = result {
        message.lines().for_each(|line| println!("cargo::error={line}"));
    }
}

fn try_embed(files: &[&str], packed: Option<&str>) -> Result<(), String> {
    let out = PathBuf::from(
        std::env::var_os("OUT_DIR").ok_or("OUT_DIR is not set: call this from a build script")?,
    );
    let toolchain = Toolchain::find()?;
    let mut code = String::new();
    let mut sources = Vec::new();
    for file in files {
        let source = Source::read(Path::new(file))?;
        let images = toolchain.compile(Path::new(file), &out.join(&source.name))?;
        code += &program(&source.name, &source, &images);
        if packed == Some(file) {
            for (format, mode) in [("lz4", "speed"), ("zstd", "balance")] {
                code += &program(
                    &format!("{}_{format}", source.name),
                    &source,
                    &toolchain.compress(&images, mode)?,
                );
            }
        }
        sources.push(source);
    }
    let programs: Vec<_> =
        sources.iter().map(|source| format!("&{}_PROGRAM", source.name.to_uppercase())).collect();
    _ = writeln!(code, "const PROGRAMS: &[&probe_core::lab::Program] = &[{}];", programs.join(", "));
    code += &handles(&sources);
    std::fs::write(out.join("kernels.rs"), code)
        .map_err(|error| format!("cannot write to {}: {error}", out.display()))
}

fn program(name: &str, source: &Source, compiled: &[Compiled]) -> String {
    let kernels: Vec<_> = source.kernels.iter().map(|kernel| format!("c{:?}", kernel.name)).collect();
    let mut images = String::new();
    for Compiled { kind, arch, cuda, path } in compiled {
        _ = write!(
            images,
            "probe_core::lab::Image {{ kind: probe_core::harness::ImageKind::{kind:?}, arch: {arch}, cuda: {cuda}, bytes: include_bytes!({path:?}) }},"
        );
    }
    format!(
        "static {}_PROGRAM: probe_core::lab::Program = probe_core::lab::Program {{ name: {name:?}, kernels: &[{}], images: &[{images}] }};\n",
        name.to_uppercase(),
        kernels.join(",")
    )
}

fn handles(sources: &[Source]) -> String {
    let mut code = String::new();
    let mut earlier: Vec<&KernelSource> = Vec::new();
    for source in sources {
        for kernel in &source.kernels {
            let name = match earlier.iter().find(|other| other.name == kernel.name) {
                None => kernel.name.clone(),
                Some(namesake) if namesake.parameters == kernel.parameters => continue,
                Some(_) => format!("{}_{}", source.name, kernel.name),
            };
            earlier.push(kernel);
            _ = writeln!(
                code,
                "#[allow(dead_code, clippy::type_complexity)]\nconst {}: probe_core::driver::Kernel<({})> = probe_core::driver::Kernel::new(c{:?});",
                name.to_uppercase(),
                kernel.parameters.iter().map(|parameter| format!("{parameter},")).collect::<String>(),
                kernel.name
            );
        }
    }
    code
}
