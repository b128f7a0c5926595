//! Changes a C program so that it makes the calls of `--route runtime`.

use std::fmt::Write;

const LOOK_UPS: &str = include_str!("runtime_route.c");

/// What the program says, and what takes its place.
const CHANGES: [(&str, &str); 10] = [
    ("dlsym(libcuda, name)", "looked_up(name)"),
    ("    CALL(cuInit, 0);", "    look_up_all_calls();\n    CALL(cuInit, 0);"),
    (
        "cuModuleLoadData, &current.module, kernels_as_ptx()",
        "cuLibraryLoadData, &current.module, kernels_as_ptx(), 0, 0, 0, 0, 0, 0",
    ),
    ("CALL(cuModuleGetFunction,", "CALL(cuLibraryGetKernel,"),
    ("CALL(cuModuleUnload,", "CALL(cuLibraryUnload,"),
    (
        "current.module, \"delay\");\n",
        "current.module, \"delay\");\n    \
         Handle loaded, kernels[] = {current.mix, current.bump, current.delay};\n    \
         for (int i = 0; i < 3; i++) CALL(cuKernelGetFunction, &loaded, kernels[i]);\n",
    ),
    ("dlsym(libcuda, \"cuGraphInstantiate_v2\")", "!looked_up(\"cuGraphInstantiateWithFlags\")"),
    (
        "CALL(cuCtxSynchronize, );",
        "looked_up(\"cuCtxSynchronize_v2\") ? CALL(cuCtxSynchronize_v2, NULL) : CALL(cuCtxSynchronize, );",
    ),
    (
        "CALL(cuCtxCreate_v2, &current.context, 0, gpu);",
        "if (looked_up(\"cuCtxCreate_v4\")) CALL(cuCtxCreate_v4, &current.context, NULL, 0, gpu);\n    \
         else CALL(cuCtxCreate_v2, &current.context, 0, gpu);",
    ),
    ("has no symbol %s", "does not give %s"),
];

/// `program` is from [`c_program`](super::c_program). `version_of` gives the CUDA version that brought a symbol.
pub fn by_runtime_route(program: &str, version_of: fn(&str) -> Option<i32>) -> String {
    const FIRST_USE: &str = "static void *entry_point(";
    let mut program = program.to_string();
    for (old, new) in CHANGES {
        program = program.replace(old, new);
    }
    let program = program.replace(FIRST_USE, &format!("{LOOK_UPS}{FIRST_USE}"));
    let mut table = String::new();
    for (symbol, _) in program.lines().filter_map(|line| line.strip_prefix("DRIVER(")?.split_once(',')) {
        let version = version_of(symbol).expect("the program makes only calls that the probe knows");
        _ = writeln!(table, "    {{\"{symbol}\", {version}, NULL}},");
    }
    program.replace("\nCALLS_AND_VERSIONS", &format!("\n{table}"))
}
