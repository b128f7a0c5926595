//! Everything that the driver remembers, behind one lock. No call waits while it holds the lock.

use crate::api::{Handle, Result, ensure};
use crate::program::{Kernel, Program};
use crate::queue::{Event, Fence, Node, Stream};
use crate::region::{Pool, Region};
use crate::user_object::UserObject;
use cuda_driver::Code;
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

thread_local! {
    /// A context's handle is also that of its default stream.
    pub static CURRENT: Cell<Handle> = const { Cell::new(0) };
}

#[derive(Default)]
pub struct State {
    pub initialised: bool,
    pub sticky: Option<Code>,
    last_handle: Handle,
    /// For each device that has one: its handle, and how often it is retained.
    pub primaries: BTreeMap<i32, (Handle, u32)>,
    pub primary_flags: BTreeMap<i32, u32>,
    /// Those of the contexts that are not primary.
    pub created_flags: BTreeMap<Handle, u32>,
    /// Each with its device.
    pub contexts: BTreeMap<Handle, i32>,
    /// A context, and one on another device whose memory its kernels may reach.
    pub peer_access: BTreeSet<(Handle, Handle)>,
    pub streams: BTreeMap<Handle, Stream>,
    pub events: BTreeMap<Handle, Event>,
    pub untimed_events: BTreeSet<Handle>,
    /// Each with its context. A library has none.
    pub modules: BTreeMap<Handle, (Option<Handle>, &'static Program)>,
    /// Each with its module.
    pub functions: BTreeMap<Handle, (Handle, &'static Kernel)>,
    /// What has been set, by function and attribute.
    pub function_attributes: BTreeMap<(Handle, i32), i32>,
    /// The graphs whose capture has been spoilt.
    pub invalidated: BTreeSet<Handle>,
    pub graphs: BTreeMap<Handle, Vec<Node>>,
    /// The latest launch of each graph, which the next one must follow.
    pub graph_launches: BTreeMap<Handle, Fence>,
    /// The references that the program holds, and those of each graph.
    pub user_objects: BTreeMap<Handle, Vec<Arc<UserObject>>>,
    pub regions: BTreeMap<u64, Region>,
    pub reservations: BTreeMap<u64, usize>,
    /// Each with its reference count.
    pub physical: BTreeMap<Handle, (File, u32)>,
    pub pools: BTreeMap<Handle, Pool>,
    /// For each device on which the program has set one.
    pub device_pools: BTreeMap<i32, Handle>,
}

impl State {
    pub fn new_handle(&mut self) -> Handle {
        self.last_handle += 0x10;
        0x5100_0000 + self.last_handle
    }
}

pub type Guard = MutexGuard<'static, State>;

pub fn lock() -> Guard {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The state, for a call that needs `cuInit`.
pub fn initialised() -> Result<Guard> {
    let state = lock();
    ensure(state.initialised, Code::NOT_INITIALIZED)?;
    Ok(state)
}

/// The state, for a call that needs a current context which has not faulted.
pub fn in_context() -> Result<Guard> {
    let state = initialised()?;
    ensure(state.contexts.contains_key(&CURRENT.get()), Code::INVALID_CONTEXT)?;
    state.sticky.map_or(Ok(()), Err)?;
    Ok(state)
}
