//! Devices and contexts.

use super::abi::{CUcontext, CUdevice};
use super::code::{or_if_missing, output};
use super::{Attribute, Code, Driver, Result};
use crate::contract::set_up::may_be_the_compute_mode;
use std::ptr::null_mut;

/// A GPU.
#[derive(Clone, Copy, Debug)]
pub struct Device(pub(super) CUdevice);

/// A context. Dropping it does not destroy it.
#[derive(Debug)]
pub struct Context(CUcontext);

// SAFETY: a context may be current in several threads at once.
unsafe impl Send for Context {}

impl Context {
    /// A second handle, for a context that is never destroyed through either.
    pub(crate) fn same(&self) -> Context {
        Context(self.0)
    }
}

impl Driver {
    /// Starts the driver. Nearly every other call needs this first.
    #[doc(alias = "cuInit")]
    pub fn init(&self) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe { self.cuInit(0) }
    }

    /// The CUDA version that the library implements, as 1000 * major + 10 * minor.
    #[doc(alias = "cuDriverGetVersion")]
    pub fn api_version(&self) -> Result<i32> {
        // SAFETY: the driver writes one integer.
        output(0, |version| unsafe { self.cuDriverGetVersion(version) })
    }

    /// How many GPUs this process can see.
    #[doc(alias = "cuDeviceGetCount")]
    pub fn device_count(&self) -> Result<i32> {
        // SAFETY: the driver writes one integer.
        output(0, |count| unsafe { self.cuDeviceGetCount(count) })
    }

    /// The GPU with this number.
    #[doc(alias = "cuDeviceGet")]
    pub fn device_get(&self, ordinal: i32) -> Result<Device> {
        // SAFETY: the driver writes one integer.
        output(0, |device| unsafe { self.cuDeviceGet(device, ordinal) }).map(Device)
    }

    /// As in `NVIDIA H100 80GB HBM3`.
    #[doc(alias = "cuDeviceGetName")]
    pub fn device_name(&self, device: Device) -> Result<String> {
        // SAFETY: the driver writes at most the 256 bytes that it is given.
        let name = output([0u8; 256], |name| unsafe { self.cuDeviceGetName(name.cast(), 256, device.0) })?;
        let end = name.iter().position(|&byte| byte == 0).unwrap_or(name.len());
        Ok(String::from_utf8_lossy(&name[..end]).into_owned())
    }

    /// The value of one attribute.
    #[doc(alias = "cuDeviceGetAttribute")]
    pub fn device_attribute(&self, device: Device, attribute: Attribute) -> Result<i32> {
        // SAFETY: the driver writes one integer.
        output(0, |value| unsafe { self.cuDeviceGetAttribute(value, attribute, device.0) })
    }

    /// The size of its memory, in bytes.
    #[doc(alias = "cuDeviceTotalMem")]
    pub fn device_total_memory(&self, device: Device) -> Result<usize> {
        // SAFETY: the driver writes one size.
        output(0, |bytes| unsafe { self.cuDeviceTotalMem_v2(bytes, device.0) })
    }

    /// The context that the CUDA runtime would use. It is not made current.
    #[doc(alias = "cuDevicePrimaryCtxRetain")]
    pub fn primary_context_retain(&self, device: Device) -> Result<Context> {
        // SAFETY: the driver writes one handle.
        output(null_mut(), |context| unsafe { self.cuDevicePrimaryCtxRetain(context, device.0) }).map(Context)
    }

    /// Whether the compute mode accounts for a first context that failed with `code`. It asks for the
    /// mode only if that could be so.
    pub fn compute_mode_explains(&self, device: Device, code: Code) -> bool {
        // Exclusive to a thread, prohibited, and exclusive to a process.
        may_be_the_compute_mode(code.0)
            && matches!(self.device_attribute(device, Attribute::COMPUTE_MODE), Ok(1..=3))
    }

    /// Undoes one retain. The last release destroys the context.
    #[doc(alias = "cuDevicePrimaryCtxRelease")]
    pub fn primary_context_release(&self, device: Device) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe {
            or_if_missing(self.cuDevicePrimaryCtxRelease_v2(device.0), || {
                self.cuDevicePrimaryCtxRelease(device.0)
            })
        }
    }

    /// Creates a context and makes it current.
    #[doc(alias = "cuCtxCreate")]
    pub fn context_create(&self, device: Device) -> Result<Context> {
        // SAFETY: the driver writes one handle.
        output(null_mut(), |context| unsafe { self.cuCtxCreate_v2(context, 0, device.0) }).map(Context)
    }

    /// Destroys a context that was created, with all that it holds.
    #[doc(alias = "cuCtxDestroy")]
    pub fn context_destroy(&self, context: Context) -> Result<()> {
        // SAFETY: the handle came from the driver and is given up here.
        unsafe { self.cuCtxDestroy_v2(context.0) }
    }

    /// Binds this thread to a context.
    #[doc(alias = "cuCtxSetCurrent")]
    pub fn context_set_current(&self, context: &Context) -> Result<()> {
        // SAFETY: the handle came from the driver and has not been destroyed.
        unsafe { self.cuCtxSetCurrent(context.0) }
    }

    /// Waits for all work in the current context.
    #[doc(alias = "cuCtxSynchronize")]
    pub fn context_synchronize(&self) -> Result<()> {
        // SAFETY: a null context stands for the current one.
        unsafe { or_if_missing(self.cuCtxSynchronize(), || self.cuCtxSynchronize_v2(null_mut())) }
    }
}
