//! What a device buffer should hold, what should have put it there, and what it held before.

use super::{Mismatch, Stage};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

pub type Words = Rc<Vec<u32>>;
pub type Judge = Box<dyn Fn(&Mismatch) -> Stage>;
pub type Shared = Rc<RefCell<Record>>;

/// Earlier contents are kept up to this many words a buffer (64 rounds of a wedge probe), and at least two.
const HISTORY_WORDS: usize = 1 << 21;

pub struct Record {
    pub name: &'static str,
    pub address: u64,
    pub is_float: bool,
    pub expected: Words,
    pub origin: Origin,
    /// The latest contents that a readback confirmed, however long ago.
    pub verified: Option<Words>,
    /// Whether contents before the expected ones were confirmed. If not, they could be anything.
    pub primed: bool,
    history: VecDeque<Words>,
}

/// The operation that writes a buffer.
pub struct Origin {
    pub stage: Stage,
    /// The buffers that it reads, each with what it should have held then.
    pub inputs: Vec<(Shared, Words)>,
    pub race: Option<Race>,
    /// Names the stage once inputs and readback are cleared, where the probe knows better than `stage`.
    pub judge: Option<Judge>,
}

/// What an operation gives if it runs before its inputs are ready.
pub struct Race {
    /// Whether that can produce this word at this index.
    pub gives: Box<dyn Fn(usize, u32) -> bool>,
    /// An input comes from another stream, so a race is as likely as a lost launch.
    pub crosses_streams: bool,
}

impl Origin {
    pub fn new(stage: Stage, inputs: &[&Shared]) -> Origin {
        let inputs = inputs.iter().map(|&input| (input.clone(), input.borrow().expected.clone())).collect();
        Origin { stage, inputs, race: None, judge: None }
    }
}

impl Record {
    /// A buffer that nothing has written yet.
    pub fn new(name: &'static str, address: u64, is_float: bool) -> Record {
        let origin = Origin::new(Stage::Unknown, &[]);
        Record {
            name,
            address,
            is_float,
            expected: Words::default(),
            origin,
            verified: None,
            primed: false,
            history: VecDeque::new(),
        }
    }

    pub fn expect(&mut self, words: Vec<u32>, origin: Origin) {
        self.primed = self.verified.is_some();
        self.origin = origin;
        let previous = std::mem::replace(&mut self.expected, Rc::new(words));
        if !previous.is_empty() {
            self.history.truncate((HISTORY_WORDS / previous.len()).max(2) - 1);
            self.history.push_front(previous);
        }
    }

    /// Whether another buffer shares addresses with this one.
    pub(super) fn overlaps(&self, other: &Record) -> bool {
        let end = |record: &Record| record.address + 4 * record.expected.len() as u64;
        !std::ptr::eq(self, other) && self.address < end(other) && other.address < end(self)
    }

    /// What the buffer held, or was meant to hold, before; the latest first.
    pub fn earlier(&self) -> impl Iterator<Item = &Words> {
        self.history.iter().chain(self.verified.iter().filter(|words| !Rc::ptr_eq(words, &self.expected)))
    }
}
