//! Finds nvcc, and turns a .cu file into low-version PTX and one bare cubin for each architecture.
//!
//! Not a fatbin: CUDA 13 compresses those in a way that drivers before 12.4 cannot read.

use super::source::SHARED_HEADERS;
use std::env::var_os;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The first architecture of each generation. Turing is for an nvcc that cannot target Volta.
const ARCHITECTURES: [i32; 9] = [35, 50, 60, 70, 75, 80, 90, 100, 120];
/// The newest architecture that ptxas 11.8 knows.
const LAST_OF_OLD_PTXAS: i32 = 90;

/// The oldest GPU and driver that a file's kernels are for.
struct Floor {
    arch: i32,
    ptx_version: &'static str,
    /// The major CUDA version that brought that PTX version.
    cuda: i32,
}

const ANY_GPU: Floor = Floor { arch: 35, ptx_version: "6.0", cuda: 9 };
/// For the files in a folder of that name.
const HIGHER_FLOORS: [(&str, Floor); 3] = [
    ("sm_80", Floor { arch: 80, ptx_version: "7.0", cuda: 11 }),
    ("sm_90", Floor { arch: 90, ptx_version: "7.8", cuda: 11 }),
    ("sm_90_cuda_12", Floor { arch: 90, ptx_version: "8.0", cuda: 12 }),
];

const NO_NVCC: &str = "nvcc was not found in NVCC, PATH or CUDA_HOME.
Run `make dist`, which installs a pinned one inside the checkout and needs no root,
or install the CUDA toolkit and set NVCC=/path/to/nvcc.";

pub(super) struct Compiled {
    pub is_ptx: bool,
    pub arch: i32,
    /// The major CUDA version that a driver needs to read it.
    pub cuda: i32,
    pub path: PathBuf,
}

#[derive(Debug)]
pub(super) struct Toolchain {
    nvcc: PathBuf,
    /// What `nvcc --version` prints.
    version: String,
    /// A release sets this to a ptxas from CUDA 11, whose cubins R450 can read.
    old_ptxas: Option<PathBuf>,
}

impl Toolchain {
    pub fn find() -> Result<Toolchain, String> {
        let (chosen, home, old_ptxas) = (setting("NVCC"), setting("CUDA_HOME"), setting("CUPROBE_OLD_PTXAS"));
        let folders: Vec<_> = std::env::split_paths(&var_os("PATH").unwrap_or_default())
            .chain(home.map(|home| home.join("bin")))
            .collect();
        let nvcc = chosen
            .or_else(|| folders.iter().map(|folder| folder.join("nvcc")).find(|nvcc| nvcc.is_file()))
            .ok_or(NO_NVCC)?;
        let version = version_of(&nvcc).map_err(|problem| format!("{problem}\n{NO_NVCC}"))?;
        Ok(Toolchain { nvcc, version, old_ptxas })
    }

    /// Writes the images beside `stem`, and lists them in the order of preference.
    pub fn compile(&self, source: &Path, stem: &Path) -> Result<Vec<Compiled>, String> {
        let ptx = stem.with_extension("ptx");
        let is_its_folder = |name: &str| source.parent().is_some_and(|folder| folder.ends_with(name));
        let floor = HIGHER_FLOORS
            .into_iter()
            .find(|(name, _)| is_its_folder(name))
            .map_or(ANY_GPU, |(_, floor)| floor);
        let mut nvcc = Command::new(&self.nvcc);
        run(nvcc.args(["-ptx", "-std=c++11", "-I", SHARED_HEADERS, "-o"]).arg(&ptx).arg(source))?;
        let lowered = lower(&std::fs::read_to_string(&ptx).map_err(|error| error.to_string())?, &floor);
        std::fs::write(&ptx, without_path_hash(&lowered)).map_err(|error| error.to_string())?;

        let (mut images, mut refusal) = (Vec::<Compiled>::new(), String::new());
        for arch in ARCHITECTURES {
            if arch < floor.arch || images.last().is_some_and(|previous| previous.arch / 10 == arch / 10) {
                continue;
            }
            let cubin = stem.with_extension(format!("sm_{arch}.cubin"));
            let old_ptxas = self.old_ptxas.as_ref().filter(|_| arch <= LAST_OF_OLD_PTXAS && floor.cuda <= 11);
            let mut assembler = match old_ptxas {
                Some(ptxas) => Command::new(ptxas),
                None => {
                    let mut nvcc = Command::new(&self.nvcc);
                    nvcc.arg("-cubin");
                    nvcc
                }
            };
            match run(assembler.arg(format!("-arch=sm_{arch}")).arg("-o").arg(&cubin).arg(&ptx)) {
                Ok(_) => {
                    let cuda =
                        major_in(&old_ptxas.map_or(Ok(self.version.clone()), |ptxas| version_of(ptxas))?)?;
                    images.push(Compiled { is_ptx: false, arch, cuda, path: cubin });
                }
                // A release must have them all. Otherwise, we take what this nvcc can target.
                Err(problem) if self.old_ptxas.is_some() => return Err(problem),
                Err(problem) => refusal = problem,
            }
        }
        // An nvcc may be too old for Hopper, which the JIT then has to do.
        if images.is_empty() && floor.arch == ANY_GPU.arch {
            return Err(refusal);
        }
        images.push(Compiled { is_ptx: true, arch: floor.arch, cuda: floor.cuda, path: ptx });
        Ok(images)
    }

    /// Packs each image, with the PTX that comes last, into a fatbin. `mode` is one of `--compress-mode`.
    /// A toolkit before 12.8 has no such flag, and then there are none.
    pub fn compress(&self, images: &[Compiled], mode: &str) -> Result<Vec<Compiled>, String> {
        let mut fatbins = Vec::new();
        for image in images {
            let entries = if image.is_ptx { vec![image] } else { vec![image, &images[images.len() - 1]] };
            match self.fatbin_of(&entries, mode, &["--compress-all", "--compress-mode", mode]) {
                Ok(fatbin) => fatbins.push(fatbin),
                Err(problem) if self.old_ptxas.is_some() => return Err(problem),
                Err(_) => {}
            }
        }
        Ok(fatbins)
    }

    /// Puts each image alone into a fatbin, as it is.
    pub fn wrap(&self, images: &[Compiled]) -> Result<Vec<Compiled>, String> {
        images.iter().map(|image| self.fatbin_of(&[image], "plain", &["--compress=false"])).collect()
    }

    /// It is written beside the first image, with `label` in its name.
    fn fatbin_of(&self, images: &[&Compiled], label: &str, flags: &[&str]) -> Result<Compiled, String> {
        let path = images[0].path.with_extension(format!("{label}.fatbin"));
        // What was found may be a link into the toolkit, or a wrapper outside it.
        let places = [self.nvcc.clone(), self.nvcc.canonicalize().unwrap_or_default()];
        let beside = places.iter().map(|nvcc| nvcc.with_file_name("fatbinary")).find(|tool| tool.is_file());
        let mut packer = Command::new(beside.unwrap_or("fatbinary".into()));
        // The files go by their bare names, since fatbinary would split a path that holds a comma.
        packer.current_dir(path.with_file_name(".")).arg("--64").args(flags);
        for image in images {
            let kind = if image.is_ptx { "ptx" } else { "elf" };
            let file = image.path.file_name().unwrap_or_default().to_string_lossy();
            packer.arg(format!("--image3=kind={kind},sm={},file={file}", image.arch));
        }
        run(packer.arg("--create").arg(path.file_name().unwrap_or_default()))?;
        Ok(Compiled { path, ..*images[0] })
    }

    /// The static CUDA runtime: the one that `CUPROBE_CUDART` names, or else the toolkit's own.
    pub fn static_runtime(&self) -> Result<PathBuf, String> {
        let toolkit = self.nvcc.canonicalize().unwrap_or_default().with_file_name("..");
        let own = ["lib64", "lib"].map(|folder| toolkit.join(folder).join("libcudart_static.a"));
        setting("CUPROBE_CUDART")
            .or_else(|| own.into_iter().find(|file| file.is_file()))
            .ok_or("libcudart_static.a was not found beside nvcc; set CUPROBE_CUDART to that file".into())
    }
}

fn setting(name: &str) -> Option<PathBuf> {
    println!("cargo::rerun-if-env-changed={name}");
    var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Rewrites the PTX's version and target to the floor's. If it uses something newer, assembling it then
/// fails.
fn lower(ptx: &str, floor: &Floor) -> String {
    let line = |line: &str| match line.split_whitespace().next() {
        Some(".version") => format!(".version {}\n", floor.ptx_version),
        Some(".target") => format!(".target sm_{}\n", floor.arch),
        None | Some("//") => String::new(),
        _ => format!("{line}\n"),
    };
    ptx.lines().map(line).collect()
}

/// nvcc puts a hash of the source's path into the name of each function that is `static`, or in an unnamed
/// namespace. A build must give the same bytes in any folder, so that hash is replaced.
fn without_path_hash(ptx: &str) -> String {
    // Any eight digits would do. A mangled name holds its own length.
    const FIXED: &str = "5fd1a06e";
    match ptx.split_once("_INTERNAL_").and_then(|(_, rest)| rest.get(..FIXED.len())) {
        Some(hash) => ptx.replace(&format!("_{hash}_"), &format!("_{FIXED}_")),
        None => ptx.into(),
    }
}

fn version_of(tool: &Path) -> Result<String, String> {
    run(Command::new(tool).arg("--version"))
}

fn major_in(version: &str) -> Result<i32, String> {
    let major = version.split_once("release ").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
    major.ok_or(format!("the CUDA tool's --version names no release: {version}"))
}

fn run(command: &mut Command) -> Result<String, String> {
    match command.output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
        Ok(output) => Err(format!("{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr))),
        Err(error) => Err(format!("cannot run {}: {error}", command.get_program().display())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRIVATE_FUNCTIONS: &str = r#"
        static __device__ __noinline__ unsigned one(unsigned x) { return x * 3; }
        namespace { __device__ __noinline__ unsigned two(unsigned x) { return x * 5; } }
        extern "C" __global__ void kernel(unsigned *out) { *out = one(out[0]) + two(out[1]); }"#;

    #[test]
    fn a_source_gives_the_same_images_in_any_folder() {
        let images_from_a_new_folder = || -> Vec<_> {
            let folder = tempfile::tempdir().unwrap();
            let source = folder.path().join("kernel.cu");
            std::fs::write(&source, PRIVATE_FUNCTIONS).unwrap();
            let images = Toolchain::find().unwrap().compile(&source, &source).unwrap();
            images.iter().map(|image| std::fs::read(&image.path).unwrap()).collect()
        };
        assert!(images_from_a_new_folder() == images_from_a_new_folder());
    }
}
