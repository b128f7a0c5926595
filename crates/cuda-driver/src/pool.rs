//! Memory pools of a program's own.

use crate::code::{UNANSWERED, output};
use crate::{Device, Driver, Location, MemoryKind, Pool, PoolAttribute, Result};
use cudarc::driver::sys::CUmemPoolProps;
use std::ptr::null_mut;

impl Driver {
    /// An empty pool of this device's memory.
    #[doc(alias = "cuMemPoolCreate")]
    pub fn pool_create(&self, device: Device) -> Result<Pool> {
        let kind = MemoryKind::at(Location::device(device)).0;
        // SAFETY: zeros are valid for every member.
        let mut properties: CUmemPoolProps = unsafe { std::mem::zeroed() };
        properties.allocType = kind.type_;
        properties.location = kind.location;
        // SAFETY: the description is complete; the driver writes one handle.
        output(null_mut(), |pool| unsafe { self.cuMemPoolCreate(pool, &properties) })
            .map(|handle| Pool { handle })
    }

    /// The value of an attribute that counts bytes.
    #[doc(alias = "cuMemPoolGetAttribute")]
    pub fn pool_attribute(&self, pool: &Pool, attribute: PoolAttribute) -> Result<u64> {
        // SAFETY: the pool is live, and no attribute has more than eight bytes.
        output(UNANSWERED, |value| unsafe {
            self.cuMemPoolGetAttribute(pool.handle, attribute, value.cast())
        })
    }

    /// Changes one attribute.
    #[doc(alias = "cuMemPoolSetAttribute")]
    pub fn pool_set_attribute(&self, pool: &Pool, attribute: PoolAttribute, mut value: u64) -> Result<()> {
        // SAFETY: the pool is live, and no attribute has more than eight bytes.
        unsafe { self.cuMemPoolSetAttribute(pool.handle, attribute, (&raw mut value).cast()) }
    }
}
