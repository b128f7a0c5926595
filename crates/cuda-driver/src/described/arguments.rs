//! Laying out one call's arguments from a list of names and values.

use super::MOST_WORDS;
use super::memory::{Memory, UNWRITTEN, number_in};
use crate::description::{Call, Direction, Field, Handle, Kind, Shape, Structure};
use crate::trace::PARAMETER_SIZES;
use crate::{Values, abi::sys};

/// The value of an argument, or of a member of a structure.
#[derive(Clone, Debug)]
pub enum Given {
    /// A number, a handle, an address, or the bits of a float. For a pointer to a structure, its address.
    Number(u64),
    /// The name of one of the field's constants, without their prefix; or several, with `|` between them.
    Constant(&'static str),
    /// The values of a list. For a kernel's parameters or an address, words of eight bytes that it then leads to.
    List(Vec<Given>),
    /// Leaves an optional output out.
    Null,
}

/// A key and its value. The key is the name of an argument or a member, and sets all of that name. Words in front
/// narrow it down, as in `from.address`, or `1.value` for the second element of a list. Of two settings for one
/// member, the later counts. What no setting names is zero.
pub type Setting = (&'static str, Given);

/// Whether a key names the member at this path, which is written like a key.
pub(super) fn is_named(path: &str, key: &str) -> bool {
    let mut steps = path.rsplit('.');
    let mut words = key.rsplit('.');
    steps.next() == words.next() && words.all(|word| steps.any(|step| step == word))
}

pub(super) fn joined(path: &str, step: impl std::fmt::Display) -> String {
    if path.is_empty() { step.to_string() } else { format!("{path}.{step}") }
}

/// Whether the last name in this key is that of any argument or member of the call.
pub fn has_member(call: &Call, key: &str) -> bool {
    fn is_among(fields: &[Field], name: &str) -> bool {
        fields.iter().any(|field| match field.kind {
            _ if field.name == name => true,
            Kind::Structure(structure, _) => structure.parts.iter().any(|part| is_among(part.fields, name)),
            _ => false,
        })
    }
    key.rsplit('.')
        .find(|word| word.parse::<u32>().is_err())
        .is_some_and(|name| is_among(call.arguments, name))
}

impl Given {
    /// Its bits as a value of this field.
    pub fn bits(&self, field: &Field) -> u64 {
        let bits = match (self, field.kind) {
            (Given::Number(number), _) => *number,
            (Given::Constant(text), Kind::Constant(names) | Kind::Flags(names)) => {
                let value =
                    |name| names.value(name).unwrap_or_else(|| panic!("{} is never {name}", field.name));
                text.split('|').fold(0, |bits, name| bits | value(name) as u64)
            }
            _ => panic!("{} cannot be {self:?}", field.name),
        };
        number_in(&bits.to_le_bytes()[..usize::from(field.bytes).min(8)])
    }
}

/// The arguments of one call, and all that they point to.
pub struct Arguments {
    call: &'static Call,
    pub(super) memory: Memory,
    pub(super) slots: u64,
    surplus: u64,
    settings: Vec<Setting>,
    /// The index of a setting, for each time that it was used.
    uses: Vec<usize>,
    /// The handles that the call needs and no setting names, with their places.
    unset_handles: Vec<(&'static Field, u64)>,
}

impl Arguments {
    /// Every output starts as a pattern that no driver would give. Makes no call.
    pub fn new(call: &'static Call, settings: &[Setting]) -> Arguments {
        let mut memory = Memory::default();
        let slots = memory.add("arguments", 8 * MOST_WORDS, 0);
        let surplus = memory.add("surplus_argument", 0, 0);
        let (settings, uses, unset_handles) = (settings.to_vec(), Vec::new(), Vec::new());
        let mut arguments = Arguments { call, memory, slots, surplus, settings, uses, unset_handles };
        arguments.fill_fields(call.arguments, slots, "");
        arguments
    }

    /// What they are for.
    pub fn call(&self) -> &'static Call {
        self.call
    }

    /// The keys that name nothing in this form of the call.
    pub fn unused_keys(&self) -> Vec<&'static str> {
        let keys = self.settings.iter().map(|(key, _)| *key);
        keys.filter(|key| self.uses.iter().all(|&index| self.settings[index].0 != *key)).collect()
    }

    /// Asks `handle_of` for each handle that the call needs, and that no setting names.
    pub fn complete<E>(&mut self, handle_of: &mut dyn FnMut(Handle) -> Result<u64, E>) -> Result<(), E> {
        for (field, place) in std::mem::take(&mut self.unset_handles) {
            if let Kind::Handle(kind) = field.kind {
                self.write(place, field.bytes, handle_of(kind)?);
            }
        }
        Ok(())
    }

    /// The bits that are passed for one of the call's own arguments.
    pub fn slot(&self, argument: &Field) -> u64 {
        number_in(&self.memory.read(self.slots + u64::from(argument.offset), 8))
    }

    /// Passes other bits for one of the call's own arguments, and leaves all else as it is.
    pub fn set_slot(&mut self, argument: &Field, bits: u64) {
        self.write(self.slots + u64::from(argument.offset), 8, bits);
    }

    /// The name of an argument beside whose memory the driver has written.
    pub fn overrun(&self) -> Option<&'static str> {
        self.memory.overrun()
    }

    pub(super) fn surplus(&self) -> u64 {
        self.surplus
    }

    pub(super) fn values(&self) -> Values {
        values_at(self.call.arguments, self.slots)
    }

    fn write(&self, place: u64, bytes: u16, bits: u64) {
        self.memory.write(place, &bits.to_le_bytes()[..usize::from(bytes).min(8)]);
    }

    fn given(&mut self, path: &str) -> Option<Given> {
        let index = self.settings.iter().rposition(|(key, _)| is_named(path, key))?;
        self.uses.push(index);
        Some(self.settings[index].1.clone())
    }

    fn fill_fields(&mut self, fields: &'static [Field], start: u64, path: &str) {
        // A list needs its count first, and a union its selector, which may be in a list.
        let turn_of = |field: &Field| match (field.kind, field.shape) {
            (Kind::Reserved | Kind::Opaque, _) => None,
            (Kind::Structure(..), _) => Some(2),
            (_, Shape::Value | Shape::Pointer) => Some(0),
            _ => Some(1),
        };
        for turn in 0..3 {
            for field in fields.iter().filter(|field| turn_of(field) == Some(turn)) {
                self.fill_field(values_at(fields, start), start, field, &joined(path, field.name));
            }
        }
    }

    fn fill_field(&mut self, siblings: Values, start: u64, field: &'static Field, path: &str) {
        let own = start + u64::from(field.offset);
        let is_output = field.direction == Direction::Out;
        match field.shape {
            Shape::Value if is_output => self.write(own, field.bytes, u64::from_le_bytes([UNWRITTEN; 8])),
            Shape::Value | Shape::Array(_) => {
                for index in 0..siblings.count(field) {
                    self.fill_element(
                        siblings,
                        field,
                        index,
                        own + index as u64 * u64::from(field.bytes),
                        path,
                    );
                }
            }
            // Within a structure, the driver sets the pointer of an output too.
            _ if is_output && start != self.slots => {}
            _ => {
                let pointer = self.pointer_for(siblings, field, path);
                self.write(own, 8, pointer);
            }
        }
    }

    fn pointer_for(&mut self, siblings: Values, field: &'static Field, path: &str) -> u64 {
        let (uses, unset_handles) = (self.uses.len(), self.unset_handles.len());
        let is_output = field.direction == Direction::Out;
        match (self.given(path), field.kind) {
            (Some(Given::Null), _) => return 0,
            (Some(Given::Number(address)), Kind::Structure(..)) if !is_output => return address,
            _ => {}
        }
        let count = siblings.count(field);
        let fill = if is_output { UNWRITTEN } else { 0 };
        let pointer = match field.shape {
            Shape::PointerToList(_) => return self.memory.add(field.name, 8, fill),
            Shape::ListOfPointers(_) => self.memory.add(field.name, 8 * count, 0),
            Shape::Pointer => self.memory.add(field.name, room_for(siblings, field, 0), fill),
            _ => self.memory.add(field.name, count * usize::from(field.bytes), fill),
        };
        for index in 0..count {
            if let Shape::ListOfPointers(_) = field.shape {
                let place = self.memory.add(field.name, room_for(siblings, field, index), fill);
                self.write(pointer + 8 * index as u64, 8, place);
            } else if !is_output {
                self.fill_element(
                    siblings,
                    field,
                    index,
                    pointer + index as u64 * u64::from(field.bytes),
                    path,
                );
            }
        }
        if field.is_optional && !is_output && self.uses.len() == uses {
            self.unset_handles.truncate(unset_handles);
            return 0;
        }
        pointer
    }

    fn fill_element(
        &mut self,
        siblings: Values,
        field: &'static Field,
        index: usize,
        place: u64,
        path: &str,
    ) {
        let is_one_of_several = !matches!(field.shape, Shape::Value | Shape::Pointer);
        if let Kind::Structure(structure, selector) = field.kind {
            let path = if is_one_of_several { &joined(path, index) } else { path };
            if selector.is_none() && structure.parts.len() > 1 {
                // Such a union starts with its own selector, which is its first part.
                self.fill_fields(structure.parts[0].fields, place, path);
            }
            let first_word = number_in(&self.memory.read(place, 4));
            return self.fill_fields(
                chosen_fields(structure, selector, siblings, index, first_word),
                place,
                path,
            );
        }
        let bits = match self.given(path) {
            Some(Given::List(list)) if is_one_of_several => list[index].bits(field),
            Some(Given::List(words)) => self.address_of(field, &words),
            Some(one) => one.bits(field),
            None if matches!(field.kind, Kind::Handle(_)) && !field.is_optional => {
                return self.unset_handles.push((field, place));
            }
            None => 0,
        };
        self.write(place, field.bytes, bits);
    }

    /// Stores words in the form that the field takes.
    fn address_of(&mut self, field: &'static Field, given: &[Given]) -> u64 {
        let words: Vec<_> = given.iter().map(|word| word.bits(field)).collect();
        let start = self.store(field.name, &words);
        match field.kind {
            Kind::Parameters => {
                PARAMETER_SIZES.set(&[8; MOST_WORDS][..words.len()]);
                let addresses: Vec<_> = (0..words.len() as u64).map(|index| start + 8 * index).collect();
                self.store(field.name, &addresses)
            }
            Kind::Extra => {
                let size = self.store(field.name, &[8 * words.len() as u64]);
                let buffer_key = sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT.into();
                let size_key = sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT.into();
                self.store(field.name, &[buffer_key, start, size_key, size, 0])
            }
            _ => start,
        }
    }

    fn store(&mut self, name: &'static str, words: &[u64]) -> u64 {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let start = self.memory.add(name, bytes.len(), 0);
        self.memory.write(start, &bytes);
        start
    }
}

fn values_at(fields: &'static [Field], start: u64) -> Values {
    // SAFETY: callers pass a piece of `Memory`, which is never freed. Its pointers are null until they lead to another.
    unsafe { Values::new(fields, start as *const u8) }
}

fn chosen_fields(
    structure: &'static Structure,
    selector: Option<u8>,
    siblings: Values,
    index: usize,
    first_word: u64,
) -> &'static [Field] {
    let chooser = selector.map(|selector| &siblings.fields()[usize::from(selector)]);
    let value = chooser.and_then(|chooser| siblings.number(chooser, index).or(siblings.number(chooser, 0)));
    structure.fields(value.unwrap_or(first_word) as i32)
}

/// The size of one value. Where the header says only `void`, another argument decides it.
fn room_for(siblings: Values, field: &Field, index: usize) -> usize {
    match field.kind {
        Kind::Structure(structure, selector) if field.bytes == 1 => {
            let members = chosen_fields(structure, selector, siblings, index, 0);
            // The reference gives a boolean no size, and NVIDIA's driver writes four bytes for some.
            members.iter().map(|member| usize::from(member.offset + member.bytes)).fold(4, usize::max)
        }
        _ => field.bytes.into(),
    }
}
