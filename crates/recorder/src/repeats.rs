//! Telling cheaply that a call is the same as the last of its name.
//!
//! Nine in ten of PyTorch's calls ask again for the current device or the like. Writing each in full would slow a
//! training step by a sixth.

use crate::trampoline::Frame;
use cuda_driver::description::{Call, Direction, Kind, Shape};
use std::ops::Range;

const MOST_ARGUMENTS: usize = 3;
const MEMORIES: usize = 16;

type Words = [u64; MOST_ARGUMENTS];

/// What counts of the arguments of a call that takes only a few numbers, and gives only numbers.
#[derive(Default)]
pub struct Pattern {
    /// The bits of each argument that count.
    masks: Words,
    /// The size of what each argument leads to, if it is an output.
    answer_bytes: [u8; MOST_ARGUMENTS],
}

impl Pattern {
    /// `None` for any other call. Without a description, nothing counts but the result.
    pub fn of(call: Option<&Call>) -> Option<Self> {
        let mut pattern = Self::default();
        let Some(call) = call else { return Some(pattern) };
        if call.work.is_some() || call.arguments.len() > MOST_ARGUMENTS {
            return None;
        }
        for (index, field) in call.arguments.iter().enumerate() {
            use Kind::*;
            let is_an_integer = matches!(
                field.kind,
                Unsigned | Signed | Boolean | Constant(_) | Flags(_) | Handle(_) | Address(_)
            );
            match (is_an_integer, field.shape, field.direction, field.bytes) {
                (true, Shape::Value, _, bytes) => pattern.masks[index] = u64::MAX >> (64 - 8 * bytes),
                (true, Shape::Pointer, Direction::Out, bytes @ (4 | 8)) => {
                    pattern.answer_bytes[index] = bytes as u8
                }
                _ => return None,
            }
        }
        Some(pattern)
    }

    /// Of an output, only whether it is null.
    #[inline]
    pub fn arguments(&self, frame: &Frame) -> Words {
        std::array::from_fn(|index| match self.answer_bytes[index] {
            0 => frame.integers[index] & self.masks[index],
            _ => (frame.integers[index] != 0).into(),
        })
    }

    /// # Safety
    /// The frame must be that of a valid call with this pattern, which has returned the code.
    #[inline]
    pub unsafe fn outcome(&self, frame: &Frame, code: i32) -> Outcome {
        let answer = |index: usize| {
            let place = frame.integers[index];
            // SAFETY: the program has given room for a number of that size.
            unsafe {
                match self.answer_bytes[index] {
                    4 if code == 0 && place != 0 => (place as *const u32).read_unaligned().into(),
                    8 if code == 0 && place != 0 => (place as *const u64).read_unaligned(),
                    _ => 0,
                }
            }
        };
        Outcome { code, answers: std::array::from_fn(answer) }
    }
}

#[derive(PartialEq)]
pub struct Outcome {
    code: i32,
    answers: Words,
}

/// The last call of one name that was written in full.
#[derive(Default)]
pub struct Memory {
    /// The code of the library that made it.
    pub caller: Range<usize>,
    pub arguments: Words,
    /// Of the last return that was written in full since.
    pub outcome: Option<Outcome>,
}

/// Those of a few names. They hold only within one block.
#[derive(Default)]
pub struct Memories {
    targets: [Option<u32>; MEMORIES],
    memories: [Memory; MEMORIES],
    oldest: usize,
    /// Where the latest search ended, which is where the next most often does.
    latest: usize,
}

impl Memories {
    #[inline(always)]
    pub fn get(&mut self, target: u32) -> Option<&mut Memory> {
        if self.targets[self.latest % MEMORIES] != Some(target) {
            self.latest = self.targets.iter().position(|&known| known == Some(target))?;
        }
        Some(&mut self.memories[self.latest % MEMORIES])
    }

    pub fn set(&mut self, target: u32, memory: Memory) {
        if let Some(known) = self.get(target) {
            *known = memory;
        } else {
            self.targets[self.oldest] = Some(target);
            self.memories[self.oldest] = memory;
            self.oldest = (self.oldest + 1) % MEMORIES;
        }
    }
}
