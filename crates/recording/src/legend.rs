//! Short names for handles and allocations, in the order in which they appear, and the kernel behind each function.

use crate::{Call, Value};
use cuda_driver::description::{Extent, Handle, Kind, Life};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

/// A process, a kind of handle, and its bits.
type Key = (u32, u8, u64);

struct Object {
    number: u64,
    /// The driver may now give the same bits to another object.
    is_destroyed: bool,
    kernel: Option<Rc<str>>,
}

struct Allocation {
    number: u64,
    bytes: u64,
}

/// Show it every call, in order, before asking about that call.
#[derive(Default)]
pub struct Legend {
    objects: HashMap<Key, Object>,
    /// How many of each kind there have been.
    counts: BTreeMap<u8, u64>,
    /// By process and start.
    allocations: BTreeMap<(u32, u64), Allocation>,
    allocations_made: u64,
    /// What the latest call has freed. It keeps its name until the next call.
    freed: Option<(u32, u64)>,
}

/// `None` for what has a fixed meaning: null, a device's number, and the two default streams.
fn key(process: u32, value: &Value) -> Option<Key> {
    match (value.kind(), value.number()?) {
        (_, 0) | (Kind::Handle(Handle::Device), _) | (Kind::Handle(Handle::Stream), 1 | 2) => None,
        // A launch takes either.
        (Kind::Handle(Handle::Function), bits) => Some((process, Handle::Kernel as u8, bits)),
        (Kind::Handle(kind), bits) => Some((process, kind as u8, bits)),
        _ => None,
    }
}

impl Legend {
    pub fn learn(&mut self, call: &Call) {
        if let Some(freed) = self.freed.take() {
            self.allocations.remove(&freed);
        }
        let process = call.thread.process;
        let has_succeeded = call.code() == Some(0);
        for (index, value) in call.values().enumerate() {
            let life = value.field.filter(|_| has_succeeded).map_or(Life::Kept, |field| field.life);
            if let Some(key) = key(process, value) {
                let is_an_answer = index >= call.arguments.len();
                if self.objects.get(&key).is_none_or(|object| object.is_destroyed && is_an_answer) {
                    self.add_object(key, None);
                }
                if life == Life::Destroyed {
                    self.objects.entry(key).and_modify(|object| object.is_destroyed = true);
                }
            } else if let (Kind::Address(_), Some(start)) = (value.kind(), value.number()) {
                match life {
                    Life::Made => self.add_allocation((process, start), bytes_of(call, value)),
                    Life::Destroyed => self.freed = Some((process, start)),
                    Life::Kept => {}
                }
            }
        }
        if !call.answers().is_empty() {
            self.learn_kernel(call);
        }
    }

    fn add_object(&mut self, key: Key, kernel: Option<Rc<str>>) {
        let count = self.counts.entry(key.1).or_default();
        *count += 1;
        self.objects.insert(key, Object { number: *count, is_destroyed: false, kernel });
    }

    fn add_allocation(&mut self, place: (u32, u64), bytes: u64) {
        self.allocations_made += 1;
        self.allocations.insert(place, Allocation { number: self.allocations_made, bytes });
    }

    /// A kernel gets its name from a text in the same call, or from the kernel that it was made from.
    fn learn_kernel(&mut self, call: &Call) {
        let Some(handle) = call.values().filter(|value| value.kernel().is_some()).last() else { return };
        let from_another = || {
            let mut others = call.arguments.iter().filter(|value| value.kernel() != handle.kernel());
            others.find_map(|value| self.kernel_of(call, value).cloned())
        };
        let Some(name) = call.values().find_map(Value::text).map(Rc::from).or_else(from_another) else {
            return;
        };
        let Some(key) = key(call.thread.process, handle) else { return };
        match self.objects.get_mut(&key) {
            Some(object) if object.kernel.as_ref().is_none_or(|known| *known == name) => {
                object.kernel = Some(name)
            }
            // Its module was unloaded, and the driver has reused the handle.
            _ => self.add_object(key, Some(name)),
        }
    }

    fn kernel_of(&self, call: &Call, value: &Value) -> Option<&Rc<str>> {
        value.kernel()?;
        self.objects.get(&key(call.thread.process, value)?)?.kernel.as_ref()
    }

    /// The name of the kernel that a call launches or asks about.
    pub fn kernel(&self, call: &Call) -> Option<&Rc<str>> {
        call.arguments.iter().find_map(|value| self.kernel_of(call, value))
    }

    /// As in `stream2` or `memory5+0x100`.
    pub fn name(&self, call: &Call, value: &Value) -> Option<String> {
        let process = call.thread.process;
        match value.kind() {
            Kind::Handle(kind) => {
                let object = self.objects.get(&key(process, value)?)?;
                let kind = if kind == Handle::Function { Handle::Kernel } else { kind };
                Some(format!("{kind:?}{}", object.number).to_lowercase())
            }
            Kind::Address(_) => {
                let address = value.number()?;
                let ((_, start), allocation) =
                    self.allocations.range((process, 0)..=(process, address)).next_back()?;
                match address - start {
                    0 => Some(format!("memory{}", allocation.number)),
                    offset if offset < allocation.bytes => {
                        Some(format!("memory{}+{offset:#x}", allocation.number))
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

/// The size of the allocation that a call has made, or 0 if the call does not say.
fn bytes_of(call: &Call, address: &Value) -> u64 {
    let argument = |index: u8| {
        let field = call.symbol.description?.arguments.get(usize::from(index))?;
        call.values().find(|value| value.field.is_some_and(|other| std::ptr::eq(other, field)))?.number()
    };
    let bytes = match address.field.map(|field| field.extent) {
        Some(Extent::Bytes(amount)) => amount.field.and_then(argument),
        Some(Extent::Rows { height, pitch, .. }) => {
            argument(height).zip(argument(pitch)).map(|(a, b)| a.saturating_mul(b))
        }
        _ => None,
    };
    bytes.unwrap_or(0)
}
