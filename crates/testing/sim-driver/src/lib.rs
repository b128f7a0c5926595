//! A `libcuda.so.1` that needs no GPU. It runs the project's own kernels on the host, each stream
//! on a thread of its own, and refuses what a real driver refuses. It has the calls that real programs make, and those
//! of every probe but `api_sweep`.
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
mod capture;
mod context;
mod copy;
mod device;
mod entry_points;
mod event;
mod function;
mod graph;
mod graph_nodes;
mod image;
mod launch;
mod memory;
mod module;
mod occupancy;
mod pointer;
mod pool;
mod program;
mod queue;
mod region;
mod settings;
mod state;
mod stream;
mod tensor_map;
mod user_object;
mod versions;
mod virtual_memory;
