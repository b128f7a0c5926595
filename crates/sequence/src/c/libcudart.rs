//! The C for `--libcudart`.
//!
//! Most calls differ from the driver's only in their names. For the others, `support.c` gives both forms, between
//! the three lines below. Those may enclose a condition on the route.

use probe_core::driver::vendor::runtime_counterpart;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const IF: &str = "#ifdef LIBCUDART";
const ELSE: &str = "#else // LIBCUDART";
const END: &str = "#endif // LIBCUDART";

/// Keeps the lines that are for a runtime, or else those for the driver.
pub fn lines_for(is_for_runtime: bool, code: &str) -> String {
    let mut text = String::new();
    let mut is_kept = true;
    for line in code.lines() {
        match line {
            IF => is_kept = is_for_runtime,
            ELSE => is_kept = !is_for_runtime,
            END => is_kept = true,
            _ if is_kept => _ = writeln!(text, "{line}"),
            _ => {}
        }
    }
    text
}

/// Gives each call and constant of the driver the name that it has in the runtime, and names the library.
pub fn with_its_names(library: &Path, code: &str) -> String {
    let mut text = format!("#define LIBCUDART \"{}\"\n", escaped(library));
    for line in code.lines() {
        // A comment may hold a script's line, and so a user's name.
        if line.trim_start().starts_with("//") {
            _ = writeln!(text, "{line}");
            continue;
        }
        for part in line.split_inclusive(|letter| !is_in_a_word(letter)) {
            let word = part.trim_end_matches(|letter| !is_in_a_word(letter));
            // A name in quotes is a user's too.
            let is_quoted = part.ends_with('"');
            text += if is_quoted { word } else { runtime_name(word) };
            text += &part[word.len()..];
        }
        text += "\n";
    }
    text
}

fn is_in_a_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

fn runtime_name(word: &str) -> &str {
    match word {
        "DRIVER" => "RUNTIME",
        "libcuda" => "libcudart",
        "cuCtxSynchronize" => "cudaDeviceSynchronize",
        "CU_STREAM_DEFAULT" => "cudaStreamDefault",
        "CU_STREAM_NON_BLOCKING" => "cudaStreamNonBlocking",
        "CU_STREAM_PER_THREAD" => "cudaStreamPerThread",
        "CU_STREAM_CAPTURE_MODE_RELAXED" => "cudaStreamCaptureModeRelaxed",
        "CU_MEM_ATTACH_GLOBAL" => "cudaMemAttachGlobal",
        _ => runtime_counterpart(word).unwrap_or(word),
    }
}

/// For a C string. An octal escape ends after three digits, whatever follows.
fn escaped(path: &Path) -> String {
    let mut text = String::new();
    for &byte in path.as_os_str().as_bytes() {
        if byte.is_ascii_alphanumeric() || b"/._-+ ".contains(&byte) {
            text.push(byte.into());
        } else {
            _ = write!(text, "\\{byte:03o}");
        }
    }
    text
}
