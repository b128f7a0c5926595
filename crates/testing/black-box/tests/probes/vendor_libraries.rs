//! `vendor_libraries`, on mocks of the libraries.

use crate::kit::*;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

const NVML_CASES: &str = "--case nvml_uuid --case nvml_pci_address --case nvml_name";
const ONE_OF_EACH: &str =
    "--case cublas_fp32_small --case cublaslt_fp32_small --case cufft_impulse --case nvml_uuid";

fn folder_with(place: &str, names: &[&str]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    install_vendor_mock(&folder.path().join(place), names);
    folder
}

fn in_folder(folder: &Path, flags: &str, fault: &str) -> Command {
    let mut command = with_mock_fault(probe(&format!("vendor_libraries {flags} --libraries")), fault);
    command.arg(folder);
    command
}

fn on_mocks(flags: &str, fault: &str, settings: &str) -> Done {
    in_folder(folder_with("", &VENDOR_FILES).path(), flags, fault).run_on(settings)
}

#[test]
fn every_case_passes_on_libraries_that_work() {
    let done = on_mocks("", "", "");
    done.verdict("pass").has_exactly(21, "CASE .* OK").lacks("HINT");
    done.has_exactly(1, r"LIBRARY cuBLAS version=13\.1\.0 path=/.*/libcublas\w*\.so\.13$")
        .has_exactly(4, "LIBRARY");
}

#[test]
fn every_product_and_transform_fails_if_nothing_ran() {
    let done = on_mocks("", "does-nothing", "");
    done.exits(1).has_exactly(18, "CASE cu.* FAIL wrong-data stage=launch").has_exactly(3, "CASE nvml.* OK");
}

#[test]
fn each_fault_of_a_math_library_fails_its_cases() {
    for (fault, cases, verdict) in [
        ("drops-last-term", "cublas_bf16_large cublaslt_fp16_small", "wrong-data stage=launch"),
        ("bf16-as-fp16", "cublas_bf16_small", "wrong-data stage=launch"),
        ("ignores-stream", "cublas_in_stream cublaslt_in_stream", "wrong-data stage=ordering"),
        ("ignores-stream", "cublas_in_graph cublaslt_in_graph", "wrong-data"),
        ("no-algorithm", "cublaslt_fp32_small", "driver-error call=cublasLtMatmulAlgoGetHeuristic code=15"),
        ("one-direction", "cufft_impulse cufft_round_trip", "wrong-data stage=launch"),
        ("slightly-off", "cufft_impulse cufft_round_trip", "wrong-data stage=launch"),
    ] {
        for case in cases.split(' ') {
            on_mocks(&format!("--case {case}"), fault, "")
                .exits(1)
                .has(&format!("CASE {case} FAIL {verdict}"));
        }
    }
}

#[test]
fn a_graph_that_does_not_run_fails() {
    let folder = folder_with("", &VENDOR_FILES);
    let command = in_folder(folder.path(), "--case cublas_in_graph --case cublaslt_in_graph", "");
    with_fault(command, "skip call=cuGraphLaunch")
        .run()
        .has_exactly(2, "CASE .* FAIL wrong-data stage=launch");
}

#[test]
fn an_error_has_the_librarys_name_for_it_and_a_hang_gets_a_hint_too() {
    let done = on_mocks("--case cublas_fp16_small --case cublas_fp16_large", "fp16-fails", "");
    done.verdict("driver-error call=cublasGemmEx code=13").has("CUDA_ERROR CUBLAS_STATUS_EXECUTION_FAILED");
    done.has("CASE cublas_fp16_small OK")
        .has_exactly(1, "HINT .*: cuprobe trace -- .* --case cublas_fp16_large$");
    let done = on_mocks("--case cublas_fp32_small --timeout 3", "hangs", "");
    done.verdict("hang call=cublasSgemm_v2").has("HINT .*: cuprobe trace -- .* --case cublas_fp32_small$");
}

#[test]
fn the_hints_command_names_the_driver_call_behind_the_failure() {
    const FAULT: &str = "error call=cuLaunchHostFunc code=801";
    let folder = folder_with(AWKWARD, &VENDOR_FILES);
    let done = with_fault(in_folder(&folder.path().join(AWKWARD), "--case cufft_impulse", ""), FAULT).run();
    let (_, command) =
        done.verdict("driver-error call=cufftExecC2C code=6").line("HINT").split_once("run: ").unwrap();
    let bench = Bench::new();
    let traced = with_fault(bench.sh(&format!("./{command}")), FAULT).run();
    traced.exits(1).has("SUSPECT call=cuLaunchHostFunc code=801 .*library=libcufft.so.12");
}

#[test]
fn a_library_that_cannot_run_here_is_skipped_with_the_reason() {
    let skips = |done: Done, count, reason: &str| {
        done.lacks("CASE .* FAIL").has_exactly(count, &format!("CASE .* SKIP {reason}"));
    };
    let too_new = r"libcu\S+ needs a driver for CUDA 13.0, and this one is for 12.8$";
    skips(on_mocks(ONE_OF_EACH, "", "api=12080"), 3, too_new);
    skips(on_mocks(ONE_OF_EACH, "", "cc=7.0"), 3, r"libcu\S+ has no code for compute capability 7.0$");
    skips(on_mocks("--case cublas_fp32_small", "", "cc=14.0"), 1, "cuBLAS 13.1.0 has no code for");
    skips(on_mocks(ONE_OF_EACH, "", "free=100"), 3, "the GPU has only");
    skips(
        on_mocks(ONE_OF_EACH, "no-helper", ""),
        1,
        "cuFFT says that it lacks a library that it depends on$",
    );
    skips(
        on_mocks(ONE_OF_EACH, "other-version", ""),
        1,
        "NVML is of another version than the kernel module$",
    );
    skips(
        on_mocks("--case cublas_bf16_small", "", "cc=7.5"),
        1,
        "the device does not advertise compute capability 8$",
    );

    let folder = folder_with("", &["libcublas.so.12"]);
    let on_blackwell = |version, fault| {
        in_folder(folder.path(), "--case cublas_fp32_small", fault)
            .env("MOCK_VERSION", version)
            .run_on("cc=12.0")
    };
    skips(on_blackwell("12.6.4", ""), 1, "cuBLAS 12.6.4 has no code for compute capability 12.0$");
    on_blackwell("12.8.3", "").verdict("pass");
    // Its own word counts only where its version does not show better.
    skips(on_blackwell("0.0.0", "no-code"), 1, "cuBLAS says that it has no code for this GPU$");
    on_blackwell("12.8.3", "no-code").verdict("driver-error call=cublasSgemm_v2 code=8");
    on_blackwell("0.0.0", "does-nothing").exits(1).has("LIBRARY cuBLAS version=unknown ");
    std::fs::write(folder.path().join("libcublas.so.13"), "no library").unwrap();
    skips(on_blackwell("13.0.0", ""), 1, "libcublas.so.13 does not load: ");
}

#[test]
fn a_preloaded_library_comes_first_as_for_a_linked_program() {
    let folder = folder_with("", &VENDOR_FILES);
    let source = folder.path().join("front.c");
    let calls = ["cublasSgemm_v2", "cublasLtMatmul", "cufftExecC2C", "nvmlDeviceGetCount_v2"];
    std::fs::write(&source, calls.map(|call| format!("int {call}(void) {{ return 0; }}")).join("\n"))
        .unwrap();
    compile_library(&folder.path().join("front.so"), &[source.to_str().unwrap()]);
    let done =
        in_folder(folder.path(), ONE_OF_EACH, "").env("LD_PRELOAD", folder.path().join("front.so")).run();
    done.has_exactly(4, "CASE .* FAIL").has(r"LIBRARY cuFFT .*/front\.so$");
}

#[test]
fn a_driver_that_the_libraries_would_not_get_is_not_taken_for_tested() {
    let folder = folder_with("", &VENDOR_FILES);
    let mut command = in_folder(folder.path(), "--case cublas_fp32_small", "");
    let done = with_simulator_behind(command.arg("--libcuda").arg(dist("fault/libcuda.so.1"))).run();
    done.verdict("unsupported").has("CASE .* SKIP cuBLAS would not get the library that --libcuda names");
    in_folder(folder.path(), "--case cublas_fp32_small", "")
        .arg("--libcuda")
        .arg(dist("sim/libcuda.so.1"))
        .run()
        .verdict("pass");
}

fn with_simulator_behind(command: &mut Command) -> &mut Command {
    command.env("CUPROBE_FAULT", "none").env("CUPROBE_FAULT_LIBCUDA", dist("sim/libcuda.so.1"))
}

#[test]
fn the_newest_version_that_the_driver_and_the_gpu_support_is_taken() {
    let folder = folder_with("", &["libcublas.so.11", "libcublas.so.12", "libcublas.so.13"]);
    for (api, file) in [("api=13000", "13"), ("api=12040", "12"), ("api=11040", "11"), ("cc=7.0", "12")] {
        let done = in_folder(folder.path(), "--case cublas_fp32_small", "").run_on(api);
        done.verdict("pass").has(&format!(r"LIBRARY .*libcublas\.so\.{file}$"));
    }
}

#[test]
fn a_folder_may_be_a_toolkit_or_any_level_of_a_python_environment() {
    let folder = folder_with("env/lib/python3.12/site-packages/nvidia/cublas/lib", &VENDOR_FILES[..2]);
    install_vendor_mock(
        &folder.path().join("env/lib/python3.12/site-packages/nvidia/cufft/lib"),
        &VENDOR_FILES[2..],
    );
    install_vendor_mock(&folder.path().join("cuda/lib64"), &VENDOR_FILES);
    for named in
        ["env", "env/lib/python3.12/site-packages/", "env/lib/python3.12/site-packages/nvidia", "cuda"]
    {
        in_folder(&folder.path().join(named), ONE_OF_EACH, "").run().has_exactly(4, "CASE .* OK");
    }
    in_folder(&folder.path().join("nowhere"), "", "").run().refuses("cannot read that folder");
    in_folder(&folder.path().join("env/lib"), "", "").run().refuses("holds cuBLAS, cuFFT or NVML");
}

#[test]
fn without_a_folder_the_loader_is_asked() {
    let folder = folder_with("", &VENDOR_FILES);
    let path = std::env::join_paths([folder.path(), &dist("sim")]).unwrap();
    let command = || {
        let mut command = probe(&format!("vendor_libraries {ONE_OF_EACH} --route direct"));
        command.env("LD_LIBRARY_PATH", &path);
        command
    };
    // They might be NVIDIA's, which cannot run on the simulator.
    command()
        .run()
        .verdict("unsupported")
        .has_exactly(4, "LIBRARY")
        .has_exactly(4, "CASE .* SKIP it needs a real GPU");

    let source = folder.path().join("rename.c");
    std::fs::write(&source, "int cuDeviceGetName(char *name) { return __builtin_strcpy(name, \"GPU\"), 0; }")
        .unwrap();
    compile_library(&folder.path().join("rename.so"), &[source.to_str().unwrap()]);
    command().env("LD_PRELOAD", folder.path().join("rename.so")).run().has_exactly(4, "CASE .* OK");
}

#[test]
fn what_the_machine_lacks_is_skipped_visibly() {
    let done = probe("vendor_libraries").run();
    done.verdict("unsupported");
    if done.lines("LIBRARY").is_empty() {
        done.has_exactly(21, r"CASE .* SKIP no \w+ was found; ");
    }
}

#[test]
fn nvml_may_list_more_gpus_in_another_order_or_their_slices() {
    for fault in ["", "mig", "neighbour-is-barred"] {
        on_mocks(NVML_CASES, fault, "devices=2").verdict("pass").has_exactly(3, "CASE .* OK");
    }
    on_mocks(NVML_CASES, "no-addresses", "")
        .verdict("pass")
        .has("CASE nvml_pci_address SKIP NVML does not support");
}

#[test]
fn each_disagreement_of_nvml_fails_its_own_case() {
    for (fault, case) in
        [("other-uuid", "nvml_uuid"), ("swapped-addresses", "nvml_pci_address"), ("other-name", "nvml_name")]
    {
        on_mocks(NVML_CASES, fault, "")
            .verdict(&format!("wrong-value name={case}"))
            .has_exactly(2, "CASE .* OK");
    }
    on_mocks(NVML_CASES, "no-gpus", "")
        .has_exactly(3, "CASE .* FAIL")
        .has("WRONG name=nvml_uuid .* got=\"no GPU\"");
    // The fourth GPU is not among NVML's.
    on_mocks(NVML_CASES, "", "devices=4").verdict("wrong-value name=nvml_uuid");
    on_mocks(NVML_CASES, "own-is-barred", "")
        .verdict("driver-error call=nvmlDeviceGetHandleByIndex_v2 code=4");
    let done = on_mocks(NVML_CASES, "no-module", "");
    done.verdict("driver-error call=nvmlInit_v2 code=9").has("CUDA_ERROR NVML_ERROR_DRIVER_NOT_LOADED");
}
