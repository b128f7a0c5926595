//! The handles and allocations that the program holds, and the numbers that they have in the recording.

use cuda_driver::description::Handle;
use recording::replay::addresses::Addresses;
use recording::replay::{Memory, Object};
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct KnownHandle {
    pub object: Object,
    pub kind: Handle,
    /// Whether a call has made it. Others are found, and a driver may give a new one for the same thing each time.
    pub is_made: bool,
    /// How many more times it must be released before it ends.
    pub retains: u32,
    /// Of a kernel, once the driver has been asked.
    pub parameter_sizes: Option<Vec<usize>>,
}

#[derive(Default)]
pub struct Known {
    count: Object,
    handles: BTreeMap<Key, KnownHandle>,
    keys: BTreeMap<Object, Key>,
    pub addresses: Addresses,
    pub memories: BTreeMap<Object, Memory>,
    /// What ends with each object.
    children: BTreeMap<Object, Vec<Object>>,
}

type Key = (u8, u64);

/// A library's kernel can stand where a function does.
fn key(kind: Handle, value: u64) -> Key {
    (if kind == Handle::Kernel { Handle::Function } else { kind } as u8, value)
}

impl Known {
    pub fn new_object(&mut self) -> Object {
        self.count += 1;
        self.count
    }

    pub fn handle(&mut self, kind: Handle, value: u64) -> Option<&mut KnownHandle> {
        self.handles.get_mut(&key(kind, value))
    }

    pub fn add_handle(&mut self, kind: Handle, value: u64, is_made: bool, parent: Option<Object>) -> Object {
        let object = self.new_child(parent);
        self.handles.insert(
            key(kind, value),
            KnownHandle { object, kind, is_made, retains: 0, parameter_sizes: None },
        );
        self.keys.insert(object, key(kind, value));
        object
    }

    pub fn add_allocation(
        &mut self,
        start: u64,
        bytes: u64,
        memory: Memory,
        parent: Option<Object>,
    ) -> Object {
        let object = self.new_child(parent);
        self.addresses.add(object, start, bytes);
        self.memories.insert(object, memory);
        object
    }

    fn new_child(&mut self, parent: Option<Object>) -> Object {
        let object = self.new_object();
        if let Some(parent) = parent {
            self.children.entry(parent).or_default().push(object);
        }
        object
    }

    /// For a call that destroys it, or gives up one reference to it.
    pub fn destroy(&mut self, object: Object) -> Vec<Object> {
        match self.keys.get(&object).and_then(|key| self.handles.get_mut(key)) {
            Some(known) if known.retains > 0 => {
                known.retains -= 1;
                Vec::new()
            }
            _ => self.forget(object),
        }
    }

    /// Gives all that has ended with it, and the object itself unless it had ended before.
    fn forget(&mut self, object: Object) -> Vec<Object> {
        let mut ended = self.forget_children(object);
        let key = self.keys.remove(&object);
        if let Some(key) = key.filter(|key| self.handles.get(key).is_some_and(|known| known.object == object))
        {
            self.handles.remove(&key);
        }
        self.addresses.remove(object);
        if key.is_some() || self.memories.remove(&object).is_some() {
            ended.push(object);
        }
        ended
    }

    pub fn forget_children(&mut self, parent: Object) -> Vec<Object> {
        self.children
            .remove(&parent)
            .unwrap_or_default()
            .into_iter()
            .flat_map(|child| self.forget(child))
            .collect()
    }
}
