//! What a driver for an older version of CUDA does not have.

use crate::settings::SETTINGS;
use cuda_driver::Attribute;
use cuda_driver::description::CALLS;

#[path = "../../fault-driver/src/symbols.rs"]
mod symbols;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = hide_newer_calls;

extern "C" fn hide_newer_calls() {
    for call in CALLS.iter().filter(|call| call.version > SETTINGS.api) {
        // Most are not there anyway.
        symbols::hide(&[call.symbol]);
    }
}

pub fn knows(attribute: Attribute) -> bool {
    let first_version = match attribute {
        Attribute::MEMORY_POOLS_SUPPORTED => 11020,
        Attribute::CAN_USE_64_BIT_STREAM_MEM_OPS => 11070,
        Attribute::CLUSTER_LAUNCH => 11080,
        Attribute::IPC_EVENT_SUPPORTED | Attribute::TENSOR_MAP_ACCESS_SUPPORTED => 12000,
        Attribute::HOST_NUMA_ID => 12020,
        Attribute::HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED => 12090,
        _ => 0,
    };
    SETTINGS.api >= first_version
}
