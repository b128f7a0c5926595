//! Pools. They only count: each allocation is a region like any other.

use crate::api::{Handle, Out, Result, ensure, give, give_number, list_at};
use crate::device::known;
use crate::region::{Kind, Pool};
use crate::settings::{SETTINGS, supported};
use crate::state::{State, in_context};
use cuda_driver::{Attribute, Code, PoolAttribute};

impl State {
    fn pool(&mut self, pool: Handle) -> Result<&mut Pool> {
        self.pools.get_mut(&pool).ok_or(Code::INVALID_VALUE)
    }

    fn bytes_used_in(&self, pool: Handle) -> u64 {
        self.regions.values().filter(|region| region.source == pool).map(|region| region.bytes as u64).sum()
    }
}

fn default_pool(device: i32) -> Result<Handle> {
    const FIRST: Handle = 0x5000_0000;
    known(device)?;
    supported(Attribute::MEMORY_POOLS_SUPPORTED)?;
    in_context()?.pools.entry(FIRST + device as Handle).or_default();
    Ok(FIRST + device as Handle)
}

/// These attributes are an `int`. All others have eight bytes.
fn is_about_reuse(attribute: PoolAttribute) -> bool {
    matches!(
        attribute,
        PoolAttribute::REUSE_FOLLOW_EVENT_DEPENDENCIES
            | PoolAttribute::REUSE_ALLOW_OPPORTUNISTIC
            | PoolAttribute::REUSE_ALLOW_INTERNAL_DEPENDENCIES
    )
}

export! {
    fn cuMemPoolCreate(pool: Out<Handle>, _properties: usize) {
        supported(Attribute::MEMORY_POOLS_SUPPORTED)?;
        let mut state = in_context()?;
        let handle = state.new_handle();
        state.pools.insert(handle, Pool::default());
        give(pool, handle)
    }
    fn cuMemPoolDestroy(pool: Handle) {
        let mut state = in_context()?;
        state.device_pools.retain(|_, own| *own != pool);
        state.pools.remove(&pool).map(drop).ok_or(Code::INVALID_VALUE)
    }
    fn cuDeviceGetDefaultMemPool(pool: Out<Handle>, device: i32) { give(pool, default_pool(device)?) }
    fn cuDeviceGetMemPool(pool: Out<Handle>, device: i32) {
        let default = default_pool(device)?;
        give(pool, in_context()?.device_pools.get(&device).copied().unwrap_or(default))
    }
    fn cuDeviceSetMemPool(device: i32, pool: Handle) {
        known(device)?;
        in_context()?.device_pools.insert(device, pool);
        Ok(())
    }
    fn cuMemAllocFromPoolAsync(address: Out<u64>, bytes: usize, pool: Handle, stream: Handle) {
        let mut state = in_context()?;
        state.stream(stream)?;
        state.pool(pool)?.peak = state.pool(pool)?.peak.max(state.bytes_used_in(pool) + bytes as u64);
        let region = state.allocate(bytes, Kind::Device)?;
        region.source = pool;
        give(address, region.start)
    }
    fn cuMemPoolGetAttribute(pool: Handle, attribute: PoolAttribute, value: *mut u8) {
        let mut state = in_context()?;
        let used = state.bytes_used_in(pool);
        let pool = state.pool(pool)?;
        let number = match attribute {
            _ if is_about_reuse(attribute) => (!pool.forbidden.contains(&attribute)).into(),
            PoolAttribute::RELEASE_THRESHOLD => pool.threshold,
            _ if SETTINGS.api < 11030 => return Err(Code::INVALID_VALUE),
            PoolAttribute::RESERVED_MEM_CURRENT => pool.peak.min(pool.threshold).max(used),
            PoolAttribute::USED_MEM_CURRENT => used,
            _ => return Err(Code::INVALID_VALUE),
        };
        give_number(value, number, if is_about_reuse(attribute) { 4 } else { 8 })
    }
    fn cuMemPoolSetAttribute(pool: Handle, attribute: PoolAttribute, value: *const u8) {
        ensure(!value.is_null(), Code::INVALID_VALUE)?;
        let mut state = in_context()?;
        let pool = state.pool(pool)?;
        if is_about_reuse(attribute) {
            pool.forbidden.retain(|&other| other != attribute);
            pool.forbidden.extend((list_at(value, 4) == [0; 4]).then_some(attribute));
        } else {
            ensure(attribute == PoolAttribute::RELEASE_THRESHOLD, Code::INVALID_VALUE)?;
            pool.threshold = list_at(value.cast(), 1)[0];
        }
        Ok(())
    }
    fn cuMemPoolTrimTo(pool: Handle, _bytes: usize) { in_context()?.pool(pool).map(|pool| pool.peak = 0) }
}
