//! The host memory that downloads land in.
//!
//! It is poisoned ahead of time, so that nothing delays a readback. It is never freed, since a faulty
//! driver may write to it after the call has returned. What has landed is copied out once.

use crate::check::POISON;
use crate::driver::{Driver, HostMemory, Result, Word};
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Larger areas are made only when a download needs one.
const MOST_WORDS_AHEAD: usize = 1 << 20;
/// An area that a download left unfinished may still be written to, so it is set aside. Only beyond this many
/// words are such areas reused, to bound the memory. The run has long failed by then.
const MOST_WORDS_SET_ASIDE: usize = 1 << 24;
/// A download runs at half the speed if its target is in the CPU's cache. So after this many downloads, as
/// in a long loop, several areas take turns.
const DOWNLOADS_BEFORE_TURNS: u64 = 64;
/// Enough that each has left the cache when its turn comes.
const AREAS_IN_TURNS: usize = 32;
/// Larger areas do not stay in the cache anyway.
const MOST_WORDS_IN_TURNS: usize = 1 << 16;

struct Areas {
    /// The one that was used last is at the back.
    poisoned: VecDeque<HostMemory<u32>>,
    set_aside: VecDeque<HostMemory<u32>>,
    downloads: u64,
}

fn areas() -> MutexGuard<'static, Areas> {
    static AREAS: Mutex<Areas> =
        Mutex::new(Areas { poisoned: VecDeque::new(), set_aside: VecDeque::new(), downloads: 0 });
    AREAS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Areas {
    fn take(&mut self, len: usize, in_turn: bool) -> HostMemory<u32> {
        let fits = |area: &HostMemory<u32>| area.count() >= len;
        let index =
            if in_turn { self.poisoned.iter().position(fits) } else { self.poisoned.iter().rposition(fits) };
        index.and_then(|index| self.poisoned.remove(index)).unwrap_or_else(|| self.make(len))
    }

    fn make(&mut self, len: usize) -> HostMemory<u32> {
        let has_too_many = self.set_aside.iter().map(HostMemory::count).sum::<usize>() > MOST_WORDS_SET_ASIDE;
        let oldest = self.set_aside.iter().position(|area| has_too_many && area.count() >= len);
        let area = oldest.and_then(|index| self.set_aside.remove(index));
        // Powers of two, so that ever longer downloads leave few areas behind.
        let area = area.unwrap_or_else(|| HostMemory::pageable(len.next_power_of_two()));
        area.fill(POISON);
        area
    }
}

/// Makes sure that a download of `len` words finds its memory ready.
pub(crate) fn prepare(len: usize) {
    if len <= MOST_WORDS_AHEAD {
        let mut areas = areas();
        let area = areas.take(len, false);
        areas.poisoned.push_back(area);
    }
}

/// One blocking download of `len` words. What did not arrive by the end of the call reads as poison.
/// Without `may_take_turns`, a loop downloads to one address, as the originals do.
#[inline]
pub(crate) fn download<T: Word>(
    driver: &Driver,
    address: u64,
    len: usize,
    may_take_turns: bool,
) -> Result<Vec<T>> {
    let in_turn = may_take_turns && areas().downloads >= DOWNLOADS_BEFORE_TURNS;
    let area = areas().take(len, in_turn);
    let result = driver.copy_to_host_range(&area, 0..4 * len, address);
    let (values, is_unfinished) = area.take(len, POISON);

    let mut areas = areas();
    areas.downloads += 1;
    let size = area.count();
    let wants_more = in_turn && areas.poisoned.len() < AREAS_IN_TURNS && size <= MOST_WORDS_IN_TURNS;
    if is_unfinished {
        areas.set_aside.push_back(area);
    } else {
        areas.poisoned.push_back(area);
    }
    if is_unfinished || wants_more {
        let another = areas.make(size);
        areas.poisoned.push_back(another);
    }
    result.map(|()| values)
}
