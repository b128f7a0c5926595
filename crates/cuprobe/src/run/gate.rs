//! The part of `run` that `--expect` and `--write-expect` add.

use super::options::Options;
use super::plan::Plan;
use super::vanished;
use crate::error::{Error, Result};
use crate::expect::{self, Expect, Expectations, Review, Rule};
use crate::files::{self, Destination, drafts, output};
use crate::machine::program::KNOWN;
use crate::report::Report;
use probe_core::contract::Failure;
use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

/// Another cuprobe holds the lock only while it writes.
const TIME_TO_GET_THE_LOCK: Duration = Duration::from_secs(30);

pub struct Gate {
    /// `--expect`
    judge_by: Option<Expectations>,
    /// `--write-expect`, with what the file held at the start.
    write_to: Option<(Destination, Expectations)>,
}

impl Gate {
    pub fn new(options: &Options) -> Result<Self> {
        // In a soak, cuprobe does the stopping and can pass over known failures. Otherwise the probe stops
        // itself, and cannot.
        let stops_at_known_failures = options.expect.is_some() && options.soak.is_none();
        if options.fail_fast && (stops_at_known_failures || options.write_expect.is_some()) {
            return Err(Error::usage(
                "--fail-fast would stop at a known failure; leave it out with an expectations file",
            ));
        }
        let judge_by = options.expect.as_deref().map(Expectations::read).transpose()?;
        let mut write_to = None;
        if let Some(path) = &options.write_expect {
            let destination = Destination::new(path)?;
            let held = match &destination {
                Destination::File(file) => {
                    refuse_unwritable(file)
                        .map_err(|error| Error::file(path, format!("cannot be written: {error}")))?;
                    Expectations::read_to_rewrite(path)?
                }
                _ => Expectations::default(),
            };
            write_to = Some((destination, held));
        }
        Ok(Self { judge_by, write_to })
    }

    pub fn destination(&self) -> Option<&Destination> {
        self.write_to.as_ref().map(|(destination, _)| destination)
    }

    pub fn is_writing(&self) -> bool {
        self.write_to.is_some()
    }

    /// Each file once. The `omit` lines of both count.
    pub fn files(&self) -> Vec<&Expectations> {
        let mut files: Vec<_> =
            self.judge_by.iter().chain(self.write_to.as_ref().map(|(_, held)| held)).collect();
        files.dedup_by_key(|file| &file.path);
        files
    }

    /// Warns before the run: after a typo in an `omit` line, the case would run and may take the guest down.
    pub fn warn_of_idle_lines(&self, plan: &Plan) {
        let inventories: Vec<_> = plan.items.iter().map(|item| item.inventory()).collect();
        for file in self.files() {
            for rule in file.unmatched_rules(&inventories, &[]) {
                if rule.expect == Expect::Omit {
                    file.warn_of(rule, "matches no case");
                }
            }
        }
    }

    /// Whether `--expect` accepts a failure that has just happened.
    pub fn expects(&self, probe: &str, has_own_result: bool, failure: &Failure) -> bool {
        self.judge_by.as_ref().is_some_and(|file| file.accepts(probe, has_own_result, failure))
    }

    pub fn review(&self, plan: &Plan, report: &Report) -> Option<Review<'_>> {
        self.judge_by.as_ref().map(|file| review(file, plan, report))
    }

    /// Warns of the other lines that match nothing, and writes the file. Gives a line for the summary.
    pub fn finish(&self, plan: &Plan, report: &Report) -> Result<Option<String>> {
        for file in self.files() {
            for rule in vanished::unmatched_rules(file, plan, report) {
                if !vanished::is_about_this_run(rule, plan) {
                    file.warn_of(rule, "matches no case");
                }
            }
        }
        let Some((destination, held)) = &self.write_to else { return Ok(None) };
        if !report.has_tested_something() {
            return Ok(Some("No expectations were written, since nothing was tested.".into()));
        }
        let Destination::File(path) = destination else {
            return write(destination, held, plan, report).map(Some);
        };
        // The user, or another run, may have changed the file since the start.
        let present =
            await_lock(path).and_then(|lock| Ok((lock, Expectations::read_to_rewrite(&held.path)?)));
        match present {
            Ok((_lock, present)) => write(destination, &present, plan, report).map(Some),
            Err(error) => {
                let lines: Vec<_> =
                    review(held, plan, report).edits.into_iter().flat_map(|edit| edit.add).collect();
                Err(Error::CannotTest(format!(
                    "{error}; it was left as it is, without these lines:\n{}",
                    lines.join("\n")
                )))
            }
        }
    }
}

fn review<'a>(file: &'a Expectations, plan: &Plan, report: &Report) -> Review<'a> {
    let mut review = Review::new(file, report);
    review.edits.extend(vanished::edits(file, plan, report));
    review
}

/// Gives a line for the summary.
fn write(destination: &Destination, file: &Expectations, plan: &Plan, report: &Report) -> Result<String> {
    let (mut added, mut removed) = (Vec::new(), Vec::new());
    for edit in review(file, plan, report).edits {
        for rule in edit.remove {
            if rule.pattern.text.eq_ignore_ascii_case(&edit.name) || covers_only_this_run(rule, plan) {
                removed.push(rule);
            } else {
                file.warn_of(
                    rule,
                    &format!("is wrong for {}, but is kept for cases that were not run", edit.name),
                );
            }
        }
        added.extend(edit.add);
    }
    let note = format!("Wrote the expectations: {} lines added, {} removed.", added.len(), removed.len());
    output::write(destination, expect::rewrite(file, &removed, added).as_bytes())?;
    Ok(note)
}

/// Finds that out before the run, and not after it. The file is replaced, so its folder must be writable too.
fn refuse_unwritable(path: &Path) -> std::io::Result<()> {
    if let Ok(found) = path.metadata() {
        if found.permissions().readonly() {
            return Err(std::io::Error::other("it is read-only"));
        }
        File::options().append(true).open(path)?;
    }
    drafts::remove_leftovers(files::folder_of(path));
    drafts::new(files::folder_of(path), 0o600).map(drop)
}

fn await_lock(path: &Path) -> Result<File> {
    let start = Instant::now();
    while start.elapsed() < TIME_TO_GET_THE_LOCK {
        if let Some(lock) = files::lock_by_name(path).map_err(|error| Error::cannot_save(path, error))? {
            return Ok(lock);
        }
        // Not an interruptible pause, since a soak writes its expectations after Ctrl-C.
        std::thread::sleep(Duration::from_millis(20));
    }
    Err(Error::cannot_save(path, "another process keeps it locked"))
}

/// Whether every case that the rule may cover was part of this run.
fn covers_only_this_run(rule: &Rule, plan: &Plan) -> bool {
    let probe_part = rule.pattern.probe_part();
    let is_left_out =
        |probe: &str| !plan.absent.contains(&probe) && plan.items.iter().all(|item| item.name != probe);
    !KNOWN.iter().any(|probe| probe_part.matches(probe) && is_left_out(probe))
        && plan.items.iter().all(|item| item.is_whole || !probe_part.matches(&item.name))
}
