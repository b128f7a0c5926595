//! Allocation. All but the largest allocations are mapped memory files, so that they can be mapped again elsewhere.

use crate::api::{Handle, Out, Result, ensure, give, give_if_wanted};
use crate::region::{Kind, Region};
use crate::settings::{SETTINGS, TOTAL_MEMORY, supported};
use crate::state::{CURRENT, State, in_context, lock};
use crate::stream::wait_for_context;
use cuda_driver::{Attribute, Code, memory_file};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;

/// This much of fresh memory is filled, so that no probe can rely on zeros. A huge block stays sparse.
const FILLED_BYTES: usize = 16 << 20;

/// From this size on, an allocation lies in huge pages, which spares the tests many page faults. It cannot be exported.
const LARGE_BYTES: usize = 8 << 20;

/// What an IPC handle holds: the process, its descriptor and the size.
#[repr(C)]
pub struct Exported([usize; 8]);

/// Maps `file`, or without one reserves addresses. For a file, `at` must be 0 or lie in a reservation; otherwise it is a hint.
pub fn map(at: u64, bytes: usize, file: Option<&File>) -> Result<u64> {
    let (access, kind, fd) = match file {
        Some(file) => (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED, file.as_raw_fd()),
        None => (libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1),
    };
    let fixed = if at != 0 && file.is_some() { libc::MAP_FIXED } else { 0 };
    // SAFETY: a fixed mapping replaces only part of a reservation of ours.
    let start = unsafe { libc::mmap(at as _, bytes, access, kind | fixed, fd, 0) };
    ensure(start != libc::MAP_FAILED, Code::OUT_OF_MEMORY).map(|()| start as u64)
}

pub fn fresh_file(bytes: usize, room: usize) -> Result<File> {
    ensure(bytes > 0, Code::INVALID_VALUE)?;
    ensure(bytes <= room, Code::OUT_OF_MEMORY)?;
    let fill = |mut file: File| {
        std::io::Write::write_all(&mut file, &vec![0xa5; bytes.min(FILLED_BYTES)])?;
        file.set_len(bytes as u64).map(|()| file)
    };
    memory_file().and_then(fill).map_err(|_| Code::OUT_OF_MEMORY)
}

fn fresh_huge_pages(bytes: usize) -> Result<u64> {
    let start = map(0, bytes, None)?;
    // SAFETY: the range has just been reserved, and is made writable before it is filled.
    unsafe {
        ensure(
            libc::mprotect(start as _, bytes, libc::PROT_READ | libc::PROT_WRITE) == 0,
            Code::OUT_OF_MEMORY,
        )?;
        libc::madvise(start as _, bytes, libc::MADV_HUGEPAGE);
        (start as *mut u8).write_bytes(0xa5, bytes.min(FILLED_BYTES));
    }
    Ok(start)
}

impl State {
    pub fn add_region(&mut self, start: u64, bytes: usize, kind: Kind, file: Option<File>) -> u64 {
        let id = self.new_handle();
        let region =
            Region { context: CURRENT.get(), kind, start, bytes, file, id, is_managed: false, source: 0 };
        self.regions.insert(start, region);
        start
    }

    pub fn region_at(&mut self, address: u64) -> Result<&mut Region> {
        let latest_start = self.regions.range_mut(..=address).next_back().map(|(_, region)| region);
        latest_start.filter(|region| address < region.start + region.bytes as u64).ok_or(Code::INVALID_VALUE)
    }

    pub fn allocate(&mut self, bytes: usize, kind: Kind) -> Result<&mut Region> {
        let room = if kind == Kind::Device { self.free_bytes() } else { TOTAL_MEMORY };
        let start = if (LARGE_BYTES..=room).contains(&bytes) {
            self.add_region(fresh_huge_pages(bytes)?, bytes, kind, None)
        } else {
            let file = fresh_file(bytes, room)?;
            self.add_region(map(0, bytes, Some(&file))?, bytes, kind, Some(file))
        };
        self.region_at(start)
    }

    /// The kind of the region that holds all of the range. Mappings side by side count as one.
    pub fn kind_of(&self, start: u64, bytes: usize) -> Result<Kind> {
        let (_, region) = self.regions.range(..=start).next_back().ok_or(Code::INVALID_VALUE)?;
        let room = (region.start + region.bytes as u64).saturating_sub(start) as usize;
        ensure(room > 0 && region.kind != Kind::Mapped { accessible: false }, Code::INVALID_VALUE)?;
        if bytes > room {
            ensure(matches!(region.kind, Kind::Mapped { .. }), Code::INVALID_VALUE)?;
            ensure(self.kind_of(start + room as u64, bytes - room)? == region.kind, Code::INVALID_VALUE)?;
        }
        Ok(region.kind)
    }

    pub fn free_bytes(&self) -> usize {
        if self.contexts.get(&CURRENT.get()).copied() == SETTINGS.full_device {
            return 0;
        }
        let on_device = self.regions.values().filter(|region| region.kind == Kind::Device);
        let blocks = self
            .physical
            .values()
            .filter_map(|(file, _)| file.metadata().ok())
            .map(|file| file.len() as usize);
        SETTINGS.free_bytes.saturating_sub(on_device.map(|region| region.bytes).chain(blocks).sum())
    }
}

fn allocate(address: Out<u64>, bytes: usize, kind: Kind) -> Result {
    give(address, in_context()?.allocate(bytes, kind)?.start)
}

fn ensure_start_of(address: u64, kind: Kind) -> Result {
    ensure(in_context()?.regions.get(&address).is_some_and(|region| region.kind == kind), Code::INVALID_VALUE)
}

pub fn release(address: u64, kind: Kind) -> Result {
    ensure_start_of(address, kind)?;
    wait_for_context(CURRENT.get());
    lock().regions.remove(&address);
    Ok(())
}

export! {
    fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) {
        give_if_wanted(free, in_context()?.free_bytes());
        give_if_wanted(total, TOTAL_MEMORY);
        Ok(())
    }
    fn cuMemAlloc_v2(address: Out<u64>, bytes: usize) {
        in_context()?.refuse_in_strict_capture()?;
        allocate(address, bytes, Kind::Device)
    }
    fn cuMemFree_v2(address: u64) { release(address, Kind::Device) }
    fn cuMemAllocManaged(address: Out<u64>, bytes: usize, _flags: u32) {
        supported(Attribute::MANAGED_MEMORY)?;
        let mut state = in_context()?;
        let region = state.allocate(bytes, Kind::Device)?;
        region.is_managed = true;
        give(address, region.start)
    }
    fn cuMemAllocAsync(address: Out<u64>, bytes: usize, stream: Handle) {
        supported(Attribute::MEMORY_POOLS_SUPPORTED)?;
        in_context()?.stream(stream)?;
        allocate(address, bytes, Kind::Device)
    }
    fn cuMemFreeAsync(address: u64, stream: Handle) {
        ensure_start_of(address, Kind::Device)?;
        in_context()?.enqueue(stream, Arc::new(move || _ = lock().regions.remove(&address))).map(drop)
    }

    fn cuMemHostAlloc(host: Out<u64>, bytes: usize, _flags: u32) { allocate(host, bytes, Kind::Pinned) }
    fn cuMemFreeHost(host: u64) { release(host, Kind::Pinned) }
    fn cuMemHostRegister_v2(host: u64, bytes: usize, _flags: u32) {
        supported(Attribute::HOST_REGISTER_SUPPORTED)?;
        ensure(!SETTINGS.pins_as_managed, Code::NOT_SUPPORTED)?;
        let mut state = in_context()?;
        ensure(host != 0, Code::INVALID_VALUE)?;
        ensure(state.kind_of(host, 1).is_err(), Code::HOST_MEMORY_ALREADY_REGISTERED)?;
        state.add_region(host, bytes, Kind::Registered, None);
        Ok(())
    }
    fn cuMemHostUnregister(host: u64) {
        in_context()?.kind_of(host, 1).or(Err(Code::HOST_MEMORY_NOT_REGISTERED))?;
        release(host, Kind::Registered)
    }
    fn cuMemHostGetDevicePointer_v2(address: Out<u64>, host: u64, _flags: u32) {
        supported(Attribute::CAN_MAP_HOST_MEMORY)?;
        ensure(matches!(in_context()?.kind_of(host, 1)?, Kind::Pinned | Kind::Registered), Code::INVALID_VALUE)?;
        give(address, host)
    }

    fn cuIpcGetMemHandle(handle: Out<[u8; 64]>, address: u64) {
        ensure(!SETTINGS.integrated, Code::NOT_SUPPORTED)?;
        ensure_start_of(address, Kind::Device)?;
        let state = lock();
        let region = &state.regions[&address];
        let fd = region.file.as_ref().ok_or(Code::NOT_SUPPORTED)?.as_raw_fd();
        let fields = [std::process::id() as usize, fd as usize, region.bytes, 0, 0, 0, 0, 0].map(usize::to_ne_bytes);
        give(handle, std::array::from_fn(|index| fields[index / 8][index % 8]))
    }
    fn cuIpcOpenMemHandle_v2(address: Out<u64>, handle: Exported, _flags: u32) {
        ensure(!SETTINGS.refuses_ipc_handles, Code::INVALID_HANDLE)?;
        let [process, fd, bytes, ..] = handle.0;
        ensure(process != std::process::id() as usize, Code::INVALID_CONTEXT)?;
        let file = File::options().read(true).write(true).open(format!("/proc/{process}/fd/{fd}")).map_err(|_| Code::INVALID_HANDLE)?;
        give(address, in_context()?.add_region(map(0, bytes, Some(&file))?, bytes, Kind::Imported, Some(file)))
    }
    fn cuIpcCloseMemHandle(address: u64) { release(address, Kind::Imported) }
}
