//! Copies and memsets of any range of bytes, by whichever of the driver's calls fits the arguments.

use crate::{Driver, HostMemory, Result, Stream};
use std::ffi::c_void;

/// One side of a copy.
#[derive(Clone, Copy)]
pub enum Address<'a> {
    /// An address on the device.
    Device(u64),
    /// This many bytes into host memory.
    Host(&'a HostMemory<u32>, usize),
}

impl Address<'_> {
    pub(crate) fn of_range(self, bytes: usize) -> u64 {
        match self {
            Address::Device(address) => address,
            Address::Host(memory, offset) => memory.range(offset, bytes) as u64,
        }
    }
}

impl HostMemory<u32> {
    /// Copies out the bytes from `offset` on.
    pub fn read_bytes(&self, offset: usize, bytes: &mut [u8]) {
        self.barrier();
        // SAFETY: `range` has checked the bounds, and the allocation lives as long as `self`.
        unsafe { self.range(offset, bytes.len()).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) }
        self.barrier();
    }

    /// Replaces the bytes from `offset` on.
    pub fn write_bytes(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: as for reading.
        unsafe { self.range(offset, bytes.len()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
        self.barrier();
    }

    fn range(&self, offset: usize, bytes: usize) -> *mut u8 {
        assert!(offset <= self.bytes() && bytes <= self.bytes() - offset);
        self.raw().cast::<u8>().wrapping_add(offset)
    }
}

impl Driver {
    /// A copy by the call for its direction: the async one if there is a stream. One side must be the device.
    #[doc(
        alias = "cuMemcpyHtoD",
        alias = "cuMemcpyDtoH",
        alias = "cuMemcpyDtoD",
        alias = "cuMemcpyDtoDAsync"
    )]
    pub fn copy_typed(
        &self,
        to: Address,
        from: Address,
        bytes: usize,
        stream: Option<&Stream>,
    ) -> Result<()> {
        use Address::{Device, Host};
        let (target, source) = (to.of_range(bytes), from.of_range(bytes));
        let (host_target, host_source) = (target as *mut c_void, source as *const c_void);
        // SAFETY: host ranges lie within memory that Rust never frees, and the driver checks device addresses.
        unsafe {
            match (from, to, stream) {
                (Host(..), Device(_), None) => self.cuMemcpyHtoD_v2(target, host_source, bytes),
                (Host(..), Device(_), Some(queue)) => {
                    self.cuMemcpyHtoDAsync_v2(target, host_source, bytes, queue.handle)
                }
                (Device(_), Host(..), None) => self.cuMemcpyDtoH_v2(host_target, source, bytes),
                (Device(_), Host(..), Some(queue)) => {
                    self.cuMemcpyDtoHAsync_v2(host_target, source, bytes, queue.handle)
                }
                (Device(_), Device(_), None) => self.cuMemcpyDtoD_v2(target, source, bytes),
                (Device(_), Device(_), Some(queue)) => {
                    self.cuMemcpyDtoDAsync_v2(target, source, bytes, queue.handle)
                }
                (Host(..), Host(..), _) => panic!("no typed call copies from the host to the host"),
            }
        }
    }

    /// A copy whose direction the driver works out from the addresses; async if there is a stream.
    #[doc(alias = "cuMemcpy", alias = "cuMemcpyAsync")]
    pub fn copy_generic(
        &self,
        to: Address,
        from: Address,
        bytes: usize,
        stream: Option<&Stream>,
    ) -> Result<()> {
        let (to, from) = (to.of_range(bytes), from.of_range(bytes));
        // SAFETY: host ranges lie within memory that Rust never frees; the caller vouches for device addresses.
        unsafe {
            match stream {
                None => self.cuMemcpy(to, from, bytes),
                Some(stream) => self.cuMemcpyAsync(to, from, bytes, stream.handle),
            }
        }
    }

    /// Sets `count` values of `width` bytes, which is 1, 2 or 4; async if there is a stream.
    #[doc(alias = "cuMemsetD8Async", alias = "cuMemsetD16Async", alias = "cuMemsetD32Async")]
    pub fn memset(
        &self,
        to: u64,
        width: usize,
        value: u32,
        count: usize,
        stream: Option<&Stream>,
    ) -> Result<()> {
        // SAFETY: the driver checks device addresses, and the stream is live.
        unsafe {
            match (width, stream) {
                (1, None) => self.memset_8(to, value as u8, count),
                (2, None) => self.memset_16(to, value as u16, count),
                (4, None) => self.memset_32(to, value, count),
                (1, Some(stream)) => self.cuMemsetD8Async(to, value as u8, count, stream.handle),
                (2, Some(stream)) => self.cuMemsetD16Async(to, value as u16, count, stream.handle),
                (4, Some(stream)) => self.cuMemsetD32Async(to, value, count, stream.handle),
                _ => panic!("no memset has values of {width} bytes"),
            }
        }
    }
}
