//! The libraries that libcuda opens to compile PTX. They must be of its own version: with an older
//! compiler, R590 and R595 crash.

use crate::identity::{library_version, version_in_name};
use crate::loader::Library;
use std::path::{Path, PathBuf};

/// The name under which libcuda asks the loader for its PTX compiler.
pub const COMPILER: &str = "libnvidia-ptxjitcompiler.so.1";

/// Each library's name up to its version, and the ending of its usual link. They are loaded in this order,
/// since one may depend on those before it.
const LIBRARIES: [(&str, Option<&str>); 5] = [
    ("libnvidia-gpucomp.so", None),
    ("libnvidia-tileiras.so", None),
    ("libnvidia-nvvm70.so", Some("4")),
    ("libnvidia-nvvm.so", Some("4")),
    ("libnvidia-ptxjitcompiler.so", Some("1")),
];

/// The JIT libraries that lie beside a libcuda, or beside the file that it is a link to.
///
/// A file of libcuda's own version is preferred to the usual link: an unpacked installer has no links,
/// and a folder with two drivers has one link for both.
pub fn beside(libcuda: &Path) -> Vec<PathBuf> {
    let target = libcuda.canonicalize().unwrap_or_else(|_| libcuda.into());
    let version = library_version(&target);
    let mut found = Vec::new();
    for (name, link) in LIBRARIES {
        let names = [version.as_deref(), link].into_iter().flatten().map(|ending| format!("{name}.{ending}"));
        let mut files = names.flat_map(|name| [libcuda.with_file_name(&name), target.with_file_name(&name)]);
        found.extend(files.find(|file| file.is_file()));
    }
    found
}

/// Once a library is loaded, the loader gives it to whoever asks for its name, libcuda included.
pub(crate) fn load_beside(libcuda: &Path) {
    for file in beside(libcuda) {
        // Cubins work without it. For PTX, `mismatch` or the driver will say what is wrong.
        _ = Library::open(&file);
    }
}

/// A PTX compiler that does not go with its libcuda.
#[derive(Debug)]
pub struct Mismatch {
    /// The compiler's file.
    pub compiler: PathBuf,
    /// Its version.
    pub compiler_version: String,
    /// That of libcuda.
    pub libcuda_version: String,
}

/// Loads the compiler that this libcuda would get, and compares versions. The compiler has its version
/// in its file's name only, so a renamed copy passes.
pub fn mismatch(libcuda: &Path) -> Option<Mismatch> {
    let libcuda_version = library_version(libcuda)?;
    let compiler = Library::open(Path::new(COMPILER)).ok()?.file()?;
    let compiler_version = version_in_name(&compiler)?;
    (compiler_version != libcuda_version).then_some(Mismatch { compiler, compiler_version, libcuda_version })
}
