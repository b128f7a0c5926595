//! Launches whose blocks must all run at once.

use crate::{MEET, MixParameters, SHAPE, check_mix};
use probe_core::driver::{self, Function, LaunchAttribute};
use probe_core::{Attribute, Code, Outcome, Run, Shape, Stage, Stream, data};

/// One block for each multiprocessor, which fits even where a limit on threads leaves this process only some.
pub fn blocks_meet(run: &Run) -> Outcome {
    let blocks = run.attribute(Attribute::MULTIPROCESSOR_COUNT)?;
    run.check_value("multiprocessors", 1..=1 << 16, blocks)?;
    let blocks = blocks as usize;
    let arrivals = run.alloc("arrivals", 1)?;
    let output = run.seeded("output", blocks)?;
    let key = run.key();
    run.upload(&arrivals, &[0])?;
    let shape = Shape { grid: [blocks as u32, 1, 1], ..Shape::ONE_THREAD };
    run.launch_cooperative(run.function(MEET)?, shape, Stream::DEFAULT, (arrivals.ptr(), output.ptr(), key))?;
    run.context_synchronize()?;
    let got = run.download(&output)?;

    arrivals.expect(&[blocks as u32], Stage::Launch, &[&arrivals]);
    output.expect(&vec![data::mix(blocks as u32, key); blocks], Stage::Launch, &[]);
    run.compare(&output, &got).stop_if_wrong()?;
    run.check(&arrivals)?;
    run.free(arrivals)?;
    Ok(run.free(output)?)
}

pub fn too_large(run: &Run) -> Outcome {
    is_refused(run, |mix, shape, parameters| run.launch_cooperative(mix, shape, Stream::DEFAULT, parameters))
}

/// This shows on any GPU whether the attributes of a launch arrive.
pub fn too_large_by_attribute(run: &Run) -> Outcome {
    is_refused(run, |mix, shape, parameters| {
        run.launch_ex(mix, shape, Stream::DEFAULT, &[LaunchAttribute::COOPERATIVE], parameters)
    })
}

/// `mix` waits for no other block, so a layer that launches it anyway does no harm.
fn is_refused(
    run: &Run,
    launch: impl Fn(Function<MixParameters>, Shape, MixParameters) -> driver::Result<()>,
) -> Outcome {
    /// Far more blocks than any GPU can hold.
    const TOO_LARGE: Shape = Shape { grid: [60_000, 1, 1], ..SHAPE };
    check_mix(run, |mix, parameters| {
        run.check_fails(Code::COOPERATIVE_LAUNCH_TOO_LARGE, launch(mix, TOO_LARGE, parameters))?;
        Ok(run.launch_function(mix, SHAPE, Stream::DEFAULT, parameters)?)
    })
}
