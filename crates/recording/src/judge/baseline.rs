//! What a good run got from the driver, for each call and each question.
//!
//! Order plays no part, since threads interleave, and since a layer makes libraries take other paths.

use super::healthy::{self, Weight};
use crate::{Call, Datum, Legend, Value, text};
use cuda_driver::abi::base_name;
use cuda_driver::description::{Handle, Kind, Source};
use cuda_driver::{Attribute, Code};
use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

/// Past this many, further questions count as not asked.
const MOST_QUESTIONS: usize = 500_000;
/// A question with this many answers may have any.
const MOST_ANSWERS: usize = 32;

#[derive(Default)]
struct Outcomes {
    codes: Vec<i32>,
    /// An error that does not depend on the machine or the moment.
    firm_error: Option<i32>,
    answers: Vec<String>,
    /// What the machine said first.
    of_the_machine: Option<String>,
}

#[derive(Default)]
pub struct Baseline {
    /// For each call, its errors.
    errors: HashMap<String, HashSet<i32>>,
    questions: HashMap<u64, Outcomes>,
    /// The names that a look-up found, and the questions to which it gave nothing. A name may be among both.
    found: HashSet<String>,
    missed: HashSet<u64>,
    /// The described calls, each with its place among their first uses.
    made: HashMap<&'static str, usize>,
}

/// How a call's result compares with the good run's.
#[derive(Clone, Copy, PartialEq)]
pub enum Precedent {
    Same,
    /// The good run asked the same, and never got this.
    Other,
    NeverAsked,
}

/// Stands for a call with its arguments. Handles and addresses differ in every run, so only null counts.
pub fn question(call: &Call, legend: &Legend) -> u64 {
    let mut hasher = DefaultHasher::new();
    call.symbol.base().hash(&mut hasher);
    legend.kernel(call).hash(&mut hasher);
    for value in &call.arguments {
        value.offset.hash(&mut hasher);
        match value.number() {
            Some(bits) if is_a_reference(value) => (bits == 0).hash(&mut hasher),
            _ => value.datum.hash(&mut hasher),
        }
    }
    hasher.finish()
}

fn is_a_reference(value: &Value) -> bool {
    match value.kind() {
        Kind::Handle(kind) => kind != Handle::Device,
        Kind::Address(_) | Kind::Image | Kind::Callback | Kind::User | Kind::File => true,
        _ => false,
    }
}

fn source(call: &Call, answer: &Value) -> Source {
    // Every GPU from Kepler on has the same limits on a launch's shape, and the same warp.
    let universal = Attribute::MAX_THREADS_PER_BLOCK.0..=Attribute::MAX_GRID_DIM_Z.0;
    let is_universal =
        |number| universal.contains(&(number as i32)) || number as i32 == Attribute::WARP_SIZE.0;
    let first_argument = call.arguments.first().and_then(Value::number);
    match answer.kind() {
        _ if call.symbol.base() == "cuDeviceGetAttribute" && first_argument.is_some_and(is_universal) => {
            Source::Program
        }
        Kind::File => Source::Moment,
        _ => answer.source,
    }
}

/// The answers that come from this source, as text.
fn answers(call: &Call, wanted: Source) -> String {
    let word = |value: &Value| match value.datum {
        Datum::Number(1..) if is_a_reference(value) => "set".into(),
        _ => text::word(value),
    };
    text::pairs(call.answers().iter().filter(|answer| source(call, answer) == wanted), word)
}

/// The name that a look-up asked for, and whether it was found.
pub fn lookup(call: &Call) -> Option<(String, bool)> {
    if call.symbol.base() != "cuGetProcAddress"
        || !matches!(Code(call.code()?), Code::SUCCESS | Code::NOT_FOUND | Code::INVALID_VALUE)
    {
        return None;
    }
    let is_found =
        call.code() == Some(0) && call.answers().first().is_some_and(|entry| entry.number() != Some(0));
    Some((call.arguments.first()?.text()?, is_found))
}

impl Baseline {
    pub fn of(calls: impl Iterator<Item = Call>) -> Self {
        let mut baseline = Self::default();
        let mut legend = Legend::default();
        for call in calls {
            legend.learn(&call);
            baseline.learn(&call, question(&call, &legend));
        }
        baseline
    }

    fn learn(&mut self, call: &Call, question: u64) {
        if let Some(form) = call.symbol.description {
            let count = self.made.len();
            self.made.entry(base_name(form.symbol)).or_insert(count);
        }
        let Some(code) = call.code() else { return };
        if let Some((name, is_found)) = lookup(call) {
            if is_found {
                self.found.insert(name);
            } else {
                self.missed.insert(question);
            }
            return;
        }
        if code != 0 && !self.errors.get(call.symbol.base()).is_some_and(|codes| codes.contains(&code)) {
            self.errors.entry(call.symbol.base().into()).or_default().insert(code);
        }
        if self.questions.len() >= MOST_QUESTIONS && !self.questions.contains_key(&question) {
            return;
        }
        let outcomes = self.questions.entry(question).or_default();
        if !outcomes.codes.contains(&code) && outcomes.codes.len() < MOST_ANSWERS {
            outcomes.codes.push(code);
        }
        if code == 0 {
            let given = answers(call, Source::Program);
            if !outcomes.answers.contains(&given) && outcomes.answers.len() < MOST_ANSWERS {
                outcomes.answers.push(given);
            }
            outcomes.of_the_machine.get_or_insert_with(|| answers(call, Source::Machine));
        } else if !healthy::may_vary(call, Code(code))
            && healthy::weigh(call, Code(code), false) != Weight::Routine
        {
            outcomes.firm_error = Some(code);
        }
    }

    pub fn precedent(&self, call: &Call, question: u64, code: i32) -> Precedent {
        match self.questions.get(&question) {
            Some(outcomes) if outcomes.codes.contains(&code) => Precedent::Same,
            Some(outcomes) if outcomes.codes.len() == MOST_ANSWERS => Precedent::Same,
            Some(_) => Precedent::Other,
            None if self.errors.get(call.symbol.base()).is_some_and(|codes| codes.contains(&code)) => {
                Precedent::Same
            }
            None => Precedent::NeverAsked,
        }
    }

    /// If a call's success or its answers are new, gives what the good run got.
    pub fn instead_of_success(&self, call: &Call, question: u64) -> Option<String> {
        let outcomes = self.questions.get(&question).filter(|_| !call.symbol.is_private())?;
        let Some(first) = outcomes.answers.first() else {
            return outcomes.firm_error.map(|code| text::result(Some(code)));
        };
        let is_new = outcomes.answers.len() < MOST_ANSWERS
            && !outcomes.answers.contains(&answers(call, Source::Program));
        is_new.then(|| first.trim_start().into())
    }

    /// If this machine says something else, gives that and what the good one said.
    pub fn other_machine(&self, call: &Call, question: u64) -> Option<(String, &str)> {
        let there = self.questions.get(&question)?.of_the_machine.as_deref()?;
        let here = answers(call, Source::Machine);
        (here != there).then_some((here, there))
    }

    /// Takes note of a call of the run that is being judged.
    pub fn cross_off(&mut self, call: &Call) {
        self.made.remove(call.symbol.base());
    }

    /// The calls that have not been crossed off, in the order in which the good run first made them.
    pub fn not_reached(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.made.keys());
        names.sort_by_key(|name| self.made[*name]);
        names.into_iter().map(|name| name.to_string()).collect()
    }

    /// Whether it is new that this look-up of the name gives nothing.
    pub fn is_new_miss(&self, name: &str, question: u64) -> bool {
        self.found.contains(name) && !self.missed.contains(&question)
    }
}
