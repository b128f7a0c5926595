//! What a call has given, copied out once. No pointer or count of the driver's is trusted on the way.

use super::arguments::{Arguments, is_named, joined};
use super::memory::{Memory, UNWRITTEN, number_in};
use crate::HostMemory;
use crate::description::{Amount, Direction, Extent, Field, Kind, Life, Place, Shape};
use std::fmt;

/// Of a list that is the driver's own, only this many values are read.
const MOST_VALUES: usize = 16;
const MOST_LETTERS: usize = 256;

/// One output, or one member of it.
#[derive(Clone)]
pub struct Answer {
    /// As in `launch.grid_x`, or `nodes.0` for an element of a list.
    pub path: String,
    /// Its description.
    pub field: &'static Field,
    /// For a structure, its address. For a C string, its letters and its end, as far as they can be read.
    pub bytes: Vec<u8>,
    /// For host memory that the call has made, its size.
    made_bytes: Option<usize>,
}

impl Answer {
    /// Its first eight bytes.
    pub fn number(&self) -> u64 {
        number_in(&self.bytes)
    }

    /// The letters of a C string. `None` if it is something else, or has no end.
    pub fn text(&self) -> Option<&[u8]> {
        let end = self.bytes.iter().position(|&byte| byte == 0)?;
        matches!(self.field.kind, Kind::Text | Kind::Letter).then(|| &self.bytes[..end])
    }

    /// Whether the driver has written all of it.
    pub fn is_written(&self) -> bool {
        let is_untouched = |bytes: &[u8]| bytes.iter().all(|&byte| byte == UNWRITTEN);
        match self.field.kind {
            Kind::Structure(..) => true,
            Kind::Text | Kind::Letter => self.text().is_some(),
            Kind::Opaque => !is_untouched(&self.bytes),
            _ => !self.bytes.is_empty() && !self.bytes.chunks(4).any(is_untouched),
        }
    }

    /// The memory, if the call has allocated some that the host can reach.
    pub fn host_memory(&self) -> Option<HostMemory<u32>> {
        let bytes = self.made_bytes.filter(|_| self.is_written())?;
        HostMemory::given_by(self.field.name, self.number() as *mut u32, bytes / 4).ok()
    }
}

/// All outputs of one call.
#[derive(Default)]
pub struct Answers(pub Vec<Answer>);

impl Answers {
    pub(super) fn of(arguments: &Arguments) -> Answers {
        let mut reader = Reader { memory: &arguments.memory, answers: Vec::new() };
        reader.read_fields(arguments.call().arguments, arguments.slots, "", false);
        Answers(reader.answers)
    }

    /// The answer that a key names, as for a [`Setting`](super::Setting). Of several, this is the last.
    pub fn find(&self, key: &str) -> Option<&Answer> {
        self.0.iter().rfind(|answer| is_named(&answer.path, key))
    }

    /// The number in the answer that this key names.
    pub fn number(&self, key: &str) -> u64 {
        self.find(key).expect("the call has such an output").number()
    }
}

impl fmt::Display for Answers {
    /// A space and `name=value` for each, as `--trace` shows them.
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for answer in &self.0 {
            match answer.field.kind {
                Kind::Structure(..) | Kind::Opaque | Kind::Text | Kind::Letter => {}
                _ => write!(out, " {}={:#x}", answer.path, answer.number())?,
            }
        }
        Ok(())
    }
}

struct Reader<'a> {
    memory: &'a Memory,
    answers: Vec<Answer>,
}

/// The arguments of the call, or the members of one structure.
#[derive(Clone, Copy)]
struct Group {
    fields: &'static [Field],
    start: u64,
}

impl Reader<'_> {
    fn number_at(&self, place: u64, bytes: u16) -> u64 {
        number_in(&self.memory.read(place, bytes.into()))
    }

    /// Where one of the field's values lies. `None` if a pointer on the way there is null.
    fn place(&self, group: Group, field: &Field, index: usize) -> Option<u64> {
        let follow = |place| Some(self.number_at(place, 8)).filter(|&pointer| pointer != 0);
        let own = group.start.wrapping_add(field.offset.into());
        let step = index as u64 * u64::from(field.bytes);
        match field.shape {
            Shape::Value => Some(own),
            Shape::Array(_) => Some(own.wrapping_add(step)),
            Shape::Pointer => follow(own),
            Shape::List(_) => Some(follow(own)?.wrapping_add(step)),
            Shape::ListOfPointers(_) => follow(follow(own)? + 8 * index as u64),
            Shape::PointerToList(_) => Some(follow(follow(own)?)?.wrapping_add(step)),
        }
    }

    fn sibling(&self, group: Group, which: u8, index: usize) -> u64 {
        let field = &group.fields[usize::from(which)];
        self.place(group, field, index).map_or(0, |place| self.number_at(place, field.bytes))
    }

    fn amount(&self, group: Group, amount: Amount) -> usize {
        amount.given(amount.field.map_or(0, |which| self.sibling(group, which, 0))) as usize
    }

    fn count(&self, group: Group, field: &Field) -> usize {
        match field.shape {
            Shape::Value | Shape::Pointer => 1,
            Shape::Array(count) => count.into(),
            Shape::ListOfPointers(count) => self.amount(group, count),
            Shape::List(count) | Shape::PointerToList(count) => {
                let room = self.place(group, field, 0).and_then(|first| self.memory.room_at(first));
                self.amount(group, count)
                    .min(room.map_or(MOST_VALUES, |room| room / usize::from(field.bytes)))
            }
        }
    }

    fn read_fields(&mut self, fields: &'static [Field], start: u64, path: &str, is_in_an_output: bool) {
        let group = Group { fields, start };
        for field in fields {
            let is_output = is_in_an_output || field.direction != Direction::In;
            // A structure that goes in and out may have outputs deep within, or bytes that are the driver's own.
            let may_hold_one = !path.is_empty() && matches!(field.kind, Kind::Structure(..) | Kind::Opaque);
            if (is_output || may_hold_one) && !matches!(field.kind, Kind::Reserved) {
                self.read_field(group, field, &joined(path, field.name), is_in_an_output);
            }
        }
    }

    fn read_field(&mut self, group: Group, field: &'static Field, path: &str, is_in_an_output: bool) {
        let count = self.count(group, field);
        let is_single = matches!(field.shape, Shape::Value | Shape::Pointer);
        let is_one_piece = match field.kind {
            Kind::Structure(..) => false,
            Kind::Opaque => true,
            _ => field.bytes == 1,
        };
        if is_one_piece {
            // A text's end lies one beyond a count that the driver has given.
            let bytes = count * usize::from(field.bytes) + usize::from(matches!(field.kind, Kind::Letter));
            let bytes = self.place(group, field, 0).map(|place| self.memory.read(place, bytes));
            return self.answers.extend(bytes.map(|bytes| answer(path, field, bytes)));
        }
        for index in 0..count {
            let Some(place) = self.place(group, field, index) else { return };
            let path = if is_single { path } else { &joined(path, index) };
            if let Kind::Structure(structure, selector) = field.kind {
                self.answers.push(answer(path, field, place.to_le_bytes().into()));
                let selector =
                    selector.map_or(self.number_at(place, 4), |which| self.sibling(group, which, index));
                let is_all_output = is_in_an_output || field.direction == Direction::Out;
                self.read_fields(structure.fields(selector as i32), place, path, is_all_output);
            } else {
                self.read_value(group, field, place, path);
            }
        }
    }

    fn read_value(&mut self, group: Group, field: &'static Field, place: u64, path: &str) {
        let mut answer = answer(path, field, self.memory.read(place, field.bytes.into()));
        match (field.kind, field.life, field.extent) {
            (Kind::Text, ..) => answer.bytes = self.memory.read(answer.number(), MOST_LETTERS),
            (Kind::Address(Place::OnHost | Place::Anywhere), Life::Made, Extent::Bytes(bytes)) => {
                answer.made_bytes = Some(self.amount(group, bytes));
            }
            _ => {}
        }
        self.answers.push(answer);
    }
}

fn answer(path: &str, field: &'static Field, bytes: Vec<u8>) -> Answer {
    Answer { path: path.into(), field, bytes, made_bytes: None }
}
