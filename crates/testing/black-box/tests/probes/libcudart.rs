//! `call_sequence --libcudart`, on a mock runtime.

use crate::kit::*;
use std::path::Path;
use std::process::Command;

const ANSWER_CASES: [&str; 7] = [
    "claimed_calls",
    "device_properties",
    "function_attributes",
    "function_shared_memory",
    "pointer_attributes",
    "last_error",
    "launch_error",
];

/// The loader finds no libcuda.
fn through(library: &Path, flags: &str, fault: &str) -> Command {
    let mut command = with_mock_fault(probe(&format!("call_sequence {flags} --libcudart")), fault);
    command.arg(library).env_remove("LD_LIBRARY_PATH");
    command
}

fn on_mock(flags: &str, fault: &str) -> Done {
    through(&mock_runtime(12040, ""), flags, fault).run()
}

fn every_step() -> String {
    let text = std::fs::read_to_string(root().join("crates/sequence/tests/every-step.steps")).unwrap();
    let (before, rest) = text.split_once("context {").unwrap();
    before.to_string() + rest.split_once("\n}").unwrap().1
}

#[test]
fn the_whole_table_passes_with_no_libcuda() {
    let done = through(&mock_runtime(13000, ""), "", "").run();
    done.verdict("pass").has(r"DRIVER api=13\.0 version=unknown .*runtime-13000\.so$").has("CONTROLS raced=");
    done.lacks("ROUTE").lacks("CASE .* SKIP");
    let plain = probe("call_sequence --list").run();
    assert_eq!(
        done.names("CASE .* OK"),
        [Vec::from_iter(plain.stdout.lines()), ANSWER_CASES.into()].concat()
    );
}

#[test]
fn each_version_gets_its_own_calls_and_none_of_the_drivers() {
    let script = file_with(every_step());
    for (version, launch) in
        [(11020, "cudaLaunchKernel"), (12040, "cudaLaunchKernel"), (13000, "__cudaLaunchKernel")]
    {
        let library = mock_runtime(version, "");
        let done = through(&library, "--trace", "").arg("--script").arg(script.path()).run();
        let calls = done.verdict("pass").calls();
        let foreign: Vec<_> =
            calls.iter().filter(|call| !call.trim_start_matches('_').starts_with("cuda")).collect();
        assert_eq!(foreign, [&"dlopen", &"exit"]);
        let first = |call| calls.iter().position(|made| *made == call).expect(call);
        assert!(first("__cudaRegisterFatBinaryEnd") < first("cudaGetDeviceCount"));
        assert_eq!(calls[first(launch) - 1], "__cudaPopCallConfiguration");
        assert_eq!(calls[calls.len() - 2], "__cudaUnregisterFatBinary");
        done.has(r"TRACE cudaMemcpyAsync .* to=0x\w+ from=0x\w+ bytes=\d+ kind=2 stream=");

        let cases = ANSWER_CASES.map(|case| format!("--case {case}")).join(" ");
        through(&library, &cases, "").run().verdict("pass").has_exactly(ANSWER_CASES.len(), "CASE .* OK");
    }
}

#[test]
fn each_made_up_answer_fails_its_case() {
    for (fault, case, verdict) in [
        ("long-properties", "device_properties", "wrong-value name=bytes_written_past_the_end"),
        ("no-name", "device_properties", "wrong-value name=length_of_name"),
        ("small-blocks", "function_attributes", "wrong-value name=threads"),
        ("made-up-attributes", "function_attributes", "wrong-value name=registers"),
        ("one-architecture", "function_attributes", "wrong-value name=binary_version"),
        ("ignores-attribute", "function_shared_memory", "driver-error call=cudaLaunchKernel code=1"),
        ("made-up-attributes", "function_shared_memory", "wrong-value name=dynamic_shared_bytes"),
        (
            "drops-launch-with-shared-memory",
            "function_shared_memory",
            "wrong-data stage=unknown pattern=stale",
        ),
        ("nothing-is-known", "pointer_attributes", "wrong-value name=kind_of_device_memory"),
        ("next-device", "pointer_attributes", "wrong-value name=device_of_device_memory"),
        ("no-device-address", "pointer_attributes", "wrong-value name=device_address"),
        ("all-has-a-host-address", "pointer_attributes", "wrong-value name=host_address_of_device_memory"),
        ("pinned-is-unknown", "pointer_attributes", "wrong-value name=kind_of_pinned_memory"),
        ("no-host-address", "pointer_attributes", "wrong-value name=host_address"),
        ("all-is-pinned", "pointer_attributes", "wrong-value name=kind_of_pageable_memory"),
        ("any-device", "last_error", "wrong-error call=cudaSetDevice expected=101 code=0"),
        ("no-error", "last_error", "wrong-value name=peeked_error"),
        ("success-clears-error", "last_error", "wrong-value name=peeked_error"),
        ("shared-error", "last_error", "wrong-value name=other_threads_error"),
        ("can-only-peek", "last_error", "wrong-value name=last_error"),
        ("lasting-error", "last_error", "wrong-value name=error_once_taken"),
        ("launches-never-fail", "launch_error", "wrong-error call=cudaGetLastError expected=9 code=0"),
    ] {
        on_mock(&format!("--case {case}"), fault).verdict(verdict).has(&format!("CASE {case} FAIL"));
    }
}

/// This also checks the probe's offsets against NVIDIA's headers for CUDA 12 and 13. The mock of 11 uses those of 12.
#[test]
fn each_wrong_property_is_named_in_each_versions_layout() {
    let members = [
        "sharedMemPerBlock",
        "regsPerBlock",
        "warpSize",
        "maxThreadsPerBlock",
        "maxGridSize",
        "major",
        "minor",
        "multiProcessorCount",
        "pciBusID",
        "l2CacheSize",
        "maxThreadsPerMultiProcessor",
        "sharedMemPerMultiprocessor",
        "regsPerMultiprocessor",
        "sharedMemPerBlockOptin",
        "maxBlocksPerMultiProcessor",
        "reservedSharedMemPerBlock",
    ];
    for version in [11020, 12040, 13000] {
        let library = mock_runtime(version, "");
        for member in members {
            let done = through(&library, "--case device_properties", member).run();
            done.verdict(&format!("wrong-value name={member}"));
        }
    }
}

#[test]
fn an_error_has_the_runtimes_own_text() {
    on_mock("--case function_shared_memory", "ignores-attribute")
        .has("CUDA_ERROR the mock's invalid argument");
}

#[test]
fn a_missing_call_fails_one_case_and_skips_those_that_need_it() {
    let done =
        through(&mock_runtime(12040, "MANAGED"), "--case managed_interior --case claimed_calls", "").run();
    done.verdict("driver-error call=cudaMallocManaged code=500")
        .has("HINT the runtime lacks cudaMallocManaged$");
    done.has("CASE managed_interior SKIP the library has no symbol cudaMallocManaged$");
}

#[test]
fn a_launch_goes_where_the_runtime_says_that_it_was_configured() {
    let script = file_with(
        "device d 4K\npinned h 4K\nstream s non-blocking\ndelay 200ms in s\nlaunch bump d in s\ndownload d to h in s\n",
    );
    let run = |fault| through(&mock_runtime(12040, ""), "", fault).arg("--script").arg(script.path()).run();
    run("").verdict("pass");
    run("pops-no-stream").exits(1).has("VERDICT wrong-data stage=ordering");
}

#[test]
fn a_search_finds_and_shrinks_a_bug_and_its_c_file_shows_it_too() {
    const BUG: &str = "copies-ignore-their-stream";
    let folder = tempfile::tempdir().unwrap();
    let mut search =
        through(&mock_runtime(12040, ""), "--search 120 --fail-fast --seed 1 --shrink-time 20", BUG);
    let done = search.arg("--save").arg(folder.path()).run();
    done.exits(1).has("SHRUNK .*async-download");
    done.has("NOTE some programs will be skipped: the CUDA runtime cannot make a second context");
    let source = done.line(r"SAVED .*\.c$").strip_prefix("SAVED ").unwrap();
    let program = compile(Path::new(source));
    with_mock_fault(Command::new(&program), BUG).run().exits(1).ends("STATUS FAIL");
    assert_eq!(with_mock_fault(Command::new(&program), "").run().stdout, C_FILE_PASSES);
}

#[test]
fn every_step_works_as_c_and_a_path_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let awkward = folder.path().join(format!("{AWKWARD}??=\n.so"));
    std::fs::copy(mock_runtime(13000, ""), &awkward).unwrap();
    let script = file_with(every_step() + "device cuEventRecord 4K\nlaunch bump cuEventRecord\n");
    let emitted = through(&awkward, "--emit-c", "").arg("--script").arg(script.path()).run();
    emitted.exits(0).says("new_device_buffer(\"cuEventRecord\"").omits("CALL(cuM").omits("CALL(cuC");
    std::fs::write(folder.path().join("repro.c"), &emitted.stdout).unwrap();
    let program = compile(&folder.path().join("repro.c"));

    let run =
        |library: Option<&Path>, fault| with_mock_fault(Command::new(&program), fault).args(library).run();
    assert_eq!(run(None, "").stdout, C_FILE_PASSES);
    assert_eq!(run(Some(&mock_runtime(11020, "")), "").stdout, C_FILE_PASSES);
    run(Some(Path::new("/nowhere/libcudart.so")), "").exits(125);
}

#[test]
fn a_second_context_is_skipped_or_refused() {
    let script = file_with("context {\ndevice d 4K\n}\n");
    let run = |flags| through(&mock_runtime(12040, ""), flags, "").arg("--script").arg(script.path()).run();
    run("")
        .verdict("unsupported")
        .has("NOTE the script cannot run here: the CUDA runtime cannot make a second");
    run("--emit-c").refuses("cannot make a second context");
}

#[test]
fn a_runtime_that_cannot_start_is_blamed_only_if_it_should_have() {
    let on = |settings| through(&mock_runtime(13000, ""), "--case reload", "").run_on(settings);
    on("api=12080")
        .verdict("unsupported")
        .has("CASE reload SKIP the driver is for CUDA 12.8, which is too old");
    on("devices=0").verdict("no-driver reason=no-device");
    on_mock("--case reload --device 1", "").verdict("no-driver reason=no-device");
    on_mock("--case reload", "refuses-driver").verdict("driver-error call=cudaGetDeviceCount code=35");
    through(&mock_runtime(13000, ""), "--case reload --image ptx", "").run_on("no-jit").exits(125);

    through(Path::new("/nowhere/libcudart.so"), "", "").run().verdict("no-driver reason=no-library");
    let done = through(&dist("sim/libcuda.so.1"), "", "").run();
    done.verdict("no-driver reason=no-library").has("CUDA_ERROR .* is not a CUDA runtime");
}

#[test]
fn nvidias_runtimes_start_as_far_as_they_can_without_a_real_driver() {
    for major in [12, 13] {
        let library = nvidias_runtime(major).join(format!("lib/libcudart.so.{major}"));
        let done = probe("call_sequence --libcudart").arg(&library).run();
        done.verdict("driver-error call=cudaGetDeviceCount code=36").has(&format!(r"DRIVER api={major}\."));
    }
}

#[test]
fn a_bare_name_is_a_file_here_or_else_is_found_as_by_a_program() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(mock_runtime(13000, ""), folder.path().join("libcudart.so.13")).unwrap();
    let command = || through(Path::new("libcudart.so.13"), "--case reload", "");
    command().current_dir(folder.path()).run().verdict("pass").has(r"DRIVER api=13\.0");
    command().env("LD_LIBRARY_PATH", folder.path()).run().verdict("pass").has(r"DRIVER api=13\.0");
    let preloaded =
        command().env("LD_LIBRARY_PATH", folder.path()).env("LD_PRELOAD", mock_runtime(12040, "")).run();
    preloaded.verdict("pass").has(r"DRIVER api=12\.4");
}

#[test]
fn the_c_file_finds_a_bare_name_as_the_probe_does() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(mock_runtime(12040, ""), folder.path().join("libcudart.so.12")).unwrap();
    let script = file_with("device d 4K\nlaunch bump d\n");
    let mut emit = through(Path::new("libcudart.so.12"), "--emit-c", "");
    let emitted = emit.current_dir(folder.path()).arg("--script").arg(script.path()).run();
    std::fs::write(folder.path().join("repro.c"), &emitted.exits(0).stdout).unwrap();
    let program = compile(&folder.path().join("repro.c"));

    let (source, front) = (folder.path().join("front.c"), folder.path().join("front.so"));
    std::fs::write(&source, "int cudaLaunchKernel(void) { return 0; }").unwrap();
    compile_library(&front, &[source.to_str().unwrap()]);
    let mut command = with_mock_fault(Command::new(&program), "");
    assert_eq!(command.current_dir(folder.path()).run().stdout, C_FILE_PASSES);
    command.env("LD_PRELOAD", &front).run().exits(1).ends("STATUS FAIL");
}

#[test]
fn flags_that_would_be_ignored_are_refused() {
    on_mock("--route direct", "").refuses("--libcudart and --route do not go together");
    on_mock("--libcuda x", "").refuses("--libcudart and --libcuda do not go together");
    on_mock("--case last_error --emit-c", "").refuses("the case last_error is none");
    probe("call_sequence --libcudart=").run().refuses("--libcudart needs a value");
    probe("call_sequence --case last_error").run().refuses("--case");
}
