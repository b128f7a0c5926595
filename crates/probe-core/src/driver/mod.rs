//! libcuda, thinly: one method is one driver call, and nothing is called on drop.
//!
//! The bugs under test depend on the exact sequence of calls, so a handle is released only by the
//! method that consumes it. Search these pages for a symbol, such as `cuMemAlloc`, to find its method.
//!
//! The methods are safe to call in this sense: no answer of the driver can become an invalid Rust value,
//! and it downloads only into [`HostMemory`], which Rust never frees. They do not check device
//! addresses, or that a handle's context still exists. It is for the driver to refuse a wrong one.
#![allow(unsafe_code)]

pub mod abi;
mod arguments;
mod attribute;
mod byte_ranges;
mod code;
mod code_names;
mod context;
mod cpu;
mod device;
mod entry_points;
mod graph;
mod graph_nodes;
mod host_memory;
pub mod identity;
pub mod jit;
mod kernel;
mod launch;
mod library;
mod loader;
mod memory;
mod pointer;
mod pool;
mod route;
mod stream;
mod structures;
mod table;
mod virtual_memory;

pub use attribute::Attribute;
pub use byte_ranges::Address;
pub use code::{Code, Error, Result};
pub use context::{Context, PrimaryState};
pub use cpu::vectorised;
pub use device::Device;
pub use entry_points::{DefaultStream, Lookup};
pub use graph::{CaptureStatus, Graph, GraphExec};
pub use graph_nodes::{Node, NodeLaunch};
pub use host_memory::{HostMemory, memory_file, page_size};
pub use kernel::{Function, FunctionAttribute, Kernel, Module, Ptr, lasting_copy};
pub use launch::{Parameters, Shape};
pub use library::{Driver, Unwatched, Watcher};
pub use memory::{IpcHandle, Rows, Word, as_words};
pub use pointer::PointerAttribute;
pub use pool::{Pool, PoolAttribute};
pub use route::Route;
pub use stream::{Event, Stream};
pub use structures::{LaunchAttribute, Location, MemoryKind};
pub use virtual_memory::{Physical, may_use_numa};
