//! Claim: a program that uses the CUDA runtime, as nearly all do, can start and work here.
//!
//! The runtime needs private parts of the driver that no header describes, so a layer can pass every other
//! probe and fail this one. NVIDIA's own static runtime is linked in.

mod runtime;
mod start;

use probe_core::check::POISON;
use probe_core::fixtures::mix_parameters;
use probe_core::{Buffer, HostMemory, Outcome, Pair, Run, Shape, Stage, TestCase};
use runtime::{DEFAULT_STREAM, Handle, Runtime};
use std::process::ExitCode;

probe_core::probe!();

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
            TestCase::new("stream", "The runtime makes a stream, queues work in it and syncs it", |run| {
                in_a_stream(run, |stream| Ok(Runtime(run).stream_synchronize(stream)?))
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
    let buffer = run.view(name, Runtime(run).alloc(4 * Pair::LEN)?, Pair::LEN);
    let words = run.fresh(Pair::LEN);
    buffer.expect(&words, Stage::Upload, &[]);
    Runtime(run).upload(buffer.address(), &words)?;
    check(run, &buffer)?;
    Ok(buffer)
}

fn check(run: &Run, buffer: &Buffer) -> Outcome {
    let host = HostMemory::pageable(Pair::LEN);
    host.fill(POISON);
    Runtime(run).download(&host, buffer.address(), None)?;
    run.compare(buffer, &host.read()).stop_if_wrong()
}

fn memory(run: &Run) -> Outcome {
    Ok(Runtime(run).free(seeded(run, "buffer")?.address())?)
}

/// Launches `mix` in the stream, and gives its output to `look`.
fn mix(run: &Run, stream: Handle, look: impl FnOnce(&Buffer) -> Outcome) -> Outcome {
    let runtime = Runtime(run);
    let input = seeded(run, "input")?;
    let output = seeded(run, "output")?;
    let key = run.key();
    output.expect_mix(&input, key);
    let parameters = mix_parameters(&input, &output, key);
    runtime.launch(runtime.load(run.image())?, MIX, Shape::covering(Pair::LEN), stream, parameters)?;
    look(&output)?;
    runtime.free(input.address())?;
    Ok(runtime.free(output.address())?)
}

fn launch(run: &Run) -> Outcome {
    mix(run, DEFAULT_STREAM, |output| {
        Runtime(run).synchronize()?;
        check(run, output)
    })
}

/// This shows only that the calls work. To check that a wait really waits, run `stream_order --route
/// runtime`.
fn in_a_stream(run: &Run, wait: impl FnOnce(Handle) -> Outcome) -> Outcome {
    let runtime = Runtime(run);
    let stream = runtime.stream_create()?;
    let host = run.pinned_alloc(Pair::LEN)?;
    host.fill(POISON);
    mix(run, stream, |output| {
        runtime.download(&host, output.address(), Some(stream))?;
        wait(stream)?;
        run.check_snapshot(output, &host, &host.read())
    })?;
    run.pinned_free(host)?;
    Ok(runtime.stream_destroy(stream)?)
}

fn event(run: &Run) -> Outcome {
    let runtime = Runtime(run);
    let event = runtime.event_create()?;
    in_a_stream(run, |stream| {
        runtime.event_record(event, stream)?;
        Ok(runtime.event_synchronize(event)?)
    })?;
    Ok(runtime.event_destroy(event)?)
}
