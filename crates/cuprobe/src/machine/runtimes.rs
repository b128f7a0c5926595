//! The CUDA runtimes that the loader would give a program, and whether a layer has replaced them. Nothing is loaded.
//!
//! A program may bring a runtime of its own, as Python's wheels do. That one cannot be seen from here.

use super::root::Root;
use super::{elf, loader};
use crate::files;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const NAMES: [&str; 3] = ["libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"];
/// NVIDIA's runtime asks the driver for this private table as it starts.
const PRIVATE_TABLE: [u8; 16] = 0x6bd5fb6c_5bf4_e74a_8987_d93912fd9df9_u128.to_be_bytes();
/// NVIDIA's has under a megabyte.
const MOST_BYTES_READ: u64 = 16 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Libcudart {
    /// What a program asks the loader for.
    pub name: String,
    /// The file that answers first, with links resolved.
    pub path: String,
    pub is_nvidias: bool,
}

/// From new to old, and each file once.
pub fn find(root: &Root) -> Vec<Libcudart> {
    let mut preloaded = Vec::new();
    for path in preloaded_files(root) {
        preloaded.extend(elf::read(&path).map(|linkage| (path, linkage)));
    }
    let is_runtime_call = |name: &String| name.trim_start_matches('_').starts_with("cuda");
    let in_front = preloaded.iter().find(|(_, linkage)| linkage.functions.iter().any(is_runtime_call));

    let mut found: Vec<Libcudart> = Vec::new();
    for name in NAMES {
        let has_the_name =
            preloaded.iter().any(|(_, linkage)| linkage.soname.as_deref() == Some(name.as_bytes()));
        let searched = loader::search(root, name).into_iter().next();
        let file = match (in_front, searched) {
            (Some((path, _)), searched) if has_the_name || searched.is_some() => path.clone(),
            (_, Some(path)) => path,
            _ => continue,
        };
        let path = file.canonicalize().unwrap_or(file);
        let text = path.display().to_string();
        if found.iter().all(|earlier| earlier.path != text) {
            found.push(Libcudart { name: name.into(), path: text, is_nvidias: is_nvidias(&path) });
        }
    }
    found
}

fn preloaded_files(root: &Root) -> Vec<PathBuf> {
    let file = |name: OsString| match name.to_str().filter(|name| !name.contains('/')) {
        Some(name) => loader::search(root, name).into_iter().next(),
        None => Some(name.into()),
    };
    loader::preloads(root).into_iter().filter_map(file).collect()
}

/// A layer has no use for that table in its runtime. It may offer the table, but then it is a driver too.
fn is_nvidias(path: &Path) -> bool {
    let bytes = files::read_start(path, MOST_BYTES_READ).unwrap_or_default();
    let is_a_driver =
        elf::read(path).is_some_and(|linkage| linkage.functions.iter().any(|name| name == "cuInit"));
    memchr::memmem::find(&bytes, &PRIVATE_TABLE).is_some() && !is_a_driver
}
