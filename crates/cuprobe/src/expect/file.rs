//! Reads an expectations file, as people type it.

use crate::error::{Error, Result};
use crate::files::{self, TypedLine};
use crate::kind::Kind;
use crate::pattern::{OWN_RESULT, Pattern, full_name};
use crate::text::shorten;
use std::path::{Path, PathBuf};

const LARGEST_FILE_MIB: u64 = 1;
const MOST_RULES: usize = 5000;
const WORDS: &str = "fail, flaky, skip or omit";

#[derive(Clone, PartialEq)]
pub enum Expect {
    Fail(Kind),
    Flaky,
    /// Written `flaky own-result`: it covers none of the probe's cases.
    FlakyOwnResult,
    Skip,
    /// Written `skip not-run`: other cases' failures stop the probe before this one.
    NotRun,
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
    let is_followed_by = |qualifier| matches!(rest, [only] if only.eq_ignore_ascii_case(qualifier));
    let expect = match &*word.to_lowercase() {
        "fail" => {
            for word in rest {
                Kind::check_word(word)?;
            }
            return Ok(Expect::Fail(Kind::from_words(rest)));
        }
        "skip" if is_followed_by("not-run") => return Ok(Expect::NotRun),
        "flaky" if is_followed_by("own-result") => return Ok(Expect::FlakyOwnResult),
        "flaky" => Expect::Flaky,
        "skip" => Expect::Skip,
        "omit" => Expect::Omit,
        _ => return Err(format!("unknown word `{word}`; a line is a case or a pattern, and then {WORDS}")),
    };
    match rest.first() {
        Some(extra) => Err(format!("unknown word `{extra}` after `{word}`; a comment starts with #")),
        None => Ok(expect),
    }
}
