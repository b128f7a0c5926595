//! The figures that allocators and profilers go by.

use crate::HOLD;
use probe_core::{Outcome, Run, Shape, Stage, Stream, TestCase, data};
use std::time::Instant;

pub fn cases() -> Vec<TestCase<'static>> {
    vec![
        TestCase::new(
            "free_memory",
            "The free memory is at most the total, less what is allocated",
            free_memory,
        )
        .catches("skip call=cuMemGetInfo", "wrong-value name=total_bytes"),
        TestCase::new(
            "elapsed_time",
            "The time between two events covers the kernel between them",
            elapsed_time,
        )
        .differs_by_route()
        .catches("skip call=cuEventElapsedTime", "wrong-value name=elapsed_us"),
    ]
}

/// No closer check is possible, since other processes change the free memory too.
fn free_memory(run: &Run) -> Outcome {
    const BYTES: usize = 32 << 20;
    let start = run.mem_alloc(BYTES)?;
    let (free, total) = run.memory_info()?;
    run.check_value("total_bytes", BYTES..=usize::MAX, total)?;
    run.check_value("free_bytes", 0..=total - BYTES, free)?;
    Ok(run.mem_free(start)?)
}

/// The time between two events must be at least what the kernel measured, and at most what the host waited.
fn elapsed_time(run: &Run) -> Outcome {
    const KERNEL_MS: u32 = 10;
    /// What `hold.cuh` reports then.
    const TIME_RAN_OUT: u32 = 3;
    let report = run.seeded("report", 1)?;
    let start = run.event_create()?;
    let end = run.event_create()?;
    let key = run.key();
    run.function(HOLD)?;

    let on_the_host = Instant::now();
    run.event_record(&start, Stream::DEFAULT)?;
    // The report also serves as the gate. It never holds the key, so the kernel runs until its time is up.
    run.launch(HOLD, Shape::ONE_THREAD, Stream::DEFAULT, (report.ptr(), report.ptr(), key, KERNEL_MS))?;
    run.event_record(&end, Stream::DEFAULT)?;
    run.event_synchronize(&end)?;
    let waited_us = on_the_host.elapsed().as_micros() as u64;

    report.expect(&[data::mix(TIME_RAN_OUT, key)], Stage::Launch, &[]);
    run.check(&report)?;
    let elapsed_us = (1000.0 * run.event_elapsed_ms(&start, &end)?) as u64;
    // The clocks are not the same, and that of a kernel may be coarse.
    run.check_value("elapsed_us", u64::from(KERNEL_MS - 2) * 1000..=2 * waited_us, elapsed_us)?;
    run.event_destroy(start)?;
    run.event_destroy(end)?;
    Ok(run.free(report)?)
}
