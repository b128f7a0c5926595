//! The table of driver calls: its versions and signatures, and names that stand in for each other.

use crate::support::*;
use probe_core::driver::abi::*;

macro_rules! rows {
    ($($(#[$mark:ident])? $version:literal $name:ident($($argument:ident: $type:ty),*);)*) => {
        const ROWS: &[(&str, i32, &[usize])] = &[$((stringify!($name), $version, &[$(size_of::<$type>()),*])),*];
    };
}

probe_core::call_table!(rows);

/// The toolkit has a type for each version of each call, such as `PFN_cuMemAlloc_v3020`.
#[test]
fn every_row_has_the_version_and_the_parameter_sizes_of_the_toolkits_header() {
    let headers = root().join(".toolchain/nvidia/cu13/include");
    let typedefs = std::fs::read_to_string(headers.join("cudaTypedefs.h")).unwrap();
    let mut source = String::from(
        "#include <cuda.h>
        #include <type_traits>
        template <size_t...> struct Sizes {};
        template <class... P> Sizes<sizeof(P)...> sizes(CUresult (*)(P...));\n",
    );
    for (name, version, sizes) in ROWS {
        let pointer = format!("PFN_{}_v{version}", name.trim_end_matches("_v2"));
        // Including the header would not do: it hides superseded versions from all but the driver's own build.
        let typedef = typedefs.lines().find(|line| line.contains(&format!("{pointer})")));
        let typedef = typedef.unwrap_or_else(|| panic!("the header has no {pointer}"));
        let sizes = sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
        source += &format!(
            "{typedef}\nstatic_assert(std::is_same_v<decltype(sizes({pointer}())), Sizes<{sizes}>>);\n"
        );
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("rows.cpp"), source).unwrap();
    shell(folder.path(), &format!("g++ -std=c++17 -fsyntax-only -I '{}' rows.cpp", headers.display()));
    assert_eq!(version_of("cuCtxSynchronize_v2"), Some(13000));
}

#[test]
fn another_name_of_a_call_stands_in_for_a_missing_one() {
    for (line, missing, stand_in) in [
        ("wedge_ab", "cuDevicePrimaryCtxRelease_v2", "cuDevicePrimaryCtxRelease"),
        ("context_churn --case churn", "cuDevicePrimaryCtxRelease_v2", "cuDevicePrimaryCtxRelease"),
        ("context_churn --case ipc", "cuIpcOpenMemHandle_v2", "cuIpcOpenMemHandle"),
        ("graph_replay --case replay", "cuGraphInstantiate_v2", "cuGraphInstantiateWithFlags"),
        ("module_load --case entry_points", "cuGetProcAddress_v1", "cuGetProcAddress_v2"),
        ("wedge_recover 1", "cuEventElapsedTime_v1", "cuEventElapsedTime_v2"),
        ("wedge_ab", "cuCtxSynchronize_v1", "cuCtxSynchronize_v2"),
    ] {
        let line = format!("{line} --trace");
        faulty(&line, &format!("missing call={missing}"))
            .run()
            .verdict("pass")
            .has(&format!("RETURN {stand_in} code=0 "));
        probe(&line).run().lacks(&format!("TRACE {stand_in}$"));
    }
}

#[test]
fn with_every_name_missing_the_oldest_decides_between_fail_and_skip() {
    faulty("context_churn --case churn", "missing call=cuDevicePrimaryCtxRelease")
        .run()
        .verdict("driver-error call=cuDevicePrimaryCtxRelease code=500");
    faulty("graph_replay --case replay", "missing call=cuGraphInstantiate,cuGraphInstantiateWithFlags")
        .run()
        .verdict("unsupported")
        .has("CASE replay SKIP the library has no symbol cuGraphInstantiate_v2$");
}
