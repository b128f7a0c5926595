//! Every call of CUDA 13.0's driver API as data, for code that handles calls without knowing each.
//!
//! The build makes it from the headers' facts and from the rows; `build/rows.rs` explains those. Each form of a
//! call is a static with the name of its symbol, so a program holds only those that it names.
#![allow(non_upper_case_globals)]

use crate::abi::base_name;

include!(concat!(env!("OUT_DIR"), "/description.rs"));

/// One form of a call.
pub struct Call {
    /// As the library exports it.
    pub symbol: &'static str,
    /// The CUDA version at which `cuGetProcAddress` first gives this form, as 1000 * major + 10 * minor.
    pub version: i32,
    /// The symbol and the version of its twin, for which the null stream is the thread's own.
    pub per_thread: Option<(&'static str, i32)>,
    /// Their offsets are those of a row of [`Slot`](crate::abi::Slot)s.
    pub arguments: &'static [Field],
    /// What it queues: in the stream or the context that it names, or else in the default stream.
    pub work: Option<Work>,
    /// Whether it waits for the device.
    pub wait: Wait,
    /// Whether real programs have been seen to make it, in any form.
    pub is_common: bool,
    /// Why it is not described, if it is not. Then only its symbols, versions and sizes mean anything.
    pub opaque: Option<&'static str>,
}

impl Call {
    /// Whether it makes an object or an allocation.
    pub const fn makes_something(&self) -> bool {
        let mut index = 0;
        while index < self.arguments.len() {
            if matches!(self.arguments[index].life, Life::Made) {
                return true;
            }
            index += 1;
        }
        false
    }
}

impl Handle {
    /// As the rows write it.
    pub fn name(self) -> &'static str {
        HANDLE_NAMES[self as usize]
    }
}

/// The forms of a call, oldest first. `name` has no ending such as `_v2`.
pub fn forms_of(name: &str) -> &'static [&'static Call] {
    let later = &CALLS[CALLS.partition_point(|call| base_name(call.symbol) < name)..];
    &later[..later.partition_point(|call| base_name(call.symbol) == name)]
}

/// The form that has this symbol, or whose per-thread twin has.
pub fn find(symbol: &str) -> Option<&'static Call> {
    let has_it =
        |call: &&Call| call.symbol == symbol || call.per_thread.is_some_and(|(twin, _)| twin == symbol);
    forms_of(base_name(symbol)).iter().copied().find(has_it)
}

/// What a call puts into a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Work {
    Launch,
    Graph,
    Copy,
    Memset,
    /// The stream itself writes a value.
    Write,
    Callback,
    /// Something that computes no data: an event, a wait, an allocation, a prefetch.
    Order,
}

impl Work {
    /// Whether the device has data to compute or move for it.
    pub fn computes(self) -> bool {
        matches!(self, Work::Launch | Work::Graph | Work::Copy | Work::Memset)
    }
}

/// Whether a call waits for the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The reference names no reason why it should.
    Never,
    /// It may block, but its return proves nothing about earlier work.
    Maybe,
    /// It does not block, and success means that the work is done.
    Polls,
    /// It returns when the work that it names or follows is done.
    Always,
}

/// An argument of a call, or a member of a structure. One refers to another by its index.
pub struct Field {
    /// Ours, and not the header's.
    pub name: &'static str,
    /// What each of its values is.
    pub kind: Kind,
    /// Where those lie.
    pub shape: Shape,
    /// Who gives them.
    pub direction: Direction,
    /// What the call does with the memory that they stand for.
    pub access: Access,
    /// Whether the call makes or destroys what they stand for.
    pub life: Life,
    /// What decides them, if they are an answer.
    pub source: Source,
    /// Whether it may be null. The null stream is a stream like any other.
    pub is_optional: bool,
    /// The size of that memory.
    pub extent: Extent,
    /// Where the field lies among the others.
    pub offset: u16,
    /// The size of one value.
    pub bytes: u16,
}

impl Field {
    /// The bits of one of its values, as a signed number.
    pub fn signed(&self, bits: u64) -> i64 {
        if self.bytes == 4 { i64::from(bits as i32) } else { bits as i64 }
    }
}

/// What a value is.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
    Boolean,
    Constant(&'static Names),
    Flags(&'static Names),
    Handle(Handle),
    Address(Place),
    /// The address of a C string.
    Text,
    /// One byte of a buffer for a C string.
    Letter,
    /// The address of a cubin, a fatbin or PTX, which tells its own size.
    Image,
    Callback,
    /// A pointer that the driver only hands back to a callback.
    User,
    /// A file descriptor.
    File,
    /// The list of the addresses of a kernel's parameters. Only the kernel knows their number and sizes.
    Parameters,
    /// The list that leads to a kernel's parameters in one buffer.
    Extra,
    /// With the field that chooses among its parts. A union that has none starts with its selector.
    Structure(&'static Structure, Option<u8>),
    /// It must be zero.
    Reserved,
    /// Bytes whose meaning is private, or belongs to another API.
    Opaque,
}

/// Whose address it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Place {
    OnDevice,
    OnHost,
    Anywhere,
}

/// Where a field's values lie.
#[derive(Clone, Copy)]
pub enum Shape {
    /// In the field itself.
    Value,
    /// This many, in the field itself.
    Array(u16),
    /// The field points to one.
    Pointer,
    /// It points to this many. Within a structure, the driver sets the pointer of an output too.
    List(Amount),
    /// It points to this many pointers, each to one.
    ListOfPointers(Amount),
    /// It points to where the driver puts the address of a list of its own.
    PointerToList(Amount),
}

/// Who gives a value: the program, the driver, or first one and then the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Direction {
    In,
    Out,
    InOut,
}

/// What a call, or the work that it queues, does with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Access {
    None,
    Reads,
    Writes,
}

/// What a call does to an object or an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Life {
    Kept,
    Made,
    Destroyed,
}

/// What decides an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// What the program has done, so every healthy driver gives the same. Of a handle or an address, that says
    /// only whether it is null.
    Program,
    /// The GPU, its driver, or their settings.
    Machine,
    /// It may differ between two runs on one machine.
    Moment,
}

/// How much memory an address stands for. For a list of addresses, the field of an amount is a list too.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Extent {
    Unstated,
    Bytes(Amount),
    /// `height` rows of `width` bytes, whose starts lie `pitch` bytes apart.
    Rows {
        width: Amount,
        height: u8,
        pitch: u8,
    },
    /// A rectangle or a box, whose corner, pitches and size lie in several other fields.
    Box,
}

/// `field * times + plus`.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Amount {
    pub field: Option<u8>,
    pub times: u8,
    pub plus: i8,
}

impl Amount {
    /// What it comes to if its field holds this number.
    pub fn given(self, number: u64) -> u64 {
        number.saturating_mul(self.times.into()).saturating_add_signed(self.plus.into())
    }
}

/// A structure, a union, or a value whose type depends on another field.
pub struct Structure {
    /// Its tag in the header. A union inside a structure adds its member's name.
    pub name: &'static str,
    /// A plain structure has one.
    pub parts: &'static [Part],
}

/// Members that exist together.
pub struct Part {
    /// The selector's values for which they do, or `None` for all others.
    pub when: Option<&'static [i32]>,
    /// In the order of the header.
    pub fields: &'static [Field],
}

impl Structure {
    /// The members that exist if its selector has this value.
    pub fn fields(&self, selector: i32) -> &'static [Field] {
        let part = self.parts.iter().find(|part| part.when.is_none_or(|values| values.contains(&selector)));
        part.map_or(&[], |part| part.fields)
    }
}

/// The names of an enum's constants, or of a family of flags.
pub struct Names {
    /// What all of them start with.
    pub prefix: &'static str,
    list: &'static str,
}

impl Names {
    /// Each value, with its name after the prefix.
    pub fn all(&self) -> impl Iterator<Item = (i64, &'static str)> {
        self.list.split(' ').filter_map(|entry| {
            let (value, name) = entry.split_once('=')?;
            Some((value.parse().ok()?, name))
        })
    }

    /// The name of a value, after the prefix.
    pub fn of(&self, value: i64) -> Option<&'static str> {
        self.all().find(|(known, _)| *known == value).map(|(_, name)| name)
    }

    /// The value of a name that lacks the prefix.
    pub fn value(&self, name: &str) -> Option<i64> {
        self.all().find(|(_, known)| *known == name).map(|(value, _)| value)
    }

    /// The name of a value, as the header has it.
    pub fn full_name(&self, value: i64) -> Option<String> {
        Some([self.prefix, self.of(value)?].concat())
    }

    /// As in `CU_EVENT_BLOCKING_SYNC|CU_EVENT_DISABLE_TIMING`. Bits that have no name come last, in hex.
    pub fn flags(&self, value: i64) -> String {
        if let Some(name) = self.full_name(value) {
            return name;
        }
        let mut words = Vec::new();
        let mut rest = value;
        for (bit, _) in self.all() {
            if bit.count_ones() == 1 && rest & bit != 0 {
                words.extend(self.full_name(bit));
                rest &= !bit;
            }
        }
        if rest != 0 || words.is_empty() {
            words.push(format!("{rest:#x}"));
        }
        words.join("|")
    }
}
