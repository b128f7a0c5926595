//! Memory that is freed must be free again, for every process.
//!
//! Other processes change the free memory too. So a case passes or fails only on a change of just its own size,
//! which it draws by lot, and otherwise skips.

use probe_core::driver::memory_file;
use probe_core::harness::rest;
use probe_core::{Attribute, Need, Outcome, Run, Stop, TestCase};
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

/// The driver rounds sizes up, and needs page tables.
const SLACK: i64 = 2 << 20;
const PAUSE: Duration = Duration::from_millis(10);
const UNCLEAR: &str = "the free memory does not follow this process alone";

pub fn cases() -> Vec<TestCase<'static>> {
    vec![
        TestCase::new("free_returns_memory", "What cuMemFree frees is free again", |run| {
            comes_back(run, |bytes| Ok(run.mem_alloc(bytes)?), |address| Ok(run.mem_free(address)?))
        })
        .catches("skip call=cuMemFree", "wrong-value name=bytes_freed"),
        TestCase::new("release_returns_memory", "What cuMemRelease releases is free again", |run| {
            let granule = run.granularity(run.device())?;
            run.check_value("granularity", 1..=usize::MAX, granule)?;
            let create =
                |bytes: usize| Ok(run.physical_create(run.device(), bytes.next_multiple_of(granule))?);
            comes_back(run, create, |block| Ok(run.physical_release(block)?))
        })
        .needs(Attribute::VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)
        .catches("skip call=cuMemRelease", "wrong-value name=bytes_freed"),
        TestCase::new("exit_returns_memory", "What a process holds at its exit is free again", after_exit)
            // Each process has a simulator of its own.
            .needs(Need::RealGpu)
            .needs(Need::SecondContext)
            .with_bare_peer(hold_and_exit)
            .with_bare_peer(hold_and_exit) // One for each of the two exits.
            .catches("leak-at-exit", "wrong-value name=bytes_leaked"),
    ]
}

/// From 44 to 52 MiB. That is no power of two, and no multiple of the 20 MiB that PyTorch takes at a time.
fn size_by_lot(run: &Run) -> Outcome<usize> {
    let (bytes, free) = ((22 + run.key() as usize % 5) << 21, run.free_memory()?);
    if free < 2 * bytes {
        return Err(Stop::Skip(format!("the GPU has only {free} bytes free")));
    }
    Ok(bytes)
}

fn free_bytes(run: &Run) -> Outcome<i64> {
    Ok(run.free_memory()? as i64)
}

fn is_about(one: i64, other: i64) -> bool {
    one.abs_diff(other) <= SLACK as u64
}

fn comes_back<T>(run: &Run, take: impl Fn(usize) -> Outcome<T>, give_back: impl Fn(T) -> Outcome) -> Outcome {
    const MOST_TRIES: usize = 16;
    /// Once may be chance: another process may free just that much at that moment.
    const TIMES_TO_BE_SURE: usize = 3;
    let (mut returns, mut leaks) = (0, 0);
    for _ in 0..MOST_TRIES {
        let bytes = size_by_lot(run)?;
        let size = bytes as i64;
        let before = free_bytes(run)?;
        let memory = take(bytes)?;
        let while_held = free_bytes(run)?;
        give_back(memory)?;
        if !is_about(before - while_held, size) {
            continue;
        }
        if free_bytes(run)? == while_held {
            // A layer may free a little later.
            rest(10 * PAUSE);
        }
        let freed = free_bytes(run)? - while_held;
        leaks += usize::from(freed == 0);
        returns += usize::from(is_about(freed, size));
        if returns == TIMES_TO_BE_SURE || leaks == TIMES_TO_BE_SURE {
            return run.check_value("bytes_freed", size - SLACK..=size + SLACK, freed);
        }
    }
    Err(Stop::Skip(UNCLEAR.into()))
}

/// The peer leaves in the file how much was free just before its exit.
fn hold_and_exit(run: &Run, request: &[u8]) -> Outcome {
    let bytes = usize::from(request[0]) << 20;
    run.context_set_current(&run.primary_context_retain(run.device())?)?;
    let before = free_bytes(run)?;
    run.mem_alloc(bytes)?;
    let while_held = free_bytes(run)?;
    if !is_about(before - while_held, bytes as i64) {
        return Err(Stop::Skip(UNCLEAR.into()));
    }
    let file = File::from(run.file_from_peer());
    file.write_all_at(&while_held.to_ne_bytes(), 0).expect("a memory file takes eight bytes");
    run.check_value("bytes_held", bytes as i64 - SLACK..=bytes as i64 + SLACK, before - while_held)
}

fn after_exit(run: &Run) -> Outcome {
    const OWN_BYTES: usize = 12 << 20;
    // If a peer does not see this memory, it has a count of its own, and what it leaks would not show here.
    let own = run.mem_alloc(OWN_BYTES)?;
    let outcome = compare_two_exits(run);
    run.mem_free(own)?;
    outcome
}

/// A single exit can mislead: another process may take or free just that much at that moment.
fn compare_two_exits(run: &Run) -> Outcome {
    let first = bytes_leaked_at_an_exit(run)?;
    let second = bytes_leaked_at_an_exit(run)?;
    if is_about(first, 0) != is_about(second, 0) {
        return Err(Stop::Skip(UNCLEAR.into()));
    }
    run.check_value("bytes_leaked", -SLACK..=SLACK, second)
}

/// Gives about 0, or about what the peer held. Any other change skips the case.
fn bytes_leaked_at_an_exit(run: &Run) -> Outcome<i64> {
    /// A layer's server learns of an exit only when the connection closes.
    const TIME_TO_FREE: Duration = Duration::from_secs(5);
    const TIME_TO_SETTLE: Duration = Duration::from_secs(1);
    let bytes = size_by_lot(run)?;
    let file =
        memory_file().map_err(|error| Stop::Skip(format!("the system gives no memory file: {error}")))?;
    let before = free_bytes(run)?;
    run.ask_peer_with(&[(bytes >> 20) as u8], Some(file.as_fd()))?;
    let mut while_held = [0; 8];
    file.read_exact_at(&mut while_held, 0).expect("the peer has written eight bytes");
    let with_its_context = before - i64::from_ne_bytes(while_held);
    if with_its_context < bytes as i64 - SLACK {
        return Err(Stop::Skip("the two processes do not see each other's memory".into()));
    }

    let exited = Instant::now();
    loop {
        let leaked = before - free_bytes(run)?;
        let is_the_peers = is_about(leaked, bytes as i64) || is_about(leaked, with_its_context);
        if is_about(leaked, 0) || (is_the_peers && exited.elapsed() > TIME_TO_FREE) {
            return Ok(leaked);
        }
        if !is_the_peers && exited.elapsed() > TIME_TO_SETTLE {
            return Err(Stop::Skip(UNCLEAR.into()));
        }
        rest(PAUSE);
    }
}
