//! The format `cuprobe-recording` 1. Every later release must read it.
//!
//! The first line is `cuprobe-recording 1`. Records of at most 64 MiB follow, each after a head of 18 bytes: its
//! kind, whether it is packed, its stored and its plain length, and a digest of its content. Numbers are
//! little-endian, and LEB128 within the content. The digests guard against accidents, and not against forgery.
//!
//! - Kind 1 is data: up to 1 MiB of an upload, a download or code. Steps name it by its digest.
//! - Kind 2 is steps: calls, the host's writes, and checks, from up to 1,000 threads. A call's arguments are a
//!   picture of their memory, with a mark for each handle and address, so a change to the description does not
//!   touch it.
//! - Kind 3 comes last. It has a digest of all heads before it, the GPU, the program's name without its
//!   arguments, and whether the file is proven or shrunk.

mod encoding;
mod reader;
mod writer;

pub use encoding::{In, Out};
pub use reader::{Index, MOST_THREADS, Reader, Refusal, Totals};
pub use writer::Writer;

/// The first line, without its version.
pub const MARK: &str = "cuprobe-recording ";
const FIRST_LINE: &[u8] = b"cuprobe-recording 1\n";

/// The kinds of record.
const DATA: u8 = 1;
const STEPS: u8 = 2;
const ABOUT: u8 = 3;

const HEAD_BYTES: usize = 18;
const LONGEST_RECORD: usize = 64 << 20;

/// What precedes the content of a record.
#[derive(Clone, Copy)]
struct Head {
    kind: u8,
    is_packed: bool,
    stored_bytes: u32,
    plain_bytes: u32,
    /// Of the plain content.
    digest: u64,
}

impl Head {
    fn to_bytes(self) -> Vec<u8> {
        let (stored, plain) = (self.stored_bytes.to_le_bytes(), self.plain_bytes.to_le_bytes());
        [&[self.kind, self.is_packed.into()][..], &stored, &plain, &self.digest.to_le_bytes()].concat()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Head> {
        let word = |offset: usize| bytes.get(offset..)?.first_chunk().copied().map(u32::from_le_bytes);
        let head = Head {
            kind: *bytes.first()?,
            is_packed: *bytes.get(1)? == 1,
            stored_bytes: word(2)?,
            plain_bytes: word(6)?,
            digest: u64::from_le_bytes(*bytes.last_chunk()?),
        };
        (head.to_bytes() == bytes && head.stored_bytes.max(head.plain_bytes) as usize <= LONGEST_RECORD)
            .then_some(head)
    }

    /// Adds it to the digest of all heads before it, which shows a record that is lost or moved.
    fn chained_to(self, earlier: u64) -> u64 {
        super::digest(&[&earlier.to_le_bytes()[..], &self.to_bytes()].concat())
    }
}

/// The GPU on which a program was recorded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gpu {
    pub name: String,
    /// As in 90 for compute capability 9.0.
    pub architecture: u64,
    pub multiprocessors: u64,
    /// Of its driver.
    pub cuda_version: i32,
}

/// How far a recording can be believed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Standing {
    /// No replay has confirmed it, so it must not be used to judge a driver.
    #[default]
    Draft,
    Proven,
    /// It was cut out of a proven one on a faulty machine.
    Shrunk,
}

/// The last record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct About {
    /// The name of its file. Its arguments are not kept, since they may be secret.
    pub program: String,
    pub gpu: Gpu,
    pub standing: Standing,
}
