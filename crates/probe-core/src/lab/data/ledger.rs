//! The results that nothing has checked yet. A case that ends with any is a broken probe, never OK.
//!
//! A case, or a port's experiment, ends in `internal-error` at the line in question if:
//!
//! - it makes no comparison beyond those of `run.seeded`, `run.reseed` and a hold;
//! - a buffer is told what to expect, and neither it nor a buffer that is made from it is compared;
//! - no comparison follows its last launch, copy or memset.
//!
//! So it does if it compares a buffer in which nothing is expected, or two empty arrays, or if it stops as
//! `Stop::Reported` without having reported a failure.

use crate::driver::description::Work;
use std::panic::Location;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A place in a probe's source.
pub(crate) type Place = &'static Location<'static>;

/// Stands for one expectation of one buffer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Entry(u64);

struct Expectation {
    entry: Entry,
    /// Empty outside any case.
    case: &'static str,
    buffer: &'static str,
    place: Place,
    /// Whether it is of an upload or a memset.
    is_input: bool,
    /// Whether the probe has asked for the expected contents, to build on them.
    was_read: bool,
    /// The expectations of its inputs. Checking it checks them too.
    sources: Vec<Entry>,
}

pub(crate) struct Ledger {
    /// The comparisons so far, not counting those of set-up.
    pub checks: u64,
    /// The case that is running; empty outside any case.
    pub case: &'static str,
    entries: u64,
    /// In the order of their entries.
    open: Vec<Expectation>,
    /// The latest launch, copy or memset, if nothing has been compared since.
    unseen_work: Option<(&'static str, Option<Place>)>,
}

/// Something that a probe left unchecked.
pub(crate) struct Slip {
    pub place: Option<Place>,
    pub text: String,
}

/// One for each worker, since a buffer does not know its run.
pub(crate) fn ledger() -> MutexGuard<'static, Ledger> {
    static LEDGER: Mutex<Ledger> =
        Mutex::new(Ledger { checks: 0, case: "", entries: 0, open: Vec::new(), unseen_work: None });
    LEDGER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Hears of all that is queued, so that work with no expectation at all is noticed too.
pub(crate) fn note_queued(work: Work) {
    let name = match work {
        Work::Launch => "a launch",
        Work::Graph => "a graph's launch",
        Work::Copy => "a copy",
        Work::Memset => "a memset",
        Work::Write => "a stream's write",
        Work::Callback => "a callback",
        Work::Order => return,
    };
    ledger().unseen_work = Some((name, None));
}

impl Ledger {
    pub fn open(&mut self, buffer: &'static str, place: Place, is_input: bool, sources: Vec<Entry>) -> Entry {
        self.entries += 1;
        let entry = Entry(self.entries);
        self.open.push(Expectation {
            entry,
            case: self.case,
            buffer,
            place,
            is_input,
            was_read: false,
            sources,
        });
        entry
    }

    fn index_of(&self, entry: Entry) -> Option<usize> {
        self.open.binary_search_by_key(&entry, |open| open.entry).ok()
    }

    pub fn note_read(&mut self, entry: Entry) {
        if let Some(index) = self.index_of(entry) {
            self.open[index].was_read = true;
        }
    }

    pub fn was_read(&self, entry: Entry) -> bool {
        self.index_of(entry).is_some_and(|index| self.open[index].was_read)
    }

    /// Says more exactly what the latest call was, and where.
    pub fn note_work(&mut self, work: &'static str, place: Place) {
        self.unseen_work = Some((work, Some(place)));
    }

    /// Notes that something has been looked at.
    pub fn note_look(&mut self) {
        self.unseen_work = None;
    }

    /// Notes that a buffer has been compared, which checks `entry` and all that it was made from.
    pub fn note_compared(&mut self, entry: Option<Entry>) {
        self.note_look();
        let mut entries = Vec::from_iter(entry);
        while let Some(entry) = entries.pop() {
            if let Some(index) = self.index_of(entry) {
                entries.extend(self.open.remove(index).sources);
            }
        }
    }

    /// Forgets the current case, and gives what it left unchecked.
    pub fn close_case(&mut self) -> Option<Slip> {
        let case = self.case;
        let of_the_case = || self.open.iter().filter(|open| open.case == case);
        // An unchecked result leaves its inputs unchecked too, so it is the better one to name.
        let expectation = of_the_case().find(|open| !open.is_input).or(of_the_case().next());
        let unchecked = expectation.map(|Expectation { buffer, place, .. }| Slip {
            place: Some(place),
            text: format!("what is expected in the buffer `{buffer}` was never checked"),
        });
        self.open.retain(|open| open.case != case);
        let unseen = self.unseen_work.take();
        unchecked.or(unseen.map(|(work, place)| Slip { place, text: format!("no check follows {work}") }))
    }
}
