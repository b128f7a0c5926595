//! Putting a cut together: the kept steps, with the uploads, waits and changes of context that they now need.

use super::inputs::{Snapshot, Snapshots, Wanted};
use super::set_up::destroys;
use super::{Choice, Goal, Slicer};
use crate::replay::order::{Clock, Order};
use crate::replay::values::refers;
use crate::replay::{Call, Check, Data, Effect, Mark, Object, Reference, Span, Step};
use cuda_driver::description::{Handle, Work};
use std::collections::{BTreeMap, BTreeSet};

pub enum Cut {
    Made {
        steps: Vec<Step>,
        /// What its uploads need, beyond the original's data.
        data: Vec<Vec<u8>>,
        /// Whether a kernel may read data that the cut lacks.
        is_estimated: bool,
    },
    /// Take these, and ask again.
    Needs(Wanted),
    /// The original's order cannot be kept.
    Impossible,
}

struct Assembly {
    steps: Vec<Step>,
    data: Vec<Vec<u8>>,
    order: Order,
    calls: u64,
    next_object: Object,
    keeps_threads: bool,
    /// The latest call, whose thread and route the calls of our own take.
    model: Option<Call>,
    /// Whether an upload may still be under way. A blocking one returns when its data is staged.
    has_uploaded: bool,
    has_unfinished_work: bool,
}

impl Assembly {
    fn push(&mut self, mut step: Step, counts: bool) {
        if let Step::Call(call) = &mut step {
            self.calls += 1;
            call.number = self.calls;
            self.has_unfinished_work |= counts && call.symbol.form.work.is_some();
        }
        self.order.apply(&step, counts);
        self.steps.push(step);
    }

    fn add_call(&mut self, name: &str, arguments: &[(u64, Option<Mark>)], effects: Vec<Effect>) {
        let model = self.model.as_ref().expect("a recording starts with a call");
        self.push(Step::Call(Call { effects, ..Call::plain(name, model, arguments) }), false);
    }

    fn wait(&mut self) -> Option<()> {
        let thread = self.model.as_ref()?.thread;
        (!self.order.has_open_capture() && self.order.context_of(thread).is_some()).then_some(())?;
        self.add_call("cuCtxSynchronize", &[], Vec::new());
        (self.has_uploaded, self.has_unfinished_work) = (false, false);
        Some(())
    }

    fn host_memory(&mut self, bytes: u64) -> Reference {
        self.next_object += 1;
        self.push(Step::Allocate { object: self.next_object, bytes, lead: 0 }, false);
        Reference::to(self.next_object)
    }

    fn upload(&mut self, Snapshot { span, bytes, marks }: Snapshot) -> Option<()> {
        if self.has_unfinished_work {
            self.wait()?;
        }
        let (source, data) = (self.host_memory(span.bytes()), Data::of(&bytes));
        let effect = Effect { span, data: marks.is_empty().then(|| data.clone()) };
        self.push(Step::Write { at: source, data, marks }, false);
        self.data.push(bytes);
        self.add_call(
            "cuMemcpyHtoD_v2",
            &[refers(span.first()), refers(source), (span.bytes(), None)],
            vec![effect],
        );
        self.has_uploaded = true;
        Some(())
    }

    fn download(&mut self, span: Span, data: Data) -> Option<()> {
        self.wait()?;
        let landing = self.host_memory(span.bytes());
        self.add_call(
            "cuMemcpyDtoH_v2",
            &[refers(landing), refers(span.first()), (span.bytes(), None)],
            Vec::new(),
        );
        self.push(Step::Check(Check { call: self.calls, at: landing, data, left_out: Vec::new() }), false);
        Some(())
    }

    /// Makes the call's thread and context the current ones.
    fn turn_to(&mut self, call: &Call, context: Option<Object>) {
        let thread = if self.keeps_threads { call.thread } else { 0 };
        self.model = Some(Call { thread, effects: Vec::new(), ..call.clone() });
        if let Some(context) = context.filter(|&context| self.order.context_of(thread) != Some(context)) {
            self.add_call("cuCtxSetCurrent", &[refers(Reference::to(context))], Vec::new());
        }
    }

    /// `order` is what it followed in the original, if that matters.
    fn add(&mut self, step: Step, order: Option<&Clock>) -> Option<()> {
        if let Some(order) = order {
            let is_ordered = |own: &Assembly| own.order.clone().apply(&step, true).includes(order);
            if self.has_uploaded || !is_ordered(self) {
                self.wait()?;
            }
            is_ordered(self).then_some(())?;
        }
        self.push(step, order.is_some());
        Some(())
    }
}

impl Slicer {
    /// Whether it matters what work the step follows.
    fn is_ordered(&self, place: usize) -> bool {
        match &self.steps[place] {
            Step::Call(_) if self.facts[place].builds_a_graph => false,
            Step::Call(call) if call.symbol.form.work == Some(Work::Order) => {
                call.handle(Handle::Event).is_none()
            }
            Step::Call(call) => {
                let frees_memory = destroys(call) || call.symbol.base() == "cuMemUnmap";
                call.has_succeeded() && (call.symbol.form.work.is_some() || frees_memory)
            }
            // A pageable source is new for each upload.
            Step::Write { at, .. } => self.givers[&at.object] + 1 != place,
            step => matches!(step, Step::Check(_)),
        }
    }

    /// For each kept step whose order matters, the kept work that it follows in the original.
    fn original_order(&self, kept: &BTreeSet<usize>) -> BTreeMap<usize, Clock> {
        let mut order = Order::default();
        let mut clocks = BTreeMap::new();
        for (place, step) in self.steps.iter().enumerate() {
            let counts = kept.contains(&place) && self.is_ordered(place);
            let clock = order.apply(step, counts);
            clocks.extend(counts.then_some((place, clock)));
        }
        clocks
    }

    /// The step as a cut has it. Only the goal is judged, since the rest may answer otherwise now.
    fn adapted(&self, place: usize, assembly: &Assembly, numbers: &BTreeMap<u64, u64>) -> Step {
        let mut step = self.steps[place].clone();
        match &mut step {
            Step::Call(call) => {
                call.thread = assembly.model.as_ref().map_or(0, |model| model.thread);
                call.effects = match self.goal {
                    Goal::Effect { place: goal, index } if goal == place => vec![call.effects[index].clone()],
                    _ => Vec::new(),
                };
                if place != self.goal.place() {
                    call.arguments.drop_answers();
                    call.code = call.code.filter(|&code| code == 0);
                }
            }
            Step::Check(check) => check.call = numbers[&check.call],
            _ => {}
        }
        step
    }

    pub fn cut(&self, choice: &Choice, snapshots: &Snapshots) -> Cut {
        let mut chosen = self.essentials();
        chosen.extend(&choice.places);
        let mut objects = BTreeSet::new();
        loop {
            let kept = self.with_set_up(chosen.clone(), &objects);
            let restoring = self.restoring(&kept, snapshots);
            if !restoring.wanted.is_empty() {
                return Cut::Needs(restoring.wanted);
            }
            let count = objects.len();
            for (.., part) in &restoring.parts {
                objects
                    .extend(part.marks.iter().filter_map(|(_, mark)| mark.uses()).chain([part.span.object]));
            }
            objects.extend(
                self.steps[self.goal.place()]
                    .call()
                    .into_iter()
                    .flat_map(|call| &call.effects)
                    .map(|effect| effect.span.object),
            );
            if objects.len() > count {
                continue;
            }
            let mut uploads: BTreeMap<usize, Vec<Snapshot>> = BTreeMap::new();
            for (place, latest_user, part) in restoring.parts {
                // As early as it can be, since a wait between the kept steps would hide a race.
                let used =
                    part.marks.iter().filter_map(|(_, mark)| mark.uses()).map(|object| self.givers[&object]);
                let is_its_set_up = |earlier: &usize| {
                    let step = &self.steps[*earlier];
                    !self.is_work(*earlier)
                        && step.uses().iter().chain(&step.gives()).any(|&object| object == part.span.object)
                };
                let set_up = kept.range(..place).copied().rfind(is_its_set_up);
                let earliest = used.chain(set_up).chain(latest_user).fold(restoring.first_place, usize::max);
                let next_work = kept.range(earliest + 1..place).copied().find(|&later| self.is_work(later));
                uploads.entry(next_work.unwrap_or(place)).or_default().push(part);
            }
            return match self.assemble(&kept, uploads, choice.keeps_threads) {
                Some(Assembly { steps, data, .. }) => {
                    Cut::Made { steps, data, is_estimated: restoring.is_estimated }
                }
                None => Cut::Impossible,
            };
        }
    }

    fn assemble(
        &self,
        kept: &BTreeSet<usize>,
        mut uploads: BTreeMap<usize, Vec<Snapshot>>,
        keeps_threads: bool,
    ) -> Option<Assembly> {
        let mut assembly = Assembly {
            steps: Vec::new(),
            data: Vec::new(),
            order: Order::default(),
            calls: 0,
            next_object: self.givers.keys().copied().max().unwrap_or(0),
            keeps_threads,
            model: None,
            has_uploaded: false,
            has_unfinished_work: false,
        };
        let (clocks, mut numbers) = (self.original_order(kept), BTreeMap::new());
        for &place in kept {
            if let Some(call) = self.steps[place].call() {
                assembly.turn_to(
                    call,
                    self.facts[place].context.filter(|_| call.symbol.base() != "cuCtxSetCurrent"),
                );
            }
            for part in uploads.remove(&place).unwrap_or_default() {
                assembly.upload(part)?;
            }
            assembly.add(self.adapted(place, &assembly, &numbers), clocks.get(&place))?;
            // So that nothing asks about a stream that is gone.
            if self.steps[place]
                .call()
                .is_some_and(|call| call.symbol.base() == "cuStreamDestroy" && call.has_succeeded())
            {
                self.steps[place]
                    .uses()
                    .into_iter()
                    .for_each(|object| assembly.push(Step::Release { object }, false));
            }
            numbers.extend(self.steps[place].call().map(|call| (call.number, assembly.calls)));
        }
        if let Goal::Effect { place, index } = self.goal {
            let effect = &self.steps[place].call()?.effects[index];
            assembly.download(effect.span, effect.data.clone()?)?;
        }
        Some(assembly)
    }
}
