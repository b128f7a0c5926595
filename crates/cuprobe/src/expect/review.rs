//! Sets a run against an expectations file: what is unexpected, and the edits that would make it expected.

use super::file::{Expect, Expectations, Known, Rule};
use crate::cli::text::group_by;
use crate::judge::CaseJudgement;
use crate::report::{Expected, Outcome, Report, Unexpected};
use crate::result::{Kind, OWN_RESULT, Status, full_name};
use probe_core::contract::Failure;

/// The results of one case, over all runs and devices.
struct Observed<'a> {
    probe: &'a str,
    name: String,
    outcomes: Vec<&'a Outcome>,
    /// Whether the probe's bare name is taken by a result of its own.
    probe_has_own_result: bool,
    probe_has_cases: bool,
}

/// What one case needs done to the file.
pub struct Edit<'a> {
    pub name: String,
    /// `None` if the case was as expected, and needs a line only because another edit removes its pattern.
    pub surprise: Option<&'static str>,
    pub remove: Vec<&'a Rule>,
    pub add: Vec<String>,
}

pub struct Review<'a> {
    pub file: &'a Expectations,
    pub edits: Vec<Edit<'a>>,
}

impl<'a> Review<'a> {
    pub fn new(file: &'a Expectations, report: &Report) -> Self {
        let all = file.rules_on_results();
        let mut kept = all.clone();
        let mut cases = observe(report);
        // The file has no word for `pass`, so a line that wrongly covers a passing case can only be removed.
        // Passing cases go first, so that the others get new lines for what those removals uncover.
        cases.sort_by_key(|case| !case.only_passed());
        let mut edits = Vec::new();
        for case in cases {
            let mut edit = Edit {
                name: case.name.clone(),
                surprise: case.surprise(&all),
                remove: Vec::new(),
                add: Vec::new(),
            };
            while case.surprise(&kept).is_some() {
                let mut in_the_way = case.deciding_rules(&kept);
                if !case.only_passed() {
                    in_the_way.retain(|rule| rule.pattern.text.eq_ignore_ascii_case(&case.as_pattern()));
                    // What is flaky need not have shown in this run, so its lines stay.
                    let flaky: Vec<_> = in_the_way
                        .extract_if(.., |rule| matches!(rule.expect, Expect::Flaky { .. }))
                        .collect();
                    edit.add = case.lines(&flaky);
                }
                kept.retain(|rule| !in_the_way.iter().any(|gone| gone.line.number == rule.line.number));
                edit.remove.extend(in_the_way);
                // A passing case may have another line under the one that has gone. Any other now has its own.
                if !case.only_passed() {
                    break;
                }
            }
            if edit.surprise.is_some() || !edit.add.is_empty() || !edit.remove.is_empty() {
                edits.push(edit);
            }
        }
        edits.sort_by(|a, b| a.name.cmp(&b.name));
        Self { file, edits }
    }

    pub fn for_the_report(&self) -> Expected {
        let unexpected =
            |edit: &Edit| Some(Unexpected { name: edit.name.clone(), what: edit.surprise?.into() });
        Expected {
            file: self.file.path.display().to_string(),
            unexpected: self.edits.iter().filter_map(unexpected).collect(),
        }
    }
}

impl Expectations {
    /// Judges one failure as a [`Review`] of the whole run will.
    pub fn accepts(&self, probe: &str, probe_has_own_result: bool, failure: &Failure) -> bool {
        let failed = CaseJudgement::new(&failure.case, Status::Fail, failure.verdict.clone(), Vec::new());
        let outcome = Outcome::new(&failed, None, false);
        let name = full_name(probe, &failure.case);
        let probe_has_cases = failure.case != OWN_RESULT;
        let case = Observed { probe, name, outcomes: vec![&outcome], probe_has_own_result, probe_has_cases };
        case.surprise(&self.rules_on_results()).is_none()
    }

    fn rules_on_results(&self) -> Vec<&Rule> {
        self.rules.iter().filter(|rule| rule.expect != Expect::Omit).collect()
    }
}

fn observe(report: &Report) -> Vec<Observed<'_>> {
    let mut seen = Vec::new();
    for result in &report.results {
        // If the probe's own result failed, that is judged, and the cases that it did not reach are not.
        let probe_broke_off = result.may_have_broken_off();
        for case in &result.cases {
            for outcome in case.outcomes.iter() {
                // No line can excuse a case that could not be tested; the exit code reports those.
                if outcome.status != Status::Untested
                    && !(outcome.status == Status::NotRun && probe_broke_off)
                {
                    seen.push(((result.probe.as_str(), case.name.as_str()), outcome));
                }
            }
        }
    }
    let observed = |((probe, case), outcomes)| {
        let names = || report.cases().filter(|(result, _)| result.probe == probe).map(|(_, case)| &case.name);
        Observed {
            probe,
            name: full_name(probe, case),
            outcomes,
            probe_has_own_result: names().any(|name| name == OWN_RESULT),
            probe_has_cases: names().any(|name| name != OWN_RESULT),
        }
    };
    group_by(seen.into_iter()).into_iter().map(observed).collect()
}

impl Observed<'_> {
    fn is_own_result(&self) -> bool {
        self.name == self.probe
    }

    fn only_passed(&self) -> bool {
        self.outcomes.iter().all(|outcome| outcome.status == Status::Pass)
    }

    /// Of the rules that cover this case, those that spell out most of its name. Any of them may hold.
    fn deciding_rules<'r>(&self, rules: &[&'r Rule]) -> Vec<&'r Rule> {
        let covers = |rule: &Rule| match rule.expect {
            Expect::Flaky { is_for_own_result: true, .. } => {
                self.is_own_result() && rule.pattern.matches(self.probe)
            }
            _ if rule.pattern.matches(&self.name) => true,
            Expect::Flaky { .. } => rule.pattern.matches(self.probe),
            _ => rule.pattern.matches(self.probe) && !self.probe_has_own_result,
        };
        let mut covering: Vec<_> = rules.iter().copied().filter(|rule| covers(rule)).collect();
        let best = covering.iter().map(|rule| rule.pattern.precision()).max();
        covering.retain(|rule| Some(rule.pattern.precision()) == best);
        covering
    }

    fn surprise(&self, rules: &[&Rule]) -> Option<&'static str> {
        let rules = self.deciding_rules(rules);
        let is_expected = |outcome: &Outcome| match outcome.status {
            Status::Pass if rules.is_empty() => true,
            _ => rules.iter().any(|rule| accepts(&rule.expect, outcome)),
        };
        let unexpected = self.outcomes.iter().filter(|outcome| !is_expected(outcome));
        Some(match unexpected.map(|outcome| outcome.status).max()? {
            Status::Fail
                if rules.iter().any(|rule| {
                    matches!(
                        rule.expect,
                        Expect::Always(Known::Fail(_)) | Expect::Flaky { besides: Some(Known::Fail(_)), .. }
                    )
                }) =>
            {
                "changed kind"
            }
            Status::Fail | Status::Untested => "new failure",
            Status::Pass => "unexpected pass",
            Status::Skip => "unexpected skip",
            Status::NotRun => "not run",
        })
    }

    /// The name as the first word of a line. Another program's name may hold blanks or a `#`.
    fn as_pattern(&self) -> String {
        self.name.replace(|c: char| c.is_whitespace() || c == '#', "?")
    }

    /// The lines that expect just this, beside the case's `flaky` lines that stay.
    fn lines(&self, flaky: &[&Rule]) -> Vec<String> {
        let is_flaky =
            !flaky.is_empty() || self.outcomes.iter().any(|outcome| outcome.status == Status::Pass);
        let flaky_words =
            if self.is_own_result() && self.probe_has_cases { "flaky own-result" } else { "flaky" };
        let mut lines = Vec::new();
        for outcome in &self.outcomes {
            let kind = Kind::of(&outcome.signature).as_typed();
            let words = match outcome.status {
                Status::Pass => continue,
                _ if flaky.iter().any(|rule| accepts(&rule.expect, outcome)) => continue,
                Status::Skip if is_flaky => format!("{flaky_words} skip"),
                Status::Skip => "skip".into(),
                Status::NotRun if is_flaky => format!("{flaky_words} not-run"),
                Status::NotRun => "skip not-run".into(),
                Status::Fail | Status::Untested if is_flaky => format!("{flaky_words} {kind}"),
                Status::Fail | Status::Untested => format!("fail {kind}"),
            };
            lines.push(format!("{} {words}", self.as_pattern()));
        }
        lines.sort();
        lines.dedup();
        lines
    }
}

fn accepts(expect: &Expect, outcome: &Outcome) -> bool {
    let is = |known: &Known| match known {
        Known::Fail(kind) => {
            (outcome.status == Status::Fail || outcome.is_blocked()) && kind.fits(&outcome.signature)
        }
        Known::Skip => matches!(outcome.status, Status::Skip | Status::NotRun),
        Known::NotRun => outcome.status == Status::NotRun,
    };
    match expect {
        Expect::Always(known) => is(known),
        Expect::Flaky { besides, .. } => outcome.status == Status::Pass || besides.as_ref().is_none_or(is),
        Expect::Omit => true,
    }
}
