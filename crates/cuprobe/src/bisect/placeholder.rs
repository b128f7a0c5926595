//! How a label takes the place of `{}` in a command, without a shell ever parsing it.

use crate::cli::text::bytes_contain;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

pub const VARIABLE: &str = "CUPROBE_VERSION";

pub fn is_in(word: &OsStr) -> bool {
    bytes_contain(word.as_bytes(), "{}")
}

/// The command with each `{}` filled in. The script of `sh -c` gets a variable instead.
pub fn fill(command: &[OsString], label: &str) -> Vec<OsString> {
    // The script sets it itself, since sudo or a container would drop it from the environment.
    let export = OsString::from(format!("export {VARIABLE}='{}'; ", label.replace('\'', r"'\''")));
    let word = |(at, word): (usize, &OsString)| match expects_a_script(&command[..at]) {
        true => [export.clone(), shell_script(word)].into_iter().collect(),
        false => replace(word, |_| label.into()),
    };
    command.iter().enumerate().map(word).collect()
}

/// Whether these words end in a shell and its options, `-c` among them.
fn expects_a_script(words: &[OsString]) -> bool {
    let is_shell = |word: &OsString| {
        let name = Path::new(word).file_name().unwrap_or_default();
        ["sh", "bash", "dash", "ash", "ksh", "zsh"].iter().any(|&shell| name == shell)
    };
    let Some(shell) = words.iter().rposition(is_shell) else {
        return false;
    };
    let (mut options, mut has_c) = (words[shell + 1..].iter(), false);
    while let Some(option) = options.next() {
        match option.as_bytes() {
            [b'-', b'-', ..] => {}
            [b'-' | b'+', letters @ ..] => {
                has_c |= letters.contains(&b'c');
                if letters.iter().any(|letter| b"oO".contains(letter)) && options.next().is_none() {
                    return false;
                }
            }
            _ => return false,
        }
    }
    has_c
}

/// Turns each `{}` into a use of the variable, in the form that its quoting calls for, so that the
/// shell never parses a label as code.
pub fn shell_script(script: &OsStr) -> OsString {
    replace(script, |before| match innermost(before) {
        Some(Within::DoubleQuotes | Within::Arithmetic) => format!("${{{VARIABLE}}}"),
        Some(Within::SingleQuotes) => format!("'\"${VARIABLE}\"'"),
        _ => format!("\"${VARIABLE}\""),
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    SingleQuotes,
    DoubleQuotes,
    Backquotes,
    Parentheses,
    Arithmetic,
    Comment,
}

/// What is still open at the end of this part of a script.
fn innermost(script: &[u8]) -> Option<Within> {
    use Within::*;
    let (mut open, mut bytes) = (Vec::new(), script.iter().enumerate());
    while let Some((at, &byte)) = bytes.next() {
        let (within, before) = (open.last().copied(), &script[..at]);
        match (within, byte) {
            (Some(SingleQuotes), b'\'')
            | (Some(DoubleQuotes), b'"')
            | (Some(Backquotes), b'`')
            | (Some(Parentheses | Arithmetic), b')')
            | (Some(Comment), b'\n') => drop(open.pop()),
            (Some(SingleQuotes | Comment), _) => {}
            (_, b'\\') => drop(bytes.next()),
            (_, b'`') => open.push(Backquotes),
            (_, b'(') if before.ends_with(b"$") => open.push(Parentheses),
            (Some(DoubleQuotes), _) => {}
            (_, b'(') if within == Some(Arithmetic) || before.ends_with(b"$(") => open.push(Arithmetic),
            (_, b'(') => open.push(Parentheses),
            (_, b'\'') => open.push(SingleQuotes),
            (_, b'"') => open.push(DoubleQuotes),
            (_, b'#') if before.last().is_none_or(u8::is_ascii_whitespace) => open.push(Comment),
            _ => {}
        }
    }
    open.pop()
}

/// `filling` is given the text before the `{}`.
fn replace(word: &OsStr, filling: impl Fn(&[u8]) -> String) -> OsString {
    let (bytes, mut out, mut at) = (word.as_bytes(), Vec::new(), 0);
    while at < bytes.len() {
        if bytes[at..].starts_with(b"{}") {
            out.extend(filling(&bytes[..at]).bytes());
            at += 2;
        } else {
            out.push(bytes[at]);
            at += 1;
        }
    }
    OsString::from_vec(out)
}
