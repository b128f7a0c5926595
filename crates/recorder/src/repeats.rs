//! Telling cheaply that a call is the same as the last of its name.
//!
//! Nine in ten of PyTorch's calls ask again for the current device or the like. The program's own work drives our
//! data out of the CPU's cache between them, so what is looked at here is kept small.

use crate::arguments::{Form, Step};
use crate::trampoline::Frame;
use std::ops::Range;

const MOST_ARGUMENTS: usize = 3;

/// What counts of the arguments of a call that takes only a few numbers, and gives at most eight bytes of numbers.
#[derive(Default)]
pub struct Pattern {
    /// The bits of each argument that count.
    masks: [u64; MOST_ARGUMENTS],
    /// The size of what each argument leads to, if it is an output.
    answer_bytes: [u8; MOST_ARGUMENTS],
}

impl Pattern {
    /// `None` for any other call. Without a description, nothing counts but the result.
    pub fn of(form: Option<&Form>) -> Option<Self> {
        let mut pattern = Self::default();
        let Some(form) = form else { return Some(pattern) };
        if form.call.work.is_some() || !form.is_all_words || form.steps.len() > MOST_ARGUMENTS {
            return None;
        }
        for (index, &step) in form.steps.iter().enumerate() {
            match step {
                Step::Number { bytes, .. } => pattern.masks[index] = u64::MAX >> (64 - 8 * bytes),
                Step::Output { bytes, .. } => pattern.answer_bytes[index] = bytes,
                Step::Nothing | Step::General => return None,
            }
        }
        (pattern.answer_bytes.iter().sum::<u8>() <= 8).then_some(pattern)
    }

    /// Of an output, only whether it is null.
    #[inline]
    fn argument(&self, frame: &Frame, index: usize) -> u64 {
        let word = frame.integers[index];
        let leads_to_an_answer = (self.answer_bytes[index] != 0) & (word != 0);
        word & self.masks[index] | u64::from(leads_to_an_answer)
    }

    /// # Safety
    /// The frame must be that of a valid call with this pattern, which has returned the code.
    #[inline]
    pub unsafe fn outcome(&self, frame: &Frame, code: i32) -> Outcome {
        let mut answers = 0;
        for index in 0..MOST_ARGUMENTS {
            let place = frame.integers[index];
            let bytes = self.answer_bytes[index];
            if bytes == 0 || place == 0 || code != 0 {
                continue;
            }
            // SAFETY: the program has given room for a number of that size.
            answers = unsafe {
                match bytes {
                    4 => answers << 32 | u64::from((place as *const u32).read_unaligned()),
                    _ => (place as *const u64).read_unaligned(),
                }
            };
        }
        Outcome { code, answers }
    }
}

#[derive(PartialEq)]
pub struct Outcome {
    code: i32,
    answers: u64,
}

/// The last call of one name that was written in full. It fills one line of the cache.
#[derive(Default)]
#[repr(align(64))]
pub struct Memory {
    /// The code of the library that made it.
    caller: Range<usize>,
    arguments: [u64; MOST_ARGUMENTS],
    /// Of the last return that was written in full since, if that call was quick.
    pub outcome: Option<Outcome>,
}

impl Memory {
    pub fn new(pattern: &Pattern, frame: &Frame, caller: Range<usize>) -> Self {
        Self { caller, arguments: std::array::from_fn(|index| pattern.argument(frame, index)), outcome: None }
    }

    #[inline]
    pub fn is_of(&self, pattern: &Pattern, frame: &Frame) -> bool {
        self.caller.contains(&frame.return_address)
            && (0..MOST_ARGUMENTS).all(|index| self.arguments[index] == pattern.argument(frame, index))
    }
}

/// One for each target that the thread has named in its block.
#[derive(Default)]
pub struct Memories {
    /// By a target's id: the place of its memory, or a place past the end.
    places: Vec<u16>,
    memories: Vec<Memory>,
}

impl Memories {
    #[inline]
    pub fn get(&mut self, target: u32) -> Option<&mut Memory> {
        self.memories.get_mut(usize::from(*self.places.get(target as usize)?))
    }

    /// Adds one that fits no call.
    pub fn add(&mut self, target: u32) {
        let id = target as usize;
        self.places.resize(self.places.len().max(id + 1), u16::MAX);
        // A block has room for far fewer names.
        self.places[id] = self.memories.len() as u16;
        self.memories.push(Memory::default());
    }

    pub fn clear(&mut self) {
        self.places.clear();
        self.memories.clear();
    }
}
