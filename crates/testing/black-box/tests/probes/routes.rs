//! `--route runtime`: calls from `cuGetProcAddress_v2`, and kernels from libraries.

use crate::kit::*;
use probe_core::contract::field;
use std::collections::BTreeSet;
use std::process::Command;

/// The probe's command line for the runtime's route, with arguments that keep its run short.
fn by_runtime(name: &str) -> String {
    let brief = match name {
        "call_sequence" => "--case reload --case graph_runs_once",
        "context_hold" => "--wait 0",
        "device_memory" => "--size 4M",
        _ => "",
    };
    format!("{name} {brief} --route runtime")
}

#[test]
fn a_probe_takes_the_runtimes_route_where_it_is_offered_and_says_which_it_took() {
    let (by_runtime, by_direct) = ("ROUTE runtime also_direct=all$", "ROUTE direct$");
    probe("wedge_ab --trace").run().verdict("pass").has(by_runtime).lacks("TRACE cuModule");
    probe("wedge_ab --trace").run_on("api=11080").verdict("pass").has(by_direct);
    for missing in ["cuGetProcAddress", "cuLibraryLoadData"] {
        faulty("wedge_ab", &format!("missing call={missing}")).run().verdict("pass").has(by_direct);
    }
    faulty("wedge_ab", "hollow-entry").run().verdict("wrong-data stage=launch pattern=untouched");
}

#[test]
fn every_probe_passes_with_libraries_and_the_same_cases() {
    for name in simulated_probes() {
        let done = probe(&format!("{} --trace", by_runtime(&name))).run();
        done.verdict("pass").has("TRACE cuLibraryGetKernel ");
        // Its cases make the calls that they are named after.
        if name != "api_sweep" {
            done.lacks("TRACE cuModule");
        }
        let direct = probe(&by_runtime(&name).replace("runtime", "direct")).run();
        assert_eq!(done.lines("CASE"), direct.lines("CASE"), "{name}");
    }
}

#[test]
fn a_layer_whose_looked_up_launch_does_nothing_fails_every_probe() {
    for name in simulated_probes() {
        let done = faulty(&format!("{} --fail-fast", by_runtime(&name)), "hollow-entry").run();
        done.has("VERDICT wrong-data ").exits(1);
    }
    faulty("wedge_ab --route direct", "hollow-entry").run().verdict("pass");
}

#[test]
fn a_call_that_is_not_given_is_missing_although_it_is_exported() {
    let lookups = probe("wedge_ab --route runtime --trace").run().lines("TRACE cuGetProcAddress_v2").len();
    let position = probe_core::driver::abi::NAMES.iter().position(|name| *name == "cuLaunchKernel").unwrap();
    assert_eq!(lookups, probe_core::driver::abi::NAMES.len());
    let under = |fault: &str| faulty("wedge_ab --route runtime", fault).run();
    let at_launch = format!("call=cuGetProcAddress once={}", position + 1);
    under(&format!("skip {at_launch}")).verdict("driver-error call=cuLaunchKernel code=500");
    under(&format!("error {at_launch} code=999")).verdict("driver-error call=cuGetProcAddress_v2 code=999");
    // One that the probe does not need hides nothing.
    under("error call=cuGetProcAddress once=3 code=801").verdict("pass");
    faulty("wedge_ab --route runtime --image ptx", "missing call=cuLibraryUnload,cuLibraryGetModule")
        .run()
        .verdict("pass");
    under("missing call=cuLibraryLoadData").verdict("unsupported");
}

#[test]
fn each_call_is_made_in_the_newest_form_that_the_driver_knows() {
    for (api, sync, timing) in [
        (12000, "cuCtxSynchronize", "cuEventElapsedTime"),
        (12080, "cuCtxSynchronize", "cuEventElapsedTime_v2"),
        (13000, "cuCtxSynchronize_v2", "cuEventElapsedTime_v2"),
    ] {
        let done = probe("wedge_recover 1 --route runtime --trace").run_on(&format!("api={api}"));
        let made = done.verdict("pass").names(r"RETURN (cuCtxSync|cuEventElapsed)\w* code=0 ");
        assert_eq!(made, [sync, timing]);
    }
}

#[test]
fn a_driver_before_cuda_12_is_unsupported() {
    for name in all_probes() {
        let done = probe(&by_runtime(&name)).run_on("api=11080");
        done.verdict("unsupported").has("NOTE the runtime's route needs a driver for CUDA 12 or later$");
        done.lacks("CASE .* OK|OUTSIDE_CASES");
    }
    probe("call_sequence --search 5 --route runtime").run_on("api=11080").verdict("unsupported");
    faulty("wedge_ab --route runtime", "missing call=cuGetProcAddress_v2")
        .run()
        .verdict("unsupported")
        .has("NOTE .* needs cuGetProcAddress_v2");
}

#[test]
fn a_missing_jit_is_still_no_failure() {
    let without_jit = |line| faulty(line, "error call=cuLibraryGetModule code=221").run();
    without_jit("wedge_ab --route runtime --image ptx").verdict("no-driver reason=no-image");
    without_jit("module_load --route runtime").verdict("pass").has("CASE ptx SKIP ");
}

#[test]
fn a_c_file_takes_the_route_of_its_script() {
    let folder = tempfile::tempdir().unwrap();
    for example in ["streams", "wedge-fresh-start"] {
        let script = root().join(format!("examples/{example}.steps"));
        let program = program_for(folder.path(), "runtime", &script);
        let under = |fault: &str| with_fault(Command::new(&program), fault).run().stdout;
        // None of the direct route's own calls is made.
        let direct = "cuModuleLoadData,cuModuleGetFunction,cuModuleUnload,cuCtxSynchronize_v1,cuCtxCreate_v2,cuGraphInstantiate";
        assert_eq!(under(&format!("error call={direct}")), C_FILE_PASSES, "{example}");
        assert!(under("hollow-entry").contains("\nWRONG_DATA "), "{example}");
    }
}

#[test]
fn an_unknown_route_is_refused() {
    let done = probe("wedge_ab --route fast").run();
    done.exits(2).complains("--route: expected direct or runtime, got 'fast'");
}

/// Where NVIDIA's library gives the same functions by both routes, `cuprobe` repeats only a few cases.
#[test]
fn the_cases_that_are_repeated_by_the_direct_route_make_every_call_that_only_it_makes() {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("libcuda.so.580.1");
    std::fs::copy(dist("sim/libcuda.so.1"), &library).unwrap();
    let (mut by_default, mut by_direct) = (BTreeSet::new(), BTreeSet::new());
    let run = |line: &str, calls: &mut BTreeSet<String>| {
        let done = probe(&format!("{line} --trace --libcuda")).arg(&library).run();
        calls.extend(done.verdict("pass").calls().into_iter().map(String::from));
        done
    };
    for name in simulated_probes() {
        run(&by_runtime(&name).replace("runtime", "direct"), &mut by_direct);
        let first = run(&by_runtime(&name), &mut by_default);
        let cases = field(first.line("ROUTE "), "also_direct").unwrap();
        assert_ne!(cases, "all");
        if cases != "none" {
            run(&format!("{name} --route direct --case {}", cases.replace(',', " --case ")), &mut by_default);
        }
    }
    assert_eq!(by_direct.difference(&by_default).collect::<Vec<_>>(), [""; 0]);
}
