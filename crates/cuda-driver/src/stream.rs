//! Streams, events and host callbacks.

use crate::abi::PER_THREAD_STREAM;
use crate::{Driver, Event, Result, Stream};
use cudarc::driver::sys::CUstreamWaitValue_flags::CU_STREAM_WAIT_VALUE_EQ;
use std::ffi::c_void;
use std::ptr::null_mut;

impl Stream {
    /// The legacy default stream, which waits for every blocking stream and is waited for by each.
    pub const DEFAULT: &Stream = &Stream { handle: null_mut() };
    /// The calling thread's own default stream, `CU_STREAM_PER_THREAD`. It is a blocking stream.
    pub const PER_THREAD: &Stream =
        &Stream { handle: std::ptr::without_provenance_mut(PER_THREAD_STREAM as usize) };
}

impl Event {
    /// No event at all, which the driver must refuse.
    pub const NULL: &Event = &Event { handle: null_mut() };
}

impl Driver {
    /// Queues a write of the low `width` bytes of `value`, which are 4 or 8.
    #[doc(alias = "cuStreamWriteValue32", alias = "cuStreamWriteValue64")]
    pub fn stream_write_value(&self, stream: &Stream, address: u64, width: usize, value: u64) -> Result<()> {
        // SAFETY: the stream is live, and the driver checks device addresses.
        unsafe {
            match width {
                4 => self.cuStreamWriteValue32_v2(stream.handle, address, value as u32, 0),
                8 => self.cuStreamWriteValue64_v2(stream.handle, address, value, 0),
                _ => panic!("no stream writes values of {width} bytes"),
            }
        }
    }

    /// Makes later work in the stream wait until the `width` bytes at `address` equal `value`.
    #[doc(alias = "cuStreamWaitValue32", alias = "cuStreamWaitValue64")]
    pub fn stream_wait_value(&self, stream: &Stream, address: u64, width: usize, value: u64) -> Result<()> {
        const EQUAL: u32 = CU_STREAM_WAIT_VALUE_EQ as u32;
        // SAFETY: the stream is live, and the driver checks device addresses.
        unsafe {
            match width {
                4 => self.cuStreamWaitValue32_v2(stream.handle, address, value as u32, EQUAL),
                8 => self.cuStreamWaitValue64_v2(stream.handle, address, value, EQUAL),
                _ => panic!("no stream waits for values of {width} bytes"),
            }
        }
    }

    /// Queues a host function, which must make no driver call.
    #[doc(alias = "cuLaunchHostFunc")]
    pub fn launch_host_function<F: Fn() + Send + Sync + 'static>(
        &self,
        stream: &Stream,
        function: F,
    ) -> Result<()> {
        unsafe extern "C" fn call<F: Fn()>(function: *mut c_void) {
            // SAFETY: this is the `F` that was leaked below.
            unsafe { (*function.cast::<F>())() }
        }
        // SAFETY: the closure is leaked, so a faulty driver may call it late or twice without harm.
        unsafe {
            self.cuLaunchHostFunc(stream.handle, Some(call::<F>), Box::into_raw(Box::new(function)).cast())
        }
    }
}
