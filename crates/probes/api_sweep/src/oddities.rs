//! The odd arguments that the description gives each call: outputs that are null or too small, and bad values.

use crate::answers::wish_in;
use crate::bench::{Bench, is_failure};
use crate::recipe::CallStep;
use probe_core::contract::Head;
use probe_core::driver::described::{Arguments, Given, Setting};
use probe_core::driver::description::{Amount, Direction, Field, Handle, Kind, Life, Shape};
use probe_core::{Code, Outcome, say};

/// No enum of the driver's has this value.
const BAD_CONSTANT: u64 = 9999;

fn is_list(field: &Field) -> bool {
    matches!(field.shape, Shape::List(_) | Shape::PointerToList(_))
}

/// Says what was odd about a call that has failed, since its recipe does not show that.
fn explain(outcome: Outcome, oddity: std::fmt::Arguments) -> Outcome {
    if outcome.as_ref().is_err_and(is_failure) {
        say!("{} the valid call worked; this one differs in that {oddity}", Head::Hint);
    }
    outcome
}

impl Bench<'_> {
    /// Repeats a valid call with each optional output null, and with each list too short.
    pub fn try_odd_outputs(&mut self, step: &CallStep, settings: &[Setting], valid: &Arguments) -> Outcome {
        let fields = self.form.call.arguments;
        let is_open = |field: &&Field| {
            field.direction != Direction::In
                && valid.slot(field) != 0
                && !self.recipe.always_valid.contains(&field.name)
        };
        let outputs: Vec<_> = fields.iter().filter(is_open).collect();
        let optional = || outputs.iter().copied().filter(|field| field.is_optional);

        // Lists of one length must be null together.
        let mut groups: Vec<Vec<_>> =
            optional().filter(|field| !is_list(field)).map(|field| vec![field]).collect();
        groups.push(optional().filter(|field| is_list(field)).collect());
        let promised = groups.len();
        // The reference does not promise that all may be null at once, and for some calls they may not.
        groups.push(optional().collect());
        let mut tried = vec![Vec::new()];
        for (index, group) in groups.into_iter().enumerate() {
            let names: Vec<_> = group.iter().map(|field| field.name).collect();
            if tried.contains(&names) {
                continue;
            }
            tried.push(names.clone());
            let may_fail =
                index >= promised || names.iter().any(|name| self.recipe.any_answer.contains(name));
            let outcome = self.call_with_null(step, settings, &names, may_fail);
            explain(outcome, format_args!("these are null: {}", names.join(", ")))?;
        }

        let mut counts = Vec::new();
        for output in outputs {
            if let Shape::List(Amount { field: Some(count), .. }) = output.shape {
                counts.push(fields[usize::from(count)].name);
            }
        }
        counts.dedup();
        for count in counts {
            for room in [0, 1] {
                let outcome = self.call_with_room(settings, count, room);
                explain(outcome, format_args!("{count} is {room}"))?;
            }
        }
        Ok(())
    }

    /// The other outputs must be as before.
    fn call_with_null(
        &mut self,
        step: &CallStep,
        settings: &[Setting],
        names: &[&'static str],
        may_fail: bool,
    ) -> Outcome {
        let mut settings = settings.to_vec();
        settings.extend(names.iter().map(|&name| (name, Given::Null)));
        let arguments = self.arguments_for(self.form, &settings)?;
        let answers = match self.make(self.form, &arguments)? {
            Err(error) if may_fail && !error.code.is_sticky() => return self.check_context_lives(),
            result => result?,
        };
        self.check_written(self.form, step, &answers)?;
        for (key, wish) in step.answers.iter().copied().map(wish_in) {
            if let Some(answer) = answers.find(key) {
                self.check_wish(self.form, answer, wish)?;
            }
        }
        Ok(())
    }

    /// The reference seldom says what such a call answers, so only its canaries are checked.
    fn call_with_room(&mut self, settings: &[Setting], count: &'static str, room: u64) -> Outcome {
        let arguments =
            self.arguments_for(self.form, &[settings, &[(count, Given::Number(room))]].concat())?;
        _ = self.make(self.form, &arguments)?;
        self.check_context_lives()
    }

    /// Repeats the first valid call with a bad value for each device and each enum. This comes after the recipe's own
    /// checks, so that a call which does nothing fails those.
    pub fn try_bad_values(&mut self) -> Outcome {
        let Some(mut arguments) = self.to_be_spoilt.take() else { return Ok(()) };
        let fields = self.form.call.arguments;
        if fields.iter().any(|field| field.life == Life::Destroyed) {
            return Ok(());
        }
        for field in fields.iter().filter(|field| matches!(field.shape, Shape::Value)) {
            let (bad, code) = match field.kind {
                _ if self.recipe.always_valid.contains(&field.name) => continue,
                Kind::Handle(Handle::Device) => (self.run.device_count()? as u64, Some(Code::INVALID_DEVICE)),
                Kind::Constant(_) => (BAD_CONSTANT, None),
                _ => continue,
            };
            let valid = arguments.slot(field);
            arguments.set_slot(field, bad);
            let outcome = self.check_refusal(&arguments, field, code);
            explain(outcome, format_args!("{} is {bad}, which does not exist", field.name))?;
            arguments.set_slot(field, valid);
        }
        Ok(())
    }

    fn check_refusal(&mut self, arguments: &Arguments, field: &Field, code: Option<Code>) -> Outcome {
        let result = self.make(self.form, arguments)?;
        match code {
            _ if self.recipe.any_answer.contains(&field.name) => {}
            Some(code) => self.run.check_fails(code, result)?,
            None => self.run.check_refused(Code::INVALID_VALUE, result)?,
        }
        self.check_context_lives()
    }

    /// A sync would spoil a capture. There, the calls that end it show the same.
    pub fn check_context_lives(&mut self) -> Outcome {
        if self.undoings.iter().any(|undoing| undoing.name == "cuStreamEndCapture") {
            return Ok(());
        }
        Ok(self.run.context_synchronize()?)
    }
}
