//! Reading a whole trace in the order in which its calls began, with one block of each thread in memory.

use super::BLOCK_BYTES;
use super::block::{self, BlockReader};
use super::header::{About, Ending, FIRST_LINE, KEPT, MARK, Trouble, at};
use crate::Call;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::io::{self, Read, Seek, SeekFrom};

/// With more threads than this at once, the calls of the others come later than they began.
const MOST_OPEN_BLOCKS: usize = 2048;
/// More than the first record of a block takes.
const BLOCK_START: usize = 64;

/// Why nothing of a file can be read.
#[derive(Debug)]
pub enum Refusal {
    Unreadable(io::Error),
    NoTrace,
    OtherVersion,
    DamagedHeader,
    TooLong,
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Unreadable(error) => return error.fmt(out),
            Self::NoTrace => "is not a trace; `cuprobe trace --save FILE -- COMMAND` writes one",
            Self::OtherVersion => "is a trace of a later cuprobe, or it was copied as text",
            Self::DamagedHeader => "is a trace, but its start is damaged or cut",
            Self::TooLong => "is longer than the trace that it starts with can be",
        })
    }
}

/// A block that is being read, with its next call and that call's number in its thread.
type Open = (BlockReader, Call, u64);

/// Iterate over it for the calls.
pub struct Trace<R> {
    source: R,
    pub about: About,
    /// `None` if the program still runs, or if cuprobe was killed.
    pub ending: Option<Ending>,
    pub trouble: Option<Trouble>,
    /// Whether it has reached its limit, so that calls in its middle have been overwritten.
    pub has_overflowed: bool,
    /// The starts and returns that have been read so far.
    pub events: u64,
    has_damage: bool,
    /// The first time and the index of each block that is still to be opened, latest first.
    unopened: Vec<(u64, usize)>,
    /// By the time of their next call, and their index.
    open: BTreeMap<(u64, usize), Box<Open>>,
    /// For each thread.
    calls_so_far: HashMap<u32, u64>,
}

/// Gives fewer bytes at the end of the file.
fn read_at(source: &mut (impl Read + Seek), offset: usize, length: usize) -> io::Result<Vec<u8>> {
    source.seek(SeekFrom::Start(offset as u64))?;
    let mut bytes = Vec::with_capacity(length);
    source.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn word(bytes: &[u8], offset: usize) -> u32 {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).map_or(0, |word| u32::from_le_bytes(*word))
}

impl<R: Read + Seek> Trace<R> {
    pub fn open(source: R) -> Result<Self, Refusal> {
        Self::open_blocks(source, |_| true)
    }

    /// Only the blocks that threads are writing to, which hold every call that is in flight.
    pub fn open_latest(source: R) -> Result<Self, Refusal> {
        Self::open_blocks(source, |owner| owner & !KEPT != 0)
    }

    fn open_blocks(mut source: R, wants_owner: fn(u32) -> bool) -> Result<Self, Refusal> {
        let header = read_at(&mut source, 0, at::OWNERS)?;
        if !header.starts_with(MARK.as_bytes()) {
            return Err(Refusal::NoTrace);
        }
        if header.len() >= FIRST_LINE.len() && !header.starts_with(FIRST_LINE) {
            return Err(Refusal::OtherVersion);
        }
        let about = About::from_header(&header).ok_or(Refusal::DamagedHeader)?;
        let blocks = about.blocks();
        let present = source.seek(SeekFrom::End(0))?.div_ceil(BLOCK_BYTES as u64) as usize;
        if present > blocks.end {
            return Err(Refusal::TooLong);
        }
        let ending = Ending::from_header(&header);
        let mut has_damage = ending.is_err();
        let ending = ending.unwrap_or_default();
        let trouble = ending.map_or(Trouble::from_word(word(&header, at::TROUBLE)), |ending| ending.trouble);

        let has_overflowed = word(&header, at::CLAIMS) as usize > blocks.len() && present == blocks.end;

        let owners = read_at(&mut source, at::OWNERS, 4 * present)?;
        let mut unopened = Vec::new();
        for index in (blocks.start..present).filter(|index| wants_owner(word(&owners, 4 * index))) {
            match block::first_time(&read_at(&mut source, index * BLOCK_BYTES, BLOCK_START)?) {
                Ok(time) => unopened.extend(time.map(|time| (time, index))),
                Err(_) => has_damage = true,
            }
        }
        unopened.sort_by(|a, b| b.cmp(a));
        let (open, calls_so_far) = Default::default();
        Ok(Self {
            source,
            about,
            ending,
            trouble,
            has_overflowed,
            events: 0,
            has_damage,
            unopened,
            open,
            calls_so_far,
        })
    }

    /// Whether something that was written could not be read. It is certain only after the last call.
    pub fn is_damaged(&self) -> bool {
        self.has_damage || self.ending.is_some_and(|ending| self.events < ending.events)
    }

    fn queue_next_call(&mut self, index: usize, mut block: BlockReader) {
        match block.next_call() {
            Ok(Some((call, number))) => {
                _ = self.open.insert((call.start, index), (block, call, number).into())
            }
            Ok(None) => {}
            Err(_) => self.has_damage = true,
        }
    }

    /// Opens the blocks that may hold the next call.
    fn open_due_blocks(&mut self) {
        while let Some(&(time, index)) = self.unopened.last()
            && self.open.keys().next().is_none_or(|&(next, _)| time <= next)
            && self.open.len() < MOST_OPEN_BLOCKS
        {
            self.unopened.pop();
            match read_at(&mut self.source, index * BLOCK_BYTES, BLOCK_BYTES) {
                Ok(bytes) => self.queue_next_call(index, BlockReader::new(bytes)),
                Err(_) => self.has_damage = true,
            }
        }
    }
}

impl<R: Read + Seek> Iterator for Trace<R> {
    type Item = Call;

    fn next(&mut self) -> Option<Call> {
        self.open_due_blocks();
        let ((_, index), open) = self.open.pop_first()?;
        let (block, mut call, number) = *open;
        self.queue_next_call(index, block);
        let expected = self.calls_so_far.insert(call.thread.number, number + 1).unwrap_or(0);
        call.gap = number.saturating_sub(expected);
        self.events += 1 + u64::from(call.returned.is_some());
        Some(call)
    }
}
