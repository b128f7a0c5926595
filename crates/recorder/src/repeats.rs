//! Telling cheaply that a call is the same as the last of its name from its library.
//!
//! Nine in ten of PyTorch's calls ask again for the current device or the like. Its own work between them fills the
//! CPU's caches and branch predictors, so this looks at little memory, and reads answers without branching.

use crate::arguments::{Form, Step, mask_of};
use crate::trampoline::Frame;
use std::ops::Range;

const MOST_ARGUMENTS: usize = 3;
/// Of four bytes each.
const MOST_PIECES: usize = 2;

/// Four bytes of an answer.
#[derive(Clone, Copy, Default)]
struct Piece {
    is_used: bool,
    /// The argument that leads to the answer.
    argument: u8,
    offset: u8,
}

/// What counts of the arguments of a call that takes only a few numbers, and gives at most eight bytes of numbers.
#[derive(Default)]
pub struct Pattern {
    /// The bits of each argument that count.
    masks: [u64; MOST_ARGUMENTS],
    pieces: [Piece; MOST_PIECES],
}

impl Pattern {
    /// `None` for any other call. Without a description, nothing counts but the result.
    pub fn of(form: Option<&Form>) -> Option<Self> {
        let mut pattern = Self::default();
        let Some(form) = form else { return Some(pattern) };
        if form.call.work.is_some() || !form.is_all_words || form.steps.len() > MOST_ARGUMENTS {
            return None;
        }
        let mut pieces = pattern.pieces.iter_mut();
        for (index, &step) in form.steps.iter().enumerate() {
            match step {
                Step::Number { bytes, .. } => pattern.masks[index] = mask_of(bytes),
                Step::Output { bytes, .. } => {
                    for offset in (0..bytes).step_by(4) {
                        *pieces.next()? = Piece { is_used: true, argument: index as u8, offset };
                    }
                }
                Step::Nothing | Step::General => return None,
            }
        }
        Some(pattern)
    }

    #[inline]
    fn has_a_null_output(&self, frame: &Frame) -> bool {
        let is_null = |piece: Piece| piece.is_used & (piece.start(frame) == 0);
        is_null(self.pieces[0]) | is_null(self.pieces[1])
    }

    /// # Safety
    /// The frame must be that of a valid call with this pattern, which has returned the code.
    #[inline]
    pub unsafe fn outcome(&self, frame: &Frame, code: i32) -> Outcome {
        let read = |piece: Piece| {
            let place = piece.start(frame).wrapping_add(piece.offset.into()) as *const u32;
            let is_written = piece.is_used & (code == 0) & (piece.start(frame) != 0);
            // SAFETY: the program has given room for the answer.
            unsafe { std::hint::select_unpredictable(is_written, place, &0).read_unaligned() }
        };
        Outcome { code, answers: [read(self.pieces[0]), read(self.pieces[1])] }
    }
}

impl Piece {
    #[inline]
    fn start(self, frame: &Frame) -> u64 {
        frame.integers[usize::from(self.argument) % frame.integers.len()]
    }
}

#[derive(PartialEq)]
pub struct Outcome {
    code: i32,
    answers: [u32; MOST_PIECES],
}

/// The last call of one name from one library that was written in full. It fills one line of the cache.
#[derive(Default)]
#[repr(align(64))]
pub struct Memory {
    /// The library's code.
    caller: Range<usize>,
    /// The place of the memory for the same name and another library.
    next: Option<u16>,
    /// A call with a null output is always written in full.
    may_be_repeated: bool,
    arguments: [u64; MOST_ARGUMENTS],
    /// Of the last return that was written in full since, if that call was quick.
    pub outcome: Option<Outcome>,
}

impl Memory {
    pub fn set(&mut self, pattern: &Pattern, frame: &Frame) {
        self.may_be_repeated = !pattern.has_a_null_output(frame);
        self.arguments = std::array::from_fn(|index| frame.integers[index] & pattern.masks[index]);
        self.outcome = None;
    }

    #[inline]
    pub fn is_repeated_by(&self, pattern: &Pattern, frame: &Frame) -> bool {
        let is_same = |index: usize| frame.integers[index] & pattern.masks[index] == self.arguments[index];
        self.may_be_repeated && (0..MOST_ARGUMENTS).all(is_same) && !pattern.has_a_null_output(frame)
    }
}

/// One for each name and library that the thread has used in its block. Its place is the symbol's id there.
#[derive(Default)]
pub struct Memories {
    /// By a target's id: the place of its first memory.
    firsts: Vec<Option<u16>>,
    memories: Vec<Memory>,
}

impl Memories {
    /// The place of the memory for this target, as called by the library whose code has this address.
    #[inline]
    pub fn find(&self, target: u32, address: usize) -> Option<u16> {
        let mut place = (*self.firsts.get(target as usize)?)?;
        loop {
            let memory = &self.memories[usize::from(place)];
            if memory.caller.contains(&address) {
                return Some(place);
            }
            place = memory.next?;
        }
    }

    #[inline]
    pub fn at(&mut self, place: u16) -> &mut Memory {
        &mut self.memories[usize::from(place)]
    }

    /// Gives its place. It comes after the target's others, since the first library to call is likely to call most.
    pub fn add(&mut self, target: u32, caller: Range<usize>) -> u16 {
        // A block has room for far fewer names.
        let place = self.memories.len() as u16;
        self.memories.push(Memory { caller, ..Memory::default() });
        let id = target as usize;
        self.firsts.resize(self.firsts.len().max(id + 1), None);
        let mut last = *self.firsts[id].get_or_insert(place);
        while last != place {
            last = *self.at(last).next.get_or_insert(place);
        }
        place
    }

    pub fn clear(&mut self) {
        self.firsts.clear();
        self.memories.clear();
    }
}
