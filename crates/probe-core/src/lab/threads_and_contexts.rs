//! Work in other modules, threads and contexts.

use super::run::Run;
use super::stop::{Outcome, Stop};
use crate::driver::{Context, Driver, Error, Route};
use crate::harness::start_thread;

impl Run {
    /// A run that has loaded nothing yet: for another context, or for a module of its own.
    pub fn with_fresh_modules(&self) -> Run {
        Run::new(self.driver, self.session)
    }

    /// [`Run::with_fresh_modules`], with the main calls made through pointers from `cuGetProcAddress`.
    pub fn with_looked_up_entry_points(&self) -> Result<Run, Error> {
        Ok(self.with_driver(self.through_proc_address()?))
    }

    /// [`Run::with_fresh_modules`], with every call made through `driver`.
    pub fn with_driver(&self, driver: Driver) -> Run {
        Run::new(Box::leak(Box::new(driver)), self.session)
    }

    /// [`Run::with_fresh_modules`], which loads its kernels by this route whatever `--route` says.
    pub fn with_kernels_by(&self, route: Route) -> Run {
        Run { code_route: route, ..self.with_fresh_modules() }
    }

    /// Runs `work` in a new context, with the first module. The context is current at first, and is destroyed
    /// whatever happens.
    #[track_caller]
    pub fn in_new_context<T>(&self, work: impl FnOnce(&Run, &Context) -> Outcome<T>) -> Outcome<T> {
        let context = self.context_create(self.device())?;
        let inside = self.with_fresh_modules();
        let outcome = inside.load_first_program().and_then(|()| work(&inside, &context));
        let destroyed = self.context_destroy(context);
        let value = outcome?;
        destroyed?;
        Ok(value)
    }

    /// [`Run::in_new_context`] beside the primary context, which is current again afterwards.
    #[track_caller]
    pub fn in_second_context(&self, work: impl FnOnce(&Run, &Context) -> Outcome) -> Outcome {
        let outcome = self.in_new_context(work);
        let restored = self.use_primary_context();
        outcome?;
        Ok(restored?)
    }

    /// Makes the primary context current in this thread.
    pub fn use_primary_context(&self) -> Result<(), Error> {
        self.context_set_current(&self.primary_context())
    }

    /// Runs `work` while this process has no other context, as the exclusive compute mode demands.
    /// Afterwards the primary context is back, with the first module only.
    #[track_caller]
    pub fn without_primary_context(&self, work: impl FnOnce() -> Outcome) -> Outcome {
        self.primary_context_release(self.device())?;
        self.loaded.take();
        let outcome = work();
        let restored = self.restore_primary_context();
        self.session.state().is_beyond_use |= restored.is_err();
        outcome.and(restored)
    }

    fn restore_primary_context(&self) -> Outcome {
        let context = self.primary_context_retain(self.device())?;
        self.session.state().context = context;
        self.use_primary_context()?;
        self.load_first_program()
    }

    /// Runs `work` in `count` new threads at once, each in the primary context with a module of its own.
    #[track_caller]
    pub fn in_threads(&self, count: usize, work: fn(&Run) -> Outcome) -> Outcome {
        let (driver, session) = (self.driver, self.session);
        let in_thread = move || {
            let run = Run::new(driver, session);
            run.use_primary_context()?;
            run.load_first_program()?;
            work(&run)
        };
        let mut threads = Vec::new();
        for _ in 0..count {
            threads.push(start_thread(in_thread));
        }
        let stops =
            threads.into_iter().filter_map(|thread| thread.join().expect("a panic ends the worker").err());
        // Only one stop can be returned. Prefer a driver error, which nothing has reported yet.
        stops.min_by_key(|stop| !matches!(stop, Stop::Driver { .. })).map_or(Ok(()), Err)
    }
}
