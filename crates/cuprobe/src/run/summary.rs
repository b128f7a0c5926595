//! What `run` prints: a table, each failure's diagnosis and replay, and a last line to believe.

use crate::error::Exit;
use crate::judge::Status;
use crate::report::{ProbeResult, Report};
use crate::text::table;
use probe_core::Verdict;

pub fn render(report: &Report, absent: &[&str], exit: Exit) -> String {
    let with_device = report.covers_several_devices();
    let mut lines = Vec::new();
    for line in report.results.iter().flat_map(|result| identity(result, with_device)) {
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    let rows = report.results.iter().flat_map(|result| rows(result, with_device));
    lines.extend(Some(table(&rows.collect::<Vec<_>>())).filter(|table| !table.is_empty()));

    let mut explained = Vec::new();
    for result in &report.results {
        for outcome in result.problems() {
            // A missing driver is the same story from every probe.
            if outcome.signature.is_no_driver() && explained.contains(&&outcome.signature) {
                continue;
            }
            explained.push(&outcome.signature);
            lines.push(format!("\n{}: {}", result.title(with_device), result.describe(outcome)));
            lines.extend(outcome.details().map(|line| format!("  {line}")));
        }
    }
    lines.push(String::new());
    if report.results.iter().any(|result| result.has_problem(Verdict::is_no_driver)) {
        lines.push("`cuprobe doctor` shows why CUDA does not start.".into());
    }
    if !absent.is_empty() {
        lines.push(format!("Not beside cuprobe: {}", absent.join(" ")));
    }
    lines.extend(report.stopped.iter().map(|why| format!("Stopped: {why}")));

    let count = |status| report.results.iter().filter(|result| result.status() == status).count();
    lines.push(format!(
        "RUN ok={} failed={} skipped={} untested={} not-run={}",
        count(Some(Status::Pass)),
        count(Some(Status::Fail)),
        count(Some(Status::Skip)),
        count(Some(Status::Untested)),
        count(None),
    ));
    let only_skips = count(Some(Status::Skip)) == report.results.len() && report.stopped.is_none();
    lines.push(match exit {
        Exit::Success => "STATUS OK".into(),
        _ if only_skips => "STATUS SKIP".into(),
        _ => "STATUS FAIL".into(),
    });
    lines.join("\n").trim_start().into()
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

fn rows(result: &ProbeResult, with_device: bool) -> Vec<Vec<String>> {
    let runs = result.runs();
    let unusual = result.outcomes.iter().filter(|outcome| outcome.status != Status::Pass);
    let mut notes: Vec<_> = unusual.map(|outcome| result.describe(outcome)).collect();
    if notes.is_empty() && runs > 1 {
        notes.push(format!("0 failures in {runs}"));
    }
    if runs > 0 && !result.is_complete() {
        notes.push(format!("{} more not run", u64::from(result.planned) - runs));
    }
    if result.status() != Some(Status::Skip) && !result.skipped_cases.is_empty() {
        let cases: Vec<_> = result.skipped_cases.iter().map(String::as_str).collect();
        notes.push(format!("skipped: {}", cases.join(" ")));
    }
    let time = if runs > 0 { format!("{:.2} s", result.seconds) } else { String::new() };
    let mut notes = notes.into_iter();
    let first_note = notes.next().unwrap_or_default();
    let mut rows = vec![vec![result.title(with_device), result.status_word().into(), time, first_note]];
    rows.extend(notes.map(|note| vec![String::new(), String::new(), String::new(), note]));
    rows
}
