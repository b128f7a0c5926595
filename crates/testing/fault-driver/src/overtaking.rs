//! `overtake`: a call's work goes into a stream of its own, and so waits for nothing.

use crate::circumstances::{current, past};
use crate::fault::{Effect, FAULT, Kind, fires};
use crate::real;
use cuda_driver::Values;
use cuda_driver::abi::*;
use cuda_driver::description::Call;
use std::mem::ManuallyDrop;
use std::sync::LazyLock;

/// The stream for this call, if the fault strikes it. It is destroyed when this is dropped.
pub struct Lane(CUstream);

impl Lane {
    pub fn for_call(call: &str) -> Option<Lane> {
        let is_struck = FAULT.names(call) && !past().is_capturing && fires(Kind::Overtake, Effect::Maybe);
        is_struck.then(Lane::new)
    }

    pub fn new() -> Lane {
        let mut stream = std::ptr::null_mut();
        real::cuStreamCreate(&mut stream, real::NON_BLOCKING);
        Lane(stream)
    }

    pub fn stream(&self) -> CUstream {
        self.0
    }

    /// Makes a blocking call by its async twin, and waits for that alone.
    pub fn make_blocking_call(&self, call: &Call, arguments: Values) -> Option<Code> {
        let (to, bytes) = (current().target?, current().size? as usize);
        let from = current().source.unwrap_or(0);
        match call.symbol {
            "cuMemcpyHtoD_v2" => real::cuMemcpyHtoDAsync_v2(to, from as _, bytes, self.0),
            "cuMemcpyDtoH_v2" => real::cuMemcpyDtoHAsync_v2(to as _, from, bytes, self.0),
            "cuMemcpyDtoD_v2" => real::cuMemcpyDtoDAsync_v2(to, from, bytes, self.0),
            "cuMemsetD8_v2" => {
                real::cuMemsetD8Async(to, arguments.number(&call.arguments[1], 0)? as u8, bytes, self.0)
            }
            _ => return None,
        };
        Some(real::cuStreamSynchronize(self.0))
    }
}

/// The stream that the current call gets in place of its own, if a fault strikes.
pub fn stream_in_place(lane: &Option<Lane>) -> Option<CUstream> {
    lane.as_ref().map(Lane::stream).or_else(|| in_place_of_per_thread(current().stream?))
}

/// `unblock-per-thread`: one non-blocking stream of the first context stands in for every thread's own.
fn in_place_of_per_thread(stream: u64) -> Option<CUstream> {
    const PER_THREAD: u64 = 2;
    static STAND_IN: LazyLock<usize> = LazyLock::new(|| ManuallyDrop::new(Lane::new()).stream() as usize);
    (stream == PER_THREAD && fires(Kind::UnblockPerThread, Effect::Maybe)).then(|| *STAND_IN as CUstream)
}

impl Drop for Lane {
    fn drop(&mut self) {
        real::cuStreamDestroy_v2(self.0);
    }
}
