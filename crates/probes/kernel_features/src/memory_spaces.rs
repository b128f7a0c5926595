//! The memory that a kernel has besides its buffers.

use crate::{FROM_CONSTANTS, FROM_LOCALS, RECURSE, SHAPE};
use probe_core::data::mix;
use probe_core::driver::described::Given::{Constant, Number};
use probe_core::driver::description::{cuCtxGetLimit, cuCtxSetLimit};
use probe_core::{Attribute, Buffer, Outcome, Pair, Run, Stop, Stream};

pub fn constants(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    let (address, bytes) = run.global(c"coefficients")?;
    run.check_value("constant_bytes", 4 * 256, bytes)?;
    let coefficients: Buffer = run.view("coefficients", address, 256);
    let input = pair.input.expected();
    // The GPU caches constants, so the second round shows whether an upload reaches that cache.
    for _ in 0..2 {
        let keys = run.fresh(256);
        run.upload(&coefficients, &keys)?;
        run.launch(FROM_CONSTANTS, SHAPE, Stream::DEFAULT, (pair.input.ptr(), pair.output.ptr()))?;
        run.check_output(&pair.output, &[&pair.input, &coefficients], &|index| {
            mix(input[index], keys[index % 256])
        })?;
    }
    pair.free(run)
}

pub fn locals(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    let input = pair.input.expected();
    run.launch(FROM_LOCALS, SHAPE, Stream::DEFAULT, (pair.input.ptr(), pair.output.ptr()))?;
    run.check_output(&pair.output, &[&pair.input], &|index| mix(input[index], input[index] % 64))?;
    pair.free(run)
}

/// The same as in deep_stack.cu.
fn descend(word: u32, depth: u32) -> u32 {
    let below = if depth > 1 { descend(mix(word, depth), depth - 1) } else { 0 };
    below.wrapping_add(word.wrapping_add(word % 20))
}

pub fn raised_stack(run: &Run) -> Outcome {
    /// This takes more than the usual stack of 1 KiB, and well less than the raised one.
    const DEPTH: u32 = 14;
    const STACK_BYTES: u64 = 2048;
    let stack = ("limit", Constant("STACK_SIZE"));
    let limit =
        || run.call_described(&cuCtxGetLimit, std::slice::from_ref(&stack)).map(|got| got.number("value"));
    let set_limit = |bytes| run.call_described(&cuCtxSetLimit, &[stack.clone(), ("value", Number(bytes))]);

    // The driver sets a stack aside for every thread that the GPU can hold.
    let threads = run.attribute(Attribute::MULTIPROCESSOR_COUNT)?
        * run.attribute(Attribute::MAX_THREADS_PER_MULTIPROCESSOR)?;
    let free = run.free_memory()?;
    if (free as u64) < 2 * STACK_BYTES * threads as u64 {
        return Err(Stop::Skip(format!("{free} free bytes may not hold a larger stack for every thread")));
    }
    let pair = Pair::new(run)?;
    let before = limit()?;
    set_limit(STACK_BYTES)?;
    // Without the room, the kernel would fault.
    run.check_value("stack_bytes", STACK_BYTES..=1 << 20, limit()?)?;
    let input = pair.input.expected();
    run.launch(RECURSE, SHAPE, Stream::DEFAULT, (pair.input.ptr(), pair.output.ptr(), DEPTH))?;
    run.check_output(&pair.output, &[&pair.input], &|index| descend(input[index], DEPTH))?;
    set_limit(before)?;
    pair.free(run)
}
