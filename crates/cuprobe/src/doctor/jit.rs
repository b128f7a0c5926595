//! The JIT libraries that a libcuda needs for PTX, and the ones that it would get.

use super::libraries::{Kind, Library};
use crate::machine::loader;
use crate::machine::root::Root;
use probe_core::driver::jit::{COMPILER, beside};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub struct Jit {
    /// What libcuda asks the loader for.
    pub name: String,
    pub found: Option<Library>,
    /// The one of libcuda's version that lies beside it.
    pub own: Option<Library>,
}

pub fn libraries(root: &Root, libcuda_flag: Option<&Path>, libcuda: Option<&Library>) -> Vec<Jit> {
    // WSL's library finds its JIT in Windows's driver store, and a stub needs none.
    if libcuda.is_some_and(|libcuda| matches!(libcuda.kind, Kind::Wsl | Kind::Stub)) {
        return Vec::new();
    }
    let version = libcuda.and_then(|libcuda| libcuda.version.as_deref());
    let branch = version.and_then(|version| version.split('.').next()?.parse().ok()).unwrap_or(0u32);
    // Not libnvidia-gpucomp: libcuda knows its name, but compatibility packages compile PTX without it.
    let mut names = vec![COMPILER.to_owned()];
    names.extend((branch >= 535).then(|| "libnvidia-nvvm.so.4".into()));

    // Under --libcuda these are loaded first, so the loader does not search for them.
    let preloaded = libcuda_flag.map(beside).unwrap_or_default();
    let neighbours = libcuda.map(|libcuda| beside(&libcuda.path)).unwrap_or_default();
    let look_up = |name: String| Jit {
        found: among(&preloaded, &name).or_else(|| Library::at(loader::search(root, &name).first()?, true)),
        own: among(&neighbours, &name).filter(|own| own.version.as_deref() == version),
        name,
    };
    names.into_iter().map(look_up).collect()
}

/// The file that is called `name`, but for its version.
fn among(files: &[PathBuf], name: &str) -> Option<Library> {
    let stem = name.split_inclusive(".so.").next()?.as_bytes();
    let file =
        files.iter().find(|file| file.file_name().is_some_and(|file| file.as_bytes().starts_with(stem)));
    Library::at(file?, true)
}
