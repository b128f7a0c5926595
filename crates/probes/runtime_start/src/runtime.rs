//! The static CUDA runtime that is linked in. This is the probe's own driver layer.
#![allow(unsafe_code)]

use probe_core::driver::Driver;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::OnceLock;

/// Only their addresses are taken here. The crate `cuda-driver` has their signatures.
macro_rules! linked {
    ($($name:ident)*) => {
        unsafe extern "C" {
            $(fn $name();)*
        }

        fn address_of(name: &str) -> *mut c_void {
            match name {
                $(stringify!($name) => $name as *mut c_void,)*
                _ => std::ptr::null_mut(),
            }
        }
    };
}

linked!(
    cudaRuntimeGetVersion cudaGetDeviceCount cudaSetDevice cudaDeviceSynchronize
    cudaMalloc cudaFree cudaMemcpy cudaMemcpyAsync
    cudaLibraryLoadData cudaLibraryGetKernel cudaLaunchKernel
    cudaStreamCreate cudaStreamSynchronize cudaStreamDestroy
    cudaEventCreate cudaEventRecord cudaEventSynchronize cudaEventDestroy
    __cudaRegisterFatBinary __cudaRegisterFunction __cudaRegisterVar __cudaRegisterFatBinaryEnd
    __cudaPushCallConfiguration __cudaPopCallConfiguration __cudaGetKernel __cudaLaunchKernel
);

unsafe extern "C" {
    fn __real_dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
}

/// A driver whose methods make the runtime's calls. They are watched for hangs and crashes, like those of `driver`.
pub fn standing_in_for(driver: &Driver) -> Driver {
    // SAFETY: each name gives the runtime's function of that name.
    unsafe { driver.with_linked_runtime(&address_of) }
}

/// What `--libcuda` names.
static LIBCUDA: OnceLock<CString> = OnceLock::new();

/// The linker sends every `dlopen` of this program here. The runtime opens `libcuda.so.1` by that name, and
/// so would test the system's library in place of the one that the user has named.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_dlopen(name: *const c_char, flags: c_int) -> *mut c_void {
    // SAFETY: a name that is not null is a C string, and so is the path that may take its place.
    unsafe {
        let is_libcuda = !name.is_null() && CStr::from_ptr(name) == c"libcuda.so.1";
        __real_dlopen(LIBCUDA.get().filter(|_| is_libcuda).map_or(name, |path| path.as_ptr()), flags)
    }
}

/// Has the runtime use this file as its driver.
pub fn use_libcuda(path: &Path) {
    // Without a slash, the loader would search for the name instead of opening that file.
    let path = Path::new(".").join(path).into_os_string().into_vec();
    _ = LIBCUDA.set(CString::new(path).expect("an argument has no zero byte"));
}
