//! Initialisation, and what the device says about itself.

use crate::api::{Out, Result, ensure, give, give_text};
use crate::settings::{MOST_SHARED_BYTES, SETTINGS, TOTAL_MEMORY, supported};
use crate::state::{initialised, lock};
use crate::versions;
use cuda_driver::{Attribute, Code, description};
use std::ffi::{CStr, c_char};

const FIRST_BUS: i32 = 0x1a;

pub fn known(device: i32) -> Result {
    drop(initialised()?);
    ensure((0..SETTINGS.devices).contains(&device), Code::INVALID_DEVICE)
}

fn describe_uuid(uuid: Out<[u8; 16]>, device: i32) -> Result {
    known(device)?;
    give(uuid, [0x51 + device as u8; 16])
}

export! {
    fn cuInit(flags: u32) {
        ensure(flags == 0, Code::INVALID_VALUE)?;
        ensure(SETTINGS.devices > 0, Code::NO_DEVICE)?;
        lock().initialised = true;
        Ok(())
    }
    fn cuDriverGetVersion(version: Out<i32>) { give(version, SETTINGS.api) }
    fn cuGetErrorString(code: Code, text: Out<*const c_char>) {
        let known = match code {
            Code::INVALID_VALUE => Some(c"invalid argument"),
            Code::OUT_OF_MEMORY => Some(c"out of memory"),
            Code::NO_DEVICE => Some(c"no CUDA-capable device is detected"),
            Code::INVALID_DEVICE => Some(c"invalid device ordinal"),
            Code::INVALID_CONTEXT => Some(c"invalid device context"),
            Code::INVALID_HANDLE => Some(c"invalid resource handle"),
            Code::ILLEGAL_ADDRESS => Some(c"an illegal memory access was encountered"),
            Code::NOT_SUPPORTED => Some(c"operation not supported"),
            _ => None,
        };
        give(text, known.map_or(std::ptr::null(), CStr::as_ptr))?;
        ensure(known.is_some(), Code::INVALID_VALUE)
    }

    fn cuDeviceGetCount(count: Out<i32>) { initialised().and_then(|_| give(count, SETTINGS.devices)) }
    fn cuDeviceGet(device: Out<i32>, ordinal: i32) { known(ordinal).and_then(|()| give(device, ordinal)) }
    fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: i32) { known(device).and_then(|()| give(bytes, TOTAL_MEMORY)) }
    fn cuDeviceGetName(name: *mut u8, capacity: i32, device: i32) {
        known(device)?;
        give_text(name, capacity, "Simulated GPU (simulated on a CPU)")
    }
    fn cuDeviceGetPCIBusId(bus_id: *mut u8, capacity: i32, device: i32) {
        known(device)?;
        give_text(bus_id, capacity, &format!("0000:{:02X}:00.0", FIRST_BUS + device))
    }
    fn cuDeviceGetUuid(uuid: Out<[u8; 16]>, device: i32) { describe_uuid(uuid, device) }
    fn cuDeviceGetUuid_v2(uuid: Out<[u8; 16]>, device: i32) { describe_uuid(uuid, device) }
    fn cuDeviceGetAttribute(value: Out<i32>, attribute: Attribute, device: i32) {
        known(device)?;
        ensure(versions::knows(attribute), Code::INVALID_VALUE)?;
        give(value, match attribute {
            Attribute::KERNEL_EXEC_TIMEOUT => SETTINGS.watchdog.into(),
            Attribute::INTEGRATED => SETTINGS.integrated.into(),
            Attribute::HOST_NUMA_ID => SETTINGS.numa_node,
            Attribute::COMPUTE_CAPABILITY_MAJOR => SETTINGS.capability.0,
            Attribute::COMPUTE_CAPABILITY_MINOR => SETTINGS.capability.1,
            Attribute::MULTIPROCESSOR_COUNT => 1,
            Attribute::PCI_DOMAIN_ID | Attribute::PCI_DEVICE_ID => 0,
            Attribute::PCI_BUS_ID => FIRST_BUS + device,
            Attribute::WARP_SIZE => 32,
            Attribute::CLUSTER_LAUNCH | Attribute::TENSOR_MAP_ACCESS_SUPPORTED => (SETTINGS.capability.0 >= 9).into(),
            Attribute::MAX_THREADS_PER_BLOCK | Attribute::MAX_THREADS_PER_MULTIPROCESSOR => 1024,
            Attribute::MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => supported(attribute).map_or(0, |()| MOST_SHARED_BYTES),
            Attribute::COMPUTE_MODE if SETTINGS.prohibited => 2,
            Attribute::COMPUTE_MODE => if SETTINGS.exclusive { 3 } else { 0 },
            Attribute::CAN_MAP_HOST_MEMORY
            | Attribute::UNIFIED_ADDRESSING
            | Attribute::MANAGED_MEMORY
            | Attribute::CONCURRENT_MANAGED_ACCESS
            | Attribute::HOST_REGISTER_SUPPORTED
            | Attribute::VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
            | Attribute::MEMORY_POOLS_SUPPORTED
            | Attribute::COOPERATIVE_LAUNCH
            | Attribute::CAN_USE_64_BIT_STREAM_MEM_OPS
            | Attribute::HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED
            | Attribute::GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED
            | Attribute::HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
            | Attribute::IPC_EVENT_SUPPORTED => supported(attribute).is_ok().into(),
            Attribute(number) if description::CUdevice_attribute.of(number.into()).is_some() => 0,
            _ => return Err(Code::INVALID_VALUE),
        })
    }
    fn cuDeviceCanAccessPeer(can: Out<i32>, device: i32, peer: i32) {
        known(device)?;
        known(peer)?;
        give(can, (device != peer).into())
    }
}
