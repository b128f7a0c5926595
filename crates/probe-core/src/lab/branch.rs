//! Work in other modules, threads, contexts and processes.

use super::run::lock;
use super::{Outcome, Run, Stop};
use crate::driver::Error;
use std::sync::atomic::Ordering::Relaxed;

impl Run {
    /// A run that has loaded nothing yet: for another context, or for a module of its own.
    pub fn branch(&self) -> Run {
        Run::new(self.driver, self.session)
    }

    /// A branch that makes its main calls through pointers from `cuGetProcAddress`.
    pub fn branch_through_proc_address(&self) -> Result<Run, Error> {
        Ok(Run::new(Box::leak(Box::new(self.through_proc_address()?)), self.session))
    }

    /// Makes the primary context current in this thread.
    pub fn use_primary_context(&self) -> Result<(), Error> {
        self.context_set_current(&lock(&self.session.context))
    }

    /// Runs `work` while this process has no other context, as the exclusive compute mode demands.
    /// Afterwards the primary context is back, with the first module only.
    #[track_caller]
    pub fn without_primary_context(&self, work: impl FnOnce() -> Outcome) -> Outcome {
        self.primary_context_release(self.device())?;
        self.loaded.take();
        let outcome = work();
        let restored = self.restore_primary_context();
        if restored.is_err() {
            self.session.spoiled.store(true, Relaxed);
        }
        outcome.and(restored)
    }

    fn restore_primary_context(&self) -> Outcome {
        *lock(&self.session.context) = self.primary_context_retain(self.device())?;
        self.use_primary_context()?;
        self.load_first_program()
    }

    /// Runs `work` in `count` new threads at once, each a branch in the primary context.
    pub fn in_threads(&self, count: usize, work: fn(&Run) -> Outcome) -> Outcome {
        let (driver, session) = (self.driver, self.session);
        let thread = move || {
            let run = Run::new(driver, session);
            run.use_primary_context()?;
            run.load_first_program()?;
            work(&run)
        };
        let threads: Vec<_> = (0..count).map(|_| std::thread::Builder::new().spawn(thread)).collect();
        let join = |thread: std::io::Result<std::thread::JoinHandle<Outcome>>| match thread {
            Ok(thread) => thread.join().expect("a panic aborts the worker"),
            Err(error) => Err(Stop::Skip(format!("cannot start a thread: {error}"))),
        };
        let outcomes: Vec<_> = threads.into_iter().map(join).collect();
        // An error that is yet to be reported comes first.
        let stop = outcomes
            .into_iter()
            .filter_map(Result::err)
            .min_by_key(|stop| !matches!(stop, Stop::Driver { .. }));
        stop.map_or(Ok(()), Err)
    }

    /// Skips the case unless the library has a symbol. Only a peer's calls need asking for in advance.
    pub fn require_symbol(&self, call: &'static str) -> Outcome {
        if self.symbol(call).is_null() { Err(Error::missing(call).into()) } else { Ok(()) }
    }

    /// Has the peer of [`super::Probe::with_peer`] serve `request`, and waits until it has exited.
    pub fn ask_peer(&self, request: &[u8]) -> Outcome {
        let peer = self.peer.take().expect("this case has one peer");
        peer.ask(request).map_or(Ok(()), |failure| Err(self.fail(failure)))
    }

    pub(super) fn serve_as_peer(&self, serve: fn(&Run, &[u8]) -> Outcome, request: &[u8]) -> Outcome {
        self.session.serial.store(1 << 31, Relaxed);
        self.load_first_program()?;
        serve(self, request)
    }
}
