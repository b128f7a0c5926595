//! The results that nothing has checked yet. A case that ends with any is a broken probe, never OK.

use std::panic::Location;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A place in a probe's source.
pub(super) type Place = &'static Location<'static>;

/// Stands for one expectation of one buffer.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Entry(u64);

struct Expectation {
    entry: Entry,
    /// Empty outside any case.
    case: &'static str,
    buffer: &'static str,
    place: Place,
    /// An upload or a memset, which a later kernel may read without saying so.
    is_input: bool,
}

pub(super) struct Ledger {
    case: &'static str,
    count: u64,
    open: Vec<Expectation>,
    /// The latest call that changes memory, if nothing has been read back or compared since.
    unseen_work: Option<(&'static str, Option<Place>)>,
}

/// Something that a probe left unchecked.
pub(super) struct Slip {
    pub place: Option<Place>,
    pub text: String,
}

/// One for each worker, since a buffer does not know its run.
pub(super) fn ledger() -> MutexGuard<'static, Ledger> {
    static LEDGER: Mutex<Ledger> =
        Mutex::new(Ledger { case: "", count: 0, open: Vec::new(), unseen_work: None });
    LEDGER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Hears of every driver call, so that work with no expectation at all is noticed too.
pub(super) fn note_call(call: &str) {
    const WORK: [(&str, &str); 4] = [
        ("cuLaunch", "a launch"),
        ("cuGraphLaunch", "a graph's launch"),
        ("cuMemcpy", "a copy"),
        ("cuMemset", "a memset"),
    ];
    if call == "cuMemcpyDtoH_v2" {
        ledger().unseen_work = None;
    } else if let Some((_, work)) = WORK.iter().find(|(start, _)| call.starts_with(start)) {
        ledger().unseen_work = Some((work, None));
    }
}

impl Ledger {
    pub fn enter_case(&mut self, case: &'static str) {
        self.case = case;
    }

    pub fn open(&mut self, buffer: &'static str, place: Place, is_input: bool) -> Entry {
        self.count += 1;
        let entry = Entry(self.count);
        self.open.push(Expectation { entry, case: self.case, buffer, place, is_input });
        entry
    }

    pub fn is_open(&self, entry: Entry) -> bool {
        self.open.iter().rev().any(|expectation| expectation.entry == entry)
    }

    /// Adds where the latest work was queued.
    pub fn work_was_at(&mut self, place: Place) {
        if let Some((_, at)) = &mut self.unseen_work {
            *at = Some(place);
        }
    }

    /// Notes a comparison, which covers `entries`. That of a result covers the case's inputs too.
    pub fn note_comparison(&mut self, entries: &[Entry], is_of_a_result: bool) {
        let case = self.case;
        self.unseen_work = None;
        self.open.retain(|open| {
            let is_its_input = is_of_a_result && open.is_input && open.case == case;
            !(is_its_input || entries.contains(&open.entry))
        });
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
        let unseen = self
            .unseen_work
            .take()
            .map(|(work, place)| Slip { place, text: format!("no check follows {work}") });
        unchecked.or(unseen)
    }
}
