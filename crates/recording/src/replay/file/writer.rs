//! Writing a recording from its start to its end, with each chunk of data once.

use super::{ABOUT, About, DATA, FIRST_LINE, Head, LONGEST_RECORD, Out, Reader, STEPS};
use crate::replay::{CHUNK_BYTES, Data, Step, digest};
use probe_core::packing::pack;
use std::collections::HashSet;
use std::io::{self, Read, Seek, Write};

const BLOCK_BYTES: usize = 256 << 10;

pub struct Writer<W> {
    out: W,
    packs: bool,
    steps: Out,
    stored: HashSet<u64>,
    chain: u64,
    /// Written so far.
    pub bytes: u64,
}

impl<W: Write> Writer<W> {
    /// Packing makes device code a few times smaller, and takes time.
    pub fn new(mut out: W, packs: bool) -> io::Result<Writer<W>> {
        out.write_all(FIRST_LINE)?;
        let bytes = FIRST_LINE.len() as u64;
        Ok(Writer { out, packs, steps: Out::default(), stored: HashSet::new(), chain: 0, bytes })
    }

    fn put_stored(&mut self, head: Head, stored: &[u8]) -> io::Result<()> {
        let record = [&head.to_bytes(), stored].concat();
        self.chain = head.chained_to(self.chain);
        self.bytes += record.len() as u64;
        self.out.write_all(&record)
    }

    fn put(&mut self, kind: u8, plain: &[u8], digest: u64) -> io::Result<()> {
        const WORTH_PACKING: usize = 256;
        if plain.len() > LONGEST_RECORD {
            return Err(io::Error::other("one call, or the addresses in one upload, take more than 64 MiB"));
        }
        let packed = (self.packs && plain.len() >= WORTH_PACKING).then(|| pack(plain));
        let packed = packed.filter(|packed| packed.len() < plain.len());
        let stored = packed.as_deref().unwrap_or(plain);
        let (stored_bytes, plain_bytes) = (stored.len() as u32, plain.len() as u32);
        self.put_stored(Head { kind, is_packed: packed.is_some(), stored_bytes, plain_bytes, digest }, stored)
    }

    pub fn add(&mut self, bytes: &[u8]) -> io::Result<Data> {
        let data = Data::of(bytes);
        for (chunk, &digest) in bytes.chunks(CHUNK_BYTES).zip(&data.digests) {
            if self.stored.insert(digest) {
                self.put(DATA, chunk, digest)?;
            }
        }
        Ok(data)
    }

    /// The data that the step needs must have been added.
    pub fn step(&mut self, step: &Step) -> io::Result<()> {
        self.steps.step(step);
        if self.steps.0.len() >= BLOCK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Writes the step with as much of its data as `from` has.
    pub fn copy(&mut self, step: &Step, from: &mut Reader<impl Read + Seek>) -> io::Result<()> {
        let mut all = step.needed_data();
        if let Step::Check(check) = step {
            all.push(&check.data);
        }
        for digest in all.into_iter().flat_map(|data| &data.digests) {
            if !self.stored.contains(digest)
                && let Some((head, stored)) = from.stored_chunk(*digest)?
            {
                self.stored.insert(*digest);
                if head.is_packed {
                    self.put_stored(head, &stored)?
                } else {
                    self.put(DATA, &stored, *digest)?
                }
            }
        }
        self.step(step)
    }

    /// Writes the steps that are held back.
    pub fn flush(&mut self) -> io::Result<()> {
        let steps = std::mem::take(&mut self.steps).0;
        if steps.is_empty() { Ok(()) } else { self.put(STEPS, &steps, digest(&steps)) }
    }

    pub fn finish(mut self, about: &About) -> io::Result<W> {
        self.flush()?;
        let mut out = Out::default();
        out.numbers(&[self.chain]);
        out.about(about);
        self.put(ABOUT, &out.0, digest(&out.0))?;
        self.out.flush()?;
        Ok(self.out)
    }
}
