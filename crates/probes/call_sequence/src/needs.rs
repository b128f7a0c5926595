//! Whether the device and the library have what a script needs.

use probe_core::Need::{AnySymbol, SecondContext};
use probe_core::driver::vendor::{Runtime, runtime_counterpart};
use probe_core::{Attribute, Code, Outcome, Run, Stop, Stream};
use sequence::plan::Need;

pub const ONLY_ONE_CONTEXT: &str = "the CUDA runtime cannot make a second context";

/// Gives the reason for a skip if the device or the driver lacks this.
pub fn ask(run: &Run, need: Need) -> Outcome<Option<String>> {
    if let Some(reason) = run.runtime().and_then(|runtime| lack_in(runtime, need)) {
        return Ok(Some(reason));
    }
    let answer = match need {
        Need::Mapping => run.require(Attribute::CAN_MAP_HOST_MEMORY),
        Need::Registering => run.require(Attribute::HOST_REGISTER_SUPPORTED),
        Need::Managed => run.require(Attribute::MANAGED_MEMORY),
        Need::ConcurrentManaged => run.require(Attribute::CONCURRENT_MANAGED_ACCESS),
        Need::UnifiedAddressing => run.require(Attribute::UNIFIED_ADDRESSING),
        Need::SecondContext => SecondContext.require(run),
        Need::Callbacks => require_callbacks(run),
        Need::Graphs => require_graphs(run),
    };
    match answer {
        Err(Stop::Skip(reason)) => Ok(Some(reason)),
        Err(Stop::Driver { error, .. }) if error.is_optional_symbol() => {
            let counterpart = run.runtime().and(runtime_counterpart(error.call));
            Ok(Some(format!("the library has no symbol {}", counterpart.unwrap_or(error.call))))
        }
        other => other.map(|()| None),
    }
}

fn lack_in(runtime: &Runtime, need: Need) -> Option<String> {
    let calls: &[&str] = match need {
        Need::SecondContext => return Some(ONLY_ONE_CONTEXT.into()),
        Need::Mapping => &["cudaHostGetDevicePointer"],
        Need::Registering => &["cudaHostRegister", "cudaHostUnregister"],
        Need::Managed | Need::ConcurrentManaged => &["cudaMallocManaged"],
        // These are asked of the driver, for which the runtime stands in.
        Need::UnifiedAddressing | Need::Callbacks | Need::Graphs => &[],
    };
    calls.iter().find(|call| !runtime.has(call)).map(|call| format!("the library has no symbol {call}"))
}

fn require_graphs(run: &Run) -> Outcome {
    const CALLS: [&[&str]; 6] = [
        &["cuStreamBeginCapture_v2"],
        &["cuStreamEndCapture"],
        &["cuGraphInstantiate_v2", "cuGraphInstantiateWithFlags"],
        &["cuGraphLaunch"],
        &["cuGraphDestroy"],
        &["cuGraphExecDestroy"],
    ];
    for names in CALLS {
        AnySymbol(names).require(run)?;
    }
    Ok(())
}

/// Before Volta, MPS has no host callbacks and no attribute says so. On such a GPU, this tries one.
fn require_callbacks(run: &Run) -> Outcome {
    AnySymbol(&["cuLaunchHostFunc"]).require(run)?;
    if run.compute_capability() >= (7, 0) {
        return Ok(());
    }
    match run.launch_host_function(Stream::DEFAULT, || ()) {
        Err(error) if error.code == Code::NOT_SUPPORTED => {
            Err(Stop::Skip("host callbacks are not supported before Volta".into()))
        }
        other => Ok(other?),
    }
}
