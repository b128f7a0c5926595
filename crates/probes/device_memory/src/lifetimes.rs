//! Memory that comes and goes.

use probe_core::{Outcome, Pair, Run, Stage};

pub fn after_free(run: &Run) -> Outcome {
    let kept = Pair::new(run)?;
    for _ in 0..3 {
        run.exercise()?;
        run.mix_and_check(&kept.input, &kept.output)?;
    }
    kept.free(run)
}

/// Maps two blocks in turn at one address, twice over. Each must come back with its own contents.
pub fn vmm_remap(run: &Run) -> Outcome {
    let device = run.device();
    let output = run.seeded("output", Pair::LEN)?;
    let bytes = (4 * Pair::LEN).next_multiple_of(run.granularity(device)?.max(1));
    let address = run.address_reserve(bytes)?;
    let blocks = [run.physical_create(device, bytes)?, run.physical_create(device, bytes)?];
    let views = ["first_block", "second_block"].map(|name| run.view(name, address, Pair::LEN));
    for is_return in [false, true] {
        for (block, view) in blocks.iter().zip(&views) {
            run.map(address, bytes, block)?;
            run.allow_access(device, address, bytes)?;
            if is_return {
                view.expect(&view.expected(), Stage::Unknown, &[]);
                run.check(view)?;
            } else {
                run.reseed(view)?;
            }
            run.mix_and_check(view, &output)?;
            run.unmap(address, bytes)?;
        }
    }
    for block in blocks {
        run.physical_release(block)?;
    }
    run.address_free(address, bytes)?;
    Ok(run.free(output)?)
}

/// Memory from a pool is used as soon as it is queued, and freed while its last reader is still queued.
pub fn pool(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    let stream = run.stream_create()?;
    for _ in 0..3 {
        let pooled = run.view("pooled", run.mem_alloc_async(4 * Pair::LEN, &stream)?, Pair::LEN);
        run.mix(&pair.input, &pooled, &stream)?;
        run.stream_synchronize(&stream)?;
        run.check(&pooled)?;
        run.mix(&pooled, &pair.output, &stream)?;
        run.free_async(pooled, &stream)?;
        run.stream_synchronize(&stream)?;
        run.check(&pair.output)?;
    }
    run.stream_destroy(stream)?;
    pair.free(run)
}
