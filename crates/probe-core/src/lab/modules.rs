//! Loading a probe's kernels, and launching them.

use super::program::{Image, Program};
use super::run::{Loaded, Run};
use super::session::Cubins;
use super::stop::{Outcome, Stop, callers_line};
use crate::contract::{Head, set_up};
use crate::driver::{self, Code, Error, Function, Kernel, Module, Parameters, Shape, Stream, jit};
use crate::harness::ImageKind;
use crate::lab::data::ledger::ledger;
use std::ffi::CStr;
use std::panic::Location;

#[track_caller]
fn no_image(hint: impl Into<String>, error: Option<Error>) -> Stop {
    Stop::no_driver(set_up::NO_IMAGE, hint, error)
}

/// The hint, if the code says that the image cannot be tested here, and not that the driver fails.
pub fn why_image_is_unusable(code: Code) -> Option<&'static str> {
    match code {
        Code::JIT_COMPILER_NOT_FOUND => {
            Some("PTX needs the driver's JIT library, libnvidia-ptxjitcompiler.so.1, which is missing")
        }
        Code::JIT_COMPILATION_DISABLED => Some("the JIT is switched off; unset CUDA_DISABLE_PTX_JIT"),
        Code::NO_BINARY_FOR_GPU | Code::UNSUPPORTED_PTX_VERSION => {
            Some("the driver cannot use this image; try the other --image, or a newer driver")
        }
        _ => None,
    }
}

/// Tells an image that cannot be tested here from a driver that fails.
#[track_caller]
pub fn explain_refusal(error: Error) -> Stop {
    match why_image_is_unusable(error.code) {
        Some(hint) => no_image(hint, Some(error)),
        None => Stop::from(error),
    }
}

impl Run {
    /// Loads the image of `kind` that fits the device. With no kind, that is a cubin if there is one;
    /// but a driver that refuses the worker's very first cubin gets the PTX instead.
    #[track_caller]
    pub fn load(&self, program: &'static Program, kind: Option<ImageKind>) -> Outcome {
        if program.needs_real_gpu {
            self.require_real_gpu()?;
        }
        let cubins = self.session.state().cubins;
        let kind = match (kind, cubins) {
            (None, Cubins::Refused(_)) => Some(ImageKind::Ptx),
            (Some(ImageKind::Cubin), Cubins::Refused(code)) => {
                return Err(no_image(format!("this driver refuses our cubins, with code {}", code.0), None));
            }
            _ => kind,
        };
        let image = self.choose_image(program, kind)?;
        let may_try_ptx = kind.is_none() && image.kind == ImageKind::Cubin && cubins == Cubins::Untried;
        match self.load_image(program, image) {
            Ok(module) => self.loaded.borrow_mut().push(Loaded {
                program,
                image: image.bytes(),
                module,
                functions: Vec::new(),
            }),
            // R450 before 450.80.02 may refuse what CUDA 11.8 assembled.
            Err(Error {
                code: code @ (Code::INVALID_IMAGE | Code::NO_BINARY_FOR_GPU | Code::INVALID_SOURCE),
                ..
            }) if may_try_ptx => {
                self.session.state().cubins = Cubins::Refused(code);
                self.say_once(format!(
                    "{} the driver refused the cubin with code {}, so the PTX is tried",
                    Head::Note,
                    code.0
                ));
                return self.load(program, None);
            }
            Err(error) => return Err(explain_refusal(error)),
        }
        Ok(())
    }

    /// The image of `kind` that fits the device, for a case that loads it by a call of its own.
    #[track_caller]
    pub fn image_of(&self, program: &'static Program, kind: Option<ImageKind>) -> Outcome<&'static [u8]> {
        let refuses_cubins = matches!(self.session.state().cubins, Cubins::Refused(_));
        Ok(self.choose_image(program, kind.or(refuses_cubins.then_some(ImageKind::Ptx)))?.bytes())
    }

    #[track_caller]
    fn choose_image(&self, program: &'static Program, kind: Option<ImageKind>) -> Outcome<&'static Image> {
        let fits =
            |image: &&Image| image.runs_on(self.session.target) && kind.is_none_or(|kind| kind == image.kind);
        let Some(image) = program.images.iter().find(fits) else {
            return Err(no_image(
                "this build has no such image for this GPU and driver; --version lists what it has",
                None,
            ));
        };
        if image.kind == ImageKind::Ptx
            && let Some(hint) = self.session.jit_problem.get_or_init(|| self.find_jit_problem()).clone()
        {
            return Err(Stop::NoDriver {
                reason: set_up::VERSION_MISMATCH,
                hint,
                error: None,
                line: callers_line(),
            });
        }
        Ok(image)
    }

    fn find_jit_problem(&self) -> Option<String> {
        let jit::Mismatch { compiler, compiler_version, libcuda_version } = jit::mismatch(&self.path()?)?;
        Some(format!(
            "libcuda is {libcuda_version}, but its JIT would be {compiler_version} ({}); put {} of libcuda's own \
             version beside the file that --libcuda names, or first on the library path",
            compiler.display(),
            jit::COMPILER
        ))
    }

    fn load_image(&self, program: &Program, image: &Image) -> driver::Result<Module> {
        self.say_once(format!("{} {} module={}", Head::Image, image.label(), program.name));
        let module = self.load_by(self.code_route, image.bytes())?;
        match image.kind {
            ImageKind::Cubin => self.session.state().cubins = Cubins::Accepted,
            // Compile it now. Otherwise a missing JIT would show at the first launch, and be taken for a failure.
            ImageKind::Ptx => self.load_into_context(&module)?,
        }
        Ok(module)
    }

    /// Loads the first file that the probe's build.rs names, as `--image` asks. A runtime that is under test has
    /// it already.
    #[track_caller]
    pub fn load_first_program(&self) -> Outcome {
        if self.runtime().is_some() {
            return Ok(());
        }
        self.load(self.session.plan.programs[0], self.flags().image)
    }

    /// Unloads every module of this run.
    #[track_caller]
    pub fn unload(&self) -> Outcome {
        for loaded in self.loaded.take() {
            self.module_unload(loaded.module)?;
        }
        Ok(())
    }

    /// Hands over the module that was loaded last, and the image from which to load it again.
    #[track_caller]
    pub fn take_module(&self) -> (Module, &'static [u8]) {
        let loaded = self.loaded.borrow_mut().pop().expect("no module is loaded");
        (loaded.module, loaded.image)
    }

    /// The address and size of a `__device__` variable in the first module that this run loaded.
    #[track_caller]
    pub fn global(&self, name: &CStr) -> driver::Result<(u64, usize)> {
        self.module_global(&self.loaded.borrow().first().expect("no module is loaded").module, name)
    }

    /// The image of the first module that this run loaded.
    #[track_caller]
    pub fn image(&self) -> &'static [u8] {
        self.loaded.borrow().first().expect("no module is loaded").image
    }

    /// Makes a kernel ready in the current context, so that its first launch need not wait for other work.
    /// It loads the kernel's module if need be.
    #[track_caller]
    pub fn function<P: Parameters>(&self, kernel: Kernel<P>) -> Outcome<Function<P>> {
        Ok(self.function_in_context(self.find_kernel(kernel.name)?)?.cast())
    }

    #[track_caller]
    fn find_kernel(&self, name: &'static CStr) -> Outcome<Function<()>> {
        let has_it = |program: &Program| program.kernels.contains(&name);
        if !self.loaded.borrow().iter().any(|loaded| has_it(loaded.program)) {
            let program = self.session.plan.programs.iter().find(|program| has_it(program));
            self.load(program.expect("the probe does not embed this kernel"), self.flags().image)?;
        }
        let mut all = self.loaded.borrow_mut();
        let loaded = all.iter_mut().find(|loaded| has_it(loaded.program)).expect("it was loaded above");
        if let Some((_, function)) = loaded.functions.iter().find(|(known, _)| *known == name) {
            return Ok(*function);
        }
        let function = self.module_function(&loaded.module, Kernel::new(name))?;
        loaded.functions.push((name, function));
        Ok(function)
    }

    /// One launch. On a kernel's first use, as the CUDA runtime does, it loads its module if need be and looks it up.
    #[track_caller]
    pub fn launch<P: Parameters>(
        &self,
        kernel: Kernel<P>,
        shape: Shape,
        stream: &Stream,
        parameters: P,
    ) -> Outcome {
        self.launch_function(self.find_kernel(kernel.name)?.cast(), shape, stream, parameters)?;
        ledger().note_work("a launch", Location::caller());
        Ok(())
    }
}
