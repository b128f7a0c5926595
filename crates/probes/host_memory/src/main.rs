//! Claim: the CPU and the GPU see the same bytes in every kind of memory that both can reach.
//!
//! A failure means that the layer keeps two copies of such memory, or maps the wrong pages.

mod file_io;

use file_io::file_io;
use probe_core::HostKind::{self, Managed, Mapped, Pinned, Registered, RegisteredMapped};
use probe_core::{Attribute, HostVisible, Outcome, Pair, Run, Stage, TestCase, Wait};
use std::process::ExitCode;

probe_core::probe!();

fn main() -> ExitCode {
    const MAPPING: Attribute = Attribute::CAN_MAP_HOST_MEMORY;
    const REGISTERING: Attribute = Attribute::HOST_REGISTER_SUPPORTED;
    let mut cases = vec![
        TestCase::new("pinned", "Queued copies reach pinned memory both ways", |run| both_ways(run, Pinned))
            .catches("lose-upload once=3", "upload"),
        TestCase::new("registered", "Queued copies reach registered memory both ways", |run| {
            both_ways(run, Registered)
        })
        .needs(REGISTERING)
        .catches("lose-readback once=5", "readback"),
        TestCase::new("mapped", "Kernels and the CPU share mapped memory", |run| both_ways(run, Mapped))
            .needs(MAPPING)
            .catches("shadow-mapping", "upload"),
        TestCase::new("registered_mapped", "Kernels and the CPU share registered memory", |run| {
            both_ways(run, RegisteredMapped)
        })
        .needs(MAPPING)
        .needs(REGISTERING)
        .catches("shadow-mapping", "upload"),
        TestCase::new("managed", "Kernels and the CPU share managed memory", |run| both_ways(run, Managed))
            .needs(Attribute::MANAGED_MEMORY)
            .catches("drop-launch once=2", "launch")
            .catches("error call=cuMemAllocManaged code=801", "driver-error call=cuMemAllocManaged"),
        TestCase::new("address_reuse", "A reused pinned address leads to the new memory", address_reuse)
            .catches("dead-pinned", "upload"),
        TestCase::new("round_trip", "An upload sends what the download before it fetched", round_trip)
            .catches("eager-upload", "ordering"),
        TestCase::new("file_io_pinned", "read() and write() work on pinned memory", |run| {
            file_io(run, Pinned)
        })
        .catches("short-read", "upload")
        .catches("short-write", "readback"),
        TestCase::new("file_io_registered", "read() and write() work on registered memory", |run| {
            file_io(run, Registered)
        })
        .needs(REGISTERING)
        .catches("lose-upload once=3", "upload"),
        TestCase::new("file_io_mapped", "read() and write() work on mapped memory", |run| {
            file_io(run, Mapped)
        })
        .needs(MAPPING)
        .catches("short-read", "upload")
        .catches("guard-pages", "driver-error call=read code=14"),
        TestCase::new("file_io_managed", "read() and write() work on managed memory", |run| {
            file_io(run, Managed)
        })
        .needs(Attribute::MANAGED_MEMORY)
        .catches("drop-launch once=2", "launch"),
    ];
    cases.extend(one_direction_each());
    cases.extend([
        TestCase::new("mapped_without_context", "A thread with no context can touch mapped memory", |run| {
            without_context(run, Mapped)
        })
        .catches("guard-pages", "crash call=none"),
        TestCase::new(
            "managed_without_context",
            "A thread with no context can touch managed memory",
            |run| without_context(run, Managed),
        )
        .catches("drop-launch once=2", "launch"),
    ]);
    PROBE.run_cases(&cases)
}

/// Each direction alone, so that fixing one turns a case green.
fn one_direction_each() -> Vec<TestCase<'static>> {
    let case = |claim: &'static str, function: fn(&Run, HostKind) -> Outcome| {
        move |name, kind| {
            let memory = match kind {
                Pinned => "pinned",
                Registered => "registered",
                Mapped => "mapped",
                RegisteredMapped => "registered, mapped",
                Managed => "managed",
            };
            TestCase::new(name, &format!("{claim} {memory} memory"), move |run| function(run, kind))
        }
    };
    let upward = case("The GPU sees what the CPU writes to", to_gpu);
    let downward = case("The CPU sees what the GPU writes to", from_gpu);
    let reading = case("read() works on untouched", file_io::read_only);
    let writing = case("write() works on untouched", file_io::write_only);
    vec![
        upward("pinned_to_gpu", Pinned).catches("lose-upload only=async", "upload"),
        downward("pinned_from_gpu", Pinned).catches("lose-readback only=async", "readback"),
        reading("file_read_pinned", Pinned).catches("short-read once=2", "upload"),
        writing("file_write_pinned", Pinned).catches("short-write", "readback"),
        upward("registered_to_gpu", Registered).catches("lose-upload only=async once=2", "upload"),
        downward("registered_from_gpu", Registered).catches("lose-readback only=async once=2", "readback"),
        reading("file_read_registered", Registered).catches("lose-upload only=async", "upload"),
        writing("file_write_registered", Registered).catches("lose-readback only=async", "readback"),
        upward("mapped_to_gpu", Mapped).catches("shadow-mapping", "upload"),
        downward("mapped_from_gpu", Mapped).catches("shadow-mapping", "readback"),
        reading("file_read_mapped", Mapped).catches("guard-pages", "driver-error call=read code=14"),
        writing("file_write_mapped", Mapped).catches("guard-pages", "driver-error call=write code=14"),
        upward("registered_mapped_to_gpu", RegisteredMapped).catches("shadow-mapping", "upload"),
        downward("registered_mapped_from_gpu", RegisteredMapped).catches("shadow-mapping", "readback"),
        upward("managed_to_gpu", Managed).catches("drop-launch once=2", "launch"),
        downward("managed_from_gpu", Managed).catches("drop-launch once=2", "launch"),
        reading("file_read_managed", Managed).catches("drop-launch once=2", "launch"),
        writing("file_write_managed", Managed).catches("drop-launch", "launch"),
    ]
}

/// Gives `work` memory of that kind, and buffers for the GPU's side.
fn with_memory(run: &Run, kind: HostKind, work: impl FnOnce(&HostVisible, &Pair) -> Outcome) -> Outcome {
    let memory = HostVisible::new(run, kind)?;
    let pair = Pair::new(run)?;
    work(&memory, &pair)?;
    memory.free(run)?;
    pair.free(run)
}

/// Twice, because a layer may copy such memory on first use only.
fn both_ways(run: &Run, kind: HostKind) -> Outcome {
    with_memory(run, kind, |memory, pair| {
        memory.check_both_ways(run, pair)?;
        memory.check_both_ways(run, pair).map(drop)
    })
}

fn to_gpu(run: &Run, kind: HostKind) -> Outcome {
    with_memory(run, kind, |memory, pair| {
        for _ in 0..2 {
            let words = run.fresh(Pair::LEN);
            memory.host.write(&words);
            memory.check_gpu_reads(run, &words, &pair.output)?;
        }
        Ok(())
    })
}

fn from_gpu(run: &Run, kind: HostKind) -> Outcome {
    with_memory(run, kind, |memory, pair| {
        for _ in 0..2 {
            run.reseed(&pair.input)?;
            memory.check_gpu_writes(run, &pair.input)?;
        }
        Ok(())
    })
}

/// The threads of a data loader never call CUDA. A layer that follows the CPU by page faults must serve them too.
fn without_context(run: &Run, kind: HostKind) -> Outcome {
    with_memory(run, kind, |memory, pair| {
        let written = memory.let_gpu_write(run, &pair.input)?;
        let words = run.fresh(Pair::LEN);
        let host = &memory.host;
        let read_then_write = || {
            let seen = host.read();
            host.write(&words);
            seen
        };
        let seen =
            std::thread::scope(|scope| scope.spawn(read_then_write).join()).expect("a panic ends the worker");
        run.compare(written, &seen).stop_if_wrong()?;
        memory.check_gpu_reads(run, &words, &pair.output)
    })
}

/// A new buffer often gets the address of a freed one. The GPU must then read the new pages, not the old.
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

        run.check_replaced("host", &old, &new, &host.read(), Stage::Readback)?;
        pair.output.expect(&new, Stage::Upload, &[]);
        pair.output.races_to(old);
        run.check_trial(&pair.output, wait)
    })?;
    run.stream_destroy(held)?;
    run.stream_destroy(other)?;
    run.pinned_free(host)?;
    pair.free(run)
}
