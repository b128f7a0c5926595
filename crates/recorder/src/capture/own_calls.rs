//! The calls that the recorder makes for itself. None of them is recorded.

use crate::targets::Target;
use cuda_driver::description::Handle;
use cuda_driver::{Attribute, Code, PointerAttribute};
use recording::replay::file::Gpu;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Those of the library that was loaded first, so a preloaded layer's if it has them.
fn exports() -> MutexGuard<'static, BTreeMap<&'static str, usize>> {
    static EXPORTS: Mutex<BTreeMap<&str, usize>> = Mutex::new(BTreeMap::new());
    EXPORTS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn consider(export: &'static Target) {
    exports().entry(&export.name).or_insert(export.real);
}

/// Each argument is a number, or the address of one of ours that the call may write.
fn call(name: &str, arguments: &[u64]) -> Code {
    let Some(entry) = exports().get(name).copied() else { return Code::NOT_FOUND };
    let word = |index| arguments.get(index).copied().unwrap_or(0);
    type Entry = extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> Code;
    // SAFETY: this file names only calls that take up to eight words, and a C function ignores surplus ones.
    let entry = unsafe { std::mem::transmute::<usize, Entry>(entry) };
    entry(word(0), word(1), word(2), word(3), word(4), word(5), word(6), word(7))
}

fn out<T>(place: &mut T) -> u64 {
    std::ptr::from_mut(place) as u64
}

/// The answer of a call whose first argument is its output, of up to eight bytes.
fn ask(name: &str, arguments: &[u64]) -> Option<u64> {
    let mut answer = 0u64;
    (call(name, &[&[out(&mut answer)], arguments].concat()) == Code::SUCCESS).then_some(answer)
}

fn attribute(device: u64, attribute: Attribute) -> u64 {
    ask("cuDeviceGetAttribute", &[attribute.0 as u64, device]).unwrap_or(0)
}

fn architecture(device: u64) -> u64 {
    10 * attribute(device, Attribute::COMPUTE_CAPABILITY_MAJOR)
        + attribute(device, Attribute::COMPUTE_CAPABILITY_MINOR)
}

/// Of all GPUs that the program sees. It may load code before it has chosen one.
pub fn architectures() -> Vec<u64> {
    (0..ask("cuDeviceGetCount", &[]).unwrap_or(0)).map(architecture).collect()
}

pub fn gpu(device: u64) -> Gpu {
    let mut name = [0u8; 256];
    call("cuDeviceGetName", &[out(&mut name), 255, device]);
    Gpu {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
        architecture: architecture(device),
        multiprocessors: attribute(device, Attribute::MULTIPROCESSOR_COUNT),
        cuda_version: ask("cuDriverGetVersion", &[]).unwrap_or(0) as i32,
    }
}

pub fn is_primary_context_active(device: u64) -> bool {
    let (mut flags, mut is_active) = (0u32, 0i32);
    call("cuDevicePrimaryCtxGetState", &[device, out(&mut flags), out(&mut is_active)]);
    is_active != 0
}

/// Whether the driver knows of memory at this address.
pub fn is_the_drivers(address: u64) -> bool {
    ask("cuPointerGetAttribute", &[PointerAttribute::MEMORY_TYPE.0 as u64, address]).is_some()
}

/// Makes a call such as `cuModuleGetGlobal` again, for the size that the program has not asked for.
pub fn variable_bytes(symbol: &str, home: u64, name: u64) -> u64 {
    let mut bytes = 0u64;
    call(symbol, &[out(&mut 0u64), out(&mut bytes), home, name]);
    bytes
}

/// What the JIT makes of PTX, or of a fatbin that has nothing else. `None` if it cannot, as without a context.
pub fn compiled(image: &[u8], is_fatbin: bool) -> Option<Vec<u8>> {
    const PTX: u64 = 1;
    const FATBIN: u64 = 2;
    let (mut link, mut cubin, mut bytes) = (0u64, 0u64, 0u64);
    (call("cuLinkCreate_v2", &[0, 0, 0, out(&mut link)]) == Code::SUCCESS).then_some(())?;
    let kind = if is_fatbin { FATBIN } else { PTX };
    let is_linked = call("cuLinkAddData_v2", &[link, kind, image.as_ptr() as u64, image.len() as u64])
        == Code::SUCCESS
        && call("cuLinkComplete", &[link, out(&mut cubin), out(&mut bytes)]) == Code::SUCCESS;
    // SAFETY: the linker keeps so many bytes there until it is destroyed.
    let result = is_linked.then(|| unsafe { super::arguments::bytes_at(cubin, bytes) }.to_vec());
    call("cuLinkDestroy", &[link]);
    result
}

/// `None` if the driver cannot tell, as before CUDA 12.4.
pub fn parameter_sizes(kernel: u64, kind: Handle) -> Option<Vec<usize>> {
    let name = if kind == Handle::Kernel { "cuKernelGetParamInfo" } else { "cuFuncGetParamInfo" };
    let name = if exports().contains_key(name) { name } else { "cuFuncGetParamInfo" };
    let mut sizes = Vec::new();
    loop {
        let (mut offset, mut bytes) = (0usize, 0usize);
        match call(name, &[kernel, sizes.len() as u64, out(&mut offset), out(&mut bytes)]) {
            Code::SUCCESS => sizes.push(bytes),
            Code::INVALID_VALUE => return Some(sizes),
            _ => return None,
        }
    }
}

/// The module or library that has this kernel, and its name there with the final zero.
pub fn origin_of(kernel: u64, kind: Handle) -> Option<(u64, Vec<u8>)> {
    let (home, name) = match kind {
        Handle::Kernel => ("cuKernelGetLibrary", "cuKernelGetName"),
        _ => ("cuFuncGetModule", "cuFuncGetName"),
    };
    let home = ask(home, &[kernel])?;
    let name = ask(name, &[kernel]).filter(|&name| name != 0)?;
    // SAFETY: the driver has given a C string.
    Some((home, unsafe { CStr::from_ptr(name as *const c_char) }.to_bytes_with_nul().into()))
}

/// Makes a call that would otherwise break a capture in another stream.
fn beside_captures(name: &str, arguments: &[u64]) -> Code {
    const RELAXED: u32 = 2;
    let mut mode = RELAXED;
    call("cuThreadExchangeStreamCaptureMode", &[out(&mut mode)]);
    let code = call(name, arguments);
    call("cuThreadExchangeStreamCaptureMode", &[out(&mut mode)]);
    code
}

/// The end of a stream at some moment. It must be destroyed before its context is.
pub struct Marker(u64);

impl Marker {
    pub fn at_end_of(stream: u64) -> Marker {
        const DISABLE_TIMING: u64 = 2;
        let event = ask("cuEventCreate", &[DISABLE_TIMING]).unwrap_or(0);
        call("cuEventRecord", &[event, stream]);
        Marker(event)
    }

    pub fn is_reached_within(&self, patience: Duration) -> bool {
        let start = Instant::now();
        loop {
            match beside_captures("cuEventQuery", &[self.0]) {
                Code::NOT_READY if start.elapsed() < patience => std::thread::yield_now(),
                // An error, as in a thread that has no context yet, says nothing.
                code => return code == Code::SUCCESS,
            }
        }
    }

    pub fn destroy(self) {
        beside_captures("cuEventDestroy_v2", &[self.0]);
    }
}
