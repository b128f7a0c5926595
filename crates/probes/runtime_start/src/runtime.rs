//! The static CUDA runtime, thinly: one method is one call. This is the probe's own driver layer.
#![allow(unsafe_code)]

use probe_core::driver::description::Work;
use probe_core::driver::{Driver, Kernel, Parameters, Result};
use probe_core::{Code, HostMemory, Shape};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::OnceLock;

/// A `cudaStream_t`, `cudaEvent_t`, `cudaLibrary_t` or `cudaKernel_t`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Handle(usize);

pub const DEFAULT_STREAM: Handle = Handle(0);
const HOST_TO_DEVICE: c_int = 1;
const DEVICE_TO_HOST: c_int = 2;

#[repr(C)]
struct Dim3([u32; 3]);

unsafe extern "C" {
    safe fn cudaRuntimeGetVersion(version: &mut c_int) -> Code;
    safe fn cudaGetDeviceCount(count: &mut c_int) -> Code;
    safe fn cudaSetDevice(device: c_int) -> Code;
    safe fn cudaDeviceSynchronize() -> Code;
    safe fn cudaMalloc(address: &mut u64, bytes: usize) -> Code;
    fn cudaFree(address: u64) -> Code;
    fn cudaMemcpy(to: u64, from: u64, bytes: usize, kind: c_int) -> Code;
    fn cudaMemcpyAsync(to: u64, from: u64, bytes: usize, kind: c_int, stream: Handle) -> Code;
    fn cudaLibraryLoadData(
        library: &mut Handle,
        image: *const u64,
        jit_options: usize,
        jit_values: usize,
        jit_count: u32,
        options: usize,
        values: usize,
        option_count: u32,
    ) -> Code;
    fn cudaLibraryGetKernel(kernel: &mut Handle, library: Handle, name: *const c_char) -> Code;
    fn cudaLaunchKernel(
        kernel: Handle,
        grid: Dim3,
        block: Dim3,
        parameters: *mut *mut c_void,
        shared_bytes: usize,
        stream: Handle,
    ) -> Code;
    safe fn cudaStreamCreate(stream: &mut Handle) -> Code;
    fn cudaStreamSynchronize(stream: Handle) -> Code;
    fn cudaStreamDestroy(stream: Handle) -> Code;
    safe fn cudaEventCreate(event: &mut Handle) -> Code;
    fn cudaEventRecord(event: Handle, stream: Handle) -> Code;
    fn cudaEventSynchronize(event: Handle) -> Code;
    fn cudaEventDestroy(event: Handle) -> Code;

    fn __real_dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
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

/// The runtime. Its calls are watched for hangs and crashes, like those of the driver. The caller must pass
/// valid device addresses, and live handles.
#[derive(Clone, Copy)]
pub struct Runtime<'a>(pub &'a Driver);

impl Runtime<'_> {
    /// For a call that fills in one value.
    fn get<T>(self, name: &'static str, mut value: T, call: impl FnOnce(&mut T) -> Code) -> Result<T> {
        self.0.watched_call(name, || call(&mut value)).map(|()| value)
    }

    /// As 1000 * major + 10 * minor.
    pub fn version(self) -> Result<i32> {
        self.get("cudaRuntimeGetVersion", 0, |version| cudaRuntimeGetVersion(version))
    }

    pub fn device_count(self) -> Result<i32> {
        self.get("cudaGetDeviceCount", 0, |count| cudaGetDeviceCount(count))
    }

    /// It makes the primary context too.
    pub fn set_device(self, device: i32) -> Result<()> {
        self.0.watched_call("cudaSetDevice", || cudaSetDevice(device))
    }

    pub fn synchronize(self) -> Result<()> {
        self.0.watched_call("cudaDeviceSynchronize", || cudaDeviceSynchronize())
    }

    pub fn alloc(self, bytes: usize) -> Result<u64> {
        self.get("cudaMalloc", 0, |address| cudaMalloc(address, bytes))
    }

    pub fn free(self, address: u64) -> Result<()> {
        // SAFETY: the runtime checks device addresses.
        self.0.watched_call("cudaFree", || unsafe { cudaFree(address) })
    }

    pub fn upload(self, to: u64, from: &[u32]) -> Result<()> {
        // SAFETY: the runtime is done with pageable source memory when the call returns.
        self.0.watched_work("cudaMemcpy", Work::Copy, || unsafe {
            cudaMemcpy(to, from.as_ptr() as u64, size_of_val(from), HOST_TO_DEVICE)
        })
    }

    /// Downloads into all of `to`; async if there is a stream.
    pub fn download(self, to: &HostMemory<u32>, from: u64, stream: Option<Handle>) -> Result<()> {
        let bytes = 4 * to.count();
        // SAFETY: Rust never frees such memory, so it stays even if the write comes late.
        unsafe {
            match stream {
                None => self.0.watched_work("cudaMemcpy", Work::Copy, || {
                    cudaMemcpy(to.address(), from, bytes, DEVICE_TO_HOST)
                }),
                Some(stream) => self.0.watched_work("cudaMemcpyAsync", Work::Copy, || {
                    cudaMemcpyAsync(to.address(), from, bytes, DEVICE_TO_HOST, stream)
                }),
            }
        }
    }

    /// Loads a cubin or PTX.
    pub fn load(self, image: &[u8]) -> Result<Handle> {
        let image = probe_core::driver::lasting_copy(image);
        // SAFETY: the image is whole and lasts, and options may be left out.
        self.get("cudaLibraryLoadData", Handle(0), |library| unsafe {
            cudaLibraryLoadData(library, image.cast(), 0, 0, 0, 0, 0, 0)
        })
    }

    /// Looks the kernel up and launches it: two calls, since its handle has no type.
    pub fn launch<P: Parameters>(
        self,
        library: Handle,
        kernel: Kernel<P>,
        shape: Shape,
        stream: Handle,
        parameters: P,
    ) -> Result<()> {
        // SAFETY: the library is loaded, and the name is a C string.
        let found = self.get("cudaLibraryGetKernel", Handle(0), |found| unsafe {
            cudaLibraryGetKernel(found, library, kernel.name.as_ptr())
        })?;
        let mut addresses = parameters.addresses();
        // SAFETY: `P` is the kernel's own parameter list, and the runtime copies it before it returns.
        self.0.watched_work("cudaLaunchKernel", Work::Launch, || unsafe {
            cudaLaunchKernel(
                found,
                Dim3(shape.grid),
                Dim3(shape.block),
                addresses.as_mut_ptr(),
                shape.shared_bytes as usize,
                stream,
            )
        })
    }

    pub fn stream_create(self) -> Result<Handle> {
        self.get("cudaStreamCreate", Handle(0), |stream| cudaStreamCreate(stream))
    }

    pub fn stream_synchronize(self, stream: Handle) -> Result<()> {
        // SAFETY: the handle came from the runtime.
        self.0.watched_call("cudaStreamSynchronize", || unsafe { cudaStreamSynchronize(stream) })
    }

    pub fn stream_destroy(self, stream: Handle) -> Result<()> {
        // SAFETY: the handle came from the runtime.
        self.0.watched_call("cudaStreamDestroy", || unsafe { cudaStreamDestroy(stream) })
    }

    pub fn event_create(self) -> Result<Handle> {
        self.get("cudaEventCreate", Handle(0), |event| cudaEventCreate(event))
    }

    pub fn event_record(self, event: Handle, stream: Handle) -> Result<()> {
        // SAFETY: both handles came from the runtime.
        self.0.watched_call("cudaEventRecord", || unsafe { cudaEventRecord(event, stream) })
    }

    pub fn event_synchronize(self, event: Handle) -> Result<()> {
        // SAFETY: the handle came from the runtime.
        self.0.watched_call("cudaEventSynchronize", || unsafe { cudaEventSynchronize(event) })
    }

    pub fn event_destroy(self, event: Handle) -> Result<()> {
        // SAFETY: the handle came from the runtime.
        self.0.watched_call("cudaEventDestroy", || unsafe { cudaEventDestroy(event) })
    }
}
