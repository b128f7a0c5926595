//! Reads the version list, as people type it.

use crate::error::{Error, Result};
use crate::files;
use crate::text::{printable, shorten};
use std::collections::HashMap;
use std::path::Path;

const MOST_LABELS: usize = 10_000;
const LONGEST_LABEL: usize = 255;
const LARGEST_LIST_MIB: u64 = 4;

pub fn read(path: &Path) -> Result<Vec<String>> {
    let text = files::read_text(path, LARGEST_LIST_MIB)?.replace("\r\n", "\n");
    let mut labels = Vec::new();
    let mut lines_of = HashMap::new();
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        let label = without_comment(line);
        let refuse = |problem: String| Err(Error::line(path, number, problem));
        if label.is_empty() {
            continue;
        } else if label.contains('\u{fffd}') || printable(label) != label {
            let shown = shorten(label, 40);
            return refuse(format!("{shown:?} has a tab, a control character or bytes that are not UTF-8"));
        } else if label.len() > LONGEST_LABEL {
            return refuse(format!("a label may have {LONGEST_LABEL} bytes at most"));
        } else if let Some(earlier) = lines_of.insert(label, number) {
            return refuse(format!("{label} is a duplicate of line {earlier}"));
        }
        labels.push(label.to_owned());
    }
    match labels.len() {
        2..=MOST_LABELS => Ok(labels),
        count => {
            Err(Error::file(path, format!("needs 2 to {MOST_LABELS} labels, one a line, and has {count}")))
        }
    }
}

/// A `#` starts a comment unless it is inside a word, as in `pr#12`.
fn without_comment(line: &str) -> &str {
    let is_blank = |c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}' | '\u{1a}');
    let starts_word = |&at: &usize| line[..at].chars().next_back().is_none_or(is_blank);
    let comment = line.match_indices('#').map(|(at, _)| at).find(starts_word);
    line[..comment.unwrap_or(line.len())].trim_matches(is_blank)
}
