//! What only newer GPUs can do.

use crate::{FOLLOW, LEAD, MULTIPLY};
use probe_core::driver::LaunchAttribute;
use probe_core::{Outcome, Run, Shape, Stream, data};

pub fn tensor_core(run: &Run) -> Outcome {
    const ROWS: usize = 16;
    const COLUMNS: usize = 8;
    /// The signed bytes in a row, and in a column.
    const LENGTH: usize = 32;
    let input = run.seeded("input", (ROWS + COLUMNS) * LENGTH / 4)?;
    let product = run.seeded("product", ROWS * COLUMNS)?;
    let bytes = data::to_bytes(&input.expected());
    let one_warp = Shape { block: [32, 1, 1], ..Shape::ONE_THREAD };
    run.launch(MULTIPLY, one_warp, Stream::DEFAULT, (input.ptr(), product.ptr()))?;

    let vector = |number: usize| bytes[number * LENGTH..][..LENGTH].iter().map(|&byte| i32::from(byte as i8));
    run.check_output(&product, &[&input], &|index| {
        let terms = vector(index / COLUMNS).zip(vector(ROWS + index % COLUMNS));
        terms.map(|(left, right)| left * right).sum::<i32>() as u32
    })?;
    run.free(input)?;
    Ok(run.free(product)?)
}

/// Nothing promises that the second kernel starts early, so a layer may drop the attribute. It may not refuse it.
pub fn programmatic(run: &Run) -> Outcome {
    const THREADS: usize = 1024;
    let shape = Shape::covering(THREADS);
    let input = run.seeded("input", THREADS)?;
    let middle = run.seeded("middle", THREADS)?;
    let output = run.seeded("output", THREADS)?;
    let (lead, follow) = (run.function(LEAD)?, run.function(FOLLOW)?);
    let (first_key, second_key) = (run.key(), run.key());
    let stream = run.stream_create()?;
    middle.expect_mix(&input, first_key);
    output.expect_mix(&middle, second_key);

    run.launch_function(lead, shape, &stream, (input.ptr(), middle.ptr(), first_key))?;
    let early = [LaunchAttribute::PROGRAMMATIC];
    run.launch_ex(follow, shape, &stream, &early, (middle.ptr(), output.ptr(), second_key))?;
    run.context_synchronize()?;
    run.check(&output)?;
    run.stream_destroy(stream)?;
    for buffer in [input, middle, output] {
        run.free(buffer)?;
    }
    Ok(())
}
