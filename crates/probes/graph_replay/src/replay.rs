//! When a captured graph does its work. Each function checks two promises, or either alone.

use crate::captured::Captured;
use probe_core::check::POISON;
use probe_core::{Outcome, Pair, Run, Stage, Stop};

#[derive(Clone, Copy, PartialEq)]
pub enum Promise {
    RunsWhenLaunched,
    RunsAtNoOtherTime,
}

pub const BOTH: &[Promise] = &[Promise::RunsWhenLaunched, Promise::RunsAtNoOtherTime];

pub fn kernel(run: &Run, promises: &[Promise]) -> Outcome {
    let pair = Pair::new(run)?;
    let stream = run.stream_create()?;
    let key = run.key();
    let captured = Captured::new(run, &stream, || run.launch_mix(&pair.input, &pair.output, key, &stream))?;
    if promises.contains(&Promise::RunsAtNoOtherTime) {
        pair.output.expect(&pair.output.expected(), Stage::Ordering, &[]);
        run.check(&pair.output)?;
    }
    if promises.contains(&Promise::RunsWhenLaunched) {
        for _ in 0..4 {
            run.reseed(&pair.input)?;
            pair.output.expect_mix(&pair.input, key);
            captured.run(run, &stream)?;
            run.check(&pair.output)?;
        }
    }
    captured.destroy(run)?;
    pair.free(run)
}

pub fn download(run: &Run, promises: &[Promise]) -> Outcome {
    let pair = Pair::new(run)?;
    let stream = run.stream_create()?;
    let key = run.key();
    let host = run.pinned_alloc(Pair::LEN)?;
    let captured = Captured::new(run, &stream, || {
        run.launch_mix(&pair.input, &pair.output, key, &stream)?;
        Ok(run.download_async(&host, &pair.output, &stream)?)
    })?;
    for _ in 0..2 {
        run.reseed(&pair.input)?;
        pair.output.expect_mix(&pair.input, key);
        host.fill(POISON);
        captured.run(run, &stream)?;
        let arrived = host.read();
        run.check(&pair.output)?;
        if promises.contains(&Promise::RunsWhenLaunched) {
            run.check_snapshot(&pair.output, &host, &arrived)?;
        }
        if promises.contains(&Promise::RunsAtNoOtherTime) {
            let own = run.fresh(Pair::LEN);
            host.write(&own);
            run.stream_synchronize(&stream)?;
            run.context_synchronize()?;
            run.check_replaced("host", &arrived, &own, &host.read(), Stage::Ordering)?;
            if arrived.contains(&POISON) {
                return Err(Stop::Skip("the download did not happen even once; see download_arrives".into()));
            }
        }
    }
    captured.destroy(run)?;
    run.pinned_free(host)?;
    pair.free(run)
}

/// The upload must read the host's memory at each launch, not at the capture.
pub fn upload(run: &Run) -> Outcome {
    let buffer = run.seeded("buffer", Pair::LEN)?;
    let stream = run.stream_create()?;
    let host = run.pinned_alloc(Pair::LEN)?;
    host.write(&buffer.expected());
    let captured =
        Captured::new(run, &stream, || Ok(run.copy_to_device_async(buffer.address(), &host, &stream)?))?;
    for _ in 0..2 {
        let words = run.fresh(Pair::LEN);
        buffer.expect(&words, Stage::Upload, &[]);
        host.write(&words);
        captured.run(run, &stream)?;
        run.check(&buffer)?;
    }
    captured.destroy(run)?;
    run.pinned_free(host)?;
    Ok(run.free(buffer)?)
}
