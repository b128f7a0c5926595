//! Claim: the CPU and the GPU see the same bytes in every kind of memory that both can reach.
//!
//! A failure means that the layer keeps two copies of such memory, or maps the wrong pages.

use probe_core::HostKind::{self, Managed, Mapped, Pinned, Registered, RegisteredMapped};
use probe_core::check::POISON;
use probe_core::driver::memory_file;
use probe_core::{Attribute, HostVisible, Outcome, Pair, Run, Stage, Stop, TestCase, Wait, data};
use std::io::{self, Seek};
use std::os::unix::fs::FileExt;
use std::process::ExitCode;

probe_core::probe!();

fn main() -> ExitCode {
    const MAPPING: Attribute = Attribute::CAN_MAP_HOST_MEMORY;
    const REGISTERING: Attribute = Attribute::HOST_REGISTER_SUPPORTED;
    PROBE.run_cases(&[
        TestCase::new("pinned", "Queued copies reach pinned memory both ways", |run| both_ways(run, Pinned)),
        TestCase::new("registered", "Queued copies reach registered memory both ways", |run| {
            both_ways(run, Registered)
        })
        .needs(REGISTERING),
        TestCase::new("mapped", "Kernels and the CPU share mapped memory", |run| both_ways(run, Mapped))
            .needs(MAPPING),
        TestCase::new("registered_mapped", "Kernels and the CPU share registered memory", |run| {
            both_ways(run, RegisteredMapped)
        })
        .needs(MAPPING)
        .needs(REGISTERING),
        TestCase::new("managed", "Kernels and the CPU share managed memory", |run| both_ways(run, Managed))
            .needs(Attribute::MANAGED_MEMORY),
        TestCase::new("address_reuse", "A reused pinned address leads to the new memory", address_reuse),
        TestCase::new("round_trip", "An upload sends what the download before it fetched", round_trip),
        TestCase::new("file_io_pinned", "read() and write() work on pinned memory", |run| {
            file_io(run, Pinned)
        }),
        TestCase::new("file_io_registered", "read() and write() work on registered memory", |run| {
            file_io(run, Registered)
        })
        .needs(REGISTERING),
        TestCase::new("file_io_mapped", "read() and write() work on mapped memory", |run| {
            file_io(run, Mapped)
        })
        .needs(MAPPING),
        // Without demand paging, nothing promises that the guest's kernel can reach managed pages.
        TestCase::new("file_io_managed", "read() and write() work on managed memory", |run| {
            file_io(run, Managed)
        })
        .needs(Attribute::CONCURRENT_MANAGED_ACCESS)
        .needs(Attribute::MANAGED_MEMORY),
    ])
}

/// Twice, because a layer may copy such memory on first use only.
fn both_ways(run: &Run, kind: HostKind) -> Outcome {
    let memory = HostVisible::new(run, kind)?;
    let pair = Pair::new(run)?;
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
        let mut memories = Vec::new();
        for kind in [Pinned, second_kind, Pinned, second_kind] {
            memories.push(HostVisible::new(run, kind)?);
        }
        let mut contents = Vec::new();
        for memory in &memories {
            contents.push(memory.check_both_ways(run, &pair)?);
        }
        for (memory, words) in memories.into_iter().zip(contents) {
            run.check_equal("cpu_view", &words, &memory.host.read(), Stage::Unknown)?;
            memory.free(run)?;
        }
    }
    pair.free(run)
}

/// The stream is held until both are queued; the control puts the upload in a stream of its own.
fn round_trip(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    let host = run.pinned_alloc(Pair::LEN)?;
    let held = run.stream_create()?;
    let other = run.stream_create()?;
    run.with_control(|hold, wait| {
        run.reseed(&pair.input)?;
        let old = run.fresh(Pair::LEN);
        let new = pair.input.expected();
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
    run.stream_destroy(held)?;
    run.stream_destroy(other)?;
    run.pinned_free(host)?;
    pair.free(run)
}

/// From a file to the GPU and back, with the guest's kernel as the only one to touch the memory.
fn file_io(run: &Run, kind: HostKind) -> Outcome {
    let no_file = |error: io::Error| Stop::Skip(format!("cannot use a memory file: {error}"));
    let memory = HostVisible::new(run, kind)?;
    let pair = Pair::new(run)?;
    let mut file = memory_file().map_err(no_file)?;
    let words = run.fresh(Pair::LEN);
    let mut bytes = data::to_bytes(&words);
    file.write_all_at(&bytes, 0).map_err(no_file)?;

    memory.host.fill(POISON);
    let count = run.read_file(&file, &memory.host).map_err(|error| run.fail_system_call("read", &error))?;
    run.check_equal("after_read", &words, &memory.host.read(), Stage::Upload)?;
    run.check_equal("bytes_read", &[bytes.len() as u32], &[count as u32], Stage::Upload)?;
    memory.check_gpu_reads(run, &words, &pair.output)?;

    memory.check_gpu_writes(run, &pair.input)?;
    file.rewind().map_err(no_file)?;
    let count = run.write_file(&file, &memory.host).map_err(|error| run.fail_system_call("write", &error))?;
    file.read_exact_at(&mut bytes, 0).map_err(no_file)?;
    run.check_equal("after_write", &memory.host.read(), &data::from_bytes(&bytes), Stage::Readback)?;
    run.check_equal("bytes_written", &[bytes.len() as u32], &[count as u32], Stage::Readback)?;
    memory.free(run)?;
    pair.free(run)
}
