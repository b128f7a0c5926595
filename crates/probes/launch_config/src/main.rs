//! Claim: a kernel runs as it was configured, by each of the calls that launch one.
//!
//! A failure means that the layer drops an attribute, or knows only the plainest form of a launch.

mod attributes;
mod clusters;
mod cooperative;

use probe_core::driver::Function;
use probe_core::fixtures::{MixParameters, mix_parameters};
use probe_core::{Attribute, Need, Outcome, Pair, Run, Shape, Stream, TestCase};
use std::process::ExitCode;

probe_core::probe!();

const SHAPE: Shape = Shape::covering(Pair::LEN);

fn main() -> ExitCode {
    const COOPERATIVE: Attribute = Attribute::COOPERATIVE_LAUNCH;
    PROBE.run_cases(&[
        TestCase::new(
            "max_threads",
            "A kernel runs with the largest block that it is said to allow",
            attributes::max_threads,
        )
        .catches("narrow-block", "launch"),
        TestCase::new(
            "static_shared_size",
            "A kernel is said to have the shared memory that it declares",
            attributes::static_shared_size,
        )
        .catches("skip call=cuFuncGetAttribute", "wrong-value name=shared_bytes"),
        TestCase::new(
            "occupancy",
            "A kernel's occupancy is at least one block, and within a multiprocessor's threads",
            attributes::occupancy,
        )
        .catches("skip call=cuOccupancyMaxActiveBlocksPerMultiprocessor", "wrong-value name=blocks"),
        TestCase::new(
            "set_attribute",
            "A function's attribute reads back as it was set",
            attributes::set_attribute,
        )
        .catches("skip call=cuFuncSetAttribute once=2", "wrong-value name=max_shared_bytes"),
        TestCase::new(
            "large_shared",
            "A block that has asked gets all the shared memory there is",
            attributes::large_shared,
        )
        .catches("skip call=cuFuncSetAttribute", "driver-error call=cuLaunchKernel code=1")
        .catches("short-launch", "launch"),
        TestCase::new(
            "large_shared_unasked",
            "A block that has not asked is refused more than 48 KiB of shared memory",
            attributes::large_shared_unasked,
        )
        .catches("drop-launch once=1", "wrong-error call=cuLaunchKernel"),
        TestCase::new("packed_parameters", "Parameters arrive from one packed buffer", packed_parameters)
            .catches("drop-launch", "launch"),
        TestCase::new("launch_ex", "cuLaunchKernelEx runs a kernel", |run| {
            check_mix(run, |mix, parameters| {
                Ok(run.launch_ex(mix, SHAPE, Stream::DEFAULT, &[], parameters)?)
            })
        })
        .catches("skip call=cuLaunchKernelEx", "launch"),
        TestCase::new(
            "cooperative",
            "All blocks of a cooperative launch run at once",
            cooperative::blocks_meet,
        )
        .needs(COOPERATIVE)
        .catches("skip call=cuLaunchCooperativeKernel", "launch"),
        TestCase::new(
            "cooperative_too_large",
            "A cooperative launch of more blocks than can run at once is refused",
            cooperative::too_large,
        )
        .needs(COOPERATIVE)
        .catches("skip call=cuLaunchCooperativeKernel", "wrong-error call=cuLaunchCooperativeKernel"),
        TestCase::new(
            "cooperative_attribute",
            "cuLaunchKernelEx refuses too many blocks if an attribute makes them cooperative",
            cooperative::too_large_by_attribute,
        )
        .needs(COOPERATIVE)
        .catches("drop-attributes", "wrong-error call=cuLaunchKernelEx"),
        TestCase::new(
            "cluster_shape",
            "Blocks form the clusters that their launch asks for",
            clusters::shape,
        )
        .needs(Need::RealGpu)
        .needs(Attribute::CLUSTER_LAUNCH)
        .catches("drop-attributes", "launch"),
        TestCase::new(
            "cluster_shared",
            "The blocks of a cluster read each other's shared memory",
            clusters::shared_memory,
        )
        .needs(Need::RealGpu)
        .needs(Attribute::CLUSTER_LAUNCH)
        .catches("skip call=cuLaunchKernelEx", "launch"),
    ])
}

/// Checks the result of the `mix` kernel, which `launch` launches with the parameters that it is given.
fn check_mix(run: &Run, launch: impl FnOnce(Function<MixParameters>, MixParameters) -> Outcome) -> Outcome {
    let pair = Pair::new(run)?;
    let key = run.key();
    pair.output.expect_mix(&pair.input, key);
    launch(run.function(MIX)?, mix_parameters(&pair.input, &pair.output, key))?;
    run.context_synchronize()?;
    run.check(&pair.output)?;
    pair.free(run)
}

fn packed_parameters(run: &Run) -> Outcome {
    check_mix(run, |mix, (input, output, key, count)| {
        let (input, output) = (input.0, output.0);
        let packed =
            [input as u32, (input >> 32) as u32, output as u32, (output >> 32) as u32, key, count as u32];
        Ok(run.launch_packed(mix, SHAPE, Stream::DEFAULT, &packed)?)
    })
}
