//! Holds an expectations file against the plan: the probes that are gone, and the cases that have a line but no result.

use super::plan::Plan;
use crate::expect::{Edit, Expect, Expectations, Known, Rule};
use crate::report::Report;
use crate::result::OWN_RESULT;

/// The lines, `omit` aside, that match nothing, although every case that they could match is known.
pub fn unmatched_rules<'a>(file: &'a Expectations, plan: &Plan, report: &Report) -> Vec<&'a Rule> {
    // The probes that have shown all their cases, and the names of the others.
    let (mut complete, mut others) = (Vec::new(), Vec::new());
    for item in &plan.items {
        let results = || report.results.iter().filter(|result| result.probe == item.name);
        let mut inventory = item.inventory();
        let is_listed = !inventory.cases.is_empty();
        inventory
            .cases
            .extend(results().flat_map(|result| result.named_cases()).map(|case| case.name.as_str()));
        let may_lack_cases = results()
            .any(|result| result.outcomes.runs() == 0 || result.may_have_broken_off())
            || (item.has_own_arguments && item.selection.program.is_ours);
        if may_lack_cases && !is_listed {
            others.push(item.name.as_str());
        } else {
            complete.push(inventory);
        }
    }
    file.unmatched_rules(&complete, &others).into_iter().filter(|rule| rule.expect != Expect::Omit).collect()
}

/// Whether the line is about a program of this run. Other lines may be for another job that shares the file.
pub fn is_about_this_run(rule: &Rule, plan: &Plan) -> bool {
    let probe_part = rule.pattern.probe_part();
    plan.items.iter().any(|item| probe_part.matches(&item.name))
}

pub fn edits<'a>(file: &'a Expectations, plan: &Plan, report: &Report) -> Vec<Edit<'a>> {
    let mut edits = Vec::new();
    for &probe in &plan.absent {
        let allows_it =
            |rule: &Rule| rule.expect == Expect::Always(Known::NotRun) && rule.pattern.matches(probe);
        if !file.omits(probe, OWN_RESULT) && !file.rules.iter().any(allows_it) {
            let (surprise, add) = (Some("not beside cuprobe"), vec![format!("{probe} skip not-run")]);
            edits.push(Edit { name: probe.into(), surprise, remove: Vec::new(), add });
        }
    }
    for rule in unmatched_rules(file, plan, report) {
        if is_about_this_run(rule, plan) {
            let name = rule.pattern.text.clone();
            edits.push(Edit { name, surprise: Some("no such case"), remove: vec![rule], add: Vec::new() });
        }
    }
    edits
}
