//! Compiles every kernels/*.cu for the host, and lists their kernels and variables for Rust.
//! Those that need a real GPU are left out.

use probe_core::build::Source;
use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    let (out, kernels) =
        (PathBuf::from(std::env::var("OUT_DIR")?), Path::new("../../../kernels").canonicalize()?);
    println!("cargo::rerun-if-changed={}", kernels.display());
    println!("cargo::rerun-if-changed=src/host_cuda.h");
    // As in the real driver, one call's use of another must not lead back into a layer.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
    let mut build = cc::Build::new();
    build
        .cpp(true)
        .cpp_link_stdlib(None)
        .opt_level(2)
        .include("src")
        .include(&kernels)
        .include(kernels.join("include"));
    build.flags([
        "-std=c++17",
        "-fno-exceptions",
        "-fno-rtti",
        "-fno-strict-aliasing",
        "-Wno-unknown-pragmas",
    ]);

    let (mut declarations, mut programs) = (String::new(), String::new());
    for entry in kernels.read_dir()? {
        let path = entry?.path();
        if path.extension().is_none_or(|ending| ending != "cu") {
            continue;
        }
        let Source { name, kernels, globals, needs_real_gpu, text } = Source::read(&path)?;
        if needs_real_gpu {
            continue;
        }
        let mut cpp = format!(
            "#include \"host_cuda.h\"\nnamespace {name}_cu {{\nDYNAMIC_SHARED\n#include \"{name}.cu\"\n"
        );
        programs.push_str("Program { kernels: &[");
        for kernel in kernels {
            let symbol = format!("{name}_{}", kernel.name);
            writeln!(cpp, "EXPORT_KERNEL({symbol}, {}, {})", kernel.name, kernel.has_barriers)?;
            writeln!(declarations, "fn {symbol}(shape: &[u32; 6], parameters: *const *const u8);")?;
            let parameter = |kind: &String| {
                let is_pointer = kind.contains("Ptr<");
                let kind = if is_pointer { "u64" } else { kind };
                format!("Parameter {{ bytes: size_of::<{kind}>(), is_pointer: {is_pointer} }}")
            };
            let parameters: Vec<_> = kernel.parameters.iter().map(parameter).collect();
            write!(
                programs,
                "Kernel {{ name: {:?}, run: {symbol}, parameters: &[{}], static_shared_bytes: {} }},",
                kernel.name,
                parameters.join(","),
                static_shared_bytes(&kernel.name, &text)
            )?;
        }
        programs.push_str("], globals: &[");
        for global in globals {
            writeln!(cpp, "EXPORT_GLOBAL({name}_{global}, {global})")?;
            writeln!(declarations, "safe fn {name}_{global}(bytes: &mut usize) -> *mut u8;")?;
            write!(programs, "({global:?}, {name}_{global}),")?;
        }
        programs.push_str("] },\n");
        let file = out.join(format!("{name}.cpp"));
        std::fs::write(&file, cpp + "}\n")?;
        build.file(file);
    }
    build.try_compile("kernels")?;
    let code = format!(
        "unsafe extern \"C\" {{\n{declarations}}}\npub static PROGRAMS: &[Program] = &[\n{programs}];\n"
    );
    Ok(std::fs::write(out.join("programs.rs"), code)?)
}

/// The size of the array of words that the kernel declares as `__shared__`, if `source` has both.
fn static_shared_bytes(kernel: &str, source: &str) -> usize {
    let words = || {
        let body = source.split("\nKERNEL ").find(|text| text.starts_with(&format!("{kernel}(")))?;
        let (_, declaration) = body.split_once("__shared__ unsigned ")?;
        declaration.split(['[', ']']).nth(1)?.parse::<usize>().ok()
    };
    4 * words().unwrap_or(0)
}
