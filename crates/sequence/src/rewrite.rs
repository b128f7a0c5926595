//! Making a script out of others: with other names, one after another, or over and over.

use crate::plan::{Plan, Unchecked};
use crate::script::{Block, NULL_STREAM, Name, Op, PER_THREAD_STREAM, Script, Step, Work};
use std::time::Duration;

impl Step {
    /// Every name in the step, a default stream's too.
    pub(crate) fn names_mut(&mut self) -> Vec<&mut Name> {
        match self {
            Step::Buffer { name, .. } | Step::Stream { name, .. } => vec![name],
            Step::Event(name)
            | Step::Free(name)
            | Step::Destroy(name)
            | Step::Sync(name)
            | Step::Query(name) => vec![name],
            Step::Record { event: name, stream }
            | Step::Wait { event: name, stream }
            | Step::Replay { graph: name, stream }
            | Step::Open(Block::Capture { graph: name, stream }) => vec![name, stream],
            Step::Work(work) => {
                let places = work.from.iter_mut().chain(&mut work.to);
                places.map(|place| &mut place.buffer).chain(&mut work.stream).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl Script {
    pub(crate) fn renamed(&self, new_name: &dyn Fn(&str) -> Name) -> Script {
        let mut script = self.clone();
        for step in &mut script.steps {
            for name in step.names_mut() {
                *name = new_name(name);
            }
            if let Step::Work(work) = step
                && let Some(stream) = work.stream.take()
            {
                *work = work.clone().in_stream(&stream);
            }
        }
        script
    }

    /// With every delay, and every callback that sleeps, lasting at least `time`.
    pub fn with_delays_of(&self, time: Duration) -> Script {
        self.with_each_delay(|own| time.max(own))
    }

    /// The same calls, with next to nothing to wait for.
    pub fn with_shortest_delays(&self) -> Script {
        self.with_each_delay(|_| Duration::from_micros(1))
    }

    fn with_each_delay(&self, change: impl Fn(Duration) -> Duration) -> Script {
        let mut script = self.clone();
        for step in &mut script.steps {
            if let Step::Work(Work { op: Op::Delay(own) | Op::Callback { sleep: own }, .. }) = step
                && !own.is_zero()
            {
                *own = change(*own);
            }
        }
        script
    }

    /// The same calls as running each of them in turn. `None` if that is past a limit.
    pub fn one_after_another(scripts: &[Script]) -> Option<Script> {
        let mut steps = Vec::new();
        for (number, script) in scripts.iter().enumerate() {
            let own_name = |name: &str| match name {
                NULL_STREAM | PER_THREAD_STREAM => name.into(),
                _ => format!("{name}_{number}"),
            };
            steps.push(Step::Open(Block::Scope));
            steps.extend(script.renamed(&own_name).steps);
            steps.push(Step::Close);
        }
        let joined = Script { steps };
        joined.is_as_safe_as(scripts.last()?).then_some(joined)
    }

    /// The valid ways to run it `count` times, the plainest first.
    pub fn repeated(&self, count: usize) -> Vec<Script> {
        let declarations = self.steps.iter().take_while(|step| step.is_declaration()).count();
        let (head, rest) = self.steps.split_at(declarations);
        let repeat = [Step::Open(Block::Repeat(count))];
        let scope = [Step::Open(Block::Scope)];
        let mut forms = Vec::new();
        let with_same_buffers = Script { steps: [head, &repeat, rest, &[Step::Close]].concat() };
        // With the same buffers, a copy may only write what the pass before left there. Losing it would not
        // show, so that form is left out.
        if !rest.is_empty()
            && with_same_buffers.lines_that_change_nothing() <= self.lines_that_change_nothing()
        {
            forms.push(with_same_buffers);
        }
        let with_new_buffers = [&repeat, &scope, &self.steps[..], &[Step::Close, Step::Close]].concat();
        forms.push(Script { steps: with_new_buffers });
        forms.retain(|form| form.is_as_safe_as(self));
        forms
    }

    fn lines_that_change_nothing(&self) -> usize {
        let lines = Plan::of(self, 0).map(|plan| plan.unchecked_lines).unwrap_or_default();
        lines.iter().filter(|(_, reason)| *reason == Unchecked::ChangesNothing).count()
    }

    /// Whether the probe would accept this script, and it has no early upload (see docs/scripts.md) unless
    /// `original` has one too. An early upload fails on a healthy GPU.
    pub(crate) fn is_as_safe_as(&self, original: &Script) -> bool {
        let Ok(plan) = Plan::of(self, 0) else { return false };
        let original_uploads_early = || Plan::of(original, 0).is_ok_and(|plan| plan.early_upload.is_some());
        self.steps.len() <= crate::limits::LINES
            && plan.line_that_cancels_out().is_none()
            && (plan.early_upload.is_none() || original_uploads_early())
    }
}
