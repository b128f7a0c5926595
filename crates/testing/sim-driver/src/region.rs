//! A range of memory that the device can reach.

use crate::api::Handle;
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
    /// The file behind memory that is ours to unmap.
    pub file: Option<File>,
}

impl Drop for Region {
    fn drop(&mut self) {
        if self.file.is_some() {
            unmap(self.start, self.bytes);
        }
    }
}

pub fn unmap(start: u64, bytes: usize) {
    // SAFETY: the range came from `mmap`, and the work that used it has been waited for.
    unsafe { libc::munmap(start as _, bytes) };
}
