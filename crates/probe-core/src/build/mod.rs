//! The helper that each probe's build.rs calls, to compile .cu files and embed the images.

mod nvcc;
mod source;

pub use source::{KernelSource, Source};

use nvcc::{Compiled, Toolchain};
use std::fmt::Write;
use std::path::{Path, PathBuf};

const OWN_SOURCE: [&str; 3] =
    [include_str!("mod.rs"), include_str!("nvcc.rs"), include_str!("../packing.rs")];

/// Compiles each file into a module of its own, and writes the code that `probe!()` includes:
/// `<FILE>_PROGRAM` for each file, and a typed `Kernel` for each kernel. Paths are relative to the crate.
///
/// A kernel that has the name of an earlier one, and other parameters, is `<FILE>_<KERNEL>`. A file in a
/// folder called `sm_80` or `sm_90` is built for those GPUs and later ones alone. In `sm_90_cuda_12`, it may use PTX 8.0.
pub fn embed(files: &[&str]) {
    report(try_embed(files, Also::Nothing));
}

/// [`embed`], and one of those files again as compressed fatbins: `<FILE>_LZ4_PROGRAM` and `<FILE>_ZSTD_PROGRAM`.
pub fn embed_with_fatbins(files: &[&str], packed: &str) {
    report(try_embed(files, Also::Compressed(packed)));
}

/// [`embed`], and each image again as nvcc registers it with the CUDA runtime. The copies pack to almost nothing.
pub fn embed_for_the_runtime(files: &[&str]) {
    report(try_embed(files, Also::ForTheRuntime));
}

/// The fatbins to embed besides the bare images.
#[derive(Debug, PartialEq)]
enum Also<'a> {
    Nothing,
    Compressed(&'a str),
    ForTheRuntime,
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

fn try_embed(files: &[&str], also: Also) -> Result<(), String> {
    let out = PathBuf::from(
        std::env::var_os("OUT_DIR").ok_or("OUT_DIR is not set: call this from a build script")?,
    );
    let toolchain = Toolchain::find()?;
    let sources = files.iter().map(|file| Source::read(Path::new(file))).collect::<Result<Vec<_>, _>>()?;
    let write = |name: &str, bytes: &[u8]| {
        std::fs::write(out.join(name), bytes)
            .map_err(|error| format!("cannot write to {}: {error}", out.display()))
    };
    // Cargo runs a build script again whenever probe-core has changed, which is no reason to compile a kernel.
    let inputs = format!("{toolchain:?} {files:?} {also:?} {sources:?} {OWN_SOURCE:?}");
    if std::fs::read(out.join("inputs")).is_ok_and(|earlier| earlier == inputs.as_bytes()) {
        return Ok(());
    }
    write("inputs", b"")?;

    let mut code = String::new();
    let mut joined = Vec::new();
    for (file, source) in files.iter().zip(&sources) {
        let images = toolchain.compile(Path::new(file), &out.join(&source.name))?;
        let plain = if also == Also::ForTheRuntime { toolchain.wrap(&images)? } else { Vec::new() };
        code += &program(&source.name, source, &images, &plain, &mut joined)?;
        if also == Also::Compressed(file) {
            for (format, mode) in [("lz4", "speed"), ("zstd", "balance")] {
                let fatbins = toolchain.compress(&images, mode)?;
                code += &program(&format!("{}_{format}", source.name), source, &fatbins, &[], &mut joined)?;
            }
        }
    }
    let programs: Vec<_> =
        sources.iter().map(|source| format!("&{}_PROGRAM", source.name.to_uppercase())).collect();
    _ = writeln!(code, "const PROGRAMS: &[&probe_core::lab::Program] = &[{}];", programs.join(", "));
    code += "static IMAGES_OF_THE_PROBE: probe_core::lab::Packed = \
             probe_core::lab::Packed(include_bytes!(\"images\"), std::sync::OnceLock::new());\n";
    code += &handles(&sources);
    write("images", &crate::packing::pack(&joined))?;
    write("kernels.rs", code.as_bytes())?;
    write("inputs", inputs.as_bytes())
}

/// Also adds the images to `joined`.
fn program(
    name: &str,
    source: &Source,
    images: &[Compiled],
    fatbins: &[Compiled],
    joined: &mut Vec<u8>,
) -> Result<String, String> {
    let kernels: Vec<_> = source.kernels.iter().map(|kernel| format!("c{:?}", kernel.name)).collect();
    Ok(format!(
        "static {}_PROGRAM: probe_core::lab::Program = probe_core::lab::Program {{ name: {name:?}, kernels: &[{}], \
         needs_real_gpu: {}, images: &[{}], fatbins: &[{}] }};\n",
        name.to_uppercase(),
        kernels.join(","),
        source.needs_real_gpu,
        list_of(images, joined)?,
        list_of(fatbins, joined)?,
    ))
}

fn list_of(compiled: &[Compiled], joined: &mut Vec<u8>) -> Result<String, String> {
    let mut images = String::new();
    for Compiled { is_ptx, arch, cuda, path } in compiled {
        let start = joined.len();
        joined
            .extend(std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?);
        images += &format!(
            "probe_core::lab::Image {{ kind: probe_core::harness::ImageKind::{}, arch: {arch}, cuda: {cuda}, \
             all: &IMAGES_OF_THE_PROBE, range: {start}..{} }},",
            if *is_ptx { "Ptx" } else { "Cubin" },
            joined.len()
        );
    }
    Ok(images)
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
