//! Claim: every launch of one kernel in one context runs.
//!
//! A wedged context accepts launches and runs none. Each iteration adds fresh vectors; a wrong sum is
//! tried again up to three times, after an idle gap, to see whether waiting heals the context.

mod options;

use options::Options;
use probe_core::harness::rest;
use probe_core::{Buffer, Outcome, Run, Shape, Stage, Stream, WedgeInputs, say};
use std::process::ExitCode;
use std::time::Duration;

probe_core::probe!();

const N: usize = 1 << 15;
const RETRIES: u32 = 3;

fn main() -> ExitCode {
    PROBE.port(experiment)
}

fn experiment(run: &Run, &Options { iterations, sleep_s }: &Options) -> Outcome {
    let (a, b, c) = (run.alloc("a", N)?, run.alloc("b", N)?, run.alloc("c", N)?);
    let mut inputs = WedgeInputs::new(run.flags().seed, run.flags().classic, N);
    let mut last_verified = None;
    let (mut fails, mut heals) = (0u64, 0u64);

    for i in 0..iterations {
        let (host_a, host_b) = inputs.next_round();
        run.upload(&a, host_a)?;
        run.upload(&b, host_b)?;
        c.expect_each(&a, &b, |a, b| a + b);

        for attempt in 0..=RETRIES {
            let launch_us = timed_add(run, &a, &b, &c)?;
            let got = run.download(&c)?;
            let bad = c.count_wrong(&got);
            if bad == 0 {
                say!("ITER {i} OK attempt={attempt} launch_us={launch_us}");
            } else {
                let class = if last_verified.as_ref() == Some(&got) {
                    "STALE-PREV(NOWRITE)"
                } else {
                    "OTHER/PARTIAL"
                };
                say!("ITER {i} BAD bad={bad}/{N} attempt={attempt} launch_us={launch_us} class={class}");
            }
            let Some((stage, _)) = run.verify(&c, &got)? else {
                heals += u64::from(attempt > 0);
                last_verified = Some(got);
                break;
            };
            fails += 1;
            if attempt == RETRIES {
                say!("ITER {i} GIVEUP");
                break;
            }
            say!("ITER {i} SLEEP {sleep_s}s before retry");
            rest(Duration::from_secs(sleep_s.into()));

            // If the sum is there by now, a retry would pass whether it ran or not.
            if run.flags().extras && stage != Stage::Readback && c.count_wrong(&run.download(&c)?) == 0 {
                say!(
                    "LATE iter={i} attempt={attempt} the result arrived with no further launch, so this is no heal"
                );
                last_verified = Some(c.expected());
                break;
            }
        }
    }
    say!("SUMMARY iters={iterations} fails={fails} heals={heals} sleep_s={sleep_s}");
    Ok(())
}

/// One launch between two new events. Gives the microseconds between them, or 0.
fn timed_add(run: &Run, a: &Buffer<f32>, b: &Buffer<f32>, c: &Buffer<f32>) -> Outcome<i64> {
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
