//! The state of an experiment.

use super::program::{Loaded, Target};
use super::{Outcome, Program, Stop};
use crate::check::{Record, data};
use crate::driver::{self, Attribute, Code, Context, Device, Driver, Error};
use crate::harness::{Event, Failure, Flags, LONGEST_TICK, Peer, send};
use crate::say;
use std::cell::{Cell, RefCell};
use std::rc::Weak;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// What all threads of a worker share.
pub(super) struct Session {
    pub flags: Flags,
    pub case_names: Vec<&'static str>,
    pub programs: &'static [&'static Program],
    pub device: Device,
    pub target: Target,
    pub context: Mutex<Context>,
    /// Numbers the calls of [`Run::fresh`].
    pub serial: AtomicU32,
    pub checks: AtomicU32,
    failures: AtomicUsize,
    first_failure: OnceLock<Failure>,
    pub spoiled: AtomicBool,
    /// IMAGE and HINT lines that have been printed.
    pub said: Mutex<Vec<String>>,
}

impl Session {
    pub fn new(
        flags: &Flags,
        case_names: &[&'static str],
        programs: &'static [&'static Program],
        device: Device,
        target: Target,
        context: Context,
    ) -> Session {
        Session {
            flags: flags.clone(),
            case_names: case_names.to_vec(),
            programs,
            device,
            target,
            context: context.into(),
            serial: 0.into(),
            checks: 0.into(),
            failures: 0.into(),
            first_failure: OnceLock::new(),
            spoiled: false.into(),
            said: Mutex::default(),
        }
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One thread's hold on the GPU, with the modules that it has loaded and the buffers that it has made.
pub struct Run {
    pub(super) driver: &'static Driver,
    pub(super) session: &'static Session,
    pub(super) loaded: RefCell<Vec<Loaded>>,
    pub(super) records: RefCell<Vec<Weak<RefCell<Record>>>>,
    pub(super) peer: Cell<Option<Peer>>,
}

impl std::ops::Deref for Run {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        self.driver
    }
}

impl Run {
    pub(super) fn new(driver: &'static Driver, session: &'static Session) -> Run {
        Run {
            driver,
            session,
            loaded: RefCell::default(),
            records: RefCell::default(),
            peer: Cell::default(),
        }
    }

    pub fn flags(&self) -> &Flags {
        &self.session.flags
    }

    pub fn device(&self) -> Device {
        self.session.device
    }

    /// Words that depend on the seed and the index, and differ from those of every other call.
    pub fn fresh(&self, len: usize) -> Vec<u32> {
        data::words(self.flags().seed, self.session.serial.fetch_add(1, Relaxed), len)
    }

    /// One such word.
    pub fn key(&self) -> u32 {
        self.fresh(1)[0]
    }

    /// An attribute's value. One that the driver does not know is 0.
    pub fn attribute(&self, attribute: Attribute) -> driver::Result<i32> {
        match self.device_attribute(self.device(), attribute) {
            Err(error) if matches!(error.code, Code::INVALID_VALUE | Code::NOT_SUPPORTED) => Ok(0),
            other => other,
        }
    }

    /// Skips the case unless the device advertises `attribute`.
    #[track_caller]
    pub fn require(&self, attribute: Attribute) -> Outcome {
        match self.attribute(attribute)? {
            0 => Err(Stop::Skip(format!("the device does not advertise {}", attribute.name()))),
            _ => Ok(()),
        }
    }

    /// For a call whose result the original ignores: an error fails the run, but does not end it.
    pub fn tolerate<T>(&self, result: driver::Result<T>) -> Option<T> {
        let note = |error: &Error| {
            self.session.spoiled.fetch_or(error.code.is_sticky(), Relaxed);
            send(Event::Tolerated(Failure::driver_error(error.call, error.code.0)));
            say!("CALL_ERROR call={} code={}", error.call, error.code.0);
        };
        result.inspect_err(note).ok()
    }

    /// Repeats a query until it says done. One that never does is a hang, although each call returns.
    #[track_caller]
    pub fn poll(&self, call: &str, is_done: impl Fn() -> driver::Result<bool>) -> Outcome {
        let (mut waited, mut last) = (Duration::ZERO, Instant::now());
        while !is_done()? {
            std::thread::sleep(Duration::from_millis(1));
            waited += std::mem::replace(&mut last, Instant::now()).elapsed().min(LONGEST_TICK);
            if waited > self.flags().timeout {
                say!("HANG call={call} timeout_ms={} state=polling", self.flags().timeout.as_millis() as u64);
                self.session.spoiled.store(true, Relaxed);
                return Err(self.fail(Failure::hang(call)));
            }
        }
        Ok(())
    }

    /// Reports a failure that is neither a mismatch nor a driver call's.
    pub fn fail(&self, failure: Failure) -> Stop {
        send(Event::Failed(failure.clone()));
        self.note_failure(failure);
        Stop::Reported
    }

    /// For a failure that has been sent.
    pub(super) fn note_failure(&self, failure: Failure) {
        self.session.first_failure.get_or_init(|| failure);
        self.session.failures.fetch_add(1, Relaxed);
    }

    pub(super) fn failures(&self) -> usize {
        self.session.failures.load(Relaxed)
    }

    /// Reports whatever stopped an experiment.
    pub(super) fn settle(&self, outcome: Outcome) {
        let Err(stop) = outcome else { return };
        if matches!(&stop, Stop::Driver { error, .. } if error.code.is_sticky()) {
            self.session.spoiled.store(true, Relaxed);
        }
        if let Some(failure) = stop.report(self.driver) {
            self.note_failure(failure);
        }
    }

    pub(super) fn say_once(&self, line: String) {
        let mut said = lock(&self.session.said);
        if !said.contains(&line) {
            say!("{line}");
            said.push(line);
        }
    }

    pub(super) fn checks(&self) -> u32 {
        self.session.checks.load(Relaxed)
    }

    pub(super) fn is_spoiled(&self) -> bool {
        self.session.spoiled.load(Relaxed)
    }

    /// Whether this worker has had a mismatch, or an error that stopped something.
    pub fn has_failed(&self) -> bool {
        self.failures() > 0
    }

    pub(super) fn first_failure(&self) -> Option<Failure> {
        self.session.first_failure.get().cloned()
    }
}
