//! What the runtime says of an address. PyTorch's `is_pinned` rests on it.

use probe_core::driver::vendor::{PointerAttributes, Runtime};
use probe_core::{HostMemory, Outcome, Run};

const WORDS: usize = 4096;
/// Programs ask about the middle of an allocation too.
const OFFSET: u64 = 5000;

pub fn attributes(run: &Run, runtime: &Runtime) -> Outcome {
    let device = run.mem_alloc(4 * WORDS)?;
    let answer = runtime.pointer_attributes(device + OFFSET)?;
    run.check_value("kind_of_device_memory", PointerAttributes::DEVICE, answer.kind)?;
    run.check_value("device_of_device_memory", run.flags().device, answer.device)?;
    run.check_value("device_address", device + OFFSET, answer.device_address)?;
    run.check_value("host_address_of_device_memory", 0, answer.host_address)?;
    run.mem_free(device)?;

    let pinned = run.pinned_alloc::<u32>(WORDS)?;
    let answer = runtime.pointer_attributes(pinned.address() + OFFSET)?;
    // In confidential mode, pinned memory is managed memory.
    if answer.kind != PointerAttributes::MANAGED {
        run.check_value("kind_of_pinned_memory", PointerAttributes::HOST, answer.kind)?;
    }
    run.check_value("host_address", pinned.address() + OFFSET, answer.host_address)?;
    run.pinned_free(pinned)?;

    let pageable = HostMemory::<u32>::pageable(WORDS);
    let answer = runtime.pointer_attributes(pageable.address() + OFFSET)?;
    run.check_value("kind_of_pageable_memory", PointerAttributes::UNREGISTERED, answer.kind)
}
