//! Claim: a launch delivers every parameter to every thread, and each class of instruction works.
//!
//! A failure means that the layer marshals launches wrongly, or translates code wrongly. The kernels
//! are in kernels/launch_abi.cu; each case computes the same on the host.

use probe_core::data::mix;
use probe_core::driver::{Kernel, Parameters, Ptr};
use probe_core::{Buffer, Outcome, Run, Shape, Stage, Stream, TestCase};
use std::process::ExitCode;

probe_core::probe!();

const N: usize = 64 * Shape::BLOCK;

fn main() -> ExitCode {
    PROBE.run_cases(&[
        TestCase::new("mixed_widths", "Parameters of 1, 2, 4 and 8 bytes arrive whole", mixed_widths)
            .catches("narrow-parameters", "launch"),
        TestCase::new("parameters_320", "A parameter of 320 bytes arrives whole", |run| {
            parameter_block(run, ECHO_320)
        })
        .catches("empty-parameters", "launch"),
        TestCase::new("parameters_4096", "Parameters of 4,096 bytes in all arrive whole", |run| {
            parameter_block(run, ECHO_4096)
        })
        .catches("empty-parameters", "launch"),
        TestCase::new("grid_3d", "Every thread of a 3D grid runs exactly once", grid_3d)
            .catches("flat-launch", "launch"),
        TestCase::new(
            "shared_static",
            "Threads exchange data through shared memory and barriers",
            shared_static,
        )
        .catches("short-launch", "launch")
        .catches_with("--image ptx", "rewrite-ptx find=bar.sync", "launch"),
        TestCase::new("shared_dynamic", "A block gets 48 KiB of dynamic shared memory", shared_dynamic)
            .catches("short-launch", "launch")
            .catches_with("--image ptx", "rewrite-ptx find=bar.sync", "launch"),
        TestCase::new("warp_shuffle", "Shuffles move values between the right lanes", warp_shuffle)
            .catches("short-launch", "launch")
            .catches_with("--image ptx", "rewrite-ptx find=shfl.sync.bfly put=shfl.sync.down", "launch"),
        TestCase::new("vector_loads", "Loads and stores of 8 and 16 bytes move every word", vector_loads)
            .catches("short-launch kernel=rotate", "launch")
            .catches_with("--image ptx", "rewrite-ptx find=ld.global.v4.u32 put=ld.global.v4.u16", "launch"),
        TestCase::new("atomic_return", "atomicAdd returns each old value exactly once", atomic_return)
            .catches("short-launch", "launch")
            .catches_with(
                "--image ptx",
                "rewrite-ptx find=atom.global.add.u32 put=atom.global.exch.b32",
                "launch",
            ),
        TestCase::new("compare_and_swap", "atomicCAS swaps only what it has matched", compare_and_swap)
            .catches("short-launch", "launch"),
    ])
}

/// Launches, waits, and gives what `output` then holds.
fn launch<P: Parameters>(
    run: &Run,
    kernel: Kernel<P>,
    shape: Shape,
    parameters: P,
    output: &Buffer,
) -> Outcome<Vec<u32>> {
    run.launch(kernel, shape, Stream::DEFAULT, parameters)?;
    run.context_synchronize()?;
    Ok(run.download(output)?)
}

/// Checks what a launch has left in `output`, and frees it.
fn check(run: &Run, output: Buffer, got: &[u32], want: &[u32], inputs: &[&Buffer]) -> Outcome {
    output.expect(want, Stage::Launch, inputs);
    run.compare(&output, got).stop_if_wrong()?;
    Ok(run.free(output)?)
}

/// Checks a kernel from one buffer to another against `model`.
fn transform(
    run: &Run,
    len: usize,
    kernel: impl Fn(&Buffer, &Buffer) -> Outcome<Vec<u32>>,
    model: impl Fn(Vec<u32>) -> Vec<u32>,
) -> Outcome {
    let input = run.seeded("input", len)?;
    let output = run.seeded("output", len)?;
    let got = kernel(&input, &output)?;
    check(run, output, &got, &model(input.expected()), &[&input])?;
    Ok(run.free(input)?)
}

/// Each word takes in the one whose index differs in the bits of `flip`.
fn exchange(words: Vec<u32>, flip: usize) -> Vec<u32> {
    (0..words.len()).map(|i| mix(words[i ^ flip], words[i] >> 1)).collect()
}

fn mixed_widths(run: &Run) -> Outcome {
    // Never zero, and never a NaN.
    let masks = [0xff, !0, !0, 0xffff, !0 >> 2, 0xff, !0, !0 >> 2, !0];
    let w: Vec<u32> = run.fresh(9).iter().zip(masks).map(|(word, mask)| word & mask | 1).collect();
    let wide = |low: usize| u64::from(w[low + 1]) << 32 | u64::from(w[low]);
    let echo = run.seeded("echo", 9)?;
    let parameters = (
        w[0] as u8,
        wide(1),
        w[3] as u16,
        f32::from_bits(w[4]),
        w[5] as u8,
        f64::from_bits(wide(6)),
        echo.ptr(),
        w[8],
    );
    let got = launch(run, ECHO_WIDTHS, Shape::ONE_THREAD, parameters, &echo)?;
    check(run, echo, &got, &w, &[])
}

fn parameter_block<const WORDS: usize>(run: &Run, kernel: Kernel<(Ptr<u32>, [u32; WORDS])>) -> Outcome {
    let echo = run.seeded("echo", WORDS)?;
    let block = run.fresh(WORDS);
    let got =
        launch(run, kernel, Shape::covering(WORDS), (echo.ptr(), std::array::from_fn(|i| block[i])), &echo)?;
    check(run, echo, &got, &block, &[])
}

fn grid_3d(run: &Run) -> Outcome {
    let shape = Shape { grid: [7, 5, 3], block: [6, 4, 11], shared_bytes: 0 };
    let threads: u32 = shape.grid.iter().chain(&shape.block).product();
    let visits = run.seeded("visits", threads as usize)?;
    let step = run.key() | 1;
    let got = launch(run, VISIT, shape, (visits.ptr(), step, threads), &visits)?;
    let want: Vec<_> = visits.expected().iter().map(|word| word.wrapping_add(step)).collect();
    check(run, visits, &got, &want, &[])
}

fn shared_static(run: &Run) -> Outcome {
    let kernel = |input: &Buffer, output: &Buffer| {
        launch(run, MIRROR, Shape::covering(N), (input.ptr(), output.ptr()), output)
    };
    transform(run, N, kernel, |words| [255; 4].into_iter().fold(words, exchange))
}

fn shared_dynamic(run: &Run) -> Outcome {
    // 48 KiB: the most that every GPU gives a block without an opt-in.
    const WORDS: usize = 48 * 1024 / 4;
    let shape = Shape { shared_bytes: 4 * WORDS as u32, ..Shape::covering(8 * Shape::BLOCK) };
    let kernel = |input: &Buffer, output: &Buffer| {
        launch(run, REVERSE, shape, (input.ptr(), output.ptr(), WORDS as u32), output)
    };
    transform(run, 8 * WORDS, kernel, |words| {
        words.chunks(WORDS).flat_map(|block| block.iter().rev().copied()).collect()
    })
}

fn warp_shuffle(run: &Run) -> Outcome {
    let kernel = |input: &Buffer, output: &Buffer| {
        launch(run, SHUFFLE, Shape::covering(N), (input.ptr(), output.ptr()), output)
    };
    transform(run, N, kernel, |words| {
        let words = [1, 2, 4, 8, 16].into_iter().fold(words, exchange);
        (0..N).map(|i| words[i / 32 * 32 + (i * 5 + 3) % 32]).collect()
    })
}

fn vector_loads(run: &Run) -> Outcome {
    let kernel = |input: &Buffer, output: &Buffer| {
        launch(run, ROTATE, Shape::covering(N / 4), (input.ptr(), output.ptr()), output)
    };
    transform(run, N, kernel, |words| (0..N).map(|i| words[i / 4 * 4 + (i + 1) % 4]).collect())
}

/// The order is free, but each ticket must be drawn exactly once.
fn atomic_return(run: &Run) -> Outcome {
    let counter = run.seeded("counter", 1)?;
    let tickets = run.seeded("tickets", N)?;
    let first = counter.expected()[0];
    let got = launch(run, DRAW_TICKETS, Shape::covering(N), (counter.ptr(), tickets.ptr()), &tickets)?;

    // Expect each thread's own ticket if it is valid and not yet taken. Give the other threads the tickets
    // that nobody drew.
    let mut unclaimed = vec![true; N];
    let claim = |&ticket: &u32| {
        unclaimed.get_mut(ticket.wrapping_sub(first) as usize).is_some_and(std::mem::take).then_some(ticket)
    };
    let claims: Vec<_> = got.iter().map(claim).collect();
    let mut left_over =
        (0..N).filter(|&number| unclaimed[number]).map(|number| first.wrapping_add(number as u32));
    let want: Vec<_> = claims.into_iter().filter_map(|claim| claim.or_else(|| left_over.next())).collect();
    check(run, tickets, &got, &want, &[])?;
    let got = run.download(&counter)?;
    check(run, counter, &got, &[first.wrapping_add(N as u32)], &[])
}

fn compare_and_swap(run: &Run) -> Outcome {
    let factors = run.seeded("factors", N)?;
    let products = run.seeded("products", Shape::BLOCK)?;
    let got = launch(run, MULTIPLY, Shape::covering(N), (factors.ptr(), products.ptr()), &factors)?;
    let unchanged = factors.expected();
    let mut want = products.expected();
    for (thread, factor) in unchanged.iter().enumerate() {
        want[thread % Shape::BLOCK] = want[thread % Shape::BLOCK].wrapping_mul(factor | 1);
    }
    check(run, factors, &got, &unchanged, &[])?;
    let got = run.download(&products)?;
    check(run, products, &got, &want, &[])
}
