//! The bugs depend on the sequence of driver calls, so each port's is pinned.

use crate::kit::*;

const START: &str =
    "dlopen cuDriverGetVersion cuInit cuDeviceGet cuDeviceGetName cuDeviceGetAttribute*3 cuDeviceTotalMem_v2
    cuDeviceGetCount cuDeviceGetAttribute*3 cuDevicePrimaryCtxRetain cuCtxSetCurrent";
const END: &str = "cuDevicePrimaryCtxRelease_v2 exit";
const LOAD: &str = "cuModuleLoadData cuModuleGetFunction";

/// Asserts the calls between set-up and teardown. `name*3` stands for three.
#[track_caller]
fn assert_calls(line: &str, fault: &str, expected: &str) {
    let all = format!("{START} {expected} {END}");
    let repeated = |word| {
        str::split_once(word, '*').map_or(vec![word], |(call, times)| vec![call; times.parse().unwrap()])
    };
    let expected: Vec<_> = all.split_whitespace().flat_map(repeated).collect();
    for flag in ["--no-extras", "--classic"] {
        let done = faulty(&format!("{line} {flag} --route direct --trace"), fault).run();
        assert_eq!(done.calls(), expected, "{line} {flag} under {fault}");
        assert_eq!(done.status.success(), fault == "none", "{}", done.stdout);
    }

    // By default, from the first allocation on, these are the calls of the original, built with CUDA 13.0.
    let done = faulty(&format!("{line} --classic --trace"), fault).run();
    let from_first_allocation =
        |calls: &[&str]| calls.iter().position(|call| *call == "cuMemAlloc_v2").unwrap();
    let mut expected: Vec<_> =
        expected[from_first_allocation(&expected)..].iter().map(|call| as_the_runtime(call)).collect();
    expected.insert(expected.len() - 2, "cuLibraryUnload");
    assert_eq!(done.calls()[from_first_allocation(&done.calls())..], expected, "{line} under {fault}");
}

fn as_the_runtime(call: &str) -> &str {
    match call {
        "cuModuleLoadData" => "cuLibraryLoadData",
        "cuModuleGetFunction" => "cuLibraryGetKernel",
        "cuCtxSynchronize" => "cuCtxSynchronize_v2",
        "cuEventElapsedTime" => "cuEventElapsedTime_v2",
        _ => call,
    }
}

#[test]
fn wedge_recover() {
    let attempt = |load| {
        format!(
            "cuEventCreate*2 cuEventRecord {load} cuLaunchKernel cuEventRecord cuCtxSynchronize
             cuEventElapsedTime cuEventDestroy_v2*2 cuMemcpyDtoH_v2 "
        )
    };
    let calls = |attempts| {
        format!(
            "cuMemAlloc_v2*3 cuMemcpyHtoD_v2*2 {} cuMemcpyHtoD_v2*2 {}",
            attempt(LOAD),
            attempt("").repeat(attempts)
        )
    };
    assert_calls("wedge_recover 2 0", "none", &calls(1));
    assert_calls("wedge_recover 2 0", "drop-launch from=2", &calls(4));
}

#[test]
fn wedge_ab() {
    let step = |load| format!("cuMemcpyHtoD_v2*2 {load} cuLaunchKernel cuCtxSynchronize cuMemcpyDtoH_v2 ");
    let calls = format!("cuMemAlloc_v2*3 {}", [LOAD, "cuModuleGetFunction", "", ""].map(step).concat());
    assert_calls("wedge_ab", "none", &calls);
    assert_calls("wedge_ab", "drop-launch from=2", &calls);
}

#[test]
fn streams_events_probe() {
    let sum = |load| format!("cuMemcpyHtoDAsync_v2*2 {load} cuLaunchKernel cuEventRecord ");
    let calls = format!(
        "{} cuEventCreate*2 cuEventRecord {}
         cuStreamWaitEvent cuModuleGetFunction cuLaunchKernel cuEventRecord cuStreamWaitEvent cuLaunchKernel
         cuMemcpyDtoHAsync_v2*3 cuEventRecord cuStreamSynchronize*3 cuEventElapsedTime",
        "cuMemAlloc_v2*3 cuStreamCreate cuEventCreate ".repeat(3),
        [LOAD, "", ""].map(sum).concat(),
    );
    assert_calls("streams_events_probe --seed 1", "none", &calls);
    assert_calls("streams_events_probe", "drop-launch from=2", &calls);
}

#[test]
fn victory_atomics() {
    let calls = format!(
        "cuMemAlloc_v2*3 cuMemcpyHtoD_v2 cuMemsetD8_v2*2 {LOAD} cuLaunchKernel cuCtxSynchronize cuMemcpyDtoH_v2*2"
    );
    assert_calls("victory_atomics", "none", &format!("{calls} cuMemFree_v2*3"));
    assert_calls("victory_atomics", "drop-launch", &calls);
}

#[test]
fn extras_come_after_the_original_experiment() {
    for name in ports().iter().map(String::as_str) {
        let (plain, full) =
            (probe(&format!("{name} --trace --no-extras")).run(), probe(&format!("{name} --trace")).run());
        let is_teardown =
            |call: &&str| ["cuMemFree_v2", "cuLibraryUnload"].contains(call) || END.contains(*call);
        let experiment: Vec<_> = plain.calls().into_iter().take_while(|call| !is_teardown(call)).collect();
        assert_eq!(full.calls()[..experiment.len()], experiment, "{name}");
    }
}

#[test]
fn diagnosis_only_reads() {
    for fault in ["drop-launch from=2", "lose-upload", "corrupt-readback"] {
        let looking = faulty("wedge_ab --trace", fault).run();
        let blind = faulty("wedge_ab --trace --no-extras", fault).run();
        let not_reading = |done: &Done| {
            let mut calls = done.calls();
            calls.retain(|call| !["cuMemcpyDtoH_v2", "cuLibraryGetGlobal"].contains(call));
            calls.join(" ")
        };
        assert_eq!(not_reading(&looking), not_reading(&blind));
        assert!(looking.calls().len() > blind.calls().len());
    }
}
