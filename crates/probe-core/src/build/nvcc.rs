//! Finds nvcc, and turns a .cu file into low-version PTX and one bare cubin for each architecture.
//!
//! Not a fatbin: CUDA 13 compresses those in a way that drivers before 12.4 cannot read.

use super::source::SHARED_HEADERS;
use crate::harness::ImageKind;
use std::env::var_os;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The first architecture of each generation. Turing is for an nvcc that cannot target Volta.
const ARCHITECTURES: [i32; 9] = [35, 50, 60, 70, 75, 80, 90, 100, 120];
/// The last that ptxas 11.8 knows.
const LAST_OF_OLD_PTXAS: i32 = 90;
const PTX_ARCHITECTURE: i32 = 35;
const PTX_VERSION: &str = "6.0";
/// The release that brought that version.
const PTX_CUDA: i32 = 9;

const NO_NVCC: &str = "nvcc was not found in NVCC, PATH or CUDA_HOME.
Run `make dist`, which installs a pinned one inside the checkout and needs no root,
or install the CUDA toolkit and set NVCC=/path/to/nvcc.";

pub(super) struct Compiled {
    pub kind: ImageKind,
    pub arch: i32,
    /// The major CUDA version that a driver needs to read it.
    pub cuda: i32,
    pub path: PathBuf,
}

pub(super) struct Toolchain {
    nvcc: PathBuf,
    /// A release sets this to a ptxas from CUDA 11, whose cubins R450 can read.
    old_ptxas: Option<PathBuf>,
}

impl Toolchain {
    pub fn find() -> Result<Toolchain, String> {
        let setting = |name| {
            println!("cargo::rerun-if-env-changed={name}");
            var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
        };
        let (chosen, home, old_ptxas) = (setting("NVCC"), setting("CUDA_HOME"), setting("CUPROBE_OLD_PTXAS"));
        let folders: Vec<_> = std::env::split_paths(&var_os("PATH").unwrap_or_default())
            .chain(home.map(|home| home.join("bin")))
            .collect();
        let nvcc = chosen
            .or_else(|| folders.iter().map(|folder| folder.join("nvcc")).find(|nvcc| nvcc.is_file()))
            .ok_or(NO_NVCC)?;
        major_version(&nvcc).map_err(|problem| format!("{problem}\n{NO_NVCC}"))?;
        Ok(Toolchain { nvcc, old_ptxas })
    }

    /// Writes the images beside `stem`, and lists them in the order of preference.
    pub fn compile(&self, source: &Path, stem: &Path) -> Result<Vec<Compiled>, String> {
        let ptx = stem.with_extension("ptx");
        let mut nvcc = Command::new(&self.nvcc);
        run(nvcc.args(["-ptx", "-std=c++11", "-I", SHARED_HEADERS, "-o"]).arg(&ptx).arg(source))?;
        let lowered = lower(&std::fs::read_to_string(&ptx).map_err(|error| error.to_string())?);
        std::fs::write(&ptx, lowered).map_err(|error| error.to_string())?;

        let (mut images, mut refusal) = (Vec::<Compiled>::new(), String::new());
        for arch in ARCHITECTURES {
            if images.last().is_some_and(|previous| previous.arch / 10 == arch / 10) {
                continue;
            }
            let cubin = stem.with_extension(format!("sm_{arch}.cubin"));
            let mut assembler = match self.old_ptxas.as_ref().filter(|_| arch <= LAST_OF_OLD_PTXAS) {
                Some(ptxas) => Command::new(ptxas),
                None => {
                    let mut nvcc = Command::new(&self.nvcc);
                    nvcc.arg("-cubin");
                    nvcc
                }
            };
            match run(assembler.arg(format!("-arch=sm_{arch}")).arg("-o").arg(&cubin).arg(&ptx)) {
                Ok(_) => {
                    let cuda = major_version(assembler.get_program().as_ref())?;
                    images.push(Compiled { kind: ImageKind::Cubin, arch, cuda, path: cubin });
                }
                // A release must have them all. Otherwise, we take what this nvcc can target.
                Err(problem) if self.old_ptxas.is_some() => return Err(problem),
                Err(problem) => refusal = problem,
            }
        }
        if images.is_empty() {
            return Err(refusal);
        }
        images.push(Compiled { kind: ImageKind::Ptx, arch: PTX_ARCHITECTURE, cuda: PTX_CUDA, path: ptx });
        Ok(images)
    }
}

/// Declares the PTX old enough for any driver. If it uses something newer, assembling it fails.
fn lower(ptx: &str) -> String {
    let line = |line: &str| match line.split_whitespace().next() {
        Some(".version") => format!(".version {PTX_VERSION}\n"),
        Some(".target") => format!(".target sm_{PTX_ARCHITECTURE}\n"),
        None | Some("//") => String::new(),
        _ => format!("{line}\n"),
    };
    ptx.lines().map(line).collect()
}

fn major_version(tool: &Path) -> Result<i32, String> {
    let text = run(Command::new(tool).arg("--version"))?;
    let major = text.split_once("release ").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
    major.ok_or(format!("{} --version names no release", tool.display()))
}

fn run(command: &mut Command) -> Result<String, String> {
    match command.output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
        Ok(output) => Err(format!("{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr))),
        Err(error) => Err(format!("cannot run {}: {error}", command.get_program().display())),
    }
}
