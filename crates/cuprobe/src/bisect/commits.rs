//! Takes the list of versions from the git repository in the working folder.

use super::labels::MOST_LABELS;
use crate::cli::seconds::DEFAULT_TIMEOUT;
use crate::cli::text::shorten;
use crate::error::{Error, Result};
use crate::machine::process::{self, Ending, Job};

/// OLD, and then the commits up to NEW along first parents, as full hashes.
pub fn list(range: &str) -> Result<Vec<String>> {
    let refuse = |problem: String| Error::usage(format!("--commits {range}: {problem}"));
    let Some((old, new)) = range.split_once("..").filter(|(_, new)| !new.starts_with('.')) else {
        return Err(refuse("expected OLD..NEW".into()));
    };
    let resolve = |name: &str| {
        // As in git, an end that is left out is HEAD.
        let name = if name.is_empty() { "HEAD" } else { name };
        let found = hashes(&["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")])?;
        found
            .map(|mut hashes| hashes.remove(0))
            .map_err(|why| refuse(format!("git finds no commit {name}: {why}")))
    };
    let (old, new) = (resolve(old)?, resolve(new)?);
    let limit = format!("--max-count={MOST_LABELS}");
    let mut commits = hashes(&["rev-list", "--first-parent", &limit, &format!("{old}..{new}"), "--"])?
        .map_err(|_| refuse("NEW has no commit that OLD lacks; the older one comes first".into()))?;
    if commits.len() == MOST_LABELS {
        return Err(refuse(format!("more than {MOST_LABELS} commits")));
    }
    let oldest = &commits[commits.len() - 1];
    if hashes(&["rev-parse", "--verify", &format!("{oldest}^")])? != Ok(vec![old.clone()]) {
        return Err(refuse("OLD is not among the first parents of NEW; start from a commit that is".into()));
    }
    commits.push(old);
    commits.reverse();
    Ok(commits)
}

/// As in `1a2b3c4 (Fix the copy)`. The answer must not fail for want of a subject.
pub fn describe(hash: &str) -> String {
    const MARK: &str = "commit ";
    let format = format!("--format={MARK}%h (%s)");
    let lines = git(&["log", "-1", "--no-show-signature", &format, hash, "--"]).map(|(_, lines)| lines);
    let line = lines.unwrap_or_default().into_iter().find(|line| line.starts_with(MARK));
    line.map_or(hash.into(), |line| shorten(&line[MARK.len()..], 200))
}

/// At least one hash; or else, as the inner error, what git said.
fn hashes(args: &[&str]) -> Result<std::result::Result<Vec<String>, String>> {
    let (has_succeeded, lines) = git(args)?;
    let (hashes, words): (Vec<_>, Vec<_>) =
        lines.into_iter().partition(|line| line.bytes().all(|byte| byte.is_ascii_hexdigit()));
    Ok(if has_succeeded && !hashes.is_empty() { Ok(hashes) } else { Err(words.join("; ")) })
}

fn git(args: &[&str]) -> Result<(bool, Vec<String>)> {
    let mut lines = Vec::new();
    match process::execute(&Job::new("git", args, DEFAULT_TIMEOUT), &mut |line, _| {
        lines.push(line.to_owned())
    })? {
        Ending::Exited(code) => Ok((code == 0, lines)),
        ending => Err(Error::CannotTest(format!("--commits needs git, which {ending}"))),
    }
}
