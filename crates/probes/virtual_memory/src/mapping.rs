//! Blocks of physical memory, mapped into reserved addresses.

use crate::numa;
use probe_core::driver::{Location, MemoryKind, Physical, may_use_numa};
use probe_core::{Attribute, Buffer, Code, Outcome, Pair, Run, Stage, Stop, Stream, data};
use std::os::fd::AsFd;

const PAIR_BYTES: usize = 2 * 4 * Pair::LEN;

/// Reserved addresses for some blocks side by side, each with room for a [`Pair`].
struct Range {
    kind: MemoryKind,
    start: u64,
    block_bytes: usize,
    blocks: usize,
}

impl Range {
    fn reserve(run: &Run, kind: MemoryKind, blocks: usize) -> Outcome<Range> {
        let block_bytes = PAIR_BYTES.next_multiple_of(run.granularity_of(kind)?.max(1));
        Ok(Range { kind, start: run.address_reserve(blocks * block_bytes)?, block_bytes, blocks })
    }

    fn address(&self, block: usize) -> u64 {
        self.start + (block * self.block_bytes) as u64
    }

    fn new_block(&self, run: &Run) -> Outcome<Physical> {
        Ok(run.physical_create_of(self.kind, self.block_bytes)?)
    }

    fn map(&self, run: &Run, block: usize, memory: &Physical) -> Outcome {
        run.map(self.address(block), self.block_bytes, memory)?;
        Ok(run.allow_access(run.device(), self.address(block), self.block_bytes)?)
    }

    /// Maps a new block in every place.
    fn fill(&self, run: &Run) -> Outcome<Vec<Physical>> {
        let mut memories = Vec::new();
        for block in 0..self.blocks {
            memories.push(self.new_block(run)?);
            self.map(run, block, &memories[block])?;
        }
        Ok(memories)
    }

    fn first_pair(&self, run: &Run) -> Pair {
        Pair::over(run, self.start, Pair::LEN)
    }

    fn free(self, run: &Run, memories: Vec<Physical>) -> Outcome {
        for block in 0..self.blocks {
            run.unmap(self.address(block), self.block_bytes)?;
        }
        for memory in memories {
            run.physical_release(memory)?;
        }
        Ok(run.address_free(self.start, self.blocks * self.block_bytes)?)
    }
}

fn device_memory(run: &Run) -> MemoryKind {
    MemoryKind::at(Location::device(run.device()))
}

/// A layer that frees the first block at its release is likely to hand it out again as the second.
pub fn release_after_map(run: &Run) -> Outcome {
    let range = Range::reserve(run, device_memory(run), 2)?;
    let mut buffers = Vec::new();
    for block in 0..2 {
        let memory = range.new_block(run)?;
        run.map(range.address(block), range.block_bytes, &memory)?;
        run.physical_release(memory)?;
        run.allow_access(run.device(), range.address(block), range.block_bytes)?;
        buffers.push(run.view(["first_block", "second_block"][block], range.address(block), Pair::LEN));
        run.reseed(&buffers[block])?;
    }
    buffers[0].expect(&buffers[0].expected(), Stage::Unknown, &[]);
    run.check(&buffers[0])?;
    run.mix_and_check(&buffers[0], &buffers[1])?;
    range.free(run, Vec::new())
}

/// Gives `work` a plain buffer, and one whose middle is the border between two blocks.
fn across_blocks(run: &Run, work: impl FnOnce(&Buffer, &Buffer) -> Outcome) -> Outcome {
    const HALF: usize = Pair::LEN / 2;
    let range = Range::reserve(run, device_memory(run), 2)?;
    let memories = range.fill(run)?;
    let plain = run.seeded("plain", Pair::LEN)?;
    work(&plain, &run.view("across", range.address(1) - 4 * HALF as u64, Pair::LEN))?;
    run.free(plain)?;
    range.free(run, memories)
}

/// Only kernels touch the blocks, so that a copy which cannot cross the border does not fail this too.
pub fn kernel_across_blocks(run: &Run) -> Outcome {
    across_blocks(run, |plain, across| {
        let output = run.seeded("output", Pair::LEN)?;
        run.mix(plain, across, Stream::DEFAULT)?;
        run.mix_and_check(across, &output)?;
        Ok(run.free(output)?)
    })
}

pub fn copy_across_blocks(run: &Run) -> Outcome {
    across_blocks(run, |plain, across| {
        run.reseed(across)?;
        across.expect(&plain.expected(), Stage::Copy, &[plain]);
        run.copy_on_device(across.address(), plain.address(), 4 * Pair::LEN)?;
        run.check(across)
    })
}

pub fn two_addresses(run: &Run) -> Outcome {
    let range = Range::reserve(run, device_memory(run), 2)?;
    let memory = range.new_block(run)?;
    range.map(run, 0, &memory)?;
    range.map(run, 1, &memory)?;
    let first = run.view("first_address", range.address(0), Pair::LEN);
    let second = run.view("second_address", range.address(1), Pair::LEN);
    for (written, read) in [(&first, &second), (&second, &first)] {
        run.reseed(written)?;
        read.expect(&written.expected(), Stage::Unknown, &[]);
        run.check(read)?;
    }
    range.free(run, vec![memory])
}

pub fn retain_handle(run: &Run) -> Outcome {
    let range = Range::reserve(run, device_memory(run), 2)?;
    let memories = range.fill(run)?;
    for (block, memory) in memories.iter().enumerate() {
        let retained = run.physical_retain(range.address(block) + 4096)?;
        run.check_value("handle", memory, &retained)?;
        run.physical_release(retained)?;
    }
    range.free(run, memories)
}

pub fn export(run: &Run) -> Outcome {
    let range = Range::reserve(run, device_memory(run).exportable(), 1)?;
    let memories = range.fill(run)?;
    let file = run.physical_export(&memories[0])?;
    range.first_pair(run).check_with_peer(run, |input| run.ask_peer_with(input, Some(file)))?;
    range.free(run, memories)
}

pub fn import(run: &Run, input: &[u8]) -> Outcome {
    let range = Range::reserve(run, device_memory(run).exportable(), 1)?;
    let memory = run.physical_import(run.file_from_peer().as_fd())?;
    range.map(run, 0, &memory)?;
    range.first_pair(run).check_as_peer(run, input)?;
    range.free(run, vec![memory])
}

pub fn host_location(run: &Run) -> Outcome {
    // Host locations came with CUDA 12.2, and the attribute for them with 12.9.
    let can_advertise = run.cuda_version() >= 12090;
    if can_advertise {
        run.require(Attribute::HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)?;
    }
    // A machine without NUMA says -1, and takes 0.
    let node = run.attribute(Attribute::HOST_NUMA_ID)?.max(0);
    // Some drivers crash when asked for such a node, so this must come before the call.
    if let Some(lack) = numa::lack_of(node) {
        return Err(Stop::Skip(format!("the GPU's NUMA node {node} {lack}")));
    }
    let kind = MemoryKind::at(Location::host_node(node));
    let (range, memories) = match Range::reserve(run, kind, 1).and_then(|range| Ok((range.fill(run)?, range)))
    {
        Ok((memories, range)) => (range, memories),
        Err(_) if !may_use_numa() => {
            return Err(Stop::Skip("this process may not choose a NUMA node, as in a container".into()));
        }
        Err(Stop::Driver { error, .. })
            if !can_advertise && matches!(error.code, Code::NOT_SUPPORTED | Code::INVALID_VALUE) =>
        {
            return Err(Stop::Skip(
                "the driver refuses host locations, and is too old to advertise them".into(),
            ));
        }
        Err(stop) => return Err(stop),
    };
    let host = run.allow_host_access(node, range.start, range.block_bytes)?;
    let Pair { input, output } = range.first_pair(run);
    let words = run.fresh(2 * Pair::LEN);
    host.write_bytes(0, &data::to_bytes(&words));
    input.expect(&words[..Pair::LEN], Stage::Upload, &[]);
    run.mix_and_check(&input, &output)?;

    let mut seen = vec![0; Pair::LEN];
    host.read_part(Pair::LEN, &mut seen);
    run.check_equal("cpu_view", &output.expected(), &seen, Stage::Readback)?;
    range.free(run, memories)
}
