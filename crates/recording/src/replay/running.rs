//! The work that a program has queued, and does not know to be done.

use super::order::{Clock, Queue};
use super::{Check, Object, Span};
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

pub struct Work {
    pub clock: Clock,
    pub queue: Queue,
    pub context: Option<Object>,
    /// The host's memory that it is known to use.
    pub spans: Vec<Span>,
    /// What it brings to the host.
    pub checks: Vec<Check>,
}

/// Each piece of work goes by the number of its call. There may be a great many.
#[derive(Default)]
pub struct Running {
    work: HashMap<u64, Work>,
    queues: BTreeMap<Queue, VecDeque<u64>>,
    /// For each allocation of the host that is in use.
    users: HashMap<Object, BTreeSet<u64>>,
}

impl Running {
    pub fn add(&mut self, number: u64, work: Work) {
        self.queues.entry(work.queue).or_default().push_back(number);
        for span in &work.spans {
            self.users.entry(span.object).or_default().insert(number);
        }
        self.work.insert(number, work);
    }

    pub fn get(&self, number: u64) -> Option<&Work> {
        self.work.get(&number)
    }

    /// Gives the check back if its work is done.
    pub fn add_check(&mut self, check: Check) -> Option<Check> {
        let Some(work) = self.work.get_mut(&check.call) else { return Some(check) };
        self.users.entry(check.at.object).or_default().insert(check.call);
        work.spans.push(check.span());
        work.checks.push(check);
        None
    }

    pub fn uses(&self, object: Object) -> bool {
        self.users.contains_key(&object)
    }

    pub fn users_of(&self, span: Span) -> Vec<u64> {
        let users = self.users.get(&span.object).into_iter().flatten().copied();
        users.filter(|number| self.work[number].spans.iter().any(|own| own.overlaps(span))).collect()
    }

    pub fn with_checks(&self) -> Vec<u64> {
        self.queues
            .values()
            .flatten()
            .copied()
            .filter(|number| !self.work[number].checks.is_empty())
            .collect()
    }

    /// What is written again before the program has waited for it is never seen.
    pub fn leave_out(&mut self, span: Span) {
        for number in self.users_of(span) {
            let checks = &mut self.work.get_mut(&number).expect("it is running").checks;
            for check in checks.iter_mut().filter(|check| check.span().overlaps(span)) {
                let own = check.span();
                check.leave_out(Some(
                    span.start.max(own.start) - own.start..span.end.min(own.end) - own.start,
                ));
            }
            checks.retain(|check| check.checked_bytes() > 0);
        }
    }

    /// For a call after which there may be no context left to wait in.
    pub fn forget_contexts(&mut self) {
        self.work.values_mut().for_each(|work| work.context = None);
    }

    /// Takes out the work that `done` includes, in the order of its calls.
    pub fn take_done(&mut self, done: &Clock) -> Vec<Work> {
        let mut numbers = Vec::new();
        self.queues.retain(|_, queue| {
            let count = queue.iter().take_while(|number| done.includes(&self.work[number].clock)).count();
            numbers.extend(queue.drain(..count));
            !queue.is_empty()
        });
        numbers.sort_unstable();
        numbers.into_iter().filter_map(|number| self.remove(number)).collect()
    }

    fn remove(&mut self, number: u64) -> Option<Work> {
        let work = self.work.remove(&number)?;
        for span in &work.spans {
            if self.users.get_mut(&span.object).is_some_and(|users| users.remove(&number) && users.is_empty())
            {
                self.users.remove(&span.object);
            }
        }
        Some(work)
    }
}
