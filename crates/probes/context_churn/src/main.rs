//! Claim: a context works however many came before it, and whichever threads and processes are beside it.
//!
//! A failure means that the layer keeps state for each process where it must be for each context or thread.

use argh::FromArgs;
use probe_core::driver::Context;
use probe_core::{Attribute, Buffer, Outcome, Pair, Run, Stage, Stop, Stream, data, say};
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

type Case = (&'static str, fn(&Run, &Options) -> Outcome);

const CASES: [Case; 4] = [
    ("churn", |run, options| run.without_primary_context(|| churn(run, options.cycles.map_or(3, u32::from)))),
    ("threads", |run, _| run.in_threads(4, |run| (0..4).try_for_each(|_| run.exercise()))),
    ("two_contexts", |run, _| two_contexts(run)),
    ("ipc", |run, _| ipc(run)),
];

fn main() -> ExitCode {
    PROBE.with_peer("ipc", ipc_peer).suite(&CASES.map(|case| case.0), |run, options| {
        CASES.iter().try_for_each(|(name, case)| run.case(name, || case(run, options)))
    })
}

/// Runs `work` in a new context, which is current at first and is destroyed whatever happens.
fn in_new_context<T>(run: &Run, work: impl FnOnce(&Run, &Context) -> Outcome<T>) -> Outcome<T> {
    let (context, inside) = (run.context_create(run.device())?, run.branch());
    let outcome = inside.load_first_program().and_then(|()| work(&inside, &context));
    let destroyed = run.context_destroy(context);
    outcome.and_then(|value| Ok(destroyed.map(|()| value)?))
}

fn churn(run: &Run, cycles: u32) -> Outcome {
    let cycle = || in_new_context(run, |run, _| run.exercise().and_then(|()| Ok(run.free_memory()?)));
    let first = cycle()?;
    let last = (1..cycles).try_fold(first, |_, _| cycle())?;
    say!("MEMORY cycles={cycles} free_first={first} free_last={last}");
    if last < first {
        say!("NOTE free memory fell by {} bytes: a leak, or another user of this GPU", first - last);
    }
    Ok(())
}

fn require_sharing(run: &Run) -> Outcome {
    let mode = run.attribute(Attribute::COMPUTE_MODE)?;
    if mode != 0 {
        return Err(Stop::Skip(format!("COMPUTE_MODE is {mode}, which allows no second context")));
    }
    // A context takes hundreds of megabytes, though no more than is in use now. A small vGPU has room for one.
    let (free, total) = (run.free_memory()?, run.device_total_memory(run.device())?);
    if free < total.saturating_sub(free).min(1 << 30) + (64 << 20) {
        return Err(Stop::Skip(format!("{free} free bytes may not hold a second context")));
    }
    Ok(())
}

/// Work is queued in both contexts before either is waited for.
fn two_contexts(run: &Run) -> Outcome {
    require_sharing(run)?;
    let ours = Pair::new(run)?;
    let outcome = in_new_context(run, |second, context| {
        let theirs = Pair::new(second)?;
        (0..2).try_for_each(|_| {
            second.mix(&theirs.input, &theirs.output, Stream::DEFAULT)?;
            run.use_primary_context()?;
            run.mix_and_check(&ours.input, &ours.output)?;
            run.context_set_current(context)?;
            second.context_synchronize()?;
            second.check(&theirs.output)
        })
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
    require_sharing(run)?;
    run.require(Attribute::UNIFIED_ADDRESSING)?;
    run.require(Attribute::IPC_EVENT_SUPPORTED)?;
    run.require_symbol("cuIpcOpenMemHandle_v2")?;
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
    let (start, words) = (run.ipc_open(*handle)?, data::from_bytes(bytes));
    let [input, output] = halves(run, start);
    input.expect(&words, Stage::Unknown, &[]);
    run.check(&input)?;
    output.expect_mix(&input, words[0]);
    run.launch_mix(&input, &output, words[0], Stream::DEFAULT)?;
    run.context_synchronize()?;
    run.check(&output)?;
    Ok(run.ipc_close(start)?)
}
