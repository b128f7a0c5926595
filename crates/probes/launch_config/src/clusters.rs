//! Clusters of blocks, which came with Hopper.

use crate::{CLUSTER_EXCHANGE, CLUSTER_RANKS, SHAPE};
use probe_core::driver::LaunchAttribute;
use probe_core::{Outcome, Pair, Run, Shape, Stage, Stream, data};

/// Even the smallest slice of a GPU has room for two blocks.
const BLOCKS: usize = 2;
const IN_PAIRS: [LaunchAttribute; 1] = [LaunchAttribute::cluster([BLOCKS as u32, 1, 1])];

pub fn shape(run: &Run) -> Outcome {
    let output = run.seeded("output", Pair::LEN)?;
    let key = run.key();
    run.launch_ex(run.function(CLUSTER_RANKS)?, SHAPE, Stream::DEFAULT, &IN_PAIRS, (output.ptr(), key))?;
    let size_and_rank = |thread| (BLOCKS * 256 + thread / Shape::BLOCK % BLOCKS) as u32;
    run.check_output(&output, &[], &|thread| data::mix(size_and_rank(thread), key))?;
    Ok(run.free(output)?)
}

pub fn shared_memory(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    let parameters = (pair.input.ptr(), pair.output.ptr());
    run.launch_ex(run.function(CLUSTER_EXCHANGE)?, SHAPE, Stream::DEFAULT, &IN_PAIRS, parameters)?;
    run.context_synchronize()?;
    let got = run.download(&pair.output)?;

    let mut want = pair.input.expected();
    for cluster in want.chunks_mut(BLOCKS * Shape::BLOCK) {
        cluster.rotate_left(Shape::BLOCK);
    }
    pair.output.expect(&want, Stage::Launch, &[&pair.input]);
    run.compare(&pair.output, &got).stop_if_wrong()?;
    pair.free(run)
}
