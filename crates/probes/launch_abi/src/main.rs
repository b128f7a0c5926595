//! Claim: a launch delivers every parameter to every thread, and each class of instruction works.
//!
//! A failure means that the layer marshals launches wrongly, or translates code wrongly. The kernels
//! are in kernels/launch_abi.cu; each case computes the same on the host.

use probe_core::data::mix;
use probe_core::driver::{Kernel, Parameters, Ptr};
use probe_core::{Buffer, Outcome, Run, Shape, Stage, Stream};
use std::process::ExitCode;

probe_core::probe!();

const N: usize = 64 * Shape::BLOCK;

fn main() -> ExitCode {
    PROBE.cases(&[
        ("mixed_widths", mixed_widths),
        ("parameters_320", |run| parameter_block(run, ECHO_320)),
        ("parameters_4096", |run| parameter_block(run, ECHO_4096)),
        ("grid_3d", grid_3d),
        ("shared_static", shared_static),
        ("shared_dynamic", shared_dynamic),
        ("warp_shuffle", warp_shuffle),
        ("vector_loads", vector_loads),
        ("atomic_return", atomic_return),
        ("compare_and_swap", compare_and_swap),
    ])
}

fn launch<P: Parameters>(run: &Run, kernel: Kernel<P>, shape: Shape, parameters: P) -> Outcome {
    run.launch(kernel, shape, Stream::DEFAULT, parameters)?;
    Ok(run.context_synchronize()?)
}

/// Checks what a launch has left in `output`, and frees it.
fn check(run: &Run, output: Buffer, want: &[u32], inputs: &[&Buffer]) -> Outcome {
    output.expect(want, Stage::Launch, inputs);
    run.check(&output)?;
    Ok(run.free(output)?)
}

/// Checks a kernel from one buffer to another against `model`.
fn transform(
    run: &Run,
    len: usize,
    kernel: impl Fn(Ptr<u32>, Ptr<u32>) -> Outcome,
    model: impl Fn(Vec<u32>) -> Vec<u32>,
) -> Outcome {
    let (input, output) = (run.seeded("input", len)?, run.seeded("output", len)?);
    kernel(input.ptr(), output.ptr())?;
    check(run, output, &model(input.expected()), &[&input])?;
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
    launch(run, ECHO_WIDTHS, Shape::ONE_THREAD, parameters)?;
    check(run, echo, &w, &[])
}

fn parameter_block<const WORDS: usize>(run: &Run, kernel: Kernel<(Ptr<u32>, [u32; WORDS])>) -> Outcome {
    let (echo, block) = (run.seeded("echo", WORDS)?, run.fresh(WORDS));
    launch(run, kernel, Shape::covering(WORDS), (echo.ptr(), std::array::from_fn(|i| block[i])))?;
    check(run, echo, &block, &[])
}

fn grid_3d(run: &Run) -> Outcome {
    let shape = Shape { grid: [7, 5, 3], block: [6, 4, 11], shared_bytes: 0 };
    let threads: u32 = shape.grid.iter().chain(&shape.block).product();
    let (visits, step) = (run.seeded("visits", threads as usize)?, run.key() | 1);
    launch(run, VISIT, shape, (visits.ptr(), step, threads))?;
    let want: Vec<_> = visits.expected().iter().map(|word| word.wrapping_add(step)).collect();
    check(run, visits, &want, &[])
}

fn shared_static(run: &Run) -> Outcome {
    let kernel = |input, output| launch(run, MIRROR, Shape::covering(N), (input, output));
    transform(run, N, kernel, |words| [255; 4].into_iter().fold(words, exchange))
}

fn shared_dynamic(run: &Run) -> Outcome {
    // The most that every GPU gives a block unasked.
    const WORDS: usize = 48 * 1024 / 4;
    let shape = Shape { shared_bytes: 4 * WORDS as u32, ..Shape::covering(8 * Shape::BLOCK) };
    let kernel = |input, output| launch(run, REVERSE, shape, (input, output, WORDS as u32));
    transform(run, 8 * WORDS, kernel, |words| {
        words.chunks(WORDS).flat_map(|block| block.iter().rev().copied()).collect()
    })
}

fn warp_shuffle(run: &Run) -> Outcome {
    let kernel = |input, output| launch(run, SHUFFLE, Shape::covering(N), (input, output));
    transform(run, N, kernel, |words| {
        let words = [1, 2, 4, 8, 16].into_iter().fold(words, exchange);
        (0..N).map(|i| words[i / 32 * 32 + (i * 5 + 3) % 32]).collect()
    })
}

fn vector_loads(run: &Run) -> Outcome {
    let kernel = |input, output| launch(run, ROTATE, Shape::covering(N / 4), (input, output));
    transform(run, N, kernel, |words| (0..N).map(|i| words[i / 4 * 4 + (i + 1) % 4]).collect())
}

/// The order is free, but each ticket must be drawn exactly once.
fn atomic_return(run: &Run) -> Outcome {
    let (counter, tickets) = (run.seeded("counter", 1)?, run.seeded("tickets", N)?);
    let first = counter.expected()[0];
    launch(run, DRAW_TICKETS, Shape::covering(N), (counter.ptr(), tickets.ptr()))?;
    let got = run.download(&tickets)?;

    // A thread should hold what it drew if that was still to be had, and else one of those left over.
    let mut unclaimed = vec![true; N];
    let claim = |&ticket: &u32| {
        unclaimed.get_mut(ticket.wrapping_sub(first) as usize).is_some_and(std::mem::take).then_some(ticket)
    };
    let claims: Vec<_> = got.iter().map(claim).collect();
    let mut left_over =
        (0..N).filter(|&number| unclaimed[number]).map(|number| first.wrapping_add(number as u32));
    let want: Vec<_> = claims.into_iter().filter_map(|claim| claim.or_else(|| left_over.next())).collect();
    tickets.expect(&want, Stage::Launch, &[]);
    run.check_download(&tickets, &got)?;
    run.free(tickets)?;
    check(run, counter, &[first.wrapping_add(N as u32)], &[])
}

fn compare_and_swap(run: &Run) -> Outcome {
    let (factors, products) = (run.seeded("factors", N)?, run.seeded("products", Shape::BLOCK)?);
    launch(run, MULTIPLY, Shape::covering(N), (factors.ptr(), products.ptr()))?;
    let (unchanged, mut want) = (factors.expected(), products.expected());
    for (thread, factor) in unchanged.iter().enumerate() {
        want[thread % Shape::BLOCK] = want[thread % Shape::BLOCK].wrapping_mul(factor | 1);
    }
    check(run, factors, &unchanged, &[])?;
    check(run, products, &want, &[])
}
