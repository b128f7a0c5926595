//! Claim: what the kernels of real programs use works here too.
//!
//! A failure means that the layer looks into kernels or their parameters, and understands only the plain ones.

mod descriptors;
mod hardware;
mod memory_spaces;
mod parameters;
mod services;

use argh::FromArgs;
use probe_core::{Attribute, Need, Outcome, Pair, Run, Shape, TestCase};
use std::process::ExitCode;

probe_core::probe!();

const SHAPE: Shape = Shape::covering(Pair::LEN);

#[derive(FromArgs)]
#[argh(description = "")]
struct Options {
    /// also run the case failed_assert, whose kernel fails an assert; the kernel log may show a GPU fault
    #[argh(switch)]
    fault_gpu: bool,
}

fn main() -> ExitCode {
    let on_a_gpu = |name, claim, function: fn(&Run) -> Outcome| {
        TestCase::new(name, claim, function).needs(Need::RealGpu)
    };
    PROBE.run_cases_with::<Options>(&[
        TestCase::new(
            "pointers_in_struct",
            "A kernel follows the pointers in a structure",
            parameters::in_struct,
        )
        .catches("drop-launch", "launch"),
        TestCase::new(
            "pointers_in_memory",
            "A kernel follows pointers that were uploaded",
            parameters::in_memory,
        )
        .catches("short-launch", "launch"),
        TestCase::new("forty_parameters", "A kernel gets each of forty parameters", parameters::forty)
            .catches("narrow-parameters", "launch"),
        TestCase::new(
            "constant_bank",
            "A kernel reads the constants that were uploaded",
            memory_spaces::constants,
        )
        .differs_by_route()
        .catches("lose-upload below=2048", "upload"),
        TestCase::new("local_memory", "Each thread has local memory of its own", memory_spaces::locals)
            .catches("short-launch", "launch"),
        on_a_gpu(
            "raised_stack",
            "A recursion has the stack that its context was given",
            memory_spaces::raised_stack,
        )
        .catches("skip call=cuCtxSetLimit", "wrong-value name=stack_bytes"),
        on_a_gpu("printf", "What a kernel prints reaches this process's output", services::printf)
            .catches("drop-launch", "launch")
            .catches_with("--image ptx", "rewrite-ptx find={107, put={108,", "wrong-value name=printed"),
        on_a_gpu(
            "device_malloc",
            "What one kernel allocates, the next one reads and frees",
            services::malloc,
        )
        .catches("drop-launch once=1", "launch"),
        on_a_gpu("assert_holds", "A kernel runs whose assert holds", services::assert_holds)
            .catches("drop-launch", "launch"),
        on_a_gpu(
            "linear_texture",
            "A kernel reads linear memory through a texture",
            descriptors::linear_texture,
        )
        .catches("skip call=cuTexObjectCreate", "wrong-value name=is_written"),
        on_a_gpu("array_texture", "A kernel reads an array through a texture", descriptors::array_texture)
            .catches("skip call=cuMemcpy2D", "launch"),
        on_a_gpu("tensor_map", "A kernel fetches tiles by a TMA descriptor", descriptors::tensor_map)
            .needs(Attribute::TENSOR_MAP_ACCESS_SUPPORTED)
            .catches("skip call=cuTensorMapEncodeTiled", "wrong-value name=is_written")
            .catches("short-launch", "launch"),
        on_a_gpu("tensor_core", "A product on a tensor core is exact", hardware::tensor_core)
            .needs(Need::Capability(8))
            .catches("drop-launch", "launch"),
        on_a_gpu(
            "programmatic_launch",
            "A kernel that may start early waits where it says",
            hardware::programmatic,
        )
        .needs(Need::Capability(9))
        .catches("refuse-attribute attribute=6", "driver-error call=cuLaunchKernelEx")
        .catches_with("--image ptx", "rewrite-ptx find=griddepcontrol.wait", "ordering"),
        // Last, because nothing works in its process afterwards. Its fault drops the launch, so the matrix never
        // faults the GPU.
        on_a_gpu(
            "failed_assert",
            "An assert that fails is reported, and by every later call too",
            services::failed_assert,
        )
        .catches_with("--fault-gpu", "drop-launch", "wrong-error call=cuCtxSynchronize"),
    ])
}
