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

/// The bits of a slot that an argument of so many bytes uses. The rest may hold anything.
pub fn mask_of(bytes: u8) -> u64 {
    u64::MAX >> (64 - 8 * bytes)
}

/// What to do with an argument. Most need less than the general way, which would double a launch's cost.
#[derive(Clone, Copy)]
pub enum Step {
    /// Write so many bytes of its slot.
    Number {
        offset: u16,
        bytes: u8,
    },
    Nothing,
    /// It leads to a number of the driver's, of four or eight bytes. Before the call, write only whether it is null.
    Output {
        offset: u16,
        bytes: u8,
    },
    General,
}

impl Step {
    fn of(field: &Field) -> Self {
        let (offset, bytes) = (field.offset, field.bytes as u8);
        match (field.shape, field.kind, field.direction, field.bytes) {
            _ if is_left_out(field) => Self::Nothing,
            (_, Kind::Text | Kind::Structure(..), ..) => Self::General,
            (Shape::Value, ..) => Self::Number { offset, bytes },
            (Shape::Pointer, _, Direction::Out, 4 | 8) => Self::Output { offset, bytes },
            _ => Self::General,
        }
    }
}

/// A call's description, with what can be worked out before the first call.
pub struct Form {
    pub call: &'static Call,
    pub steps: Vec<Step>,
    pub is_all_words: bool,
    has_answers: bool,
}

impl Form {
    pub fn new(call: &'static Call) -> Self {
        let is_a_word = |field: &Field| {
            !matches!(
                (field.shape, field.kind, field.bytes),
                (Shape::Value, Kind::Float, _) | (Shape::Value, _, 9..)
            )
        };
        Self {
            call,
            steps: call.arguments.iter().map(Step::of).collect(),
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
        for (index, &step) in self.steps.iter().enumerate() {
            match step {
                Step::Number { offset, bytes } => out.number(offset, frame.slot(offset) & mask_of(bytes)),
                Step::Output { offset, .. } if frame.slot(offset) == 0 => out.null(offset),
                Step::Output { .. } | Step::Nothing => {}
                Step::General => {
                    let field = &self.call.arguments[index];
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
        for (index, (field, &step)) in self.call.arguments.iter().zip(&self.steps).enumerate() {
            match step {
                // SAFETY: the program has given room for a number of that size.
                Step::Output { offset, bytes } => unsafe {
                    match (frame.slot(offset), bytes) {
                        (0, _) => {}
                        (place, 4) => out.number(offset, (place as *const u32).read_unaligned().into()),
                        (place, _) => out.number(offset, (place as *const u64).read_unaligned()),
                    }
                },
                Step::General if field.direction != Direction::In => {
                    write_field(out, values, field, Side::Answers, frame.capacities[index].into())
                }
                _ => {}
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
            out.null(field.offset);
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
            out.bytes(field.offset, before_zero(bytes(MOST_LETTERS)))
        }
        (Kind::Letter, _) => {}
        (Kind::Unsigned, Shape::Array(_) | Shape::List(_)) if field.bytes == 1 => {
            out.bytes(field.offset, bytes(MOST_VALUES))
        }
        _ => (0..count.min(MOST_VALUES)).for_each(|index| write_value(out, values, field, index, side)),
    }
}

fn write_value(out: &mut ValueWriter, values: Values, field: &Field, index: usize, side: Side) {
    let (Some(place), Some(number)) = (values.place(field, index), values.number(field, index)) else {
        return;
    };
    match field.kind {
        Kind::Text if number == 0 => out.null(field.offset),
        Kind::Text if side == Side::Arguments => {
            // SAFETY: the program has passed a C string.
            let text =
                unsafe { std::slice::from_raw_parts(number as _, libc::strnlen(number as _, LONGEST_TEXT)) };
            out.bytes(field.offset, text);
        }
        Kind::Text => out.bytes(field.offset, before_zero(&read_if_mapped(number as usize))),
        Kind::Structure(structure, selector) => {
            let selector = selector.and_then(|at| values.number(&values.fields()[usize::from(at)], index));
            let selector = selector.unwrap_or(number) as i32;
            // SAFETY: the description says that such a structure lies there.
            let members = unsafe { Values::new(structure.fields(selector), place) };
            let side =
                if side == Side::Answers && field.direction == Direction::Out { Side::Whole } else { side };
            out.open(field.offset, selector);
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
        _ => out.number(field.offset, number),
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
