//! The steps of a recording.
//!
//! A call's arguments are a picture of memory, in which marks stand for all that differs from run to run. So making
//! a call again needs no knowledge of it, and a file stays valid when the description changes its names or its roles.

use super::{Data, Span};
use cuda_driver::description;
use std::ops::Range;

/// What a replay puts into an output, and into new host memory.
pub const POISON: u8 = 0xa5;

/// The number of a handle, an allocation, a token or a signal.
pub type Object = u32;

/// A handle, or an address within an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub object: Object,
    pub offset: u64,
}

impl Reference {
    pub fn to(object: Object) -> Reference {
        Reference { object, offset: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Device,
    /// Addresses behind which the program maps memory.
    Reserved,
    /// A variable of a module.
    Variable,
    /// Pinned or managed: the driver gives it, and the host can touch it.
    Shared,
    /// The replay's own, which stands for the program's.
    Pageable,
}

impl Memory {
    pub fn is_on_host(self) -> bool {
        matches!(self, Memory::Shared | Memory::Pageable)
    }
}

/// Each with its offset.
pub type Marks = Vec<(u64, Mark)>;

/// A call's slots, or a structure, list or parameter that they lead to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Piece {
    pub bytes: Vec<u8>,
    pub marks: Marks,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Mark {
    Refers(Reference),
    Points(Piece),
    /// Four bytes: the number of the GPU under test.
    Device,
    /// Private bytes that an earlier call gave, and that hide an address: a tensor map.
    Token(Object),
    /// The address of device code.
    Image(Data),
    /// The address of the name of a file with that content.
    File(Data),
    /// A function that does nothing, or that raises the signal which is its argument of this index.
    Callback(Option<u8>),
    /// The argument for such a function.
    Signal(Object),

    /// From here on, the marks are about what the call writes. This one is a handle.
    Gives(Object),
    Allocates {
        object: Object,
        bytes: u64,
        memory: Memory,
    },
    GivesToken {
        object: Object,
        bytes: u64,
    },
    /// Every healthy driver writes these bytes.
    Answers(Vec<u8>),
    AnswersReference(Reference),
    AnswersDevice,
}

impl Mark {
    /// How many bytes of its piece it stands for. Only its giver knows the size of a token.
    pub fn width(&self) -> u64 {
        match self {
            Mark::Device | Mark::AnswersDevice => 4,
            Mark::GivesToken { bytes, .. } => *bytes,
            Mark::Answers(bytes) => bytes.len() as u64,
            _ => 8,
        }
    }

    pub fn is_an_answer(&self) -> bool {
        matches!(self, Mark::Answers(_) | Mark::AnswersReference(_) | Mark::AnswersDevice)
    }

    /// The object that must exist for it.
    pub fn uses(&self) -> Option<Object> {
        match self {
            Mark::Refers(to) | Mark::AnswersReference(to) => Some(to.object),
            Mark::Token(object) => Some(*object),
            _ => None,
        }
    }

    pub fn gives(&self) -> Option<Object> {
        match self {
            Mark::Gives(object) | Mark::Signal(object) => Some(*object),
            Mark::Allocates { object, .. } | Mark::GivesToken { object, .. } => Some(*object),
            _ => None,
        }
    }
}

impl Piece {
    pub fn of(bytes: Vec<u8>) -> Piece {
        Piece { bytes, marks: Vec::new() }
    }

    /// The piece to which the pointer at this offset leads.
    pub fn child(&self, offset: u64) -> Option<&Piece> {
        self.marks.iter().find_map(|(at, mark)| match mark {
            Mark::Points(child) if *at == offset => Some(child),
            _ => None,
        })
    }

    pub fn child_mut(&mut self, offset: u64) -> Option<&mut Piece> {
        self.marks.iter_mut().find_map(|(at, mark)| match mark {
            Mark::Points(child) if *at == offset => Some(child),
            _ => None,
        })
    }

    /// Its marks, and those of all that it leads to.
    pub fn all_marks(&self) -> Vec<&Mark> {
        let mut all = Vec::new();
        for (_, mark) in &self.marks {
            all.push(mark);
            if let Mark::Points(child) = mark {
                all.extend(child.all_marks());
            }
        }
        all
    }

    pub fn drop_answers(&mut self) {
        self.marks.retain(|(_, mark)| !mark.is_an_answer());
        for (_, mark) in &mut self.marks {
            if let Mark::Points(child) = mark {
                child.drop_answers();
            }
        }
    }
}

/// One form of a call, or its per-thread twin.
#[derive(Clone, Copy)]
pub struct Symbol {
    pub name: &'static str,
    pub form: &'static description::Call,
}

impl Symbol {
    pub fn named(name: &str) -> Option<Symbol> {
        let form = description::find(name).filter(|form| form.opaque.is_none())?;
        let twin = form.per_thread.map(|(twin, _)| twin).filter(|twin| *twin == name);
        Some(Symbol { name: twin.unwrap_or(form.symbol), form })
    }

    pub fn base(self) -> &'static str {
        cuda_driver::abi::base_name(self.name)
    }

    pub fn is_per_thread(self) -> bool {
        self.name != self.form.symbol
    }

    /// The CUDA version that brought it.
    pub fn version(self) -> i32 {
        self.form
            .per_thread
            .filter(|_| self.is_per_thread())
            .map_or(self.form.version, |(_, version)| version)
    }
}

impl PartialEq for Symbol {
    fn eq(&self, other: &Symbol) -> bool {
        self.name == other.name
    }
}

impl std::fmt::Debug for Symbol {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(self.name)
    }
}

/// What the program has asked of `cuGetProcAddress`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Lookup {
    pub version: i32,
    pub flags: u64,
}

impl Lookup {
    /// The flag that asks for a call's per-thread twin.
    pub const PER_THREAD: u64 = 2;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// Counted from 1 over the calls of its file.
    pub number: u64,
    /// Counted from 0.
    pub thread: u32,
    pub symbol: Symbol,
    /// `None` if the program called the exported symbol.
    pub lookup: Option<Lookup>,
    pub arguments: Piece,
    /// `None` if any result will do.
    pub code: Option<i32>,
    /// What its work changed in the device's memory, when the recording was proven.
    pub effects: Vec<Effect>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Effect {
    pub span: Span,
    /// `None` if it differs between healthy runs. A file holds only its digests.
    pub data: Option<Data>,
}

/// What work has put into host memory. It stands where the host first knows that the work is done.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    /// The number of the call that queued the work.
    pub call: u64,
    pub at: Reference,
    pub data: Data,
    /// The parts that nothing had written, or that are written again before the host can look. They are in order.
    pub left_out: Vec<Range<u64>>,
}

impl Check {
    pub fn span(&self) -> Span {
        Span::at(self.at, self.data.bytes)
    }

    /// The ranges count from its start.
    pub fn leave_out(&mut self, ranges: impl IntoIterator<Item = Range<u64>>) {
        let all = self.left_out.drain(..).chain(ranges);
        let spans = all.map(|range| Span { object: 0, start: range.start, end: range.end }).collect();
        self.left_out = Span::joined(spans, 0).into_iter().map(|span| span.start..span.end).collect();
    }

    pub fn checked_bytes(&self) -> u64 {
        self.data.bytes.saturating_sub(self.left_out.iter().map(|range| range.end - range.start).sum())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Call(Call),
    /// Pageable memory, which starts `lead` bytes into a page.
    Allocate {
        object: Object,
        bytes: u64,
        lead: u64,
    },
    /// The host writes into memory that the GPU will read. The marks are addresses and tokens.
    Write {
        at: Reference,
        data: Data,
        marks: Marks,
    },
    Check(Check),
    /// The program's callback had run by now, so the program may have relied on that.
    Await {
        signal: Object,
    },
    /// Nothing refers to it any more. This is no call.
    Release {
        object: Object,
    },
}

impl Step {
    pub fn call(&self) -> Option<&Call> {
        if let Step::Call(call) = self { Some(call) } else { None }
    }

    pub fn marks(&self) -> Vec<&Mark> {
        match self {
            Step::Call(call) => call.arguments.all_marks(),
            Step::Write { marks, .. } => marks.iter().map(|(_, mark)| mark).collect(),
            _ => Vec::new(),
        }
    }

    /// The objects that must exist for it.
    pub fn uses(&self) -> Vec<Object> {
        let own = match self {
            Step::Write { at, .. } | Step::Check(Check { at, .. }) => Some(at.object),
            Step::Await { signal: object } | Step::Release { object } => Some(*object),
            _ => None,
        };
        own.into_iter().chain(self.marks().into_iter().filter_map(Mark::uses)).collect()
    }

    pub fn gives(&self) -> Vec<Object> {
        match self {
            Step::Allocate { object, .. } => vec![*object],
            _ => self.marks().into_iter().filter_map(Mark::gives).collect(),
        }
    }

    /// The data without which it cannot be carried out.
    pub fn needed_data(&self) -> Vec<&Data> {
        let mut needed = Vec::new();
        if let Step::Write { data, .. } = self {
            needed.push(data);
        }
        for mark in self.marks() {
            if let Mark::Image(data) | Mark::File(data) = mark {
                needed.push(data);
            }
        }
        needed
    }
}
