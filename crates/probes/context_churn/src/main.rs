//! Claim: a context works however many came before it, and whichever threads and processes are beside it.
//!
//! A failure means that the layer keeps state for each process where it must be for each context or thread.

mod ipc;
mod peers;
mod start_up;
mod state;

use argh::FromArgs;
use peers::Copying;
use probe_core::{Attribute, Need, Outcome, Pair, Run, Stream, TestCase, say};
use std::num::NonZeroU32;
use std::process::ExitCode;

probe_core::probe!();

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
        })
        .catches("drop-launch from=3", "launch"),
        TestCase::new("threads", "Four threads work in one context at once", |run| {
            run.in_threads(4, exercise_four_times)
        })
        .catches("drop-launch once=9", "launch"),
        TestCase::new("two_contexts", "Two contexts of one process work side by side", two_contexts)
            .differs_by_route()
            .needs(Need::SecondContext)
            .catches("drop-launch once=3", "launch"),
        TestCase::new("ipc", "Two processes see each other's writes through a memory handle", ipc::share)
            .needs(Need::SecondContext)
            .needs(Attribute::UNIFIED_ADDRESSING)
            .needs(Need::AnySymbol(&["cuIpcOpenMemHandle_v2", "cuIpcOpenMemHandle"]))
            .with_peer(ipc::open)
            .catches("shadow-mapping", "unknown")
            .catches("crash call=cuIpcOpenMemHandle", "crash call=cuIpcOpenMemHandle_v2"),
        TestCase::new(
            "primary_state",
            "The primary context is active from its first retain to its last release",
            state::primary_state,
        )
        .catches("always-active", "wrong-value name=primary_active"),
        TestCase::new(
            "primary_retain",
            "A second retain gives the same context, and its release leaves it whole",
            state::primary_retain,
        )
        .catches("forget-retains once=1", "driver-error call="),
        TestCase::new(
            "primary_flags",
            "The primary context has the flags that were set before its retain",
            state::primary_flags,
        )
        .catches("skip call=cuDevicePrimaryCtxSetFlags", "wrong-value name=primary_flags"),
        TestCase::new(
            "flags_before_retain",
            "A process can set flags before it has ever had a context",
            start_up::in_new_process,
        )
        .needs(Need::SecondContext)
        .with_bare_peer(start_up::flags_first)
        .catches(
            "error call=cuDevicePrimaryCtxSetFlags code=201",
            "driver-error call=cuDevicePrimaryCtxSetFlags",
        ),
        TestCase::new(
            "library_before_context",
            "A process can load a library before it has ever had a context",
            start_up::in_new_process,
        )
        .needs(Need::Cuda(12000))
        .needs(Need::SecondContext)
        .with_bare_peer(start_up::library_first)
        .catches("skip call=cuCtxGetDevice", "wrong-error call=cuCtxGetDevice"),
        TestCase::new(
            "release_before_retain",
            "A process cannot release a primary context that it has never retained",
            start_up::in_new_process,
        )
        // NVIDIA's own first form accepts such a release.
        .needs(Need::AnySymbol(&["cuDevicePrimaryCtxRelease_v2"]))
        .with_bare_peer(start_up::release_first)
        .catches("skip call=cuDevicePrimaryCtxRelease", "wrong-error call=cuDevicePrimaryCtxRelease"),
        TestCase::new("context_device", "The current context says which device it is on", |run| {
            run.check_value("device", run.device(), run.context_device()?)
        })
        .differs_by_route()
        .catches("skip call=cuCtxGetDevice", "wrong-value name=device"),
        TestCase::new("push_pop", "Contexts are pushed and popped as on a stack", state::push_pop)
            .needs(Need::SecondContext)
            .catches("skip call=cuCtxPushCurrent", "wrong-value name=current_context"),
        TestCase::new(
            "current_per_thread",
            "Each thread has its own current context",
            state::current_per_thread,
        )
        .catches("share-context", "wrong-value name=new_threads_context"),
        TestCase::new("peer_copy", "A peer copy goes each way between two contexts", |run| {
            peers::two_contexts(run, Copying::Blocking)
        })
        .needs(Need::SecondContext)
        .catches("skip call=cuMemcpyPeer once=2", "copy"),
        TestCase::new(
            "peer_copy_async",
            "A peer copy in a stream goes each way between two contexts",
            |run| peers::two_contexts(run, Copying::InAStream),
        )
        .needs(Need::SecondContext)
        .catches("skip call=cuMemcpyPeerAsync once=2", "copy"),
        TestCase::new(
            "peer_copy_gpus",
            "Peer copies go each way between this GPU and each other one",
            peers::copy_between_gpus,
        )
        .catches("skip call=cuMemcpyPeerAsync once=2", "copy"),
        TestCase::new(
            "peer_access",
            "A kernel reads the memory of each GPU that it is said to reach",
            peers::access_between_gpus,
        )
        .catches("drop-launch", "launch"),
    ])
}

fn churn(run: &Run) -> Outcome {
    let cycles = run.options::<Options>().cycles.map_or(3, u32::from);
    let free_in_new_context = || {
        run.in_new_context(|run, _| {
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
    run.in_second_context(|second, context| {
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
    })?;
    run.mix_and_check(&ours.input, &ours.output)?;
    ours.free(run)
}
