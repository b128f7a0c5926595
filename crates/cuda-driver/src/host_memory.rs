//! Memory that the CPU can touch while the driver knows of it too.

use crate::code::output;
use crate::{Code, Driver, Error, Result, Stream, Word, vectorised};
use cudarc::driver::sys::{CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTREGISTER_DEVICEMAP, CUmemAttach_flags};
use std::alloc::{Layout, alloc, handle_alloc_error};
use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::null_mut;

/// Pageable, pinned or managed memory. The device may change it at any time, so it is never
/// borrowed as a slice: contents are copied in and out. Dropping it does not free it.
#[derive(Debug)]
pub struct HostMemory<T> {
    start: *mut T,
    len: usize,
}

// SAFETY: the memory belongs to no thread.
unsafe impl<T: Word> Send for HostMemory<T> {}
// SAFETY: no reference into the memory is ever made, and any bytes make valid words. Another thread
// that writes during a copy is like the device doing so: the copy is some mixture of old and new.
unsafe impl<T: Word> Sync for HostMemory<T> {}

impl<T: Word> HostMemory<T> {
    /// Ordinary heap memory, as from `malloc`.
    pub fn pageable(len: usize) -> HostMemory<T> {
        HostMemory::on_heap(len, align_of::<T>())
    }

    /// Heap memory that starts on a page, ready to be registered.
    pub fn page_aligned(len: usize) -> HostMemory<T> {
        HostMemory::on_heap(len, page_size())
    }

    /// Whole pages of pageable memory, at least `len` elements, which can be [retired](HostMemory::retire).
    pub fn in_own_pages(len: usize) -> HostMemory<T> {
        HostMemory::in_own_pages_if_any(len).expect("the host has no memory left for the probe")
    }

    pub(crate) fn in_own_pages_if_any(len: usize) -> Option<HostMemory<T>> {
        let bytes = bytes_of::<T>(len.max(1)).next_multiple_of(page_size());
        // All at once, since a fault for each page is slow in a guest.
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_POPULATE;
        // SAFETY: a new mapping replaces nothing.
        let start = unsafe { libc::mmap(null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, kind, -1, 0) };
        (start != libc::MAP_FAILED).then(|| HostMemory { start: start.cast(), len: bytes / size_of::<T>() })
    }

    /// Gives the pages of [`HostMemory::in_own_pages`] back to the system. The addresses stay valid and are
    /// never used again, so a driver that writes late harms nothing.
    pub fn retire(self) {
        // SAFETY: the range is our own, and the system refuses one that does not start on a page. It would
        // round the length up, so only whole pages are named.
        unsafe { libc::madvise(self.raw(), self.bytes() / page_size() * page_size(), libc::MADV_DONTNEED) };
    }

    pub(crate) fn on_heap(len: usize, alignment: usize) -> HostMemory<T> {
        let layout = Layout::from_size_align(bytes_of::<T>(len.max(1)), alignment).expect(TOO_LARGE);
        // SAFETY: the layout is not empty.
        let start = unsafe { alloc(layout) };
        if start.is_null() {
            handle_alloc_error(layout);
        }
        let memory = HostMemory { start: start.cast(), len };
        memory.fill(T::from_word(0));
        memory
    }

    /// A layer may return success and leave the pointer null. That must be its error, not a crash of ours.
    pub(crate) fn given_by(call: &'static str, start: *mut T, len: usize) -> Result<HostMemory<T>> {
        if start.is_null() {
            Err(Error { call, code: Code::SUCCESS, missing: false })
        } else {
            Ok(HostMemory { start, len })
        }
    }

    /// Where the CPU finds it.
    pub fn address(&self) -> u64 {
        self.start as u64
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.len
    }

    /// Copies out all of it. Look at that copy from then on, since the memory may change.
    pub fn read(&self) -> Vec<T> {
        let mut values = vec![T::from_word(0); self.len];
        self.read_part(0, &mut values);
        values
    }

    /// Fills `values` from the element `first` on.
    pub fn read_part(&self, first: usize, values: &mut [T]) {
        assert!(first <= self.len && values.len() <= self.len - first);
        self.barrier();
        // SAFETY: the range lies within the allocation, which lives as long as `self`.
        unsafe { self.start.add(first).copy_to_nonoverlapping(values.as_mut_ptr(), values.len()) }
        self.barrier();
    }

    /// Replaces all of it.
    pub fn write(&self, values: &[T]) {
        assert_eq!(values.len(), self.len);
        // SAFETY: the lengths are equal, and the allocation lives as long as `self`.
        unsafe { self.start.copy_from_nonoverlapping(values.as_ptr(), self.len) }
        self.barrier();
    }

    /// Sets every element.
    #[inline]
    pub fn fill(&self, value: T) {
        let (start, len) = (self.start, self.len);
        vectorised(move || {
            for index in 0..len {
                // SAFETY: the index lies within the allocation, which lives as long as `self`.
                unsafe { start.add(index).write(value) }
            }
        });
        self.barrier();
    }

    /// The device uses this memory too, so the compiler must not move, repeat or drop an access across this point.
    pub(crate) fn barrier(&self) {
        // SAFETY: there is no instruction. The compiler must assume that one reads and writes through the pointer.
        unsafe { std::arch::asm!("/* {0} */", in(reg) self.start, options(nostack, preserves_flags)) }
    }

    pub(crate) fn raw(&self) -> *mut c_void {
        self.start.cast()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }
}

impl HostMemory<u32> {
    /// Copies out the first `len` words, and leaves `poison` in their place. Also says whether any of them
    /// was still poison. It is one pass, since fetching what the driver has written is the slow part.
    #[inline]
    pub fn take<T: Word>(&self, len: usize, poison: u32) -> (Vec<T>, bool) {
        assert!(len <= self.len);
        let mut values = Vec::with_capacity(len);
        let (start, to) = (self.start, &mut values.spare_capacity_mut()[..len]);
        self.barrier();
        let has_poison = vectorised(move || {
            let mut has_poison = false;
            for (index, value) in to.iter_mut().enumerate() {
                // SAFETY: the index lies within the allocation, which lives as long as `self`.
                let word = unsafe { start.add(index).replace(poison) };
                has_poison |= word == poison;
                value.write(T::from_word(word));
            }
            has_poison
        });
        self.barrier();
        // SAFETY: the loop has written that many.
        unsafe { values.set_len(len) };
        (values, has_poison)
    }
}

const TOO_LARGE: &str = "the length is beyond any memory";

/// The bytes in a page of host memory: 4 KiB on x86-64, and often 64 KiB on Arm.
pub fn page_size() -> usize {
    // SAFETY: takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn bytes_of<T>(len: usize) -> usize {
    len.checked_mul(size_of::<T>()).expect(TOO_LARGE)
}

impl Driver {
    /// Page-locked memory, with which copies are really asynchronous.
    #[doc(alias = "cuMemHostAlloc")]
    pub fn pinned_alloc<T: Word>(&self, len: usize) -> Result<HostMemory<T>> {
        self.host_alloc(len, 0)
    }

    /// Pinned memory that kernels can reach, at [`Driver::device_address`].
    #[doc(alias = "cuMemHostAlloc")]
    pub fn mapped_alloc<T: Word>(&self, len: usize) -> Result<HostMemory<T>> {
        self.host_alloc(len, CU_MEMHOSTALLOC_DEVICEMAP)
    }

    fn host_alloc<T: Word>(&self, len: usize, flags: u32) -> Result<HostMemory<T>> {
        // SAFETY: the driver writes one pointer.
        let start =
            output(null_mut(), |start| unsafe { self.cuMemHostAlloc(start, bytes_of::<T>(len), flags) })?;
        HostMemory::given_by("cuMemHostAlloc", start.cast(), len)
    }

    /// Frees pinned or mapped memory.
    #[doc(alias = "cuMemFreeHost")]
    pub fn pinned_free<T: Word>(&self, memory: HostMemory<T>) -> Result<()> {
        // SAFETY: the only handle to the memory is given up here.
        unsafe { self.cuMemFreeHost(memory.raw()) }
    }

    /// Memory with one address on both sides. The CPU must keep off it while any kernel runs.
    #[doc(alias = "cuMemAllocManaged")]
    pub fn managed_alloc<T: Word>(&self, len: usize) -> Result<HostMemory<T>> {
        let flags = CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32;
        // SAFETY: the driver writes one address.
        let start = output(0, |start| unsafe { self.cuMemAllocManaged(start, bytes_of::<T>(len), flags) })?;
        HostMemory::given_by("cuMemAllocManaged", start as *mut T, len)
    }

    /// Frees managed memory.
    #[doc(alias = "cuMemFree")]
    pub fn managed_free<T: Word>(&self, memory: HostMemory<T>) -> Result<()> {
        self.mem_free(memory.address())
    }

    /// Pins heap memory; with `mapped`, kernels can reach it too.
    #[doc(alias = "cuMemHostRegister")]
    pub fn host_register<T: Word>(&self, memory: &HostMemory<T>, mapped: bool) -> Result<()> {
        self.host_register_start(memory, memory.bytes(), mapped)
    }

    /// [`Driver::host_register`] for the first `bytes` only.
    #[doc(alias = "cuMemHostRegister")]
    pub fn host_register_start<T: Word>(
        &self,
        memory: &HostMemory<T>,
        bytes: usize,
        mapped: bool,
    ) -> Result<()> {
        assert!(bytes <= memory.bytes());
        let flags = if mapped { CU_MEMHOSTREGISTER_DEVICEMAP } else { 0 };
        // SAFETY: heap memory of this type is never freed.
        unsafe { self.cuMemHostRegister_v2(memory.raw(), bytes, flags) }
    }

    /// Unpins registered memory.
    #[doc(alias = "cuMemHostUnregister")]
    pub fn host_unregister<T: Word>(&self, memory: &HostMemory<T>) -> Result<()> {
        // SAFETY: the driver checks that the memory is registered; it stays valid on the heap.
        unsafe { self.cuMemHostUnregister(memory.raw()) }
    }

    /// Where kernels find mapped memory.
    #[doc(alias = "cuMemHostGetDevicePointer")]
    pub fn device_address<T: Word>(&self, memory: &HostMemory<T>) -> Result<u64> {
        // SAFETY: the driver checks that the memory is mapped, and writes one address.
        output(0, |address| unsafe { self.cuMemHostGetDevicePointer_v2(address, memory.raw(), 0) })
    }

    /// Queues an upload of all of `from`.
    #[doc(alias = "cuMemcpyHtoDAsync")]
    pub fn copy_to_device_async<T: Word>(
        &self,
        to: u64,
        from: &HostMemory<T>,
        stream: &Stream,
    ) -> Result<()> {
        // SAFETY: the memory lives until it is freed through the driver, which waits for the copy.
        unsafe { self.cuMemcpyHtoDAsync_v2(to, from.raw(), from.bytes(), stream.handle) }
    }

    /// Queues a download into all of `to`.
    #[doc(alias = "cuMemcpyDtoHAsync")]
    pub fn copy_to_host_async<T: Word>(&self, to: &HostMemory<T>, from: u64, stream: &Stream) -> Result<()> {
        // SAFETY: the memory lives until it is freed through the driver, which waits for the copy.
        unsafe { self.cuMemcpyDtoHAsync_v2(to.raw(), from, to.bytes(), stream.handle) }
    }

    /// A blocking download into all of `to`.
    #[doc(alias = "cuMemcpyDtoH")]
    pub fn copy_to_host_memory<T: Word>(&self, to: &HostMemory<T>, from: u64) -> Result<()> {
        self.copy_to_host_range(to, 0..to.bytes(), from)
    }

    /// A blocking download into a range of the memory, given in bytes.
    #[doc(alias = "cuMemcpyDtoH")]
    pub fn copy_to_host_range<T: Word>(
        &self,
        to: &HostMemory<T>,
        bytes: Range<usize>,
        from: u64,
    ) -> Result<()> {
        assert!(bytes.start <= bytes.end && bytes.end <= to.bytes());
        // SAFETY: the range lies within the allocation, which stays even if the driver writes late.
        unsafe { self.cuMemcpyDtoH_v2(to.raw().byte_add(bytes.start), from, bytes.len()) }
    }

    /// One `read()` straight into the memory. Returns the bytes that it claims to have read.
    pub fn read_file<T: Word>(&self, file: &File, to: &HostMemory<T>) -> io::Result<usize> {
        // SAFETY: the range is the allocation, and any bytes make valid words.
        self.system_call("read", || unsafe { libc::read(file.as_raw_fd(), to.raw(), to.bytes()) })
    }

    /// One `write()` straight from the memory. Returns the bytes that it claims to have written.
    pub fn write_file<T: Word>(&self, file: &File, from: &HostMemory<T>) -> io::Result<usize> {
        // SAFETY: the range is the allocation.
        self.system_call("write", || unsafe { libc::write(file.as_raw_fd(), from.raw(), from.bytes()) })
    }

    fn system_call(&self, name: &str, call: impl FnOnce() -> isize) -> io::Result<usize> {
        self.watcher().enter(name, "");
        let result = usize::try_from(call()).map_err(|_| io::Error::last_os_error());
        self.watcher().leave(name, result.as_ref().err().and_then(io::Error::raw_os_error).unwrap_or(0), "");
        result
    }
}

/// A regular file that lives in memory and has no name.
pub fn memory_file() -> io::Result<File> {
    // SAFETY: the name is a C string. glibc 2.17 has no wrapper for this call.
    match unsafe { libc::syscall(libc::SYS_memfd_create, c"cuprobe".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        fd => Ok(unsafe { File::from_raw_fd(fd as i32) }),
    }
}

/// A [`memory_file`] with a path, for a call that takes one. A remote layer may pass the path on to its server, so it
/// holds this process's number, and a descriptor that a process of that number on another machine will hardly have.
pub fn memory_file_with_path() -> io::Result<(File, String)> {
    const LOWEST_DESCRIPTOR: i32 = 937;
    let process = std::fs::canonicalize("/proc/self")?;
    let first = memory_file()?;
    // SAFETY: takes no pointer.
    match unsafe { libc::fcntl(first.as_raw_fd(), libc::F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        fd => Ok((unsafe { File::from_raw_fd(fd) }, format!("{}/fd/{fd}", process.display()))),
    }
}
