//! Two pieces of work that use one buffer, `x`, so that their order shows in the data.

use crate::script::{Memory, Op};
use std::time::Duration;

/// The size of each buffer. NVIDIA's driver may send a smaller upload too early; see docs/scripts.md.
const SIZE: &str = "32K";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Launch,
    Upload,
    Download,
    Copy,
    Memset,
    Callback,
    Graph,
    Host,
}

/// One of the two pieces of work.
#[derive(Clone, Copy)]
pub struct Participant {
    pub kind: Kind,
    /// `None` for a blocking call, and for the host.
    pub stream: Option<&'static str>,
    /// Whether the work is captured beforehand, and replayed.
    pub is_in_graph: bool,
}

/// The script's text for both pieces of work, and for the objects that they need.
pub struct Lines {
    pub declarations: String,
    pub first: String,
    pub second: String,
}

impl Kind {
    pub const QUEUED: [Kind; 7] = {
        use Kind::*;
        [Launch, Upload, Download, Copy, Memset, Callback, Graph]
    };

    pub fn word(self) -> &'static str {
        match self {
            Kind::Graph => "graph",
            Kind::Host => "host",
            _ => self.op(false).word(),
        }
    }

    fn op(self, writes: bool) -> Op {
        match self {
            Kind::Launch | Kind::Graph => Op::Launch(None),
            Kind::Upload => Op::Upload,
            Kind::Download => Op::Download,
            Kind::Copy => Op::Copy,
            Kind::Memset => Op::Memset { width: 1 },
            Kind::Callback => Op::Callback { sleep: Duration::ZERO },
            Kind::Host if writes => Op::Write,
            Kind::Host => Op::Read,
        }
    }

    /// Whether the table lets this work use that memory. Only with pinned memory does a copy keep to its stream, and a
    /// kernel on plain pinned memory is the subject of cases of its own.
    fn can_use(self, memory: Memory, writes: bool) -> bool {
        match (self, memory) {
            (Kind::Upload | Kind::Download, Memory::Pageable)
            | (Kind::Launch | Kind::Graph, Memory::Pinned) => false,
            _ if writes => self.op(writes).can_write(memory),
            _ => self.op(writes).can_read(memory),
        }
    }
}

/// The memory of `x`, whether the first writes it, and whether the second does; in order of preference. Two
/// writes come last, since a read shows the order more clearly. Plainer memory comes first, so that a layer whose
/// pinned or mapped memory is broken fails only the cases that need it.
const HAZARDS: [(Memory, bool, bool); 10] = [
    (Memory::Device, true, false),
    (Memory::Device, false, true),
    (Memory::Pageable, true, false),
    (Memory::Pinned, true, false),
    (Memory::Pinned, false, true),
    (Memory::Mapped, true, false),
    (Memory::Mapped, false, true),
    (Memory::Device, true, true),
    (Memory::Pinned, true, true),
    (Memory::Mapped, true, true),
];

/// Uses the first of the [`HAZARDS`] that these two kinds of work can have.
pub fn lines_for(first: Participant, second: Participant) -> Lines {
    let fits = |&(memory, first_writes, second_writes): &(Memory, bool, bool)| {
        first.kind.can_use(memory, first_writes) && second.kind.can_use(memory, second_writes)
    };
    lines_with(HAZARDS.into_iter().find(fits).expect("every pair in the table has a hazard"), first, second)
}

pub fn lines_with(hazard: (Memory, bool, bool), first: Participant, second: Participant) -> Lines {
    let (memory, first_writes, second_writes) = hazard;
    let mut declarations = format!("{} x {SIZE}\n", memory.word());
    // The second overwrites only half, so that the first one's result is checked too.
    let range = if first_writes && second_writes { " bytes=16K" } else { "" };
    let first = first.line("a", first_writes, "", &mut declarations);
    let second = second.line("b", second_writes, range, &mut declarations);
    Lines { declarations, first, second }
}

impl Participant {
    pub const HOST: Participant = Participant::new(Kind::Host, None);

    pub const fn new(kind: Kind, stream: Option<&'static str>) -> Participant {
        Participant { kind, stream, is_in_graph: matches!(kind, Kind::Graph) }
    }

    /// The step that reads or writes `x`. If it needs a second buffer, this declares one named `other`.
    fn line(self, other: &str, writes: bool, range: &str, declarations: &mut String) -> String {
        let stream = self.stream.map(|stream| format!(" in {stream}")).unwrap_or_default();
        let op = self.kind.op(writes);
        let mut work = format!("{} x{range}", op.word());
        if !matches!(self.kind, Kind::Host | Kind::Memset) {
            let memory = match self.kind {
                _ if self.kind.can_use(Memory::Device, !writes) => Memory::Device,
                Kind::Upload | Kind::Download if self.stream.is_some() => Memory::Pinned,
                _ => Memory::Pageable,
            };
            *declarations += &format!("{} {other} {SIZE}\n", memory.word());
            let function = if op.is_copy_or_memset() { "" } else { " mix" };
            let (from, to) = if writes { (other, "x") } else { ("x", other) };
            work = format!("{}{function} {from} to {to}{range}", op.word());
        }
        if !self.is_in_graph {
            return format!("{work}{stream}\n");
        }
        *declarations += &format!(
            "stream capturing_{other}\ncapture graph_{other} in capturing_{other} {{\n{work} in capturing_{other}\n}}\n"
        );
        format!("replay graph_{other}{stream}\n")
    }
}
