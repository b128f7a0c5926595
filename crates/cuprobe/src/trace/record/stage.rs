//! A private folder with the recorder, and a front for each library that would get the program's calls.

use super::front;
use crate::error::{Error, Result};
use crate::files;
use crate::machine::elf;
use crate::machine::loader;
use crate::machine::root::Root;
use cuda_driver::{description, jit};
use miniz_oxide::inflate::decompress_to_vec;
use rustix::fs::{StatVfsMountFlags, statvfs};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};
use tempfile::TempDir;

static RECORDER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/recorder.deflate"));
const RECORDER_NAME: &str = "libcuprobe-recorder.so";
/// With more, a front's stubs could not reach their data on Arm.
const MOST_CALLS: usize = 4000;

pub struct Stage {
    folder: TempDir,
    /// Those that have a front.
    pub libraries: Vec<PathBuf>,
    /// What the program's environment needs, to get the fronts.
    pub variables: Vec<(&'static str, OsString)>,
}

fn is_a_call(name: &str) -> bool {
    name.strip_prefix("cu").is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_uppercase()))
}

/// The file that the loader would give this program, or this library, for a name or a path.
fn find(name: impl AsRef<OsStr>, program: &Path) -> Option<PathBuf> {
    let name = name.as_ref();
    if name.as_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let mut folders = loader::variable_folders();
    let runpath = elf::read(program).unwrap_or_default().runpath;
    let origin = files::folder_of(&program.canonicalize().ok()?).to_string_lossy().into_owned();
    let runpath = String::from_utf8_lossy(&runpath).replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin);
    folders.extend(runpath.split_terminator(':').map(PathBuf::from));
    loader::paths_tried(&Root::real(), &folders, name.to_str()?)
        .into_iter()
        .find(|path| loader::stops_at(path))
}

/// The calls that `dlsym` finds in a library. A layer may leave some of them to a library that it depends on.
fn calls_of(library: &Path) -> Vec<String> {
    let mut libraries = vec![library.to_owned()];
    let mut calls = Vec::new();
    let mut done = 0;
    while let Some(library) = libraries.get(done).cloned() {
        done += 1;
        let linkage = elf::read(&library).unwrap_or_default();
        calls.extend(linkage.functions.into_iter().filter(|name| is_a_call(name)));
        for name in linkage.needed.iter().filter(|name| *name != b"libcuda.so.1") {
            libraries
                .extend(find(OsStr::from_bytes(name), &library).filter(|file| !libraries.contains(file)));
        }
    }
    calls
}

impl Stage {
    /// The folder is made in `parent`. `libcuda` takes the place of what the loader would find.
    pub fn new(parent: &Path, program: &Path, libcuda: Option<&Path>) -> Result<Self> {
        let unfit = |why: String| {
            Error::CannotTest(format!(
                "{}: {why}; name another folder in TMPDIR, or with --remote-dir",
                parent.display()
            ))
        };
        let folder = files::private_folder(parent).map_err(|error| unfit(error.to_string()))?;
        if folder.path().as_os_str().as_bytes().iter().any(|byte| b":; $".contains(byte)) {
            return Err(unfit("the loader cannot take a path with a space, `:`, `;` or `$`".into()));
        }
        if statvfs(folder.path()).is_ok_and(|system| system.f_flag.contains(StatVfsMountFlags::NOEXEC)) {
            return Err(unfit("libraries cannot be loaded from there (noexec)".into()));
        }
        let recorder = decompress_to_vec(RECORDER).ok().filter(|code| !code.is_empty());
        let recorder =
            recorder.ok_or(Error::CannotTest("this cuprobe was built without its recorder".into()))?;
        fs::write(folder.path().join(RECORDER_NAME), recorder).map_err(|error| unfit(error.to_string()))?;
        let mut stage = Self { folder, libraries: Vec::new(), variables: Vec::new() };
        stage.front_preloads(program)?;
        stage.front_libcuda(program, libcuda)?;
        if stage.libraries.is_empty() {
            let why = "the loader finds no libcuda.so.1; name one with --libcuda, or see `cuprobe doctor`";
            return Err(Error::CannotTest(why.into()));
        }
        Ok(stage)
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    fn add_front(
        &mut self,
        name: &str,
        library: &Path,
        mut calls: Vec<String>,
        soname: Option<&[u8]>,
    ) -> Result<()> {
        calls.sort();
        calls.dedup();
        if calls.len() > MOST_CALLS {
            return Err(Error::CannotTest(format!("{} has more than {MOST_CALLS} calls", library.display())));
        }
        // Links stay as they are, since a library may look for others beside the name that it was loaded by.
        let library = std::path::absolute(library)?;
        fs::write(self.path(name), front::write(&calls, &library, soname, &self.path(RECORDER_NAME)))?;
        self.libraries.push(library);
        Ok(())
    }

    /// A preloaded layer gets calls before any libcuda does, so each is preceded by a front of its own.
    fn front_preloads(&mut self, program: &Path) -> Result<()> {
        let mut list: Vec<OsString> = Vec::new();
        for word in &loader::preloads(&Root::real()) {
            let file = find(word, program).filter(|file| loader::format_of(file) == loader::Format::Native);
            let elf::Linkage { mut functions, soname, .. } =
                file.as_deref().and_then(elf::read).unwrap_or_default();
            functions.retain(|name| name == "dlsym" || is_a_call(name));
            // With that name it is the program's libcuda too.
            if soname.as_deref() == Some(b"libcuda.so.1") {
                functions.extend(file.as_deref().map(calls_of).unwrap_or_default());
            }
            if let Some(file) = file
                && functions.iter().any(|name| name == "dlsym" || description::find(name).is_some())
            {
                let name = format!("preloaded-{}.so", self.libraries.len());
                self.add_front(&name, &file, functions, soname.as_deref())?;
                list.extend([self.path(name).into(), std::path::absolute(file)?.into()]);
            } else {
                list.push(word.into());
            }
        }
        if !self.libraries.is_empty() {
            self.variables.push(("LD_PRELOAD", list.join(OsStr::new(":"))));
        }
        Ok(())
    }

    fn front_libcuda(&mut self, program: &Path, chosen: Option<&Path>) -> Result<()> {
        let mut first: Option<PathBuf> = None;
        // Some programs ask for the second name, which may be another library, or none.
        for name in ["libcuda.so.1", "libcuda.so"] {
            let Some(library) = chosen.map(PathBuf::from).or_else(|| find(name, program)) else { continue };
            let resolved = library.canonicalize().map_err(|error| Error::file(&library, error))?;
            if first.as_ref() == Some(&resolved) {
                symlink("libcuda.so.1", self.path(name))?;
                continue;
            }
            let linkage = elf::read(&library).unwrap_or_default();
            if chosen.is_some() && linkage.needed.contains(&b"libcuda.so.1".into()) {
                return Err(Error::file(
                    &library,
                    "depends on libcuda.so.1, so it cannot replace it; put it in LD_PRELOAD",
                ));
            }
            let calls = calls_of(&library);
            if !calls.is_empty() && loader::format_of(&library) == loader::Format::Native {
                self.add_front(name, &library, calls, linkage.soname.as_deref())?;
                // Hardly any program asks for the second name, so it would only confuse the list.
                if first.replace(resolved).is_some() {
                    self.libraries.pop();
                }
            } else if name == "libcuda.so.1" {
                return Err(Error::CannotTest(format!(
                    "{} is not a CUDA driver for this machine",
                    library.display()
                )));
            }
        }
        // As for a probe, a chosen libcuda gets the JIT that lies beside it.
        for library in chosen.map(jit::beside).unwrap_or_default() {
            let name = elf::read(&library).and_then(|linkage| linkage.soname).unwrap_or_default();
            if let Some(name) = Path::new(OsStr::from_bytes(&name)).file_name() {
                symlink(std::path::absolute(&library)?, self.path(name))?;
            }
        }
        let mut folders = OsString::from(self.folder.path());
        if let Some(others) = env::var_os("LD_LIBRARY_PATH").filter(|others| !others.is_empty()) {
            folders.extend([OsStr::new(":"), &others]);
        }
        self.variables.push(("LD_LIBRARY_PATH", folders));
        Ok(())
    }
}
