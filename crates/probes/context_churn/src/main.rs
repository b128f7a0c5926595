//! Claim: a context works however many came before it, and whichever threads and processes are beside it.
//!
//! A failure means that the layer keeps state for each process where it must be for each context or thread.

use argh::FromArgs;
use probe_core::driver::Context;
use probe_core::{Attribute, Buffer, Need, Outcome, Pair, Run, Stage, Stop, Stream, TestCase, data, say};
use std::num::NonZeroU32;
use std::process::ExitCode;

probe_core::probe!();

/// Half of a 2 MiB allocation: the driver packs smaller ones together, and would share its neighbours too.
const HALF: usize = 1 << 18;

#[derive(FromArgs)]
#[argh(description = "")]
struct Options {
    /// how many contexts to create, use and destroy (default 3)
    #[argh(option)]
    cycles: Option<NonZeroU32>,
}

fn main() -> ExitCode {
    PROBE.run_cases_with::<Options>(&[
        TestCase::new("churn", "Each of several contexts in turn works", |run| {
            run.without_primary_context(|| churn(run))
        }),
        TestCase::new("threads", "Four threads work in one context at once", |run| {
            run.in_threads(4, exercise_four_times)
        }),
        TestCase::new("two_contexts", "Two contexts of one process work side by side", two_contexts)
            .needs(Need::SecondContext),
        TestCase::new("ipc", "Two processes see each other's writes through a memory handle", ipc)
            .needs(Need::SecondContext)
            .needs(Attribute::UNIFIED_ADDRESSING)
            .needs(Attribute::IPC_EVENT_SUPPORTED)
            .needs(Need::AnySymbol(&["cuIpcOpenMemHandle_v2", "cuIpcOpenMemHandle"]))
            .with_peer(ipc_peer),
    ])
}

/// Runs `work` in a new context, which is current at first and is destroyed whatever happens.
fn in_new_context<T>(run: &Run, work: impl FnOnce(&Run, &Context) -> Outcome<T>) -> Outcome<T> {
    let context = run.context_create(run.device())?;
    let inside = run.with_fresh_modules();
    let outcome = inside.load_first_program().and_then(|()| work(&inside, &context));
    let destroyed = run.context_destroy(context);
    let value = outcome?;
    destroyed?;
    Ok(value)
}

fn churn(run: &Run) -> Outcome {
    let cycles = run.options::<Options>().cycles.map_or(3, u32::from);
    let free_in_new_context = || {
        in_new_context(run, |run, _| {
            run.exercise()?;
            Ok(run.free_memory()?)
        })
    };
    let first = free_in_new_context()?;
    let mut last = first;
    for _ in 1..cycles {
        last = free_in_new_context()?;
    }
    say!("MEMORY cycles={cycles} free_first={first} free_last={last}");
    if last < first {
        say!("NOTE free memory fell by {} bytes: a leak, or another user of this GPU", first - last);
    }
    Ok(())
}

fn exercise_four_times(run: &Run) -> Outcome {
    for _ in 0..4 {
        run.exercise()?;
    }
    Ok(())
}

/// Work is queued in both contexts before either is waited for.
fn two_contexts(run: &Run) -> Outcome {
    let ours = Pair::new(run)?;
    let outcome = in_new_context(run, |second, context| {
        let theirs = Pair::new(second)?;
        for _ in 0..2 {
            second.mix(&theirs.input, &theirs.output, Stream::DEFAULT)?;
            run.use_primary_context()?;
            run.mix_and_check(&ours.input, &ours.output)?;
            run.context_set_current(context)?;
            second.context_synchronize()?;
            second.check(&theirs.output)?;
        }
        Ok(())
    });
    outcome.and(run.use_primary_context().map_err(Stop::from))?;
    run.mix_and_check(&ours.input, &ours.output)?;
    ours.free(run)
}

fn halves(run: &Run, start: u64) -> [Buffer; 2] {
    [run.view("input", start, HALF), run.view("output", start + 4 * HALF as u64, HALF)]
}

/// The peer must see our input, and we its output. It is sent the handle, and the input to compare with.
fn ipc(run: &Run) -> Outcome {
    let start = run.mem_alloc(8 * HALF)?;
    let [input, output] = halves(run, start);
    run.reseed(&input)?;
    run.reseed(&output)?;
    let words = input.expected();
    run.ask_peer(&[&run.ipc_export(start)?[..], &data::to_bytes(&words)].concat())?;
    // The peer saw its launch work, so a mismatch here is not the launch's.
    output.expect_mix(&input, words[0]);
    output.judge_with(|_| Stage::Unknown);
    run.check(&output)?;
    Ok(run.mem_free(start)?)
}

fn ipc_peer(run: &Run, request: &[u8]) -> Outcome {
    let (handle, bytes) = request.split_first_chunk().expect("a request starts with the handle");
    let start = run.ipc_open(*handle)?;
    let words = data::from_bytes(bytes);
    let [input, output] = halves(run, start);
    input.expect(&words, Stage::Unknown, &[]);
    run.check(&input)?;
    output.expect_mix(&input, words[0]);
    run.launch_mix(&input, &output, words[0], Stream::DEFAULT)?;
    run.context_synchronize()?;
    run.check(&output)?;
    Ok(run.ipc_close(start)?)
}
