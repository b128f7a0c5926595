//! The state of an experiment, and reporting that it failed.

use super::program::Program;
use super::session::Session;
use super::stop::{Outcome, Stop, callers_line, driver_error, print_error};
use crate::check::{Record, data};
use crate::contract::{Head, NEEDS_REAL_GPU, Verdict};
use crate::driver::{self, Attribute, Code, Context, Device, Driver, Function, Module, Route};
use crate::harness::{Flags, LONGEST_TICK, Message, tell_parent};
use crate::lab::data::ledger::Place;
use crate::say;
use std::any::Any;
use std::cell::RefCell;
use std::ffi::CStr;
use std::rc::Weak;
use std::time::{Duration, Instant};

pub(crate) struct Loaded {
    pub program: &'static Program,
    pub image: &'static [u8],
    pub module: Module,
    pub functions: Vec<(&'static CStr, Function<()>)>,
}

pub(crate) type AfterPause = Box<dyn FnOnce(&Run) -> Outcome>;

/// One thread's use of the GPU, with the modules that it has loaded and the buffers that it has made.
/// It dereferences to the [`Driver`].
///
/// # Comparing
///
/// | To see that | Use | Verdict if not |
/// |---|---|---|
/// | A buffer holds what is expected | [`check`](Run::check) | `wrong-data` |
/// | Likewise, for data that you have downloaded; the experiment goes on | [`compare`](Run::compare) | `wrong-data` |
/// | Host memory had a buffer's contents at some moment | [`check_snapshot`](Run::check_snapshot) | `wrong-data` |
/// | Two arrays on the host are the same | [`check_equal`](Run::check_equal) | `wrong-data` |
/// | A size, count or other answer is right | [`check_value`](Run::check_value) | `wrong-value` |
/// | A call fails, with the right code | [`check_fails`](Run::check_fails) | `wrong-error` |
///
/// Each records a failure before it returns. A case ends in `internal-error` if it makes none of these, if
/// an expectation of one of its buffers is never checked, or if no comparison follows its last launch, copy
/// or memset. Work in the middle of a case goes unnoticed if no [`Buffer::expect`](crate::Buffer::expect)
/// describes it.
pub struct Run {
    pub(crate) driver: &'static Driver,
    pub(crate) session: &'static Session,
    /// Whether its kernels are loaded as modules or as libraries.
    pub(crate) code_route: Route,
    pub(crate) loaded: RefCell<Vec<Loaded>>,
    pub(crate) records: RefCell<Vec<Weak<RefCell<Record>>>>,
    pub(crate) after_pause: RefCell<Option<AfterPause>>,
}

impl std::ops::Deref for Run {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        self.driver
    }
}

impl Run {
    pub(crate) fn new(driver: &'static Driver, session: &'static Session) -> Run {
        Run {
            driver,
            session,
            code_route: session.flags.route,
            loaded: RefCell::default(),
            records: RefCell::default(),
            after_pause: RefCell::default(),
        }
    }

    /// The flags that every probe takes.
    pub fn flags(&self) -> &Flags {
        &self.session.flags
    }

    /// The probe's own options. `O` must be the type that [`Probe::run_cases_with`](crate::Probe::run_cases_with) was given.
    #[track_caller]
    pub fn options<O: Any>(&self) -> &O {
        let options: &dyn Any = self.session.plan.options;
        options.downcast_ref().expect("the probe has options of another type")
    }

    /// The GPU under test.
    pub fn device(&self) -> Device {
        self.session.device
    }

    /// The context that the worker started in.
    pub fn primary_context(&self) -> Context {
        self.session.state().context.same()
    }

    /// The driver, for use in other threads.
    pub fn driver(&self) -> &'static Driver {
        self.driver
    }

    /// The GPU's major and minor compute capability. Makes no call.
    pub fn compute_capability(&self) -> (i32, i32) {
        self.session.target.capability
    }

    /// The CUDA version that the driver has said it implements, as 1000 * major + 10 * minor. Makes no call.
    pub fn cuda_version(&self) -> i32 {
        self.session.target.api
    }

    /// Words that depend on the seed, the case and the index, and differ from those of every other call.
    pub fn fresh(&self, len: usize) -> Vec<u32> {
        let mut state = self.session.state();
        let source = state.data;
        state.data.serial = source.serial.wrapping_add(1);
        drop(state);
        data::words(source.seed, source.serial, len)
    }

    /// One [`fresh`](Run::fresh) word.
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

    /// Skips the case unless the device advertises `attribute`. A case itself says so with
    /// [`TestCase::needs`](crate::TestCase::needs).
    #[track_caller]
    pub fn require(&self, attribute: Attribute) -> Outcome {
        match self.attribute(attribute)? {
            0 => Err(Stop::Skip(format!("the device does not advertise {}", attribute.name()))),
            _ => Ok(()),
        }
    }

    pub(crate) fn require_real_gpu(&self) -> Outcome {
        if self.session.is_simulated { Err(Stop::Skip(NEEDS_REAL_GPU.into())) } else { Ok(()) }
    }

    /// For a call whose result the original ignores: an error fails the case and the run, but ends neither.
    pub fn tolerate<T>(&self, result: driver::Result<T>) -> Option<T> {
        if let Err(error) = &result {
            let mut state = self.session.state();
            state.is_beyond_use |= error.code.is_sticky();
            state.counts.tolerated_errors += 1;
            say!("{} call={} code={}", Head::CallError, error.call, error.code.0);
            tell_parent(Message::Tolerated(driver_error(*error)));
        }
        result.ok()
    }

    /// Repeats a query until it says done. One that never does is a hang, although each call returns.
    #[track_caller]
    pub fn poll(&self, call: &str, is_done: impl Fn() -> driver::Result<bool>) -> Outcome {
        let mut waited = Duration::ZERO;
        let mut last = Instant::now();
        while !is_done()? {
            std::thread::sleep(Duration::from_millis(1));
            waited += std::mem::replace(&mut last, Instant::now()).elapsed().min(LONGEST_TICK);
            if waited > self.flags().timeout {
                return Err(self.fail_endless_query(call));
            }
        }
        Ok(())
    }

    /// Reports a query that has not said done within the timeout. Return what this gives.
    #[track_caller]
    pub fn fail_endless_query(&self, call: &str) -> Stop {
        let timeout_ms = self.flags().timeout.as_millis() as u64;
        say!("{} call={call} timeout_ms={timeout_ms} state=polling", Head::Hang);
        self.session.state().is_beyond_use = true;
        self.fail(Verdict::Hang { call: call.into() })
    }

    /// Reports a failure that none of the comparisons fits. Print what explains it first, since `--on-failure` runs
    /// now. Return what this gives.
    #[track_caller]
    pub fn fail(&self, verdict: impl Into<Verdict>) -> Stop {
        let verdict = verdict.into();
        assert!(!matches!(verdict, Verdict::Pass | Verdict::Unsupported), "`{verdict}` is no failure");
        tell_parent(Message::Failed(verdict.clone()));
        self.count_failure(verdict);
        Stop::Reported
    }

    /// Reports a system call that failed on the driver's memory. Return what this gives.
    #[track_caller]
    pub fn fail_system_call(&self, call: &str, error: &std::io::Error) -> Stop {
        print_error(&format!("{call}(): {error}"), callers_line(), None);
        self.fail(Verdict::DriverError { call: call.into(), code: error.raw_os_error().unwrap_or(0) })
    }

    /// Reports the error of a library whose codes are not the driver's. `text` is its name for the code. Return what
    /// this gives.
    #[track_caller]
    pub fn fail_library_call(&self, error: driver::Error, text: Option<&str>) -> Stop {
        let text = match text {
            _ if error.missing => format!("the library has no symbol {}", error.call),
            Some(text) => text.into(),
            None => format!("error code {}", error.code.0),
        };
        print_error(&text, callers_line(), None);
        self.fail(driver_error(error))
    }

    /// Whether this worker has had a mismatch, or an error that stopped something.
    pub fn has_failed(&self) -> bool {
        self.session.state().counts.failures > 0
    }

    /// Ends the experiment if it has failed and the user gave `--fail-fast`.
    pub fn stop_if_failing_fast(&self) -> Outcome {
        if self.flags().fail_fast && self.has_failed() { Err(Stop::Reported) } else { Ok(()) }
    }

    /// Leaves one line of text for the parent, which finds it in this worker's [`Report`](crate::Report).
    pub fn leave_note(&self, text: &str) {
        tell_parent(Message::Note(text.into()));
    }

    /// Counts a failure that has been sent to the parent.
    pub(crate) fn count_failure(&self, verdict: Verdict) {
        let mut state = self.session.state();
        state.first_failure.get_or_insert(verdict);
        state.counts.failures += 1;
    }

    /// Reports what stopped an experiment, if that is a failure.
    pub(crate) fn report_stop(&self, stop: Stop) {
        if matches!(&stop, Stop::Driver { error, .. } if error.code.is_sticky()) {
            self.session.state().is_beyond_use = true;
        }
        if let Some(verdict) = stop.report(self.driver) {
            self.count_failure(verdict);
        }
    }

    /// Reports a mistake in the probe's source.
    pub(crate) fn report_slip(&self, place: Place, text: &str) {
        say!("{} at={}:{} {text}", Head::InternalError, place.file(), place.line());
        self.fail(Verdict::InternalError);
    }

    /// Prints a line, unless this worker has printed it already.
    pub fn say_once(&self, line: String) {
        let said = &mut self.session.state().said;
        if !said.contains(&line) {
            say!("{line}");
            said.push(line);
        }
    }
}
