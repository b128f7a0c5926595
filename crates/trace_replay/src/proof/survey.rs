//! Finding what each piece of work has changed, with a kernel of our own. It runs on the healthy machine alone.

use super::regions::Region;
use crate::NOTE_CHANGES;
use crate::replay::Machine;
use probe_core::driver::{Function, Ptr};
use probe_core::{Outcome, Shape, Stream};
use recording::replay::{Data, Effect, Object, Reference, Span};
use std::collections::HashMap;
use std::ops::Range;

/// As in the kernel.
const BLOCK_BYTES: u64 = 256;
const MOST_BLOCKS: u32 = 1 << 20;
/// Changes in more places than this are taken together.
const MOST_RUNS: usize = 64;
const MOST_PARTS_OF_A_RUN: usize = 32;

type Parameters = (u64, u64, Ptr<u32>, Ptr<u32>, u32);

/// It works in the first context that has memory.
pub struct Survey {
    pub context: Option<Object>,
    function: Function<Parameters>,
    list: u64,
    /// The address of each region's sums.
    sums: HashMap<Span, u64>,
}

/// The parts of `bytes` that something has written: all but whole words of the fill, and the fill at their ends.
fn written_parts(bytes: &[u8], fill: u8) -> Vec<Range<usize>> {
    let mut parts: Vec<Range<usize>> = Vec::new();
    for (start, word) in (0..).step_by(4).zip(bytes.chunks(4)) {
        match parts.last_mut() {
            _ if word.iter().all(|&byte| byte == fill) => {}
            Some(last) if last.end == start => last.end += word.len(),
            _ => parts.push(start..start + word.len()),
        }
    }
    for part in &mut parts {
        part.start += bytes[part.clone()].iter().take_while(|&&byte| byte == fill).count();
        part.end -= bytes[part.clone()].iter().rev().take_while(|&&byte| byte == fill).count();
    }
    parts
}

impl Survey {
    pub fn new(machine: &Machine, context: Option<Object>) -> Outcome<Survey> {
        let function = machine.cold.run_in_this_context()?.function(NOTE_CHANGES)?;
        let list = machine.cold.driver.mem_alloc(8 * (1 + MOST_BLOCKS as usize))?;
        Ok(Survey { context, function, list, sums: HashMap::new() })
    }

    /// The part starts at one of the region's blocks.
    fn launch(&self, machine: &Machine, region: Span, part: Span, capacity: u32) -> Outcome {
        let shape = Shape::covering(part.bytes().div_ceil(BLOCK_BYTES) as usize);
        let parameters = (
            machine.value_of(part.first()),
            part.bytes(),
            Ptr::new(self.sums[&region] + 4 * ((part.start - region.start) / BLOCK_BYTES)),
            Ptr::new(self.list),
            capacity,
        );
        Ok(machine.cold.driver.launch_function(self.function, shape, Stream::DEFAULT, parameters)?)
    }

    /// Takes note of what a new region holds.
    pub fn add(&mut self, machine: &Machine, span: Span) -> Outcome {
        let driver = machine.cold.driver;
        self.sums.insert(span, driver.mem_alloc(4 * span.bytes().div_ceil(BLOCK_BYTES) as usize)?);
        self.launch(machine, span, span, 0)?;
        Ok(driver.context_synchronize()?)
    }

    /// What has changed in those parts of each region since the last time. The context must be idle.
    pub fn changes(
        &mut self,
        machine: &mut Machine,
        regions: &[Region],
        parts_of: &dyn Fn(Span) -> Vec<Span>,
        fill: u8,
    ) -> Outcome<Vec<Effect>> {
        let driver = machine.cold.driver;
        let spans: Vec<_> = regions
            .iter()
            .filter(|region| region.context == self.context)
            .map(|region| region.span)
            .collect();
        for gone in self.sums.keys().copied().filter(|span| !spans.contains(span)).collect::<Vec<_>>() {
            driver.mem_free(self.sums.remove(&gone).unwrap_or_default())?;
        }
        driver.memset_8(self.list, 0, 8)?;
        for &span in &spans {
            for part in parts_of(span) {
                self.launch(machine, span, part, MOST_BLOCKS)?;
            }
        }
        let words =
            |bytes: Vec<u8>| bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect::<Vec<_>>();
        let count = words(machine.read_at(self.list, 8)?)[0];
        if count > MOST_BLOCKS.into() {
            return Ok(spans
                .into_iter()
                .flat_map(parts_of)
                .map(|span| Effect { span, data: None })
                .collect());
        }
        let mut blocks = words(machine.read_at(self.list + 8, 8 * count as usize)?);
        blocks.sort_unstable();
        let block_at = |at: Reference| {
            let end = machine.objects.allocation(at.object)?.bytes;
            Some(Span::at(at, BLOCK_BYTES.min(end - at.offset)))
        };
        let mut runs = Span::joined(
            blocks.into_iter().filter_map(|block| block_at(machine.addresses.holder(block)?)).collect(),
            0,
        );
        // A gap may be unmapped only if it is as large as a mapped block, which has 2 MiB at least.
        for gap in [1 << 10, 1 << 13, 1 << 16, 1 << 20] {
            if runs.len() > MOST_RUNS {
                runs = Span::joined(runs, gap);
            }
        }
        let mut effects = Vec::new();
        for run in runs {
            let bytes = machine.read(run)?;
            let parts = written_parts(&bytes, fill);
            if parts.len() > MOST_PARTS_OF_A_RUN || !machine.addresses.marks_in(&bytes).is_empty() {
                effects.push(Effect { span: run, data: None });
                continue;
            }
            for part in parts {
                let span =
                    Span { start: run.start + part.start as u64, end: run.start + part.end as u64, ..run };
                effects.push(Effect { span, data: Some(Data::of(&bytes[part])) });
            }
        }
        Ok(effects)
    }
}
