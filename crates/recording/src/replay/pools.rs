//! The parts of huge allocations that a program uses.
//!
//! JAX takes most of the GPU's memory at its start, and may use little of it. To look for changes in all of that after
//! each launch would take minutes. So the proof watches only what lies just behind an address that the program
//! passes, and makes sure after the last work that nothing else has changed.

use super::proof::Sightings;
use super::{Call, Mark, Memory, Reference, Span, Step};

const SMALLEST_POOL: u64 = 1 << 30;
/// A pool has about this many sections. An address brings its own section and the next one into watch.
const SECTIONS: u64 = 64;

/// What one call has allocated or mapped.
struct Pool {
    span: Span,
    /// The number of that call. Other memory may have been mapped there before.
    made_by: u64,
    watched: Vec<Span>,
    is_gone: bool,
}

impl Pool {
    fn watch_from(&mut self, at: Reference) {
        if self.span.contains(Span::at(at, 1)) {
            let section = (self.span.bytes() / SECTIONS).next_multiple_of(1 << 20);
            let start = at.offset - (at.offset - self.span.start) % section;
            self.watched.push(Span { start, end: self.span.end.min(start + 2 * section), ..self.span });
            self.watched = Span::joined(std::mem::take(&mut self.watched), 0);
        }
    }
}

/// With the default, all memory is watched.
#[derive(Default)]
pub struct Pools {
    pools: Vec<Pool>,
    /// The number of its call.
    last_work: u64,
}

impl Pools {
    /// Give it each step of the draft.
    pub fn follow(&mut self, step: &Step) {
        for mark in step.marks() {
            if let Mark::Refers(at) = *mark {
                self.pools.iter_mut().for_each(|pool| pool.watch_from(at));
            }
        }
        match step {
            Step::Release { object } => self.end(Span::whole(*object)),
            Step::Call(call) if call.has_succeeded() => self.follow_call(call),
            _ => {}
        }
    }

    fn follow_call(&mut self, call: &Call) {
        for mark in call.arguments.all_marks() {
            if let Mark::Allocates { object, bytes, memory: Memory::Device } = *mark {
                self.add(Span { object, start: 0, end: bytes }, call);
            }
        }
        match (call.symbol.base(), call.value("address").and_then(|address| address.span())) {
            ("cuMemMap", Some(span)) => self.add(span, call),
            ("cuMemUnmap" | "cuMemSetAccess", Some(span)) if !call.opens_memory() => self.end(span),
            _ => {}
        }
        if call.changes_memory() {
            // What is gone by the last work could not be made sure of.
            self.pools.retain(|pool| !pool.is_gone);
            self.last_work = call.number;
        }
    }

    fn add(&mut self, span: Span, call: &Call) {
        if span.bytes() >= SMALLEST_POOL {
            self.pools.push(Pool { span, made_by: call.number, watched: Vec::new(), is_gone: false });
        }
    }

    fn end(&mut self, span: Span) {
        self.pools.iter_mut().for_each(|pool| pool.is_gone |= pool.span.overlaps(span));
    }

    /// Where in the region to look for the effects of this call.
    pub fn parts_to_watch(&self, region: Span, call: u64) -> Vec<Span> {
        match self.pools.iter().find(|pool| pool.span == region && pool.made_by < call) {
            Some(pool) if call != self.last_work => pool.watched.clone(),
            _ => vec![region],
        }
    }

    /// Whether a replay that watched so has seen all effects.
    pub fn were_watched_enough(&self, sightings: &Sightings) -> bool {
        let Some(last_effects) = sightings.effects.get(&self.last_work) else { return self.pools.is_empty() };
        self.pools.iter().all(|pool| {
            let mut inside = last_effects.iter().filter(|effect| effect.span.overlaps(pool.span));
            inside.all(|effect| pool.watched.iter().any(|part| part.contains(effect.span)))
        })
    }
}
