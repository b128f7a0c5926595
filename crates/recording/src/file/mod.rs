//! The format `cuprobe-trace` 1. Every later release must read it.
//!
//! The traced processes write into the file itself, through shared memory, and it is valid at every instant. So
//! nothing has to be flushed, and whatever kills them leaves the calls that were in flight.
//!
//! A trace is made of blocks of 64 KiB, and is at most 16 GiB. Its first line is `cuprobe-trace 1`.
//!
//! - The header is one block, or more for a limit above 960 MiB. It has the counters that the processes share,
//!   and a word that cuprobe changes every 10 ms. At byte 64 is a record about the program, at 2,048 one about
//!   its end, and from 4,096 each block's owner. The record about the end counts the calls' records, which shows
//!   if some have been lost since.
//! - Each further block has records, then zeros. It names each thread, call and library that it uses, so it can
//!   be read alone. The blocks are in no order.
//! - A record is its length in two bytes, its content, and a checksum in four that also covers its offset. The
//!   length is written last. Numbers are little-endian, and LEB128 within the content.
//! - A call has a record when it begins, and one when it returns. Each value goes by its offset in the ABI, and
//!   has its own type, so a change to the description does not touch it.
//! - A short record of eight bytes stands for a call that is the same as the last of its name and library in the
//!   block. It has a mark, the time and a checksum. If the return is the same too, that only changes the mark.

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
