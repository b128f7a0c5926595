//! Reads the probes' lines out of what a terminal program has saved of a console.

use super::{ProbeResult, Report};
use crate::cli::text::{first_word, quote, shorten};
use crate::judge::Transcript;
use crate::machine::process::{Ending, Stream};
use probe_core::contract::{Exit, Head, Verdict, field, is_banner};
use regex_lite::{Match, Regex};
use std::sync::LazyLock;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Colours, cursor movements and window titles.
static ESCAPES: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\n]*\x07|\x00"));
/// Times in brackets, and after them the name of a service that started the probe.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| regex(r"^(\[[0-9 :.T+-]+\] ?)+(\S+\[\d+\]: )?"));
/// The kernel prints on the console whenever it likes, also in the middle of a line.
static KERNEL_MESSAGE: LazyLock<Regex> = LazyLock::new(|| regex(r"\[ *\d+\.\d{6}\](\[ *[TC]\d+\])? "));
static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"\d+"));

/// The lines as they were printed. A line that a kernel message broke in two is joined again.
fn lines(log: &str) -> Vec<String> {
    let log = ESCAPES.replace_all(log, "");
    let mut lines = Vec::new();
    let mut first_half = String::new();
    // The terminal program may stamp every line as the kernel does. A kernel message then has one stamp more.
    let mut stamps_of_first_half = 0;
    for line in log.lines().flat_map(|line| line.trim_matches('\r').split('\r')) {
        let (prefix, line) = line.split_at(PREFIX.find(line).map_or(0, |prefix| prefix.end()));
        let stamps = KERNEL_MESSAGE.find_iter(prefix).count();
        // A probe's own KERNEL line quotes a message, stamp and all.
        let is_unquoted = |message: &Match| !line[..message.start()].ends_with("KERNEL ");
        if !first_half.is_empty() && stamps > stamps_of_first_half {
            lines.push(line.into());
        } else if let Some(message) = KERNEL_MESSAGE.find(line).filter(is_unquoted) {
            first_half += &line[..message.start()];
            stamps_of_first_half = stamps;
            lines.push(line[message.end()..].into());
        } else {
            lines.push(std::mem::take(&mut first_half) + line);
        }
    }
    lines.push(first_half);
    lines
}

fn head(line: &str) -> Option<Head> {
    Head::named(first_word(line))
}

/// A probe's first line, as what stands before its PROBE and the rest.
fn split_banner(line: &str) -> Option<(&str, &str)> {
    Some(line.split_at(line.find("PROBE ")?)).filter(|(_, banner)| is_banner(banner))
}

/// What stands before PROBE is a prompt, or a prefix that a logger puts on every line. This removes the
/// latter, whose numbers may change from line to line.
fn without_prefix<'a>(lines: &'a [String], prefix: &str) -> Vec<&'a str> {
    let pattern = format!("^{}", NUMBER.replace_all(&regex_lite::escape(prefix), r"\d+"));
    let prefix = Regex::new(&pattern).ok();
    let length = |line: &str| Some(prefix.as_ref()?.find(line)?.end());
    lines.iter().map(|line| &line[length(line).unwrap_or(0)..]).collect()
}

/// `None` if no probe has run in it. It is an error if a failure cannot be assigned to a probe.
pub fn read(log: &str) -> Result<Option<Report>, String> {
    let mut report = Report::new(None, None, None);
    let mut stray_verdict = None;
    for part in lines(log).chunk_by(|_, next| split_banner(next).is_none()) {
        let banner = split_banner(&part[0]);
        let mut lines = without_prefix(part, banner.map_or("", |(prefix, _)| prefix));
        if let Some((_, banner)) = banner {
            let run: Vec<_> = lines.drain(..length_of_run(&lines)).collect();
            add_run(&mut report, banner, &run[1..]);
        }
        let mut verdicts = lines.iter().filter_map(|line| line.strip_prefix("VERDICT "));
        let failure = verdicts.find(|verdict| Verdict::from(verdict.trim()).exit() == Exit::Fail);
        stray_verdict = stray_verdict.or(failure.map(|verdict| shorten(verdict.trim(), 100)));
    }
    match stray_verdict {
        _ if report.results.is_empty() => Ok(None),
        Some(verdict) => Err(format!(
            "`VERDICT {verdict}` follows no PROBE line, so the start of a failed run is missing or damaged; \
             mend that run, or cut it out"
        )),
        None => Ok(Some(report)),
    }
}

/// A run ends with its STATUS line, or else where the guest boots again.
fn length_of_run(lines: &[&str]) -> usize {
    let is_last = |line: &&str| head(line) == Some(Head::Status) || line.contains("Linux version ");
    lines.iter().position(is_last).map_or(lines.len(), |last| last + 1)
}

/// `lines` are the rest of the run, after its `banner`.
fn add_run(report: &mut Report, banner: &str, lines: &[&str]) {
    let rest_of = |wanted: Head| {
        let line = lines.iter().find(|line| head(line) == Some(wanted))?;
        line.split_once(' ').map(|(_, rest)| rest.trim())
    };
    let ending = match (rest_of(Head::Status), rest_of(Head::Verdict)) {
        (Some(_), Some(verdict)) => Ending::Exited(Verdict::from(verdict).exit() as i32),
        (Some(_), None) => Ending::LinkLost("the log has lost the VERDICT line".into()),
        (None, _) if lines.iter().any(|line| line.contains("^C")) => {
            Ending::LinkLost("Ctrl-C ended it".into())
        }
        (None, _) => Ending::GuestLost("the log has no STATUS line for this run".into()),
    };
    let mut transcript = Transcript::default();
    transcript.read(banner, Stream::Output);
    for line in lines.iter().filter(|line| !line.is_empty()) {
        transcript.read(line, Stream::Output);
    }
    let mut judgement = transcript.judge(ending, true, &[]);

    let probe = judgement.facts.probe.clone().unwrap_or_default();
    let device = rest_of(Head::Gpu).and_then(|gpu| field(gpu, "number")?.parse().ok()).unwrap_or(0);
    let command = rest_of(Head::Command).map_or(quote(&probe), String::from);
    let seed = judgement.facts.seed.as_deref().unwrap_or_default();
    let replay =
        if command.contains(" --seed") { command } else { format!("{command} --seed {}", quote(seed)) };
    report.system.kernel = rest_of(Head::System).and_then(|system| field(system, "kernel")).map(String::from);
    let known = report.results.iter().position(|result| result.probe == probe && result.device == device);
    let index = known.unwrap_or_else(|| {
        report.results.push(ProbeResult { probe, device, planned: 1, ..ProbeResult::default() });
        report.results.len() - 1
    });
    judgement.set_replays(|_, _| replay.clone());
    report.results[index].add(&judgement);
}
