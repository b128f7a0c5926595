//! The trace's file, which all traced processes map, and the sharing out of its blocks.
//!
//! The first half of the blocks is used once. The second is a ring, so past the limit the start and the end are kept.

use recording::file::BLOCK_BYTES;
use recording::file::header::{About, KEPT, Trouble, at};
use recording::front::TRACE_LINK;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

const BLOCKS_IN_MEMORY: u32 = 8;

pub struct Journal {
    /// The file is opened anew for each block. A descriptor that we kept could be closed and reused by the program.
    path: PathBuf,
    inode: u64,
    /// The address of the mapping, which is as long as the file may become.
    start: usize,
    blocks: Range<usize>,
    releases: AtomicU32,
    pub adds_waits: bool,
}

/// Why a block should not be overwritten.
#[derive(Clone, Copy)]
pub enum Worth {
    NamesAKernel,
    HasAFirstError,
}

#[inline]
pub fn get() -> Option<&'static Journal> {
    static JOURNAL: OnceLock<Option<Journal>> = OnceLock::new();
    JOURNAL.get_or_init(open).as_ref()
}

/// Only the first trouble is kept.
pub fn note(trouble: Trouble) {
    if let Some(journal) = get() {
        _ = journal.word(at::TROUBLE).compare_exchange(0, trouble.to_word(), Relaxed, Relaxed);
    }
}

fn cannot_write(error: &io::Error) -> Trouble {
    Trouble::CannotWrite(error.raw_os_error().unwrap_or(libc::EIO) as u16)
}

fn open() -> Option<Journal> {
    let path = crate::beside_this_library(TRACE_LINK)?;
    let file = File::options().read(true).write(true).open(&path).ok()?;
    let mut header = [0; at::OWNERS];
    file.read_exact_at(&mut header, 0).ok()?;
    let about = About::from_header(&header)?;
    let blocks = about.blocks();
    let (rights, length) = (libc::PROT_READ | libc::PROT_WRITE, blocks.end * BLOCK_BYTES);
    // SAFETY: a new mapping, at an address that the kernel chooses.
    let start =
        unsafe { libc::mmap(std::ptr::null_mut(), length, rights, libc::MAP_SHARED, file.as_raw_fd(), 0) };
    if start == libc::MAP_FAILED {
        let trouble = cannot_write(&io::Error::last_os_error());
        _ = file.write_all_at(&trouble.to_word().to_le_bytes(), at::TROUBLE as u64);
        return None;
    }
    crate::pen::prepare();
    let inode = file.metadata().ok()?.ino();
    Some(Journal {
        path,
        inode,
        start: start as usize,
        blocks,
        releases: 0.into(),
        adds_waits: about.adds_waits,
    })
}

fn is_dead(pid: u32) -> bool {
    // SAFETY: signal 0 only asks.
    unsafe { libc::kill(pid as i32, 0) != 0 && *libc::__errno_location() == libc::ESRCH }
}

impl Journal {
    pub fn word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: the header is mapped, and cuprobe has written all of it, so it has its place on the disk.
        unsafe { AtomicU32::from_ptr((self.start + offset) as *mut u32) }
    }

    fn owner(&self, index: usize) -> &AtomicU32 {
        self.word(at::OWNERS + 4 * index)
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.word(at::CLOSED).load(Relaxed) != 0
    }

    /// Adds one to a count in the header, and gives the sum.
    pub fn count(&self, offset: usize) -> u32 {
        self.word(offset).fetch_add(1, Relaxed).wrapping_add(1)
    }

    fn ring(&self) -> Range<usize> {
        self.blocks.start + self.blocks.len() / 2..self.blocks.end
    }

    /// A block of zeros and its index. If there is none, the trace ends here.
    pub fn claim(&self) -> Option<(usize, &'static mut [u8])> {
        let claimed = self.free_block().ok_or(Trouble::NoBlock).and_then(|(index, is_fresh)| {
            if !is_fresh || index >= self.word(at::READY).load(Relaxed) as usize {
                self.clear(index).map_err(|error| cannot_write(&error))?;
            }
            Ok(index)
        });
        match claimed {
            Ok(index) => {
                let start = (self.start + index * BLOCK_BYTES) as *mut u8;
                // SAFETY: this only spares a fault for each page. A kernel before 5.14 refuses it.
                unsafe { libc::madvise(start.cast(), BLOCK_BYTES, libc::MADV_POPULATE_WRITE) };
                // SAFETY: the block is in the file now, and it is ours until we release it.
                Some((index, unsafe { std::slice::from_raw_parts_mut(start, BLOCK_BYTES) }))
            }
            Err(trouble) => {
                note(trouble);
                self.word(at::CLOSED).store(1, Relaxed);
                None
            }
        }
    }

    /// Its index, and whether it has never been written to.
    fn free_block(&self) -> Option<(usize, bool)> {
        // SAFETY: as in `word`.
        let claims = unsafe { AtomicU64::from_ptr((self.start + at::CLAIMS) as *mut u64) };
        let ring = self.ring();
        for _ in 0..2 * ring.len() {
            let turn = self.blocks.start + claims.fetch_add(1, Relaxed) as usize;
            let index = if turn < ring.end { turn } else { ring.start + (turn - ring.end) % ring.len() };
            let owner = self.owner(index).load(Acquire);
            let is_free = owner == 0 || (owner & KEPT == 0 && is_dead(owner));
            if is_free
                && self.owner(index).compare_exchange(owner, std::process::id(), AcqRel, Relaxed).is_ok()
            {
                return Some((index, turn == index && claims.load(Relaxed) as usize <= self.blocks.len()));
            }
        }
        None
    }

    /// A write gives an error on a full disk, where a store to the mapping would give SIGBUS.
    fn clear(&self, index: usize) -> io::Result<()> {
        let offset = (index * BLOCK_BYTES) as u64;
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: it fills in `limit`.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        // A write past that limit would kill the program.
        if offset + BLOCK_BYTES as u64 > limit.rlim_cur {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        let file = File::options().write(true).open(&self.path)?;
        if file.metadata()?.ino() != self.inode {
            return Err(io::Error::from_raw_os_error(libc::ESTALE));
        }
        file.write_all_at(&vec![0; BLOCK_BYTES], offset)
    }

    /// Half of the ring may be kept for errors, and a quarter of it for kernels' names.
    #[cold]
    pub fn keep(&self, index: usize, worth: Worth) {
        let most = match worth {
            Worth::NamesAKernel => self.ring().len() / 4,
            Worth::HasAFirstError => self.ring().len() / 2,
        };
        let one_more = |kept: u32| ((kept as usize) < most).then_some(kept + 1);
        if self.ring().contains(&index)
            && self.owner(index).load(Relaxed) & KEPT == 0
            && self.word(at::KEPT_BLOCKS).fetch_update(Relaxed, Relaxed, one_more).is_ok()
        {
            self.owner(index).fetch_or(KEPT, Relaxed);
        }
    }

    /// Gives a full block up.
    pub fn release(&self, index: usize) {
        // This interrupts every CPU on which the program runs, so it is done for several blocks at once.
        if self.releases.fetch_add(1, Relaxed) % BLOCKS_IN_MEMORY == BLOCKS_IN_MEMORY - 1 {
            let (first, bytes) =
                (self.start + self.blocks.start * BLOCK_BYTES, self.blocks.len() * BLOCK_BYTES);
            // SAFETY: the pages stay in the file. They only stop counting as the program's memory.
            unsafe { libc::madvise(first as _, bytes, libc::MADV_DONTNEED) };
        }
        self.owner(index).fetch_and(KEPT, Release);
    }
}
