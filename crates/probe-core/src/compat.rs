//! Every released name that has a better successor, and nothing else. Probes that were written against
//! an earlier release use these; nothing in this workspace should.
//!
//! Each module here is re-exported where its names used to be.
#![allow(deprecated)]

use crate::check::Advice;
use crate::check::data::Shift;
use crate::driver::{self, Driver, Error, HostMemory, Stream, Word, as_words};
use crate::fixtures::{Hold, ProducerConsumer, Wait};
use crate::harness::NoOptions;
use crate::lab::{Buffer, CaseData, Need, Outcome, Part, Plan, Probe, Run};
use crate::{Pattern, Stage, WedgeInputs};
use argh::FromArgs;
use in_lab::Case;
use std::panic::Location;
use std::process::ExitCode;

pub mod at_root {
    pub use super::in_harness::meanwhile;
    pub use super::in_lab::{Case, Relay, SharedMemory};
}

pub mod in_data {
    /// The earlier name of [`known_data`](crate::data::known_data).
    #[deprecated = "use `known_data`"]
    pub fn witness(index: usize) -> u32 {
        crate::data::known_data(index)
    }
}

pub mod in_lab {
    #[doc(no_inline)]
    pub use crate::fixtures::{Hold, HostKind, Pair, Wait};

    /// A case's name and function.
    #[deprecated = "use `TestCase`"]
    pub type Case = (&'static str, fn(&crate::Run) -> crate::Outcome);

    /// The earlier name of [`ProducerConsumer`](crate::ProducerConsumer).
    #[deprecated = "use `ProducerConsumer`"]
    pub type Relay<'a> = crate::ProducerConsumer<'a>;

    /// The earlier name of [`HostVisible`](crate::HostVisible).
    #[deprecated = "use `HostVisible`"]
    pub type SharedMemory = crate::HostVisible;
}

pub mod in_harness {
    #[doc(no_inline)]
    pub use crate::{contract::seconds, driver::vectorised};

    use crate::driver::Watcher;
    use crate::harness::{
        self, CallReporter, CaseEnd, Command, Flags, Message, PeerProcess, Supervisor, Work,
    };
    use crate::{Pattern, Stage, Verdict};
    use std::ffi::OsString;
    use std::process::ExitCode;

    /// A verdict as text.
    #[deprecated = "use `Verdict`"]
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct Failure(pub String);

    impl Failure {
        /// [`Verdict::WrongData`]
        pub fn wrong_data(stage: Stage, pattern: Pattern) -> Failure {
            Failure(Verdict::WrongData { stage, pattern }.to_string())
        }

        /// [`Verdict::DriverError`]
        pub fn driver_error(call: &str, code: i32) -> Failure {
            Failure(Verdict::DriverError { call: call.into(), code }.to_string())
        }

        /// [`Verdict::Hang`]
        pub fn hang(call: &str) -> Failure {
            Failure(Verdict::Hang { call: call.into() }.to_string())
        }

        /// [`Verdict::NoDriver`]
        pub fn no_driver(reason: &str) -> Failure {
            Failure(Verdict::NoDriver { reason: reason.into() }.to_string())
        }
    }

    impl From<Failure> for Verdict {
        fn from(Failure(text): Failure) -> Verdict {
            text.as_str().into()
        }
    }

    /// How a case ended, if no failure was reported during it.
    #[deprecated = "return an `Outcome`"]
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub enum Ending {
        /// It held.
        Passed,
        /// It was skipped, for this reason.
        Skipped(String),
    }

    /// What a worker tells its parent.
    #[deprecated = "use `say!` and `Run::fail`"]
    #[derive(Clone, Debug, PartialEq, Eq)]
    #[non_exhaustive]
    pub enum Event {
        /// A line to print.
        Line(String),
        /// A line that must be out before the worker goes on.
        UrgentLine(String),
        /// A failure.
        Failed(Failure),
        /// Replaces a wrong-data failure.
        Diagnosed(Failure),
        /// A failure that any other outranks.
        Tolerated(Failure),
        /// What follows belongs to this case; or to none, if the name is empty.
        Within(String),
        /// The current case is over.
        Ended(Ending),
        /// The worker waits for a line of the user's input.
        WantsInput,
        /// Another worker must run the remaining cases.
        Spoiled,
        /// The worker reached its end.
        Finished,
    }

    /// Sends an event to the parent.
    #[deprecated = "use `say!` and `Run::fail`"]
    pub fn send(event: Event) {
        harness::tell_parent(match event {
            Event::Line(line) => Message::Line(line),
            Event::UrgentLine(line) => Message::UrgentLine(line),
            Event::Failed(failure) if failure.0.starts_with("wrong-data") => {
                Message::Undiagnosed(failure.into())
            }
            Event::Failed(failure) => Message::Failed(failure.into()),
            Event::Diagnosed(failure) => Message::Diagnosed(failure.into()),
            Event::Tolerated(failure) => Message::Tolerated(failure.into()),
            Event::Within(case) => Message::InCase(case),
            Event::Ended(Ending::Passed) => Message::Ended(CaseEnd::Passed),
            Event::Ended(Ending::Skipped(reason)) => Message::Ended(CaseEnd::Skipped(reason)),
            Event::WantsInput => Message::WantsInput,
            Event::Spoiled => Message::NeedsNewWorker,
            Event::Finished => Message::Finished,
        });
    }

    /// Shows each call to the parent.
    #[deprecated = "a `Run` does this"]
    pub struct Publisher {
        /// Whether to show it to the user too.
        pub trace: bool,
    }

    impl Watcher for Publisher {
        fn enter(&self, call: &str) {
            CallReporter { trace: self.trace }.enter(call);
        }

        fn leave(&self, call: &str, code: i32) {
            CallReporter { trace: self.trace }.leave(call, code);
        }
    }

    /// A second process.
    #[deprecated = "use `TestCase::with_peer`"]
    pub struct Peer(PeerProcess);

    impl Peer {
        /// Forks a process that waits for one request and serves it. The caller must have one thread.
        pub fn start(trace: bool, serve: impl FnOnce(&[u8]) -> Option<Failure>) -> Peer {
            Peer(PeerProcess::start(trace, |request, _| {
                serve(request).map_or(Ok(CaseEnd::Passed), |failure| Err(failure.into()))
            }))
        }

        /// Hands over the request, and gives the peer's failure if it had one.
        pub fn ask(self, request: &[u8]) -> Option<Failure> {
            self.0.ask(request, None).err().map(|verdict| Failure(verdict.to_string()))
        }
    }

    /// Runs `work` under supervision and prints the verdict. The caller must have one thread.
    #[deprecated = "use `Probe::run_cases` or `Probe::port`"]
    #[track_caller]
    pub fn supervise(flags: Flags, work: Work) -> ExitCode {
        let supervisor = Supervisor::new(flags);
        supervisor.run(work);
        supervisor.conclude()
    }

    /// What a command line asks for.
    #[deprecated = "use `Probe::run_cases` or `Probe::port`"]
    pub enum Request<O> {
        /// A run.
        Run(Flags, O),
        /// This text.
        Print(String),
        /// The version.
        Version,
    }

    /// Reads a command line. A probe without `cases` is a port. The error is a message for the user.
    #[deprecated = "use `Probe::run_cases` or `Probe::port`"]
    pub fn parse<O: argh::FromArgs>(
        name: &str,
        about: &str,
        cases: &[&'static str],
        arguments: Vec<OsString>,
    ) -> Result<Request<O>, String> {
        Ok(match harness::read_command_line(name, about, cases, &[], arguments)? {
            Command::Run(flags, options) => Request::Run(flags, options),
            Command::Print(text) => Request::Print(text),
            Command::Describe => Request::Print(cases.join("\n")),
            Command::Version => Request::Version,
        })
    }

    /// Starts `work`, which must make no driver call, on another thread. The closure gives its result.
    #[deprecated = "do the work before the experiment"]
    pub fn meanwhile<T: Send + 'static>(work: impl Fn() -> T + Copy + Send + 'static) -> impl FnOnce() -> T {
        let thread = std::thread::Builder::new().spawn(work);
        move || thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(work)
    }
}

/// [`call_table!`](crate::call_table) without the versions.
#[deprecated = "use `call_table!`"]
#[macro_export]
macro_rules! driver_calls {
    ($with:ident) => {
        $crate::call_table!($crate::drop_call_versions; $with);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! drop_call_versions {
    ($with:ident; $($(#[$mark:ident])? $version:literal $name:ident($($argument:ident: $type:ty),*);)*) => {
        $with! { $($name($($argument: $type),*);)* }
    };
}

impl Probe {
    /// Gives one case of [`Probe::cases`] or [`Probe::suite`] a second process.
    #[deprecated = "use `TestCase::with_peer`"]
    pub const fn with_peer(mut self, case: &'static str, serve: fn(&Run, &[u8]) -> Outcome) -> Probe {
        self.peer = Some((case, serve));
        self
    }

    /// Runs a table of named cases.
    #[deprecated = "use `run_cases`"]
    #[track_caller]
    pub fn cases(self, cases: &[Case]) -> ExitCode {
        let names: Vec<_> = cases.iter().map(|case| case.0).collect();
        let place = Location::caller();
        self.run_listed(&names, false, |run, _: &NoOptions| run.cases_at(place, cases))
    }

    /// Runs an experiment that calls [`Run::case`] for each of `names` itself, all in one worker.
    #[deprecated = "use `run_cases_with`"]
    #[track_caller]
    pub fn suite<O: FromArgs>(
        self,
        names: &[&'static str],
        experiment: impl Fn(&Run, &O) -> Outcome,
    ) -> ExitCode {
        self.run_listed(names, true, experiment)
    }

    #[track_caller]
    fn run_listed<O: FromArgs>(
        self,
        names: &[&'static str],
        cases_share_state: bool,
        experiment: impl Fn(&Run, &O) -> Outcome,
    ) -> ExitCode {
        let claims: Vec<_> = names.iter().map(|&name| (name, "")).collect();
        let (flags, options) = match self.read_flags(&claims) {
            Ok(read) => read,
            Err(exit) => return exit,
        };
        let cases = names.iter().enumerate().map(|(position, &name)| (name, CaseData::ByPosition(position)));
        let plan = Plan { cases_share_state, ..self.plan(cases.collect()) };
        let place = Location::caller();
        let peer = self.peer.map(|(case, serve)| (case, serve, place));
        self.supervise(flags, plan, &crate::lab::with_peers(peer.as_slice()), &|run| {
            run.load_first_program()?;
            experiment(run, &options)
        })
    }
}

impl Run {
    /// [`Run::case`] for each.
    #[deprecated = "use `Probe::run_cases`"]
    #[track_caller]
    pub fn cases(&self, cases: &[Case]) -> Outcome {
        self.cases_at(Location::caller(), cases)
    }

    fn cases_at(&self, place: &'static Location<'static>, cases: &[Case]) -> Outcome {
        for (name, case) in cases {
            self.run_as_case(name, place, Part::Last, || case(self))?;
        }
        Ok(())
    }

    /// Runs a case, if it is selected.
    #[deprecated = "use `Probe::run_cases`, or in a port `extra_case`"]
    #[track_caller]
    pub fn case(&self, name: &str, case: impl FnOnce() -> Outcome) -> Outcome {
        self.run_as_case(name, Location::caller(), Part::Last, case).map(drop)
    }

    /// Runs the first part of a case that [`Run::case`] will finish.
    #[deprecated = "use `after_pause`"]
    #[track_caller]
    pub fn prepare<T>(&self, name: &str, first_part: impl FnOnce() -> Outcome<T>) -> Outcome<Option<T>> {
        self.run_as_case(name, Location::caller(), Part::BeforePause, || {
            let prepared = first_part()?;
            self.after_pause(|_| Ok(()))?;
            Ok(prepared)
        })
    }

    /// Skips the case unless the library has a symbol.
    #[deprecated = "use `Need::AnySymbol`"]
    pub fn require_symbol(&self, call: &'static str) -> Outcome {
        Need::AnySymbol(vec![call].leak()).require(self)
    }

    /// The earlier name of [`Run::with_fresh_modules`].
    #[deprecated = "use `with_fresh_modules`"]
    pub fn branch(&self) -> Run {
        self.with_fresh_modules()
    }

    /// The earlier name of [`Run::with_looked_up_entry_points`].
    #[deprecated = "use `with_looked_up_entry_points`"]
    pub fn branch_through_proc_address(&self) -> Result<Run, Error> {
        self.with_looked_up_entry_points()
    }

    /// The earlier name of [`Run::with_producer_and_consumer`].
    #[deprecated = "use `with_producer_and_consumer`"]
    #[track_caller]
    pub fn check_relay(&self, enqueue: impl FnMut(&ProducerConsumer, &Hold, Wait) -> Outcome) -> Outcome {
        self.with_producer_and_consumer(enqueue)
    }

    /// Compares and diagnoses, and stops under `--fail-fast`.
    #[deprecated = "use `compare`, then `stop_if_failing_fast`"]
    #[track_caller]
    pub fn verify<T: Word>(&self, buffer: &Buffer<T>, got: &[T]) -> Outcome<Option<(Stage, Pattern)>> {
        let found = self.examine(buffer, got);
        if found.is_some() {
            self.stop_if_failing_fast()?;
        }
        Ok(found)
    }

    /// Compares and diagnoses.
    #[deprecated = "use `compare(..).diagnose()`"]
    #[track_caller]
    pub fn examine<T: Word>(&self, buffer: &Buffer<T>, got: &[T]) -> Option<(Stage, Pattern)> {
        // `got` may be memory that a late readback is still writing to, so it is looked at once.
        let seen = got.to_vec();
        self.compare(buffer, std::hint::black_box(&seen)).diagnose()
    }

    /// Compares, and ends the case on a mismatch.
    #[deprecated = "use `compare(..).stop_if_wrong()`"]
    #[track_caller]
    pub fn check_download<T: Word>(&self, buffer: &Buffer<T>, got: &[T]) -> Outcome {
        self.examine(buffer, got).map_or(Ok(()), |_| Err(crate::Stop::Reported))
    }

    /// [`Run::check_snapshot`] of what `host` holds now.
    #[deprecated = "use `check_snapshot`"]
    #[track_caller]
    pub fn check_host<T: Word>(&self, buffer: &Buffer<T>, host: &HostMemory<T>) -> Outcome {
        self.check_snapshot(buffer, host, &host.read())
    }

    /// Expects what `from` holds now, and queues the upload.
    #[deprecated = "use `Buffer::expect` before any work is queued, then `copy_to_device_async`"]
    #[track_caller]
    pub fn upload_async<T: Word>(
        &self,
        to: &Buffer<T>,
        from: &HostMemory<T>,
        stream: &Stream,
    ) -> driver::Result<()> {
        to.expect(&from.read(), Stage::Upload, &[]);
        self.copy_to_device_async(to.address(), from, stream)
    }
}

impl<T: Word> Buffer<T> {
    /// How many of `got` differ from what the buffer should hold. If any do, it must still be compared.
    #[deprecated = "use `Run::compare`, which also records a mismatch"]
    #[track_caller]
    pub fn count_wrong(&self, got: &[T]) -> usize {
        self.wrong_indices(got).len()
    }

    /// The first of `got` that differs.
    #[deprecated = "use `Run::compare`, which also records a mismatch"]
    #[track_caller]
    pub fn first_wrong(&self, got: &[T]) -> Option<usize> {
        self.wrong_indices(got).first().copied()
    }

    #[track_caller]
    fn wrong_indices(&self, got: &[T]) -> Vec<usize> {
        let want = self.contents_to_compare(got).to_words();
        let wrong: Vec<_> = (0..got.len()).filter(|&index| as_words(got)[index] != want[index]).collect();
        self.note_counted(wrong.len());
        wrong
    }
}

impl Driver {
    /// A blocking download into a slice, which a driver that writes late can change or find freed.
    #[deprecated = "use `Run::download` or `copy_to_host_memory`"]
    pub fn copy_to_host<T: Word>(&self, to: &mut [T], from: u64) -> driver::Result<()> {
        self.copy_into_slice(to, from)
    }

    /// Likewise, for any number of bytes.
    #[deprecated = "use `copy_to_host_range`"]
    pub fn copy_bytes_to_host(&self, to: &mut [u8], from: u64) -> driver::Result<()> {
        self.copy_into_slice(to, from)
    }
}

impl Stage {
    /// The hint for a failure of which nothing more is known.
    #[deprecated = "the comparisons print a hint that fits the evidence"]
    pub fn hint(self, pattern: Pattern) -> &'static str {
        Advice { stage: self, pattern, unwritten: usize::MAX, probe: "", could_read: false }.hint().leak()
    }
}

impl WedgeInputs {
    /// The next round's `a` and `b`.
    #[deprecated = "use `advance`"]
    #[inline]
    pub fn next_round(&mut self) -> (&[f32], &[f32]) {
        let (a, b) = self.advance();
        (a.values, b.values)
    }

    /// This round's `a` (slot 0) or `b` (slot 1).
    #[deprecated = "use `advance`"]
    #[inline]
    pub fn make(&mut self, slot: usize) -> &[f32] {
        self.make_slot(slot)
    }

    /// This round's `a` and `b`, each as values and the shift to apply to them.
    #[deprecated = "use `advance`"]
    pub fn sources(&self) -> [(&[f32], Shift); 2] {
        self.sources.each_ref().map(|(values, shift)| (values.as_slice(), *shift))
    }
}
