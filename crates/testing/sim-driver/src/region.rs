//! A range of memory that the device can reach.

use crate::api::Handle;
use cuda_driver::PoolAttribute;
use std::fs::File;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Device,
    Imported,
    Pinned,
    Registered,
    Mapped { accessible: bool },
    Global,
}

pub struct Region {
    pub context: Handle,
    pub kind: Kind,
    pub start: u64,
    pub bytes: usize,
    /// The file behind it, if it has one.
    pub file: Option<File>,
    /// Its `CU_POINTER_ATTRIBUTE_BUFFER_ID`, which is never reused.
    pub id: Handle,
    pub is_managed: bool,
    /// The pool, the physical memory or the module that it comes from, or 0.
    pub source: Handle,
}

#[derive(Default)]
pub struct Pool {
    pub threshold: u64,
    /// The most that has been in use since it was last trimmed.
    pub peak: u64,
    /// The ways of reusing memory that the program has switched off. They change nothing here.
    pub forbidden: Vec<PoolAttribute>,
}

impl Drop for Region {
    fn drop(&mut self) {
        if matches!(self.kind, Kind::Device | Kind::Imported | Kind::Pinned) {
            unmap(self.start, self.bytes);
        }
    }
}

pub fn unmap(start: u64, bytes: usize) {
    // SAFETY: the range came from `mmap`, and the work that used it has been waited for.
    unsafe { libc::munmap(start as _, bytes) };
}
