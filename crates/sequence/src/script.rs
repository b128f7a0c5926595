//! What a script is made of.

use std::fmt;
use std::time::Duration;

pub type Name = String;

/// The legacy default stream.
pub const NULL_STREAM: &str = "null";
/// The calling thread's own default stream.
pub const PER_THREAD_STREAM: &str = "per-thread";

/// One step for each line of the text, so step `i` is line `i + 1`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Script {
    pub steps: Vec<Step>,
}

/// Why a script cannot be run.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub line: usize,
    pub message: String,
    /// For a race: the line whose work may not be done yet.
    pub races_with: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// An empty line, or a comment.
    Blank,
    Buffer {
        name: Name,
        memory: Memory,
        bytes: usize,
    },
    Stream {
        name: Name,
        is_blocking: bool,
    },
    Event(Name),
    /// Checks a buffer, then frees it.
    Free(Name),
    /// Destroys a stream, an event or a graph.
    Destroy(Name),
    Work(Work),
    Record {
        event: Name,
        stream: Name,
    },
    Wait {
        event: Name,
        stream: Name,
    },
    Replay {
        graph: Name,
        stream: Name,
    },
    SyncContext,
    /// Waits for a stream or an event.
    Sync(Name),
    /// Asks a stream or an event until it says done.
    Query(Name),
    Reload,
    Sleep(Duration),
    Open(Block),
    Close,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    Repeat(usize),
    Capture {
        graph: Name,
        stream: Name,
    },
    /// Runs in a new thread, while this one waits.
    Thread,
    /// What is made in it is checked and released at its end.
    Scope,
    /// A scope in a new context.
    Context,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Device,
    Pageable,
    Pinned,
    Mapped,
    Registered,
    RegisteredMapped,
    Managed,
}

/// A step that reads or writes memory, or takes time in a stream.
#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    pub op: Op,
    pub from: Option<Place>,
    pub to: Option<Place>,
    /// `None` means up to the end of whichever buffer ends first.
    pub bytes: Option<usize>,
    /// For a copy or a memset, `None` is the blocking call and `Some` the async one. For a kernel or a
    /// callback, `None` is the null stream.
    pub stream: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// The host writes fresh data.
    Write,
    /// The host reads, and compares.
    Read,
    Upload,
    Download,
    Copy,
    /// `cuMemcpy`, which works out the direction.
    Memcpy,
    Memset {
        width: usize,
    },
    /// The kernel `mix`; or, with nothing to read from, `bump`.
    Launch(Option<Shape>),
    /// A host function that sleeps, then computes what a launch would.
    Callback {
        sleep: Duration,
    },
    Delay(Duration),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub buffer: Name,
    pub offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
}

impl Memory {
    pub const ALL: [Memory; 7] = {
        use Memory::*;
        [Device, Pageable, Pinned, Mapped, Registered, RegisteredMapped, Managed]
    };

    /// The step that declares it.
    pub fn word(self) -> &'static str {
        match self {
            Memory::Device => "device",
            Memory::Pageable => "pageable",
            Memory::Pinned => "pinned",
            Memory::Mapped => "mapped",
            Memory::Registered => "registered",
            Memory::RegisteredMapped => "registered-mapped",
            Memory::Managed => "managed",
        }
    }

    /// Whether it is the host's side in a copy.
    pub fn is_host(self) -> bool {
        !matches!(self, Memory::Device | Memory::Managed)
    }

    pub fn is_mapped(self) -> bool {
        matches!(self, Memory::Mapped | Memory::RegisteredMapped)
    }

    pub fn has_device_address(self) -> bool {
        !self.is_host() || self.is_mapped()
    }

    /// Under unified addressing, a kernel reaches plain pinned memory by the host's own address.
    pub fn is_reached_by_kernels(self) -> bool {
        self.has_device_address() || self == Memory::Pinned
    }
}

impl Op {
    /// Whether it has a blocking call and an async one.
    pub fn is_copy_or_memset(self) -> bool {
        matches!(self, Op::Upload | Op::Download | Op::Copy | Op::Memcpy | Op::Memset { .. })
    }

    pub fn is_kernel(self) -> bool {
        matches!(self, Op::Launch(_) | Op::Delay(_))
    }

    pub fn is_by_the_host(self) -> bool {
        matches!(self, Op::Read | Op::Write)
    }

    pub fn can_read(self, memory: Memory) -> bool {
        match self {
            Op::Write | Op::Memset { .. } | Op::Delay(_) => false,
            Op::Read => memory != Memory::Device,
            Op::Upload | Op::Callback { .. } => memory.is_host(),
            Op::Download => !memory.is_host(),
            Op::Copy => memory.has_device_address(),
            Op::Launch(_) => memory.is_reached_by_kernels(),
            Op::Memcpy => true,
        }
    }

    pub fn can_write(self, memory: Memory) -> bool {
        match self {
            Op::Read | Op::Delay(_) => false,
            Op::Write => memory != Memory::Device,
            Op::Download | Op::Callback { .. } => memory.is_host(),
            Op::Upload => !memory.is_host(),
            Op::Copy | Op::Memset { .. } => memory.has_device_address(),
            Op::Launch(_) => memory.is_reached_by_kernels(),
            Op::Memcpy => true,
        }
    }
}

impl Work {
    pub fn delay(time: Duration, stream: &str) -> Work {
        Work { op: Op::Delay(time), from: None, to: None, bytes: None, stream: None }.in_stream(stream)
    }

    /// The same work in that stream.
    pub fn in_stream(self, stream: &str) -> Work {
        let is_named = stream != NULL_STREAM || self.op.is_copy_or_memset();
        Work { stream: is_named.then(|| stream.into()), ..self }
    }

    pub fn stream_name(&self) -> &str {
        self.stream.as_deref().unwrap_or(NULL_STREAM)
    }

    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.from.iter().chain(&self.to)
    }

    /// How many bytes it handles, given each buffer's size.
    pub fn size(&self, size_of: &dyn Fn(&str) -> usize) -> usize {
        let rest = |place: &Place| size_of(&place.buffer).saturating_sub(place.offset);
        self.bytes.or_else(|| self.places().map(rest).min()).unwrap_or(0)
    }
}

impl Place {
    pub fn start_of(buffer: &str) -> Place {
        Place { buffer: buffer.into(), offset: 0 }
    }
}

impl Shape {
    /// For a launch that names no shape.
    pub fn covering(bytes: usize) -> Shape {
        Shape { grid: [bytes.div_ceil(256).min(4096) as u32, 1, 1], block: [256, 1, 1] }
    }

    pub fn threads_in_a_block(self) -> u64 {
        let [x, y, z] = self.block.map(u64::from);
        x.saturating_mul(y).saturating_mul(z)
    }

    pub fn threads(self) -> u64 {
        let [x, y, z] = self.grid.map(u64::from);
        self.threads_in_a_block().saturating_mul(x).saturating_mul(y).saturating_mul(z)
    }
}

impl Step {
    /// Whether it only makes a buffer, a stream or an event.
    pub fn is_declaration(&self) -> bool {
        matches!(self, Step::Buffer { .. } | Step::Stream { .. } | Step::Event(_))
    }

    pub fn declared_name(&self) -> Option<&Name> {
        match self {
            Step::Buffer { name, .. } | Step::Stream { name, .. } | Step::Event(name) => Some(name),
            Step::Open(Block::Capture { graph, .. }) => Some(graph),
            _ => None,
        }
    }
}

impl Script {
    /// Not counting empty lines and closing braces.
    pub fn step_count(&self) -> usize {
        self.steps.iter().filter(|step| !matches!(step, Step::Blank | Step::Close)).count()
    }

    /// The bytes of the buffer of that name, or 0.
    pub fn size_of(&self, buffer: &str) -> usize {
        let size = |step: &Step| match step {
            Step::Buffer { name, bytes, .. } if name == buffer => Some(*bytes),
            _ => None,
        };
        self.steps.iter().find_map(size).unwrap_or(0)
    }

    pub fn has_delay(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Work(Work { op: Op::Delay(_), .. })))
    }

    /// The index of the brace that closes the block which opens at `open`.
    pub fn end_of_block(&self, open: usize) -> Option<usize> {
        let mut depth = 0;
        for (index, step) in self.steps.iter().enumerate().skip(open) {
            match step {
                Step::Open(_) => depth += 1,
                Step::Close if depth == 1 => return Some(index),
                Step::Close => depth -= 1,
                _ => {}
            }
        }
        None
    }
}

impl Refusal {
    pub(crate) fn new(line: usize, message: impl Into<String>) -> Refusal {
        Refusal { line, message: message.into(), races_with: None }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "line {}: {}", self.line, self.message)
    }
}
