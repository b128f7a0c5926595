//! Claim: a stream that waits on another stream's event sees that stream's results.
//!
//! A failure at the ordering stage means that the layer loses a wait, or ends one early.
//!
//! Three streams compute `c0 = a0 + b0`, `c1 = a1 + b1 + c0` and `c2 = a2 + b2 + c1`. The original
//! chain is so quick that it passes without its waits, so `held` then runs it where they matter.

mod chain;
mod held;

use chain::{Inputs, Lane, N, Staging};
use probe_core::harness::NoOptions;
use probe_core::{HostMemory, Outcome, Run, Stream, say};
use std::process::ExitCode;

probe_core::probe!();

fn main() -> ExitCode {
    PROBE.port(experiment)
}

fn experiment(run: &Run, _: &NoOptions) -> Outcome {
    let held_inputs = run.flags().extras.then(|| held::inputs(run.flags().seed));
    let lanes = [Lane::new(run, 0)?, Lane::new(run, 1)?, Lane::new(run, 2)?];
    let (start, end) = (run.event_create()?, run.event_create()?);
    let staging = [(); 3].map(|()| {
        let [a, b, c] = [(); 3].map(|()| HostMemory::pageable(N));
        Staging { a, b, c }
    });
    chain::stage(
        &lanes,
        &staging,
        if run.flags().classic { classic() } else { chain::fresh(run.flags().seed, 0) },
    );
    say!(
        "DPTRS{}",
        addresses('d', lanes.each_ref().map(|lane| [lane.a.address(), lane.b.address(), lane.c.address()]))
    );
    say!(
        "HPTRS{}",
        addresses('h', staging.each_ref().map(|host| [host.a.address(), host.b.address(), host.c.address()]))
    );

    run.event_record(&start, Stream::DEFAULT)?;
    chain::enqueue_sums(run, &lanes, &staging, None)?;
    chain::enqueue_links(run, &lanes, &staging, None)?;
    run.event_record(&end, &lanes[2].stream)?;
    let results = chain::collect(run, &lanes, &staging)?;
    let milliseconds = run.event_elapsed_ms(&start, &end)?;

    let mut bad = 0;
    for (s, (lane, got)) in lanes.iter().zip(&results).enumerate() {
        chain::expect(&lanes, s);
        let wrong = lane.c.count_wrong(got);
        say!("BUF s={s} bad={wrong}");
        say!("FIRST s={s} exp={} got={}", first_eight(&lane.c.expected()), first_eight(got));
        bad += wrong;
    }
    say!("STREAMS3 n={N} bad={bad}");
    say!("TIMING ms={milliseconds:.3}");
    for (lane, got) in lanes.iter().zip(&results) {
        run.verify(&lane.c, got)?;
    }

    held_inputs.map_or(Ok(()), |inputs| held::check_each_wait(run, &lanes, inputs))
}

fn classic() -> Inputs {
    let ramp = |shift, period, step| (0..N).map(|i| ((i + shift) % period) as f32 * step).collect();
    [0, 1, 2].map(|s| [ramp(s, 1000, 0.5), ramp(2 * s, 997, 0.25)])
}

fn addresses(side: char, lanes: [[u64; 3]; 3]) -> String {
    let lane = |(s, [a, b, c]): (usize, &[u64; 3])| {
        format!(" {side}a{s}={a:#x} {side}b{s}={b:#x} {side}c{s}={c:#x}")
    };
    lanes.iter().enumerate().map(lane).collect()
}

/// As C's `%.4f ` prints them.
fn first_eight(values: &[f32]) -> String {
    let text = |value: &f32| match value.is_nan() {
        true if value.is_sign_negative() => "-nan ".into(),
        true => "nan ".into(),
        false => format!("{value:.4} "),
    };
    values[..8].iter().map(text).collect()
}
