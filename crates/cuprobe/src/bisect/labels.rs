//! Reads the version list, as people type it.

use super::order::{self, Order};
use crate::cli::console;
use crate::cli::text::{printable, shorten};
use crate::error::{Error, Result};
use crate::files::{self, TypedLine};
use std::collections::HashMap;
use std::path::Path;

pub const MOST_LABELS: usize = 10_000;
const LONGEST_LABEL: usize = 255;
const LARGEST_LIST_MIB: u64 = 4;

/// Unless it is taken `as_listed`, a list is refused if it looks like a mistake.
pub fn read(path: &Path, as_listed: bool) -> Result<Vec<String>> {
    let mut lines = files::read_typed(path, LARGEST_LIST_MIB)?;
    lines.retain(|line| !line.content.is_empty());
    let mut lines_of = HashMap::new();
    for TypedLine { number, content: label, .. } in &lines {
        let refuse = |problem: String| Err(Error::line(path, *number, problem));
        let shown = shorten(label, 40);
        if let Some(advice) = decoration(label).filter(|_| !as_listed) {
            return refuse(format!("{shown:?} {advice}. If the whole line is the label, add --as-listed"));
        } else if label.contains('\u{fffd}') || printable(label) != *label {
            return refuse(format!("{shown:?} has a tab, a control character or bytes that are not UTF-8"));
        } else if label.len() > LONGEST_LABEL {
            return refuse(format!("a label may have {LONGEST_LABEL} bytes at most"));
        } else if let Some(earlier) = lines_of.insert(label, number) {
            return refuse(format!("{label} is a duplicate of line {earlier}"));
        }
    }
    if !(2..=MOST_LABELS).contains(&lines.len()) {
        return Err(Error::file(
            path,
            format!("needs 2 to {MOST_LABELS} labels, one a line, and has {}", lines.len()),
        ));
    }
    let labels: Vec<_> = lines.iter().map(|line| line.content.clone()).collect();
    if !as_listed {
        check_order(path, &lines, &labels)?;
    }
    Ok(labels)
}

/// What is wrong with a line that was pasted from elsewhere, and holds more than a label.
fn decoration(label: &str) -> Option<&'static str> {
    const QUOTES: [char; 7] = ['"', '\'', '`', '\u{201c}', '\u{201d}', '\u{2018}', '\u{2019}'];
    let is_hash =
        |word: &str| (7..=64).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_item_number =
        |word: &str| word.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u32>().is_ok());
    let words: Vec<_> = label.split_whitespace().collect();
    // `git log --graph` puts a star before each commit.
    let is_from_git = matches!(words.strip_prefix(&["*"]).unwrap_or(&words), [hash, _, ..] if is_hash(hash));
    let before_separator = label.split_once([',', ';']).map(|(before, _)| before.trim());
    match words[..] {
        _ if is_from_git => Some(
            "looks like a line of `git log --oneline`; give --commits OLD..NEW, or list only the hashes, oldest first",
        ),
        [bullet, _, ..]
            if ["-", "*", "+", "\u{2022}", "\u{2013}"].contains(&bullet) || is_item_number(bullet) =>
        {
            Some("starts with a bullet or an item's number; remove it")
        }
        _ if label.ends_with([',', ';'])
            || before_separator.is_some_and(|first| order::numbers(first).is_some() || is_hash(first)) =>
        {
            Some("has a comma or a semicolon; put one label on each line, and nothing else")
        }
        _ if label.trim_start_matches('[').starts_with(QUOTES)
            && label.trim_end_matches(']').ends_with(QUOTES) =>
        {
            Some("is in quotes; remove them")
        }
        _ => None,
    }
}

fn check_order(path: &Path, lines: &[TypedLine], labels: &[String]) -> Result<()> {
    let out_of_turn = |indices: [usize; 2]| {
        let [earlier, later] = indices.map(|index| &lines[index]);
        format!(
            "{} on line {} is newer than {} on line {}",
            earlier.content, earlier.number, later.content, later.number
        )
    };
    let warning = match order::of(labels) {
        Order::OldestFirst => return Ok(()),
        Order::Alphabetical { first_step_back } => {
            let problem = format!(
                "{}: the list is in alphabetical order, as from `ls`. Sort it with `sort -V`, or add --as-listed",
                out_of_turn(first_step_back)
            );
            return Err(Error::file(path, problem));
        }
        Order::NewestFirst => {
            "the newest version comes first, so `first-bad` and `first-fixed` count from the newest; `sort -V` turns the list round".into()
        }
        Order::Mixed { first_step_back } => format!("{}; the list is taken as it is", out_of_turn(first_step_back)),
    };
    console::warn(&format!("warning: {}: {warning}", path.display()));
    Ok(())
}
