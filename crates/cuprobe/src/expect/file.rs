//! Reads an expectations file, as people type it.

use crate::cli::text::shorten;
use crate::error::{Error, Result};
use crate::files::{self, TypedLine};
use crate::result::{Kind, OWN_RESULT, Pattern, full_name};
use std::path::{Path, PathBuf};

const LARGEST_FILE_MIB: u64 = 1;
const MOST_RULES: usize = 5000;
const WORDS: &str = "fail, flaky, skip or omit";

/// A result other than a pass.
#[derive(Clone, PartialEq)]
pub enum Known {
    Fail(Kind),
    /// A skip, or not being reached.
    Skip,
    /// Other cases' failures stop the probe before this one.
    NotRun,
}

#[derive(Clone, PartialEq)]
pub enum Expect {
    Always(Known),
    /// A pass, or else this. Without `besides`, any result.
    Flaky {
        besides: Option<Known>,
        /// Written `flaky own-result`: it covers none of the probe's cases.
        is_for_own_result: bool,
    },
    Omit,
}

pub struct Rule {
    pub pattern: Pattern,
    pub expect: Expect,
    pub line: TypedLine,
    /// The comments and blank lines between the rule before and this one.
    pub above: Vec<String>,
}

#[derive(Default)]
pub struct Expectations {
    pub path: PathBuf,
    pub rules: Vec<Rule>,
    /// The lines after the last rule.
    pub below: Vec<String>,
}

impl Expectations {
    pub fn read(path: &Path) -> Result<Self> {
        Self::from_lines(path, files::read_typed(path, LARGEST_FILE_MIB)?)
    }

    fn from_lines(path: &Path, lines: Vec<TypedLine>) -> Result<Self> {
        let mut file = Self { path: path.into(), ..Self::default() };
        for line in lines {
            let words: Vec<_> = line.content.split_whitespace().collect();
            let Some((pattern, words)) = words.split_first() else {
                file.below.push(line.text);
                continue;
            };
            let expect = parse(pattern, words)
                .map_err(|problem| Error::line(path, line.number, shorten(&problem, 300)))?;
            if file.rules.len() == MOST_RULES {
                return Err(Error::line(
                    path,
                    line.number,
                    format!("more than {MOST_RULES} lines; use patterns"),
                ));
            }
            let above = std::mem::take(&mut file.below);
            file.rules.push(Rule { pattern: Pattern::new(pattern), expect, above, line });
        }
        Ok(file)
    }

    /// For a file that is to be written, and need not exist yet.
    pub fn read_to_rewrite(path: &Path) -> Result<Self> {
        let lines = if path.exists() { files::read_typed(path, LARGEST_FILE_MIB)? } else { Vec::new() };
        match lines.iter().find(|line| line.text.contains(char::REPLACEMENT_CHARACTER)) {
            Some(line) => {
                Err(Error::line(path, line.number, "rewriting would damage this; save the file as UTF-8"))
            }
            None => Self::from_lines(path, lines),
        }
    }

    pub fn omit_rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| rule.expect == Expect::Omit)
    }

    /// With [`OWN_RESULT`] for the case, this asks about the whole probe.
    pub fn omits(&self, probe: &str, case: &str) -> bool {
        let names = [full_name(probe, case), full_name(probe, OWN_RESULT)];
        self.omit_rules().any(|rule| names.iter().any(|name| rule.pattern.matches(name)))
    }
}

fn parse(pattern: &str, words: &[&str]) -> std::result::Result<Expect, String> {
    let Some((word, rest)) = words.split_first() else {
        return Err(format!("`{pattern}` must be followed by a space and one of {WORDS}"));
    };
    let lower: Vec<_> = rest.iter().map(|word| word.to_lowercase()).collect();
    let lower: Vec<_> = lower.iter().map(String::as_str).collect();
    match (&*word.to_lowercase(), lower.as_slice()) {
        ("fail", _) => Ok(Expect::Always(failure(rest)?)),
        ("skip", []) => Ok(Expect::Always(Known::Skip)),
        ("skip", ["not-run"]) => Ok(Expect::Always(Known::NotRun)),
        ("flaky", _) => {
            let is_for_own_result = lower.first() == Some(&"own-result");
            let start = usize::from(is_for_own_result);
            let besides = match lower[start..] {
                [] => None,
                ["skip"] => Some(Known::Skip),
                ["not-run"] => Some(Known::NotRun),
                _ => Some(failure(&rest[start..])?),
            };
            Ok(Expect::Flaky { besides, is_for_own_result })
        }
        ("omit", []) => Ok(Expect::Omit),
        ("skip" | "omit", _) => {
            Err(format!("unknown word `{}` after `{word}`; a comment starts with #", rest[0]))
        }
        _ => Err(format!("unknown word `{word}`; a line is a case or a pattern, and then {WORDS}")),
    }
}

fn failure(words: &[&str]) -> std::result::Result<Known, String> {
    for word in words {
        Kind::check_word(word).map_err(|problem| format!("{problem}; a comment starts with #"))?;
    }
    Ok(Known::Fail(Kind::from_words(words)))
}
