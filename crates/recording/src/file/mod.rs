//! The format `cuprobe-trace` 1. docs/cuprobe-files.md has its layout.
//!
//! The traced processes write into the file itself, through shared memory, and it is valid at every instant. So
//! nothing has to be flushed, and whatever kills them leaves the calls that were in flight.

mod block;
pub mod header;
mod reader;
mod record;
mod values;
mod writer;

pub use reader::{Refusal, Trace};
pub use values::ValueWriter;
pub use writer::BlockWriter;

/// The unit in which the file grows. One thread at a time writes to a block.
pub const BLOCK_BYTES: usize = 64 << 10;
/// Of a longer name or text, only the start is kept.
pub const LONGEST_TEXT: usize = 2000;
