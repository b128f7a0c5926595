//! A pool of the program's own.

use probe_core::driver::Pool;
use probe_core::driver::PoolAttribute;
use probe_core::{Buffer, Outcome, Pair, Run, Stage, Stream};

const BYTES: u64 = 4 * Pair::LEN as u64;
/// More than any pool holds.
const THRESHOLD: u64 = 1 << 40;

struct Pooled<'a> {
    run: &'a Run,
    pool: Pool,
    stream: Stream,
}

impl Pooled<'_> {
    fn with(run: &Run, work: impl FnOnce(&Pooled) -> Outcome) -> Outcome {
        let pooled = Pooled { run, pool: run.pool_create(run.device())?, stream: run.stream_create()? };
        work(&pooled)?;
        run.stream_destroy(pooled.stream)?;
        Ok(run.pool_destroy(pooled.pool)?)
    }

    /// A buffer that any stream may use.
    fn alloc(&self, name: &str) -> Outcome<Buffer> {
        let address = self.run.pool_alloc(&self.pool, BYTES as usize, &self.stream)?;
        self.run.stream_synchronize(&self.stream)?;
        Ok(self.run.view(name, address, Pair::LEN))
    }

    fn free(&self, buffer: Buffer) -> Outcome {
        self.run.free_async(buffer, &self.stream)?;
        Ok(self.run.stream_synchronize(&self.stream)?)
    }
}

pub fn own_pool(run: &Run) -> Outcome {
    Pooled::with(run, |pooled| {
        let input = pooled.alloc("input")?;
        let output = pooled.alloc("output")?;
        run.reseed(&input)?;
        run.reseed(&output)?;
        run.mix_and_check(&input, &output)?;
        pooled.free(input)?;
        pooled.free(output)
    })
}

pub fn usage(run: &Run) -> Outcome {
    Pooled::with(run, |pooled| {
        let buffer = pooled.alloc("buffer")?;
        let reserved = run.pool_attribute(&pooled.pool, PoolAttribute::RESERVED_MEM_CURRENT)?;
        run.check_value(
            "used_bytes",
            BYTES..=reserved,
            run.pool_attribute(&pooled.pool, PoolAttribute::USED_MEM_CURRENT)?,
        )?;
        pooled.free(buffer)?;
        run.check_value("used_bytes", 0, run.pool_attribute(&pooled.pool, PoolAttribute::USED_MEM_CURRENT)?)
    })
}

pub fn threshold(run: &Run) -> Outcome {
    Pooled::with(run, |pooled| {
        run.pool_set_attribute(&pooled.pool, PoolAttribute::RELEASE_THRESHOLD, THRESHOLD)?;
        run.check_value(
            "threshold",
            THRESHOLD,
            run.pool_attribute(&pooled.pool, PoolAttribute::RELEASE_THRESHOLD)?,
        )?;
        pooled.free(pooled.alloc("buffer")?)?;
        run.check_value(
            "reserved_bytes",
            BYTES..=THRESHOLD,
            run.pool_attribute(&pooled.pool, PoolAttribute::RESERVED_MEM_CURRENT)?,
        )
    })
}

pub fn trim_releases(run: &Run) -> Outcome {
    Pooled::with(run, |pooled| {
        run.pool_set_attribute(&pooled.pool, PoolAttribute::RELEASE_THRESHOLD, THRESHOLD)?;
        pooled.free(pooled.alloc("buffer")?)?;
        run.pool_trim(&pooled.pool)?;
        run.check_value(
            "reserved_bytes",
            0,
            run.pool_attribute(&pooled.pool, PoolAttribute::RESERVED_MEM_CURRENT)?,
        )
    })
}

/// If the trim has freed the live buffer, the next allocation is likely to overwrite it.
pub fn trim(run: &Run) -> Outcome {
    Pooled::with(run, |pooled| {
        run.pool_set_attribute(&pooled.pool, PoolAttribute::RELEASE_THRESHOLD, THRESHOLD)?;
        let live = pooled.alloc("live")?;
        run.reseed(&live)?;
        pooled.free(pooled.alloc("freed")?)?;
        run.pool_trim(&pooled.pool)?;
        let next = pooled.alloc("next")?;
        run.reseed(&next)?;
        live.expect(&live.expected(), Stage::Unknown, &[]);
        run.check(&live)?;
        pooled.free(live)?;
        pooled.free(next)
    })
}
