//! A call's arguments as text, so that a trace can be matched with the log of a device.

use crate::described::number_in;
use crate::description::{Direction, Field, Kind, Shape};
use crate::values::Values;
use std::cell::Cell;
use std::ffi::CStr;
use std::fmt::Write;

/// Of a longer list, or of a larger parameter's bytes, only the start is shown.
const MOST_VALUES: usize = 16;

thread_local! {
    /// The sizes of the parameters that this thread is passing to a kernel. Asking the driver would be a hidden call.
    pub(crate) static PARAMETER_SIZES: Cell<&'static [usize]> = const { Cell::new(&[]) };
}

/// A space and `name=value` for each argument that the program gives.
pub(crate) fn inputs(values: Values) -> String {
    show(values, |field| field.direction != Direction::Out)
}

/// The same for what the driver has given. Lists are left out, since a faulty driver's count may exceed them.
pub(crate) fn answers(values: Values) -> String {
    show(values, |field| {
        field.direction != Direction::In && matches!(field.shape, Shape::Pointer | Shape::ListOfPointers(_))
    })
}

fn show(values: Values, is_wanted: fn(&Field) -> bool) -> String {
    let mut text = String::new();
    for field in values.fields() {
        if is_wanted(field) {
            show_field(&mut text, values, field);
        }
    }
    text
}

fn show_field(text: &mut String, values: Values, field: &Field) {
    let mut words = Vec::new();
    for index in 0..values.count(field).min(MOST_VALUES) {
        let (Some(place), Some(number)) = (values.place(field, index), values.number(field, index)) else {
            return;
        };
        let Kind::Structure(structure, selector) = field.kind else {
            let is_absent = number == 0 && field.is_optional && matches!(field.shape, Shape::Value);
            words.extend(if is_absent { None } else { word(field, number) });
            continue;
        };
        let selector = selector.map(|selector| &values.fields()[usize::from(selector)]);
        let selector = selector.and_then(|selector| values.number(selector, index)).unwrap_or(number);
        // SAFETY: the description says that such a structure lies there.
        let members = unsafe { Values::new(structure.fields(selector as i32), place) };
        for member in members.fields() {
            show_field(text, members, member);
        }
    }
    if !words.is_empty() {
        let more = if values.count(field) > MOST_VALUES { ",..." } else { "" };
        _ = write!(text, " {}={}{more}", field.name, words.join(","));
    }
}

fn word(field: &Field, number: u64) -> Option<String> {
    let signed = field.signed(number);
    Some(match field.kind {
        Kind::Reserved | Kind::Opaque | Kind::Letter | Kind::Structure(..) => return None,
        Kind::Text | Kind::Parameters | Kind::Extra if number == 0 => return None,
        Kind::Unsigned | Kind::Boolean => number.to_string(),
        Kind::Signed | Kind::File | Kind::Handle(_) if field.bytes == 4 => signed.to_string(),
        Kind::Constant(names) => names.full_name(signed).unwrap_or(signed.to_string()),
        Kind::Flags(names) => names.flags(signed),
        Kind::Text => {
            // SAFETY: the description says that it is a C string.
            let text = unsafe { CStr::from_ptr(number as _) };
            text.to_string_lossy().replace(char::is_whitespace, "_")
        }
        Kind::Parameters => {
            // Those that come out of the driver have no known sizes.
            let sizes = Some(PARAMETER_SIZES.take()).filter(|sizes| !sizes.is_empty())?;
            // SAFETY: whoever has left the sizes has made a list of that many addresses.
            let addresses = unsafe { std::slice::from_raw_parts(number as *const *const u8, sizes.len()) };
            let each = addresses.iter().zip(sizes).map(|(&address, &bytes)| parameter(address, bytes));
            each.collect::<Vec<_>>().join(",")
        }
        Kind::Extra => {
            // SAFETY: `launch_packed` is the only source of this list: a key, the buffer, a key, and where its size is.
            let [_, buffer, _, size] = unsafe { *(number as *const [*const u8; 4]) };
            // SAFETY: as above.
            parameter(buffer, unsafe { *size.cast() })
        }
        // A float is shown as its bits, since the code to print one would add 20 KB to each probe.
        _ => format!("{number:#x}"),
    })
}

/// A number in hex, or if it has more than eight bytes, their count and the first of them.
fn parameter(address: *const u8, bytes: usize) -> String {
    // SAFETY: the callers have the address and the size from the launch.
    let bytes = unsafe { std::slice::from_raw_parts(address, bytes) };
    if bytes.len() <= 8 {
        return format!("{:#x}", number_in(bytes));
    }
    let start: String = bytes.iter().take(MOST_VALUES).map(|byte| format!("{byte:02x}")).collect();
    format!("{}_bytes:{start}", bytes.len())
}
