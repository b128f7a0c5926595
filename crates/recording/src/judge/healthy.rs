//! The errors that programs get on a healthy GPU too.

use crate::{Call, text};
use cuda_driver::Code;
use cuda_driver::description::{Kind, Life, Wait};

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
        return weigh_private(&call.symbol.name, code);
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
        // Programs ask for memory that other machines can import, and then make do without.
        Code::NOT_PERMITTED | Code::NOT_SUPPORTED if asks_for_a_fabric_handle(call) => Weight::Trial,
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
const ASKED_BLINDLY: [&str; 7] = [
    "cuDeviceGetAttribute",
    "cuFuncGetParamInfo",
    "cuGetExportTable",
    "cuKernelGetParamInfo",
    "cuMemHostGetDevicePointer",
    "cuMemRetainAllocationHandle",
    "cuPointerGetAttribute",
];

/// Nothing says what a private call returns: it may be a result, a number, an address, or nothing at all.
fn weigh_private(name: &str, code: Code) -> Weight {
    match (name, code) {
        // The runtime asks for its data in a context before it has stored any.
        ("table-c693336e[2]", Code::INVALID_CONTEXT | Code::INVALID_HANDLE) => Weight::Routine,
        // NVRTC gets this when it has not compiled the same code before.
        ("table-da9151d3[3]", Code::NOT_FOUND) => Weight::Routine,
        (_, Code::NOT_SUPPORTED) => Weight::Fault,
        _ if code.0 < Code::STUB_LIBRARY.0 || code.name().is_none() => Weight::Routine,
        _ => Weight::Trial,
    }
}

/// Whether it is up to the machine or the moment that a call gets this error.
pub fn may_vary(call: &Call, code: Code) -> bool {
    match code {
        Code::OUT_OF_MEMORY | Code::NO_BINARY_FOR_GPU => true,
        Code::INVALID_VALUE => call.symbol.base() == "cuDeviceGetAttribute",
        _ => asks_for_a_fabric_handle(call),
    }
}

fn asks_for_a_fabric_handle(call: &Call) -> bool {
    call.arguments
        .iter()
        .any(|value| matches!(value.kind(), Kind::Flags(_)) && text::word(value).contains("_FABRIC"))
}

fn begins_something(call: &Call) -> bool {
    let makes = call
        .symbol
        .description
        .is_some_and(|call| call.arguments.iter().any(|field| field.life == Life::Made));
    makes || call.symbol.work().is_some_and(|work| work.computes())
}
