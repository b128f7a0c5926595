//! Writing one block. It names every symbol and library that it uses, so it can be read without any other.

use super::record::{self, AGAIN, ENTER, LEAVE, LIBRARY, RETURNED, SYMBOL, THREAD};
use super::values::{LONGEST_RECORD, ValueWriter};
use crate::Thread;

const LONGEST_NAME: usize = 200;
/// A thread, a symbol, a library, the call and its return. A return is always in the block of its call.
const ROOM_FOR_A_CALL: usize = 2 * LONGEST_RECORD + 4 * LONGEST_NAME;

pub struct BlockWriter<'a> {
    block: &'a mut [u8],
    offset: usize,
    /// Times are written as the difference from this.
    latest: u64,
    /// The mark and the time of the latest short record.
    short: (u16, u16),
}

impl<'a> BlockWriter<'a> {
    /// The block must be all zeros. Its first record must be a [`thread`](Self::thread).
    pub fn new(block: &'a mut [u8]) -> Self {
        Self { block, offset: 0, latest: 0, short: (0, 0) }
    }

    /// Ask this before each call, and before the records that it needs.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.offset + ROOM_FOR_A_CALL <= self.block.len()
    }

    fn advance_to(&mut self, time: u64) -> u64 {
        let step = time.saturating_sub(self.latest);
        self.latest += step;
        step
    }

    /// The calls that follow are this thread's.
    pub fn thread(&mut self, thread: Thread, calls_before: u64, time: u64) {
        self.latest = time;
        self.offset = record::write(self.block, self.offset, THREAD, |out| {
            out.number(time);
            for number in [thread.number, thread.process, thread.pid, thread.tid] {
                out.number(number.into());
            }
            out.number(calls_before);
        });
    }

    pub fn symbol(&mut self, id: u32, name: &str) {
        self.name(SYMBOL, id, name.as_bytes());
    }

    pub fn library(&mut self, id: u32, name: &[u8]) {
        self.name(LIBRARY, id, name);
    }

    fn name(&mut self, tag: u64, id: u32, name: &[u8]) {
        self.offset = record::write(self.block, self.offset, tag, |out| {
            out.number(id.into());
            out.string(name, LONGEST_NAME);
        });
    }

    #[inline]
    pub fn enter(&mut self, time: u64, symbol: u32, library: u32, arguments: impl FnOnce(&mut ValueWriter)) {
        let step = self.advance_to(time);
        self.offset = record::write(self.block, self.offset, ENTER, |out| {
            out.number(step);
            out.number(symbol.into());
            out.number(library.into());
            arguments(&mut ValueWriter(out));
        });
    }

    /// Gives the time that the call took.
    #[inline]
    pub fn leave(
        &mut self,
        time: u64,
        code: i32,
        added_wait: Option<i32>,
        answers: impl FnOnce(&mut ValueWriter),
    ) -> u64 {
        let step = self.advance_to(time);
        self.offset = record::write(self.block, self.offset, LEAVE, |out| {
            out.number(step);
            out.number((code as u32).into());
            out.number(added_wait.map_or(0, |code| u64::from(code as u32) + 1));
            answers(&mut ValueWriter(out));
        });
        step
    }

    /// The symbol's last [`enter`](Self::enter) in this block, once more. Says whether it could be written so.
    #[inline(always)]
    pub fn enter_again(&mut self, time: u64, symbol: u16) -> bool {
        let Ok(step) = u16::try_from(time.saturating_sub(self.latest)) else { return false };
        if symbol >= RETURNED {
            return false;
        }
        self.latest += u64::from(step);
        self.short = (AGAIN | symbol, step);
        self.offset = record::write_short(self.block, self.offset, AGAIN | symbol, step);
        true
    }

    /// The symbol's last [`leave`](Self::leave) once more, but without a time. It must come straight after
    /// [`enter_again`](Self::enter_again).
    #[inline(always)]
    pub fn leave_as_before(&mut self) {
        let (mark, step) = self.short;
        record::write_short(self.block, self.offset - 8, mark | RETURNED, step);
    }
}
