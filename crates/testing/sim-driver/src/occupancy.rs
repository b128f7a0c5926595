//! How a launch would fit. The device runs one block at a time.

use crate::api::{Handle, Out, Result, give};
use crate::function::shared_limit;
use crate::module::kernel;
use crate::state::in_context;

fn only_one(count: Out<i32>, function: Handle) -> Result {
    kernel(&*in_context()?, function)?;
    give(count, 1)
}

// Parameters at the end that change nothing here are not declared.
export! {
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: Out<i32>, function: Handle) { only_one(blocks, function) }
    fn cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks: Out<i32>, function: Handle) { only_one(blocks, function) }
    fn cuOccupancyMaxActiveClusters(clusters: Out<i32>, function: Handle) { only_one(clusters, function) }
    fn cuOccupancyAvailableDynamicSMemPerBlock(bytes: Out<usize>, function: Handle) {
        give(bytes, shared_limit(&*in_context()?, function)? as usize)
    }
}
