//! Adding to a call's picture what the driver has given: new objects, and the answers that a replay can judge.

use super::arguments::{bytes_at, extent_of, is_a_device, is_a_token, members_of};
use super::inputs::Inputs;
use super::own_calls;
use super::process::Process;
use cuda_driver::Values;
use cuda_driver::abi::PER_THREAD_STREAM;
use cuda_driver::description::{Direction, Field, Handle, Kind, Life, Place, Shape, Source};
use recording::replay::addresses::TOKEN_BYTES;
use recording::replay::{Mark, Memory, Object, Piece, Reference, Symbol};

pub struct Answers<'a> {
    pub process: &'a mut Process,
    pub inputs: &'a Inputs,
    pub symbol: Symbol,
    /// The calling thread's.
    pub context: Option<Object>,
}

/// What a value takes over from the structure that it is in.
#[derive(Clone, Copy)]
struct Heritage {
    is_output: bool,
    is_judged: bool,
}

impl Answers<'_> {
    /// # Safety
    /// The values must be those of a call that has succeeded, and `arguments` its picture.
    pub unsafe fn add_to(&mut self, values: Values, arguments: &mut Piece) {
        // SAFETY: the caller vouches for both.
        unsafe { self.fields(values, arguments, 0, Heritage { is_output: false, is_judged: true }) }
    }

    unsafe fn fields(&mut self, values: Values, piece: &mut Piece, start: u64, outer: Heritage) {
        for field in values.fields() {
            let heritage = Heritage {
                is_output: outer.is_output || field.direction != Direction::In,
                is_judged: outer.is_judged && field.source == Source::Program,
            };
            if !heritage.is_output && !matches!(field.kind, Kind::Structure(..)) {
                continue;
            }
            let own = start + u64::from(field.offset);
            for index in 0..values.count(field) {
                let step = index as u64 * u64::from(field.bytes);
                let place = match field.shape {
                    Shape::Value | Shape::Array(_) => Some((&mut *piece, own + step)),
                    Shape::Pointer | Shape::List(_) => piece.child_mut(own).map(|child| (child, step)),
                    Shape::ListOfPointers(_) => piece
                        .child_mut(own)
                        .and_then(|list| list.child_mut(8 * index as u64))
                        .map(|child| (child, 0)),
                    Shape::PointerToList(_) => None,
                };
                // The driver may report a count that is larger than the program's list.
                let Some((piece, offset)) =
                    place.filter(|(piece, offset)| *offset < piece.bytes.len() as u64)
                else {
                    break;
                };
                // SAFETY: the caller vouches for the values.
                unsafe {
                    if let Some(members) = members_of(values, field, index) {
                        // Only the members that are marked so come out of a structure that goes in too.
                        let is_output = outer.is_output || field.direction == Direction::Out;
                        self.fields(members, piece, offset, Heritage { is_output, ..heritage });
                    } else if let Some(mark) = self.mark_of(values, field, index, heritage.is_judged) {
                        piece.marks.push((offset, mark));
                    }
                }
            }
        }
    }

    unsafe fn mark_of(
        &mut self,
        values: Values,
        field: &Field,
        index: usize,
        is_judged: bool,
    ) -> Option<Mark> {
        let number = values.number(field, index)?;
        // SAFETY: the description says that such a value lies there.
        let bytes = unsafe { bytes_at(values.place(field, index)? as u64, field.bytes.into()) };
        // Kernels get the program's pitch, so a replay must know if its own differs.
        let is_judged = is_judged || self.symbol.base() == "cuMemAllocPitch";
        let plain = is_judged.then(|| Mark::Answers(bytes.into()));
        match field.kind {
            _ if is_a_device(values, field) && number as i32 >= 0 => is_judged.then_some(Mark::AnswersDevice),
            Kind::Unsigned
            | Kind::Signed
            | Kind::Float
            | Kind::Boolean
            | Kind::Constant(_)
            | Kind::Flags(_) => plain,
            Kind::Handle(Handle::Device) => plain,
            Kind::Handle(Handle::Stream) if number <= PER_THREAD_STREAM => plain,
            Kind::Handle(_) | Kind::Address(_) if number == 0 => plain,
            Kind::Handle(kind) => self.handle(field, kind, number, is_judged),
            Kind::Address(place) => self.address(values, field, place, number, is_judged),
            _ if is_a_token(field) && field.direction != Direction::In => {
                let known = &mut self.process.known;
                let object = known.addresses.token(bytes).unwrap_or_else(|| known.new_object());
                known.addresses.add_token(object, bytes);
                Some(Mark::GivesToken { object, bytes: TOKEN_BYTES as u64 })
            }
            _ => None,
        }
    }

    fn handle(&mut self, field: &Field, kind: Handle, value: u64, is_judged: bool) -> Option<Mark> {
        let is_made = field.life == Life::Made;
        let is_in_a_list = matches!(field.shape, Shape::List(_));
        // These give another reference to an object that may exist.
        let is_retained =
            matches!(self.symbol.base(), "cuDevicePrimaryCtxRetain" | "cuMemRetainAllocationHandle");
        match self.process.known.handle(kind, value) {
            // The order of a list is the driver's own. A kernel from one is looked up by its name when it is used.
            Some(_) if is_in_a_list => None,
            None if is_in_a_list && matches!(kind, Handle::Function | Handle::Kernel) => None,
            Some(known) if is_retained || !(is_made || known.is_made) => {
                known.is_made |= is_made;
                known.retains += u32::from(is_retained);
                (is_judged || is_made).then_some(Mark::Gives(known.object))
            }
            Some(known) if !is_made => {
                is_judged.then_some(Mark::AnswersReference(Reference::to(known.object)))
            }
            None if !is_made && !is_judged && self.inputs.old_handles.contains(&value) => None,
            _ => {
                let parent = match kind {
                    Handle::Function | Handle::Kernel | Handle::Node => self.inputs.parent,
                    Handle::Module if !is_made => self.inputs.parent,
                    Handle::Module | Handle::Stream | Handle::Event => self.context,
                    _ => None,
                };
                Some(Mark::Gives(self.process.known.add_handle(kind, value, is_made, parent)))
            }
        }
    }

    fn address(
        &mut self,
        values: Values,
        field: &Field,
        place: Place,
        address: u64,
        is_judged: bool,
    ) -> Option<Mark> {
        let known = &mut self.process.known;
        let is_made = field.life == Life::Made || self.symbol.form.makes_something();
        if let Some(at) = known.addresses.holder(address).filter(|_| !is_made) {
            return is_judged.then_some(Mark::AnswersReference(at));
        }
        let is_a_variable = self.symbol.form.arguments.iter().any(|field| matches!(field.kind, Kind::Text));
        let memory = match place {
            _ if !is_made && (!is_a_variable || place == Place::OnHost) => return None,
            Place::OnHost | Place::Anywhere => Memory::Shared,
            _ if is_a_variable => Memory::Variable,
            _ if self.symbol.base() == "cuMemAddressReserve" => Memory::Reserved,
            Place::OnDevice => Memory::Device,
        };
        let bytes = match (extent_of(values, field, 0), values.fields()) {
            (Some((bytes, _)), _) => bytes,
            (None, [_, _, home, name]) if is_a_variable => {
                own_calls::variable_bytes(self.symbol.name, values.number(home, 0)?, values.number(name, 0)?)
            }
            _ => return None,
        };
        // Reserved addresses, and memory from a pool, outlive their context.
        let is_of_the_context = memory != Memory::Reserved && self.symbol.form.work.is_none();
        let parent =
            if is_a_variable { self.inputs.parent } else { self.context.filter(|_| is_of_the_context) };
        let object = known.add_allocation(address, bytes, memory, parent);
        if memory == Memory::Shared {
            self.process.host.add(object, address, bytes, is_a_variable);
        }
        Some(Mark::Allocates { object, bytes, memory })
    }
}
