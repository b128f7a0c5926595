//! The errors that programs get on a healthy GPU too.

use crate::Call;
use cuda_driver::Code;
use cuda_driver::description::{Life, Wait};

/// What an error says about the driver.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weight {
    /// Nothing: it is an answer like any other.
    Routine,
    /// Programs try this to see whether it works. It counts only if the program then stops working, and fails.
    Trial,
    Fault,
}

/// `is_started` says whether `cuInit` has succeeded in the process.
pub fn weigh(call: &Call, code: Code, is_started: bool) -> Weight {
    if call.symbol.is_private() {
        return weigh_private(code);
    }
    let name = call.symbol.base();
    match code {
        Code::NOT_READY if call.symbol.wait() == Wait::Polls => Weight::Routine,
        // Libraries clean up in exit handlers, which may run after the driver's own.
        Code::DEINITIALIZED if !begins_something(call) => Weight::Routine,
        // That is how a library finds out whether another has started the driver, or made a context current.
        Code::NOT_INITIALIZED if !is_started && name != "cuInit" && !begins_something(call) => {
            Weight::Routine
        }
        Code::INVALID_CONTEXT if matches!(name, "cuCtxGetDevice" | "cuCtxGetApiVersion") => Weight::Routine,
        Code::NOT_FOUND if name == "cuGetProcAddress" => Weight::Routine,
        // Allocators empty their caches and try again.
        Code::OUT_OF_MEMORY if begins_something(call) => Weight::Trial,
        Code::NOT_FOUND if name.starts_with("cuModuleGet") || name.starts_with("cuLibraryGet") => {
            Weight::Trial
        }
        Code::INVALID_VALUE if ASKED_BLINDLY.contains(&name) => Weight::Trial,
        Code::PEER_ACCESS_ALREADY_ENABLED
        | Code::PRIMARY_CONTEXT_ACTIVE
        | Code::HOST_MEMORY_ALREADY_REGISTERED
        | Code::GRAPH_EXEC_UPDATE_FAILURE
        | Code::NO_BINARY_FOR_GPU => Weight::Trial,
        _ => Weight::Fault,
    }
}

/// Programs ask these about memory that may not be CUDA's, or about what the driver may be too old to have.
const ASKED_BLINDLY: [&str; 8] = [
    "cuDeviceGetAttribute",
    "cuFuncGetParamInfo",
    "cuGetExportTable",
    "cuGetProcAddress",
    "cuKernelGetParamInfo",
    "cuMemHostGetDevicePointer",
    "cuMemRetainAllocationHandle",
    "cuPointerGetAttribute",
];

/// Nothing says what a private call returns: it may be a result, a number, an address, or nothing at all.
fn weigh_private(code: Code) -> Weight {
    match code {
        Code::NOT_SUPPORTED => Weight::Fault,
        _ if code.0 < Code::STUB_LIBRARY.0 || code.name().is_none() => Weight::Routine,
        _ => Weight::Trial,
    }
}

fn begins_something(call: &Call) -> bool {
    let makes = call
        .symbol
        .description
        .is_some_and(|call| call.arguments.iter().any(|field| field.life == Life::Made));
    makes || call.symbol.work().is_some_and(|work| work.computes())
}
