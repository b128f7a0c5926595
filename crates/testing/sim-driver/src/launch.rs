//! Each way to launch a kernel. The device runs one block at a time.

use crate::api::{Handle, Result, ensure, list_at};
use crate::function::shared_limit;
use crate::module::kernel;
use crate::queue::{Launch, Work};
use crate::settings::SETTINGS;
use crate::state::{CURRENT, State, in_context, lock};
use crate::stream::{PER_THREAD, wait_for};
use cuda_driver::Code;
use cuda_driver::abi::sys::{CUlaunchAttributeID, CUlaunchConfig};
use object::pod;
use std::sync::Arc;

/// The address of each parameter.
pub type Parameters = *const *const u8;

fn can_reach(state: &mut State, context: Handle, address: u64) -> bool {
    let Ok(owner) = state.region_at(address).map(|region| region.context) else { return false };
    let is_on_same_device = state.contexts.get(&owner) == state.contexts.get(&context);
    state.kind_of(address, 1).is_ok() && (is_on_same_device || state.peer_access.contains(&(context, owner)))
}

/// Copies the parameters, and gives the work of running the kernel on them.
pub fn bind(state: &State, launch: Launch, parameters: Parameters) -> Result<Work> {
    let Launch { function, shape, shared_bytes } = launch;
    let kernel = kernel(state, function)?;
    let threads: u64 = shape[3..].iter().map(|&size| u64::from(size)).product();
    ensure(!shape.contains(&0) && threads <= 1024 && !parameters.is_null(), Code::INVALID_VALUE)?;
    ensure(shared_bytes <= shared_limit(state, function)? as u32, Code::INVALID_VALUE)?;
    let mut values = Vec::new();
    for (parameter, &address) in kernel.parameters.iter().zip(list_at(parameters, kernel.parameters.len())) {
        let mut aligned = vec![0u64; parameter.bytes.div_ceil(8)];
        pod::bytes_of_slice_mut(&mut aligned)[..parameter.bytes]
            .copy_from_slice(list_at(address, parameter.bytes));
        values.push(aligned);
    }
    let context = CURRENT.get();
    Ok(Arc::new(move || {
        let mut state = lock();
        if kernel
            .parameters
            .iter()
            .zip(&values)
            .any(|(parameter, value)| parameter.is_pointer && !can_reach(&mut state, context, value[0]))
        {
            state.sticky = Some(Code::ILLEGAL_ADDRESS);
        }
        if state.sticky.is_none() {
            drop(state);
            let pointers: Vec<_> = values.iter().map(|value| value.as_ptr().cast()).collect();
            // SAFETY: the values have the kernel's own types, and its pointers lead into live regions.
            unsafe { (kernel.run)(&shape, pointers.as_ptr()) };
        }
    }))
}

fn queue(launch: Launch, stream: Handle, parameters: Parameters) -> Result {
    let mut state = in_context()?;
    let work = bind(&state, launch, parameters)?;
    let done = state.enqueue(stream, work)?;
    state.describe_captured_launch(stream, launch)?;
    drop(state);
    if SETTINGS.launches_block { wait_for(&[done]) } else { Ok(()) }
}

/// If there is an `extra`, its second element is a buffer of packed parameters.
fn queue_in_either_form(launch: Launch, stream: Handle, parameters: Parameters, extra: Parameters) -> Result {
    if extra.is_null() {
        return queue(launch, stream, parameters);
    }
    let (buffer, offsets) = (list_at(extra, 2)[1], kernel(&*in_context()?, launch.function)?.offsets());
    let addresses: Vec<_> = offsets.into_iter().map(|offset| buffer.wrapping_add(offset)).collect();
    queue(launch, stream, addresses.as_ptr())
}

fn queue_cooperative(launch: Launch, stream: Handle, parameters: Parameters) -> Result {
    ensure(launch.shape[..3] == [1; 3], Code::COOPERATIVE_LAUNCH_TOO_LARGE)?;
    queue(launch, stream, parameters)
}

/// What `cuGetProcAddress` gives for a per-thread default stream.
pub extern "C" fn launch_in_own_stream(
    function: Handle,
    gx: u32,
    gy: u32,
    gz: u32,
    bx: u32,
    by: u32,
    bz: u32,
    shared_bytes: u32,
    stream: Handle,
    parameters: Parameters,
    extra: Parameters,
) -> Code {
    let stream = if stream == 0 { PER_THREAD } else { stream };
    cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared_bytes, stream, parameters, extra)
}

export! {
    fn cuLaunchKernel(
        function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32,
        shared_bytes: u32, stream: Handle, parameters: Parameters, extra: Parameters
    ) {
        let launch = Launch { function, shape: [gx, gy, gz, bx, by, bz], shared_bytes };
        queue_in_either_form(launch, stream, parameters, extra)
    }
    fn cuLaunchCooperativeKernel(
        function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32,
        shared_bytes: u32, stream: Handle, parameters: Parameters
    ) {
        queue_cooperative(Launch { function, shape: [gx, gy, gz, bx, by, bz], shared_bytes }, stream, parameters)
    }
    fn cuLaunchKernelEx(config: Option<&CUlaunchConfig>, function: Handle, parameters: Parameters, extra: Parameters) {
        let config = config.ok_or(Code::INVALID_VALUE)?;
        let shape = [config.gridDimX, config.gridDimY, config.gridDimZ, config.blockDimX, config.blockDimY, config.blockDimZ];
        let launch = Launch { function, shape, shared_bytes: config.sharedMemBytes };
        match list_at(config.attrs, config.numAttrs as usize) {
            [] => queue_in_either_form(launch, config.hStream as Handle, parameters, extra),
            [only] if only.id == CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE => queue_cooperative(launch, config.hStream as Handle, parameters),
            _ => Err(Code::NOT_SUPPORTED),
        }
    }
}
