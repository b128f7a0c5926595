//! The device memory that a replay has, and filling it before its first use.

use crate::replay::Machine;
use probe_core::Outcome;
use recording::replay::{Call, Mark, Memory, Object, Span, Step};
use std::collections::HashSet;

/// Memory that can be read and written.
#[derive(Clone, Copy, PartialEq)]
pub struct Region {
    pub span: Span,
    pub context: Option<Object>,
}

#[derive(Default)]
pub struct Regions {
    pub ready: Vec<Region>,
    /// They wait for the end of a capture. Each says whether its memory is fresh.
    new: Vec<(Region, bool)>,
    /// Mapped, but not yet open to the device.
    mapped: Vec<(Span, bool)>,
    /// Those that have never been mapped.
    fresh_blocks: HashSet<Object>,
}

impl Regions {
    fn remove(&mut self, span: Span) {
        self.ready.retain(|region| !region.span.overlaps(span));
        self.new.retain(|(region, _)| !region.span.overlaps(span));
    }

    fn follow_call(&mut self, machine: &Machine, call: &Call) {
        let context = machine.order.context_of(call.thread);
        let span = || call.value("address").and_then(|address| address.span());
        match (call.symbol.base(), call.symbol.form.makes_something()) {
            ("cuMemCreate", _) => {
                self.fresh_blocks.extend(call.arguments.all_marks().into_iter().filter_map(Mark::gives))
            }
            ("cuMemMap", _) => {
                let block = call.value("handle").and_then(|block| block.reference());
                let is_fresh = block.is_some_and(|block| self.fresh_blocks.remove(&block.object));
                self.mapped.extend(span().map(|span| (span, is_fresh)));
            }
            ("cuMemSetAccess" | "cuMemUnmap", _) => {
                let Some(span) = span() else { return };
                if call.opens_memory() {
                    let opened = self.mapped.extract_if(.., |(mapped, _)| mapped.overlaps(span));
                    self.new.extend(opened.map(|(span, is_fresh)| (Region { span, context }, is_fresh)));
                } else {
                    self.mapped.retain(|(mapped, _)| !mapped.overlaps(span));
                    self.remove(span);
                }
            }
            // A graph's own memory exists only while the graph runs.
            (_, true) if !call.names_a_graph() && !machine.order.is_captured(call) => {
                for mark in call.arguments.all_marks() {
                    if let Mark::Allocates { object, bytes, memory: Memory::Device } = *mark {
                        self.new
                            .push((Region { span: Span { object, start: 0, end: bytes }, context }, true));
                    }
                }
            }
            _ => {}
        }
    }

    /// Call this after each step. Gives the regions that have become ready.
    pub fn follow(&mut self, machine: &Machine, step: &Step, fill: u8) -> Outcome<Vec<Region>> {
        if let Step::Release { object } = *step {
            self.remove(Span::whole(object));
        }
        let Some(call) = step.call().filter(|call| call.has_succeeded()) else { return Ok(Vec::new()) };
        self.follow_call(machine, call);
        let context = machine.order.context_of(call.thread);
        let is_due = |(region, _): &(Region, bool)| region.context.is_none_or(|own| Some(own) == context);
        if !self.new.iter().any(is_due) || !machine.wait_for_all(call.thread)? {
            return Ok(Vec::new());
        }
        let mut ready = Vec::new();
        for (region, is_fresh) in self.new.extract_if(.., |new| is_due(new)) {
            if is_fresh {
                let address = machine.value_of(region.span.first());
                machine.cold.driver.memset_8(address, fill, region.span.bytes() as usize)?;
            }
            ready.push(Region { context, ..region });
        }
        machine.wait_for_all(call.thread)?;
        self.ready.extend(&ready);
        Ok(ready)
    }
}
