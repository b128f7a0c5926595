//! Copies, memsets, launches and callbacks.

use super::Execution;
use super::buffer::CHUNK;
use probe_core::driver::{Address, Ptr, Result};
use probe_core::{HostMemory, Stream};
use sequence::plan::{Job, Spot};
use sequence::{Op, Shape, mix_bytes};
use std::time::Duration;

impl Execution<'_> {
    pub(super) fn submit(&self, job: &Job) -> Result<()> {
        let back_end = &self.gpu.back_end;
        let stream = job.queue.map(|queue| self.stream(queue));
        let queue = stream.unwrap_or(Stream::DEFAULT);
        let to = self.device_address(job.to);
        match job.op {
            Op::Memset { width } => back_end.memset(to, width, job.key, job.bytes / width, stream),
            Op::Launch(shape) => {
                let shape = shape.unwrap_or(Shape::covering(job.bytes));
                let (bytes, threads) = (job.bytes as u32, shape.threads() as u32);
                let shape = probe_core::Shape { grid: shape.grid, block: shape.block, shared_bytes: 0 };
                match job.from.map(|from| Ptr::new(self.device_address(from))) {
                    Some(from) => back_end.mix(shape, queue, (Ptr::new(to), from, bytes, threads, job.key)),
                    None => back_end.bump(shape, queue, (Ptr::new(to), bytes, threads, job.key)),
                }
            }
            Op::Delay(time) => back_end.delay(queue, (Ptr::new(to), time.as_micros() as u32, job.key)),
            Op::Callback { sleep } => self.queue_callback(job, sleep, queue),
            _ => self.copy(job, stream),
        }
    }

    fn device_address(&self, spot: Spot) -> u64 {
        self.buffer(spot.buffer).device.wrapping_add(spot.offset as u64)
    }

    fn copy(&self, job: &Job, stream: Option<&Stream>) -> Result<()> {
        let from = job.from.expect("a copy has a source");
        let (source, target) = (self.buffer(from.buffer).host.get(), self.buffer(job.to.buffer).host.get());
        let to = self.address(job.op, job.to, &target);
        let from = self.address(job.op, from, &source);
        match job.op {
            Op::Memcpy => self.gpu.back_end.copy_generic(to, from, job.bytes, stream),
            _ => self.gpu.back_end.copy_typed(to, from, job.bytes, stream),
        }
    }

    /// A copy within the device reaches mapped memory by its device address.
    fn address<'h>(&self, op: Op, spot: Spot, host: &'h Option<HostMemory<u32>>) -> Address<'h> {
        match host {
            Some(host) if op != Op::Copy && self.buffer(spot.buffer).memory.is_host() => {
                Address::Host(host, spot.offset)
            }
            _ => Address::Device(self.device_address(spot)),
        }
    }

    fn queue_callback(&self, job: &Job, sleep: Duration, stream: &Stream) -> Result<()> {
        let Job { to, bytes, key, .. } = *job;
        let from = job.from.unwrap_or(to);
        let (source, target) = (self.buffer(from.buffer).host.clone(), self.buffer(to.buffer).host.clone());
        self.gpu.driver.launch_host_function(stream, move || {
            std::thread::sleep(sleep);
            // Chunks on the stack: a whole copy would grow the heap of the driver's thread, which never
            // shrinks.
            let mut chunk = [0; CHUNK];
            for start in (0..bytes).step_by(CHUNK) {
                let data = &mut chunk[..CHUNK.min(bytes - start)];
                if let Some(source) = &*source.get() {
                    source.read_bytes(from.offset + start, data);
                }
                mix_bytes(data, key);
                if let Some(target) = &*target.get() {
                    target.write_bytes(to.offset + start, data);
                }
            }
        })
    }
}
