//! Copying all that a call is given into a picture, before the call is made.

use super::arguments::{bytes_at, extent_of, is_a_device, is_a_token, is_unused_place, members_of, room_for};
use super::own_calls;
use super::process::Process;
use cuda_driver::Values;
use cuda_driver::abi::PER_THREAD_STREAM;
use cuda_driver::description::{Access, Direction, Field, Handle, Kind, Life, Place, Shape, Work};
use recording::replay::{Call, Mark, Object, POISON, Piece, Reference, Span};
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;

/// Memory of the host that a call, or its work, reads or writes.
pub struct Touch {
    pub span: Span,
    /// Where the span starts in this process.
    pub address: u64,
    pub access: Access,
    /// False if the span has gaps, as between rows.
    pub is_whole: bool,
}

/// What has been learnt of a call before it is made.
#[derive(Default)]
pub struct Inputs {
    /// Why it cannot be replayed, should it succeed.
    pub obstacle: Option<String>,
    pub touches: Vec<Touch>,
    /// Host memory that its work may use in any way.
    pub reached: Vec<Object>,
    /// The pageable memory that stands in for this call alone.
    pub pageable: Vec<Object>,
    /// The memory of the program's own that the call is to pin.
    pub registered: Option<Object>,
    pub destroyed: Vec<Object>,
    /// Its first handle. What it finds ends with that.
    pub parent: Option<Object>,
    /// The stream as the program has it.
    pub stream: Option<u64>,
    /// What its outputs that are handles held before. A query may leave them as they are.
    pub old_handles: Vec<u64>,
}

/// Copies one call.
pub struct Copier<'a> {
    pub process: &'a mut Process,
    /// As far as it is known: its symbol, its thread and its route.
    pub call: &'a Call,
    pub inputs: Inputs,
}

impl Copier<'_> {
    pub(super) fn obstruct(&mut self, why: &str) -> Option<Mark> {
        self.inputs.obstacle.get_or_insert(why.into());
        None
    }

    /// # Safety
    /// The values must be those of a valid call.
    pub unsafe fn copy_fields(&mut self, values: Values, piece: &mut Piece, start: usize) {
        for field in values.fields() {
            let own = start + usize::from(field.offset);
            // Within a structure, the driver sets the pointer of an output too.
            let is_the_drivers = field.direction == Direction::Out
                && !std::ptr::eq(values.fields(), self.call.symbol.form.arguments);
            // SAFETY: the caller vouches for the values.
            unsafe {
                match field.shape {
                    _ if is_the_drivers || is_unused_place(values, field) => {}
                    Shape::Value | Shape::Array(_) => {
                        for index in 0..values.count(field) {
                            self.copy_value(
                                values,
                                field,
                                index,
                                piece,
                                own + index * usize::from(field.bytes),
                            );
                        }
                    }
                    _ => {
                        let child = self.copy_pointee(values, field);
                        piece.marks.extend(child.map(|child| (own as u64, Mark::Points(child))));
                    }
                }
            }
        }
    }

    /// `None` if the pointer is null.
    unsafe fn copy_pointee(&mut self, values: Values, field: &'static Field) -> Option<Piece> {
        // SAFETY: the caller vouches for the values.
        unsafe {
            if values.pointer(field) == 0 {
                return None;
            }
            let count = values.count(field);
            match field.shape {
                Shape::PointerToList(_) => Some(Piece::of(vec![POISON; 8])),
                Shape::ListOfPointers(_) => {
                    let mut list = Piece::of(vec![0; 8 * count]);
                    for index in (0..count).filter(|&index| values.place(field, index).is_some()) {
                        let element = self.copy_elements(
                            values,
                            field,
                            index..index + 1,
                            room_for(values, field, index),
                        );
                        list.marks.push((8 * index as u64, Mark::Points(element)));
                    }
                    Some(list)
                }
                Shape::Pointer => Some(self.copy_elements(values, field, 0..1, room_for(values, field, 0))),
                _ => Some(self.copy_elements(values, field, 0..count, field.bytes.into())),
            }
        }
    }

    unsafe fn copy_elements(
        &mut self,
        values: Values,
        field: &'static Field,
        indices: std::ops::Range<usize>,
        bytes: usize,
    ) -> Piece {
        let is_output = field.direction == Direction::Out;
        let mut piece = Piece::of(vec![if is_output { POISON } else { 0 }; indices.len() * bytes]);
        for (place, index) in indices.enumerate() {
            if !is_output {
                // SAFETY: the caller vouches for the values.
                unsafe { self.copy_value(values, field, index, &mut piece, place * bytes) };
            } else if matches!(field.kind, Kind::Handle(_)) {
                self.inputs.old_handles.extend(values.number(field, index));
            }
        }
        piece
    }

    unsafe fn copy_value(
        &mut self,
        values: Values,
        field: &'static Field,
        index: usize,
        piece: &mut Piece,
        offset: usize,
    ) {
        let (Some(place), Some(number)) = (values.place(field, index), values.number(field, index)) else {
            return;
        };
        // SAFETY: the caller vouches for the values, whose sizes the description gives.
        unsafe {
            // A structure that the description has no members for is copied as it is.
            if let Some(members) =
                members_of(values, field, index).filter(|members| !members.fields().is_empty())
            {
                return self.copy_fields(members, piece, offset);
            }
            let bytes = bytes_at(place as u64, field.bytes.into());
            let mark = match field.kind {
                Kind::Reserved => return,
                _ if is_a_device(values, field) => (number as i32 >= 0).then_some(Mark::Device),
                _ if is_a_token(field) => self.process.known.addresses.token(bytes).map(Mark::Token),
                Kind::Handle(Handle::Stream) => {
                    self.inputs.stream.get_or_insert(number);
                    self.mark_of(values, field, index, number)
                }
                _ if number == 0 => None,
                _ => self.mark_of(values, field, index, number),
            };
            if matches!(mark, None | Some(Mark::Device))
                && !matches!(field.kind, Kind::User | Kind::Address(_))
            {
                piece.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
            }
            if let Some(Mark::Refers(to)) = mark.as_ref().filter(|_| field.life == Life::Destroyed) {
                self.inputs.destroyed.push(to.object);
            }
            piece.marks.extend(mark.map(|mark| (offset as u64, mark)));
        }
    }

    unsafe fn mark_of(
        &mut self,
        values: Values,
        field: &'static Field,
        index: usize,
        number: u64,
    ) -> Option<Mark> {
        // SAFETY: the description says what the number leads to.
        unsafe {
            match field.kind {
                Kind::Handle(Handle::Stream) if number <= PER_THREAD_STREAM => None,
                Kind::Handle(kind) => {
                    self.handle(kind, number).map(|object| Mark::Refers(Reference::to(object)))
                }
                Kind::Address(place) => self.address(values, field, index, place, number),
                Kind::Text => self.text(field, CStr::from_ptr(number as _)),
                Kind::Image => Some(self.process.save_image(number)),
                Kind::Callback => Some(Mark::Callback(None)),
                Kind::Parameters => self.parameters(values, number).map(Mark::Points),
                Kind::Extra => Some(Mark::Points(self.packed_parameters(number))),
                _ => None,
            }
        }
    }

    pub(super) fn handle(&mut self, kind: Handle, value: u64) -> Option<Object> {
        let known = self.process.known.handle(kind, value).map(|known| known.object);
        let object = known.or_else(|| self.process.trace_kernel(kind, value, self.call));
        if object.is_none() {
            let name = if kind == Handle::Function { "kernel" } else { kind.name() };
            self.obstruct(&format!("it is given a {name} of unknown origin"));
        }
        self.inputs.parent = self.inputs.parent.or(object);
        object
    }

    fn text(&mut self, field: &Field, text: &CStr) -> Option<Mark> {
        if field.access != Access::Reads {
            return Some(Mark::Points(Piece::of(text.to_bytes_with_nul().into())));
        }
        match std::fs::read(OsStr::from_bytes(text.to_bytes())) {
            Ok(content) => Some(Mark::File(self.process.store(&content))),
            Err(error) => self.obstruct(&format!("its file cannot be read: {error}")),
        }
    }

    unsafe fn address(
        &mut self,
        values: Values,
        field: &Field,
        index: usize,
        place: Place,
        address: u64,
    ) -> Option<Mark> {
        let extent = extent_of(values, field, index);
        let known = &self.process.known;
        let is_only_named = field.access == Access::None && field.life == Life::Kept;
        let is_for_the_host = place != Place::OnDevice;
        let at = known.addresses.holder(address);
        let is_a_copy = self.call.symbol.form.work == Some(Work::Copy);
        if is_a_copy && is_only_named && at.is_none_or(|at| known.memories[&at.object].is_on_host()) {
            return self.obstruct("how much of the host's memory it copies is not known");
        }
        // Programs round their sizes up to whole pages, so a range may start in one allocation and not end there.
        let bytes = extent.map_or(0, |(bytes, _)| bytes);
        if let Some(at) = at.filter(|_| {
            is_only_named
                || bytes == 0
                || known.addresses.holder(address + bytes - 1).map(|last| last.object)
                    == at.map(|at| at.object)
        }) {
            if known.memories[&at.object].is_on_host() && field.access != Access::None {
                match extent {
                    Some((bytes, is_whole)) => self.inputs.touches.push(Touch {
                        span: Span::at(at, bytes),
                        address,
                        access: field.access,
                        is_whole,
                    }),
                    None => self.inputs.reached.push(at.object),
                }
            }
            return Some(Mark::Refers(at));
        }
        let at = match extent {
            _ if field.name == "at" && known.addresses.find(address).is_some() => {
                return self.obstruct("it extends an earlier reservation");
            }
            _ if field.name == "at" || extent.is_some_and(|(bytes, _)| bytes == 0) => return None,
            _ if at.is_none() && own_calls::is_the_drivers(address) => {
                return self.obstruct("it is given an address of unknown origin");
            }
            Some((bytes, _)) if field.life == Life::Made => {
                let at = self.process.register(address, bytes, self.call.thread);
                self.inputs.registered = Some(at.object);
                at
            }
            // A query may ask about any address.
            _ if is_only_named && (is_for_the_host || self.call.is_a_query()) => self.pageable(address, 8),
            Some((bytes, is_whole)) if is_for_the_host => {
                let at = self.pageable(address, bytes);
                self.inputs.touches.push(Touch {
                    span: Span::at(at, bytes),
                    address,
                    access: field.access,
                    is_whole,
                });
                at
            }
            None if field.name == "log" => self.process.room_for_a_log(),
            _ => return self.obstruct("it is given an address of unknown origin"),
        };
        Some(Mark::Refers(at))
    }

    fn pageable(&mut self, address: u64, bytes: u64) -> Reference {
        let object = self.process.known.new_object();
        self.process.allocate(object, address, bytes);
        self.inputs.pageable.push(object);
        Reference::to(object)
    }
}
