//! The part of `run` that `--expect` and `--write-expect` add.

use super::options::Options;
use super::plan::Plan;
use crate::error::{Error, Result};
use crate::expect::{self, Expect, Expectations, Inventory, Review};
use crate::files::Destination;
use crate::output;
use crate::pattern::OWN_RESULT;
use crate::report::Report;
use crate::status::Status;

pub struct Gate {
    /// `--expect`
    judge_by: Option<Expectations>,
    /// `--write-expect`, with what the file held.
    write_to: Option<(Destination, Expectations)>,
}

impl Gate {
    pub fn new(options: &Options) -> Result<Self> {
        if options.fail_fast && (options.expect.is_some() || options.write_expect.is_some()) {
            return Err(Error::usage(
                "--fail-fast would stop at a known failure; leave it out with an expectations file",
            ));
        }
        let judge_by = options.expect.as_deref().map(Expectations::read).transpose()?;
        let mut write_to = None;
        if let Some(path) = &options.write_expect {
            let destination = Destination::new(path)?;
            let held = match destination {
                Destination::File(_) => Expectations::read_to_rewrite(path)?,
                _ => Expectations::default(),
            };
            write_to = Some((destination, held));
        }
        Ok(Self { judge_by, write_to })
    }

    pub fn destination(&self) -> Option<&Destination> {
        self.write_to.as_ref().map(|(destination, _)| destination)
    }

    /// Each file once. The `omit` lines of both count.
    pub fn files(&self) -> Vec<&Expectations> {
        let mut files: Vec<_> =
            self.judge_by.iter().chain(self.write_to.as_ref().map(|(_, held)| held)).collect();
        files.dedup_by_key(|file| &file.path);
        files
    }

    /// Before the run, since the case that was meant may take the guest down.
    pub fn warn_of_unmatched_omits(&self, plan: &Plan) {
        let inventories: Vec<_> = plan.items.iter().map(|item| item.inventory()).collect();
        for file in self.files() {
            for rule in file.unmatched_rules(&inventories, &[]) {
                if rule.expect == Expect::Omit {
                    file.warn_of(rule);
                }
            }
        }
    }

    pub fn review(&self, report: &Report) -> Option<Review<'_>> {
        self.judge_by.as_ref().map(|file| Review::new(file, report))
    }

    /// Warns of the other lines that match nothing, and writes the file. Gives a line for the summary.
    pub fn finish(&self, plan: &Plan, report: &Report) -> Result<Option<String>> {
        let (inventories, others) = inventories(plan, report);
        for file in self.files() {
            for rule in file.unmatched_rules(&inventories, &others) {
                if rule.expect != Expect::Omit {
                    file.warn_of(rule);
                }
            }
        }
        let Some((destination, held)) = &self.write_to else { return Ok(None) };
        if report
            .cases()
            .all(|(_, case)| case.outcomes.iter().all(|outcome| outcome.status == Status::Untested))
        {
            return Ok(Some("No expectations were written, since nothing was tested.".into()));
        }
        let mut stale = held.unmatched_rules(&inventories, &others);
        // One about a probe that is not in this run may be for another.
        stale.retain(|rule| {
            let is_the_users = matches!(rule.expect, Expect::Flaky | Expect::Omit);
            !is_the_users
                && inventories
                    .iter()
                    .any(|seen| rule.pattern.probe_part().text.eq_ignore_ascii_case(seen.probe))
        });
        let review = Review::new(held, report);
        output::write(destination, expect::rewrite(&review, &stale).as_bytes())?;
        let added: usize = review.edits.iter().map(|edit| edit.add.len()).sum();
        let removed = stale.len() + review.edits.iter().map(|edit| edit.remove.len()).sum::<usize>();
        Ok(Some(format!("Wrote the expectations: {added} lines added, {removed} removed.")))
    }
}

/// The probes that have shown all their cases, and the names of the others.
fn inventories<'a>(plan: &'a Plan, report: &'a Report) -> (Vec<Inventory<'a>>, Vec<&'a str>) {
    let (mut complete, mut others) = (Vec::new(), Vec::new());
    for item in &plan.items {
        let results = || report.results.iter().filter(|result| result.probe == item.name);
        let mut inventory = item.inventory();
        inventory
            .cases
            .extend(results().flat_map(|result| result.named_cases()).map(|case| case.name.as_str()));
        let may_have_broken_off = results().any(|result| {
            let own = result.cases.iter().find(|case| case.name == OWN_RESULT);
            result.outcomes.runs() == 0 || own.is_some_and(|own| own.outcomes.status().is_problem())
        });
        if may_have_broken_off || plan.has_own_arguments {
            others.push(item.name.as_str());
        } else {
            complete.push(inventory);
        }
    }
    (complete, others)
}
