//! Modules, libraries and the typed kernels in them.

use crate::abi::{CUfunction, CUmodule};
use crate::code::output;
use crate::{Driver, Result, Route};
use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::ptr::null_mut;

/// Loaded device code: a module, which belongs to one context, or a library, which serves all.
#[derive(Debug)]
pub struct Module {
    handle: CUmodule,
    is_library: bool,
}

/// The device address of some `T`s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Ptr<T>(pub u64, PhantomData<T>);

impl<T> Ptr<T> {
    /// From a device address.
    pub fn new(address: u64) -> Ptr<T> {
        Ptr(address, PhantomData)
    }
}

/// A kernel's name and parameter types. The build helper derives both from its source.
#[derive(Clone, Copy)]
pub struct Kernel<P> {
    /// Its symbol.
    pub name: &'static CStr,
    parameters: PhantomData<P>,
}

impl<P> Kernel<P> {
    /// The build helper calls this for each kernel.
    pub const fn new(name: &'static CStr) -> Kernel<P> {
        Kernel { name, parameters: PhantomData }
    }
}

/// A kernel that has been looked up: a `CUfunction` from a module, or a `CUkernel` from a library.
#[derive(Clone, Copy)]
pub struct Function<P> {
    pub(crate) handle: CUfunction,
    is_from_library: bool,
    parameters: PhantomData<P>,
}

// SAFETY: any thread may use a handle, if the handle's context is current there.
unsafe impl Send for Module {}
// SAFETY: likewise.
unsafe impl<P> Send for Function<P> {}

impl<P> Function<P> {
    /// No kernel at all, which the driver must refuse.
    pub const NULL: Function<P> = Function::new(null_mut(), false);

    const fn new(handle: CUfunction, is_from_library: bool) -> Function<P> {
        Function { handle, is_from_library, parameters: PhantomData }
    }

    /// Lets one cache hold functions of every type.
    pub fn cast<Q>(self) -> Function<Q> {
        Function::new(self.handle, self.is_from_library)
    }

    /// The handle as a number.
    pub fn address(&self) -> u64 {
        self.handle as u64
    }
}

/// An image as the driver needs it: a cubin must be aligned, PTX must end in a zero byte, and either may be
/// read after the call that loads it.
pub fn lasting_copy(image: &[u8]) -> *const c_void {
    let aligned = vec![0u64; image.len() / 8 + 1].leak();
    // SAFETY: `aligned` is longer than the image.
    unsafe { aligned.as_mut_ptr().cast::<u8>().copy_from(image.as_ptr(), image.len()) };
    aligned.as_ptr().cast()
}

impl Driver {
    /// Loads a cubin, a fatbin or PTX as a module.
    #[doc(alias = "cuModuleLoadData")]
    pub fn module_load(&self, image: &[u8]) -> Result<Module> {
        self.load_by(Route::Direct, image)
    }

    /// Loads an image as a module, or by the runtime's route as a library.
    #[doc(alias = "cuModuleLoadData", alias = "cuLibraryLoadData")]
    pub fn load_by(&self, route: Route, image: &[u8]) -> Result<Module> {
        let image = lasting_copy(image);
        let is_library = route == Route::Runtime;
        // SAFETY: the image is whole, and options may be left out; the driver writes one handle.
        let handle = output(null_mut(), |handle: *mut CUmodule| unsafe {
            if is_library {
                self.cuLibraryLoadData(
                    handle.cast(),
                    image,
                    null_mut(),
                    null_mut(),
                    0,
                    null_mut(),
                    null_mut(),
                    0,
                )
            } else {
                self.cuModuleLoadData(handle, image)
            }
        })?;
        Ok(Module { handle, is_library })
    }

    /// Loads a library into the current context now, instead of at its first use. Makes no call for a module,
    /// or if the driver lacks the symbol.
    #[doc(alias = "cuLibraryGetModule")]
    pub fn load_into_context(&self, module: &Module) -> Result<()> {
        if module.is_library && self.has("cuLibraryGetModule") {
            // SAFETY: the library is loaded; the driver writes one handle.
            unsafe { self.cuLibraryGetModule(&mut null_mut(), module.handle.cast()) }?;
        }
        Ok(())
    }

    /// Unloads it. Its functions and variables go with it.
    #[doc(alias = "cuModuleUnload", alias = "cuLibraryUnload")]
    pub fn module_unload(&self, module: Module) -> Result<()> {
        let Module { handle, is_library } = module;
        // SAFETY: the handle came from the driver and is given up here.
        unsafe { if is_library { self.cuLibraryUnload(handle.cast()) } else { self.cuModuleUnload(handle) } }
    }

    /// Looks a kernel up by name.
    #[doc(alias = "cuModuleGetFunction", alias = "cuLibraryGetKernel")]
    pub fn module_function<P>(&self, module: &Module, kernel: Kernel<P>) -> Result<Function<P>> {
        // SAFETY: the code is loaded and the name is a C string; the driver writes one handle.
        let handle = output(null_mut(), |function: *mut CUfunction| unsafe {
            if module.is_library {
                self.cuLibraryGetKernel(function.cast(), module.handle.cast(), kernel.name.as_ptr())
            } else {
                self.cuModuleGetFunction(function, module.handle, kernel.name.as_ptr())
            }
        })?;
        Ok(Function::new(handle, module.is_library))
    }

    /// Turns a library's `CUkernel` into a `CUfunction` of the current context, which loads it there. Makes no
    /// call for a module's function.
    #[doc(alias = "cuKernelGetFunction")]
    pub fn function_in_context<P>(&self, function: Function<P>) -> Result<Function<P>> {
        if !function.is_from_library {
            return Ok(function);
        }
        // SAFETY: the library is loaded; the driver writes one handle.
        let handle =
            output(null_mut(), |own| unsafe { self.cuKernelGetFunction(own, function.handle.cast()) })?;
        Ok(Function::new(handle, false))
    }

    /// The address and size of a `__device__` variable.
    #[doc(alias = "cuModuleGetGlobal", alias = "cuLibraryGetGlobal")]
    pub fn module_global(&self, module: &Module, name: &CStr) -> Result<(u64, usize)> {
        let mut bytes = 0;
        // SAFETY: the code is loaded and the name is a C string; the driver writes the two values.
        let address = output(0, |address| unsafe {
            if module.is_library {
                self.cuLibraryGetGlobal(address, &mut bytes, module.handle.cast(), name.as_ptr())
            } else {
                self.cuModuleGetGlobal_v2(address, &mut bytes, module.handle, name.as_ptr())
            }
        })?;
        Ok((address, bytes))
    }
}
