//! Reserved addresses, and the memory files that are mapped into them.

use crate::api::{Handle, Out, Result, ensure, give};
use crate::memory::{fresh_file, map, release};
use crate::region::{Kind, unmap};
use crate::settings::supported;
use crate::state::{State, in_context};
use cuda_driver::{Attribute, Code};
use std::fs::File;
use std::os::fd::{IntoRawFd, RawFd};

const GRANULARITY: usize = 2 << 20;
/// As with NVIDIA's driver.
const LOWEST_RESERVATION: u64 = 0x3_0200_0000;
const RECOMMENDED: u32 = 1;
const FILE_DESCRIPTOR: u32 = 1;

fn keep(handle: Out<Handle>, file: File) -> Result {
    let mut state = in_context()?;
    let created = state.new_handle();
    state.physical.insert(created, (file, 1));
    give(handle, created)
}

fn physical(state: &mut State, handle: Handle) -> Result<&mut (File, u32)> {
    state.physical.get_mut(&handle).ok_or(Code::INVALID_VALUE)
}

export! {
    fn cuMemGetAllocationGranularity(bytes: Out<usize>, _kind: usize, which: u32) {
        ensure(which <= RECOMMENDED, Code::INVALID_VALUE)?;
        give(bytes, GRANULARITY)
    }
    fn cuMemAddressReserve(address: Out<u64>, bytes: usize, _alignment: usize, at: u64, _flags: u64) {
        supported(Attribute::VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)?;
        ensure(bytes.is_multiple_of(GRANULARITY), Code::INVALID_VALUE)?;
        let start = map(if at == 0 { LOWEST_RESERVATION } else { at }, bytes, None)?;
        in_context()?.reservations.insert(start, bytes);
        give(address, start)
    }
    fn cuMemAddressFree(address: u64, bytes: usize) {
        let mut state = in_context()?;
        ensure(!state.regions.contains_key(&address) && state.reservations.remove(&address) == Some(bytes), Code::INVALID_VALUE)?;
        unmap(address, bytes);
        Ok(())
    }
    fn cuMemCreate(handle: Out<Handle>, bytes: usize, _kind: usize, _flags: u64) {
        ensure(bytes.is_multiple_of(GRANULARITY), Code::INVALID_VALUE)?;
        let file = fresh_file(bytes, in_context()?.free_bytes())?;
        keep(handle, file)
    }
    fn cuMemRelease(handle: Handle) {
        let mut state = in_context()?;
        physical(&mut state, handle)?.1 -= 1;
        state.physical.retain(|_, (_, count)| *count > 0);
        Ok(())
    }
    fn cuMemRetainAllocationHandle(handle: Out<Handle>, address: u64) {
        let mut state = in_context()?;
        let source = state.region_at(address)?.source;
        physical(&mut state, source)?.1 += 1;
        give(handle, source)
    }
    fn cuMemExportToShareableHandle(descriptor: Out<RawFd>, handle: Handle, kind: u32, _flags: u64) {
        ensure(kind == FILE_DESCRIPTOR, Code::INVALID_VALUE)?;
        let copy = physical(&mut *in_context()?, handle)?.0.try_clone().or(Err(Code::OUT_OF_MEMORY))?;
        give(descriptor, copy.into_raw_fd())
    }
    fn cuMemImportFromShareableHandle(handle: Out<Handle>, descriptor: usize, kind: u32) {
        ensure(kind == FILE_DESCRIPTOR, Code::INVALID_VALUE)?;
        let file = File::options().read(true).write(true).open(format!("/proc/self/fd/{descriptor}"));
        keep(handle, file.or(Err(Code::INVALID_VALUE))?)
    }
    fn cuMemMap(address: u64, bytes: usize, _offset: usize, handle: Handle, _flags: u64) {
        let mut state = in_context()?;
        let is_reserved = state.reservations.iter().any(|(&start, &size)| start <= address && address + bytes as u64 <= start + size as u64);
        ensure(is_reserved && !state.regions.contains_key(&address), Code::INVALID_VALUE)?;
        map(address, bytes, Some(&physical(&mut state, handle)?.0))?;
        state.add_region(address, bytes, Kind::Mapped { accessible: false }, None);
        state.region_at(address)?.source = handle;
        Ok(())
    }
    fn cuMemSetAccess(address: u64, _bytes: usize, _access: usize, _count: usize) {
        let mut state = in_context()?;
        let region = state.regions.get_mut(&address).filter(|region| matches!(region.kind, Kind::Mapped { .. }));
        region.ok_or(Code::INVALID_VALUE)?.kind = Kind::Mapped { accessible: true };
        Ok(())
    }
    fn cuMemUnmap(address: u64, bytes: usize) {
        let kind = in_context()?.region_at(address)?.kind;
        ensure(matches!(kind, Kind::Mapped { .. }), Code::INVALID_VALUE)?;
        release(address, kind)?;
        map(address, bytes, None).map(drop)
    }
}
