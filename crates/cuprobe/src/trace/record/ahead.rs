//! Getting the trace's next blocks ready before the program needs them.
//!
//! It spares the program the system calls and the fresh pages for each block. It changes no byte that the
//! recorder has written, and the recorder clears a block itself if it is not ready.

use recording::file::BLOCK_BYTES;
use recording::file::header::{About, at};
use rustix::fs::{FallocateFlags, fallocate};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const MOST_BLOCKS_AHEAD: usize = 32;
/// A trace with fewer is left as small as it is.
const FEW_BLOCKS: usize = 8;

pub struct Ahead {
    blocks: Range<usize>,
    /// The first block that is not ready.
    ready: usize,
}

impl Ahead {
    pub fn new(about: &About) -> Self {
        Self { blocks: about.blocks(), ready: about.blocks().start }
    }

    pub fn keep_up(&mut self, trace: &File) -> io::Result<()> {
        let mut word = [0; 8];
        trace.read_exact_at(&mut word, at::CLAIMS as u64)?;
        let claims = (u64::from_le_bytes(word) as usize).min(self.blocks.len());
        let unclaimed = self.blocks.start + claims;
        let goal = self.blocks.end.min(unclaimed + claims.min(MOST_BLOCKS_AHEAD));
        if claims < FEW_BLOCKS || goal <= self.ready {
            return Ok(());
        }
        let bytes = |blocks: usize| (blocks * BLOCK_BYTES) as u64;
        fallocate(trace, FallocateFlags::empty(), bytes(self.ready), bytes(goal - self.ready))?;
        // Reading brings the pages into memory.
        for index in self.ready.max(unclaimed)..goal {
            trace.read_exact_at(&mut [0; BLOCK_BYTES], bytes(index))?;
        }
        self.ready = goal;
        trace.write_all_at(&(goal as u32).to_le_bytes(), at::READY as u64)
    }
}
