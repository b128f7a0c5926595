//! Finds the lines that match nothing, which are typos or are out of date.

use super::file::{Expectations, Rule};
use crate::cli::console;
use crate::machine::program::{KNOWN, SEARCH, SEARCH_THROUGH_RUNTIME, THROUGH_RUNTIME};
use crate::result::full_name;

/// A probe of which all cases are known.
pub struct Inventory<'a> {
    pub probe: &'a str,
    pub cases: Vec<&'a str>,
}

impl Expectations {
    /// `others` are the probes of this run whose cases are not known.
    pub fn unmatched_rules(&self, inventories: &[Inventory], others: &[&str]) -> Vec<&Rule> {
        let mut names = Vec::new();
        for Inventory { probe, cases } in inventories {
            names.push(probe.to_string());
            names.extend(cases.iter().map(|case| full_name(probe, case)));
        }
        let unseen = KNOWN
            .iter()
            .chain(&[SEARCH, THROUGH_RUNTIME, SEARCH_THROUGH_RUNTIME])
            .chain(others)
            .filter(|probe| !inventories.iter().any(|seen| seen.probe == **probe));
        let unseen: Vec<_> = unseen.collect();
        let is_unmatched = |rule: &&Rule| {
            let probe_part = rule.pattern.probe_part();
            !names.iter().any(|name| rule.pattern.matches(name))
                && !unseen.iter().any(|probe| probe_part.matches(probe))
        };
        self.rules.iter().filter(is_unmatched).collect()
    }

    pub fn warn_of(&self, rule: &Rule, problem: &str) {
        let (path, line) = (self.path.display(), rule.line.number);
        console::warn(&format!("warning: {path}: line {line}: {} {problem}", rule.pattern.text));
    }
}
