//! Follows one recipe, with one form of its call.

use crate::buffers::Buffers;
use crate::callbacks::times_called_with;
use crate::library::Library;
use crate::recipe::{Book, Line, Recipe, Step, Word};
use probe_core::contract::Head;
use probe_core::driver::described::{Arguments, Form, Given, Setting};
use probe_core::{HostMemory, Outcome, Route, Run, Stop, say};
use std::fs::File;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// What a worker keeps from case to case.
#[derive(Default)]
pub struct Lasting {
    pub library: Library,
    pub variables: Vec<(Word, Given)>,
    /// All that the driver has allocated for the host. Some may have been freed since.
    pub host_memory: Vec<Rc<HostMemory<u32>>>,
    /// The strings and images that have been given an address.
    pub texts: Vec<(u64, Vec<u8>)>,
}

/// A call to make at the end of a scope.
pub struct Undoing {
    pub name: Word,
    pub settings: Vec<Setting>,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// A call has made a handle.
    Handle,
    Finally,
    /// It is made only if the case is skipped half-way.
    IfStopped,
}

pub struct Bench<'a> {
    pub run: &'a Run,
    pub book: &'a Book,
    pub recipe: &'a Recipe,
    pub lasting: &'a mut Lasting,
    /// The form of the case's call that is being tested.
    pub form: Form,
    pub is_newest_form: bool,
    /// A fixture's calls only set the case up, even where one is the case's own.
    pub is_in_fixture: bool,
    pub variables: Vec<(Word, Given)>,
    pub undoings: Vec<Undoing>,
    pub buffers: Buffers,
    pub files: Vec<File>,
    pub has_tried_oddities: bool,
    /// The arguments of the case's first valid call, until they have been tried with bad values.
    pub to_be_spoilt: Option<Arguments>,
    /// Whether the step that failed has been named.
    has_named_step: bool,
}

/// Whether this stop fails its case, and does not just skip it.
pub fn is_failure(stop: &Stop) -> bool {
    matches!(stop, Stop::Driver { .. } | Stop::Reported)
}

impl<'a> Bench<'a> {
    pub fn new(
        run: &'a Run,
        book: &'a Book,
        recipe: &'a Recipe,
        lasting: &'a mut Lasting,
        form: Form,
        is_newest_form: bool,
    ) -> Bench<'a> {
        Bench {
            run,
            book,
            recipe,
            lasting,
            form,
            is_newest_form,
            is_in_fixture: false,
            variables: Vec::new(),
            undoings: Vec::new(),
            buffers: Buffers::default(),
            files: Vec::new(),
            has_tried_oddities: false,
            to_be_spoilt: None,
            has_named_step: false,
        }
    }

    pub fn follow_recipe(mut self) -> Outcome {
        let recipe = self.recipe;
        let outcome = self.in_scope(&mut |bench| bench.follow(recipe, &recipe.lines));
        match outcome {
            // The worker goes on to the next case, which must find it as it was.
            Err(Stop::Skip(_)) => self.abandon()?,
            Err(ref stop) if is_failure(stop) && !self.has_named_step => {
                say!("{} (the checks at the end) form={}", Head::FailedStep, self.form.symbol);
            }
            _ => {}
        }
        if outcome.as_ref().is_err_and(is_failure) && !self.is_newest_form {
            let advice = match self.run.flags().route {
                Route::Runtime => "; see that cuGetProcAddress heeds its version and its flags",
                _ => "",
            };
            say!(
                "{} the newest form of this call works, and {} does not{advice}",
                Head::Hint,
                self.form.symbol
            );
        }
        outcome
    }

    /// After `body`, checks what it has left unchecked and undoes what it has made.
    fn in_scope(&mut self, body: &mut dyn FnMut(&mut Self) -> Outcome) -> Outcome {
        let (variables, undoings, buffers) =
            (self.variables.len(), self.undoings.len(), self.buffers.count());
        body(self)?;
        self.buffers.check_all(self.run)?;
        self.try_bad_values()?;
        while self.undoings.len() > undoings {
            match self.undoings.pop() {
                Some(undoing) if undoing.origin != Origin::IfStopped => self.undo(&undoing)?,
                _ => {}
            }
        }
        self.variables.truncate(variables);
        self.buffers.truncate(buffers);
        Ok(())
    }

    fn abandon(&mut self) -> Outcome {
        // The case can still pass by its newest form, so the work that has been done must be accounted for.
        if !self.is_newest_form {
            self.buffers.check_all(self.run)?;
            self.run.pass_by_own_model();
        }
        // Work that is still on its way may use what is undone here, and the next case has the same buffers.
        _ = self.check_context_lives();
        while let Some(undoing) = self.undoings.pop() {
            _ = self.undo(&undoing);
        }
        if self.run.context_current().is_ok_and(|now| now == self.run.primary_context()) {
            self.run.sync_or_leave_this_worker();
        } else {
            self.run.leave_this_worker();
        }
        Ok(())
    }

    pub fn follow_fixture(&mut self, fixture: &'a Recipe) -> Outcome {
        let was_in_fixture = std::mem::replace(&mut self.is_in_fixture, true);
        let (variables, undoings) = (self.variables.len(), self.undoings.len());
        self.follow(fixture, &fixture.lines)?;
        self.is_in_fixture = was_in_fixture;
        if fixture.is_lasting {
            let own = self.variables.drain(variables..).rfind(|(name, _)| *name == fixture.name);
            self.lasting.variables.extend(own);
            self.undoings.truncate(undoings);
        }
        Ok(())
    }

    fn follow(&mut self, recipe: &'a Recipe, lines: &'a [Line]) -> Outcome {
        for (index, line) in lines.iter().enumerate() {
            let Step::Each(name, words) = &line.step else {
                self.take_step(&line.step).inspect_err(|stop| self.name_failed_step(stop, recipe, line))?;
                continue;
            };
            for value in self.each_value(words)? {
                self.in_scope(&mut |bench| {
                    bench.variables.push((name, value.clone()));
                    bench.follow(recipe, &lines[index + 1..])
                })?;
            }
            break;
        }
        Ok(())
    }

    fn name_failed_step(&mut self, stop: &Stop, recipe: &Recipe, line: &Line) {
        if !is_failure(stop) || self.has_named_step {
            return;
        }
        self.has_named_step = true;
        let mut text = format!("recipe={}.txt line={} {}", recipe.family, line.number, line.words.join(" "));
        for earlier in &self.recipe.lines {
            if let Step::Each(name, _) = earlier.step {
                match self.variables.iter().rfind(|(known, _)| *known == name) {
                    Some((_, Given::Number(number))) => text += &format!(" ({name} is {})", *number as i64),
                    Some((_, Given::Constant(constant))) => text += &format!(" ({name} is {constant})"),
                    _ => {}
                }
            }
        }
        say!("{} {text} form={}", Head::FailedStep, self.form.symbol);
    }

    fn take_step(&mut self, step: &'a Step) -> Outcome {
        match step {
            Step::Call(call) => self.call(call)?,
            Step::Finally(call) | Step::IfStopped(call) => {
                let settings = self.settings_of(call)?;
                let origin =
                    if matches!(step, Step::Finally(_)) { Origin::Finally } else { Origin::IfStopped };
                self.undoings.push(Undoing { name: call.name, settings, origin });
            }
            Step::Let(name, word) => {
                let value = self.value_of(word)?;
                self.variables.push((name, value));
            }
            Step::With(names) => {
                for name in names {
                    self.value_of(name)?;
                }
            }
            Step::Do(name) => {
                self.follow_fixture(self.book.fixture(name).expect("there is such a fixture"))?
            }
            Step::OnlyIf(name) if self.number_of(name)? == 0 => {
                return Err(Stop::Skip(format!("the device does not advertise {name}")));
            }
            Step::OnlyIf(_) => {}
            Step::DeviceBuffer(name, address) => {
                let address = self.number_of(address)?;
                self.buffers.add_on_device(self.run, name, address)?;
                self.variables.push((name, Given::Number(address)));
            }
            Step::HostBuffer(name, address) => {
                let memory = self.host_memory_at(address)?;
                self.variables.push((name, Given::Number(memory.address())));
                self.buffers.add_on_host(self.run, name, memory);
            }
            Step::Expect { target, change, source, options } => {
                let (target, source) = (self.number_of(target)?, self.number_of(source)?);
                let mut numbers = Vec::new();
                for &(name, word) in options {
                    numbers.push((name, self.number_of(word)?));
                }
                self.buffers.expect(target, change, source, &numbers);
            }
            Step::Check(name) => {
                let address = self.number_of(name)?;
                self.buffers.check(self.run, address)?;
            }
            Step::Called(data, times) => {
                let (data, times) = (self.number_of(data)?, self.number_of(times)?);
                self.check_callbacks(data, times)?;
            }
            Step::Holds(name, allowed) => {
                let (value, allowed) = (self.number_of(name)?, self.range_of(allowed)?);
                self.run.check_value(&format!("{}.{name}", self.recipe.subject()), allowed, value as i64)?;
            }
            Step::Each(..) => unreachable!("`follow` takes these"),
        }
        Ok(())
    }

    fn host_memory_at(&mut self, word: Word) -> Outcome<Rc<HostMemory<u32>>> {
        if word == "new" {
            return Ok(HostMemory::page_aligned(crate::buffers::WORDS).into());
        }
        let address = self.number_of(word)?;
        let memory = self.lasting.host_memory.iter().rfind(|memory| memory.address() == address);
        Ok(memory.expect("a call has made host memory there").clone())
    }

    /// A destructor may run some time after its object has gone.
    fn check_callbacks(&self, data: u64, times: u64) -> Outcome {
        let deadline = Instant::now() + Duration::from_secs(5).min(self.run.flags().timeout / 2);
        while times_called_with(data) < times && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
        }
        self.run.check_value(&format!("{}.callbacks", self.recipe.subject()), times, times_called_with(data))
    }
}
