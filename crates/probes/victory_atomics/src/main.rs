//! Claim: `atomicAdd` and `atomicMax` on global memory lose no update.
//!
//! A failure at the launch stage means that the layer loses atomic updates, or whole threads.
//!
//! Four million threads count one byte each into 256 bins, and track the largest.

mod counters;
mod extras;
mod input;

use input::{BINS, Input, N};
use probe_core::harness::NoOptions;
use probe_core::{Outcome, Run, Shape, Stream, say};
use std::process::ExitCode;

probe_core::probe!();

fn main() -> ExitCode {
    PROBE.with_extra_cases(&["dirty_counters"]).port(experiment)
}

fn experiment(run: &Run, _: &NoOptions) -> Outcome {
    let input = if run.flags().classic { Input::classic() } else { Input::fresh(run.flags().seed, 0) };

    let data = run.alloc("data", N / 4)?;
    let hist = run.alloc("hist", BINS)?;
    let max = run.alloc("max", 1)?;
    run.upload(&data, &input.words)?;
    run.zero(&hist)?;
    run.zero(&max)?;

    run.launch(
        HISTOGRAM,
        Shape::covering(N),
        Stream::DEFAULT,
        (data.ptr(), hist.ptr(), max.ptr(), N as i32),
    )?;
    run.context_synchronize()?;
    let got_hist = run.download(&hist)?;
    let got_max = run.download(&max)?;

    counters::expect(&input, [&data, &hist, &max], &got_hist, &got_max);
    let hist_result = run.compare(&hist, &got_hist);
    let max_result = run.compare(&max, &got_max);
    let bad = hist_result.wrong + max_result.wrong;
    let total = got_hist.iter().fold(0u32, |total, &bin| total.wrapping_add(bin));
    say!("ATOMICS n={N} bins={BINS} max={} bad={bad} total={total}", got_max[0]);

    counters::diagnose(run, hist_result, max_result)?;
    run.stop_if_failing_fast()?;
    // The original ends here too.
    if bad != 0 && !run.flags().extras {
        return Ok(());
    }
    if run.flags().extras {
        drop(input);
        extras::run(run, [&data, &hist, &max])?;
    }
    run.free(data)?;
    run.free(hist)?;
    run.free(max)?;
    Ok(())
}
