//! Claim: a program that uses the CUDA runtime, as nearly all do, can start and work here.
//!
//! The runtime needs private parts of the driver that no header describes, so a layer can pass every other
//! probe and fail this one. NVIDIA's own static runtime is linked in.

mod runtime;
mod start;

use probe_core::check::POISON;
use probe_core::driver::Address::{Device, Host};
use probe_core::driver::Result;
use probe_core::fixtures::{MixParameters, mix_parameters};
use probe_core::{Buffer, HostMemory, Outcome, Pair, Route, Run, Shape, Stage, Stream, TestCase};
use start::{cuda, runtime};
use std::process::ExitCode;

probe_core::probe!();

const BYTES: usize = 4 * Pair::LEN;
const SHAPE: Shape = Shape::covering(Pair::LEN);

fn main() -> ExitCode {
    PROBE
        .catches(&[("", "error call=cuGetExportTable code=1", "driver-error call=cudaGetDeviceCount")])
        .with_first_calls(start::first_calls)
        .with_precondition(|run| start::started(run).map(drop))
        .run_cases(&[
            TestCase::new("device_count", "The runtime counts the devices that the driver has", |run| {
                run.check_value("device_count", run.device_count()?, start::started(run)?)
            })
            .catches("skip call=cuDeviceGetCount once=3", "wrong-value name=device_count")
            .catches("skip call=cuGetExportTable", "any verdict"),
            TestCase::new("memory", "The runtime allocates, uploads and downloads", memory)
                .catches("lose-upload", "upload"),
            TestCase::new("launch", "The runtime loads and launches a kernel", launch)
                .catches("error call=cuLaunchKernel code=719", "driver-error call=cudaLaunchKernel code=719")
                .catches("hang call=cuLaunchKernel", "hang call=cudaLaunchKernel"),
            TestCase::new(
                "registered_launch",
                "The runtime launches a kernel that was registered before its start, as nvcc's are",
                registered_launch,
            )
            .catches("drop-launch", "launch")
            .catches("refuse-wrapper", "driver-error call=cudaLaunchKernel"),
            TestCase::new("stream", "The runtime makes a stream, queues work in it and syncs it", |run| {
                in_a_stream(run, |stream| Ok(cuda().stream_synchronize(stream)?))
            })
            .catches("lose-readback only=async", "readback"),
            TestCase::new(
                "event",
                "The runtime makes an event, records it after some work and syncs it",
                event,
            )
            .catches("error call=cuEventRecord code=400", "driver-error call=cudaEventRecord code=400"),
        ])
}

/// A new buffer with fresh contents, which have been read back.
fn seeded(run: &Run, name: &str) -> Outcome<Buffer> {
    let buffer = run.view(name, cuda().mem_alloc(BYTES)?, Pair::LEN);
    let words = run.fresh(Pair::LEN);
    buffer.expect(&words, Stage::Upload, &[]);
    let host = HostMemory::pageable(Pair::LEN);
    host.write(&words);
    runtime().copy_typed(Device(buffer.address()), Host(&host, 0), BYTES, None)?;
    check(run, &buffer)?;
    Ok(buffer)
}

fn check(run: &Run, buffer: &Buffer) -> Outcome {
    let host = HostMemory::pageable(Pair::LEN);
    host.fill(POISON);
    runtime().copy_typed(Host(&host, 0), Device(buffer.address()), BYTES, None)?;
    run.compare(buffer, &host.read()).stop_if_wrong()
}

fn memory(run: &Run) -> Outcome {
    Ok(cuda().mem_free(seeded(run, "buffer")?.address())?)
}

/// Has `launch` run the kernel `mix`, and gives its output to `look`.
fn mix(
    run: &Run,
    launch: impl FnOnce(MixParameters) -> Result<()>,
    look: impl FnOnce(&Buffer) -> Outcome,
) -> Outcome {
    let input = seeded(run, "input")?;
    let output = seeded(run, "output")?;
    let key = run.key();
    output.expect_mix(&input, key);
    launch(mix_parameters(&input, &output, key))?;
    look(&output)?;
    cuda().mem_free(input.address())?;
    Ok(cuda().mem_free(output.address())?)
}

fn load_and_launch(run: &Run, stream: &Stream, parameters: MixParameters) -> Result<()> {
    let library = cuda().load_by(Route::Runtime, run.image())?;
    runtime().launch_function(cuda().module_function(&library, MIX)?, SHAPE, stream, parameters)
}

fn sync_and_check(run: &Run, output: &Buffer) -> Outcome {
    cuda().context_synchronize()?;
    check(run, output)
}

fn launch(run: &Run) -> Outcome {
    mix(
        run,
        |parameters| load_and_launch(run, Stream::DEFAULT, parameters),
        |output| sync_and_check(run, output),
    )
}

fn registered_launch(run: &Run) -> Outcome {
    let launch = |parameters| runtime().launch(MIX, SHAPE, Stream::DEFAULT, parameters);
    mix(run, launch, |output| sync_and_check(run, output))
}

/// This shows only that the calls work. To check that a wait really waits, run `stream_order --route
/// runtime`.
fn in_a_stream(run: &Run, wait: impl FnOnce(&Stream) -> Outcome) -> Outcome {
    let stream = runtime().plain_stream()?;
    let host = run.pinned_alloc(Pair::LEN)?;
    host.fill(POISON);
    let look = |output: &Buffer| {
        runtime().copy_typed(Host(&host, 0), Device(output.address()), BYTES, Some(&stream))?;
        wait(&stream)?;
        run.check_snapshot(output, &host, &host.read())
    };
    mix(run, |parameters| load_and_launch(run, &stream, parameters), look)?;
    run.pinned_free(host)?;
    Ok(cuda().stream_destroy(stream)?)
}

fn event(run: &Run) -> Outcome {
    let event = runtime().plain_event()?;
    in_a_stream(run, |stream| {
        cuda().event_record(&event, stream)?;
        Ok(cuda().event_synchronize(&event)?)
    })?;
    Ok(cuda().event_destroy(event)?)
}
