//! What a function says about itself, and what it can be told.

use crate::{MIRROR, MIX, REVERSE, SHAPE, check_mix};
use probe_core::driver::FunctionAttribute;
use probe_core::{Attribute, Code, Outcome, Pair, Run, Shape, Stage, Stop, Stream};

/// The shared memory that every GPU gives a block without an opt-in.
const USUAL_SHARED_BYTES: i32 = 48 << 10;

pub fn max_threads(run: &Run) -> Outcome {
    let threads = run.function_attribute(run.function(MIX)?, FunctionAttribute::MAX_THREADS_PER_BLOCK)?;
    run.check_value("max_threads", 1..=run.attribute(Attribute::MAX_THREADS_PER_BLOCK)?, threads)?;
    let threads = threads as u32;
    let shape = Shape { grid: [(Pair::LEN as u32).div_ceil(threads), 1, 1], block: [threads, 1, 1], ..SHAPE };
    check_mix(run, |mix, parameters| Ok(run.launch_function(mix, shape, Stream::DEFAULT, parameters)?))
}

pub fn static_shared_size(run: &Run) -> Outcome {
    run.check_value(
        "shared_bytes",
        4 * 256,
        run.function_attribute(run.function(MIRROR)?, FunctionAttribute::SHARED_SIZE_BYTES)?,
    )?;
    run.check_value(
        "shared_bytes",
        0,
        run.function_attribute(run.function(MIX)?, FunctionAttribute::SHARED_SIZE_BYTES)?,
    )
}

pub fn occupancy(run: &Run) -> Outcome {
    let most = run.attribute(Attribute::MAX_THREADS_PER_MULTIPROCESSOR)? / Shape::BLOCK as i32;
    run.check_value("blocks", 1..=most, run.occupancy(run.function(MIX)?, Shape::BLOCK as i32)?)
}

/// A function keeps its attributes, so a case that changes one loads its own.
fn with_own_module(run: &Run, work: impl FnOnce(&Run) -> Outcome) -> Outcome {
    let own = run.with_fresh_modules();
    work(&own)?;
    own.unload()
}

pub fn set_attribute(run: &Run) -> Outcome {
    with_own_module(run, |run| {
        let reverse = run.function(REVERSE)?;
        for bytes in [20 << 10, 36 << 10] {
            run.function_set_attribute(reverse, FunctionAttribute::MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes)?;
            run.check_value(
                "max_shared_bytes",
                bytes,
                run.function_attribute(reverse, FunctionAttribute::MAX_DYNAMIC_SHARED_SIZE_BYTES)?,
            )?;
        }
        Ok(())
    })
}

pub fn large_shared(run: &Run) -> Outcome {
    const BLOCKS: usize = 4;
    let bytes = run.attribute(Attribute::MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
    if bytes <= USUAL_SHARED_BYTES {
        return Err(Stop::Skip(
            "the device does not advertise more than 48 KiB of shared memory for a block".into(),
        ));
    }
    run.check_value("most_shared_bytes", USUAL_SHARED_BYTES..=4 << 20, bytes)?;
    let words = bytes as usize / 4;
    with_own_module(run, |run| {
        let input = run.seeded("input", BLOCKS * words)?;
        let output = run.seeded("output", BLOCKS * words)?;
        let reverse = run.function(REVERSE)?;
        run.function_set_attribute(reverse, FunctionAttribute::MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes)?;
        let shape = Shape { shared_bytes: bytes as u32, ..Shape::covering(BLOCKS * Shape::BLOCK) };
        run.launch_function(reverse, shape, Stream::DEFAULT, (input.ptr(), output.ptr(), words as u32))?;
        run.context_synchronize()?;
        let got = run.download(&output)?;

        let mut want = input.expected();
        want.chunks_mut(words).for_each(<[u32]>::reverse);
        output.expect(&want, Stage::Launch, &[&input]);
        run.compare(&output, &got).stop_if_wrong()?;
        run.free(input)?;
        Ok(run.free(output)?)
    })
}

/// `mix` uses no shared memory, so a layer that launches it anyway does no harm.
pub fn large_shared_unasked(run: &Run) -> Outcome {
    check_mix(run, |mix, parameters| {
        let shape = Shape { shared_bytes: USUAL_SHARED_BYTES as u32 + 1024, ..SHAPE };
        run.check_refused(Code::INVALID_VALUE, run.launch_function(mix, shape, Stream::DEFAULT, parameters))?;
        Ok(run.launch_function(mix, SHAPE, Stream::DEFAULT, parameters)?)
    })
}
