//! Keeps passwords and tokens out of what is saved or reported. A layer's variables and `--via` may hold them.

use crate::cli::text::quote;
use std::collections::BTreeMap;

pub const HIDDEN: &str = "(hidden)";
/// How a saved replay command names the guest.
pub const VIA_IN_A_REPLAY: &str = "--via \"$VIA\"";

/// The variables of NVIDIA's CUDA, MPS and container manuals, and the two that choose libraries.
const PUBLIC_VARIABLES: &[&str] = &[
    "CUDA_AUTO_BOOST",
    "CUDA_BINARY_LOADER_THREAD_COUNT",
    "CUDA_CACHE_DISABLE",
    "CUDA_CACHE_MAXSIZE",
    "CUDA_CACHE_PATH",
    "CUDA_DEVICE_DEFAULT_PERSISTING_L2_CACHE_PERCENTAGE_LIMIT",
    "CUDA_DEVICE_MAX_CONNECTIONS",
    "CUDA_DEVICE_MAX_COPY_CONNECTIONS",
    "CUDA_DEVICE_ORDER",
    "CUDA_DEVICE_WAITS_ON_EXCEPTION",
    "CUDA_DISABLE_JIT",
    "CUDA_DISABLE_PERF_BOOST",
    "CUDA_DISABLE_PTX_JIT",
    "CUDA_ENABLE_COREDUMP_ON_EXCEPTION",
    "CUDA_FORCE_JIT",
    "CUDA_FORCE_PRELOAD_LIBRARIES",
    "CUDA_FORCE_PTX_JIT",
    "CUDA_GRAPHS_USE_NODE_PRIORITY",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_LOG_FILE",
    "CUDA_MANAGED_FORCE_DEVICE_ALLOC",
    "CUDA_MODULE_DATA_LOADING",
    "CUDA_MODULE_LOADING",
    "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
    "CUDA_MPS_CLIENT_PRIORITY",
    "CUDA_MPS_ENABLE_PER_CTX_DEVICE_MULTIPROCESSOR_PARTITIONING",
    "CUDA_MPS_LOG_DIRECTORY",
    "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT",
    "CUDA_MPS_PIPE_DIRECTORY",
    "CUDA_SCALE_LAUNCH_QUEUES",
    "CUDA_VISIBLE_DEVICES",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "NVIDIA_VISIBLE_DEVICES",
];

pub fn hide_values(variables: &mut BTreeMap<String, String>) {
    for (name, value) in variables {
        if !PUBLIC_VARIABLES.contains(&name.as_str()) {
            *value = HIDDEN.into();
        }
    }
}

/// What a state file has for `--via`. Its eight bits catch nearly every change, and are too few to confirm a
/// guess. A text that is already hidden stays as it is.
pub fn via_as_stored(via: &str) -> String {
    if via.starts_with(HIDDEN) {
        return via.into();
    }
    format!("{HIDDEN} {:02x}", crc32fast::hash(via.as_bytes()) as u8)
}

/// The words of `--via`, but for the name of its program.
pub fn words_of_via(via: &str) -> Vec<String> {
    let program = via.split_whitespace().next().filter(|first| !first.contains('='));
    let rest = via.trim_start().strip_prefix(program.unwrap_or_default()).unwrap_or(via);
    let words = rest.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 2);
    words.map(String::from).collect()
}

/// A command that fails often repeats its arguments.
pub fn without_words(line: &str, words: &[String]) -> String {
    let mut shown = String::new();
    for piece in line.split_inclusive(|c: char| !c.is_alphanumeric()) {
        let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric());
        // A flag's letter may stand before its value, as in `-psecret`.
        let is_secret =
            words.iter().any(|secret| secret == word || (word.len() > 2 && secret.get(1..) == Some(word)));
        shown += if is_secret { "***" } else { word };
        shown += &piece[word.len()..];
    }
    shown
}

/// For the user's own screen, where a replay command should work as it stands.
pub fn with_via(text: &str, via: &str) -> String {
    text.replace(VIA_IN_A_REPLAY, &format!("--via {}", quote(via.trim())))
}

/// For a stored file that holds the text of `--via`.
pub fn without_via(text: &str, via: &str) -> String {
    let via = via.trim();
    text.replace(&format!("--via {}", quote(via)), VIA_IN_A_REPLAY).replace(&format!("`{via}`"), "--via")
}
