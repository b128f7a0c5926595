//! Decides what one run of one program showed: from its lines, from how it ended, and from what it was to test.

mod account;
mod ending;
mod facts;
mod guesses;
mod kept;
mod results;
mod routes;
mod transcript;

use crate::machine::process::Ending;
use crate::result::signature::{LINK_LOST, NO_RESULT};
use crate::result::{OWN_RESULT, Status};
use account::Account;
pub use facts::{Driver, Facts};
use probe_core::Verdict;
pub use results::CaseJudgement;
use results::Results;
pub use transcript::Transcript;

pub struct Judgement {
    /// The run as a whole: its VERDICT, or the like for a program that prints none.
    pub whole: CaseJudgement,
    /// Every result and every distinct failure. Never empty. The program's own come first.
    pub cases: Vec<CaseJudgement>,
    pub ending: Ending,
    pub facts: Facts,
}

impl Judgement {
    pub fn is_disconnected(&self) -> bool {
        matches!(self.ending, Ending::GuestLost(_) | Ending::LinkLost(_))
    }

    /// Whether the connection failed before anything else did.
    pub fn only_lost_the_link(&self) -> bool {
        self.whole.signature.kind() == LINK_LOST
    }

    pub fn has_reached_a_case(&self) -> bool {
        self.cases.iter().any(CaseJudgement::is_a_reached_case)
    }

    /// `replay` gives the command that repeats a case, or for [`OWN_RESULT`] the whole run.
    pub fn set_replays(&mut self, replay: impl Fn(&Judgement, &str) -> String) {
        self.whole.replay = replay(self, OWN_RESULT);
        for index in 0..self.cases.len() {
            if self.cases[index].status.is_problem() {
                self.cases[index].replay = replay(self, &self.cases[index].name);
            }
        }
    }
}

impl Transcript {
    /// `planned` are the cases that were to get a result, as far as they are known.
    pub fn judge(self, ending: Ending, is_ours: bool, planned: &[String]) -> Judgement {
        let (mut account, last_lines) = self.finish(is_ours);
        account.facts.unkillable |= ending == Ending::Unkillable;
        if matches!(ending, Ending::LinkLost(_) | Ending::Interrupted) {
            account.settle_what_was_cut_short();
        }
        let evidence = account.results.evidence.clone();
        account.close();
        if let Some((status, signature)) = ending::problem(&account, &ending, is_ours) {
            let diagnosis = ending::explain(evidence, &last_lines, &account.said, &ending);
            account.results.add(CaseJudgement::own(status, signature, diagnosis));
        }
        let only_skipped = account.said.skip && !account.said.ok && !account.results.has_problem();
        if !only_skipped {
            account_for_each(planned, &mut account.results);
        }

        let mut whole = match worst_problem(&account, &ending) {
            Some((status, signature)) => CaseJudgement::own(status, signature, Vec::new()),
            None if only_skipped => CaseJudgement::own(Status::Skip, Verdict::Unsupported, Vec::new()),
            None => CaseJudgement::passed(OWN_RESULT),
        };
        if whole.status != Status::Pass {
            // Without a verdict, where the output stops is the best clue.
            let has_told_all = account.verdict.is_some() && !account.diagnosis.is_empty();
            let last_lines = if has_told_all { &[][..] } else { &last_lines };
            whole.diagnosis = ending::explain(account.diagnosis, last_lines, &account.said, &ending);
        }
        Judgement { cases: list(account.results, &whole), whole, ending, facts: account.facts }
    }
}

/// Gives each planned case a result. One that was not reached is no pass, even if nothing else went wrong.
fn account_for_each(planned: &[String], results: &mut Results) {
    let is_untested = |entry: &CaseJudgement| entry.is_own() && entry.status == Status::Untested;
    if results.has_problem() && results.entries.iter().all(is_untested) {
        return;
    }
    for name in planned {
        let reason = vec!["not run: the program printed no result for it".into()];
        results.add(CaseJudgement::new(name, Status::NotRun, "not-run".into(), reason));
    }
    if !results.has_problem() {
        for entry in results.entries.iter_mut().filter(|entry| entry.status == Status::NotRun) {
            entry.status = Status::Untested;
            entry.signature = NO_RESULT.into();
        }
    }
}

/// The status and the signature of a run that has a problem.
fn worst_problem(account: &Account, ending: &Ending) -> Option<(Status, Verdict)> {
    let entries = &account.results.entries;
    let worst = entries.iter().map(|entry| entry.status).max().filter(|status| status.is_problem())?;
    let of_the_worst = || entries.iter().filter(|entry| entry.status == worst);
    let verdict = of_the_worst().find(|entry| Some(&entry.signature) == account.verdict.as_ref());
    let signature = match (verdict.or(of_the_worst().find(|entry| entry.is_own())), ending) {
        (Some(entry), _) => entry.signature.clone(),
        (None, Ending::Exited(code)) if worst == Status::Fail => ending::failed(*code),
        (None, _) => of_the_worst().next()?.signature.clone(),
    };
    Some((if *ending == Ending::Exited(125) { Status::Untested } else { worst }, signature))
}

/// The entries as a [`Judgement`] has them.
fn list(results: Results, whole: &CaseJudgement) -> Vec<CaseJudgement> {
    let has_reached_a_case = results.has_reached_a_case();
    let (mut own, named): (Vec<_>, Vec<_>) = results.entries.into_iter().partition(CaseJudgement::is_own);
    for entry in &mut own {
        if entry.status == Status::Fail && whole.status == Status::Untested {
            entry.status = Status::Untested;
        }
    }
    if !has_reached_a_case {
        // The whole run is then the program's own result.
        own.retain(|entry| entry.status.is_problem() && entry.signature != whole.signature);
        own.insert(0, whole.clone());
    }
    [own, named].concat()
}
