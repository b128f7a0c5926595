//! Device buffers that keep track of what they should hold.

use super::Run;
use crate::check::{Mismatch, Origin, Race, Record, Shared, Stage, Words};
use crate::driver::{Ptr, Word, as_words};
use std::marker::PhantomData;
use std::rc::Rc;

pub struct Buffer<T = u32> {
    pub(super) record: Shared,
    address: u64,
    len: usize,
    element: PhantomData<T>,
}

fn to_word<T: Word>(value: T) -> u32 {
    as_words(&[value])[0]
}

impl<T: Word> Buffer<T> {
    pub fn ptr(&self) -> Ptr<T> {
        Ptr::new(self.address)
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn count(&self) -> usize {
        self.len
    }

    pub fn expected(&self) -> Vec<T> {
        self.record.borrow().expected.iter().map(|&word| T::from_word(word)).collect()
    }

    /// How many of `got` differ from what the buffer should hold.
    pub fn count_wrong(&self, got: &[T]) -> usize {
        self.record.borrow().expected.iter().zip(as_words(got)).filter(|(want, got)| want != got).count()
    }

    pub fn first_wrong(&self, got: &[T]) -> Option<usize> {
        self.record.borrow().expected.iter().zip(as_words(got)).position(|(want, got)| want != got)
    }

    /// Notes that an operation of `stage`, reading `inputs`, should leave `values` here.
    pub fn expect(&self, values: &[T], stage: Stage, inputs: &[&Buffer<T>]) {
        self.expect_owned(values.to_vec(), stage, inputs);
    }

    /// [`Buffer::expect`] without a copy.
    pub fn expect_owned(&self, values: Vec<T>, stage: Stage, inputs: &[&Buffer<T>]) {
        let inputs: Vec<_> = inputs.iter().map(|input| &input.record).collect();
        assert_eq!(values.len(), self.len);
        self.record
            .borrow_mut()
            .expect(values.into_iter().map(to_word).collect(), Origin::new(stage, &inputs));
    }

    /// Notes that a kernel should leave `op(a[i], b[i])` in each element. `a` may be this buffer.
    pub fn expect_each(&self, a: &Buffer<T>, b: &Buffer<T>, op: impl Fn(T, T) -> T + 'static) {
        let op = move |a, b| to_word(op(T::from_word(a), T::from_word(b)));
        let (mut a_states, b_states) = (a.recent_states(), b.recent_states());
        let words = a_states[0].iter().zip(b_states[0].iter()).map(|(&a, &b)| op(a, b)).collect();
        let mut origin = Origin::new(Stage::Launch, &[&a.record, &b.record]);
        origin.inputs.dedup_by(|one, other| Rc::ptr_eq(&one.0, &other.0));
        if Rc::ptr_eq(&a.record, &self.record) {
            // An update in place overwrites its first input, so what went into that takes its place.
            origin.inputs.splice(..1, self.record.borrow().origin.inputs.clone());
            a_states.truncate(1);
        }
        let at = |state: &Words, index: usize| state.get(index).copied().unwrap_or(0);
        let gives = move |index, word| {
            a_states.iter().any(|a| b_states.iter().any(|b| op(at(a, index), at(b, index)) == word))
        };
        origin.race = Some(Race { gives: Box::new(gives), crosses_streams: false });
        self.record.borrow_mut().expect(words, origin);
    }

    /// Gives up the address, which diagnosis must not read again.
    pub(super) fn retire(self) -> u64 {
        self.record.borrow_mut().expected = Words::default();
        self.address
    }

    /// The expected contents, then those that an early reader could see. An empty state stands for zeros.
    fn recent_states(&self) -> Vec<Words> {
        let record = self.record.borrow();
        // An input is not read back in a healthy run, but any earlier upload has replaced its first contents.
        let was_written =
            record.primed || (record.origin.stage == Stage::Upload && record.earlier().next().is_some());
        let unwritten = (!was_written).then(Words::default);
        [&record.expected].into_iter().chain(record.earlier().take(2)).cloned().chain(unwritten).collect()
    }

    /// Adds to [`Buffer::expect_each`] that `b` comes from another stream.
    pub fn crosses_streams(&self) {
        if let Some(race) = &mut self.record.borrow_mut().origin.race {
            race.crosses_streams = true;
        }
    }

    /// Adds to the latest expectation what the operation leaves if it runs too early.
    pub fn races_to(&self, early: Vec<u32>) {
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

impl Run {
    /// A buffer over memory that was obtained some other way. Makes no call.
    pub fn view<T: Word>(&self, name: &'static str, address: u64, len: usize) -> Buffer<T> {
        let record = Shared::new(Record::new(name, address, T::IS_FLOAT).into());
        let mut records = self.records.borrow_mut();
        records.retain(|record| record.strong_count() > 0);
        records.push(Rc::downgrade(&record));
        Buffer { record, address, len, element: PhantomData }
    }
}
