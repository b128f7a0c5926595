//! Device memory, and the copies and memsets that go through the default stream.

use crate::code::{or_if_missing, output};
use crate::{Driver, Result};
use cudarc::driver::sys::{
    CUDA_MEMCPY2D, CUipcMem_flags, CUipcMemHandle, CUmemorytype::CU_MEMORYTYPE_DEVICE,
};
use std::cell::Cell;
use std::ptr::{null, null_mut};

thread_local! {
    static LATEST_ALLOCATION_BYTES: Cell<usize> = const { Cell::new(0) };
}

/// What buffers hold: four bytes, of which every pattern is a value.
pub trait Word: Copy + 'static + sealed::Sealed {
    /// Whether to print it as a float.
    const IS_FLOAT: bool;
    /// The value with these bits.
    fn from_word(word: u32) -> Self;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for u32 {}
    impl Sealed for f32 {}
}

impl Word for u32 {
    const IS_FLOAT: bool = false;
    fn from_word(word: u32) -> u32 {
        word
    }
}

impl Word for f32 {
    const IS_FLOAT: bool = true;
    fn from_word(word: u32) -> f32 {
        f32::from_bits(word)
    }
}

/// The bit patterns of `values`.
pub fn as_words<T: Word>(values: &[T]) -> &[u32] {
    // SAFETY: `Word` is sealed to types with the size and alignment of u32.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), values.len()) }
}

/// One side of a 2D copy: a corner within rows that lie `pitch` bytes apart.
#[derive(Clone, Copy)]
pub struct Rows {
    /// The start of the first row.
    pub address: u64,
    /// The bytes from one row to the next.
    pub pitch: usize,
    /// The corner's offset within its row.
    pub x_bytes: usize,
    /// The corner's row.
    pub y: usize,
}

/// Stands for an allocation in another process.
pub type IpcHandle = [u8; 64];

impl Driver {
    /// The bytes that are free on the whole device, by the driver's estimate.
    #[doc(alias = "cuMemGetInfo")]
    pub fn free_memory(&self) -> Result<usize> {
        // SAFETY: the driver writes the two sizes.
        output(0, |free| unsafe { self.cuMemGetInfo_v2(free, &mut 0) })
    }

    /// Allocates device memory, and gives its address.
    #[doc(alias = "cuMemAlloc")]
    pub fn mem_alloc(&self, bytes: usize) -> Result<u64> {
        LATEST_ALLOCATION_BYTES.set(bytes);
        // SAFETY: the driver writes one address.
        output(0, |address| unsafe { self.cuMemAlloc_v2(address, bytes) })
    }

    /// What this thread last asked of [`Driver::mem_alloc`].
    pub fn latest_allocation_bytes(&self) -> usize {
        LATEST_ALLOCATION_BYTES.get()
    }

    /// A blocking upload.
    #[doc(alias = "cuMemcpyHtoD")]
    pub fn copy_to_device<T: Word>(&self, to: u64, from: &[T]) -> Result<()> {
        // SAFETY: the driver is done with pageable source memory when the call returns.
        unsafe { self.cuMemcpyHtoD_v2(to, from.as_ptr().cast(), size_of_val(from)) }
    }

    /// A blocking upload of any number of bytes.
    #[doc(alias = "cuMemcpyHtoD")]
    pub fn copy_bytes_to_device(&self, to: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the driver is done with pageable source memory when the call returns.
        unsafe { self.cuMemcpyHtoD_v2(to, from.as_ptr().cast(), from.len()) }
    }

    /// Copies a rectangle on the device. The aligned call may refuse pitches that it did not choose.
    #[doc(alias = "cuMemcpy2DUnaligned")]
    pub fn copy_rows(&self, to: Rows, from: Rows, width_bytes: usize, height: usize) -> Result<()> {
        let copy = CUDA_MEMCPY2D {
            srcXInBytes: from.x_bytes,
            srcY: from.y,
            srcMemoryType: CU_MEMORYTYPE_DEVICE,
            srcHost: null(),
            srcDevice: from.address,
            srcArray: null_mut(),
            srcPitch: from.pitch,
            dstXInBytes: to.x_bytes,
            dstY: to.y,
            dstMemoryType: CU_MEMORYTYPE_DEVICE,
            dstHost: null_mut(),
            dstDevice: to.address,
            dstArray: null_mut(),
            dstPitch: to.pitch,
            WidthInBytes: width_bytes,
            Height: height,
        };
        // SAFETY: the description is complete and names device memory only.
        unsafe { self.cuMemcpy2DUnaligned_v2(&copy) }
    }

    /// A handle with which another process can open the allocation.
    #[doc(alias = "cuIpcGetMemHandle")]
    pub fn ipc_export(&self, address: u64) -> Result<IpcHandle> {
        // SAFETY: the driver writes one handle, which is 64 plain bytes.
        output([0; 64], |handle| unsafe { self.cuIpcGetMemHandle(handle.cast(), address) })
    }

    /// Maps the allocation of another process, and gives its address here.
    #[doc(alias = "cuIpcOpenMemHandle")]
    pub fn ipc_open(&self, handle: IpcHandle) -> Result<u64> {
        let handle = CUipcMemHandle { reserved: handle.map(|byte| byte as _) };
        let flags = CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32;
        // SAFETY: the driver checks the handle and writes one address.
        output(0, |address| unsafe {
            let newer = self.cuIpcOpenMemHandle_v2(address, handle, flags);
            or_if_missing(newer, || self.cuIpcOpenMemHandle(address, handle, flags))
        })
    }
}
