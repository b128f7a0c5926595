//! Claim: the CPU and the GPU see the same bytes in every kind of memory that both can reach.
//!
//! A failure means that the layer keeps two copies of such memory, or maps the wrong pages.

use probe_core::HostKind::{self, Managed, Mapped, Pinned, Registered, RegisteredMapped};
use probe_core::check::POISON;
use probe_core::driver::memory_file;
use probe_core::harness::Failure;
use probe_core::{Attribute, Outcome, Pair, Run, SharedMemory, Stage, Stop, Wait, data, say};
use std::io::{self, Seek};
use std::os::unix::fs::FileExt;
use std::process::ExitCode;

probe_core::probe!();

fn main() -> ExitCode {
    PROBE.cases(&[
        ("pinned", |run| both_ways(run, Pinned)),
        ("registered", |run| both_ways(run, Registered)),
        ("mapped", |run| both_ways(run, Mapped)),
        ("registered_mapped", |run| both_ways(run, RegisteredMapped)),
        ("managed", |run| both_ways(run, Managed)),
        ("address_reuse", address_reuse),
        ("round_trip", round_trip),
        ("file_io_pinned", |run| file_io(run, Pinned)),
        ("file_io_registered", |run| file_io(run, Registered)),
        ("file_io_mapped", |run| file_io(run, Mapped)),
        ("file_io_managed", |run| {
            // Without demand paging, nothing promises that the guest's kernel can reach managed pages.
            run.require(Attribute::CONCURRENT_MANAGED_ACCESS)?;
            file_io(run, Managed)
        }),
    ])
}

/// Twice, because a layer may copy such memory on first use only.
fn both_ways(run: &Run, kind: HostKind) -> Outcome {
    let (memory, pair) = (SharedMemory::new(run, kind)?, Pair::new(run)?);
    memory.check_both_ways(run, &pair)?;
    memory.check_both_ways(run, &pair)?;
    memory.free(run)?;
    pair.free(run)
}

/// New buffers tend to get the addresses of freed ones, where the GPU must not find the dead pages.
fn address_reuse(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    let second_kind = if run.attribute(Attribute::CAN_MAP_HOST_MEMORY)? == 0 { Pinned } else { Mapped };
    for _ in 0..3 {
        let memories = [Pinned, second_kind, Pinned, second_kind].map(|kind| SharedMemory::new(run, kind));
        let memories = memories.into_iter().collect::<Outcome<Vec<_>>>()?;
        let contents =
            memories.iter().map(|memory| memory.check_both_ways(run, &pair)).collect::<Outcome<Vec<_>>>()?;
        for (memory, words) in memories.into_iter().zip(contents) {
            run.check_equal("cpu_view", &words, &memory.host.read(), Stage::Unknown)?;
            memory.free(run)?;
        }
    }
    pair.free(run)
}

/// An upload must send what the download before it fetched, not what was there when it was queued.
/// The stream is held until both are queued; the control puts the upload in a stream of its own.
fn round_trip(run: &Run) -> Outcome {
    let (pair, host) = (Pair::new(run)?, run.pinned_alloc(Pair::LEN)?);
    let (held, other) = (run.stream_create()?, run.stream_create()?);
    run.with_control(|hold, wait| {
        run.reseed(&pair.input)?;
        let (old, new) = (run.fresh(Pair::LEN), pair.input.expected());
        host.write(&old);
        hold.start(&held)?;
        run.copy_to_host_async(&host, pair.input.address(), &held)?;
        run.copy_to_device_async(
            pair.output.address(),
            &host,
            if wait == Wait::Kept { &held } else { &other },
        )?;
        hold.release_soon()?;
        hold.finish()?;

        run.check_equal("host", &new, &host.read(), Stage::Readback)?;
        pair.output.expect(&new, Stage::Upload, &[]);
        pair.output.races_to(old);
        run.check_trial(&pair.output, wait)
    })?;
    [held, other].into_iter().try_for_each(|stream| run.stream_destroy(stream))?;
    run.pinned_free(host)?;
    pair.free(run)
}

/// From a file to the GPU and back, with the guest's kernel as the only one to touch the memory.
fn file_io(run: &Run, kind: HostKind) -> Outcome {
    let no_file = |error: io::Error| Stop::Skip(format!("cannot use a memory file: {error}"));
    let (memory, pair) = (SharedMemory::new(run, kind)?, Pair::new(run)?);
    let (mut file, words) = (memory_file().map_err(no_file)?, run.fresh(Pair::LEN));
    let mut bytes = data::to_bytes(&words);
    file.write_all_at(&bytes, 0).map_err(no_file)?;

    memory.host.fill(POISON);
    let count = transferred(run, "read", run.read_file(&file, &memory.host))?;
    run.check_equal("after_read", &words, &memory.host.read(), Stage::Upload)?;
    run.check_equal("bytes_read", &[bytes.len() as u32], &[count], Stage::Upload)?;
    memory.check_gpu_reads(run, &words, &pair.output)?;

    memory.check_gpu_writes(run, &pair.input)?;
    file.rewind().map_err(no_file)?;
    let count = transferred(run, "write", run.write_file(&file, &memory.host))?;
    file.read_exact_at(&mut bytes, 0).map_err(no_file)?;
    run.check_equal("after_write", &memory.host.read(), &data::from_bytes(&bytes), Stage::Readback)?;
    run.check_equal("bytes_written", &[bytes.len() as u32], &[count], Stage::Readback)?;
    memory.free(run)?;
    pair.free(run)
}

fn transferred(run: &Run, call: &str, result: io::Result<usize>) -> Outcome<u32> {
    result.map(|count| count as u32).map_err(|error| {
        say!("CUDA_ERROR {call}(): {error} at line {}", line!());
        run.fail(Failure::driver_error(call, error.raw_os_error().unwrap_or(0)))
    })
}
