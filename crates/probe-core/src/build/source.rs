//! Reads the kernels' signatures out of a .cu file, so that Rust never repeats them by hand.

use std::path::Path;

/// `common.cuh` and the other headers that any probe may include, wherever its own crate lies.
pub(super) const SHARED_HEADERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../kernels/include");

/// What one .cu file declares, with all that it includes.
#[derive(Debug)]
pub struct Source {
    /// The file's name without its ending.
    pub name: String,
    /// The kernels, in the order of the file.
    pub kernels: Vec<KernelSource>,
    /// The names of the `__device__` and `__constant__` variables.
    pub globals: Vec<String>,
    /// Whether it has the line `NEEDS_REAL_GPU`.
    pub needs_real_gpu: bool,
    /// With its headers in place.
    pub text: String,
}

/// The signature of one kernel.
#[derive(Debug)]
pub struct KernelSource {
    /// Its symbol.
    pub name: String,
    /// As Rust types.
    pub parameters: Vec<String>,
    /// Whether its threads wait for each other.
    pub has_barriers: bool,
}

impl Source {
    /// Also tells cargo to build again when the file, or one that it includes, changes.
    pub fn read(path: &Path) -> Result<Source, String> {
        let text = with_includes(path)?;
        let kernels = text.split("\nKERNEL ").skip(1).map(kernel).collect::<Result<_, _>>();
        let global = |line: &str| {
            let rest = line.strip_prefix("__device__ ").or(line.strip_prefix("__constant__ "))?;
            Some(rest.strip_prefix("unsigned ")?.split_once('[')?.0.to_string())
        };
        Ok(Source {
            name: path.file_stem().unwrap_or_default().to_string_lossy().into(),
            kernels: kernels.map_err(|problem| format!("{}: {problem}", path.display()))?,
            globals: text.lines().filter_map(global).collect(),
            needs_real_gpu: text.lines().any(|line| line.trim_start().starts_with("NEEDS_REAL_GPU")),
            text,
        })
    }
}

/// Searches as the compiler does: beside the file, then among the shared headers.
fn with_includes(path: &Path) -> Result<String, String> {
    println!("cargo::rerun-if-changed={}", path.display());
    let text =
        std::fs::read_to_string(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let expand = |line: &str| match quoted_include(line) {
        Some(header) if path.with_file_name(header).exists() => with_includes(&path.with_file_name(header)),
        Some(header) if Path::new(SHARED_HEADERS).join(header).exists() => {
            with_includes(&Path::new(SHARED_HEADERS).join(header))
        }
        _ => Ok(format!("\n{line}")),
    };
    text.lines().map(expand).collect()
}

fn quoted_include(line: &str) -> Option<&str> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
    rest.trim_start().strip_prefix('"')?.split('"').next()
}

/// Reads `name(type name, ...) { body }`.
fn kernel(text: &str) -> Result<KernelSource, String> {
    let (name, rest) = text.split_once('(').ok_or("KERNEL is not followed by a signature")?;
    let (parameters, body) = rest.split_once(')').ok_or("a parameter list does not end")?;
    let parameters = match parameters.trim() {
        "" | "void" => Vec::new(),
        list => list.split(',').map(rust_type).collect::<Result<_, _>>()?,
    };
    Ok(KernelSource {
        name: name.trim().into(),
        parameters,
        has_barriers: body.contains("__syncthreads") || body.contains("__shfl"),
    })
}

fn rust_type(parameter: &str) -> Result<String, String> {
    let mut words: Vec<_> = parameter
        .split_whitespace()
        .filter(|word| !matches!(*word, "const" | "volatile" | "__grid_constant__"))
        .collect();
    words.pop();
    let c_type = words.join(" ");
    if parameter.contains('*') {
        // A buffer holds floats or words. A kernel may read the words as bytes, doubles or vectors.
        return Ok(format!("probe_core::driver::Ptr<{}>", if c_type == "float" { "f32" } else { "u32" }));
    }
    for (block, element) in [("Words<", "u32"), ("Addresses<", "u64"), ("Aligned<", "u64")] {
        if let Some(count) = c_type.strip_prefix(block).and_then(|rest| rest.strip_suffix('>')) {
            return Ok(format!("[{element}; {count}]"));
        }
    }
    Ok(match c_type.as_str() {
        "unsigned char" => "u8",
        "unsigned short" => "u16",
        "unsigned" => "u32",
        "unsigned long long" => "u64",
        "int" => "i32",
        "float" => "f32",
        "double" => "f64",
        _ => return Err(format!("no Rust type is known for the parameter `{}`", parameter.trim())),
    }
    .into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parameters(text: &str) -> Result<String, String> {
        Ok(kernel(text)?.parameters.join(", ").replace("probe_core::driver::", ""))
    }

    #[test]
    fn signatures_become_rust_types() {
        for (text, types) in [
            ("k() {}", ""),
            ("k(void) {}", ""),
            ("k(const float *a, volatile unsigned *b, int n) {}", "Ptr<f32>, Ptr<u32>, i32"),
            ("k(unsigned char a,\n  double b, const Words<80> c) {}", "u8, f64, [u32; 80]"),
        ] {
            assert_eq!(parameters(text).unwrap(), types);
        }
        assert!(parameters("k(size_t n) {}").unwrap_err().contains("`size_t n`"));
        assert!(parameters("k(int n {}").is_err());
    }

    #[test]
    fn the_shared_headers_are_found_and_have_the_signatures_that_the_fixtures_launch() {
        let file = Path::new(SHARED_HEADERS).join("../mix_and_hold.cu");
        let source = Source::read(&file).unwrap();
        let declared: Vec<_> = source
            .kernels
            .iter()
            .map(|kernel| {
                format!(
                    "({})",
                    kernel.parameters.join(", ").replace("probe_core::driver::", "cuda_driver::kernel::")
                )
            })
            .collect();
        fn parameters_of<P>(_: crate::driver::Kernel<P>) -> &'static str {
            std::any::type_name::<P>()
        }
        assert_eq!(declared, [parameters_of(crate::fixtures::HOLD), parameters_of(crate::fixtures::MIX)]);
        assert_eq!(source.globals, ["witness"]);
    }
}
