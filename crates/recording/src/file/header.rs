//! The start of the file: what was traced, how it ended, and the words that the traced processes share.

use super::BLOCK_BYTES;
use super::record::{self, Damage, In};

/// The first line, without its version.
pub const MARK: &str = "cuprobe-trace ";
pub const FIRST_LINE: &[u8; 16] = b"cuprobe-trace 1\n";
pub const LARGEST_MIB: u32 = 16 << 10;

/// Offsets in the file. The words have no checksum, since they change while the program runs.
pub mod at {
    /// Four bytes, not zero once no more calls are to be written.
    pub const CLOSED: usize = 16;
    /// Four bytes: a [`Trouble`](super::Trouble).
    pub const TROUBLE: usize = 20;
    /// Eight bytes that count the tries for a block.
    pub const CLAIMS: usize = 24;
    /// These three are counts of four bytes.
    pub const PROCESSES: usize = 32;
    pub const THREADS: usize = 36;
    pub const KEPT_BLOCKS: usize = 40;
    /// Four bytes. The blocks before this one have their place on the disk.
    pub const READY: usize = 44;
    /// Four bytes that cuprobe changes about every 10 ms. They show a long call without a reading of the clock.
    pub const PULSE: usize = 48;
    pub const ABOUT: usize = 64;
    pub const ENDING: usize = 2048;
    /// Four bytes for each block: the id of the process that writes to it, or 0. [`KEPT`](super::KEPT) may be added.
    pub const OWNERS: usize = 4096;
}

/// The bit of a block's owner which says that it is never to be overwritten.
pub const KEPT: u32 = 1 << 31;

const LONGEST_NAME: usize = 500;

/// What is known before the program starts.
#[derive(Clone, Debug, PartialEq)]
pub struct About {
    pub limit_mib: u32,
    pub adds_waits: bool,
    /// The name of its file. Its arguments are not kept, since they may be secret.
    pub program: String,
    /// The file names of the libraries that the recorder stood in front of.
    pub libraries: String,
}

impl About {
    /// The blocks that hold calls. The header takes those before.
    pub fn blocks(&self) -> std::ops::Range<usize> {
        let all = self.limit_mib as usize * ((1 << 20) / BLOCK_BYTES);
        (at::OWNERS + 4 * all).div_ceil(BLOCK_BYTES)..all
    }

    /// A whole trace with no calls.
    pub fn to_header(&self) -> Vec<u8> {
        let mut header = vec![0; self.blocks().start * BLOCK_BYTES];
        header[..FIRST_LINE.len()].copy_from_slice(FIRST_LINE);
        record::write(&mut header, at::ABOUT, record::ABOUT, |out| {
            out.number(self.limit_mib.into());
            out.number(self.adds_waits.into());
            out.string(self.program.as_bytes(), LONGEST_NAME);
            out.string(self.libraries.as_bytes(), LONGEST_NAME);
        });
        header
    }

    /// `None` if it is damaged.
    pub fn from_header(header: &[u8]) -> Option<Self> {
        let mut content = content_at(header, at::ABOUT, record::ABOUT).ok()??;
        Some(Self {
            limit_mib: content.small_number().ok().filter(|mib| (1..=LARGEST_MIB).contains(mib))?,
            adds_waits: content.number().ok()? != 0,
            program: content.text().ok()?,
            libraries: content.text().ok()?,
        })
    }
}

fn content_at(header: &[u8], offset: usize, tag: u64) -> Result<Option<In<'_>>, Damage> {
    match record::read(header, offset)? {
        Some(record) if record.tag != tag => Err(Damage),
        record => Ok(record.map(|record| record.content)),
    }
}

/// What became of the program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Exited(u32),
    Signalled(u32),
    TimedOut,
    Interrupted,
}

/// Why the recorder gave up before the program ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// With `errno`.
    CannotWrite(u16),
    /// Every block was in use by a thread.
    NoBlock,
    /// The program looked up more calls than can be wrapped.
    NoStub,
}

impl Trouble {
    pub fn to_word(self) -> u32 {
        match self {
            Self::NoBlock => 1,
            Self::NoStub => 2,
            Self::CannotWrite(errno) => 1 << 16 | u32::from(errno),
        }
    }

    pub fn from_word(word: u32) -> Option<Self> {
        match word {
            0 => None,
            1 => Some(Self::NoBlock),
            2 => Some(Self::NoStub),
            _ => Some(Self::CannotWrite(word as u16)),
        }
    }
}

/// What is added once the program has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ending {
    pub fate: Fate,
    pub pid: u32,
    /// On the clock of the calls.
    pub time: u64,
    pub trouble: Option<Trouble>,
    /// How many starts and returns of calls the file held. With fewer, a part of it has been lost since.
    pub events: u64,
}

impl Ending {
    /// The bytes that belong at [`at::ENDING`].
    pub fn to_bytes(&self) -> Vec<u8> {
        let (kind, number) = match self.fate {
            Fate::Exited(code) => (0, code),
            Fate::Signalled(signal) => (1, signal),
            Fate::TimedOut => (2, 0),
            Fate::Interrupted => (3, 0),
        };
        let trouble = self.trouble.map_or(0, Trouble::to_word);
        let mut header = vec![0; at::OWNERS];
        let end = record::write(&mut header, at::ENDING, record::ENDING, |out| {
            for number in [kind, number.into(), self.pid.into(), self.time, trouble.into(), self.events] {
                out.number(number);
            }
        });
        header[at::ENDING..end].into()
    }

    pub(super) fn from_header(header: &[u8]) -> Result<Option<Self>, Damage> {
        let Some(mut content) = content_at(header, at::ENDING, record::ENDING)? else { return Ok(None) };
        let fate = match (content.number()?, content.small_number()?) {
            (0, code) => Fate::Exited(code),
            (1, signal) => Fate::Signalled(signal),
            (2, _) => Fate::TimedOut,
            (3, _) => Fate::Interrupted,
            _ => return Err(Damage),
        };
        Ok(Some(Self {
            fate,
            pid: content.small_number()?,
            time: content.number()?,
            trouble: Trouble::from_word(content.small_number()?),
            events: content.number()?,
        }))
    }
}
