//! `--trace` has what it takes to find a call in the log of a device.

use crate::kit::*;
use probe_core::contract::field;

#[test]
fn a_call_has_its_time_and_its_arguments_after_its_name() {
    let done = probe("streams_events_probe --trace --no-extras").run();
    let calls = done.lines(r"TRACE \w+ time=\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z thread=\d+");
    assert_eq!(calls, done.lines("TRACE"));
    assert!(calls.is_sorted_by_key(|line| field(line, "time")));

    let first = |call: &str, key| field(done.has(call).lines(call)[0], key).unwrap();
    let (address, stream) =
        (first("RETURN cuMemAlloc_v2", "address"), first("RETURN cuStreamCreate", "stream"));
    assert_eq!(address, first("DPTRS", "da0"));
    let host = first("HPTRS", "ha0");
    done.has(&format!(
        "TRACE cuMemcpyHtoDAsync_v2 .* to={address} from={host} bytes=262144 stream={stream}$"
    ));
    let function = first("RETURN cuLibraryGetKernel", "kernel");
    done.has("TRACE cuLibraryGetKernel .* name=vadd$").has(&format!(
        "TRACE cuLaunchKernel .* function={function} grid_x=256 grid_y=1 grid_z=1 block_x=256 block_y=1 block_z=1 \
         shared_bytes=0 stream={stream} parameters={address},0x[0-9a-f]+,0x[0-9a-f]+,0x10000$"
    ));
}

#[test]
fn a_shape_that_lies_in_a_structure_is_shown_too() {
    let shape = r"grid_x=\d+ grid_y=1 grid_z=1 block_x=256 block_y=1 block_z=1 shared_bytes=0";
    probe("launch_config --trace")
        .run()
        .verdict("pass")
        .has(&format!("TRACE cuLaunchKernelEx .* {shape} stream=0x"));
    let graphs = probe("graph_replay --trace").run();
    graphs
        .verdict("pass")
        .has(&format!("TRACE cuGraphAddKernelNode_v2 .* function=0x[0-9a-f]+ {shape} parameters=0x"));
    graphs.has(r"TRACE cuGraphAddMemsetNode .* count=0 to=0x[0-9a-f]+ .* width=\d+ height=1 ");
    probe("device_memory --size 4M --trace")
        .run()
        .has("TRACE cuMemcpy2DUnaligned_v2 .* to=0x.* width_bytes=");
}

#[test]
fn flags_have_their_names_and_parameters_their_values() {
    probe("host_memory --case mapped --trace")
        .run()
        .has("TRACE cuMemHostAlloc .* flags=CU_MEMHOSTALLOC_DEVICEMAP$")
        .has("TRACE cuDeviceGetAttribute .* attribute=CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY device=0$")
        .has("RETURN cuDeviceGetAttribute .* value=9$");
    probe("launch_abi --case parameters_320 --trace")
        .run()
        .has("TRACE cuLaunchKernel .* parameters=.*320_bytes:[0-9a-f]{32}");
    probe("launch_config --case packed_parameters --case cooperative_attribute --trace")
        .run()
        .has(r"TRACE cuLaunchKernel .* extra=\d+_bytes:")
        .has("TRACE cuLaunchKernelEx .* attribute=CU_LAUNCH_ATTRIBUTE_COOPERATIVE is_cooperative=1 ");
    probe("context_churn --case primary_flags --trace")
        .run()
        .has("TRACE cuDevicePrimaryCtxSetFlags_v2 .* flags=CU_CTX_SCHED_");
}

#[test]
fn every_probe_passes_while_it_is_traced() {
    for name in simulated_probes().iter().filter(|name| *name != "call_sequence") {
        probe(&format!("{name} --trace --route runtime"))
            .env("CUPROBE_SIM", "devices=2")
            .run()
            .verdict("pass");
    }
}

#[test]
fn the_calls_of_a_diagnosis_are_marked_and_no_others() {
    for fault in ["drop-launch from=2", "corrupt-readback", "error call=cuLaunchKernel code=1"] {
        let (looking, blind) =
            (faulty("wedge_ab --trace", fault).run(), faulty("wedge_ab --trace --no-extras", fault).run());
        let unmarked = |done: &Done| -> Vec<String> {
            let lines = done.lines("TRACE").into_iter().filter(|line| !line.ends_with(" diagnosis=yes"));
            lines.map(|line| line.split(' ').nth(1).unwrap().into()).collect()
        };
        assert_eq!(unmarked(looking.has("TRACE .* diagnosis=yes$")), unmarked(&blind), "{fault}");
    }
    run_script("device a 4K; device b 4K; launch mix a to b", "--trace", "drop-launch")
        .has("TRACE cuMemcpyDtoH_v2 .* diagnosis=yes$");
    probe("wedge_ab --trace").run().lacks(".*diagnosis");
}
