//! Names of a call that stand in for each other.

use crate::kit::*;

#[test]
fn another_name_of_a_call_stands_in_for_a_missing_one() {
    for (line, missing, stand_in) in [
        ("wedge_ab", "cuDevicePrimaryCtxRelease_v2", "cuDevicePrimaryCtxRelease"),
        ("context_churn --case churn", "cuDevicePrimaryCtxRelease_v2", "cuDevicePrimaryCtxRelease"),
        ("context_churn --case ipc", "cuIpcOpenMemHandle_v2", "cuIpcOpenMemHandle"),
        ("graph_replay --case replay", "cuGraphInstantiate_v2", "cuGraphInstantiateWithFlags"),
        (
            "graph_replay --case replay",
            "cuGraphInstantiate_v2,cuGraphInstantiateWithFlags",
            "cuGraphInstantiate",
        ),
        ("module_load --case entry_points", "cuGetProcAddress_v1", "cuGetProcAddress_v2"),
        ("module_load --case entry_points", "cuCtxSynchronize_v1", "cuCtxSynchronize_v2"),
        ("wedge_recover 1", "cuEventElapsedTime_v1", "cuEventElapsedTime_v2"),
        ("wedge_ab", "cuCtxSynchronize_v1", "cuCtxSynchronize_v2"),
        ("context_churn --case churn", "cuCtxCreate_v2", "cuCtxCreate_v4"),
        ("context_churn --case context_device", "cuCtxGetDevice_v1", "cuCtxGetDevice_v2"),
        ("graph_replay --case capture_id", "cuStreamGetCaptureInfo_v2", "cuStreamGetCaptureInfo_v3"),
        ("graph_replay --case exec_update", "cuGraphExecUpdate_v1", "cuGraphExecUpdate_v2"),
        ("graph_replay --case add_kernel_nodes", "cuGraphAddKernelNode_v1", "cuGraphAddKernelNode_v2"),
        ("graph_replay --case read_node", "cuGraphKernelNodeGetParams_v1", "cuGraphKernelNodeGetParams_v2"),
        ("graph_replay --case change_node", "cuGraphKernelNodeSetParams_v1", "cuGraphKernelNodeSetParams_v2"),
        (
            "graph_replay --case update_parameters",
            "cuGraphExecKernelNodeSetParams_v1",
            "cuGraphExecKernelNodeSetParams_v2",
        ),
    ] {
        let line = format!("{line} --route direct --trace");
        faulty(&line, &format!("missing call={missing}"))
            .run()
            .verdict("pass")
            .has(&format!("RETURN {stand_in} code=0 "));
        probe(&line).run().lacks(&format!("TRACE {stand_in} "));
    }
}

#[test]
fn an_older_name_is_not_held_to_what_only_the_newer_one_promises() {
    faulty("context_churn --cycles 1 --route direct", "missing call=cuDevicePrimaryCtxRelease_v2")
        .run()
        .verdict("pass")
        .has("CASE release_before_retain SKIP the library has no symbol cuDevicePrimaryCtxRelease_v2$");
}

#[test]
fn with_every_name_missing_the_oldest_decides_between_fail_and_skip() {
    faulty("context_churn --case churn", "missing call=cuDevicePrimaryCtxRelease")
        .run()
        .verdict("driver-error call=cuDevicePrimaryCtxRelease code=500");
    faulty(
        "graph_replay --case replay --route direct",
        "missing call=cuGraphInstantiate,cuGraphInstantiateWithFlags",
    )
    .run()
    .verdict("unsupported")
    .has("CASE replay SKIP the library has no symbol cuGraphInstantiate_v2$");
}
