//! Claim: every launch of one kernel in one context runs.
//!
//! A failure at the launch stage means a wedge: the context accepts launches and runs none. Each iteration
//! adds fresh vectors; a wrong sum is tried again up to three times, to see whether an idle gap heals it.

mod landing;
mod options;
mod sums;

use options::Options;
use probe_core::harness::rest;
use probe_core::{Outcome, Run, Shape, Stage, Stream, say};
use std::process::ExitCode;
use std::time::Duration;
use sums::{N, Sums};

probe_core::probe!();

const RETRIES: u32 = 3;

fn main() -> ExitCode {
    PROBE.port(experiment)
}

fn experiment(run: &Run, &Options { iterations, sleep_s }: &Options) -> Outcome {
    let mut sums = Sums::new(run)?;
    let (mut fails, mut heals) = (0u64, 0u64);

    for i in 0..iterations {
        sums.upload(i)?;
        for attempt in 0..=RETRIES {
            let launch_us = timed_add(run, &sums)?;
            let bad = sums.count_wrong()?;
            if bad == 0 {
                say!("ITER {i} OK attempt={attempt} launch_us={launch_us}");
                heals += u64::from(attempt > 0);
                break;
            }
            let class = if sums.is_last_verified_sum() { "STALE-PREV(NOWRITE)" } else { "OTHER/PARTIAL" };
            say!("ITER {i} BAD bad={bad}/{N} attempt={attempt} launch_us={launch_us} class={class}");
            let stage = sums.diagnose()?;
            fails += 1;
            if attempt == RETRIES {
                say!("ITER {i} GIVEUP");
                break;
            }
            say!("ITER {i} SLEEP {sleep_s}s before retry");
            rest(Duration::from_secs(sleep_s.into()));

            // If the sum is there by now, a retry would pass whether it ran or not.
            if run.flags().extras && stage != Stage::Readback && sums.count_wrong()? == 0 {
                say!(
                    "LATE iter={i} attempt={attempt} the result arrived with no further launch, so this is no heal"
                );
                break;
            }
        }
    }
    say!("SUMMARY iters={iterations} fails={fails} heals={heals} sleep_s={sleep_s}");
    Ok(())
}

/// One launch between two new events. Gives the microseconds between them, or 0.
fn timed_add(run: &Run, Sums { a, b, c, .. }: &Sums) -> Outcome<i64> {
    let (start, end) = (run.tolerate(run.event_create()), run.tolerate(run.event_create()));
    let record = |event: &Option<_>| {
        event.as_ref().and_then(|event| run.tolerate(run.event_record(event, Stream::DEFAULT)))
    };
    let started = record(&start);
    run.launch(VADD, Shape::covering(N), Stream::DEFAULT, (a.ptr(), b.ptr(), c.ptr(), N as i32))?;
    let ended = record(&end);
    run.context_synchronize()?;
    let milliseconds = match (&start, &end, started.and(ended)) {
        (Some(start), Some(end), Some(())) => run.tolerate(run.event_elapsed_ms(start, end)),
        _ => None,
    };
    for event in [start, end].into_iter().flatten() {
        run.tolerate(run.event_destroy(event));
    }
    Ok((milliseconds.unwrap_or(0.0) * 1000.0) as i64)
}
