//! Mistakes that the driver must refuse, with the right code and without harm to the context.

use crate::{MIX, Options};
use probe_core::driver::{Event, Function, Kernel, Ptr};
use probe_core::fixtures::mix_parameters;
use probe_core::{
    Attribute, Code, HostKind, HostMemory, HostVisible, Outcome, Pair, Run, Shape, Stop, Stream, TestCase,
};

const SHAPE: Shape = Shape::covering(Pair::LEN);

pub fn cases() -> Vec<TestCase<'static>> {
    vec![
        refusal("bad_device", "A device number past the last", |run| {
            run.check_fails(Code::INVALID_DEVICE, run.device_get(run.device_count()?))
        })
        .catches("skip call=cuDeviceGet once=2", "wrong-error call=cuDeviceGet"),
        refusal("no_context", "An allocation in a thread with no context", no_context)
            .catches("skip call=cuCtxSetCurrent once=2", "wrong-error call=cuMemAlloc_v2"),
        refusal("empty_allocation", "An allocation of no bytes", |run| {
            run.check_fails(Code::INVALID_VALUE, run.mem_alloc(0))
        })
        .catches("skip call=cuMemAlloc below=1", "wrong-error call=cuMemAlloc_v2"),
        refusal("impossible_allocation", "An allocation of 64 TiB", |run| {
            run.check_fails(Code::OUT_OF_MEMORY, run.mem_alloc(64 << 40))
        })
        .catches("error call=cuMemAlloc once=1 code=999", "wrong-error call=cuMemAlloc_v2")
        .catches("error call=cuMemAlloc code=2", "driver-error call=cuMemAlloc_v2"),
        refusal("interior_free", "Freeing the middle of an allocation", interior_free)
            .catches("skip call=cuMemFree", "wrong-error call=cuMemFree_v2"),
        refusal("register_twice", "Registering memory twice", register_twice)
            .needs(Attribute::HOST_REGISTER_SUPPORTED)
            .catches("skip call=cuMemHostRegister once=2", "wrong-error call=cuMemHostRegister_v2"),
        refusal("unregister_unknown", "Unregistering memory that is not registered", |run| {
            let memory = HostMemory::<u32>::page_aligned(Pair::LEN);
            run.check_fails(Code::HOST_MEMORY_NOT_REGISTERED, run.host_unregister(&memory))
        })
        .needs(Attribute::HOST_REGISTER_SUPPORTED)
        .catches("skip call=cuMemHostUnregister", "wrong-error call=cuMemHostUnregister"),
        refusal("unknown_kernel", "Looking up a kernel that does not exist", unknown_kernel)
            .differs_by_route()
            .catches("skip call=cuLibraryGetKernel", "wrong-error call=cuLibraryGetKernel")
            .catches_with(
                "--route direct",
                "skip call=cuModuleGetFunction",
                "wrong-error call=cuModuleGetFunction",
            ),
        refusal("null_kernel", "Launching a null kernel", |run| {
            run.check_refused(
                Code::INVALID_HANDLE,
                run.launch_function(Function::NULL, SHAPE, Stream::DEFAULT, ()),
            )
        })
        .catches("skip call=cuLaunchKernel once=1", "wrong-error call=cuLaunchKernel"),
        refusal("empty_grid", "A launch of no blocks", |run| {
            bad_shape(run, Shape { grid: [0, 1, 1], ..SHAPE })
        })
        .catches("drop-launch once=1", "wrong-error call=cuLaunchKernel"),
        refusal("oversized_block", "A block of too many threads", |run| {
            let most = run.attribute(Attribute::MAX_THREADS_PER_BLOCK)? as u32;
            bad_shape(run, Shape { block: [most, 2, 1], ..SHAPE })
        })
        .catches("narrow-block", "wrong-error call=cuLaunchKernel"),
        refusal("null_event", "Recording a null event", |run| {
            run.check_refused(Code::INVALID_HANDLE, run.event_record(Event::NULL, Stream::DEFAULT))
        })
        .catches("skip call=cuEventRecord", "wrong-error call=cuEventRecord"),
        refusal("unrecorded_event", "Timing an event that was never recorded", |run| {
            cannot_be_timed(run, run.event_create()?)
        })
        .catches("skip call=cuEventElapsedTime", "wrong-error call=cuEventElapsedTime"),
        refusal("untimed_event", "Timing an event that was made without timing", |run| {
            let event = run.event_create_untimed()?;
            run.event_record(&event, Stream::DEFAULT)?;
            cannot_be_timed(run, event)
        })
        .catches("skip call=cuEventElapsedTime", "wrong-error call=cuEventElapsedTime"),
        // Last, because nothing works in its process afterwards. Its fault drops the launch, so the matrix never
        // faults the GPU.
        TestCase::new(
            "sticky_error",
            "A kernel's fault is reported, and by every later call too",
            sticky_error,
        )
        .catches_with("--fault-gpu", "drop-launch", "wrong-error call=cuCtxSynchronize"),
    ]
}

#[track_caller]
fn refusal(name: &str, mistake: &str, make_it: fn(&Run) -> Outcome) -> TestCase<'static> {
    TestCase::new(name, &format!("{mistake} is refused, and the context lives on"), move |run| {
        make_it(run)?;
        run.exercise()
    })
}

fn no_context(run: &Run) -> Outcome {
    run.context_clear_current()?;
    run.check_fails(Code::INVALID_CONTEXT, run.mem_alloc(4096))?;
    Ok(run.use_primary_context()?)
}

fn interior_free(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    run.check_refused(Code::INVALID_VALUE, run.mem_free(pair.input.address() + 4096))?;
    run.check(&pair.input)?;
    pair.free(run)
}

fn register_twice(run: &Run) -> Outcome {
    let memory = HostVisible::new(run, HostKind::Registered)?;
    run.check_fails(Code::HOST_MEMORY_ALREADY_REGISTERED, run.host_register(&memory.host, false))?;
    memory.free(run)
}

fn unknown_kernel(run: &Run) -> Outcome {
    let module = run.load_by(run.flags().route, run.image())?;
    run.check_fails(Code::NOT_FOUND, run.module_function(&module, Kernel::<()>::new(c"no_such_kernel")))?;
    Ok(run.module_unload(module)?)
}

/// The parameters are sound, so a layer that launches it anyway does no harm.
fn bad_shape(run: &Run, shape: Shape) -> Outcome {
    let pair = Pair::new(run)?;
    let parameters = mix_parameters(&pair.input, &pair.output, run.key());
    run.check_refused(
        Code::INVALID_VALUE,
        run.launch_function(run.function(MIX)?, shape, Stream::DEFAULT, parameters),
    )?;
    run.check(&pair.output)?;
    pair.free(run)
}

fn cannot_be_timed(run: &Run, event: Event) -> Outcome {
    let end = run.event_create()?;
    run.event_record(&end, Stream::DEFAULT)?;
    run.context_synchronize()?;
    run.check_fails(Code::INVALID_HANDLE, run.event_elapsed_ms(&event, &end))?;
    run.event_destroy(end)?;
    Ok(run.event_destroy(event)?)
}

fn sticky_error(run: &Run) -> Outcome {
    /// In the first page, which is never mapped.
    const BAD_ADDRESS: u64 = 256;
    if !run.options::<Options>().fault_gpu {
        return Err(Stop::Skip("it faults the GPU on purpose, so it runs only with --fault-gpu".into()));
    }
    let pair = Pair::new(run)?;
    run.launch(
        MIX,
        Shape::ONE_THREAD,
        Stream::DEFAULT,
        (pair.input.ptr(), Ptr::new(BAD_ADDRESS), run.key(), 1),
    )?;
    run.check_fails(Code::ILLEGAL_ADDRESS, run.context_synchronize())?;
    run.check_fails(Code::ILLEGAL_ADDRESS, run.context_synchronize())?;
    run.check_fails(Code::ILLEGAL_ADDRESS, run.mem_alloc(4096))?;
    run.check_fails(Code::ILLEGAL_ADDRESS, run.download(&pair.input))
}
