//! What a device says about itself.

use cudarc::driver::sys::CUdevice_attribute;

/// A `CUdevice_attribute`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Attribute(pub i32);

macro_rules! attributes {
    ($($name:ident = $value:expr,)*) => {
        impl Attribute {
            $(
                #[doc = concat!("`CU_DEVICE_ATTRIBUTE_", stringify!($name), "`.")]
                pub const $name: Attribute = Attribute($value as i32);
            )*

            /// The name of its constant.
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
    KERNEL_EXEC_TIMEOUT = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT,
    INTEGRATED = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED,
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
    MAX_THREADS_PER_BLOCK = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
    MAX_THREADS_PER_MULTIPROCESSOR = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
    MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
    COOPERATIVE_LAUNCH = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH,
    HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
    PCI_DOMAIN_ID = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID,
    PCI_BUS_ID = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
    PCI_DEVICE_ID = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID,
    // From CUDA 12.0, so not in the bindings. Despite its name, the reference uses it for IPC memory handles too.
    IPC_EVENT_SUPPORTED = 125,
    // These are newer than the bindings too.
    CLUSTER_LAUNCH = 120,
    CAN_USE_64_BIT_STREAM_MEM_OPS = 122,
    HOST_NUMA_ID = 134,
    HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED = 141,
}
