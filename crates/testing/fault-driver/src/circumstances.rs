//! What is known about the current call and those before it, so that a fault can strike only some calls.

use cuda_driver::Values;
use cuda_driver::description::{Access, Call, Direction, Extent, Field, Handle, Kind, Life, Wait, Work};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use strum::{EnumString, VariantNames};

/// The values of `only=`.
#[derive(Clone, Copy, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Circumstance {
    /// The call takes a stream.
    Async,
    Null,
    NonBlocking,
    SecondThread,
    /// The size is not a multiple of 4.
    Odd,
    /// One of the addresses is not a multiple of 4.
    Unaligned,
    InteriorSource,
    InteriorTarget,
}

#[derive(Default)]
pub struct Past {
    /// Each start, with its size. Registered memory counts too.
    pub allocations: BTreeMap<u64, u64>,
    /// Each stream's handle, with whether it is a blocking stream.
    pub streams: BTreeMap<u64, bool>,
    pub events: usize,
    /// Launches, copies, memsets and callbacks since the host last waited.
    pub queued: usize,
    pub is_capturing: bool,
}

pub fn past() -> MutexGuard<'static, Past> {
    static PAST: Mutex<Past> = Mutex::new(Past {
        allocations: BTreeMap::new(),
        streams: BTreeMap::new(),
        events: 0,
        queued: 0,
        is_capturing: false,
    });
    PAST.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What faults ask about a call's own arguments. They do not look into its structures.
#[derive(Clone, Copy, Default)]
pub struct Current {
    pub stream: Option<u64>,
    /// In bytes, or for a memset its count.
    pub size: Option<u64>,
    pub source: Option<u64>,
    pub target: Option<u64>,
}

thread_local! {
    static CURRENT: Cell<Current> = Cell::default();
}

pub fn current() -> Current {
    CURRENT.get()
}

/// The argument that names the stream in which the call works.
pub fn stream_of(arguments: &[Field]) -> Option<&Field> {
    arguments
        .iter()
        .find(|field| matches!(field.kind, Kind::Handle(Handle::Stream)) && field.direction == Direction::In)
}

pub fn enter(arguments: Values) {
    let fields = arguments.fields();
    let given =
        |field: Option<&Field>| arguments.number(field.filter(|field| field.direction == Direction::In)?, 0);
    let length = fields.iter().find_map(|field| match field.extent {
        Extent::Bytes(amount) => fields.get(usize::from(amount.field?)),
        _ => None,
    });
    CURRENT.set(Current {
        stream: given(stream_of(fields)),
        size: given(length),
        source: given(fields.iter().find(|field| field.access == Access::Reads)),
        target: given(fields.iter().find(|field| field.access == Access::Writes)),
    });
}

/// After a call that has succeeded.
pub fn leave(call: &Call, arguments: Values) {
    let mut past = past();
    let is_blocking = || {
        let flags = call.arguments.iter().find(|field| matches!(field.kind, Kind::Flags(_)));
        flags.and_then(|flags| arguments.number(flags, 0)) == Some(0)
    };
    for field in call.arguments.iter().filter(|field| field.life != Life::Kept) {
        let value = arguments.number(field, 0).unwrap_or(0);
        match (field.kind, field.life, field.extent) {
            (Kind::Address(_), Life::Made, Extent::Bytes(bytes)) => {
                _ = past.allocations.insert(value, arguments.amount(bytes))
            }
            (Kind::Address(_), Life::Destroyed, _) => _ = past.allocations.remove(&value),
            (Kind::Handle(Handle::Stream), Life::Made, _) => _ = past.streams.insert(value, is_blocking()),
            (Kind::Handle(Handle::Stream), ..) => _ = past.streams.remove(&value),
            (Kind::Handle(Handle::Event), Life::Made, _) => past.events += 1,
            (Kind::Handle(Handle::Event), ..) => past.events = past.events.saturating_sub(1),
            _ => {}
        }
    }
    match call.symbol {
        "cuStreamBeginCapture_v2" => past.is_capturing = true,
        "cuStreamEndCapture" => past.is_capturing = false,
        _ if call.wait == Wait::Always => past.queued = 0,
        _ if call.work.is_some_and(|work| work != Work::Order) => {
            past.queued += usize::from(!past.is_capturing)
        }
        _ => {}
    }
}

impl Past {
    /// Whether the driver knows the memory at this address.
    pub fn has_allocation_at(&self, address: u64) -> bool {
        self.allocations.range(..=address).next_back().is_some_and(|(start, bytes)| address < start + bytes)
    }
}

impl Circumstance {
    pub fn holds(self) -> bool {
        // Pageable memory is taken to start on a page.
        let is_interior =
            |address: u64| !address.is_multiple_of(4096) && !past().allocations.contains_key(&address);
        let Current { stream, size, source, target } = current();
        match self {
            Circumstance::Async => stream.is_some(),
            Circumstance::Null => stream == Some(0),
            Circumstance::NonBlocking => {
                stream.is_some_and(|stream| past().streams.get(&stream) == Some(&false))
            }
            // SAFETY: neither call takes an argument.
            Circumstance::SecondThread => unsafe { libc::syscall(libc::SYS_gettid) != libc::getpid().into() },
            Circumstance::Odd => size.is_some_and(|bytes| !bytes.is_multiple_of(4)),
            Circumstance::Unaligned => {
                source.into_iter().chain(target).any(|address| !address.is_multiple_of(4))
            }
            Circumstance::InteriorSource => source.is_some_and(is_interior),
            Circumstance::InteriorTarget => target.is_some_and(is_interior),
        }
    }
}
