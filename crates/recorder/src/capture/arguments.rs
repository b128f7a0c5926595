//! Reading a call's arguments where the program has them, by their description.

use cuda_driver::Values;
use cuda_driver::description::{Access, Extent, Field, Handle, Kind};

/// As a `location_type`.
pub const ON_A_GPU: u64 = 1;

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

pub fn sibling(values: Values, name: &str) -> Option<u64> {
    values.number(values.fields().iter().find(|field| field.name == name)?, 0)
}

/// Whether it is a plain integer that numbers a GPU.
pub fn is_a_device(values: Values, field: &Field) -> bool {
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
///
/// # Safety
/// The values must be valid.
pub unsafe fn room_for(values: Values, field: &Field, index: usize) -> usize {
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
pub fn is_unused_place(values: Values, field: &Field) -> bool {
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
        Extent::Bytes(amount) => Some((amount.given(amount.field.map_or(Some(0), of_field)?), true)),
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
