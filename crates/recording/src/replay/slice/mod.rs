//! Cutting a smaller recording out of one that fails.
//!
//! Nothing can be tried on a healthy GPU here, so a cut must be right by construction. Whatever steps are chosen, the
//! result gets the set-up that they need, the data that the work in between would have left, and a wait wherever
//! the original had an order that is now gone. Only what a kernel reads is an estimate.

mod assembly;
mod inputs;
mod set_up;

pub use assembly::Cut;
pub use inputs::{Snapshot, Snapshots, Wanted};

use super::flow::{Flow, Inputs};
use super::{Allocation, Call, Mark, Object, Reference, Step};
use cuda_driver::description::{Access, Work};
use std::collections::{BTreeSet, HashMap};

/// What a cut must keep. Steps go by their places, from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// A call that fails, or a check.
    Step(usize),
    /// One effect of a call. The cut downloads and checks it.
    Effect { place: usize, index: usize },
}

impl Goal {
    pub fn place(self) -> usize {
        match self {
            Goal::Step(place) | Goal::Effect { place, .. } => place,
        }
    }
}

/// The steps before the goal that a cut is to keep.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    pub places: Vec<usize>,
    pub keeps_threads: bool,
}

/// What is known of a step from those before it.
struct Facts {
    /// That of its thread, before the step.
    context: Option<Object>,
    builds_a_graph: bool,
    inputs: Inputs,
}

pub struct Slicer {
    /// Up to the goal.
    steps: Vec<Step>,
    facts: Vec<Facts>,
    goal: Goal,
    /// Whether a capture is open at the goal.
    is_in_a_capture: bool,
    /// Whether the goal is a query, whose answer may depend on any set-up.
    asks_about_state: bool,
    /// The place of the first step that gives each object.
    givers: HashMap<Object, usize>,
    allocations: HashMap<Object, Allocation>,
    /// The steps that may write into each allocation of the host.
    host_writers: HashMap<Object, Vec<usize>>,
    /// The one offset at which work is given each allocation. `None` if there are several, so that it holds many arrays.
    offsets_in_use: HashMap<Object, Option<u64>>,
    /// The address that each token hides.
    tokens: HashMap<Object, Reference>,
}

impl Slicer {
    pub fn new(mut steps: Vec<Step>, goal: Goal) -> Slicer {
        steps.truncate(goal.place() + 1);
        let asks_about_state = steps.last().and_then(Step::call).is_some_and(|call| {
            !call.has_succeeded() || call.arguments.all_marks().into_iter().any(Mark::is_an_answer)
        });
        let mut slicer = Slicer {
            steps: Vec::new(),
            facts: Vec::new(),
            goal,
            is_in_a_capture: false,
            asks_about_state,
            givers: HashMap::new(),
            allocations: HashMap::new(),
            host_writers: HashMap::new(),
            offsets_in_use: HashMap::new(),
            tokens: HashMap::new(),
        };
        let mut flow = Flow::default();
        steps.into_iter().for_each(|step| slicer.add(step, &mut flow));
        slicer
    }

    fn add(&mut self, step: Step, flow: &mut Flow) {
        let (place, call) = (self.steps.len(), step.call());
        let inputs = call.map(|call| flow.inputs(call)).unwrap_or_default();
        let mut written: BTreeSet<_> = inputs.addresses.iter().map(|at| at.object).collect();
        match &step {
            Step::Write { at, .. } => _ = written.insert(at.object),
            Step::Call(call) => written.extend(call.spans(Access::Writes).iter().map(|span| span.object)),
            _ => {}
        }
        for object in written.into_iter().filter(|&object| flow.objects.is_on_host(object)) {
            self.host_writers.entry(object).or_default().push(place);
        }
        for at in &inputs.addresses {
            self.offsets_in_use
                .entry(at.object)
                .or_insert(Some(at.offset))
                .take_if(|offset| *offset != at.offset);
        }
        self.facts.push(Facts {
            context: call.and_then(|call| flow.order.context_of(call.thread)),
            builds_a_graph: call.is_some_and(|call| flow.builds_a_graph(call)),
            inputs,
        });
        self.is_in_a_capture = flow.order.has_open_capture();
        flow.apply(&step);
        for object in step.gives() {
            self.givers.entry(object).or_insert(place);
            self.allocations.extend(flow.objects.allocation(object).map(|allocation| (object, allocation)));
            self.tokens.extend(flow.address_in(&Mark::Token(object)).map(|address| (object, address)));
        }
        self.steps.push(step);
    }

    fn calls(&self) -> impl DoubleEndedIterator<Item = (usize, &Call)> {
        self.steps.iter().enumerate().filter_map(|(place, step)| Some((place, step.call()?)))
    }

    /// Whether the step's work runs, and can change memory.
    fn is_work(&self, place: usize) -> bool {
        self.steps[place].call().is_some_and(Call::changes_memory) && !self.facts[place].builds_a_graph
    }

    /// The goal, and for a check the work that it is about.
    fn essentials(&self) -> BTreeSet<usize> {
        let mut places = BTreeSet::new();
        places.insert(self.steps.len() - 1);
        if let Some(Step::Check(check)) = self.steps.last() {
            places.extend(self.calls().find(|(_, call)| call.number == check.call).map(|(place, _)| place));
        }
        places
    }

    /// The choices to try in turn: nothing but the goal, ever more of the latest work with its waits, and all calls.
    pub fn ladder(&self) -> Vec<Choice> {
        let essentials = self.essentials();
        let others = || self.calls().filter(|(place, _)| !essentials.contains(place));
        let work: Vec<_> = others().map(|(place, _)| place).filter(|&place| self.is_work(place)).collect();
        let mut ladder = vec![Choice::default()];
        for count in [1, 3, 7, 15, 63] {
            let Some(&first) = work.get(work.len().saturating_sub(count)) else { break };
            let is_wanted = |(place, call): &(usize, &Call)| {
                *place >= first
                    && !self.facts[*place].builds_a_graph
                    && (self.is_work(*place) || call.is_a_wait())
            };
            ladder.push(Choice {
                places: others().filter(is_wanted).map(|(place, _)| place).collect(),
                keeps_threads: false,
            });
        }
        ladder.dedup();
        ladder.push(self.everything());
        ladder
    }

    pub fn everything(&self) -> Choice {
        let essentials = self.essentials();
        let is_optional = |place: &usize| {
            !essentials.contains(place) && matches!(self.steps[*place], Step::Call(_) | Step::Await { .. })
        };
        Choice { places: (0..self.steps.len()).filter(is_optional).collect(), keeps_threads: true }
    }

    /// Ever smaller parts of the choice whose removal is worth a try: kinds of call first, then halves, and so on.
    pub fn parts(&self, choice: &Choice, round: u32) -> Vec<Vec<usize>> {
        let is_a_query = |place: &usize| self.steps[*place].call().is_some_and(Call::is_a_query);
        let is_set_up = |place: &usize| {
            !self.is_work(*place) && self.steps[*place].call().is_some_and(|call| !call.is_a_wait())
        };
        let is_no_launch = |place: &usize| {
            self.steps[*place].call().is_none_or(|call| call.symbol.form.work != Some(Work::Launch))
        };
        let such = |is_so: &dyn Fn(&usize) -> bool| choice.places.iter().copied().filter(is_so).collect();
        match round {
            0 => vec![such(&is_no_launch), such(&is_set_up), such(&is_a_query)],
            _ => choice
                .places
                .chunks(choice.places.len().div_ceil(1 << round.min(30)).max(1))
                .map(Vec::from)
                .collect(),
        }
    }
}
