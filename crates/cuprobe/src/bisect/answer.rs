//! What `bisect` prints at the end: the raw counts, the answer in words, and the BISECT line.

use super::bug::Bug;
use super::commits;
use super::history::History;
use super::journal::Identity;
use super::order::{self, Order};
use super::search::{Answer, Boundary};
use super::tally::Standing;
use crate::cli::text::{quote, table};
use crate::error::Exit;
use probe_core::Verdict;

const RETRY: &str = "Once the cause is mended, add --retry-untestable.";

/// The table of every version that was tried, a sentence, and `BISECT <fields> ...`.
pub fn page(labels: &[String], history: &History, sentence: &str, fields: &str) -> String {
    let head = ["version", "result", "bad", "clean", "other", "lost", "note"];
    let mut rows = vec![head.map(String::from).to_vec()];
    for (index, tally) in history.tallies.iter().enumerate() {
        let counts = [tally.counts.bad, tally.passes, tally.other, history.evidence[index].lost];
        if counts != [0; 4] || tally.counts.is_blocked {
            let mut row = vec![labels[index].clone(), tally.standing().word().into()];
            row.extend(counts.map(|count| count.to_string()));
            row.push(tally.note().into());
            rows.push(row);
        }
    }
    let table = if rows.len() > 1 { table(&rows) + "\n\n" } else { String::new() };
    let History { switches, runs, .. } = history;
    format!("{table}{sentence}\nBISECT {fields} switches={switches} runs={runs}")
}

pub fn conclude(identity: &Identity, history: &History, answer: &Answer) -> (String, Exit) {
    let labels = &identity.versions;
    let (sentence, fields, exit) = match answer {
        Answer::Boundary(boundary) => explain_boundary(identity, history, boundary),
        Answer::NeitherEndFails(ends) => {
            let [first, last] =
                ends.map(|end| format!("{} runs of {}", history.tallies[end].passes, labels[end]));
            let mut sentence =
                format!("Neither end fails, in {first} and {last}. For a rarer failure, raise --end-runs.");
            if history.tallies.iter().any(|tally| Verdict::from(tally.note()).is_no_driver()) {
                sentence += " To find where CUDA stops starting, give --bad no-driver.";
            }
            (sentence, "neither-end-fails".into(), Exit::Failure)
        }
        Answer::BothEndsFail(ends) => {
            let [first, last] = ends.map(|end| format!("{} ({})", labels[end], history.tallies[end].note()));
            let sentence = format!(
                "Both ends fail: {first} and {last}. Widen the list, or pick one failure with --bad TEXT."
            );
            (sentence, "both-ends-fail".into(), Exit::Failure)
        }
        Answer::TooFewTestable => {
            (format!("Fewer than two versions can be tested. {RETRY}"), "untestable".into(), Exit::CannotTest)
        }
    };
    (page(labels, history, &sentence, &fields), exit)
}

fn explain_boundary(identity: &Identity, history: &History, boundary: &Boundary) -> (String, String, Exit) {
    let &Boundary { is_fix, first, last, confidence } = boundary;
    let labels = &identity.versions;
    let name = |index: usize| match identity.commits {
        Some(_) => commits::describe(&labels[index]),
        None => labels[index].clone(),
    };
    let (before, after) = (name(first - 1), name(last));
    let without_the_bug = history.tallies[if is_fix { last } else { first - 1 }].standing();
    let subject = history.target.bug.as_ref().map_or(String::new(), Bug::subject);
    let change = Change::new(without_the_bug, is_fix);

    let mut sentences = Vec::new();
    sentences.extend(change.summary.map(|summary| format!("The result of {subject} {summary}.")));
    if first == last {
        sentences.push(format!(
            "{after} is the first {} version; {before} is the last {} one.",
            change.after, change.before
        ));
    } else {
        sentences.push(format!(
            "The first {} version is one of {} to {after}; untestable versions hide which. \
             {before} is the last that is known to be {}. {RETRY}",
            change.after,
            name(first),
            change.before
        ));
    }
    if order::of(labels) == Order::NewestFirst {
        let forward = Change::new(without_the_bug, !is_fix);
        sentences.push(format!(
            "That is in the order of the list, which has the newest first. \
             By version number, {after} is the last {} version that was tested, and {before} the first {} one.",
            forward.before, forward.after
        ));
    }

    // Rounded down: it is never certain.
    let confidence = format!("confidence={:.3}", ((confidence * 1e3).floor() / 1e3).min(0.999));
    let (key, from, to) = (change.key, quote(&labels[first]), quote(&labels[last]));
    let fields = if first == last {
        format!("{key}={to} {confidence}")
    } else {
        format!("{key}-range={from}..{to} {confidence}")
    };
    let is_named = first == last && change.summary.is_none();
    (sentences.join("\n"), fields, if is_named { Exit::Success } else { Exit::Failure })
}

/// The words for what happens at a boundary.
struct Change {
    key: &'static str,
    before: &'static str,
    after: &'static str,
    /// For a change that is neither a regression nor a fix, since the bug may only be out of sight.
    summary: Option<&'static str>,
}

impl Change {
    fn new(without_the_bug: Standing, is_fix: bool) -> Self {
        let (key, before, after, summary) = match (without_the_bug, is_fix) {
            (Standing::Skipped, true) => (
                "fail-to-skip",
                "failing",
                "skipping",
                Some("goes from FAIL to SKIP, which need not be a fix"),
            ),
            (Standing::Skipped, false) => (
                "skip-to-fail",
                "skipping",
                "failing",
                Some("goes from SKIP to FAIL, so the bug may be older"),
            ),
            (Standing::Masked, true) => (
                "failure-changes",
                "bad",
                "masked",
                Some("changes to another failure, which may mask this one"),
            ),
            (Standing::Masked, false) => (
                "failure-changes",
                "masked",
                "bad",
                Some("changes from another failure, which may have masked this one"),
            ),
            (_, true) => ("first-fixed", "bad", "fixed", None),
            (_, false) => ("first-bad", "good", "bad", None),
        };
        Self { key, before, after, summary }
    }
}
