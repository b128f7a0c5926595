//! Pools of a program's own. They only count: each allocation is a region like any other.

use crate::api::{Handle, Out, Result, ensure, give};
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

export! {
    fn cuMemPoolCreate(pool: Out<Handle>, _properties: usize) {
        supported(Attribute::MEMORY_POOLS_SUPPORTED)?;
        let mut state = in_context()?;
        let handle = state.new_handle();
        state.pools.insert(handle, Pool::default());
        give(pool, handle)
    }
    fn cuMemPoolDestroy(pool: Handle) { in_context()?.pools.remove(&pool).map(drop).ok_or(Code::INVALID_VALUE) }
    fn cuMemAllocFromPoolAsync(address: Out<u64>, bytes: usize, pool: Handle, stream: Handle) {
        let mut state = in_context()?;
        state.stream(stream)?;
        state.pool(pool)?.peak = state.pool(pool)?.peak.max(state.bytes_used_in(pool) + bytes as u64);
        let region = state.allocate(bytes, Kind::Device)?;
        region.source = pool;
        give(address, region.start)
    }
    fn cuMemPoolGetAttribute(pool: Handle, attribute: PoolAttribute, value: Out<u64>) {
        let mut state = in_context()?;
        let used = state.bytes_used_in(pool);
        let pool = state.pool(pool)?;
        give(value, match attribute {
            PoolAttribute::RELEASE_THRESHOLD => pool.threshold,
            _ if SETTINGS.api < 11030 => return Err(Code::INVALID_VALUE),
            PoolAttribute::RESERVED_MEM_CURRENT => pool.peak.min(pool.threshold).max(used),
            PoolAttribute::USED_MEM_CURRENT => used,
            _ => return Err(Code::INVALID_VALUE),
        })
    }
    fn cuMemPoolSetAttribute(pool: Handle, attribute: PoolAttribute, value: Option<&u64>) {
        ensure(attribute == PoolAttribute::RELEASE_THRESHOLD, Code::INVALID_VALUE)?;
        in_context()?.pool(pool)?.threshold = *value.ok_or(Code::INVALID_VALUE)?;
        Ok(())
    }
    fn cuMemPoolTrimTo(pool: Handle, _bytes: usize) { in_context()?.pool(pool).map(|pool| pool.peak = 0) }
}
