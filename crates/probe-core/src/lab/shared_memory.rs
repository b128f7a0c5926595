//! Each kind of memory that both the CPU and the GPU can reach, and a check for each direction.

use super::{Buffer, Outcome, Pair, Run};
use crate::check::Stage;
use crate::driver::{Attribute, HostMemory, Stream};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostKind {
    /// The GPU reaches these two by queued copies.
    Pinned,
    Registered,
    /// Kernels reach these three directly.
    Mapped,
    RegisteredMapped,
    Managed,
}

/// [`Pair::LEN`] words of one kind.
pub struct SharedMemory {
    pub host: HostMemory<u32>,
    kind: HostKind,
    /// The memory as kernels see it, if they can.
    view: Option<Buffer>,
}

impl SharedMemory {
    /// Allocates, or skips the case if the device does not advertise this kind.
    pub fn new(run: &Run, kind: HostKind) -> Outcome<SharedMemory> {
        let is_mapped = matches!(kind, HostKind::Mapped | HostKind::RegisteredMapped);
        if is_mapped {
            run.require(Attribute::CAN_MAP_HOST_MEMORY)?;
        }
        let host = match kind {
            HostKind::Pinned => run.pinned_alloc(Pair::LEN)?,
            HostKind::Mapped => run.mapped_alloc(Pair::LEN)?,
            HostKind::Managed => {
                run.require(Attribute::MANAGED_MEMORY)?;
                run.managed_alloc(Pair::LEN)?
            }
            HostKind::Registered | HostKind::RegisteredMapped => {
                run.require(Attribute::HOST_REGISTER_SUPPORTED)?;
                let host = HostMemory::page_aligned(Pair::LEN);
                run.host_register(&host, is_mapped)?;
                host
            }
        };
        let address = if is_mapped {
            Some(run.device_address(&host)?)
        } else {
            (kind == HostKind::Managed).then(|| host.address())
        };
        Ok(SharedMemory { host, kind, view: address.map(|address| run.view("shared", address, Pair::LEN)) })
    }

    /// Checks that the GPU finds `words` here, by moving them to `scratch`.
    pub fn check_gpu_reads(&self, run: &Run, words: &[u32], scratch: &Buffer) -> Outcome {
        let Some(view) = &self.view else {
            scratch.expect(words, Stage::Upload, &[]);
            run.copy_to_device_async(scratch.address(), &self.host, Stream::DEFAULT)?;
            run.context_synchronize()?;
            return run.check(scratch);
        };
        view.expect(words, Stage::Upload, &[]);
        run.mix_and_check(view, scratch)
    }

    /// Has the GPU write here from `source`, and checks that the CPU sees it. The CPU keeps off the
    /// memory until the context is idle, as managed memory demands on some systems.
    pub fn check_gpu_writes(&self, run: &Run, source: &Buffer) -> Outcome {
        match &self.view {
            Some(view) => run.mix(source, view, Stream::DEFAULT)?,
            None => run.download_async(&self.host, source, Stream::DEFAULT)?,
        }
        run.context_synchronize()?;
        run.check_host(self.view.as_ref().unwrap_or(source), &self.host)
    }

    /// One trip from the CPU to the GPU and one back, on fresh data. Gives what the memory ends with.
    pub fn check_both_ways(&self, run: &Run, pair: &Pair) -> Outcome<Vec<u32>> {
        let words = run.fresh(Pair::LEN);
        self.host.write(&words);
        self.check_gpu_reads(run, &words, &pair.output)?;
        run.reseed(&pair.input)?;
        self.check_gpu_writes(run, &pair.input)?;
        Ok(self.view.as_ref().unwrap_or(&pair.input).expected())
    }

    pub fn free(self, run: &Run) -> Outcome {
        Ok(match self.kind {
            HostKind::Pinned | HostKind::Mapped => run.pinned_free(self.host),
            HostKind::Registered | HostKind::RegisteredMapped => run.host_unregister(&self.host),
            HostKind::Managed => run.managed_free(self.host),
        }?)
    }
}
