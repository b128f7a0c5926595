//! A run's failures by their kind, so that one bug is reported once, however many cases it hits.

use super::Report;
use super::results::{CaseResult, Outcome, Outcomes, ProbeResult};
use crate::cli::text::{distinct, first_word, group_by};
use crate::result::{Kind, OWN_RESULT};
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// How a line of a diagnosis starts that says what became of a case when it ran alone.
pub const NOTE_ON_ALONE: &str = "alone:";

const MOST_DIAG_LINES: usize = 2;
/// Up to this many cases are written out in full. More are listed by probe, and at most this many of each.
const MOST_NAMES: usize = 12;

/// One signature of one case.
struct Hit<'a> {
    result: &'a ProbeResult,
    case: &'a str,
    outcomes: &'a Outcomes,
    outcome: &'a Outcome,
}

pub struct Finding<'a> {
    report: &'a Report,
    /// The narrowest of those that explain the most comes first.
    hits: Vec<Hit<'a>>,
}

/// One finding for each kind of failure, in order of appearance.
pub fn findings(
    report: &Report,
    is_included: impl Fn(&ProbeResult, &CaseResult) -> bool,
) -> Vec<Finding<'_>> {
    let mut hits = Vec::new();
    for result in &report.results {
        let cases = result.cases.iter().filter(|case| is_included(result, case));
        let mut cases: Vec<_> = cases.map(|case| (case.name.as_str(), &case.outcomes)).collect();
        if result.cases.is_empty() {
            cases.push((OWN_RESULT, &result.outcomes));
        }
        for (case, outcomes) in cases {
            hits.extend(outcomes.problems().map(|outcome| Hit { result, case, outcomes, outcome }));
        }
    }
    // A failure with an unknown stage joins a kind that names a stage, if exactly one such kind fits it.
    let kinds: BTreeSet<_> = hits.iter().map(|hit| Kind::of(&hit.outcome.signature)).collect();
    let kind_for = |hit: &Hit| {
        let own = Kind::of(&hit.outcome.signature);
        let mut more_exact = kinds
            .iter()
            .filter(|kind| kind.fits(&hit.outcome.signature) && kind.words().count() > own.words().count());
        let only = more_exact.next().filter(|_| more_exact.next().is_none());
        only.cloned().unwrap_or(own)
    };
    let groups = group_by(hits.into_iter().map(|hit| (kind_for(&hit), hit)));
    groups.into_iter().map(|(kind, hits)| Finding::new(report, &kind, hits)).collect()
}

impl<'a> Finding<'a> {
    fn new(report: &'a Report, kind: &Kind, mut hits: Vec<Hit<'a>>) -> Self {
        let probes = group_by(hits.iter().map(|hit| (hit.result.probe.as_str(), ())));
        let rank = |hit: &Hit| {
            let has_line = |head| hit.outcome.diagnosis.iter().any(|line| first_word(line) == head);
            let is_typical = Kind::of(&hit.outcome.signature) == *kind;
            let cases_to_replay = hit.outcome.replay.matches("--case").count();
            let needs_the_whole_probe = cases_to_replay == 0;
            // Where a fault hits few of a probe's cases, it is likely to be their very subject.
            let hits_in_its_probe =
                probes.iter().find(|(probe, _)| *probe == hit.result.probe).map(|(_, hits)| hits.len());
            let explains = Reverse([is_typical, has_line("HINT"), has_line("CONCLUSION")]);
            (explains, needs_the_whole_probe, hits_in_its_probe, cases_to_replay)
        };
        let best = (0..hits.len()).min_by_key(|&index| rank(&hits[index])).unwrap_or(0);
        hits[..=best].rotate_right(1);
        Self { report, hits }
    }

    /// The case that serves as the example, and its signature.
    pub fn heading(&self) -> String {
        let Hit { result, case, outcomes, outcome } = self.hits[0];
        format!("{}: {}", self.report.title(result, case), outcomes.describe(outcome))
    }

    /// The example's diagnosis, whatever else was hit, and one replay.
    pub fn details(&self) -> Vec<String> {
        let example = self.hits[0].outcome;
        let mut lines = Vec::new();
        let mut diag_lines = 0;
        for line in &example.diagnosis {
            let is_diag = first_word(line) == "DIAG";
            diag_lines += usize::from(is_diag);
            if !is_diag || diag_lines <= MOST_DIAG_LINES {
                lines.push(line.clone());
            }
        }
        let of_the_others = self.hits[1..].iter().flat_map(|hit| &hit.outcome.diagnosis);
        lines.extend(of_the_others.filter(|line| line.starts_with(NOTE_ON_ALONE)).cloned());
        let signatures = distinct(self.hits.iter().map(|hit| &hit.outcome.signature));
        for signature in &signatures[1..] {
            lines.push(format!("also as: {signature}"));
        }
        if self.hits.len() > 1 {
            let options = textwrap::Options::new(100)
                .subsequent_indent("  ")
                .break_words(false)
                .word_splitter(textwrap::WordSplitter::NoHyphenation);
            let text = format!("also in: {}", self.other_cases().join(", "));
            lines.extend(textwrap::wrap(&text, options).into_iter().map(String::from));
        }
        let is_blocked_by_it =
            |outcome: &Outcome| outcome.is_blocked() && signatures.contains(&&outcome.signature);
        match self.report.cases().filter(|(_, case)| case.outcomes.iter().any(is_blocked_by_it)).count() {
            0 => {}
            blocked => lines.push(format!("cases that it blocks: {blocked}")),
        }
        lines.push(format!("replay: {}", example.replay));
        lines
    }

    fn other_cases(&self) -> Vec<String> {
        let by_case =
            group_by(self.hits[1..].iter().map(|hit| (self.report.title(hit.result, hit.case), hit)));
        let rate = |hits: &[&Hit]| match hits[0].outcomes.runs() {
            1 => String::new(),
            runs => format!(" ({} in {runs})", hits.iter().map(|hit| hit.outcome.count).sum::<u32>()),
        };
        if by_case.len() <= MOST_NAMES {
            return by_case.iter().map(|(title, hits)| format!("{title}{}", rate(hits))).collect();
        }
        let by_probe =
            by_case.iter().map(|(_, hits)| (self.report.title(hits[0].result, OWN_RESULT), hits[0].case));
        let by_probe = group_by(by_probe);
        // A fault that hits every probe must still fit one screen.
        let most_each = (2 * MOST_NAMES / by_probe.len()).clamp(1, MOST_NAMES);
        by_probe.into_iter().map(|(probe, cases)| with_cases(probe, &cases, most_each)).collect()
    }
}

/// As in `stream_order (event_wait event_sync)`.
fn with_cases(probe: String, cases: &[&str], most: usize) -> String {
    if cases == [OWN_RESULT] {
        return probe;
    }
    let mut names: Vec<_> =
        cases.iter().map(|&case| if case == OWN_RESULT { "itself" } else { case }).collect();
    let rest = format!("and {} more", names.len().saturating_sub(most));
    if names.len() > most {
        names.truncate(most);
        names.push(&rest);
    }
    format!("{probe} ({})", names.join(" "))
}
