//! Measuring how often a shrunk script fails in fresh processes, and putting it in a `repeat` if that is
//! seldom.

use crate::attempt::{Attempts, Rounds};
use crate::finding::Finding;
use crate::shrinking::Steadiness;
use probe_core::suite::Rate;
use probe_core::{Stage, Verdict};
use sequence::Script;

/// A flaky script's `repeat` count is this times the number of rounds that it first took to fail.
const AMPLIFICATION: usize = 24;

/// Finds the plainest form of the script that fails every time, or else the one that fails most often.
/// Gives `None` if it does not fail in a fresh process.
pub fn confirm(attempts: &Attempts, script: &Script, steadiness: Steadiness) -> Option<Finding> {
    let (report, mut rounds) = attempts.failure_of(script, Rounds::Many)?;
    // A close race with a callback may fail every time here and never in the C file, whose timing differs.
    // So slow callbacks are preferred, if the script still fails with them.
    let is_race = matches!(report.verdict, Verdict::WrongData { stage: Stage::Ordering, .. });
    let slowed = if is_race { script.with_slow_callbacks() } else { None };
    let first_failure = (rounds == 1).then(|| Finding::failed_once(script.clone(), report.clone()));
    let mut script = script;
    if let Some(slowed) = &slowed
        && let Some((_, slowed_rounds)) = attempts.failure_of(slowed, Rounds::Many)
    {
        script = slowed;
        rounds = slowed_rounds;
    }
    let runs =
        if steadiness == Steadiness::Steady && rounds == 1 { Rate::RUNS_IF_STEADY } else { Rate::RUNS };
    let mut forms = if rounds == 1 { vec![script.clone()] } else { script.repeated(rounds) };
    let amplified = script.repeated(AMPLIFICATION * rounds);
    // A flaky script could fail ten times in a row by luck, so only its amplified forms are measured.
    if !amplified.is_empty() && is_flaky(attempts, script, steadiness, rounds) {
        forms.clear();
    }
    forms.extend(amplified);
    // The failures above do not count towards the rate: the script was chosen because of them.
    let mut best = Finding::unconfirmed(forms.first()?.clone(), &report.verdict);
    for (index, form) in forms.iter().enumerate() {
        let is_last = index + 1 == forms.len();
        let unmeasured = Finding::unconfirmed(form.clone(), &report.verdict);
        let finding = measure(attempts, unmeasured, if index == 0 { runs } else { Rate::RUNS }, is_last);
        if finding.rate.runs > 0
            && finding.rate.failures * best.rate.runs >= best.rate.failures * finding.rate.runs
        {
            best = finding;
        }
        // A form whose delays add up to more than an attempt's timeout has no runs.
        if best.rate.runs > 0 && best.rate.failures == best.rate.runs {
            break;
        }
    }
    if best.rate.runs > 0 { Some(best) } else { first_failure }
}

/// `rounds` is how many the script took to fail. A fault that counts calls takes as many every time.
fn is_flaky(attempts: &Attempts, script: &Script, steadiness: Steadiness, rounds: usize) -> bool {
    match steadiness {
        Steadiness::Flaky => true,
        Steadiness::Unknown if rounds > 1 && attempts.has_time() => {
            attempts.failure_of(script, Rounds::Many).is_some_and(|(_, again)| again != rounds)
        }
        _ => false,
    }
}

/// Runs the finding's script once in each of up to `runs` fresh processes, and counts its failures.
fn measure(attempts: &Attempts, mut finding: Finding, runs: usize, goes_on_after_a_pass: bool) -> Finding {
    let attempt = || attempts.last_round_of(&finding.script, Rounds::One).map(|(report, _)| report);
    let (rate, report) = attempts.measure(runs, goes_on_after_a_pass, &attempt);
    finding.rate = rate;
    if let Some(report) = report {
        finding.verdict = report.verdict;
        finding.explanation = report.explanation;
    }
    finding
}
