//! Device buffers that keep track of what they should hold.

use super::ledger::{Entry, ledger};
use crate::check::{Contents, Mismatch, Origin, Race, Record, Shared, Stage, Words};
use crate::driver::{Ptr, Word, as_words};
use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::Location;
use std::rc::Rc;

/// Device memory, and what it should hold. Dropping it frees nothing.
///
/// Tell it the result of each operation with [`Buffer::expect`], then check it. An expectation counts as
/// checked once this buffer, or one that is made from it, has been compared.
pub struct Buffer<T = u32> {
    pub(crate) record: Shared,
    address: u64,
    len: usize,
    /// The latest expectation, until it has been compared.
    unchecked: Cell<Option<Entry>>,
    element: PhantomData<T>,
}

fn to_word<T: Word>(value: T) -> u32 {
    as_words(&[value])[0]
}

fn is_input(stage: Stage) -> bool {
    matches!(stage, Stage::Upload | Stage::Memset)
}

impl<T: Word> Buffer<T> {
    pub(crate) fn new(name: &'static str, address: u64, len: usize) -> Buffer<T> {
        let record = Shared::new(Record::new(name, address, T::IS_FLOAT).into());
        Buffer { record, address, len, unchecked: Cell::new(None), element: PhantomData }
    }

    /// Its address, as a kernel takes it.
    pub fn ptr(&self) -> Ptr<T> {
        Ptr::new(self.address)
    }

    /// Its address, as a copy takes it.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.len
    }

    /// What it should hold now.
    pub fn expected(&self) -> Vec<T> {
        if let Some(entry) = self.unchecked.get() {
            ledger().note_read(entry);
        }
        self.record.borrow().contents().to_words().iter().map(|&word| T::from_word(word)).collect()
    }

    /// Notes that an operation of `stage`, reading `inputs`, should leave `values` here. For an update in
    /// place, name this buffer among the inputs.
    #[track_caller]
    pub fn expect(&self, values: &[T], stage: Stage, inputs: &[&Buffer<T>]) {
        self.expect_owned(values.to_vec(), stage, inputs);
    }

    /// [`Buffer::expect`] without a copy.
    #[track_caller]
    pub fn expect_owned(&self, values: Vec<T>, stage: Stage, inputs: &[&Buffer<T>]) {
        self.expect_words(values.into_iter().map(to_word).collect(), stage, inputs);
    }

    /// Notes that a kernel should leave `op(a[i], b[i])` in each element. Either may be this buffer.
    #[track_caller]
    pub fn expect_each(&self, a: &Buffer<T>, b: &Buffer<T>, op: impl Fn(T, T) -> T + 'static) {
        let op = Rc::new(move |a, b| to_word(op(T::from_word(a), T::from_word(b))));
        let a_states = self.states_of_input(a);
        let b_states = self.states_of_input(b);
        assert!(
            a_states[0].len().min(b_states[0].len()) >= self.len,
            "an input is short, or nothing is expected in it"
        );
        let own_op = op.clone();
        match Contents::each(self.len, &a_states[0], &b_states[0], move |a, b| own_op(a, b)) {
            formula @ Contents::Formula { .. } if !self.is(a) && !self.is(b) => {
                self.expect_formula(formula, Stage::Launch, &[a, b]);
            }
            result => self.expect_words(result.into_vec(), Stage::Launch, &[a, b]),
        }

        let gives = move |index, word| {
            a_states.iter().any(|a| b_states.iter().any(|b| op(a.word(index), b.word(index)) == word))
        };
        self.record.borrow_mut().origin.race = Some(Race { gives: Box::new(gives), crosses_streams: false });
    }

    #[track_caller]
    pub(crate) fn expect_words(&self, words: Vec<u32>, stage: Stage, inputs: &[&Buffer<T>]) {
        self.enter_in_ledger(words.len(), stage, inputs);
        let origin = self.origin(stage, inputs);
        self.record.borrow_mut().expect(words, origin);
    }

    #[track_caller]
    pub(crate) fn expect_formula(&self, formula: Contents, stage: Stage, inputs: &[&Buffer<T>]) {
        self.enter_in_ledger(formula.len(), stage, inputs);
        let inputs: Vec<_> = inputs.iter().map(|input| &input.record).collect();
        self.record.borrow_mut().expect_formula(formula, Origin::new(stage, &[]), &inputs);
    }

    fn is(&self, other: &Buffer<T>) -> bool {
        Rc::ptr_eq(&self.record, &other.record)
    }

    fn origin(&self, stage: Stage, inputs: &[&Buffer<T>]) -> Origin {
        for buffer in inputs {
            buffer.record.borrow_mut().work_out();
        }
        let own = self.record.borrow();
        let mut origin = Origin::new(stage, &[]);
        for input in inputs {
            if !self.is(input) {
                origin.inputs.push((input.record.clone(), input.record.borrow().expected.clone()));
            } else if !own.has_verified(&own.expected) {
                // An update in place overwrites this input, so diagnosis reads the input's own inputs instead.
                origin.inputs.extend(own.origin.inputs.iter().cloned());
                // If another stage wrote the overwritten data, nothing can show which of the two went wrong.
                if own.origin.stage != stage || own.origin.judge.is_some() {
                    origin.judge = Some(Box::new(|_| Stage::Unknown));
                }
            }
        }
        // A loop of updates in place must not gather inputs without end.
        let mut seen = Vec::new();
        origin.inputs.retain(|(record, _)| {
            let is_new = !seen.contains(&Rc::as_ptr(record));
            seen.push(Rc::as_ptr(record));
            is_new
        });
        origin
    }

    #[track_caller]
    fn enter_in_ledger(&self, len: usize, stage: Stage, inputs: &[&Buffer<T>]) {
        let record = self.record.borrow();
        assert!(len == self.len, "{len} values are expected in `{}`, which holds {}", record.name, self.len);
        let mut ledger = ledger();
        let mut sources: Vec<_> = inputs.iter().filter_map(|input| input.unchecked.get()).collect();
        // A kernel's result that is simply overwritten can never be checked, and stays in the ledger.
        let is_built_on = |old: &Entry| record.origin.stage != Stage::Launch || ledger.was_read(*old);
        sources.extend(self.unchecked.get().filter(is_built_on));
        self.unchecked.set(Some(ledger.open(record.name, Location::caller(), is_input(stage), sources)));
    }

    pub(crate) fn note_compared(&self) {
        ledger().note_compared(self.unchecked.take());
    }

    /// What it should hold, for a comparison with `got`.
    #[track_caller]
    pub(crate) fn contents_to_compare(&self, got: &[T]) -> Contents {
        let name = self.record.borrow().name;
        let expected = self.record.borrow().contents();
        assert!(expected.len() > 0, "`{name}` is compared before anything is expected in it");
        assert!(
            got.len() == self.len,
            "`{name}` holds {} values, and is compared with {}",
            self.len,
            got.len()
        );
        expected
    }

    /// Gives up the address, which diagnosis must not read again.
    pub(crate) fn retire(self) -> u64 {
        self.record.borrow_mut().forget_contents();
        self.address
    }

    /// What a kernel could find in `input`: its expected contents, then the earlier ones that it would see if it
    /// ran too early. Empty contents stand for zeros.
    fn states_of_input(&self, input: &Buffer<T>) -> Vec<Contents> {
        let record = input.record.borrow();
        let mut states = vec![record.contents()];
        if self.is(input) {
            return states;
        }
        states.extend(record.earlier_contents().take(2));
        // `primed` needs a readback, which an input never gets in a healthy run. So an earlier upload counts too.
        let was_written = record.primed || (record.origin.stage == Stage::Upload && states.len() > 1);
        if !was_written {
            states.push(Contents::Stored(Words::default()));
        }
        states
    }

    /// Call this after [`Buffer::expect_each`] if its `b` is written in another stream.
    pub fn crosses_streams(&self) {
        if let Some(race) = &mut self.record.borrow_mut().origin.race {
            race.crosses_streams = true;
        }
    }

    /// Adds to the latest expectation what the operation leaves if it runs too early.
    pub fn races_to(&self, early: Vec<u32>) {
        self.record.borrow_mut().early = Some(early.clone());
        let gives = Box::new(move |index: usize, word| early[index] == word);
        self.record.borrow_mut().origin.race = Some(Race { gives, crosses_streams: false });
    }

    /// Adds to the latest expectation: if the inputs and readback are sound, `judge` names the stage.
    pub fn judge_with(&self, judge: impl Fn(&Mismatch) -> Stage + 'static) {
        self.record.borrow_mut().origin.judge = Some(Box::new(judge));
    }

    /// For a control that lacks its wait: accepts the words of `got` that a race explains, and says
    /// whether there were any. Every other word must still be right.
    pub fn accept_race(&self, got: &[T]) -> bool {
        let record = &mut *self.record.borrow_mut();
        record.work_out();
        let Some(race) = &record.origin.race else { return false };
        let words = record.expected.iter().zip(as_words(got)).enumerate();
        let accepted = words
            .map(|(index, (&want, &got))| if got != want && (race.gives)(index, got) { got } else { want });
        let accepted = Rc::new(accepted.collect());
        let raced = accepted != record.expected;
        record.expected = accepted;
        raced
    }
}
