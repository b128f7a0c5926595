//! What is left out of a recording, and what makes one impossible.

use super::arguments::ON_A_GPU;
use cuda_driver::Code;
use cuda_driver::description::{self, Handle, Kind, Life};
use recording::replay::Call;

/// These calls bear on no result, and are about this one machine or process.
pub fn is_left_out(name: &str) -> bool {
    const STARTS: [&str; 4] = ["cuProfiler", "cuLogs", "cuCoredump", "cuCheckpointProcessGet"];
    matches!(name, "cuGetExportTable" | "cuDeviceGetByPCIBusId" | "cuGraphDebugDotPrint")
        || STARTS.iter().any(|start| name.starts_with(start))
}

/// Whether it is up to this machine, or to the order of exit handlers, that the call has failed. The program has done without it.
pub fn is_a_passing_failure(call: &Call, code: Code) -> bool {
    let is_lack = matches!(code, Code::NOT_PERMITTED | Code::NOT_SUPPORTED | Code::NO_BINARY_FOR_GPU);
    matches!(code, Code::DEINITIALIZED | Code::OUT_OF_MEMORY)
        || (is_lack && call.symbol.form.makes_something())
}

pub fn why_undescribed(name: &str) -> String {
    match description::find(name).and_then(|call| call.opaque) {
        Some(reason) => reason.into(),
        None => "it is newer than this cuprobe, which cannot tell what it does".into(),
    }
}

/// Why a call that has succeeded cannot be replayed, if its name and its plain arguments show that.
pub fn obstacle(call: &Call) -> Option<&'static str> {
    let is_a_small_number = |kind| matches!(kind, Handle::Texture | Handle::Surface | Handle::Condition);
    let makes_a_small_number = call.symbol.form.arguments.iter().any(|field| {
        field.life == Life::Made && matches!(field.kind, Kind::Handle(kind) if is_a_small_number(kind))
    });
    let name = call.symbol.base();
    Some(match name {
        _ if makes_a_small_number => {
            "kernels get its handle as a small number, which cannot be told from others"
        }
        _ if name.starts_with("cuIpcOpen") || name.contains("Import") => {
            "it takes what another process has made"
        }
        _ if name.starts_with("cuCheckpoint") => "it acts on a process by its id",
        "cuParamSetv" | "cuParamSeti" => "it passes a kernel's parameters as before CUDA 4",
        "cuMemSetAccess" if call.value("location_type").is_some_and(|place| place.number() != ON_A_GPU) => {
            "it lets the host touch mapped blocks"
        }
        _ if call.handle(Handle::DeviceNode).is_some() => "it lets kernels change a graph",
        _ => return None,
    })
}
