//! Claim: `atomicAdd` and `atomicMax` on global memory lose no update.
//!
//! A failure at the launch stage means that the layer loses atomic updates, or whole threads.
//!
//! Four million threads count one byte each into 256 bins, and track the largest. A histogram cannot
//! see reordered input, and fresh memory is often zero already, so a second pass closes both gaps.

mod input;

use input::{BINS, Input, N};
use probe_core::check::ranges;
use probe_core::harness::NoOptions;
use probe_core::{Buffer, Mismatch, Outcome, Pattern, Run, Shape, Stage, Stream, meanwhile, say};
use std::process::ExitCode;

probe_core::probe!();

struct Buffers {
    data: Buffer,
    hist: Buffer,
    max: Buffer,
}

fn main() -> ExitCode {
    PROBE.port(experiment)
}

fn experiment(run: &Run, _: &NoOptions) -> Outcome {
    let seed = run.flags().seed;
    let second_input = run.flags().extras.then(|| meanwhile(move || Input::fresh(seed, 1)));
    let input = if run.flags().classic { Input::classic() } else { Input::fresh(seed, 0) };
    let buffers = Buffers {
        data: run.alloc("data", N / 4)?,
        hist: run.alloc("hist", BINS)?,
        max: run.alloc("max", 1)?,
    };
    let (bins, largest) = count(run, &buffers, input)?;
    let bad = buffers.hist.count_wrong(&bins) + buffers.max.count_wrong(&largest);
    let total = bins.iter().fold(0u32, |total, &bin| total.wrapping_add(bin));
    say!("ATOMICS n={N} bins={BINS} max={} bad={bad} total={total}", largest[0]);
    verify(run, &buffers, &bins, &largest)?;
    if bad > 0 {
        return Ok(());
    }
    if let Some(input) = second_input {
        run.check(&buffers.data)?;
        run.case("dirty_counters", || second_pass(&run.branch(), &buffers, input()))?;
    }
    let Buffers { data, hist, max } = buffers;
    Ok([data, hist, max].into_iter().try_for_each(|buffer| run.free(buffer))?)
}

/// The same again in a module of its own, on new data, with counters that the memsets must clear.
fn second_pass(run: &Run, buffers: &Buffers, input: Input) -> Outcome {
    run.load_first_program()?;
    for counters in [&buffers.hist, &buffers.max] {
        let dirt: Vec<_> = run.fresh(counters.count()).iter().map(|word| word >> 2 | 0x4040_4040).collect();
        run.upload(counters, &dirt)?;
        run.check(counters)?;
    }
    let (bins, largest) = count(run, buffers, input)?;
    verify(run, buffers, &bins, &largest)?;
    run.check(&buffers.data)
}

fn count(run: &Run, Buffers { data, hist, max }: &Buffers, input: Input) -> Outcome<(Vec<u32>, Vec<u32>)> {
    data.expect_owned(input.expected, Stage::Upload, &[]);
    run.copy_to_device(data.address(), &input.words)?;
    run.zero(hist)?;
    run.zero(max)?;
    run.launch(
        HISTOGRAM,
        Shape::covering(N),
        Stream::DEFAULT,
        (data.ptr(), hist.ptr(), max.ptr(), N as i32),
    )?;
    run.context_synchronize()?;
    hist.expect(&input.bins, Stage::Launch, &[data]);
    max.expect(&[input.largest], Stage::Launch, &[data]);
    let (bins, largest) = (run.download(hist)?, run.download(max)?);
    let kernel_ran = bins == input.bins || largest == [input.largest];
    for counters in [hist, max] {
        counters.judge_with(move |mismatch| memset_or_launch(mismatch, kernel_ran));
    }
    Ok((bins, largest))
}

fn verify(run: &Run, buffers: &Buffers, bins: &[u32], largest: &[u32]) -> Outcome {
    let want = buffers.hist.expected();
    if bins != want {
        say!("BINS wrong={}", ranges((0..BINS).filter(|&bin| bins[bin] != want[bin])));
    }
    run.verify(&buffers.hist, bins)?;
    run.verify(&buffers.max, largest).map(drop)
}

/// A launch can lose counts or repeat them all; counters far beyond its reach did not start at zero.
fn memset_or_launch(mismatch: &Mismatch, kernel_ran: bool) -> Stage {
    if kernel_ran && mismatch.pattern == Pattern::Zeros {
        // One kind of atomic was lost, or the memset landed after the kernel.
        Stage::Unknown
    } else if mismatch.every(|want, got| got < want || got == 2 * want) {
        Stage::Launch
    } else if mismatch.pattern != Pattern::BitFlips && mismatch.every(|_, got| got as usize > 2 * N) {
        Stage::Memset
    } else {
        Stage::Unknown
    }
}
