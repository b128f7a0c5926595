//! Writing down a call's arguments and answers by its description.
//!
//! An address is written as a number and never followed, so no data and no code gets into a trace.

use crate::trampoline::Frame;
use cuda_driver::Values;
use cuda_driver::description::{Call, Direction, Field, Kind, Shape, Source};
use recording::file::{LONGEST_TEXT, ValueWriter};

/// Of a longer list, only the start is kept.
const MOST_VALUES: usize = 16;
const MOST_LETTERS: usize = 128;

/// Which fields to write.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    /// Those that the program gives.
    Arguments,
    /// Those that the driver gives.
    Answers,
    /// All, since they are the members of an answer.
    Whole,
}

/// What to do with an argument. Most need less than the general way, which would double a launch's cost.
#[derive(Clone, Copy)]
enum Step {
    /// Write these bits of its slot.
    Number(u64),
    Nothing,
    /// It leads to a number of the driver's. Before the call, write only whether it is null.
    Output,
    General,
}

/// A call's description, with what can be worked out before the first call.
pub struct Form {
    pub call: &'static Call,
    steps: Vec<Step>,
    is_all_words: bool,
    has_answers: bool,
}

impl Form {
    pub fn new(call: &'static Call) -> Self {
        let step = |field: &Field| match (field.shape, field.kind) {
            _ if is_left_out(field) => Step::Nothing,
            (_, Kind::Text | Kind::Structure(..)) => Step::General,
            (Shape::Value, _) => Step::Number(u64::MAX >> (64 - 8 * field.bytes)),
            (Shape::Pointer, _) if field.direction == Direction::Out => Step::Output,
            _ => Step::General,
        };
        let is_a_word = |field: &Field| {
            !matches!(
                (field.shape, field.kind, field.bytes),
                (Shape::Value, Kind::Float, _) | (Shape::Value, _, 9..)
            )
        };
        Self {
            call,
            steps: call.arguments.iter().map(step).collect(),
            is_all_words: call.arguments.iter().all(is_a_word),
            has_answers: call.arguments.iter().any(|field| field.direction != Direction::In),
        }
    }

    /// # Safety
    /// The frame must be that of a valid call of this form.
    #[inline]
    pub unsafe fn write_arguments(&self, out: &mut ValueWriter, frame: &mut Frame) {
        // SAFETY: the caller vouches for the frame, whose slots this fills first.
        let values = unsafe {
            if self.is_all_words {
                frame.gather_words()
            } else {
                frame.gather(self.call)
            }
            Values::new(self.call.arguments, &frame.slots)
        };
        frame.capacities.fill(u8::MAX);
        for (index, (field, step)) in self.call.arguments.iter().zip(&self.steps).enumerate() {
            let slot = frame.slots[usize::from(field.offset) / 8];
            match step {
                Step::Number(mask) => out.number(field, slot & mask),
                Step::Output if slot == 0 => out.null(field),
                Step::Output | Step::Nothing => {}
                Step::General => {
                    write_field(out, values, field, Side::Arguments, usize::MAX);
                    // The driver may report a count that is larger than the program's list.
                    frame.capacities[index] = values.count(field).min(MOST_LETTERS) as u8;
                }
            }
        }
    }

    /// # Safety
    /// The frame must be the one that [`Form::write_arguments`] has seen, and the call must have succeeded.
    #[inline]
    pub unsafe fn write_answers(&self, out: &mut ValueWriter, frame: &Frame) {
        if !self.has_answers {
            return;
        }
        // SAFETY: the caller vouches for the slots.
        let values = unsafe { Values::new(self.call.arguments, &frame.slots) };
        for (index, (field, step)) in self.call.arguments.iter().zip(&self.steps).enumerate() {
            let slot = frame.slots[usize::from(field.offset) / 8];
            // SAFETY: the program has given room for a number of that size.
            unsafe {
                match (step, field.bytes) {
                    (Step::Output, _) if slot == 0 => {}
                    (Step::Output, 4) => out.number(field, (slot as *const u32).read_unaligned().into()),
                    (Step::Output, 8) => out.number(field, (slot as *const u64).read_unaligned()),
                    _ if field.direction == Direction::In => {}
                    _ => write_field(out, values, field, Side::Answers, frame.capacities[index].into()),
                }
            }
        }
    }
}

fn is_left_out(field: &Field) -> bool {
    matches!(field.kind, Kind::Reserved | Kind::Opaque | Kind::Parameters | Kind::Extra)
}

fn write_field(out: &mut ValueWriter, values: Values, field: &Field, side: Side, capacity: usize) {
    let is_inline = matches!(field.shape, Shape::Value | Shape::Array(_));
    // A pointer that the driver has given may be anything, if the driver is faulty.
    let has_drivers_pointer =
        matches!(field.shape, Shape::PointerToList(_)) || (side == Side::Whole && !is_inline);
    if is_left_out(field) || has_drivers_pointer {
        return;
    }
    let Some(start) = values.place(field, 0) else {
        if side == Side::Arguments {
            out.null(field);
        }
        return;
    };
    if side == Side::Arguments && field.direction == Direction::Out {
        return;
    }
    let count = values.count(field).min(capacity);
    // SAFETY: the description says that so many bytes lie there.
    let bytes = |most: usize| unsafe { std::slice::from_raw_parts(start, count.min(most)) };
    match (field.kind, field.shape) {
        // Only what the machine says of itself. A log may quote code, or may not have been written at all.
        (Kind::Letter, _) if field.source == Source::Machine => {
            out.bytes(field, before_zero(bytes(MOST_LETTERS)))
        }
        (Kind::Letter, _) => {}
        (Kind::Unsigned, Shape::Array(_) | Shape::List(_)) if field.bytes == 1 => {
            out.bytes(field, bytes(MOST_VALUES))
        }
        _ => (0..count.min(MOST_VALUES)).for_each(|index| write_value(out, values, field, index, side)),
    }
}

fn write_value(out: &mut ValueWriter, values: Values, field: &Field, index: usize, side: Side) {
    let (Some(place), Some(number)) = (values.place(field, index), values.number(field, index)) else {
        return;
    };
    match field.kind {
        Kind::Text if number == 0 => out.null(field),
        Kind::Text if side == Side::Arguments => {
            // SAFETY: the program has passed a C string.
            let text =
                unsafe { std::slice::from_raw_parts(number as _, libc::strnlen(number as _, LONGEST_TEXT)) };
            out.bytes(field, text);
        }
        Kind::Text => out.bytes(field, before_zero(&read_if_mapped(number as usize))),
        Kind::Structure(structure, selector) => {
            let selector = selector.and_then(|at| values.number(&values.fields()[usize::from(at)], index));
            let selector = selector.unwrap_or(number) as i32;
            // SAFETY: the description says that such a structure lies there.
            let members = unsafe { Values::new(structure.fields(selector), place) };
            let side =
                if side == Side::Answers && field.direction == Direction::Out { Side::Whole } else { side };
            out.open(field, selector);
            for member in members.fields() {
                match (side, member.direction) {
                    (Side::Answers, Direction::In) => {}
                    (Side::Answers, Direction::Out) => {
                        write_field(out, members, member, Side::Whole, usize::MAX)
                    }
                    _ => write_field(out, members, member, side, usize::MAX),
                }
            }
            out.close();
        }
        _ => out.number(field, number),
    }
}

fn before_zero(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// The kernel does the reading, so a wrong address gives zeros and no crash.
#[cold]
fn read_if_mapped(address: usize) -> [u8; LONGEST_TEXT] {
    const PAGE: usize = 4096;
    let mut bytes = [0; LONGEST_TEXT];
    let piece = |start: usize, length| libc::iovec { iov_base: start as _, iov_len: length };
    // The text may end just before a page that is not mapped, and a piece is read whole or not at all.
    let in_first_page = LONGEST_TEXT.min(PAGE - address % PAGE);
    let from = [
        piece(address, in_first_page),
        piece(address.wrapping_add(in_first_page), LONGEST_TEXT - in_first_page),
    ];
    // SAFETY: it writes only to `bytes`.
    unsafe {
        libc::process_vm_readv(
            libc::getpid(),
            &piece(bytes.as_mut_ptr() as usize, LONGEST_TEXT),
            1,
            from.as_ptr(),
            2,
            0,
        )
    };
    bytes
}
