//! Steps as bytes. Each starts with its tag, and all else is numbers of seven bits a byte and counted lists.

use super::{About, Gpu, Standing};
use crate::replay::{
    CHUNK_BYTES, Call, Check, Data, Effect, Lookup, Mark, Marks, Memory, Piece, Reference, Span, Step, Symbol,
};
use probe_core::packing::{put_number, take_number};
use std::ops::Range;

/// Their places are their numbers.
const MEMORIES: [Memory; 4] = [Memory::Device, Memory::Reserved, Memory::Variable, Memory::Shared];
const STANDINGS: [Standing; 3] = [Standing::Draft, Standing::Proven, Standing::Shrunk];
const DEEPEST_PIECE: u32 = 8;

#[derive(Default)]
pub struct Out(pub Vec<u8>);

impl Out {
    pub fn numbers(&mut self, numbers: &[u64]) {
        for &number in numbers {
            put_number(&mut self.0, number);
        }
    }

    pub fn list<T>(&mut self, items: &[T], put: impl Fn(&mut Out, &T)) {
        self.numbers(&[items.len() as u64]);
        for item in items {
            put(self, item);
        }
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.numbers(&[bytes.len() as u64]);
        self.0.extend(bytes);
    }

    fn reference(&mut self, tag: u64, reference: Reference) {
        self.numbers(&[tag, reference.object.into(), reference.offset]);
    }

    fn data(&mut self, data: &Data) {
        self.numbers(&[data.bytes]);
        self.0.extend(data.digests.iter().flat_map(|digest| digest.to_le_bytes()));
    }

    pub fn ranges(&mut self, ranges: &[Range<u64>]) {
        self.list(ranges, |out, range| out.numbers(&[range.start, range.end]));
    }

    pub fn effects(&mut self, effects: &[Effect]) {
        self.list(effects, |out, Effect { span, data }| {
            out.numbers(&[span.object.into(), span.start, data.is_some().into()]);
            match data {
                Some(data) => out.data(data),
                None => out.numbers(&[span.bytes()]),
            }
        });
    }

    fn marks(&mut self, marks: &Marks) {
        self.list(marks, |out, (offset, mark)| {
            out.numbers(&[*offset]);
            out.mark(mark);
        });
    }

    fn piece(&mut self, piece: &Piece) {
        self.bytes(&piece.bytes);
        self.marks(&piece.marks);
    }

    fn mark(&mut self, mark: &Mark) {
        match *mark {
            Mark::Refers(to) => self.reference(0, to),
            Mark::Points(ref child) => {
                self.numbers(&[1]);
                self.piece(child);
            }
            Mark::Device => self.numbers(&[2]),
            Mark::Token(object) => self.numbers(&[3, object.into()]),
            Mark::Image(ref data) | Mark::File(ref data) => {
                self.numbers(&[if matches!(mark, Mark::Image(_)) { 4 } else { 5 }]);
                self.data(data);
            }
            Mark::Callback(index) => self.numbers(&[6, index.map_or(0, |index| u64::from(index) + 1)]),
            Mark::Signal(object) => self.numbers(&[7, object.into()]),
            Mark::Gives(object) => self.numbers(&[8, object.into()]),
            Mark::Allocates { object, bytes, memory } => {
                let kind = MEMORIES.iter().take_while(|other| **other != memory).count();
                self.numbers(&[9, object.into(), bytes, kind as u64]);
            }
            Mark::GivesToken { object, bytes } => self.numbers(&[10, object.into(), bytes]),
            Mark::Answers(ref bytes) => {
                self.numbers(&[11]);
                self.bytes(bytes);
            }
            Mark::AnswersReference(to) => self.reference(12, to),
            Mark::AnswersDevice => self.numbers(&[13]),
        }
    }

    pub fn step(&mut self, step: &Step) {
        match step {
            Step::Call(call) => {
                let Lookup { version, flags } = call.lookup.unwrap_or(Lookup { version: 0, flags: 0 });
                let code = call.code.map_or(0, |code| u64::from(code as u32) + 1);
                self.numbers(&[0, call.thread.into(), version as u64, flags, code]);
                self.bytes(call.symbol.name.as_bytes());
                self.piece(&call.arguments);
                self.effects(&call.effects);
            }
            Step::Allocate { object, bytes, lead } => self.numbers(&[1, (*object).into(), *bytes, *lead]),
            Step::Write { at, data, marks } => {
                self.reference(2, *at);
                self.data(data);
                self.marks(marks);
            }
            Step::Check(Check { call, at, data, left_out }) => {
                self.reference(3, *at);
                self.data(data);
                self.numbers(&[*call]);
                self.ranges(left_out);
            }
            Step::Await { signal } => self.numbers(&[4, (*signal).into()]),
            Step::Release { object } => self.numbers(&[5, (*object).into()]),
        }
    }

    pub(super) fn about(&mut self, About { program, gpu, standing }: &About) {
        let standing = STANDINGS.iter().take_while(|other| *other != standing).count();
        self.numbers(&[standing as u64, gpu.architecture, gpu.multiprocessors, gpu.cuda_version as u64]);
        self.bytes(gpu.name.as_bytes());
        self.bytes(program.as_bytes());
    }
}

/// What is left to read. Each method gives `None` for what makes no sense.
pub struct In<'a>(pub &'a [u8]);

impl In<'_> {
    pub fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        take_number(&mut self.0)?.try_into().ok()
    }

    /// `take` must use up a byte at least.
    pub fn list<T>(&mut self, take: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number::<u64>()?).map(|_| take(self)).collect()
    }

    fn bytes(&mut self) -> Option<&[u8]> {
        let length: usize = self.number()?;
        self.0.split_off(..length)
    }

    fn text(&mut self) -> Option<&str> {
        std::str::from_utf8(self.bytes()?).ok()
    }

    fn reference(&mut self) -> Option<Reference> {
        Some(Reference { object: self.number()?, offset: self.number()? })
    }

    fn data(&mut self) -> Option<Data> {
        let bytes: u64 = self.number()?;
        let digests = self.0.split_off(..8 * bytes.div_ceil(CHUNK_BYTES as u64) as usize)?;
        Some(Data { bytes, digests: digests.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect() })
    }

    pub fn ranges(&mut self) -> Option<Vec<Range<u64>>> {
        self.list(|input| Some(input.number()?..input.number()?))
    }

    pub fn effects(&mut self) -> Option<Vec<Effect>> {
        self.list(|input| {
            let at = input.reference()?;
            let data = if input.number::<u8>()? == 0 { None } else { Some(input.data()?) };
            let bytes = data.as_ref().map(|data| data.bytes).or_else(|| input.number())?;
            Some(Effect { span: Span::at(at, bytes), data })
        })
    }

    fn marks(&mut self, depth: u32) -> Option<Marks> {
        self.list(|input| Some((input.number()?, input.mark(depth)?)))
    }

    fn piece(&mut self, depth: u32) -> Option<Piece> {
        Some(Piece { bytes: self.bytes()?.into(), marks: self.marks(depth)? })
    }

    fn mark(&mut self, depth: u32) -> Option<Mark> {
        Some(match self.number::<u8>()? {
            0 => Mark::Refers(self.reference()?),
            1 if depth < DEEPEST_PIECE => Mark::Points(self.piece(depth + 1)?),
            2 => Mark::Device,
            3 => Mark::Token(self.number()?),
            4 => Mark::Image(self.data()?),
            5 => Mark::File(self.data()?),
            6 => Mark::Callback(self.number::<u8>()?.checked_sub(1)),
            7 => Mark::Signal(self.number()?),
            8 => Mark::Gives(self.number()?),
            9 => Mark::Allocates {
                object: self.number()?,
                bytes: self.number()?,
                memory: *MEMORIES.get(self.number::<usize>()?)?,
            },
            10 => Mark::GivesToken { object: self.number()?, bytes: self.number()? },
            11 => Mark::Answers(self.bytes()?.into()),
            12 => Mark::AnswersReference(self.reference()?),
            13 => Mark::AnswersDevice,
            _ => return None,
        })
    }

    /// A call has the number 0.
    pub fn step(&mut self) -> Option<Step> {
        Some(match self.number::<u8>()? {
            0 => Step::Call(Call {
                number: 0,
                thread: self.number()?,
                lookup: Some(Lookup { version: self.number()?, flags: self.number()? })
                    .filter(|lookup| lookup.version > 0),
                code: self.number::<u64>()?.checked_sub(1).map(|code| code as i32),
                symbol: Symbol::named(self.text()?)?,
                arguments: self.piece(0)?,
                effects: self.effects()?,
            }),
            1 => Step::Allocate { object: self.number()?, bytes: self.number()?, lead: self.number()? },
            2 => Step::Write { at: self.reference()?, data: self.data()?, marks: self.marks(0)? },
            3 => Step::Check(Check {
                at: self.reference()?,
                data: self.data()?,
                call: self.number()?,
                left_out: self.ranges()?,
            }),
            4 => Step::Await { signal: self.number()? },
            5 => Step::Release { object: self.number()? },
            _ => return None,
        })
    }

    pub(super) fn about(&mut self) -> Option<About> {
        let standing = *STANDINGS.get(self.number::<usize>()?)?;
        let gpu = Gpu {
            architecture: self.number()?,
            multiprocessors: self.number()?,
            cuda_version: self.number()?,
            name: self.text()?.into(),
        };
        Some(About { program: self.text()?.into(), gpu, standing })
    }
}
