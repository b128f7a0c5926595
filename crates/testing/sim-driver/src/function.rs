//! A function's attributes. A library's kernel is its own function here.

use crate::api::{Handle, Out, Result, ensure, give, give_if_wanted};
use crate::device::known;
use crate::module::kernel;
use crate::settings::{MOST_SHARED_BYTES, SETTINGS};
use crate::state::{State, in_context};
use cuda_driver::{Code, FunctionAttribute, description};

fn attribute_of(state: &State, function: Handle, attribute: FunctionAttribute) -> Result<i32> {
    let kernel = kernel(state, function)?;
    let at_first = match attribute {
        FunctionAttribute::MAX_THREADS_PER_BLOCK => 1024,
        FunctionAttribute::SHARED_SIZE_BYTES => kernel.static_shared_bytes,
        FunctionAttribute::MAX_DYNAMIC_SHARED_SIZE_BYTES => 48 << 10,
        FunctionAttribute::NUM_REGS => 32,
        FunctionAttribute::BINARY_VERSION => 10 * SETTINGS.capability.0,
        FunctionAttribute(number) if description::CUfunction_attribute.of(number.into()).is_some() => 0,
        _ => return Err(Code::INVALID_VALUE),
    };
    Ok(state.function_attributes.get(&(function, attribute.0)).copied().unwrap_or(at_first))
}

pub fn shared_limit(state: &State, function: Handle) -> Result<i32> {
    attribute_of(state, function, FunctionAttribute::MAX_DYNAMIC_SHARED_SIZE_BYTES)
}

fn set_attribute(function: Handle, attribute: FunctionAttribute, value: i32) -> Result {
    let mut state = in_context()?;
    kernel(&state, function)?;
    let most = match attribute {
        FunctionAttribute::MAX_DYNAMIC_SHARED_SIZE_BYTES => MOST_SHARED_BYTES,
        FunctionAttribute::PREFERRED_SHARED_MEMORY_CARVEOUT => 100,
        _ => return Err(Code::INVALID_VALUE),
    };
    ensure(value <= most, Code::INVALID_VALUE)?;
    state.function_attributes.insert((function, attribute.0), value);
    Ok(())
}

fn describe_parameter(function: Handle, index: usize, offset: Out<usize>, bytes: Out<usize>) -> Result {
    let kernel = kernel(&*in_context()?, function)?;
    give_if_wanted(bytes, kernel.parameters.get(index).ok_or(Code::INVALID_VALUE)?.bytes);
    give_if_wanted(offset, kernel.offsets()[index]);
    Ok(())
}

export! {
    fn cuFuncGetAttribute(value: Out<i32>, attribute: FunctionAttribute, function: Handle) {
        give(value, attribute_of(&*in_context()?, function, attribute)?)
    }
    fn cuKernelGetAttribute(value: Out<i32>, attribute: FunctionAttribute, function: Handle, device: i32) {
        known(device)?;
        give(value, attribute_of(&*in_context()?, function, attribute)?)
    }
    fn cuFuncSetAttribute(function: Handle, attribute: FunctionAttribute, value: i32) { set_attribute(function, attribute, value) }
    fn cuKernelSetAttribute(attribute: FunctionAttribute, value: i32, function: Handle, device: i32) {
        known(device)?;
        set_attribute(function, attribute, value)
    }
    fn cuFuncSetCacheConfig(function: Handle, preference: i32) {
        kernel(&*in_context()?, function)?;
        ensure(description::CUfunc_cache.of(preference.into()).is_some(), Code::INVALID_VALUE)
    }
    // The fault driver and the recorder ask too, since they know no kernel.
    fn cuFuncGetParamInfo(function: Handle, index: usize, offset: Out<usize>, bytes: Out<usize>) {
        describe_parameter(function, index, offset, bytes)
    }
    fn cuKernelGetParamInfo(function: Handle, index: usize, offset: Out<usize>, bytes: Out<usize>) {
        describe_parameter(function, index, offset, bytes)
    }
}
