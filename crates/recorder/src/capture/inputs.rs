//! Copying all that a call is given into a picture, before the call is made.

use super::own_calls;
use super::process::Process;
use cuda_driver::Values;
use cuda_driver::description::{Access, Direction, Extent, Field, Handle, Kind, Life, Place, Shape, Work};
use recording::replay::addresses::TOKEN_BYTES;
use recording::replay::{Call, Mark, Marks, Memory, Object, POISON, Piece, Reference, Span};
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;

/// # Safety
/// So many bytes must lie there, for as long as the result is used.
pub unsafe fn bytes_at<'a>(address: u64, count: u64) -> &'a [u8] {
    // SAFETY: the caller vouches for them.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(address as *const u8, count as usize) } }
}

/// # Safety
/// Eight bytes must lie there.
pub unsafe fn word_at(address: u64) -> u64 {
    // SAFETY: the caller vouches for them.
    unsafe { (address as *const u64).read_unaligned() }
}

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

pub fn sibling(values: Values, name: &str) -> Option<u64> {
    values.number(values.fields().iter().find(|field| field.name == name)?, 0)
}

/// Whether it is a plain integer that numbers a GPU.
pub fn is_a_device(values: Values, field: &Field) -> bool {
    const ON_A_GPU: u64 = 1;
    matches!(field.kind, Kind::Handle(Handle::Device))
        || field.name == "ordinal"
        || (field.name == "location_id" && sibling(values, "location_type") == Some(ON_A_GPU))
}

pub fn is_a_token(field: &Field) -> bool {
    matches!(field.kind, Kind::Structure(structure, _) if structure.name == "CUtensorMap_st")
}

/// The members of a structure that is one of this field's values. A token has none.
///
/// # Safety
/// The values must be valid.
pub unsafe fn members_of(values: Values, field: &Field, index: usize) -> Option<Values> {
    let Kind::Structure(structure, selector) = field.kind else { return None };
    if is_a_token(field) {
        return None;
    }
    let chooser = selector.map(|selector| &values.fields()[usize::from(selector)]);
    let selector = chooser.and_then(|chooser| values.number(chooser, index).or(values.number(chooser, 0)));
    let selector = selector.or(values.number(field, index))? as i32;
    // SAFETY: the description says that such a structure lies there.
    Some(unsafe { Values::new(structure.fields(selector), values.place(field, index)?) })
}

/// The size of one value. Where the header says only `void`, another argument decides it.
unsafe fn room_for(values: Values, field: &Field, index: usize) -> usize {
    // SAFETY: the caller vouches for the values.
    match unsafe { members_of(values, field, index) }.filter(|_| field.bytes == 1) {
        // The reference gives a boolean no size, and NVIDIA's driver writes four bytes for some.
        Some(members) => members
            .fields()
            .iter()
            .map(|member| usize::from(member.offset + member.bytes))
            .fold(8, usize::max),
        None => field.bytes.into(),
    }
}

/// In a 2D or 3D copy, each side's type says which of its three places counts. The others may hold anything.
fn is_unused_place(values: Values, field: &Field) -> bool {
    let (side, place) = field.name.split_once('_').unwrap_or((field.name, ""));
    let chosen = match sibling(values, &format!("{side}_type")) {
        Some(1) => "host",
        Some(3) => "array",
        Some(_) => "",
        None => return false,
    };
    field.access != Access::None && place != chosen
}

/// How far the memory at an address reaches, and whether it has no gaps.
pub fn extent_of(values: Values, field: &Field, index: usize) -> Option<(u64, bool)> {
    let of_field = |at: u8| {
        let field = &values.fields()[usize::from(at)];
        values.number(field, index).or(values.number(field, 0))
    };
    match field.extent {
        Extent::Unstated => None,
        Extent::Bytes(amount) => {
            let count = amount.field.map_or(Some(0), of_field)?;
            Some((count.saturating_mul(amount.times.into()).saturating_add_signed(amount.plus.into()), true))
        }
        Extent::Rows { width, height, pitch } => {
            Some((of_field(height)?.saturating_sub(1) * of_field(pitch)? + values.amount(width), false))
        }
        Extent::Box => {
            let side = field.name.split('_').next()?;
            let of_side = |name| sibling(values, &format!("{side}_{name}"));
            let last = |corner: Option<u64>, count: Option<u64>| {
                (corner.unwrap_or(0) + count.unwrap_or(1)).saturating_sub(1)
            };
            let layers = last(of_side("z"), sibling(values, "depth"));
            let rows =
                layers * of_side("height").unwrap_or(0) + last(of_side("y"), sibling(values, "height"));
            Some((rows * of_side("pitch")? + of_side("x")? + sibling(values, "width_bytes")?, false))
        }
    }
}

/// Copies one call.
pub struct Copier<'a> {
    pub process: &'a mut Process,
    /// As far as it is known: its symbol, its thread and its route.
    pub call: &'a Call,
    pub inputs: Inputs,
}

impl Copier<'_> {
    fn obstruct(&mut self, why: &str) -> Option<Mark> {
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
        const PER_THREAD_STREAM: u64 = 2;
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

    fn handle(&mut self, kind: Handle, value: u64) -> Option<Object> {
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

    unsafe fn parameters(&mut self, values: Values, list: u64) -> Option<Piece> {
        let kernel =
            sibling(values, "function").filter(|&handle| handle != 0).or(sibling(values, "kernel"))?;
        self.handle(Handle::Function, kernel)?;
        let known = self.process.known.handle(Handle::Function, kernel)?;
        if known.parameter_sizes.is_none() {
            known.parameter_sizes = own_calls::parameter_sizes(kernel, known.kind);
        }
        let Some(sizes) = known.parameter_sizes.clone() else {
            self.obstruct("the driver does not tell a kernel's parameters, which takes one for CUDA 12.4");
            return None;
        };
        let mut piece = Piece::of(vec![0; 8 * sizes.len()]);
        for (offset, bytes) in (0..).step_by(8).zip(sizes) {
            // SAFETY: the driver says that the kernel has such a parameter.
            let value = unsafe { bytes_at(word_at(list + offset), bytes as u64) };
            piece.marks.push((offset, Mark::Points(self.parameter(value))));
        }
        Some(piece)
    }

    /// The list has keys and values in turn, and ends with a zero.
    unsafe fn packed_parameters(&mut self, list: u64) -> Piece {
        const BUFFER: u64 = 1;
        const SIZE: u64 = 2;
        // SAFETY: the caller vouches for the list.
        unsafe {
            let keys = || (list..).step_by(16).take_while(|&key| word_at(key) != 0);
            let value_of = |wanted| keys().find(|&key| word_at(key) == wanted).map(|key| word_at(key + 8));
            let (Some(buffer), Some(size)) = (value_of(BUFFER), value_of(SIZE)) else {
                return Piece::of(vec![0; 8]);
            };
            let mut piece =
                Piece::of([BUFFER, 0, SIZE, 0, 0].iter().flat_map(|word| word.to_le_bytes()).collect());
            piece.marks.push((8, Mark::Points(self.parameter(bytes_at(buffer, word_at(size))))));
            piece.marks.push((24, Mark::Points(Piece::of(bytes_at(size, 8).into()))));
            piece
        }
    }

    fn parameter(&mut self, value: &[u8]) -> Piece {
        let marks: Marks = self.process.known.addresses.marks_in(value);
        let mut piece = Piece { bytes: value.into(), marks };
        for (offset, mark) in &piece.marks {
            let width = if let Mark::Token(_) = mark { TOKEN_BYTES } else { 8 };
            piece.bytes[*offset as usize..][..width].fill(0);
            if let Mark::Refers(to) = mark
                && self.process.known.memories.get(&to.object).copied().is_some_and(Memory::is_on_host)
            {
                self.inputs.reached.push(to.object);
            }
        }
        // In a structure, padding may hold any old address, even one of the driver's own.
        if let Ok(word) = piece.bytes[..].try_into().map(u64::from_le_bytes)
            && (1 << 32..1 << 57).contains(&word)
            && own_calls::is_the_drivers(word)
        {
            self.obstruct("a parameter is an address of unknown origin");
        }
        piece
    }
}
