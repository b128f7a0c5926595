//! Address ranges and the physical memory that is mapped into them.

use super::code::output;
use super::{Device, Driver, Result};
use cudarc::driver::sys::{
    CUmemAccess_flags, CUmemAccessDesc, CUmemAllocationGranularity_flags, CUmemAllocationHandleType,
    CUmemAllocationProp, CUmemAllocationProp_st__bindgen_ty_1, CUmemAllocationType, CUmemLocation,
    CUmemLocationType,
};

/// Device memory without an address.
#[derive(Debug)]
pub struct Physical(u64);

fn location(device: Device) -> CUmemLocation {
    CUmemLocation { type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: device.0 }
}

fn plain_memory_of(device: Device) -> CUmemAllocationProp {
    CUmemAllocationProp {
        type_: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        requestedHandleTypes: CUmemAllocationHandleType(0),
        location: location(device),
        win32HandleMetaData: std::ptr::null_mut(),
        allocFlags: CUmemAllocationProp_st__bindgen_ty_1 {
            compressionType: 0,
            gpuDirectRDMACapable: 0,
            usage: 0,
            reserved: [0; 4],
        },
    }
}

impl Driver {
    /// The size that reservations and physical memory must be multiples of.
    #[doc(alias = "cuMemGetAllocationGranularity")]
    pub fn granularity(&self, device: Device) -> Result<usize> {
        let minimum = CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        // SAFETY: the description is complete; the driver writes one size.
        output(0, |bytes| unsafe {
            self.cuMemGetAllocationGranularity(bytes, &plain_memory_of(device), minimum)
        })
    }

    /// A range of device addresses, with no memory behind it.
    #[doc(alias = "cuMemAddressReserve")]
    pub fn address_reserve(&self, bytes: usize) -> Result<u64> {
        // SAFETY: the driver writes one address.
        output(0, |address| unsafe { self.cuMemAddressReserve(address, bytes, 0, 0, 0) })
    }

    /// Gives a reserved range back.
    #[doc(alias = "cuMemAddressFree")]
    pub fn address_free(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the driver checks device addresses.
        unsafe { self.cuMemAddressFree(address, bytes) }
    }

    /// Allocates memory that has yet to be mapped.
    #[doc(alias = "cuMemCreate")]
    pub fn physical_create(&self, device: Device, bytes: usize) -> Result<Physical> {
        // SAFETY: the description is complete; the driver writes one handle.
        output(0, |handle| unsafe { self.cuMemCreate(handle, bytes, &plain_memory_of(device), 0) })
            .map(Physical)
    }

    /// Frees it, once it is mapped nowhere.
    #[doc(alias = "cuMemRelease")]
    pub fn physical_release(&self, memory: Physical) -> Result<()> {
        // SAFETY: the handle came from the driver and is given up here.
        unsafe { self.cuMemRelease(memory.0) }
    }

    /// Puts memory behind reserved addresses.
    #[doc(alias = "cuMemMap")]
    pub fn map(&self, address: u64, bytes: usize, memory: &Physical) -> Result<()> {
        // SAFETY: the handle is live, and the driver checks device addresses.
        unsafe { self.cuMemMap(address, bytes, 0, memory.0, 0) }
    }

    /// Takes it away again.
    #[doc(alias = "cuMemUnmap")]
    pub fn unmap(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the driver checks device addresses.
        unsafe { self.cuMemUnmap(address, bytes) }
    }

    /// Lets the device read and write a mapped range.
    #[doc(alias = "cuMemSetAccess")]
    pub fn allow_access(&self, device: Device, address: u64, bytes: usize) -> Result<()> {
        let access = CUmemAccessDesc {
            location: location(device),
            flags: CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        // SAFETY: one description is passed, and the driver checks device addresses.
        unsafe { self.cuMemSetAccess(address, bytes, &access, 1) }
    }
}
