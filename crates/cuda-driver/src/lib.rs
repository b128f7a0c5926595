//! The CUDA driver API: [one description](description) of all its calls, and a thin way to make them.
//!
//! One method of [`Driver`] is one driver call, and nothing is called on drop. The bugs under test depend on the
//! exact sequence of calls, so a handle is released only by the method that consumes it. Search these pages for a
//! symbol, such as `cuMemAlloc`, to find its method. The plain methods are generated from `rows/`.
//!
//! [`vendor`] has the little that probes call of the CUDA runtime, cuBLAS, cuFFT and NVML.
//!
//! The methods are safe to call in this sense: no answer of the driver can become an invalid Rust value,
//! and it downloads only into [`HostMemory`], which Rust never frees. They do not check device
//! addresses, or that a handle's context still exists. It is for the driver to refuse a wrong one.
#![allow(unsafe_code)]
#![deny(missing_docs)]

#[macro_use]
#[allow(unused_parens, clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated {
    use crate::abi::sys;
    use crate::code::{UNANSWERED, is_done};
    use crate::{Driver, Function, Result};

    include!(concat!(env!("OUT_DIR"), "/methods.rs"));
}

pub mod abi;
mod byte_ranges;
mod code;
mod context;
mod cpu;
pub mod described;
pub mod description;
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
mod trace;
mod values;
pub mod vendor;
mod virtual_memory;

pub use byte_ranges::Address;
pub use code::{Error, Result};
pub use cpu::vectorised;
pub use entry_points::{DefaultStream, Lookup};
pub use generated::*;
pub use graph_nodes::NodeLaunch;
pub use host_memory::{HostMemory, memory_file, memory_file_with_path, page_size};
pub use kernel::{Function, Kernel, Module, Ptr, lasting_copy};
pub use launch::{LaunchAttribute, Parameters, Shape};
pub use library::{Driver, Unwatched, Watcher};
pub use loader::loader_found_no_file;
pub use memory::{IpcHandle, Rows, Word, as_words};
pub use route::Route;
pub use values::Values;
pub use virtual_memory::{Location, MemoryKind, may_use_numa};
