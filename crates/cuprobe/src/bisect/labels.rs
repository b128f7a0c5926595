//! The version list, and how a label gets into a command.

use crate::error::{Error, Result};
use crate::files;
use crate::judge::Driver;
use crate::text::{printable, shorten};
use probe_core::driver::identity::is_driver_version;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

pub const VARIABLE: &str = "CUPROBE_VERSION";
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

pub fn has_placeholder(word: &OsStr) -> bool {
    files::contains(word.as_bytes(), "{}")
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

/// Which fields of the DRIVER line must agree with a label that is a driver version.
#[derive(Clone, Copy, PartialEq, argh::FromArgValue)]
pub enum Verify {
    Both,
    Library,
    Kernel,
    None,
}

fn number(label: &str) -> &str {
    let label = label.strip_prefix(['R', 'r', 'v']).unwrap_or(label);
    label.split(['-', '_', '+', ' ']).next().unwrap_or(label)
}

/// The driver version that each label names, if it does.
pub fn driver_versions(labels: &[String]) -> Vec<Option<&str>> {
    // Bare numbers are driver branches only if they all look like one; build numbers do not.
    let bare = labels.iter().filter_map(|label| number(label).parse::<u32>().ok());
    let are_branches = { bare }.all(|n| n == 418 || ((390..1000).contains(&n) && n % 5 == 0));
    let is_version = |text: &&str| is_driver_version(text) || (are_branches && text.parse::<u32>().is_ok());
    labels.iter().map(|label| Some(number(label)).filter(is_version)).collect()
}

/// Whether `shown` is `wanted`, or a release of that branch.
pub fn is_release_of(wanted: &str, shown: &str) -> bool {
    let mut shown = shown.split('.').map(str::parse::<u32>);
    wanted.split('.').all(|part| Some(part.parse()) == shown.next())
}

/// The field of the DRIVER line that contradicts the version, if one does.
pub fn contradiction(wanted: &str, driver: &Driver, verify: Verify) -> Option<String> {
    let fields = [(Verify::Library, "version", &driver.version), (Verify::Kernel, "kernel", &driver.kernel)];
    fields.into_iter().find_map(|(part, name, shown)| {
        let shown = shown.as_ref().filter(|_| verify == part || verify == Verify::Both)?;
        (!is_release_of(wanted, shown)).then(|| format!("the DRIVER line shows {name}={shown}"))
    })
}
