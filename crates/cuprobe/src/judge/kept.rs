//! How much of a program's output is stored.

use crate::text::{printable, shorten};

const MOST_DIAGNOSIS_LINES: usize = 24;
const LONGEST_KEPT_LINE: usize = 500;

/// Outside text as it is stored: short, and safe to show.
pub fn keep(line: &str) -> String {
    printable(&shorten(line, LONGEST_KEPT_LINE))
}

pub fn keep_diagnosis(diagnosis: &mut Vec<String>, line: &str) {
    if diagnosis.len() < MOST_DIAGNOSIS_LINES {
        diagnosis.push(keep(line));
    }
}
