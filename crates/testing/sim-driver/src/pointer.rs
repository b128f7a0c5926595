//! What the driver says about an address.

use crate::api::{Out, Result, give, list_at};
use crate::region::Kind;
use crate::settings::SETTINGS;
use crate::state::in_context;
use probe_core::driver::Code;
use probe_core::driver::PointerAttribute::{self, *};

const ATTRIBUTES: [PointerAttribute; 9] = [
    Context,
    MemoryType,
    DevicePointer,
    HostPointer,
    BufferId,
    IsManaged,
    DeviceOrdinal,
    RangeStart,
    RangeSize,
];

fn attribute_of(address: u64, attribute: PointerAttribute) -> Result<u64> {
    let mut state = in_context()?;
    let region = state.region_at(address)?;
    let context = region.context;
    let is_on_host = matches!(region.kind, Kind::Pinned | Kind::Registered);
    Ok(match attribute {
        Context => context as u64,
        MemoryType => {
            if is_on_host {
                1
            } else {
                2
            }
        }
        DevicePointer => address,
        HostPointer if is_on_host || region.is_managed => address,
        BufferId => region.id as u64,
        IsManaged => (region.is_managed || (is_on_host && SETTINGS.pins_as_managed)).into(),
        DeviceOrdinal => state.contexts[&context] as u64,
        RangeStart => region.start,
        RangeSize => region.bytes as u64,
        _ => return Err(Code::INVALID_VALUE),
    })
}

fn numbered(number: i32) -> Result<PointerAttribute> {
    ATTRIBUTES.into_iter().find(|&attribute| attribute as i32 == number).ok_or(Code::INVALID_VALUE)
}

fn write(to: *mut u8, attribute: PointerAttribute, value: u64) {
    let bytes = if matches!(attribute, MemoryType | IsManaged | DeviceOrdinal) { 4 } else { 8 };
    // SAFETY: the API demands room for the attribute.
    unsafe { to.copy_from(value.to_le_bytes().as_ptr(), bytes) };
}

export! {
    fn cuPointerGetAttribute(value: *mut u8, number: i32, address: u64) {
        let attribute = numbered(number)?;
        write(value, attribute, attribute_of(address, attribute)?);
        Ok(())
    }
    fn cuPointerGetAttributes(count: u32, numbers: *const i32, values: *const *mut u8, address: u64) {
        for (&number, &value) in list_at(numbers, count as usize).iter().zip(list_at(values, count as usize)) {
            let attribute = numbered(number)?;
            write(value, attribute, attribute_of(address, attribute).unwrap_or(0));
        }
        Ok(())
    }
    fn cuMemGetAddressRange_v2(start: Out<u64>, bytes: Out<usize>, address: u64) {
        give(start, attribute_of(address, RangeStart)?)?;
        give(bytes, attribute_of(address, RangeSize)? as usize)
    }
}
