//! Address ranges and the physical memory that is mapped into them.

use crate::code::output;
use crate::{Code, Device, Driver, Error, HostMemory, Physical, Result};
use cudarc::driver::sys::{self, CUmemAccessDesc, CUmemAllocationProp, CUmemLocation, CUmemLocationType};
use std::os::fd::{AsRawFd, BorrowedFd};

const FILE_DESCRIPTOR: sys::CUmemAllocationHandleType =
    sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

/// Where memory lies, or who may reach it.
#[derive(Clone, Copy)]
pub struct Location(CUmemLocation);

impl Location {
    /// A GPU.
    pub fn device(device: Device) -> Location {
        Location(CUmemLocation { type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: device.handle })
    }

    /// One NUMA node of the host.
    pub fn host_node(node: i32) -> Location {
        Location(CUmemLocation { type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_HOST_NUMA, id: node })
    }
}

/// What physical memory is to be made of.
#[derive(Clone, Copy)]
pub struct MemoryKind(pub(crate) CUmemAllocationProp);

impl MemoryKind {
    /// Plain memory there.
    pub fn at(location: Location) -> MemoryKind {
        let type_ = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        // SAFETY: zeros are valid for every member.
        MemoryKind(CUmemAllocationProp { type_, location: location.0, ..unsafe { std::mem::zeroed() } })
    }

    /// The same, but it can be exported as a file descriptor.
    pub fn exportable(self) -> MemoryKind {
        MemoryKind(CUmemAllocationProp { requestedHandleTypes: FILE_DESCRIPTOR, ..self.0 })
    }
}

/// Whether this process may ask for memory on a NUMA node. A container's default rules forbid that.
pub fn may_use_numa() -> bool {
    // SAFETY: with no pointers and no flags, this only asks.
    let answer = unsafe { libc::syscall(libc::SYS_get_mempolicy, 0usize, 0usize, 0usize, 0usize, 0usize) };
    answer == 0
}

impl Driver {
    /// The size that reservations and a device's physical memory must be multiples of.
    #[doc(alias = "cuMemGetAllocationGranularity")]
    pub fn granularity(&self, device: Device) -> Result<usize> {
        self.granularity_of(MemoryKind::at(Location::device(device)))
    }

    /// [`Driver::granularity`] for any kind of memory.
    #[doc(alias = "cuMemGetAllocationGranularity")]
    pub fn granularity_of(&self, kind: MemoryKind) -> Result<usize> {
        let minimum = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM as i32;
        // SAFETY: the description is complete; the driver writes one size.
        output(0, |bytes| unsafe { self.cuMemGetAllocationGranularity(bytes, &kind.0, minimum) })
    }

    /// Allocates device memory that has yet to be mapped.
    #[doc(alias = "cuMemCreate")]
    pub fn physical_create(&self, device: Device, bytes: usize) -> Result<Physical> {
        self.physical_create_of(MemoryKind::at(Location::device(device)), bytes)
    }

    /// [`Driver::physical_create`] for any kind of memory.
    #[doc(alias = "cuMemCreate")]
    pub fn physical_create_of(&self, kind: MemoryKind, bytes: usize) -> Result<Physical> {
        // SAFETY: the description is complete; the driver writes one handle.
        output(0, |handle| unsafe { self.cuMemCreate(handle, bytes, &kind.0, 0) })
            .map(|handle| Physical { handle })
    }

    /// A file descriptor with which another process can map [exportable](MemoryKind::exportable) memory.
    #[doc(alias = "cuMemExportToShareableHandle")]
    pub fn physical_export(&self, memory: &Physical) -> Result<BorrowedFd<'static>> {
        // SAFETY: the handle is live; the driver writes one integer.
        let descriptor = output(-1, |descriptor: *mut i32| unsafe {
            self.cuMemExportToShareableHandle(descriptor.cast(), memory.handle, FILE_DESCRIPTOR.0 as i32, 0)
        })?;
        // SAFETY: this only asks. A remote layer may give a number that means nothing in this process.
        if unsafe { libc::fcntl(descriptor, libc::F_GETFD) } == -1 {
            return Err(Error { call: self.latest_call(), code: Code::SUCCESS, missing: false });
        }
        // SAFETY: it is open, and we never close it, since a remote layer's number could be a file of our own.
        Ok(unsafe { BorrowedFd::borrow_raw(descriptor) })
    }

    /// The memory behind such a descriptor.
    #[doc(alias = "cuMemImportFromShareableHandle")]
    pub fn physical_import(&self, descriptor: BorrowedFd) -> Result<Physical> {
        // SAFETY: for this type of handle, the pointer is the number itself; the driver writes one handle.
        output(0, |handle| unsafe {
            self.cuMemImportFromShareableHandle(handle, descriptor.as_raw_fd() as _, FILE_DESCRIPTOR.0 as i32)
        })
        .map(|handle| Physical { handle })
    }

    /// Lets the device read and write a mapped range.
    #[doc(alias = "cuMemSetAccess")]
    pub fn allow_access(&self, device: Device, address: u64, bytes: usize) -> Result<()> {
        self.allow_access_from(Location::device(device), address, bytes)
    }

    /// Lets the CPU read and write mapped memory of that host node. Keep the range mapped while the result is used.
    #[doc(alias = "cuMemSetAccess")]
    pub fn allow_host_access(&self, node: i32, address: u64, bytes: usize) -> Result<HostMemory<u32>> {
        self.allow_access_from(Location::host_node(node), address, bytes)?;
        HostMemory::given_by("cuMemSetAccess", address as *mut u32, bytes / 4)
    }

    fn allow_access_from(&self, location: Location, address: u64, bytes: usize) -> Result<()> {
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        // SAFETY: one description is passed, and the driver checks device addresses.
        unsafe { self.cuMemSetAccess(address, bytes, &CUmemAccessDesc { location: location.0, flags }, 1) }
    }
}
