//! Claim: every launch of one kernel in one context runs.
//!
//! A failure at the launch stage means a wedge: the context accepts launches and runs none. Each iteration
//! adds fresh vectors; a wrong sum is tried again up to three times, to see whether an idle gap heals it.

mod extras;
mod options;

use options::Options;
use probe_core::harness::rest;
use probe_core::{Buffer, Outcome, Run, Shape, Stream, WedgeInputs, say};
use std::process::ExitCode;
use std::time::Duration;

probe_core::probe!();

const N: usize = 1 << 15;
const RETRIES: u32 = 3;

fn main() -> ExitCode {
    PROBE
        .catches(&[
            ("1 2", "late-launch", "launch"),
            ("200 0", "scribble-source once=201", "upload"),
            ("200 0", "drop-launch once=150", "launch"),
            ("200 0", "lose-upload once=300", "upload"),
            ("200 0", "lose-readback once=150", "readback"),
        ])
        .port(experiment)
}

fn experiment(run: &Run, &Options { iterations, sleep_s, quiet }: &Options) -> Outcome {
    let mut fails = 0u64;
    let mut heals = 0u64;
    let mut inputs = WedgeInputs::new(run.flags().seed, run.flags().classic, N);
    let mut last_right_sum = Vec::new();
    let a = run.alloc("a", N)?;
    let b = run.alloc("b", N)?;
    let c = run.alloc("c", N)?;

    for i in 0..iterations {
        let (host_a, host_b) = inputs.advance();
        run.upload_generated(&a, host_a)?;
        run.upload_generated(&b, host_b)?;

        for attempt in 0..=RETRIES {
            let launch_us = timed_add(run, &a, &b, &c)?;
            let got = run.download(&c)?;

            if attempt == 0 {
                c.expect_each(&a, &b, |a, b| a + b);
            }
            let result = run.compare(&c, &got);
            let bad = result.wrong;
            if bad == 0 {
                if attempt > 0 {
                    heals += 1;
                }
                if attempt > 0 || !quiet {
                    say!("ITER {i} OK attempt={attempt} launch_us={launch_us}");
                }
                last_right_sum = got;
                break;
            }
            fails += 1;
            let class = if got == last_right_sum { "STALE-PREV(NOWRITE)" } else { "OTHER/PARTIAL" };
            say!("ITER {i} BAD bad={bad}/{N} attempt={attempt} launch_us={launch_us} class={class}");
            let diagnosis = result.diagnose();
            run.stop_if_failing_fast()?;
            if attempt == RETRIES {
                say!("ITER {i} GIVEUP");
                break;
            }
            say!("ITER {i} SLEEP {sleep_s}s before retry");
            rest(Duration::from_secs(sleep_s.into()));

            if run.flags().extras && extras::has_arrived_late(run, &c, diagnosis)? {
                say!(
                    "LATE iter={i} attempt={attempt} the result arrived with no further launch, so this is no heal"
                );
                last_right_sum = c.expected();
                break;
            }
        }
    }
    say!("SUMMARY iters={iterations} fails={fails} heals={heals} sleep_s={sleep_s}");
    Ok(())
}

/// One launch between two new events. Gives the microseconds between them, or 0.
///
/// The original ignores what its event calls return, so their errors do not end the loop.
fn timed_add(run: &Run, a: &Buffer<f32>, b: &Buffer<f32>, c: &Buffer<f32>) -> Outcome<i64> {
    let record = |event: &Option<_>| match event {
        Some(event) => run.tolerate(run.event_record(event, Stream::DEFAULT)).is_some(),
        None => false,
    };
    let start = run.tolerate(run.event_create());
    let end = run.tolerate(run.event_create());
    let has_start = record(&start);
    run.launch(VADD, Shape::covering(N), Stream::DEFAULT, (a.ptr(), b.ptr(), c.ptr(), N as i32))?;
    let has_end = record(&end);
    run.context_synchronize()?;
    let milliseconds = match (&start, &end) {
        (Some(start), Some(end)) if has_start && has_end => run.tolerate(run.event_elapsed_ms(start, end)),
        _ => None,
    };
    for event in [start, end].into_iter().flatten() {
        run.tolerate(run.event_destroy(event));
    }
    Ok((milliseconds.unwrap_or(0.0) * 1000.0) as i64)
}
