//! Reading a recording. All of it is checked first; then its steps are read one at a time, so that its length
//! costs no memory.

use super::{ABOUT, About, DATA, FIRST_LINE, HEAD_BYTES, Head, In, MARK, STEPS};
use crate::replay::{CHUNK_BYTES, Call, Data, Lookup, Object, Objects, Step, digest};
use cuda_driver::description::Work;
use probe_core::packing::unpack;
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

/// A replay starts a thread for each.
pub const MOST_THREADS: u32 = 1000;

#[derive(Debug)]
pub enum Refusal {
    NotARecording,
    Newer,
    Cut,
    Damaged,
    Unreadable(io::Error),
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Refusal::NotARecording => "is not a recording; `cuprobe record` makes one",
            Refusal::Newer => "was recorded by a newer cuprobe; use the trace_replay of that release",
            Refusal::Cut => "is cut short; copy it again",
            Refusal::Damaged => "is damaged; copy it again",
            Refusal::Unreadable(error) => return error.fmt(out),
        })
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Refusal {
        if error.kind() == io::ErrorKind::UnexpectedEof { Refusal::Cut } else { Refusal::Unreadable(error) }
    }
}

impl From<Refusal> for io::Error {
    fn from(refusal: Refusal) -> io::Error {
        io::Error::other(format!("the recording {refusal}"))
    }
}

/// A record, and the offset of its content.
type Place = (Head, u64);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub calls: u64,
    pub launches: u64,
    pub threads: u32,
    pub checks: u64,
    pub checked_bytes: u64,
    /// The calls whose work has changed the device's memory, and those of them whose effect is known.
    pub calls_with_effects: u64,
    pub calls_with_references: u64,
    /// Or of the last check, if that comes later. Steps count from 0.
    pub place_of_last_work: u64,
    pub last_object: Object,
}

impl Totals {
    fn add(&mut self, place: u64, step: &Step) {
        match step {
            Step::Call(call) => {
                self.calls += 1;
                self.launches += u64::from(matches!(call.symbol.form.work, Some(Work::Launch | Work::Graph)));
                self.threads = self.threads.max(call.thread + 1);
                self.calls_with_effects += u64::from(!call.effects.is_empty());
                self.calls_with_references +=
                    u64::from(call.effects.iter().any(|effect| effect.data.is_some()));
            }
            Step::Check(check) => {
                self.checks += 1;
                self.checked_bytes = self.checked_bytes.saturating_add(check.checked_bytes());
            }
            _ => {}
        }
        if matches!(step, Step::Check(_)) || step.call().is_some_and(Call::changes_memory) {
            self.place_of_last_work = place;
        }
        self.last_object = step.gives().into_iter().fold(self.last_object, Object::max);
    }
}

/// What is known of a file that has been checked.
#[derive(Default)]
pub struct Index {
    pub about: About,
    pub totals: Totals,
    /// The entry points that its calls need.
    pub symbols: BTreeSet<(&'static str, Option<Lookup>)>,
    chunks: HashMap<u64, Place>,
    blocks: Vec<Place>,
}

fn read_stored(file: &mut (impl Read + Seek), (head, offset): Place) -> io::Result<Vec<u8>> {
    let mut stored = vec![0; head.stored_bytes as usize];
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(&mut stored).map(|()| stored)
}

fn read_plain(file: &mut (impl Read + Seek), place @ (head, _): Place) -> Result<Vec<u8>, Refusal> {
    let stored = read_stored(file, place)?;
    let plain = if head.is_packed { unpack(&stored, head.plain_bytes as usize) } else { Some(stored) };
    plain
        .filter(|plain| plain.len() == head.plain_bytes as usize && digest(plain) == head.digest)
        .ok_or(Refusal::Damaged)
}

impl Index {
    /// Reads the whole file.
    pub fn of(file: &mut (impl Read + Seek)) -> Result<Arc<Index>, Refusal> {
        let mut index = Index::default();
        index.read_records(file)?;
        index.read_steps(file)
    }

    /// For the recorder's own file, which ends wherever its program did.
    pub fn of_capture(file: &mut (impl Read + Seek)) -> Result<Arc<Index>, Refusal> {
        let mut index = Index::default();
        match index.read_records(file) {
            Ok(()) | Err(Refusal::Cut) => index.read_steps(file),
            Err(refusal) => Err(refusal),
        }
    }

    fn read_records(&mut self, file: &mut (impl Read + Seek)) -> Result<(), Refusal> {
        let length = file.seek(SeekFrom::End(0))?;
        let mut line = Vec::new();
        file.rewind()?;
        file.by_ref().take(FIRST_LINE.len() as u64).read_to_end(&mut line)?;
        match line.strip_prefix(MARK.as_bytes()) {
            _ if line == FIRST_LINE => {}
            _ if !line.is_empty() && FIRST_LINE.starts_with(&line) => return Err(Refusal::Cut),
            Some([b'2'..=b'9', ..] | [b'1', b'0'..=b'9']) => return Err(Refusal::Newer),
            Some(_) => return Err(Refusal::Damaged),
            None => return Err(Refusal::NotARecording),
        }
        let mut chain = 0;
        loop {
            let mut head = [0; HEAD_BYTES];
            file.read_exact(&mut head)?;
            let head = Head::from_bytes(&head).ok_or(Refusal::Damaged)?;
            let place = (head, file.stream_position()?);
            let content = read_plain(file, place)?;
            match head.kind {
                DATA => _ = self.chunks.insert(head.digest, place),
                STEPS => self.blocks.push(place),
                ABOUT => {
                    let mut content = In(&content);
                    let is_whole = content.number() == Some(chain) && file.stream_position()? == length;
                    self.about = content.about().filter(|_| is_whole).ok_or(Refusal::Damaged)?;
                    return Ok(());
                }
                _ => return Err(Refusal::Damaged),
            }
            chain = head.chained_to(chain);
        }
    }

    fn read_steps(self, file: &mut (impl Read + Seek)) -> Result<Arc<Index>, Refusal> {
        let mut index = Arc::new(self);
        let mut reader = Reader::new(index.clone(), file);
        let mut objects = Objects::default();
        let mut totals = Totals::default();
        let mut symbols = BTreeSet::new();
        for place in 0.. {
            let Some(step) = reader.next_step()? else { break };
            let is_sound = match &step {
                Step::Call(call) => call.thread < MOST_THREADS,
                Step::Check(check) => {
                    (1..=totals.calls).contains(&check.call)
                        && (check.left_out.is_empty() || index.has(&check.data))
                }
                _ => true,
            };
            if !is_sound || !objects.fit(&step) || !step.needed_data().into_iter().all(|data| index.has(data))
            {
                return Err(Refusal::Damaged);
            }
            totals.add(place, &step);
            symbols.extend(step.call().map(|call| (call.symbol.name, call.lookup)));
            objects.apply(&step);
        }
        drop(reader);
        let only = Arc::get_mut(&mut index).expect("its reader is gone");
        (only.totals, only.symbols) = (totals, symbols);
        Ok(index)
    }

    /// Whether the file holds these bytes, and not just their digests.
    pub fn has(&self, data: &Data) -> bool {
        data.digests.iter().enumerate().all(|(index, digest)| {
            let bytes = (data.bytes - (index * CHUNK_BYTES) as u64).min(CHUNK_BYTES as u64);
            self.chunks.get(digest).is_some_and(|(head, _)| u64::from(head.plain_bytes) == bytes)
        })
    }
}

pub struct Reader<F> {
    pub index: Arc<Index>,
    file: F,
    blocks_read: usize,
    block: Vec<u8>,
    offset: usize,
    calls: u64,
}

impl<F: Read + Seek> Reader<F> {
    pub fn new(index: Arc<Index>, file: F) -> Reader<F> {
        Reader { index, file, blocks_read: 0, block: Vec::new(), offset: 0, calls: 0 }
    }

    pub fn next_step(&mut self) -> Result<Option<Step>, Refusal> {
        while self.offset == self.block.len() {
            let Some(&place) = self.index.blocks.get(self.blocks_read) else { return Ok(None) };
            self.block = read_plain(&mut self.file, place)?;
            self.blocks_read += 1;
            self.offset = 0;
        }
        let mut rest = In(&self.block[self.offset..]);
        // Its digest is right, so it is as it was written.
        let mut step = rest.step().ok_or(Refusal::Newer)?;
        self.offset = self.block.len() - rest.0.len();
        if let Step::Call(call) = &mut step {
            self.calls += 1;
            call.number = self.calls;
        }
        Ok(Some(step))
    }

    pub fn chunk(&mut self, digest: u64) -> Result<Vec<u8>, Refusal> {
        read_plain(&mut self.file, *self.index.chunks.get(&digest).ok_or(Refusal::Damaged)?)
    }

    pub fn bytes(&mut self, data: &Data) -> Result<Vec<u8>, Refusal> {
        let mut bytes = Vec::new();
        for &digest in &data.digests {
            bytes.extend(self.chunk(digest)?);
        }
        Ok(bytes)
    }

    pub(super) fn stored_chunk(&mut self, digest: u64) -> io::Result<Option<(Head, Vec<u8>)>> {
        let Some(&place) = self.index.chunks.get(&digest) else { return Ok(None) };
        Ok(Some((place.0, read_stored(&mut self.file, place)?)))
    }
}
