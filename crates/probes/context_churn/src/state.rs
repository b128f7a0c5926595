//! Which context is current, and what the primary one is like. Libraries ask before they do any work.

use probe_core::driver::{self, Context};
use probe_core::{Outcome, Pair, Run, Stop};

/// In `CUctx_flags`: how a thread waits. The driver may add other flags of its own.
pub const SCHEDULING: u32 = 7;
const SPIN: u32 = 1;
pub const YIELD: u32 = 2;

fn check_current(run: &Run, context: &Context) -> Outcome {
    run.check_value("current_context", context, &run.context_current()?)
}

/// A layer may have retained the context for itself. It then truly stays active, and its memory lives on.
pub fn primary_state(run: &Run) -> Outcome {
    let active = || run.primary_context_state(run.device()).map(|(_, active)| active);
    let witness = run.mem_alloc(4096)?;
    let mut when_released = 0;
    run.without_primary_context(|| {
        when_released = active()?;
        Ok(())
    })?;
    run.check_value("primary_active", 1, active()?)?;
    if when_released == 1 && run.mem_free(witness).is_ok() {
        return Err(Stop::Skip("something else in this process keeps the primary context alive".into()));
    }
    run.check_value("primary_active", 0, when_released)
}

pub fn primary_retain(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    run.check_value("primary_context", run.primary_context(), run.primary_context_retain(run.device())?)?;
    run.primary_context_release(run.device())?;
    run.mix_and_check(&pair.input, &pair.output)?;
    pair.free(run)
}

/// The flags belong to this process, so setting them changes nothing for others.
pub fn primary_flags(run: &Run) -> Outcome {
    let device = run.device();
    let scheduling = || run.primary_context_state(device).map(|(flags, _)| flags & SCHEDULING);
    let before = scheduling()?;
    let wanted = if before == YIELD { SPIN } else { YIELD };
    run.without_primary_context(|| Ok(run.primary_context_set_flags(device, wanted)?))?;
    run.check_value("primary_flags", wanted, scheduling()?)?;
    run.check_value("context_flags", wanted, run.context_flags()? & SCHEDULING)?;
    Ok(run.primary_context_set_flags(device, before)?)
}

pub fn push_pop(run: &Run) -> Outcome {
    let primary = run.primary_context();
    run.in_second_context(|inside, second| {
        // Creating it has pushed it.
        check_current(run, second)?;
        run.context_push(&primary)?;
        check_current(run, &primary)?;
        run.exercise()?;
        run.check_value("popped_context", &primary, &run.context_pop()?)?;
        check_current(run, second)?;
        inside.exercise()?;
        run.check_value("popped_context", second, &run.context_pop()?)?;
        check_current(run, &primary)?;
        Ok(run.context_push(second)?)
    })
}

pub fn current_per_thread(run: &Run) -> Outcome {
    let driver = run.driver();
    let primary = run.primary_context();
    let in_thread = move || -> driver::Result<_> {
        let at_first = driver.context_current()?;
        driver.context_set_current(&primary)?;
        let once_set = driver.context_current()?;
        driver.context_clear_current()?;
        Ok((at_first, once_set))
    };
    let (at_first, once_set) = std::thread::spawn(in_thread).join().expect("a panic ends the worker")?;
    run.check_value("new_threads_context", Context::NONE, at_first)?;
    run.check_value("threads_context", run.primary_context(), once_set)?;
    check_current(run, &run.primary_context())?;
    // A remote layer may answer from its client's memory, while its server has lost the context.
    run.exercise()
}
