//! Which call is to blame. docs/trace.md gives the rules in words.

mod baseline;
mod healthy;
mod queues;
mod suspect;

pub use baseline::Baseline;
pub use suspect::{Reason, Suspect};

use crate::file::header::{Ending, Fate};
use crate::{Call, Legend, Value, text};
use baseline::Precedent;
use cuda_driver::Code;
use cuda_driver::description::{Wait, forms_of};
use healthy::Weight;
use queues::Queues;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use suspect::End;

const CALLS_BEFORE: usize = 3;
/// Of suspects, and of the machine's answers. No screen shows so many.
const MOST_KEPT: usize = 1000;
/// A thread that has asked in vain for this many nanoseconds is stuck.
const LONG_POLL: u64 = 1_000_000_000;

#[derive(Default)]
struct Process {
    is_started: bool,
    /// How many launches, copies and memsets it has queued.
    work: u64,
    queues: Queues,
    /// The key of the sticky error that has ended its context.
    sticky: Option<Key>,
}

#[derive(Default)]
struct Thread {
    /// Its latest calls, one of each name, oldest first.
    recent: Vec<Rc<Call>>,
    /// With its index.
    in_flight: Option<(Rc<Call>, u64)>,
    /// The first of the polls that have all said "not ready".
    not_ready: Option<(Rc<Call>, u64)>,
}

/// A call's base name and its code. Calls that share these are one suspect.
type Key = (String, i32);

/// Show it every call, in order.
#[derive(Default)]
pub struct Judge {
    baseline: Option<Baseline>,
    legend: Legend,
    calls: u64,
    processes: BTreeMap<u32, Process>,
    threads: BTreeMap<u32, Thread>,
    suspects: BTreeMap<Key, Suspect>,
    /// For each question, the trial that has failed and has not succeeded since.
    trials: HashMap<u64, Suspect>,
    /// The first look-up that gave nothing for each name, and the version that it asked for.
    missing: BTreeMap<String, (Suspect, i32)>,
    claimed_version: i32,
    machine: Vec<String>,
}

pub struct Findings {
    pub calls: u64,
    pub processes: usize,
    pub threads: usize,
    /// The likeliest first.
    pub suspects: Vec<Suspect>,
    /// Errors that healthy programs get too, and after which the program went on working.
    pub passed_trials: Vec<Suspect>,
    /// The calls that only the good run has made.
    pub not_reached: Vec<String>,
    /// What this machine says of itself that the good one did not. These are no differences.
    pub machine: Vec<String>,
    /// Whether the program exited with 0, and not from inside a call.
    pub has_passed: bool,
}

impl Judge {
    pub fn new(baseline: Option<Baseline>) -> Self {
        Self { baseline, ..Self::default() }
    }

    pub fn see(&mut self, call: &Rc<Call>) {
        self.calls += 1;
        self.legend.learn(call);
        if let Some(baseline) = &mut self.baseline {
            baseline.cross_off(call);
        }
        self.processes.entry(call.thread.process).or_default();
        self.threads.entry(call.thread.number).or_default();
        if let Some(returned) = &call.returned {
            match (baseline::lookup(call), Code(returned.code)) {
                (Some((name, false)), _) => self.see_missing(call, name),
                (_, Code::SUCCESS) => self.see_success(call),
                (_, code) => self.see_error(call, code),
            }
            if let Some(code) = returned.added_wait.filter(|&code| code != 0) {
                self.accuse(call, Code(code), Reason::AddedWait, self.baseline.is_some());
            }
        }
        self.remember(call);
    }

    fn process(&mut self, call: &Call) -> &mut Process {
        self.processes.entry(call.thread.process).or_default()
    }

    fn suspect(&self, call: &Call, reason: Reason) -> Suspect {
        let before = &self.threads[&call.thread.number].recent;
        let mut suspect = Suspect::new(reason, call, self.calls, before, &self.legend);
        suspect.work_before = self.processes[&call.thread.process].work;
        suspect
    }

    fn accuse(&mut self, call: &Call, code: Code, reason: Reason, is_new: bool) {
        let mut key = (call.symbol.base().to_owned(), code.0);
        // Every later call repeats a sticky error.
        if code.is_sticky() {
            key = self.process(call).sticky.get_or_insert(key).clone();
        }
        if let Some(known) = self.suspects.get_mut(&key) {
            known.times += 1;
            known.is_new |= is_new;
        } else if self.suspects.len() < MOST_KEPT {
            self.suspects.insert(key, Suspect { code: Some(code.0), is_new, ..self.suspect(call, reason) });
        }
    }

    fn see_success(&mut self, call: &Call) {
        let process = self.processes.entry(call.thread.process).or_default();
        process.queues.note(call, self.calls, &self.legend);
        process.work += u64::from(call.symbol.work().is_some_and(|work| work.computes()));
        match call.symbol.base() {
            "cuInit" => process.is_started = true,
            "cuDriverGetVersion" => {
                self.claimed_version = call.answers().first().and_then(Value::number).unwrap_or(0) as i32
            }
            _ => {}
        }
        if self.baseline.is_none() && self.trials.is_empty() {
            return;
        }
        let question = baseline::question(call, &self.legend);
        self.trials.remove(&question);
        let Some(baseline) = &self.baseline else { return };
        if let Some((here, there)) = baseline.other_machine(call, question) {
            let arguments = text::named_pairs(call, &call.arguments, &self.legend);
            let note = format!("{}{arguments} ->{here}, and was{there}", call.symbol.name);
            if self.machine.len() < MOST_KEPT && !self.machine.contains(&note) {
                self.machine.push(note);
            }
        }
        if let Some(good) = baseline.instead_of_success(call, question) {
            self.accuse(call, Code::SUCCESS, Reason::Unlike(good), true);
        }
    }

    fn see_error(&mut self, call: &Call, code: Code) {
        let weight = healthy::weigh(call, code, self.process(call).is_started);
        if weight == Weight::Routine {
            return;
        }
        let question = baseline::question(call, &self.legend);
        let precedent = self.baseline.as_ref().map(|baseline| baseline.precedent(call, question, code.0));
        let may_vary = healthy::may_vary(call, code);
        // That the good run got over a lack of memory does not mean that this one did.
        if precedent == Some(Precedent::Same) && !(may_vary && weight == Weight::Trial) {
            return;
        }
        let is_new_for_this_question = precedent == Some(Precedent::Other) && !may_vary;
        if code.is_sticky() {
            let launches = self.process(call).queues.unproven();
            self.accuse(call, code, Reason::Sticky(launches), precedent.is_some());
        } else if weight == Weight::Fault || is_new_for_this_question {
            self.accuse(call, code, Reason::Error, precedent.is_some());
        } else {
            let work = self.process(call).work;
            if self.trials.len() >= MOST_KEPT {
                self.trials.clear();
            }
            match self.trials.get_mut(&question) {
                Some(known) if known.work_before == work => known.times += 1,
                _ => _ = self.trials.insert(question, self.suspect(call, Reason::LastTrial)),
            }
        }
    }

    fn see_missing(&mut self, call: &Call, name: String) {
        let asked = call.arguments.get(1).and_then(Value::number).unwrap_or(0) as i32;
        let exists = forms_of(&name).first().is_some_and(|form| form.version <= asked);
        if exists
            && !self.missing.contains_key(&name)
            && self
                .baseline
                .as_ref()
                .is_none_or(|good| good.is_new_miss(&name, baseline::question(call, &self.legend)))
        {
            self.missing.insert(name, (self.suspect(call, Reason::Missing(Vec::new())), asked));
        }
    }

    fn remember(&mut self, call: &Rc<Call>) {
        let thread = self.threads.entry(call.thread.number).or_default();
        thread.in_flight = call.returned.is_none().then(|| (call.clone(), self.calls));
        if call.code() == Some(Code::NOT_READY.0) {
            thread.not_ready.get_or_insert_with(|| (call.clone(), self.calls));
        } else if call.symbol.work().is_some() || call.symbol.wait() != Wait::Never {
            thread.not_ready = None;
        }
        // The runtime makes private calls all the time, and they show nothing.
        if call.returned.is_some() && !call.symbol.is_private() {
            thread.recent.retain(|other| other.symbol.name != call.symbol.name);
            if thread.recent.len() == CALLS_BEFORE {
                thread.recent.remove(0);
            }
            thread.recent.push(call.clone());
        }
    }

    /// The calls that had not returned, and the polls that were still in vain.
    fn unfinished(&self, end: End, ending: Option<Ending>) -> Vec<Suspect> {
        let mut found = Vec::new();
        for thread in self.threads.values() {
            let suspect = |reason, call, index| Suspect {
                is_new: self.baseline.is_some(),
                ..Suspect::new(reason, call, index, &thread.recent, &self.legend)
            };
            if let Some((call, index)) = &thread.in_flight {
                // A program may well exit while its other threads wait, but its main thread ended inside the call.
                if end != End::Passed || ending.is_some_and(|ending| ending.pid == call.thread.tid) {
                    found.push(suspect(Reason::InFlight, call, *index));
                }
            }
            if let Some((call, index)) = &thread.not_ready
                && end == End::Stopped
                && thread.recent.iter().any(|last| {
                    last.code() == call.code() && last.start.saturating_sub(call.start) > LONG_POLL
                })
            {
                found.push(suspect(Reason::NeverReady, call, *index));
            }
        }
        found
    }

    /// All missing calls as one suspect.
    fn take_missing(&mut self) -> Option<Suspect> {
        self.missing.retain(|_, (_, version)| *version <= self.claimed_version);
        let names = self.missing.keys().cloned().collect();
        let (_, (first, _)) = self.missing.pop_first()?;
        Some(Suspect { reason: Reason::Missing(names), is_new: self.baseline.is_some(), ..first })
    }

    pub fn finish(mut self, ending: Option<Ending>) -> Findings {
        const KILL_AND_TERM: [u32; 2] = [9, 15];
        let end = match ending.map(|ending| ending.fate) {
            Some(Fate::Exited(0)) => End::Passed,
            Some(Fate::Exited(_)) => End::Failed,
            Some(Fate::Signalled(signal)) if !KILL_AND_TERM.contains(&signal) => End::Failed,
            _ => End::Stopped,
        };
        let mut suspects = self.unfinished(end, ending);
        let has_passed = end == End::Passed && suspects.is_empty();
        suspects.extend(self.take_missing().filter(|missing| missing.is_new || !has_passed));
        let mut passed_trials = Vec::new();
        for mut suspect in self.suspects.into_values().chain(self.trials.into_values()) {
            suspect.work_after = self.processes[&suspect.thread.process].work - suspect.work_before;
            if suspect.reason != Reason::LastTrial || (!has_passed && suspect.work_after == 0) {
                suspects.push(suspect);
            } else {
                passed_trials.push(suspect);
            }
        }
        passed_trials.sort_by_key(|trial| trial.index);
        suspect::sort(&mut suspects, end, self.baseline.is_some());
        let not_reached = self.baseline.as_ref().map(Baseline::not_reached).unwrap_or_default();
        let (processes, threads) = (self.processes.len(), self.threads.len());
        Findings {
            calls: self.calls,
            processes,
            threads,
            suspects,
            passed_trials,
            not_reached,
            machine: self.machine,
            has_passed,
        }
    }
}
