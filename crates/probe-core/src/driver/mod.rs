//! libcuda, thinly: one method is one driver call, and nothing is called on drop.
//!
//! The bugs under test depend on the exact sequence of calls, so a handle is released only by the
//! method that consumes it. Host memory that is not released stays valid, because a faulty driver
//! may still write to it.
#![allow(unsafe_code)]

pub mod abi;
mod code;
mod device;
mod graph;
mod host_memory;
pub mod identity;
mod kernel;
mod library;
mod memory;
mod stream;
mod virtual_memory;

pub use code::{Code, Error, Result};
pub use device::{Attribute, Context, Device};
pub use graph::{Graph, GraphExec, Node};
pub use host_memory::{HostMemory, memory_file};
pub use kernel::{Function, Kernel, Module, Parameters, Ptr, Shape};
pub use library::{Driver, Unwatched, Watcher};
pub use memory::{IpcHandle, Rows, Word, as_words};
pub use stream::{Event, Stream};
pub use virtual_memory::Physical;

/// Runs a call that fills in one value, and returns that value.
fn output<T>(mut value: T, call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    call(&raw mut value).map(|()| value)
}
