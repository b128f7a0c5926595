//! Contexts, and the calls that involve two.

use crate::code::{UNANSWERED, or_if_missing, output};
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

    /// Creates a context and makes it current.
    #[doc(alias = "cuCtxCreate")]
    pub fn context_create(&self, device: Device) -> Result<Context> {
        // SAFETY: the driver writes one handle.
        output(null_mut(), |context| unsafe {
            self.older_or_newer(
                || self.cuCtxCreate_v2(context, 0, device.handle),
                || self.cuCtxCreate_v4(context, null_mut(), 0, device.handle),
            )
        })
        .map(|handle| Context { handle })
    }

    /// Waits for all work in the current context.
    #[doc(alias = "cuCtxSynchronize")]
    pub fn context_synchronize(&self) -> Result<()> {
        // SAFETY: a null context stands for the current one.
        unsafe { self.older_or_newer(|| self.cuCtxSynchronize(), || self.cuCtxSynchronize_v2(null_mut())) }
    }

    /// Leaves this thread with no context.
    #[doc(alias = "cuCtxSetCurrent")]
    pub fn context_clear_current(&self) -> Result<()> {
        self.context_set_current(&Context::NONE)
    }

    /// The device of the current context.
    #[doc(alias = "cuCtxGetDevice")]
    pub fn context_device(&self) -> Result<Device> {
        // SAFETY: the driver writes one integer, and a null context stands for the current one.
        output(UNANSWERED as i32, |device| unsafe {
            self.older_or_newer(|| self.cuCtxGetDevice(device), || self.cuCtxGetDevice_v2(device, null_mut()))
        })
        .map(|handle| Device { handle })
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
        // SAFETY: the handles are live, and the driver checks device addresses.
        unsafe {
            match stream {
                None => self.cuMemcpyPeer(to, to_context.handle, from, from_context.handle, bytes),
                Some(stream) => self.cuMemcpyPeerAsync(
                    to,
                    to_context.handle,
                    from,
                    from_context.handle,
                    bytes,
                    stream.handle,
                ),
            }
        }
    }
}
