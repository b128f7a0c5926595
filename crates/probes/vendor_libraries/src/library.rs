//! Finding a math library, and telling one that cannot run here from one that fails.

use crate::Options;
use crate::folders::{self, Folder};
use probe_core::driver::identity::cuda_version_text;
use probe_core::driver::loader_found_no_file;
use probe_core::driver::vendor::{Cublas, Cufft, LibraryFile};
use probe_core::{Code, Need, Outcome, Run, Stop, driver};
use std::path::Path;

/// Room for the library's own code and buffers, besides ours.
const FREE_BYTES: usize = 512 << 20;

/// The oldest GPU that the libraries of each major version of CUDA have code for.
const OLDEST_GPUS: [(i32, (i32, i32)); 3] = [(13, (7, 5)), (12, (5, 0)), (11, (3, 5))];

/// As a major compute capability.
const NEWEST_KNOWN_GPU: i32 = 12;

pub struct Kind {
    title: &'static str,
    /// What the names of its calls start with.
    prefix: &'static str,
    /// The call that does its work.
    main_call: &'static str,
    /// From new to old: the major version of CUDA, and the library's own, which ends its file's name.
    versions: [(i32, i32); 3],
    /// A library that it loads by name, and whose name ends in the major version of CUDA.
    helper: Option<&'static str>,
    /// For each major compute capability since Ampere's, the first version that has code for it. The last entry is
    /// for all later GPUs, and says only that the library of CUDA 13.0 has none.
    first_versions: [(i32, [i32; 3]); 6],
    status_name: fn(Code) -> Option<&'static str>,
    /// The status with which it says that it has no code for the GPU.
    no_code: Option<Code>,
    /// The one with which it says that its helper is missing.
    no_helper: Option<Code>,
}

pub const CUBLAS: Kind = Kind {
    title: "cuBLAS",
    prefix: "cublas",
    main_call: "cublasGemmEx",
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
    no_code: Some(Code(8)),
    no_helper: None,
};

pub const CUBLAS_LT: Kind =
    Kind { title: "cuBLASLt", prefix: "cublasLt", main_call: "cublasLtMatmul", helper: None, ..CUBLAS };

pub const CUFFT: Kind = Kind {
    title: "cuFFT",
    prefix: "cufft",
    main_call: "cufftExecC2C",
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
    no_code: None,
    no_helper: Some(Code(17)),
};

/// A library that has been loaded, and should work here.
pub struct Library<'a> {
    run: &'a Run,
    kind: &'static Kind,
    pub file: LibraryFile,
    /// Whether its version is known to have code for this GPU.
    has_code: bool,
}

fn skip<T>(reason: String) -> Outcome<T> {
    Err(Stop::Skip(reason))
}

/// Prints which file is tested. The simulator cannot run NVIDIA's libraries, so there it must be one that the user
/// has named.
pub fn announce(run: &Run, title: &str, path: &Path, version: &str, is_named: bool) -> Outcome {
    run.say_once(format!("LIBRARY {title} version={version} path={}", path.display()));
    if is_named { Ok(()) } else { Need::RealGpu.require(run) }
}

impl Kind {
    pub fn load<'a>(&'static self, run: &'a Run) -> Outcome<Library<'a>> {
        let folders = &run.options::<Options>().libraries;
        let is_named =
            self.versions.iter().any(|&(_, own)| folders::find(folders, &self.file_name(own)).is_some());
        let (file, own) = self.newest_that_fits(run, if is_named { Some(folders) } else { None })?;
        // A layer's stub may give any version, and that must not excuse it from the test.
        let version = file.version(self.prefix).filter(|[major, ..]| *major == own);
        let text =
            version.map_or("unknown".into(), |[major, minor, patch]| format!("{major}.{minor}.{patch}"));
        let title = self.title;
        announce(run, title, &file.path_of(self.main_call), &text, is_named)?;

        let (major, minor) = run.compute_capability();
        let first = self.first_versions.iter().rfind(|(of, _)| *of <= major);
        if first.zip(version).is_some_and(|((_, first), version)| version < *first) {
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
        Ok(Library { run, kind: self, file, has_code: version.is_some() && major <= NEWEST_KNOWN_GPU })
    }

    fn file_name(&self, own_version: i32) -> String {
        format!("lib{}.so.{own_version}", self.prefix)
    }

    /// Looks in the folders if there are any, and else asks the loader. Gives the version in its name too.
    fn newest_that_fits(&self, run: &Run, folders: Option<&[Folder]>) -> Outcome<(LibraryFile, i32)> {
        let (fitting, others): (Vec<_>, Vec<_>) =
            self.versions.iter().partition(|(cuda, _)| misfit(run, *cuda).is_none());
        for (cuda, own) in fitting.into_iter().chain(others) {
            let name = self.file_name(own);
            let Some(loaded) = self.try_to_load(run, folders, &name, cuda) else { continue };
            return match (misfit(run, cuda), loaded) {
                (Some(reason), _) => skip(format!("{name} {reason}")),
                (None, Err(text)) => skip(format!("{name} does not load: {text}")),
                (None, Ok(file)) => Ok((file, own)),
            };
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
            return Some(loaded)
                .filter(|loaded| !loaded.as_ref().is_err_and(|text| loader_found_no_file(name, text)));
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

/// Why the libraries of this major version of CUDA are too new for the driver or the GPU, if they are.
fn misfit(run: &Run, cuda: i32) -> Option<String> {
    let api = run.cuda_version();
    if cuda > api / 1000 {
        return Some(format!(
            "needs a driver for CUDA {cuda}.0, and this one is for {}",
            cuda_version_text(api)
        ));
    }
    let capability @ (major, minor) = run.compute_capability();
    let is_too_old = OLDEST_GPUS.iter().any(|&(of, oldest)| of == cuda && capability < oldest);
    is_too_old.then(|| format!("has no code for compute capability {major}.{minor}"))
}

impl Library<'_> {
    /// For the result of each of its calls. Its codes are not the driver's.
    #[track_caller]
    pub fn judge<T>(&self, result: driver::Result<T>) -> Outcome<T> {
        let Kind { title, status_name, no_code, no_helper, .. } = self.kind;
        let lack = match result {
            Ok(value) => return Ok(value),
            Err(error) if Some(error.code) == *no_code && !self.has_code => "has no code for this GPU",
            Err(error) if Some(error.code) == *no_helper => "lacks a library that it depends on",
            Err(error) => return Err(self.run.fail_library_call(error, status_name(error.code))),
        };
        // The case has stopped half-way.
        self.run.leave_this_worker();
        skip(format!("{title} says that it {lack}"))
    }
}
