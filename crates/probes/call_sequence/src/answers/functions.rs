//! A kernel's attributes. Libraries choose their kernels and their block sizes by these.

use call_sequence::BUMP_KERNEL;
use probe_core::driver::vendor::Runtime;
use probe_core::driver::{Address, FunctionAttribute, Ptr};
use probe_core::{Attribute, HostMemory, Outcome, Run, Shape, Stage, Stream, data};
use sequence::mix_bytes;

pub fn attributes(run: &Run, runtime: &Runtime) -> Outcome {
    let answer = runtime.function_attributes(BUMP_KERNEL)?;
    // The kernel is so small that it fits any block.
    run.check_value(
        "threads",
        run.device_attribute(run.device(), Attribute::MAX_THREADS_PER_BLOCK)?,
        answer.threads,
    )?;
    run.check_value("registers", 1..=64, answer.registers)?;
    // Machine code runs only within its major architecture, and the JIT compiles for this very GPU.
    let (major, minor) = run.compute_capability();
    run.check_value("binary_version", 10 * major..=10 * major + minor, answer.binary_version)
}

pub fn shared_memory(run: &Run, runtime: &Runtime) -> Outcome {
    const WORDS: usize = 1024;
    const BYTES: usize = 4 * WORDS;
    let most = run.device_attribute(run.device(), Attribute::MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
    // A little under the most, so that no fixed answer is right.
    let wanted = most - 1024 - (run.key() % 64 * 16) as i32;
    runtime.set_function_attribute(BUMP_KERNEL, FunctionAttribute::MAX_DYNAMIC_SHARED_SIZE_BYTES, wanted)?;

    let (old, key) = (run.fresh(WORDS), run.key());
    let mut want = data::to_bytes(&old);
    mix_bytes(&mut want, key);
    let host = HostMemory::pageable(WORDS);
    host.write(&old);
    let device = run.mem_alloc(BYTES)?;
    runtime.copy_typed(Address::Device(device), Address::Host(&host, 0), BYTES, None)?;
    let shape = Shape { shared_bytes: wanted as u32, ..Shape::covering(BYTES) };
    runtime.launch(
        BUMP_KERNEL,
        shape,
        Stream::DEFAULT,
        (Ptr::new(device), BYTES as u32, BYTES as u32, key),
    )?;
    run.context_synchronize()?;
    runtime.copy_typed(Address::Host(&host, 0), Address::Device(device), BYTES, None)?;
    run.check_replaced("output", &old, &data::from_bytes(&want), &host.read(), Stage::Unknown)?;
    run.mem_free(device)?;

    run.check_value(
        "dynamic_shared_bytes",
        wanted,
        runtime.function_attributes(BUMP_KERNEL)?.dynamic_shared_bytes,
    )
}
