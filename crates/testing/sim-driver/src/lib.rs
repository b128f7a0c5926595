//! A `libcuda.so.1` that needs no GPU. It runs the project's own kernels on the host, each stream
//! on a thread of its own, and refuses what a real driver refuses. It has only what probes call.
//!
//! `CUPROBE_SIM` changes the device: see `settings.rs`.
#![allow(unsafe_code, non_snake_case, clippy::too_many_arguments)]

/// Exports driver calls. A body gives a [`api::Result`].
macro_rules! export {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name($($argument: $type),*) -> cuda_driver::Code {
            let body = move || -> $crate::api::Result { $body };
            body().err().unwrap_or(cuda_driver::Code::SUCCESS)
        }
    )*};
}

mod api;
mod context;
mod copy;
mod device;
mod entry_points;
mod graph;
mod graph_nodes;
mod image;
mod launch;
mod memory;
mod module;
mod pointer;
mod pool;
mod program;
mod queue;
mod region;
mod settings;
mod state;
mod stream;
mod versions;
mod virtual_memory;
