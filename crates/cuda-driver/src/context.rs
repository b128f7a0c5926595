//! Contexts, and the calls that involve two.

use crate::code::or_if_missing;
use crate::{Context, Device, Driver, Result, Stream};
use std::ptr::null_mut;

impl Context {
    /// What is current in a thread that has no context.
    pub const NONE: Context = Context { handle: null_mut() };

    /// A second handle, for a context that is never destroyed through either.
    pub fn same(&self) -> Context {
        Context { handle: self.handle }
    }

    /// The handle as a number.
    pub fn address(&self) -> u64 {
        self.handle as u64
    }
}

impl Driver {
    /// Undoes one retain. The last release destroys the context.
    #[doc(alias = "cuDevicePrimaryCtxRelease")]
    pub fn primary_context_release(&self, device: Device) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe {
            or_if_missing(self.cuDevicePrimaryCtxRelease_v2(device.handle), || {
                self.cuDevicePrimaryCtxRelease(device.handle)
            })
        }
    }

    /// Leaves this thread with no context.
    #[doc(alias = "cuCtxSetCurrent")]
    pub fn context_clear_current(&self) -> Result<()> {
        self.context_set_current(&Context::NONE)
    }

    /// Copies from an address in one context to one in another; async if there is a stream.
    #[doc(alias = "cuMemcpyPeer", alias = "cuMemcpyPeerAsync")]
    pub fn copy_peer(
        &self,
        (to, to_context): (u64, &Context),
        (from, from_context): (u64, &Context),
        bytes: usize,
        stream: Option<&Stream>,
    ) -> Result<()> {
        let (to_context, from_context) = (to_context.handle, from_context.handle);
        // SAFETY: the handles are live, and the driver checks device addresses.
        unsafe {
            match stream {
                None => self.cuMemcpyPeer(to, to_context, from, from_context, bytes),
                Some(stream) => {
                    self.cuMemcpyPeerAsync(to, to_context, from, from_context, bytes, stream.handle)
                }
            }
        }
    }
}
