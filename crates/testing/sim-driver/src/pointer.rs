//! What the driver says about an address.

use crate::api::{Out, Result, give_if_wanted, give_number, list_at};
use crate::region::Kind;
use crate::settings::SETTINGS;
use crate::state::in_context;
use cuda_driver::{Code, PointerAttribute};

fn attribute_of(address: u64, attribute: PointerAttribute) -> Result<u64> {
    let mut state = in_context()?;
    let region = state.region_at(address)?;
    let context = region.context;
    let is_on_host = matches!(region.kind, Kind::Pinned | Kind::Registered);
    Ok(match attribute {
        PointerAttribute::CONTEXT => context as u64,
        PointerAttribute::MEMORY_TYPE if is_on_host => 1,
        PointerAttribute::MEMORY_TYPE => 2,
        PointerAttribute::DEVICE_POINTER => address,
        PointerAttribute::HOST_POINTER if is_on_host || region.is_managed => address,
        PointerAttribute::BUFFER_ID => region.id as u64,
        PointerAttribute::IS_MANAGED => {
            (region.is_managed || (is_on_host && SETTINGS.pins_as_managed)).into()
        }
        PointerAttribute::DEVICE_ORDINAL => state.contexts[&context] as u64,
        PointerAttribute::RANGE_START_ADDR => region.start,
        PointerAttribute::RANGE_SIZE => region.bytes as u64,
        _ => return Err(Code::INVALID_VALUE),
    })
}

fn write(to: *mut u8, attribute: PointerAttribute, value: u64) -> Result {
    let bytes = if matches!(
        attribute,
        PointerAttribute::MEMORY_TYPE | PointerAttribute::IS_MANAGED | PointerAttribute::DEVICE_ORDINAL
    ) {
        4
    } else {
        8
    };
    give_number(to, value, bytes)
}

export! {
    fn cuPointerGetAttribute(value: *mut u8, attribute: PointerAttribute, address: u64) {
        write(value, attribute, attribute_of(address, attribute)?)
    }
    fn cuPointerGetAttributes(count: u32, attributes: *const PointerAttribute, values: *const *mut u8, address: u64) {
        for (&attribute, &value) in list_at(attributes, count as usize).iter().zip(list_at(values, count as usize)) {
            write(value, attribute, attribute_of(address, attribute).unwrap_or(0))?;
        }
        Ok(())
    }
    fn cuMemGetAddressRange_v2(start: Out<u64>, bytes: Out<usize>, address: u64) {
        give_if_wanted(start, attribute_of(address, PointerAttribute::RANGE_START_ADDR)?);
        give_if_wanted(bytes, attribute_of(address, PointerAttribute::RANGE_SIZE)? as usize);
        Ok(())
    }
}
