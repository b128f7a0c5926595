//! Comparing the data that came back with what should have, and reporting the difference.

use super::buffer::Buffer;
use super::landing;
use super::ledger::ledger;
use crate::check::{self, Advice, Finding, Mismatch, Origin, PIECE, POISON, Reader, Record, Shared, data};
use crate::contract::{Head, Pattern, Stage, Verdict};
use crate::driver::{HostMemory, Word, as_words};
use crate::harness::{Message, as_diagnosis, tell_parent};
use crate::lab::run::Run;
use crate::lab::stop::{Outcome, Stop};
use crate::say;
use std::rc::Weak;

/// The result of [`Run::compare`]. A mismatch has failed the run already; what is left is to explain it.
#[must_use = "only `diagnose` or `stop_if_wrong` explains a mismatch"]
pub struct Comparison<'a> {
    /// How many elements differ.
    pub wrong: usize,
    run: &'a Run,
    record: &'a Shared,
    mismatch: Option<Mismatch>,
}

impl Comparison<'_> {
    /// The indices that differ, in order.
    pub fn wrong_indices(&self) -> &[usize] {
        self.mismatch.as_ref().map_or(&[], |mismatch| &mismatch.wrong)
    }

    /// Finds the stage of a mismatch by reading from the device, and prints DIAG and HINT.
    /// Gives `None`, and makes no call, if the data was right.
    pub fn diagnose(self) -> Option<(Stage, Pattern)> {
        self.diagnose_and_revise(&|stage| stage)
    }

    /// Diagnoses a mismatch, and ends the case.
    pub fn stop_if_wrong(self) -> Outcome {
        stop_if_found(self.diagnose())
    }

    /// `revise` gets the stage that diagnosis has found, and gives the one to report.
    fn diagnose_and_revise(self, revise: &dyn Fn(Stage) -> Stage) -> Option<(Stage, Pattern)> {
        let Comparison { run, record, mismatch, .. } = self;
        let mismatch = mismatch?;
        let undiagnosed = Verdict::WrongData { stage: Stage::Unknown, pattern: mismatch.pattern };
        let reader = run.flags().extras.then_some(run as &dyn Reader);
        let others = run.live_records();
        let mut finding = as_diagnosis(|| check::diagnose(&record.borrow(), mismatch, &others, reader));
        finding.stage = as_diagnosis(|| revise(finding.stage));

        let verdict = Verdict::WrongData { stage: finding.stage, pattern: finding.pattern() };
        run.print_finding(&finding);
        tell_parent(Message::Diagnosed(verdict.clone()));
        if let Some(first) = run.session.state().first_failure.as_mut().filter(|first| **first == undiagnosed)
        {
            *first = verdict;
        }
        Some((finding.stage, finding.pattern()))
    }
}

fn stop_if_found(finding: Option<(Stage, Pattern)>) -> Outcome {
    match finding {
        Some(_) => Err(Stop::Reported),
        None => Ok(()),
    }
}

impl Run {
    /// Downloads the buffer, and ends the case unless it holds what is expected.
    #[track_caller]
    pub fn check<T: Word>(&self, buffer: &Buffer<T>) -> Outcome {
        let got = self.download(buffer)?;
        self.compare(buffer, &got).stop_if_wrong()
    }

    /// Waits for a launch that has read `inputs`, and checks that it has left `word(index)` in each element of `output`.
    #[track_caller]
    pub fn check_output(&self, output: &Buffer, inputs: &[&Buffer], word: &dyn Fn(usize) -> u32) -> Outcome {
        self.context_synchronize()?;
        let got = self.download(output)?;
        output.expect_owned((0..output.count()).map(word).collect(), Stage::Launch, inputs);
        self.compare(output, &got).stop_if_wrong()
    }

    /// Compares what was downloaded with what the buffer should hold. Makes no call. A mismatch fails
    /// the run before this returns, but stops nothing.
    #[track_caller]
    pub fn compare<'a, T: Word>(&'a self, buffer: &'a Buffer<T>, got: &[T]) -> Comparison<'a> {
        self.count_check();
        self.compare_in_set_up(buffer, got)
    }

    /// [`Run::compare`] for what only prepares a case, and so does not count as its check.
    #[track_caller]
    pub(crate) fn compare_in_set_up<'a, T: Word>(
        &'a self,
        buffer: &'a Buffer<T>,
        got: &[T],
    ) -> Comparison<'a> {
        let is_right = buffer.contents_to_compare(got).equals(as_words(got));
        buffer.note_compared();
        let record = &buffer.record;
        if is_right {
            record.borrow_mut().confirm();
            return Comparison { wrong: 0, run: self, record, mismatch: None };
        }
        record.borrow_mut().work_out();
        let others = self.live_records();
        let mismatch = Mismatch::find(&record.borrow(), as_words(got), &others);
        let mismatch = mismatch.expect("the data changed while it was compared");
        self.report_undiagnosed(mismatch.pattern);
        Comparison { wrong: mismatch.wrong.len(), run: self, record, mismatch: Some(mismatch) }
    }

    /// Ends the case unless `snapshot` is what the buffer should hold.
    ///
    /// `host` mirrors the buffer, through a mapping or a queued copy, and `snapshot` is a copy of `host` from
    /// just after a wait. If `host` has the right data by now, that wait returned early: `stage=ordering`.
    #[track_caller]
    pub fn check_snapshot<T: Word>(
        &self,
        buffer: &Buffer<T>,
        host: &HostMemory<T>,
        snapshot: &[T],
    ) -> Outcome {
        let want = buffer.contents_to_compare(snapshot);
        let revise = |stage| {
            if want.equals(as_words(&host.read())) {
                return Stage::Ordering;
            }
            let device_is_right = self.flags().extras
                && self.read(buffer.address(), want.len()).is_some_and(|device| want.equals(&device));
            // A copy that ran too soon would have fetched the device's earlier contents.
            let may_be_early_copy = stage == Stage::Unknown && host.address() != buffer.address();
            if device_is_right && !may_be_early_copy { Stage::Readback } else { stage }
        };
        stop_if_found(self.compare(buffer, snapshot).diagnose_and_revise(&revise))
    }

    /// Ends the case unless two arrays on the host are the same. Only `stage` can have made them differ.
    #[track_caller]
    pub fn check_equal(&self, name: &str, want: &[u32], got: &[u32], stage: Stage) -> Outcome {
        self.check_replaced(name, &[], want, got, stage)
    }

    /// [`Run::check_equal`] for memory that held `old` before, so that old data is called `stale`.
    #[track_caller]
    pub fn check_replaced(
        &self,
        name: &str,
        old: &[u32],
        want: &[u32],
        got: &[u32],
        stage: Stage,
    ) -> Outcome {
        assert!(!want.is_empty(), "`{name}` is compared with nothing");
        assert!(
            want.len() == got.len(),
            "`{name}` has {} words, and is compared with {}",
            got.len(),
            want.len()
        );
        self.count_check();
        let mut record = Record::new(crate::lab::names::keep(name), 0, false);
        for words in [old, want] {
            record.expect(words.to_vec(), Origin::new(stage, &[]));
        }
        let Some(mismatch) = Mismatch::find(&record, got, &self.live_records()) else { return Ok(()) };
        let verdict = Verdict::WrongData { stage, pattern: mismatch.pattern };
        self.print_finding(&Finding { stage, trail: vec![mismatch] });
        Err(self.fail(verdict))
    }

    /// Set-up: uploads fresh words, and confirms them by a readback.
    #[track_caller]
    pub fn reseed(&self, buffer: &Buffer) -> Outcome {
        self.upload(buffer, &self.fresh(buffer.count()))?;
        let got = self.download(buffer)?;
        self.compare_in_set_up(buffer, &got).stop_if_wrong()
    }

    /// Set-up: allocates, then [`Run::reseed`]s. The contents are known, and cannot be met by chance.
    #[track_caller]
    pub fn seeded(&self, name: &str, len: usize) -> Outcome<Buffer> {
        let buffer = self.alloc(name, len)?;
        self.reseed(&buffer)?;
        Ok(buffer)
    }

    /// Reports wrong data before its diagnosis, which may hang or crash.
    pub(crate) fn report_undiagnosed(&self, pattern: Pattern) {
        let verdict = Verdict::WrongData { stage: Stage::Unknown, pattern };
        tell_parent(Message::Undiagnosed(verdict.clone()));
        self.count_failure(verdict);
    }

    pub(crate) fn count_check(&self) {
        let mut ledger = ledger();
        ledger.checks += 1;
        ledger.note_look();
    }

    fn live_records(&self) -> Vec<Shared> {
        let records: Vec<_> = self.records.borrow().iter().filter_map(Weak::upgrade).collect();
        for record in &records {
            record.borrow_mut().work_out();
        }
        records
    }

    fn print_finding(&self, finding: &Finding) {
        for mismatch in &finding.trail {
            say!(
                "{} buffer={} stage={} {}",
                Head::Diag,
                mismatch.buffer,
                finding.stage.name(),
                mismatch.describe()
            );
        }
        let advice = Advice::on(finding, self.session.plan.probe, self.flags().extras);
        self.say_once(format!("{} {}", Head::Hint, advice.hint()));
    }
}

impl Reader for Run {
    fn read(&self, address: u64, len: usize) -> Option<Vec<u32>> {
        self.tolerate(landing::download(self, address, len, false))
    }

    fn read_halves(&self, address: u64) -> Option<u32> {
        // Never freed, but only diagnosis gets here, for four bytes each time.
        let word = HostMemory::pageable(1);
        word.fill(POISON);
        self.tolerate(self.copy_to_host_range(&word, 0..2, address))?;
        self.tolerate(self.copy_to_host_range(&word, 2..4, address + 2))?;
        Some(word.read()[0])
    }

    fn reads_witness(&self) -> Option<bool> {
        const SKIP: usize = 5;
        if self.loaded.borrow().is_empty() {
            return None;
        }
        let (address, _) = self.global(c"witness").ok()?;
        let words = self.read(address + 4 * SKIP as u64, PIECE)?;
        Some(words.into_iter().eq((SKIP..SKIP + PIECE).map(data::known_data)))
    }
}
