//! What a program's lines claim, read as they come and in fixed memory.

use super::facts::Facts;
use super::guesses::{Guesses, wrong_count};
use super::kept::{keep, keep_diagnosis};
use super::results::{CaseJudgement, Results};
use crate::cli::text::first_word;
use crate::result::signature::{DAMAGED_OUTPUT, NO_STATUS};
use crate::result::{OWN_RESULT, Status};
use probe_core::contract::{BEGIN_LINE, Failure, Head, Verdict, field, is_banner};

/// The lines of one probe, from PROBE to STATUS. A script may run several.
#[derive(Default)]
struct ProbeLines {
    /// Set by a PLAN line, which promises a TOTALS line and a VERDICT.
    has_plan: bool,
    /// The CASE, OUTSIDE_CASES and ALSO_FAILED lines.
    results: usize,
    /// What TOTALS says of those.
    total: Option<usize>,
    has_verdict: bool,
}

impl ProbeLines {
    /// Only for lines that have reached their VERDICT.
    fn lack_results(&self) -> bool {
        self.total.map_or(self.has_plan, |total| total != self.results)
    }
}

/// What the STATUS lines have said.
#[derive(Default)]
pub struct Said {
    pub ok: bool,
    pub skip: bool,
    pub fail: bool,
    /// One of them said FAIL, and no other line says why.
    pub unexplained_fail: bool,
}

#[derive(Default)]
pub struct Account {
    pub facts: Facts,
    pub results: Results,
    guesses: Guesses,
    pub said: Said,
    /// The first VERDICT that is neither a pass nor a skip.
    pub verdict: Option<Verdict>,
    /// A failure from an ON_FAILURE line, until the line with its result follows.
    announced: Option<Failure>,
    /// All the lines that explain a failure.
    pub diagnosis: Vec<String>,
    /// A probe, an original or a program that printed BEGIN has started.
    pub has_begun: bool,
    /// It has not yet printed a STATUS line with a known word, nor a failing VERDICT.
    pub owes_status: bool,
    pub did_nothing: bool,
    probe: Option<ProbeLines>,
    /// The failures since the last STATUS line.
    recent_failures: Vec<Verdict>,
    /// STATUS FAIL followed junk or a colour on its line, and no STATUS line has come since.
    said_fail_mid_line: bool,
    /// The indented lines that follow are the script of a finding.
    is_in_script: bool,
}

impl Account {
    pub fn read(&mut self, line: &str) {
        match Head::named(first_word(line)) {
            Some(Head::OnFailure) if self.announced.is_none() => self.announced = Failure::from_line(line),
            Some(Head::Case | Head::OutsideCases | Head::Verdict) => self.announced = None,
            _ => {}
        }
        if self.interpret(line) {
            keep_diagnosis(&mut self.diagnosis, line);
            if Head::named(first_word(line)) != Some(Head::Case) {
                self.results.note_evidence(line);
            }
        }
    }

    /// A failure still counts if the connection breaks, or the user interrupts, before its result is printed.
    pub fn settle_what_was_cut_short(&mut self) {
        if self.probe.is_some() {
            // Nothing shows which case these belong to.
            self.guesses.error = None;
            self.results.further.clear();
        }
        if let Some(failure) = self.announced.take() {
            self.add_failure(&failure.case, failure.verdict);
        }
    }

    /// Counts what is still open as the program's own failures. Call this after the last line.
    pub fn close(&mut self) {
        let ended_at_an_error = self.guesses.error.is_some();
        if self.said_fail_mid_line {
            self.read_status("FAIL");
        }
        // Its STATUS line may be among those that are lost.
        if self.probe.as_ref().is_some_and(|probe| probe.has_verdict) {
            self.end_probe();
        }
        self.settle_guesses();
        self.results.add_further(OWN_RESULT);
        // An original exits after a CUDA_ERROR line, without a STATUS.
        if ended_at_an_error {
            self.owes_status = false;
        }
    }

    /// A failure that the program has stated. It takes the place of what was guessed from the lines before.
    fn add_failure(&mut self, name: &str, signature: Verdict) {
        self.results.add_failure(name, signature.clone());
        self.note_stated(signature);
    }

    fn note_stated(&mut self, signature: Verdict) {
        const MOST_REMEMBERED: usize = 1000;
        self.guesses.take();
        if self.recent_failures.len() < MOST_REMEMBERED {
            self.recent_failures.push(signature);
        }
    }

    fn settle_guesses(&mut self) {
        for guess in self.guesses.take() {
            self.add_failure(OWN_RESULT, guess);
        }
    }

    /// Returns whether the line helps to explain a failure.
    fn interpret(&mut self, line: &str) -> bool {
        self.said_fail_mid_line |= line.contains("STATUS FAIL");
        self.is_in_script = line.starts_with("SHRUNK ") || (self.is_in_script && line.starts_with(' '));
        if self.is_in_script {
            return true;
        }
        let Some((word, rest)) = line.split_once([' ', '\t']) else {
            return false;
        };
        let rest = rest.trim_start();
        match Head::named(word) {
            Some(Head::Probe) if !is_banner(line) => false,
            Some(Head::Begin) if line != BEGIN_LINE => false,
            Some(head) => self.interpret_common_line(head, rest),
            None => self.interpret_line_of_a_port(word, rest),
        }
    }

    /// The lines of every probe. Another program may print some of them too, less exactly.
    fn interpret_common_line(&mut self, head: Head, rest: &str) -> bool {
        self.facts.read(head, rest);
        if let Some(probe) = &mut self.probe {
            match head {
                Head::Plan => probe.has_plan = true,
                Head::Case | Head::OutsideCases | Head::AlsoFailed => probe.results += 1,
                Head::Totals => probe.total = field(rest, "results").and_then(|count| count.parse().ok()),
                Head::Verdict => probe.has_verdict = true,
                _ => {}
            }
        }
        match head {
            Head::Probe | Head::Begin => {
                self.begin();
                self.probe = (head == Head::Probe).then(ProbeLines::default);
            }
            Head::Case => {
                let Some(signature) = self.results.read_case(rest) else { return false };
                self.note_stated(signature);
                return true;
            }
            Head::OutsideCases if rest == "pass" => self.results.add_pass(OWN_RESULT),
            Head::OutsideCases => self.add_failure(OWN_RESULT, keep(rest).as_str().into()),
            Head::AlsoFailed => self.results.note_further(keep(rest).as_str().into()),
            Head::Verdict => self.read_verdict(rest),
            Head::Status => self.read_status(first_word(rest)),
            Head::CudaError => self.guesses.read_error(rest),
            _ => {}
        }
        head.explains_a_failure()
    }

    /// The start of one program must not make up for the missing end of the one before.
    fn begin(&mut self) {
        if self.owes_status && self.guesses.error.is_none() {
            self.settle_guesses();
            self.add_failure(OWN_RESULT, NO_STATUS.into());
        }
        self.close();
        self.recent_failures.clear();
        self.has_begun = true;
        self.owes_status = true;
    }

    fn read_verdict(&mut self, rest: &str) {
        if self.probe.is_some() {
            // A probe states each of its failures, so whatever looked like another was the driver's chatter.
            self.guesses.take();
        }
        if matches!(&*first_word(rest).to_lowercase(), "pass" | "ok" | "unsupported") {
            return;
        }
        let verdict = Verdict::from(keep(rest).as_str());
        // It may be that of a case whose line is lost, and must not be blamed on something else.
        let may_be_a_case =
            self.probe.as_ref().is_some_and(ProbeLines::lack_results) && self.results.has_reached_a_case();
        if self.recent_failures.contains(&verdict) || may_be_a_case {
            self.note_stated(verdict.clone());
        } else {
            self.add_failure(OWN_RESULT, verdict.clone());
        }
        self.verdict.get_or_insert(verdict);
        self.owes_status = false;
    }

    /// Holds the lines that have arrived against the probe's own count. Says whether any are missing.
    fn end_probe(&mut self) -> bool {
        let is_damaged = self
            .probe
            .take()
            .is_some_and(|probe| probe.lack_results() || (probe.has_plan && !probe.has_verdict));
        if is_damaged {
            let diagnosis = vec!["Some of its lines were lost or damaged on the way.".into()];
            self.guesses.take();
            self.results.add(CaseJudgement::own(Status::Untested, DAMAGED_OUTPUT.into(), diagnosis));
        }
        is_damaged
    }

    fn read_status(&mut self, word: &str) {
        self.said_fail_mid_line = false;
        let is_damaged = self.end_probe();
        self.settle_guesses();
        self.owes_status = false;
        match &*word.to_uppercase() {
            "OK" | "PASS" | "PASSED" | "SUCCESS" => self.said.ok = true,
            "SKIP" => self.said.skip = true,
            word if word.starts_with("FAIL") || word == "ERROR" => {
                self.said.fail = true;
                self.said.unexplained_fail |= self.recent_failures.is_empty() && !is_damaged;
            }
            // A word that we do not know is no pass.
            _ => self.owes_status = true,
        }
        self.recent_failures.clear();
    }

    /// The lines of the four ports, and of their originals, which give no verdict.
    fn interpret_line_of_a_port(&mut self, word: &str, rest: &str) -> bool {
        match word {
            "STEP" | "ITER" | "BUF" | "STREAMS3" | "ATOMICS" => {
                if wrong_count(rest).is_some() || field(rest, "attempt").is_some() {
                    self.has_begun = true;
                    self.owes_status = true;
                }
                // Later ones repeat the first, and would crowd out the lines that explain it.
                self.guesses.read_count(rest)
            }
            "SUMMARY" => {
                let iterations = field(rest, "iters").and_then(|count| count.parse().ok());
                self.did_nothing |= iterations.is_some_and(|count: i64| count <= 0);
                false
            }
            _ => matches!(word, "LATE" | "TRIAL" | "CONCLUSION"),
        }
    }
}
