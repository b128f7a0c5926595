//! Asking about a device.

use crate::code::output;
use crate::vendor::text_in;
use crate::{Attribute, Device, Driver, Result, description};

impl Attribute {
    /// The name of its constant, without the prefix.
    pub fn name(self) -> &'static str {
        description::CUdevice_attribute.of(self.0.into()).unwrap_or("this attribute")
    }

    /// The attribute with that [name](Attribute::name).
    pub fn named(name: &str) -> Option<Attribute> {
        description::CUdevice_attribute.value(name).map(|number| Attribute(number as i32))
    }
}

impl Device {
    /// The handle as a number.
    pub fn number(self) -> i32 {
        self.handle
    }
}

impl Driver {
    /// As in `NVIDIA H100 80GB HBM3`.
    #[doc(alias = "cuDeviceGetName")]
    pub fn device_name(&self, device: Device) -> Result<String> {
        // SAFETY: the driver writes at most the 256 bytes that it is given.
        let name =
            output([0u8; 256], |name| unsafe { self.cuDeviceGetName(name.cast(), 256, device.handle) })?;
        Ok(text_in(&name))
    }

    /// Of a MIG slice, the newer form gives the slice's own UUID, and the older that of its GPU.
    #[doc(alias = "cuDeviceGetUuid")]
    pub fn device_uuid(&self, device: Device) -> Result<[u8; 16]> {
        // SAFETY: the driver writes one UUID, which is 16 plain bytes.
        output([0; 16], |uuid| unsafe {
            self.older_or_newer(
                || self.cuDeviceGetUuid(uuid.cast(), device.handle),
                || self.cuDeviceGetUuid_v2(uuid.cast(), device.handle),
            )
        })
    }
}
