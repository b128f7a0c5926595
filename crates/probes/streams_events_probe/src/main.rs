//! Claim: a stream that waits on another stream's event sees that stream's results.
//!
//! Three streams compute `c0 = a0 + b0`, `c1 = a1 + b1 + c0` and `c2 = a2 + b2 + c1`. The original
//! chain is so quick that it passes without its waits, so `held` then runs it where they matter.

mod chain;
mod held;

use chain::{Lane, N, Staging};
use probe_core::harness::NoOptions;
use probe_core::{HostMemory, Outcome, Run, Stream, data, say};
use std::process::ExitCode;

probe_core::probe!();

fn main() -> ExitCode {
    PROBE.port(experiment)
}

fn experiment(run: &Run, _: &NoOptions) -> Outcome {
    let lanes = [Lane::new(run, 0)?, Lane::new(run, 1)?, Lane::new(run, 2)?];
    let (start, end) = (run.event_create()?, run.event_create()?);
    let staging = [0, 1, 2].map(|s| {
        let [a, b, c] = [(); 3].map(|()| HostMemory::pageable(N));
        a.write(&input(run, 2 * s, |i| ((i + s) % 1000) as f32 * 0.5));
        b.write(&input(run, 2 * s + 1, |i| ((i + 2 * s) % 997) as f32 * 0.25));
        Staging { a, b, c }
    });
    say!(
        "DPTRS{}",
        addresses('d', lanes.each_ref().map(|lane| [lane.a.address(), lane.b.address(), lane.c.address()]))
    );
    say!(
        "HPTRS{}",
        addresses('h', staging.each_ref().map(|host| [host.a.address(), host.b.address(), host.c.address()]))
    );

    run.event_record(&start, Stream::DEFAULT)?;
    chain::enqueue(run, &lanes, &staging, None, None)?;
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

    if run.flags().extras { held::check_each_wait(run, &lanes) } else { Ok(()) }
}

fn input(run: &Run, slot: usize, classic: impl Fn(usize) -> f32) -> Vec<f32> {
    if run.flags().classic {
        (0..N).map(classic).collect()
    } else {
        data::floats(run.flags().seed, 0, slot as u32, N)
    }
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
