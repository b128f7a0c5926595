//! The folders that `--libraries` stands for.

use std::path::{Path, PathBuf};
use std::str::FromStr;

/// Where libraries lie below the folder that the user names. `*` is any folder.
const LAYOUTS: [&str; 8] = [
    "",
    // A toolkit, or a conda environment.
    "lib64",
    "lib",
    // NVIDIA's wheels, seen from their `nvidia`, from `site-packages`, and from an environment's root.
    "*/lib",
    "nvidia/*/lib",
    "lib/*/site-packages/nvidia/*/lib",
    "lib64/*/site-packages/nvidia/*/lib",
    "lib/*/dist-packages/nvidia/*/lib",
];

const STARTS_OF_NAMES: [&str; 4] = ["libcublas.so.", "libcublasLt.so.", "libcufft.so.", "libnvidia-ml.so.1"];

pub struct Folder {
    pub as_given: String,
    places: Vec<PathBuf>,
}

impl FromStr for Folder {
    type Err = String;

    /// Refuses a folder that has nothing to test, since the machine's own libraries would be tested in its place.
    fn from_str(text: &str) -> Result<Folder, String> {
        Path::new(text).read_dir().map_err(|error| format!("cannot read that folder: {error}"))?;
        let places: Vec<_> = LAYOUTS.iter().flat_map(|layout| expand(Path::new(text), layout)).collect();
        let is_tested = |file: PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            STARTS_OF_NAMES.iter().any(|start| name.starts_with(start))
        };
        if !places.iter().flat_map(|place| entries(place)).any(is_tested) {
            return Err("neither that folder nor its lib or nvidia/*/lib holds cuBLAS, cuFFT or NVML".into());
        }
        Ok(Folder { as_given: text.into(), places })
    }
}

/// The first file of that name in any of the folders.
pub fn find(folders: &[Folder], name: &str) -> Option<PathBuf> {
    folders.iter().flat_map(|folder| &folder.places).map(|place| place.join(name)).find(|file| file.is_file())
}

fn expand(root: &Path, layout: &str) -> Vec<PathBuf> {
    let mut paths = vec![root.to_path_buf()];
    for part in layout.split('/') {
        paths = match part {
            "*" => paths.iter().flat_map(|path| entries(path)).collect(),
            _ => paths.iter().map(|path| path.join(part)).collect(),
        };
    }
    paths.retain(|path| path.is_dir());
    paths
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
