//! An expectations file with some lines removed and others added, and sorted.

use super::file::{Expectations, Rule};
use crate::cli::text::first_word;
use std::collections::BTreeMap;

const HEADING: &str = "# Known results, for `cuprobe run --expect`. A case that no line covers must pass.
# A line is a case or a pattern, and then: fail [KIND], flaky [KIND], skip or omit.";

/// No comment is lost.
pub fn rewrite(file: &Expectations, removed: &[&Rule], mut added: Vec<String>) -> String {
    let removed: Vec<_> = removed.iter().map(|rule| rule.line.number).collect();

    // What comes before the last blank line above the first rule is about the whole file.
    let (mut top, mut bottom) = (Vec::new(), file.below.clone());
    match file.rules.first() {
        Some(first) => top.extend_from_slice(&first.above[..heading_length(&first.above)]),
        None if bottom.is_empty() => top.extend([HEADING.into(), String::new()]),
        None => top = std::mem::take(&mut bottom),
    }

    // The lines of each pattern, with the comments that move with them.
    let mut by_pattern = BTreeMap::<String, Vec<String>>::new();
    for (index, rule) in file.rules.iter().enumerate() {
        let key = rule.pattern.text.to_lowercase();
        let lines = by_pattern.entry(key.clone()).or_default();
        lines.extend_from_slice(&rule.above[if index == 0 { top.len() } else { 0 }..]);
        let comment = &rule.line.comment;
        if !removed.contains(&rule.line.number) {
            lines.push(rule.line.text.clone());
        } else if let Some(at) = added.iter().position(|line| first_word(line).to_lowercase() == key) {
            lines.push(format!("{}  {comment}", added.remove(at)).trim_end().into());
        } else if !comment.is_empty() {
            lines.push(format!("# {}  {comment}", rule.pattern.text));
        }
    }
    for line in added {
        by_pattern.entry(first_word(&line).to_lowercase()).or_default().push(line);
    }

    let lines = top.into_iter().chain(by_pattern.into_values().flatten()).chain(bottom);
    lines.map(|line| line + "\n").collect()
}

fn heading_length(lines: &[String]) -> usize {
    lines.iter().rposition(String::is_empty).map_or(0, |blank| blank + 1)
}
