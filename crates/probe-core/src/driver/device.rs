//! Starting the driver, and asking about its devices.

use super::abi::CUdevice;
use super::code::{UNANSWERED, output};
use super::{Attribute, Driver, Result};

/// A GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device(pub(super) CUdevice);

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

    /// Whether kernels on `device` can be given access to the memory of `peer`.
    #[doc(alias = "cuDeviceCanAccessPeer")]
    pub fn can_access_peer(&self, device: Device, peer: Device) -> Result<bool> {
        // SAFETY: the driver writes one integer.
        let answer =
            output(UNANSWERED as i32, |can| unsafe { self.cuDeviceCanAccessPeer(can, device.0, peer.0) })?;
        Ok(answer != 0)
    }
}
