//! A buffer of any kind of memory.

use probe_core::HostMemory;
use probe_core::driver::{Driver, Result};
use probe_core::harness::rest;
use sequence::plan::allocated_bytes;
use sequence::{Data, Memory};
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

/// How many bytes the host computes at a time. It must be a multiple of 4, the length of a key.
pub const CHUNK: usize = 8192;

/// A buffer's host memory, shared with callbacks. Freeing the buffer leaves `None` here, so that a late
/// callback cannot touch freed memory.
#[derive(Clone)]
pub struct HostSide(Arc<RwLock<Option<HostMemory<u32>>>>);

impl HostSide {
    pub fn get(&self) -> RwLockReadGuard<'_, Option<HostMemory<u32>>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self) -> Option<HostMemory<u32>> {
        self.0.write().unwrap_or_else(PoisonError::into_inner).take()
    }
}

pub struct Buffer {
    pub memory: Memory,
    pub host: HostSide,
    /// 0 if the device has no address for it.
    pub device: u64,
}

impl Buffer {
    pub fn new(driver: &Driver, memory: Memory, bytes: usize) -> Result<Buffer> {
        let words = allocated_bytes(bytes) / 4;
        let host = match memory {
            Memory::Device => None,
            Memory::Pageable | Memory::Registered | Memory::RegisteredMapped => {
                Some(HostMemory::in_own_pages(words))
            }
            Memory::Pinned => Some(driver.pinned_alloc(words)?),
            Memory::Mapped => Some(driver.mapped_alloc(words)?),
            Memory::Managed => Some(driver.managed_alloc(words)?),
        };
        if let (Some(host), Memory::Registered | Memory::RegisteredMapped) = (&host, memory) {
            driver.host_register_start(host, bytes, memory.is_mapped())?;
        }
        let device = match &host {
            None => driver.mem_alloc(4 * words)?,
            Some(host) if matches!(memory, Memory::Managed | Memory::Pinned) => host.address(),
            Some(host) if memory.is_mapped() => driver.device_address(host)?,
            Some(_) => 0,
        };
        Ok(Buffer { memory, host: HostSide(Arc::new(RwLock::new(host))), device })
    }

    pub fn free(self, driver: &Driver) -> Result<()> {
        let Some(host) = self.host.take() else { return driver.mem_free(self.device) };
        match self.memory {
            Memory::Pinned | Memory::Mapped => return driver.pinned_free(host),
            Memory::Managed => return driver.managed_free(host),
            Memory::Registered | Memory::RegisteredMapped => driver.host_unregister(&host)?,
            Memory::Pageable | Memory::Device => {}
        }
        host.retire();
        Ok(())
    }

    pub fn write(&self, range: &Range<usize>, data: Data) {
        let mut chunk = [0; CHUNK];
        self.on_the_host(&mut |host| {
            for start in range.clone().step_by(CHUNK) {
                let bytes = &mut chunk[..CHUNK.min(range.end - start)];
                data.fill(start, bytes);
                host.write_bytes(start, bytes);
            }
        });
    }

    pub fn read(&self, offset: usize, bytes: &mut [u8]) {
        self.on_the_host(&mut |host| host.read_bytes(offset, bytes));
    }

    fn on_the_host(&self, work: &mut dyn FnMut(&HostMemory<u32>)) {
        work(self.host.get().as_ref().expect("the model lets the host touch only its own memory"));
        // Tell the parent that we are alive: a long stretch of host work with no driver call is not a hang.
        rest(Duration::ZERO);
    }
}
