//! The objects that exist at a step, and whether a step fits them.

use super::{Call, Check, Mark, Memory, Object, Span, Step};
use cuda_driver::description::{Handle, Kind};
use std::collections::HashMap;
use std::sync::Arc;

/// More than any machine has, and small enough to add to.
const MOST_BYTES: u64 = 1 << 56;
const LARGEST_PAGE: u64 = 64 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    pub bytes: u64,
    pub memory: Memory,
}

#[derive(Clone)]
enum Entry {
    Handle,
    Kernel { name: Arc<str> },
    Allocation(Allocation),
    Token { bytes: u64 },
    Signal,
}

#[derive(Clone, Default)]
pub struct Objects(HashMap<Object, Entry>);

impl Objects {
    pub fn has(&self, object: Object) -> bool {
        self.0.contains_key(&object)
    }

    pub fn allocation(&self, object: Object) -> Option<Allocation> {
        if let Entry::Allocation(allocation) = self.0.get(&object)? { Some(*allocation) } else { None }
    }

    pub fn is_on_host(&self, object: Object) -> bool {
        self.allocation(object).is_some_and(|allocation| allocation.memory.is_on_host())
    }

    /// The name of the kernel that the call takes.
    pub fn kernel_name(&self, call: &Call) -> Option<Arc<str>> {
        let kernel = call.kernels().first()?.object;
        if let Entry::Kernel { name } = self.0.get(&kernel)? { Some(name.clone()) } else { None }
    }

    /// As in `call=412 symbol=cuLaunchKernel kernel=add`.
    pub fn describe(&self, call: &Call) -> String {
        let kernel =
            self.kernel_name(call).map(|name| format!(" kernel={}", name.replace(char::is_whitespace, "_")));
        format!("call={} symbol={}{}", call.number, call.symbol.name, kernel.unwrap_or_default())
    }

    fn holds(&self, span: Span) -> bool {
        self.allocation(span.object).is_some_and(|allocation| span.end <= allocation.bytes)
    }

    fn marks_fit(&self, marks: &[(u64, Mark)], bytes: u64) -> bool {
        marks.iter().all(|(offset, mark)| {
            let (width, is_sound) = match (mark, mark.uses().map(|object| self.0.get(&object))) {
                (_, Some(None)) => (0, false),
                (Mark::Token(_), Some(Some(Entry::Token { bytes }))) => (*bytes, true),
                (Mark::Token(_), _) | (_, Some(Some(Entry::Token { .. }))) => (0, false),
                (Mark::Points(child), _) => (8, self.marks_fit(&child.marks, child.bytes.len() as u64)),
                (Mark::Allocates { bytes, memory, .. }, _) => {
                    (8, *bytes < MOST_BYTES && *memory != Memory::Pageable)
                }
                _ => (mark.width(), true),
            };
            is_sound && offset.saturating_add(width) <= bytes
        })
    }

    /// Whether all that the step names exists, and all that it touches lies inside.
    pub fn fit(&self, step: &Step) -> bool {
        let is_on_host = |span: Span| self.holds(span) && self.is_on_host(span.object);
        match step {
            Step::Call(call) => {
                let slots = call.arguments.bytes.len() as u64;
                call.symbol.form.arguments.iter().all(|field| u64::from(field.offset) + 8 <= slots)
                    && self.marks_fit(&call.arguments.marks, slots)
                    && call.effects.iter().all(|effect| self.holds(effect.span))
            }
            Step::Allocate { bytes, lead, .. } => *bytes < MOST_BYTES && *lead < LARGEST_PAGE,
            Step::Write { at, data, marks } => {
                is_on_host(Span::at(*at, data.bytes))
                    && marks.iter().all(|(_, mark)| matches!(mark, Mark::Refers(_) | Mark::Token(_)))
                    && self.marks_fit(marks, data.bytes)
            }
            Step::Check(check @ Check { left_out, data, .. }) => {
                is_on_host(check.span())
                    && left_out.iter().all(|range| range.start < range.end && range.end <= data.bytes)
                    && left_out.is_sorted_by(|one, next| one.end <= next.start)
            }
            Step::Await { signal } => matches!(self.0.get(signal), Some(Entry::Signal)),
            Step::Release { object } => self.0.contains_key(object),
        }
    }

    pub fn apply(&mut self, step: &Step) {
        match step {
            Step::Call(call) => self.add_from(call),
            Step::Allocate { object, bytes, .. } => {
                self.0.insert(
                    *object,
                    Entry::Allocation(Allocation { bytes: *bytes, memory: Memory::Pageable }),
                );
            }
            Step::Release { object } => _ = self.0.remove(object),
            _ => {}
        }
    }

    fn add_from(&mut self, call: &Call) {
        for mark in call.arguments.all_marks() {
            let Some(object) = mark.gives() else { continue };
            let entry = match *mark {
                Mark::Allocates { bytes, memory, .. } => Entry::Allocation(Allocation { bytes, memory }),
                Mark::GivesToken { bytes, .. } => Entry::Token { bytes },
                Mark::Signal(_) => Entry::Signal,
                _ => self.name_given_by(call).map_or(Entry::Handle, |name| Entry::Kernel { name }),
            };
            self.0.insert(object, entry);
        }
    }

    /// If the call finds a kernel by its name, or by its other handle.
    fn name_given_by(&self, call: &Call) -> Option<Arc<str>> {
        let first = call.symbol.form.arguments.first()?;
        if !matches!(first.kind, Kind::Handle(Handle::Function | Handle::Kernel)) {
            return None;
        }
        call.value("name").and_then(|name| name.text()).map(Arc::from).or_else(|| self.kernel_name(call))
    }
}
