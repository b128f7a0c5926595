//! What a driver for an older version of CUDA does not have.

use crate::settings::SETTINGS;
use cuda_driver::Attribute;
use cuda_driver::abi::{NAMES, version_of};

#[path = "../../fault-driver/src/symbols.rs"]
mod symbols;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = hide_newer_calls;

extern "C" fn hide_newer_calls() {
    for name in NAMES.iter().filter(|name| version_of(name) > Some(SETTINGS.api)) {
        // Some are not there anyway.
        symbols::hide(&[name]);
    }
}

pub fn knows(attribute: Attribute) -> bool {
    let first_version = match attribute {
        Attribute::MEMORY_POOLS_SUPPORTED => 11020,
        Attribute::CAN_USE_64_BIT_STREAM_MEM_OPS => 11070,
        Attribute::IPC_EVENT_SUPPORTED => 12000,
        Attribute::HOST_NUMA_ID => 12020,
        Attribute::HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED => 12090,
        _ => 0,
    };
    SETTINGS.api >= first_version
}
