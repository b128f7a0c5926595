//! Claim: a context and all of its memory survive whatever is done to the guest during a pause.
//!
//! It fills each kind of memory, prints READY and waits. Then it launches before any other call,
//! because a restored layer may lose work that comes before the first blocking call.

use argh::FromArgs;
use probe_core::contract::seconds;
use probe_core::harness::{Resume, await_resume, pauses_so_far};
use probe_core::{
    Attribute, Buffer, HostKind, HostVisible, Outcome, Pair, Run, Stage, Stop, Stream, TestCase, say,
};
use std::process::ExitCode;
use std::time::Duration;

probe_core::probe!();

const BRIEFLY: Resume = Resume::After(Duration::from_secs(1));

#[derive(FromArgs)]
#[argh(description = "")]
struct Options {
    /// what ends the pause: seconds (default 1), signal (SIGUSR1), or input (a line)
    #[argh(option, default = "BRIEFLY", from_str_fn(resume))]
    wait: Resume,
}

fn resume(text: &str) -> Result<Resume, String> {
    match text {
        "signal" => Ok(Resume::OnSignal),
        "input" => Ok(Resume::OnInput),
        "0" => Ok(Resume::After(Duration::ZERO)),
        _ => seconds(text).map(Resume::After).ok_or("expected seconds, signal or input".into()),
    }
}

fn main() -> ExitCode {
    let on_host = |name, claim, kind| TestCase::new(name, claim, move |run| on_host(run, kind));
    PROBE.with_precondition(can_pause).with_pause(pause).run_cases_with::<Options>(&[
        TestCase::new("first_launch", "A launch runs as the first call after the pause", first_launch)
            .catches("drop-launch idle_ms=900", "launch"),
        TestCase::new("device", "Device memory survives the pause", device)
            .catches("drop-launch idle_ms=900", "launch"),
        TestCase::new("pool", "Memory from a pool survives the pause", pool)
            .needs(Attribute::MEMORY_POOLS_SUPPORTED)
            .catches("drop-launch idle_ms=900", "launch"),
        TestCase::new("vmm", "Memory at reserved addresses survives the pause", vmm)
            .needs(Attribute::VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)
            .catches("drop-launch idle_ms=900", "launch"),
        on_host("pinned", "Pinned memory survives the pause", HostKind::Pinned)
            .catches("lose-upload after_ms=900", "upload"),
        on_host("registered", "Registered memory survives the pause", HostKind::Registered)
            .needs(Attribute::HOST_REGISTER_SUPPORTED)
            .catches("lose-upload after_ms=900", "upload"),
        on_host("mapped", "Mapped memory survives the pause", HostKind::Mapped)
            .needs(Attribute::CAN_MAP_HOST_MEMORY)
            .catches("drop-launch from=4", "launch"),
        on_host("managed", "Managed memory survives the pause", HostKind::Managed)
            .needs(Attribute::MANAGED_MEMORY)
            .catches("drop-launch from=4", "launch"),
    ])
}

/// A worker that replaces a failed one can repeat the default pause, but not the user's.
fn can_pause(run: &Run) -> Outcome {
    if pauses_so_far() > 0 && run.options::<Options>().wait != BRIEFLY {
        return Err(Stop::Skip("what it held through the pause was lost with the failed worker".into()));
    }
    Ok(())
}

fn pause(run: &Run) {
    let worker = std::process::id();
    let probe = if run.flags().fork { std::os::unix::process::parent_id() } else { worker };
    await_resume(format!("READY pid={probe} worker={worker}"), run.options::<Options>().wait);
    say!("RESUMED");
}

/// Uses a stream, a module and a kernel handle from before the pause, then new memory.
fn first_launch(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    let stream = run.stream_create()?;
    run.mix_and_check(&pair.input, &pair.output)?;
    run.after_pause(move |run| {
        run.mix(&pair.input, &pair.output, &stream)?;
        run.stream_synchronize(&stream)?;
        run.check(&pair.output)?;
        run.exercise()
    })
}

fn on_device(run: &Run, address: u64) -> Outcome {
    let held: Buffer = run.view("held", address, Pair::LEN);
    let output = run.seeded("output", Pair::LEN)?;
    run.reseed(&held)?;
    run.mix_and_check(&held, &output)?;
    // The upload was checked before the pause. If the contents are gone now, that is no fault of the
    // upload's.
    held.expect(&held.expected(), Stage::Unknown, &[]);
    run.after_pause(move |run| {
        run.mix_and_check(&held, &output)?;
        run.check(&held)?;
        run.mix_and_check(&output, &held)
    })
}

fn device(run: &Run) -> Outcome {
    on_device(run, run.mem_alloc(4 * Pair::LEN)?)
}

fn pool(run: &Run) -> Outcome {
    on_device(run, run.mem_alloc_async(4 * Pair::LEN, Stream::DEFAULT)?)
}

fn vmm(run: &Run) -> Outcome {
    let bytes = (4 * Pair::LEN).next_multiple_of(run.granularity(run.device())?.max(1));
    let address = run.address_reserve(bytes)?;
    run.map(address, bytes, &run.physical_create(run.device(), bytes)?)?;
    run.allow_access(run.device(), address, bytes)?;
    on_device(run, address)
}

fn on_host(run: &Run, kind: HostKind) -> Outcome {
    let memory = HostVisible::new(run, kind)?;
    let pair = Pair::new(run)?;
    let words = memory.check_both_ways(run, &pair)?;
    run.after_pause(move |run| {
        run.mix_and_check(&pair.input, &pair.output)?;
        run.check_equal("cpu_view", &words, &memory.host.read(), Stage::Unknown)?;
        memory.check_gpu_reads(run, &words, &pair.output)?;
        memory.check_both_ways(run, &pair).map(drop)
    })
}
