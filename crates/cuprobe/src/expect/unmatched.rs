//! Finds the lines that match nothing, which are typos or are out of date.

use super::file::{Expectations, Rule};
use crate::cli::console;
use crate::machine::program::{KNOWN, THROUGH_RUNTIME, search_name};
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
        let seen: Vec<&str> = inventories.iter().map(|inventory| inventory.probe).collect();
        let probes = [KNOWN, &[THROUGH_RUNTIME], others, &seen].concat();
        let searches: Vec<String> = probes.iter().copied().filter_map(search_name).collect();
        let all = probes.iter().copied().chain(searches.iter().map(String::as_str));
        let unseen: Vec<&str> = all.filter(|probe| !seen.contains(probe)).collect();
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
