//! Claim: a context and all of its memory survive whatever is done to the guest during a pause.
//!
//! It fills each kind of memory, prints READY and waits. Then it launches before any other call,
//! because a restored layer may lose work that comes before the first blocking call.

use argh::FromArgs;
use probe_core::harness::{Resume, await_resume, pauses_so_far, seconds};
use probe_core::{Attribute, Buffer, HostKind, Outcome, Pair, Run, SharedMemory, Stage, Stop, Stream, say};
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

/// What a case does before the pause gives what it does afterwards.
type Before = fn(&Run) -> Outcome<After>;
type After = Box<dyn FnOnce(&Run) -> Outcome>;

const CASES: [(&str, Before); 8] = [
    ("first_launch", first_launch),
    ("device", |run| on_device(run, run.mem_alloc(4 * Pair::LEN)?)),
    ("pool", pool),
    ("vmm", vmm),
    ("pinned", |run| on_host(run, HostKind::Pinned)),
    ("registered", |run| on_host(run, HostKind::Registered)),
    ("mapped", |run| on_host(run, HostKind::Mapped)),
    ("managed", |run| on_host(run, HostKind::Managed)),
];

fn main() -> ExitCode {
    PROBE.suite(&CASES.map(|case| case.0), experiment)
}

fn experiment(run: &Run, &Options { wait }: &Options) -> Outcome {
    // A worker that replaces a failed one can repeat the default pause, but not the user's.
    if pauses_so_far() > 0 && wait != BRIEFLY {
        let lost =
            || Err(Stop::Skip("what it held through the pause was lost with the failed worker".into()));
        return CASES.iter().try_for_each(|(name, _)| run.case(name, lost));
    }
    let mut held = Vec::new();
    for (name, before) in CASES {
        held.extend(run.prepare(name, || before(run))?.map(|after| (name, after)));
    }
    if !held.is_empty() {
        let worker = std::process::id();
        let probe = if run.flags().fork { std::os::unix::process::parent_id() } else { worker };
        await_resume(format!("READY pid={probe} worker={worker}"), wait);
        say!("RESUMED");
    }
    held.into_iter().try_for_each(|(name, after)| run.case(name, || after(run)))
}

/// Uses a stream, a module and a kernel handle from before the pause, then new memory.
fn first_launch(run: &Run) -> Outcome<After> {
    let (pair, stream) = (Pair::new(run)?, run.stream_create()?);
    run.mix_and_check(&pair.input, &pair.output)?;
    Ok(Box::new(move |run| {
        run.mix(&pair.input, &pair.output, &stream)?;
        run.stream_synchronize(&stream)?;
        run.check(&pair.output)?;
        run.exercise()
    }))
}

fn on_device(run: &Run, address: u64) -> Outcome<After> {
    let (held, output): (Buffer, _) =
        (run.view("held", address, Pair::LEN), run.seeded("output", Pair::LEN)?);
    run.reseed(&held)?;
    run.mix_and_check(&held, &output)?;
    // The upload was sound, so if the contents are lost, no stage is to blame.
    held.expect(&held.expected(), Stage::Unknown, &[]);
    Ok(Box::new(move |run| {
        run.mix_and_check(&held, &output)?;
        run.check(&held)?;
        run.mix_and_check(&output, &held)
    }))
}

fn pool(run: &Run) -> Outcome<After> {
    run.require(Attribute::MEMORY_POOLS_SUPPORTED)?;
    on_device(run, run.mem_alloc_async(4 * Pair::LEN, Stream::DEFAULT)?)
}

fn vmm(run: &Run) -> Outcome<After> {
    run.require(Attribute::VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)?;
    let bytes = (4 * Pair::LEN).next_multiple_of(run.granularity(run.device())?.max(1));
    let address = run.address_reserve(bytes)?;
    run.map(address, bytes, &run.physical_create(run.device(), bytes)?)?;
    run.allow_access(run.device(), address, bytes)?;
    on_device(run, address)
}

fn on_host(run: &Run, kind: HostKind) -> Outcome<After> {
    let (memory, pair) = (SharedMemory::new(run, kind)?, Pair::new(run)?);
    let words = memory.check_both_ways(run, &pair)?;
    Ok(Box::new(move |run| {
        run.mix_and_check(&pair.input, &pair.output)?;
        run.check_equal("cpu_view", &words, &memory.host.read(), Stage::Unknown)?;
        memory.check_gpu_reads(run, &words, &pair.output)?;
        memory.check_both_ways(run, &pair).map(drop)
    }))
}
