//! The table of driver calls: its versions and signatures, and names that stand in for each other.

use crate::support::*;
use probe_core::driver::abi::*;
use std::mem::offset_of;

macro_rules! rows {
    ($($(#[$mark:ident])? $version:literal $name:ident($($argument:ident: $type:ty),*);)*) => {
        const ROWS: &[(&str, i32, &[usize])] = &[$((stringify!($name), $version, &[$(size_of::<$type>()),*])),*];
    };
}

probe_core::call_table!(rows);

const HEADERS: &str = ".toolchain/nvidia/cu13/include";

fn compile_with_cuda_h(source: &str) {
    let file = file_with(format!("#include <cuda.h>\n{source}"));
    shell(&root(), &format!("g++ -std=c++17 -fsyntax-only -I {HEADERS} -x c++ '{}'", file.path().display()));
}

/// The toolkit has a type for each version of each call, such as `PFN_cuMemAlloc_v3020`.
#[test]
fn every_row_has_the_version_and_the_parameter_sizes_of_the_toolkits_header() {
    let typedefs = std::fs::read_to_string(root().join(HEADERS).join("cudaTypedefs.h")).unwrap();
    let mut source = String::from(
        "#include <type_traits>
        template <size_t...> struct Sizes {};
        template <class... P> Sizes<sizeof(P)...> sizes(CUresult (*)(P...));\n",
    );
    for (name, version, sizes) in ROWS {
        let pointer = format!("PFN_{}_v{version}", base_name(name));
        // Including the header would not do: it hides superseded versions from all but the driver's own build.
        let typedef = typedefs.lines().find(|line| line.contains(&format!("{pointer})")));
        let typedef = typedef.unwrap_or_else(|| panic!("the header has no {pointer}"));
        let sizes = sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
        source += &format!(
            "{typedef}\nstatic_assert(std::is_same_v<decltype(sizes({pointer}())), Sizes<{sizes}>>);\n"
        );
    }
    compile_with_cuda_h(&source);
    assert_eq!(version_of("cuCtxSynchronize_v2"), Some(13000));
}

#[test]
fn our_structures_have_the_layouts_of_the_toolkits_header() {
    let facts = [
        ("sizeof(CUlaunchConfig)", size_of::<LaunchConfig>()),
        ("offsetof(CUlaunchConfig, hStream)", offset_of!(LaunchConfig, stream)),
        ("offsetof(CUlaunchConfig, numAttrs)", offset_of!(LaunchConfig, attribute_count)),
        ("sizeof(CUlaunchAttribute)", size_of::<LaunchAttribute>()),
        ("sizeof(CUDA_KERNEL_NODE_PARAMS_v2)", size_of::<KernelNode>()),
        ("offsetof(CUDA_KERNEL_NODE_PARAMS_v2, kern)", offset_of!(KernelNode, kernel)),
        ("sizeof(CUgraphExecUpdateResultInfo)", size_of::<UpdateResult>()),
        ("sizeof(CUmemAllocationProp)", size_of::<AllocationProperties>()),
        ("offsetof(CUmemAllocationProp, location)", offset_of!(MemoryKind, location)),
        ("sizeof(CUmemPoolProps)", size_of::<PoolProperties>()),
        ("offsetof(CUmemPoolProps, location)", offset_of!(MemoryKind, location)),
        ("sizeof(CUmemAccessDesc)", size_of::<Access>()),
    ];
    let asserts = facts.map(|(theirs, ours)| format!("static_assert({theirs} == {ours});\n"));
    compile_with_cuda_h(&format!("#include <cstddef>\n{}", asserts.concat()));
}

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

#[test]
fn every_error_code_has_the_name_that_the_toolkits_header_gives_it() {
    let header = std::fs::read_to_string(root().join(HEADERS).join("cuda.h")).unwrap();
    let member = regex_lite::Regex::new(r"(?m)^\s*(CUDA_ERROR_\w+)\s*= (\d+)").unwrap();
    let members: Vec<_> = member.captures_iter(&header).map(|found| found.extract().1).collect();
    assert!(members.len() > 90);
    for [name, number] in members {
        let ours = Code(number.parse().unwrap()).name();
        assert_eq!(ours.as_deref(), Some(name));
    }
}
