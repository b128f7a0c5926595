//! The last error. PyTorch learns of a refused launch in no other way.

use call_sequence::BUMP_KERNEL;
use probe_core::driver::vendor::Runtime;
use probe_core::driver::{Ptr, Result};
use probe_core::harness::start_thread;
use probe_core::{Attribute, Code, Outcome, Run, Shape, Stream};

/// `cudaErrorInvalidConfiguration`
const INVALID_CONFIGURATION: Code = Code(9);

/// A runtime that lacks the call has not answered.
fn code_of(result: Result<()>) -> Outcome<i32> {
    match result {
        Ok(()) => Ok(0),
        Err(error) if error.missing => Err(error.into()),
        Err(error) => Ok(error.code.0),
    }
}

pub fn last_error(run: &Run, runtime: &'static Runtime) -> Outcome {
    // An earlier case may have left one.
    _ = runtime.take_last_error();
    let count = run.device_count()?;
    let refusal = runtime.set_device(runtime.device(count));
    run.check_refused(Code::INVALID_DEVICE, refusal)?;
    let code = code_of(refusal)?;
    // A call that succeeds leaves the error as it is.
    run.device_count()?;

    run.check_value("peeked_error", code, code_of(runtime.peek_at_last_error())?)?;
    let in_other_thread = start_thread(|| runtime.take_last_error()).join().expect("a panic ends the worker");
    run.check_value("other_threads_error", 0, code_of(in_other_thread)?)?;
    run.check_value("last_error", code, code_of(runtime.take_last_error())?)?;
    run.check_value("error_once_taken", 0, code_of(runtime.take_last_error())?)
}

pub fn launch_error(run: &Run, runtime: &Runtime) -> Outcome {
    let threads = 2 * run.device_attribute(run.device(), Attribute::MAX_THREADS_PER_BLOCK)? as u32;
    _ = runtime.take_last_error();
    // Code from nvcc drops the launch's own result. With no bytes to change, the kernel is harmless if it runs.
    let shape = Shape { block: [threads, 1, 1], ..Shape::ONE_THREAD };
    code_of(runtime.launch(BUMP_KERNEL, shape, Stream::DEFAULT, (Ptr::new(0), 0, 0, 0)))?;
    run.check_refused(INVALID_CONFIGURATION, runtime.take_last_error())?;
    // Such an error is not sticky.
    Ok(run.context_synchronize()?)
}
