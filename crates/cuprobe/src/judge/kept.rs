//! How much of a program's output is stored.

use crate::cli::text::{first_word, printable, shorten};
use probe_core::contract::Head;

const MOST_DIAGNOSIS_LINES: usize = 24;
/// The limit on THREAD lines, and on KERNEL lines. More would crowd out what follows them.
const MOST_OF_A_LIST: usize = 6;
const LONGEST_KEPT_LINE: usize = 500;

/// Outside text as it is stored: short, and safe to show.
pub fn keep(line: &str) -> String {
    printable(&shorten(line, LONGEST_KEPT_LINE))
}

pub fn keep_diagnosis(diagnosis: &mut Vec<String>, line: &str) {
    let head = first_word(line);
    let is_list_full = matches!(Head::named(head), Some(Head::Thread | Head::Kernel))
        && diagnosis.iter().filter(|kept| first_word(kept) == head).count() == MOST_OF_A_LIST;
    if diagnosis.len() < MOST_DIAGNOSIS_LINES && !is_list_full {
        diagnosis.push(keep(line));
    }
}
