//! Comparing what came back with what should have, and reporting the difference.

use super::run::lock;
use super::{Buffer, Outcome, Run, Stop};
use crate::check::{
    self, Finding, Mismatch, Origin, PIECE, POISON, Pattern, Reader, Record, Shared, Stage, data,
};
use crate::driver::{HostMemory, Word, as_words};
use crate::harness::{Event, Failure, send};
use crate::say;
use std::rc::Weak;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

/// The stage and the pattern of a mismatch, if there was one.
type Found = Option<(Stage, Pattern)>;

impl Run {
    /// Compares `got` with what the buffer should hold. A mismatch is diagnosed and fails the run,
    /// but stops it only under `--fail-fast`.
    pub fn verify<T: Word>(&self, buffer: &Buffer<T>, got: &[T]) -> Outcome<Found> {
        match self.examine(buffer, got) {
            Some(_) if self.flags().fail_fast => Err(Stop::Reported),
            found => Ok(found),
        }
    }

    /// [`Run::verify`] that never stops.
    pub fn examine<T: Word>(&self, buffer: &Buffer<T>, got: &[T]) -> Found {
        self.compare(&buffer.record, as_words(got), &|stage| stage)
    }

    /// Downloads and compares. A mismatch ends the case.
    #[track_caller]
    pub fn check<T: Word>(&self, buffer: &Buffer<T>) -> Outcome {
        self.check_download(buffer, &self.download(buffer)?)
    }

    /// [`Run::check`] for what has been downloaded already.
    pub fn check_download<T: Word>(&self, buffer: &Buffer<T>, got: &[T]) -> Outcome {
        stop_on(self.examine(buffer, got))
    }

    /// Checks host memory that should mirror `buffer` by now, through a mapping or a queued copy.
    pub fn check_host<T: Word>(&self, buffer: &Buffer<T>, host: &HostMemory<T>) -> Outcome {
        self.check_snapshot(buffer, host, &host.read())
    }

    /// [`Run::check_host`] for what `host` held at some earlier moment. If the right data has
    /// arrived since, the wait before that moment returned early.
    pub fn check_snapshot<T: Word>(
        &self,
        buffer: &Buffer<T>,
        host: &HostMemory<T>,
        snapshot: &[T],
    ) -> Outcome {
        let want = buffer.record.borrow().expected.clone();
        let revise = |stage| {
            if as_words(&host.read()) == *want {
                Stage::Ordering
            } else if self.flags().extras
                && self.read(buffer.address(), want.len()).is_some_and(|device| device == *want)
            {
                // The device is right, but a copy that ran too soon would have fetched its earlier contents.
                if stage == Stage::Unknown && host.address() != buffer.address() {
                    stage
                } else {
                    Stage::Readback
                }
            } else {
                stage
            }
        };
        stop_on(self.compare(&buffer.record, as_words(snapshot), &revise))
    }

    /// Compares two things on the host, where only `stage` can have made them differ.
    pub fn check_equal(&self, name: &'static str, want: &[u32], got: &[u32], stage: Stage) -> Outcome {
        let mut record = Record::new(name, 0, false);
        record.expect(want.to_vec(), Origin::new(stage, &[]));
        self.session.checks.fetch_add(1, Relaxed);
        let Some(mismatch) = Mismatch::find(&record, got, &self.live_records()) else { return Ok(()) };
        let finding = Finding { stage, trail: vec![mismatch] };
        self.print_finding(&finding);
        Err(self.fail(Failure::wrong_data(stage, finding.pattern())))
    }

    fn compare(&self, record: &Shared, got: &[u32], revise: &dyn Fn(Stage) -> Stage) -> Found {
        self.session.checks.fetch_add(1, Relaxed);
        let want = record.borrow().expected.clone();
        if got == *want {
            record.borrow_mut().verified = Some(want);
            return None;
        }
        let record = &record.borrow();
        // One thread at a time, so that each diagnosis replaces its own early failure.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = lock(&TURN);
        let others = self.live_records();
        let mismatch = Mismatch::find(record, got, &others)?;
        send(Event::Failed(Failure::wrong_data(Stage::Unknown, mismatch.pattern)));
        let mut finding = check::diagnose(record, mismatch, &others, self.flags().extras.then_some(self));
        finding.stage = revise(finding.stage);
        let failure = Failure::wrong_data(finding.stage, finding.pattern());
        send(Event::Diagnosed(failure.clone()));
        self.note_failure(failure);
        self.print_finding(&finding);
        Some((finding.stage, finding.pattern()))
    }

    fn live_records(&self) -> Vec<Shared> {
        self.records.borrow().iter().filter_map(Weak::upgrade).collect()
    }

    fn print_finding(&self, finding: &Finding) {
        for mismatch in &finding.trail {
            say!("DIAG buffer={} stage={} {}", mismatch.buffer, finding.stage.name(), mismatch.describe());
        }
        self.say_once(format!("HINT {}", finding.stage.hint(finding.pattern())));
    }
}

fn stop_on(found: Found) -> Outcome {
    found.map_or(Ok(()), |_| Err(Stop::Reported))
}

impl Reader for Run {
    fn read(&self, address: u64, len: usize) -> Option<Vec<u32>> {
        let mut words = vec![POISON; len];
        self.tolerate(self.copy_to_host(&mut words, address)).map(|()| words)
    }

    fn read_halves(&self, address: u64) -> Option<u32> {
        let mut bytes = POISON.to_le_bytes();
        for (half, address) in bytes.chunks_mut(2).zip([address, address + 2]) {
            self.tolerate(self.copy_bytes_to_host(half, address))?;
        }
        Some(u32::from_le_bytes(bytes))
    }

    fn reads_witness(&self) -> Option<bool> {
        const SKIP: usize = 5;
        let witness = (!self.loaded.borrow().is_empty()).then(|| self.global(c"witness").ok()).flatten();
        let words = witness.and_then(|(address, _)| self.read(address + 4 * SKIP as u64, PIECE));
        words.map(|words| words.into_iter().eq((SKIP..SKIP + PIECE).map(data::witness)))
    }
}
