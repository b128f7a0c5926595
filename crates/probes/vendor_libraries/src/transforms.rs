//! Fourier transforms whose true results are whole numbers. A transform rounds, so a result counts as right if it
//! is very near the true one.

use crate::library::CUFFT;
use probe_core::driver::vendor::{Cufft, Direction};
use probe_core::{Buffer, Outcome, Run, Stage};

/// No input is further from zero.
const LARGEST: u32 = 1000;
/// Some hundreds of fp32's steps at that size. A transform's error grows by about one such step in each pass.
const TOLERANCE: f32 = 0.02;

/// Each row has one impulse, a quarter of the way along. Its spectrum starts at the impulse's value, and turns by a
/// right angle from each frequency to the next.
pub fn impulse(run: &Run) -> Outcome {
    const LENGTH: usize = 1024;
    const ROWS: usize = 16;
    let mut signal = vec![0.0; 2 * LENGTH * ROWS];
    let mut spectrum = Vec::new();
    for (row, value) in whole_numbers(run, 2 * ROWS).chunks(2).enumerate() {
        signal[2 * (row * LENGTH + LENGTH / 4)..][..2].copy_from_slice(value);
        let (mut real, mut imaginary) = (value[0], value[1]);
        for _ in 0..LENGTH {
            spectrum.extend([real, imaginary]);
            (real, imaginary) = (imaginary, -real);
        }
    }

    let library = CUFFT.load(run)?;
    let plan = library.judge(Cufft::plan(library.file, LENGTH, ROWS))?;
    let input = filled(run, "signal", &signal)?;
    let output = filled(run, "spectrum", &whole_numbers(run, spectrum.len()))?;
    library.judge(plan.transform(input.address(), output.address(), Direction::Forward))?;
    check_nearly(run, &output, &input, &spectrum, 1.0)?;
    library.judge(plan.destroy())?;
    run.free(input)?;
    Ok(run.free(output)?)
}

pub fn round_trip(run: &Run) -> Outcome {
    /// Too long for one kernel, and no power of two.
    const LENGTH: usize = 3 * 5 * 8192;
    let signal = whole_numbers(run, 2 * LENGTH);

    let library = CUFFT.load(run)?;
    let plan = library.judge(Cufft::plan(library.file, LENGTH, 1))?;
    let input = filled(run, "signal", &signal)?;
    let spectrum = filled(run, "spectrum", &whole_numbers(run, signal.len()))?;
    let output = filled(run, "signal_again", &whole_numbers(run, signal.len()))?;
    library.judge(plan.transform(input.address(), spectrum.address(), Direction::Forward))?;
    library.judge(plan.transform(spectrum.address(), output.address(), Direction::Inverse))?;
    check_nearly(run, &output, &input, &signal, LENGTH as f32)?;
    library.judge(plan.destroy())?;
    for buffer in [input, spectrum, output] {
        run.free(buffer)?;
    }
    Ok(())
}

/// None is zero, so a result that is lost cannot be right.
fn whole_numbers(run: &Run, count: usize) -> Vec<f32> {
    let number = |word: u32| (1 + word % LARGEST) as f32 * if word >> 31 == 0 { 1.0 } else { -1.0 };
    run.fresh(count).into_iter().map(number).collect()
}

fn filled(run: &Run, name: &str, values: &[f32]) -> Outcome<Buffer<f32>> {
    let buffer = run.alloc(name, values.len())?;
    run.upload(&buffer, values)?;
    run.check(&buffer)?;
    Ok(buffer)
}

/// Each element of `output` must be `scale` times the one in `numbers`, within the tolerance.
fn check_nearly(
    run: &Run,
    output: &Buffer<f32>,
    input: &Buffer<f32>,
    numbers: &[f32],
    scale: f32,
) -> Outcome {
    run.context_synchronize()?;
    let got = run.download(output)?;
    // What is near enough becomes the expectation, so that the comparison and its diagnosis can be exact.
    let mut want = Vec::new();
    for (&got, number) in got.iter().zip(numbers) {
        let exact = scale * number;
        want.push(if (got - exact).abs() < scale * TOLERANCE { got } else { exact });
    }
    output.expect_owned(want, Stage::Launch, &[input]);
    run.compare(output, &got).stop_if_wrong()
}
