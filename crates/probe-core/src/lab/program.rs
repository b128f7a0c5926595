//! The kernel images that a probe embeds: choosing one, loading it, and launching from it.

use super::{Outcome, Run, Stop};
use crate::driver::{Code, Function, Kernel, Module, Parameters, Shape, Stream};
use crate::harness::ImageKind;
use std::ffi::CStr;
use std::panic::Location;

/// One .cu file, as the build helper embeds it.
pub struct Program {
    pub name: &'static str,
    pub kernels: &'static [&'static CStr],
    /// The cubins from old to new, then the PTX.
    pub images: &'static [Image],
}

pub struct Image {
    pub kind: ImageKind,
    /// As in `sm_90`.
    pub arch: i32,
    /// The major CUDA version that a driver needs to read it.
    pub cuda: i32,
    pub bytes: &'static [u8],
}

/// What decides which images can run.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub capability: (i32, i32),
    pub api: i32,
}

impl Image {
    fn label(&self) -> String {
        match self.kind {
            ImageKind::Cubin => format!("cubin:sm_{}", self.arch),
            ImageKind::Ptx => format!("ptx:compute_{}", self.arch),
        }
    }

    /// A cubin runs within its major architecture; PTX on anything as new as its target.
    fn runs_on(&self, Target { capability: (major, minor), api }: Target) -> bool {
        let target = (self.arch / 10, self.arch % 10);
        api / 1000 >= self.cuda
            && (major, minor) >= target
            && (self.kind == ImageKind::Ptx || major == target.0)
    }
}

impl Program {
    pub(super) fn summary(&self) -> String {
        let labels: Vec<_> = self.images.iter().map(Image::label).collect();
        format!("{}: {}", self.name, labels.join(" "))
    }
}

pub(super) struct Loaded {
    program: &'static Program,
    pub module: Module,
    functions: Vec<(&'static CStr, Function<()>)>,
}

impl Run {
    /// Loads the image of `kind` that fits the device; with no kind, a cubin if there is one.
    #[track_caller]
    pub fn load(&self, program: &'static Program, kind: Option<ImageKind>) -> Outcome {
        let line = Location::caller().line();
        let no_image =
            |hint: &str, error| Stop::NoDriver { reason: "no-image", hint: hint.into(), error, line };
        let fits =
            |image: &&Image| image.runs_on(self.session.target) && kind.is_none_or(|kind| kind == image.kind);
        let Some(image) = program.images.iter().find(fits) else {
            return Err(no_image(
                "this build has no such image for this GPU and driver; --version lists what it has",
                None,
            ));
        };
        self.say_once(format!("IMAGE {} module={}", image.label(), program.name));
        let module = self.module_load(image.bytes).map_err(|error| match error.code {
            Code::JIT_COMPILER_NOT_FOUND => no_image(
                "PTX needs the driver's JIT library, libnvidia-ptxjitcompiler.so.1, which is missing",
                Some(error),
            ),
            Code::JIT_COMPILATION_DISABLED => {
                no_image("the JIT is switched off; unset CUDA_DISABLE_PTX_JIT", Some(error))
            }
            Code::NO_BINARY_FOR_GPU | Code::UNSUPPORTED_PTX_VERSION => no_image(
                "the driver cannot use this image; try the other --image, or a newer driver",
                Some(error),
            ),
            _ => Stop::Driver { error, line },
        })?;
        self.loaded.borrow_mut().push(Loaded { program, module, functions: Vec::new() });
        Ok(())
    }

    #[track_caller]
    pub fn load_first_program(&self) -> Outcome {
        self.load(self.session.programs[0], self.flags().image)
    }

    /// Unloads every module of this run.
    #[track_caller]
    pub fn unload(&self) -> Outcome {
        Ok(self.loaded.take().into_iter().try_for_each(|loaded| self.module_unload(loaded.module))?)
    }

    /// The address and size of a `__device__` variable in the first module that this run loaded.
    pub fn global(&self, name: &CStr) -> crate::driver::Result<(u64, usize)> {
        self.module_global(&self.loaded.borrow().first().expect("a module is loaded").module, name)
    }

    /// On a kernel's first use, as the CUDA runtime does: loads its module if need be, and looks it up.
    #[track_caller]
    pub fn function<P: Parameters>(&self, kernel: Kernel<P>) -> Outcome<Function<P>> {
        self.look_up(kernel.name).map(Function::cast)
    }

    #[track_caller]
    fn look_up(&self, name: &'static CStr) -> Outcome<Function<()>> {
        let has_it = |program: &Program| program.kernels.contains(&name);
        if !self.loaded.borrow().iter().any(|loaded| has_it(loaded.program)) {
            let program = self.session.programs.iter().find(|program| has_it(program));
            self.load(program.expect("the probe embeds this kernel"), self.flags().image)?;
        }
        let mut all = self.loaded.borrow_mut();
        let loaded = all.iter_mut().find(|loaded| has_it(loaded.program)).expect("loaded above");
        if let Some((_, function)) = loaded.functions.iter().find(|(known, _)| *known == name) {
            return Ok(*function);
        }
        let function = self.module_function(&loaded.module, Kernel::new(name))?;
        loaded.functions.push((name, function));
        Ok(function)
    }

    /// [`Run::function`], then one launch.
    #[track_caller]
    pub fn launch<P: Parameters>(
        &self,
        kernel: Kernel<P>,
        shape: Shape,
        stream: &Stream,
        parameters: P,
    ) -> Outcome {
        Ok(self.launch_function(self.function(kernel)?, shape, stream, parameters)?)
    }
}
