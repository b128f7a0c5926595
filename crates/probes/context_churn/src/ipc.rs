//! Device memory that a second process opens by its handle.

use probe_core::{Attribute, Code, Outcome, Pair, Run, Stop};

/// Words in half of a 2 MiB allocation. The driver packs smaller allocations together, so an IPC handle would
/// share their neighbours too.
const HALF: usize = 1 << 18;

pub fn share(run: &Run) -> Outcome {
    // The calls are far older than their attribute.
    let can_advertise = run.cuda_version() >= 12000;
    if can_advertise {
        run.require(Attribute::IPC_EVENT_SUPPORTED)?;
    }
    let start = run.mem_alloc(8 * HALF)?;
    let outcome = Pair::over(run, start, HALF).check_with_peer(run, |input| match run.ipc_export(start) {
        Err(error) if error.code == Code::NOT_SUPPORTED && !can_advertise => {
            Err(Stop::Skip("the driver refuses memory handles, and is too old to advertise them".into()))
        }
        Err(error) if error.code == Code::NOT_SUPPORTED && run.attribute(Attribute::INTEGRATED)? == 1 => {
            Err(Stop::Skip("an integrated GPU shares events between processes, but no memory".into()))
        }
        handle => run.ask_peer(&[&handle?[..], input].concat()),
    });
    if matches!(outcome, Ok(()) | Err(Stop::Skip(_))) {
        run.mem_free(start)?;
    }
    outcome
}

/// In the second process.
pub fn open(run: &Run, request: &[u8]) -> Outcome {
    let (handle, input) = request.split_first_chunk().expect("a request starts with the handle");
    let start = match run.ipc_open(*handle) {
        Err(error) if error.code == Code::INVALID_HANDLE && is_driven_by_windows(run)? => {
            return Err(Stop::Skip("the handle is refused, which is known of WSL2".into()));
        }
        opened => opened?,
    };
    Pair::over(run, start, HALF).check_as_peer(run, input)?;
    Ok(run.ipc_close(start)?)
}

/// From Pascal on, only Windows's driver gives a discrete GPU managed memory without concurrent access. A remoting
/// layer may say the same, and its refusal is a failure, so Windows's time limit on kernels must be there too.
fn is_driven_by_windows(run: &Run) -> Outcome<bool> {
    Ok(run.compute_capability() >= (6, 0)
        && run.attribute(Attribute::INTEGRATED)? == 0
        && run.attribute(Attribute::KERNEL_EXEC_TIMEOUT)? == 1
        && run.attribute(Attribute::MANAGED_MEMORY)? == 1
        && run.attribute(Attribute::CONCURRENT_MANAGED_ACCESS)? == 0)
}
