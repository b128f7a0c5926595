//! Devices and contexts.

use super::abi::{CUcontext, CUdevice};
use super::{Driver, Result, output};
use cudarc::driver::sys::CUdevice_attribute;
use std::ptr::null_mut;

#[derive(Clone, Copy, Debug)]
pub struct Device(pub(super) CUdevice);

/// A `CUdevice_attribute`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Attribute(pub i32);

macro_rules! attributes {
    ($($name:ident = $value:expr,)*) => {
        impl Attribute {
            $(pub const $name: Attribute = Attribute($value as i32);)*

            pub fn name(self) -> &'static str {
                match self {
                    $(Attribute::$name => stringify!($name),)*
                    _ => "this attribute",
                }
            }
        }
    };
}

attributes! {
    MULTIPROCESSOR_COUNT = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
    CAN_MAP_HOST_MEMORY = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY,
    COMPUTE_MODE = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE,
    UNIFIED_ADDRESSING = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING,
    COMPUTE_CAPABILITY_MAJOR = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
    COMPUTE_CAPABILITY_MINOR = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
    MANAGED_MEMORY = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY,
    CONCURRENT_MANAGED_ACCESS = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS,
    HOST_REGISTER_SUPPORTED = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED,
    VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED,
    MEMORY_POOLS_SUPPORTED = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
    // From CUDA 12.0, so not in the bindings. The reference names it as the test for memory handles too.
    IPC_EVENT_SUPPORTED = 125,
}

#[derive(Debug)]
pub struct Context(CUcontext);

// SAFETY: a context may be current in several threads at once.
unsafe impl Send for Context {}

impl Driver {
    pub fn init(&self) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe { self.cuInit(0) }
    }

    /// The CUDA version that the library implements, as 1000 * major + 10 * minor.
    pub fn api_version(&self) -> Result<i32> {
        // SAFETY: the driver writes one integer.
        output(0, |version| unsafe { self.cuDriverGetVersion(version) })
    }

    pub fn device_count(&self) -> Result<i32> {
        // SAFETY: the driver writes one integer.
        output(0, |count| unsafe { self.cuDeviceGetCount(count) })
    }

    pub fn device_get(&self, ordinal: i32) -> Result<Device> {
        // SAFETY: the driver writes one integer.
        output(0, |device| unsafe { self.cuDeviceGet(device, ordinal) }).map(Device)
    }

    pub fn device_name(&self, device: Device) -> Result<String> {
        // SAFETY: the driver writes at most the 256 bytes that it is given.
        let name = output([0u8; 256], |name| unsafe { self.cuDeviceGetName(name.cast(), 256, device.0) })?;
        let end = name.iter().position(|&byte| byte == 0).unwrap_or(name.len());
        Ok(String::from_utf8_lossy(&name[..end]).into_owned())
    }

    pub fn device_attribute(&self, device: Device, attribute: Attribute) -> Result<i32> {
        // SAFETY: the driver writes one integer.
        output(0, |value| unsafe { self.cuDeviceGetAttribute(value, attribute, device.0) })
    }

    pub fn device_total_memory(&self, device: Device) -> Result<usize> {
        // SAFETY: the driver writes one size.
        output(0, |bytes| unsafe { self.cuDeviceTotalMem_v2(bytes, device.0) })
    }

    pub fn primary_context_retain(&self, device: Device) -> Result<Context> {
        // SAFETY: the driver writes one handle.
        output(null_mut(), |context| unsafe { self.cuDevicePrimaryCtxRetain(context, device.0) }).map(Context)
    }

    pub fn primary_context_release(&self, device: Device) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe { self.cuDevicePrimaryCtxRelease_v2(device.0) }
    }

    /// Creates a context and makes it current.
    pub fn context_create(&self, device: Device) -> Result<Context> {
        // SAFETY: the driver writes one handle.
        output(null_mut(), |context| unsafe { self.cuCtxCreate_v2(context, 0, device.0) }).map(Context)
    }

    pub fn context_destroy(&self, context: Context) -> Result<()> {
        // SAFETY: the handle came from the driver and is given up here.
        unsafe { self.cuCtxDestroy_v2(context.0) }
    }

    pub fn context_set_current(&self, context: &Context) -> Result<()> {
        // SAFETY: the handle came from the driver and has not been destroyed.
        unsafe { self.cuCtxSetCurrent(context.0) }
    }

    pub fn context_synchronize(&self) -> Result<()> {
        // SAFETY: takes no argument.
        unsafe { self.cuCtxSynchronize() }
    }
}
