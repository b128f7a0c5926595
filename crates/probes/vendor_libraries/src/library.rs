//! Finding a math library, and telling one that cannot run here from one that fails.

use crate::Options;
use crate::folders::{self, Folder};
use probe_core::driver::identity::cuda_version_text;
use probe_core::driver::vendor::{Cublas, Cufft, LibraryFile};
use probe_core::{Code, Need, Outcome, Run, Stop, driver};
use std::path::Path;

/// Room for the library's own code and buffers, besides ours.
const FREE_BYTES: usize = 512 << 20;

/// The oldest GPU that the libraries of each major version of CUDA have code for.
const OLDEST_GPUS: [(i32, (i32, i32)); 3] = [(13, (7, 5)), (12, (5, 0)), (11, (3, 5))];

pub struct Kind {
    title: &'static str,
    /// What the names of its calls start with.
    prefix: &'static str,
    /// From new to old: the major version of CUDA, and the library's own, which ends its file's name.
    versions: [(i32, i32); 3],
    /// A library that it loads by name, and whose name ends in the major version of CUDA.
    helper: Option<&'static str>,
    /// For each major compute capability since Ampere's, the first version that has code for it. The last entry is
    /// for all later GPUs, and says only that the library of CUDA 13.0 has none.
    first_versions: [(i32, [i32; 3]); 6],
    status_name: fn(Code) -> Option<&'static str>,
    /// The status with which it says that it cannot work here, and what that means.
    unfit: (Code, &'static str),
}

pub const CUBLAS: Kind = Kind {
    title: "cuBLAS",
    prefix: "cublas",
    versions: [(13, 13), (12, 12), (11, 11)],
    helper: Some("libcublasLt.so"),
    first_versions: [
        (8, [11, 0, 0]),
        (9, [11, 11, 0]),
        (10, [12, 8, 0]),
        (11, [13, 0, 0]),
        (12, [12, 8, 0]),
        (13, [13, 1, 1]),
    ],
    status_name: Cublas::status_name,
    unfit: (Code(8), "has no code for this GPU"),
};

pub const CUBLAS_LT: Kind = Kind { title: "cuBLASLt", prefix: "cublasLt", helper: None, ..CUBLAS };

pub const CUFFT: Kind = Kind {
    title: "cuFFT",
    prefix: "cufft",
    versions: [(13, 12), (12, 11), (11, 10)],
    helper: Some("libnvJitLink.so"),
    first_versions: [
        (8, [10, 1, 3]),
        (9, [10, 9, 0]),
        (10, [11, 3, 3]),
        (11, [12, 0, 0]),
        (12, [11, 3, 3]),
        (13, [12, 0, 1]),
    ],
    status_name: Cufft::status_name,
    unfit: (Code(17), "lacks a library that it depends on"),
};

/// A library that has been loaded, and should work here.
pub struct Library<'a> {
    run: &'a Run,
    kind: &'static Kind,
    pub file: LibraryFile,
}

fn skip<T>(reason: String) -> Outcome<T> {
    Err(Stop::Skip(reason))
}

/// Whether the loader's text says only that it found no file of that name.
pub fn is_absent(name: &str, refusal: &str) -> bool {
    refusal.starts_with(&format!("{name}: cannot open shared object file: No such file"))
}

/// Prints which file is tested. The simulator cannot run NVIDIA's libraries, so there it must be one that the user
/// has named.
pub fn announce(run: &Run, title: &str, file: LibraryFile, version: &str, is_named: bool) -> Outcome {
    run.say_once(format!("LIBRARY {title} version={version} path={}", file.path().display()));
    if is_named { Ok(()) } else { Need::RealGpu.require(run) }
}

impl Kind {
    pub fn load<'a>(&'static self, run: &'a Run) -> Outcome<Library<'a>> {
        let folders = &run.options::<Options>().libraries;
        let is_named =
            self.versions.iter().any(|&(_, own)| folders::find(folders, &self.file_name(own)).is_some());
        let (file, cuda) = self.newest_for_the_driver(run, if is_named { Some(folders) } else { None })?;
        let version = file.version(self.prefix);
        let text =
            version.map_or("unknown".into(), |[major, minor, patch]| format!("{major}.{minor}.{patch}"));
        announce(run, self.title, file, &text, is_named)?;

        let title = self.title;
        let capability @ (major, minor) = run.compute_capability();
        let is_too_old = OLDEST_GPUS.iter().any(|&(of, oldest)| of == cuda && capability < oldest);
        let first = self.first_versions.iter().rfind(|(of, _)| *of <= major);
        let is_too_new = first.zip(version).is_some_and(|((_, first), version)| version < *first);
        if is_too_old || is_too_new {
            return skip(format!("{title} {text} has no code for compute capability {major}.{minor}"));
        }
        if !run.is_found_by_name() {
            return skip(format!(
                "{title} would not get the library that --libcuda names; put that on LD_LIBRARY_PATH as libcuda.so.1"
            ));
        }
        // These libraries report a lack of memory as any of several errors.
        if let Ok((free, _)) = run.memory_info()
            && free < FREE_BYTES
        {
            return skip(format!("the GPU has only {free} bytes free, which may be too little for {title}"));
        }
        Ok(Library { run, kind: self, file })
    }

    fn file_name(&self, own_version: i32) -> String {
        format!("lib{}.so.{own_version}", self.prefix)
    }

    /// Looks in the folders if there are any, and else asks the loader. Gives its major version of CUDA too.
    fn newest_for_the_driver(&self, run: &Run, folders: Option<&[Folder]>) -> Outcome<(LibraryFile, i32)> {
        let api = run.cuda_version();
        let (usable, too_new): (Vec<_>, Vec<_>) =
            self.versions.iter().partition(|(cuda, _)| *cuda <= api / 1000);
        for (cuda, own) in usable.into_iter().chain(too_new) {
            let name = self.file_name(own);
            let Some(loaded) = self.try_to_load(run, folders, &name, cuda) else { continue };
            if cuda > api / 1000 {
                let api = cuda_version_text(api);
                return skip(format!("{name} needs a driver for CUDA {cuda}.0, and this one is for {api}"));
            }
            return loaded
                .map(|file| (file, cuda))
                .or_else(|text| skip(format!("{name} does not load: {text}")));
        }
        skip(format!("no {} was found; --libraries names a folder, or a Python environment", self.title))
    }

    /// `None` if there is no such file.
    fn try_to_load(
        &self,
        run: &Run,
        folders: Option<&[Folder]>,
        name: &str,
        cuda: i32,
    ) -> Option<Result<LibraryFile, String>> {
        let Some(folders) = folders else {
            let loaded = run.load_library(Path::new(name));
            return Some(loaded).filter(|loaded| !loaded.as_ref().is_err_and(|text| is_absent(name, text)));
        };
        let file = folders::find(folders, name)?;
        // The loader knows nothing of the folders, but gives a library that is loaded to whoever asks for its name.
        if let Some(helper) =
            self.helper.and_then(|helper| folders::find(folders, &format!("{helper}.{cuda}")))
        {
            _ = run.load_library(&helper);
        }
        Some(run.load_library(&file))
    }
}

impl Library<'_> {
    /// For the result of each of its calls. Its codes are not the driver's.
    #[track_caller]
    pub fn judge<T>(&self, result: driver::Result<T>) -> Outcome<T> {
        let Kind { title, status_name, unfit: (unfit, meaning), .. } = self.kind;
        match result {
            Ok(value) => Ok(value),
            Err(error) if error.code == *unfit => {
                // The case has stopped half-way.
                self.run.leave_this_worker();
                skip(format!("{title} says that it {meaning}"))
            }
            Err(error) => Err(self.run.fail_library_call(error, status_name(error.code))),
        }
    }
}
