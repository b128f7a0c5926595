//! Which faults are injected, and the verdict that each must get.

/// A fault, and how its verdict must start. A bare word is the stage of a wrong-data verdict.
pub type Fault = (&'static str, &'static str);

/// The ports meet each data fault on all of these schedules; the other probes on the first two.
pub const SCHEDULES: [&str; 5] = ["", "once=2", "from=3", "for_ms=2", "percent=50 seed=1"];

pub const DATA_FAULTS: &[Fault] = &[
    ("drop-launch", "launch"),
    ("short-launch", "launch"),
    ("lose-upload", "upload"),
    ("truncate-upload", "upload"),
    ("misplace-upload", "upload"),
    ("corrupt-upload", "upload"),
    ("lose-readback", "readback"),
    ("truncate-readback", "readback"),
    ("misplace-readback", "readback"),
    ("corrupt-readback", "readback"),
    ("stale-readback", "readback"),
    ("zero-readback", "readback"),
    ("late-readback delay_ms=20", "readback"),
    ("lose-memset", "memset"),
    ("truncate-memset", "memset"),
    ("ignore-wait", "ordering"),
];

pub const CALL_FAULTS: &[Fault] = &[
    ("error call=cuLaunchKernel code=719", "driver-error call=cuLaunchKernel code=719"),
    ("error call=cuMemAlloc code=12345", "driver-error call=cuMemAlloc_v2 code=12345"),
    ("missing call=cuLaunchKernel", "driver-error call=cuLaunchKernel code=500"),
    ("hang call=dlopen", "hang call=dlopen"),
    ("hang call=cuLaunchKernel", "hang call=cuLaunchKernel"),
    ("hang call=exit", "hang call=exit"),
    ("crash call=cuLibraryLoadData", "crash call=cuLibraryLoadData signal=SIGSEGV"),
    ("exit call=cuLaunchKernel", "crash call=cuLaunchKernel signal=none"),
];

/// Arguments that keep a probe short when it meets every fault.
pub fn brief_arguments(probe: &str) -> &'static str {
    match probe {
        "wedge_recover" => "4 0",
        "device_memory" => "--size 4M",
        "context_hold" => "--wait 0",
        "context_churn" => "--cycles 1",
        _ => "",
    }
}
