//! What `run` prints: a table, each kind of failure once, what was unexpected, and a last line to believe.

use crate::cli::text::{distinct, shorten, table};
use crate::error::Exit;
use crate::expect::Review;
use crate::machine::program::MOST_HANGS;
use crate::report::{CaseResult, Outcome, ProbeResult, Report, Soak, findings};
use crate::result::{OWN_RESULT, Status};
use std::collections::BTreeSet;

/// `notes` are further lines about the run as a whole.
pub fn render(report: &Report, review: Option<&Review>, notes: &[String], exit: Exit) -> String {
    let with_device = report.covers_several_devices();
    let mut lines = distinct(report.results.iter().flat_map(|result| identity(result, with_device)));
    let routes: BTreeSet<_> =
        report.results.iter().flat_map(|result| &result.routes).map(String::as_str).collect();
    if !routes.is_empty() {
        lines.push(format!("ROUTES {}", Vec::from_iter(routes).join(" ")));
    }
    let rows: Vec<_> = report.results.iter().map(|result| row(report, result)).collect();
    lines.extend(Some(table(&rows)).filter(|table| !table.is_empty()));

    for finding in findings(report, |result, case| !report.is_known_failure(result, case)) {
        lines.push(format!("\n{}", finding.heading()));
        lines.extend(finding.details().iter().map(|line| format!("  {line}")));
    }
    lines.extend(review.map(unexpected).unwrap_or_default());
    lines.push(String::new());

    let mut problems = report.results.iter().flat_map(|result| result.outcomes.problems());
    if problems.any(|outcome| outcome.signature.is_no_driver()) {
        lines.push("`cuprobe doctor` shows why CUDA does not start.".into());
    }
    if report.results.iter().any(stopped_for_hangs) {
        lines.push(format!("From hang number {MOST_HANGS} on, each hang ends its family of cases. To reach the others, name them, or omit those that hang."));
    }
    lines.extend_from_slice(notes);
    lines.extend(report.stopped.iter().map(|why| format!("Stopped: {why}")));
    lines.extend(totals(report));

    let only_skips =
        report.results.iter().all(|result| result.status() == Status::Skip) && report.stopped.is_none();
    lines.push(match exit {
        Exit::Success => "STATUS OK".into(),
        Exit::CannotTest if only_skips => "STATUS SKIP".into(),
        _ => "STATUS FAIL".into(),
    });
    lines.join("\n").trim_start().into()
}

fn stopped_for_hangs(result: &ProbeResult) -> bool {
    let hangs =
        |case: &&CaseResult| case.outcomes.problems().any(|outcome| outcome.signature.kind() == "hang");
    result.cases.iter().filter(hangs).count() >= MOST_HANGS as usize
        && result.cases.iter().any(|case| case.outcomes.has(Status::NotRun))
}

fn identity(result: &ProbeResult, with_device: bool) -> impl Iterator<Item = String> {
    let driver = result.driver.as_ref().map(|driver| {
        let fields = driver.fields().map(|(name, value)| format!("{name}={value}"));
        format!("DRIVER {}", fields.join(" "))
    });
    let gpu = result.gpu.as_ref().map(|gpu| match with_device {
        true => format!("DEVICE {gpu} device={}", result.device),
        false => format!("DEVICE {gpu}"),
    });
    driver.into_iter().chain(gpu)
}

fn row(report: &Report, result: &ProbeResult) -> Vec<String> {
    let runs = result.outcomes.runs();
    let mut notes = vec![result.case_counts()];
    if result.is_omitted() {
        notes = vec!["omitted".into()];
    } else if result.status() == Status::Skip && result.skipped_cases.is_empty() {
        notes.push("unsupported".into());
    }
    let known = result.cases.iter().filter(|case| report.is_known_failure(result, case)).count();
    if known > 0 {
        notes.push(format!("known failures: {known}"));
    }
    if runs > 1 {
        let failures: u64 = result.outcomes.problems().map(Outcome::runs).sum();
        notes.push(format!("{failures} failures in {runs}"));
    }
    if runs > 0 && !result.is_complete() {
        notes.push(format!("{} more not run", u64::from(result.planned) - runs));
    }
    if result.status() != Status::Skip && !result.skipped_cases.is_empty() {
        let cases: Vec<_> = result.skipped_cases.iter().map(String::as_str).collect();
        notes.push(format!("skipped: {}", shorten(&cases.join(" "), 150)));
    }
    notes.retain(|note| !note.is_empty());
    let time = if runs > 0 { format!("{:.2} s", result.seconds) } else { String::new() };
    vec![report.title(result, OWN_RESULT), result.status().word().into(), time, notes.join("; ")]
}

fn unexpected(review: &Review) -> Vec<String> {
    if review.edits.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![format!("\nNot as {} expects:", review.file.path.display())];
    for edit in &review.edits {
        let what = edit.surprise.unwrap_or("covered by a line that has to go");
        let removals =
            edit.remove.iter().map(|rule| format!("remove line {}: {}", rule.line.number, rule.line.content));
        let additions = edit.add.iter().map(|line| format!("add: {line}"));
        let parts: Vec<_> =
            [format!("  {}: {what}", edit.name)].into_iter().chain(removals).chain(additions).collect();
        lines.push(parts.join("; "));
    }
    lines
}

/// CASES counts every result, a port's own among them. RUN counts the probes.
fn totals(report: &Report) -> Vec<String> {
    let line = |head: &str, statuses: Vec<Status>| {
        let count = |wanted| statuses.iter().filter(|&&status| status == wanted).count();
        let [ok, failed, skipped, untested, not_run] =
            [Status::Pass, Status::Fail, Status::Skip, Status::Untested, Status::NotRun].map(count);
        format!("{head} ok={ok} failed={failed} skipped={skipped} untested={untested} not-run={not_run}")
    };
    let mut lines = Vec::new();
    if let Some(Soak { seconds, rounds, dropouts, .. }) = &report.soak {
        lines.push(format!("SOAK seconds={seconds} rounds={rounds} dropouts={dropouts}"));
    }
    if let Some(expect) = &report.expect {
        let known = report.cases().filter(|(result, case)| report.is_known_failure(result, case)).count();
        lines.push(format!("EXPECT known-failures={known} unexpected={}", expect.unexpected.len()));
    }
    lines.push(line("CASES", report.cases().map(|(_, case)| case.outcomes.status()).collect()));
    lines.push(line("RUN", report.results.iter().map(ProbeResult::status).collect()));
    lines
}
