//! One call, as it was read from a trace.

use cuda_driver::abi::base_name;
use cuda_driver::description::{self, Field, Handle, Kind, Source, Wait, Work};
use std::rc::Rc;

/// How the name of a private table's entry starts, as in `table-1734dc26[4]`.
pub const TABLE: &str = "table-";

pub struct Symbol {
    pub name: String,
    /// `None` for a private call, and for one that is newer than the description.
    pub description: Option<&'static description::Call>,
}

impl Symbol {
    pub fn new(name: String) -> Self {
        Self { description: description::find(&name), name }
    }

    /// What all forms of the call are called.
    pub fn base(&self) -> &str {
        base_name(&self.name)
    }

    pub fn is_private(&self) -> bool {
        self.name.starts_with(TABLE)
    }

    pub fn is_per_thread(&self) -> bool {
        self.description.is_some_and(|call| call.symbol != self.name)
    }

    pub fn work(&self) -> Option<Work> {
        self.description?.work
    }

    pub fn wait(&self) -> Wait {
        self.description.map_or(Wait::Never, |call| call.wait)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Thread {
    /// Counted from 1 over the whole trace, since the system reuses its ids.
    pub number: u32,
    /// Likewise.
    pub process: u32,
    pub pid: u32,
    pub tid: u32,
}

pub struct Call {
    pub thread: Thread,
    /// In nanoseconds on the machine's monotonic clock.
    pub start: u64,
    pub symbol: Rc<Symbol>,
    /// The name of the file whose code made the call.
    pub library: Rc<str>,
    pub arguments: Vec<Value>,
    /// `None` while it is in flight.
    pub returned: Option<Return>,
    /// How many calls of this thread the trace lacks, just before this one.
    pub gap: u64,
}

pub struct Return {
    /// How long the call took. `None` for a quick call that was made again, with the same outcome.
    pub nanos: Option<u64>,
    pub code: i32,
    /// The result of the wait that `--sync` has added. The program did not see it.
    pub added_wait: Option<i32>,
    /// Empty after an error.
    pub answers: Vec<Value>,
}

/// An argument, an answer, or a member of one. A list is several values of one field.
pub struct Value {
    /// `None` if today's description has nothing at that offset.
    pub field: Option<&'static Field>,
    pub offset: u64,
    /// That of its field, or of a structure that it is in.
    pub source: Source,
    pub datum: Datum,
}

#[derive(Clone, Debug, Hash, PartialEq)]
pub enum Datum {
    Number(u64),
    Bytes(Vec<u8>),
    /// The pointer to it was null.
    Null,
}

impl Value {
    pub fn kind(&self) -> Kind {
        self.field.map_or(Kind::Opaque, |field| field.kind)
    }

    pub fn number(&self) -> Option<u64> {
        if let Datum::Number(number) = self.datum { Some(number) } else { None }
    }

    /// The handle, if it is of that kind.
    pub fn handle(&self, wanted: Handle) -> Option<u64> {
        self.number().filter(|_| matches!(self.kind(), Kind::Handle(kind) if kind == wanted))
    }

    /// The handle, if it is one of the two kinds that a launch takes.
    pub fn kernel(&self) -> Option<u64> {
        self.handle(Handle::Function).or(self.handle(Handle::Kernel)).filter(|&handle| handle != 0)
    }

    pub fn text(&self) -> Option<String> {
        match (&self.datum, self.kind()) {
            (Datum::Bytes(bytes), Kind::Text | Kind::Letter) => Some(String::from_utf8_lossy(bytes).into()),
            _ => None,
        }
    }
}

impl Call {
    pub fn code(&self) -> Option<i32> {
        self.returned.as_ref().map(|returned| returned.code)
    }

    pub fn answers(&self) -> &[Value] {
        self.returned.as_ref().map_or(&[], |returned| &returned.answers)
    }

    /// The arguments, then the answers.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.arguments.iter().chain(self.answers())
    }

    /// The first argument that is a handle of this kind.
    pub fn handle(&self, kind: Handle) -> Option<u64> {
        self.arguments.iter().find_map(|value| value.handle(kind))
    }
}
