//! Making a recipe's calls, and what it means if one is refused.

use crate::bench::{Bench, Origin, Undoing};
use crate::library::{destroyer_of, is_in_use};
use crate::recipe::{CallStep, Demand};
use probe_core::driver::abi::base_name;
use probe_core::driver::described::{Answers, Arguments, Form, Given, Setting};
use probe_core::driver::description::{Handle, Kind, Life};
use probe_core::driver::{self, Error};
use probe_core::{Code, Outcome, Stop};

impl Bench<'_> {
    pub fn call(&mut self, step: &CallStep) -> Outcome {
        let is_subject = !self.is_in_fixture && step.name == self.recipe.subject_as_written();
        let form =
            if is_subject { self.form } else { self.lasting.library.newest_form(self.run, step.name)? };
        let settings = self.settings_of(step)?;
        let arguments = self.arguments_for(form, &settings)?;
        if step.demand == Demand::SucceedsInTime {
            let is_done = || match self.run.make(form, &arguments) {
                Err(error) if error.code == Code::NOT_READY => Ok(false),
                other => other.map(|_| true),
            };
            return self.run.poll(form.symbol, is_done);
        }
        let result = self.make(form, &arguments)?;
        let answers = match (step.demand, result) {
            (_, Err(error)) if is_lacking(form, error) => return Err(lacks_support(error)),
            (Demand::Fails(Some(code)), result) => return self.run.check_fails(code, result),
            (Demand::Fails(None), result) => return self.run.check_refused(Code::INVALID_VALUE, result),
            (Demand::Returns, Err(error)) if !error.code.is_sticky() => return Ok(()),
            (_, Err(error)) => return Err(self.stop_for(error, is_subject)),
            (_, Ok(answers)) => answers,
        };
        self.check_answers(form, step, &answers)?;
        self.bind_answers(step, &answers);
        if is_subject && self.recipe.is_plain() && !self.has_tried_oddities {
            self.has_tried_oddities = true;
            self.try_odd_outputs(step, &settings, &arguments)?;
            self.to_be_spoilt = Some(arguments);
        }
        Ok(())
    }

    /// A handle that no setting names is the variable that is called after its kind.
    pub fn arguments_for(&mut self, form: Form, settings: &[Setting]) -> Outcome<Arguments> {
        let mut arguments = Arguments::new(form.call, settings);
        arguments.complete(&mut |kind| self.number_of(kind.name()))?;
        Ok(arguments)
    }

    /// Makes the call, checks its canaries, and keeps track of what it makes and destroys. Gives its result.
    pub fn make(&mut self, form: Form, arguments: &Arguments) -> Outcome<driver::Result<Answers>> {
        let result = self.run.make(form, arguments);
        if let Some(name) = arguments.overrun() {
            self.fail_answer(form, name, "nothing written beside it", "a changed canary")?;
        }
        let Ok(answers) = &result else { return Ok(result) };
        for argument in form.call.arguments.iter().filter(|argument| argument.life == Life::Destroyed) {
            if let Some(index) = self.undoing_of(base_name(form.symbol), arguments.slot(argument)) {
                self.undoings.remove(index);
            }
        }
        for answer in answers.0.iter().filter(|answer| answer.field.life == Life::Made && answer.is_written())
        {
            self.lasting.host_memory.extend(answer.host_memory().map(Into::into));
            if let Kind::Handle(kind) = answer.field.kind
                && let Some((name, argument)) = destroyer_of(kind)
            {
                let settings = vec![(argument, Given::Number(answer.number()))];
                // A capture into a graph ends in that same graph.
                let is_known = kind == Handle::Graph && self.undoing_of(name, answer.number()).is_some();
                if !is_known {
                    self.undoings.push(Undoing { name, settings, origin: Origin::Handle });
                }
            }
        }
        Ok(result)
    }

    /// Which of the undoings gives this handle or address to that call.
    fn undoing_of(&self, call: &str, object: u64) -> Option<usize> {
        let is_it = |(_, value): &Setting| matches!(value, Given::Number(number) if *number == object);
        self.undoings.iter().rposition(|undoing| undoing.name == call && undoing.settings.iter().any(is_it))
    }

    pub fn undo(&mut self, undoing: &Undoing) -> Outcome {
        let form = match self.lasting.library.newest_form(self.run, undoing.name) {
            Err(Stop::Skip(_)) => return self.do_without(undoing),
            found => found?,
        };
        let arguments = self.arguments_for(form, &undoing.settings)?;
        match self.run.make(form, &arguments) {
            Ok(_) => Ok(()),
            Err(error) if is_lacking(form, error) => self.do_without(undoing),
            Err(error) => {
                let stop = self.stop_for(error, false);
                if matches!(stop, Stop::Skip(_)) {
                    self.run.leave_this_worker();
                }
                Err(stop)
            }
        }
    }

    /// What a library gives no way to undo stays until the worker ends. A spare handle does no harm. But a mapping
    /// or a context that stays would fail the remaining undoings, and the next case.
    fn do_without(&mut self, undoing: &Undoing) -> Outcome {
        if undoing.origin != Origin::Handle {
            self.undoings.clear();
            self.run.leave_this_worker();
        }
        Ok(())
    }

    #[track_caller]
    fn stop_for(&self, error: Error, is_subject: bool) -> Stop {
        if error.code.means_no_jit() && error.call.starts_with("cuLink") {
            return Stop::Skip("it needs the driver's JIT, which is missing or switched off".into());
        }
        let is_own_failure = is_subject && self.recipe.is_plain();
        let blocked = if is_own_failure { None } else { self.run.blocked_by_earlier_case(error) };
        blocked.unwrap_or_else(|| error.into())
    }
}

fn lacks_support(error: Error) -> Stop {
    Stop::Skip(format!("the library does not support {}", error.call))
}

/// Whether this error says only that the library lacks the call, and may. Layers have stubs that answer so, and
/// NVIDIA's own driver does on some systems.
fn is_lacking(form: Form, error: Error) -> bool {
    error.code == Code::NOT_SUPPORTED && !is_in_use(form.call)
}
