//! What `bisect` prints at the end: the raw counts, a sentence, and the BISECT line.

use super::history::{History, Tally};
use super::search::Answer;
use crate::error::Exit;
use crate::text::{quote, table};

pub fn standing(tally: &Tally) -> &'static str {
    match tally.counts {
        counts if counts.bad > 0 => "bad",
        counts if counts.is_untestable() => "untestable",
        counts if counts.clean > 0 => "good",
        _ => "unfinished",
    }
}

/// The table of every version that was tried, a sentence, and `BISECT <fields> ...`.
pub fn page(labels: &[String], history: &History, sentence: &str, fields: &str) -> String {
    let head = ["version", "result", "bad", "clean", "other", "lost", "note"];
    let mut rows = vec![head.map(String::from).to_vec()];
    for (label, tally) in labels.iter().zip(&history.tallies) {
        let counts = [tally.counts.bad, tally.counts.clean, tally.other, tally.lost];
        if counts != [0; 4] || tally.counts.is_blocked {
            let mut row = vec![label.clone(), standing(tally).into()];
            row.extend(counts.map(|count| count.to_string()));
            row.push(tally.note.clone());
            rows.push(row);
        }
    }
    let table = if rows.len() > 1 { table(&rows) + "\n\n" } else { String::new() };
    let History { switches, runs, .. } = history;
    format!("{table}{sentence}\nBISECT {fields} switches={switches} runs={runs}")
}

pub fn conclude(labels: &[String], history: &History, answer: &Answer) -> (String, Exit) {
    let retry = "Once the cause is mended, add --retry-untestable.";
    let (sentence, fields, exit) = match *answer {
        Answer::Boundary { is_fix, first, last, confidence } => {
            let kind = if is_fix { "fixed" } else { "bad" };
            // Rounded down: it is never certain.
            let confidence = format!("confidence={:.3}", ((confidence * 1e3).floor() / 1e3).min(0.999));
            let (from, to) = (&labels[first], &labels[last]);
            if first == last {
                let sentence =
                    format!("{to} is the first {kind} version; {} comes before it.", labels[first - 1]);
                (sentence, format!("first-{kind}={} {confidence}", quote(to)), Exit::Success)
            } else {
                let sentence = format!(
                    "The first {kind} version is one of {from} to {to}; untestable versions hide which. {retry}"
                );
                let range = format!("first-{kind}-range={}..{} {confidence}", quote(from), quote(to));
                (sentence, range, Exit::Failure)
            }
        }
        Answer::NeitherEndFails(ends) => {
            let [first, last] =
                ends.map(|end| format!("{} runs of {}", history.tallies[end].counts.clean, labels[end]));
            let sentence =
                format!("Neither end fails, in {first} and {last}. For a rarer failure, raise --end-runs.");
            (sentence, "neither-end-fails".into(), Exit::Failure)
        }
        Answer::BothEndsFail(ends) => {
            let [first, last] = ends.map(|end| format!("{} ({})", labels[end], history.tallies[end].note));
            let sentence = format!(
                "Both ends fail: {first} and {last}. Widen the list, or pick one failure with --bad TEXT."
            );
            (sentence, "both-ends-fail".into(), Exit::Failure)
        }
        Answer::TooFewTestable => {
            (format!("Fewer than two versions can be tested. {retry}"), "untestable".into(), Exit::CannotTest)
        }
    };
    (page(labels, history, &sentence, &fields), exit)
}
