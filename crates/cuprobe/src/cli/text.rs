//! Keeps outside text inert in a terminal, a shell command or Markdown, and lays out tables.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// Control characters, direction overrides, and the two code points that XML forbids.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => out.push(' '),
            c if is_unprintable(c) => out.extend(c.escape_default()),
            c => out.push(c),
        }
    }
    out
}

pub fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

/// One word for any POSIX shell, on one line.
pub fn quote(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref();
    quote_if_printable(word).unwrap_or_else(|| quote_with_printf(word.as_bytes()))
}

pub fn quote_if_printable(word: &OsStr) -> Option<String> {
    let text = word.to_str().filter(|text| !text.contains(is_unprintable))?;
    shlex::try_quote(text).ok().map(String::from)
}

/// Older shells, dash among them, do not know `$'\t'`.
fn quote_with_printf(word: &[u8]) -> String {
    let final_newlines = word.iter().rev().take_while(|&&byte| byte == b'\n').count();
    let mut format = String::new();
    for &byte in &word[..word.len() - final_newlines] {
        if byte.is_ascii_alphanumeric() || b" ./_=".contains(&byte) {
            format.push(byte.into());
        } else {
            format += &format!("\\{byte:03o}");
        }
    }
    // `$(...)` drops final newlines. A shell's IFS is a space, a tab and a newline.
    format!("\"$(printf '{format}'){}\"", "${IFS#??}".repeat(final_newlines))
}

pub fn quote_all(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// A code span, the one place where a bug tracker makes no link, mention or markup of text.
pub fn markdown_code(text: &str) -> String {
    let text = printable(text);
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let pad = if longest_run > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

pub fn bytes_contain(haystack: &[u8], needle: &str) -> bool {
    memchr::memmem::find(haystack, needle.as_bytes()).is_some()
}

pub fn first_word(text: &str) -> &str {
    text.split_whitespace().next().unwrap_or("")
}

/// The items that share each key, in order of appearance.
pub fn group_by<K: PartialEq, T>(all: impl Iterator<Item = (K, T)>) -> Vec<(K, Vec<T>)> {
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for (key, item) in all {
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, items)) => items.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups
}

/// Each item once, in order of appearance.
pub fn distinct<T: PartialEq>(all: impl Iterator<Item = T>) -> Vec<T> {
    group_by(all.map(|item| (item, ()))).into_iter().map(|(item, _)| item).collect()
}

pub fn table(rows: &[Vec<String>]) -> String {
    let mut widths = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = printable(cell).chars().count().max(*width);
        }
    }
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(&widths);
        let line: String =
            cells.map(|(cell, width)| format!("{:1$}  ", printable(cell), (*width).min(200))).collect();
        line.trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}
