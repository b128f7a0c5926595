//! Claim: a stream that waits on another stream's event sees that stream's results.
//!
//! A failure at the ordering stage means that the layer loses a wait, or ends one early.
//!
//! Three streams compute `c0 = a0 + b0`, `c1 = a1 + b1 + c0` and `c2 = a2 + b2 + c1`.

mod extras;
mod lane;

use lane::{Host, Lane, N, expect_sum};
use probe_core::harness::NoOptions;
use probe_core::{HostMemory, Outcome, Run, Shape, Stream, data, say};
use std::process::ExitCode;

probe_core::probe!();

const STREAMS: usize = 3;
const GRID: Shape = Shape::covering(N);

fn main() -> ExitCode {
    PROBE
        .catches(&[
            ("", "ignore-wait once=4", "ordering"),
            ("", "ignore-wait once=8", "ordering"),
            ("", "skip call=cuStreamSynchronize from=4", "ordering"),
        ])
        .with_extra_cases(&["held_wait_1", "held_wait_2"])
        .port(experiment)
}

fn experiment(run: &Run, _: &NoOptions) -> Outcome {
    let mut lanes = Vec::new();
    let mut hosts = Vec::new();
    for s in 0..STREAMS {
        let host =
            Host { a: HostMemory::pageable(N), b: HostMemory::pageable(N), c: HostMemory::pageable(N) };
        let (a, b) = inputs(run, s);
        let lane = Lane {
            a: run.alloc(&format!("a{s}"), N)?,
            b: run.alloc(&format!("b{s}"), N)?,
            c: run.alloc(&format!("c{s}"), N)?,
            stream: run.stream_create()?,
            event: run.event_create()?,
        };
        lane.prepare(&host, a, b);
        lanes.push(lane);
        hosts.push(host);
    }
    let start = run.event_create()?;
    let end = run.event_create()?;

    say!("DPTRS{}", addresses('d', |s| [lanes[s].a.address(), lanes[s].b.address(), lanes[s].c.address()]));
    say!("HPTRS{}", addresses('h', |s| [hosts[s].a.address(), hosts[s].b.address(), hosts[s].c.address()]));

    run.event_record(&start, Stream::DEFAULT)?;

    for (lane, host) in lanes.iter().zip(&hosts) {
        run.copy_to_device_async(lane.a.address(), &host.a, &lane.stream)?;
        run.copy_to_device_async(lane.b.address(), &host.b, &lane.stream)?;
        run.launch(VADD, GRID, &lane.stream, (lane.a.ptr(), lane.b.ptr(), lane.c.ptr(), N as i32))?;
        run.event_record(&lane.event, &lane.stream)?;
    }

    run.stream_wait_event(&lanes[1].stream, &lanes[0].event)?;
    run.launch(VADD_INTO, GRID, &lanes[1].stream, (lanes[1].c.ptr(), lanes[0].c.ptr(), N as i32))?;
    run.event_record(&lanes[1].event, &lanes[1].stream)?;

    run.stream_wait_event(&lanes[2].stream, &lanes[1].event)?;
    run.launch(VADD_INTO, GRID, &lanes[2].stream, (lanes[2].c.ptr(), lanes[1].c.ptr(), N as i32))?;

    for (lane, host) in lanes.iter().zip(&hosts) {
        run.copy_to_host_async(&host.c, lane.c.address(), &lane.stream)?;
    }
    run.event_record(&end, &lanes[2].stream)?;

    let mut got = Vec::new();
    for (lane, host) in lanes.iter().zip(&hosts) {
        run.stream_synchronize(&lane.stream)?;
        got.push(host.c.read());
    }
    let milliseconds = run.event_elapsed_ms(&start, &end)?;

    let mut bad = 0;
    let mut results = Vec::new();
    for s in 0..STREAMS {
        expect_sum(&lanes, s);
    }
    for s in 0..STREAMS {
        let result = run.compare(&lanes[s].c, &got[s]);
        bad += result.wrong;
        say!("BUF s={s} bad={}", result.wrong);
        say!("FIRST s={s} exp={} got={}", first_eight(&lanes[s].c.expected()), first_eight(&got[s]));
        results.push(result);
    }

    say!("STREAMS3 n={N} bad={bad}");
    say!("TIMING ms={milliseconds:.3}");

    for result in results {
        if result.diagnose().is_some() {
            run.stop_if_failing_fast()?;
        }
    }
    if run.flags().extras {
        extras::run(run, &lanes)?;
    }
    Ok(())
}

/// The `a` and `b` of lane `s`.
fn inputs(run: &Run, s: usize) -> (Vec<f32>, Vec<f32>) {
    if run.flags().classic {
        let a = (0..N).map(|i| ((i + s) % 1000) as f32 * 0.5).collect();
        let b = (0..N).map(|i| ((i + 2 * s) % 997) as f32 * 0.25).collect();
        return (a, b);
    }
    let seed = run.flags().seed;
    (data::floats(seed, 0, 2 * s as u32, N), data::floats(seed, 0, 2 * s as u32 + 1, N))
}

fn addresses(side: char, of_lane: impl Fn(usize) -> [u64; 3]) -> String {
    let mut text = String::new();
    for s in 0..STREAMS {
        let [a, b, c] = of_lane(s);
        text += &format!(" {side}a{s}={a:#x} {side}b{s}={b:#x} {side}c{s}={c:#x}");
    }
    text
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
