//! What `run` and `doctor` do about a layer's CUDA runtime, and about the vendor's libraries.

use crate::kit::*;
use std::process::Command;

const FLAG_IS_NAMED: &str = "test that with --libcudart PATH";

/// `call_sequence` is a script, which keeps the real one to two cases.
fn bench() -> Bench {
    let bench = Bench::new();
    let real = dist("call_sequence");
    let body = "case $* in *libcudart*) more='--case last_error' ;; esac";
    bench.script("call_sequence", &format!("{body}\nexec {} --case reload $more \"$@\"", real.display()));
    bench
}

/// The loader finds the simulator, and whatever lies in `lib`.
fn cuprobe(bench: &Bench, args: &[&str], fault: &str) -> Command {
    let mut command = with_mock_fault(bench.command(args), fault);
    command.env("LD_LIBRARY_PATH", std::env::join_paths([bench.path("lib"), dist("sim")]).unwrap());
    command
}

fn nvidias_file() -> std::path::PathBuf {
    nvidias_runtime(12).join("lib/libcudart.so.12")
}

#[test]
fn the_flag_runs_call_sequence_alone_and_needs_no_libcuda() {
    let library = mock_runtime(12040, "");
    let run = |words: &[&str], fault| {
        let mut command = with_mock_fault(Command::new(dist("cuprobe")), fault);
        command.env_remove("LD_LIBRARY_PATH").arg("run").arg("--libcudart").arg(&library).args(words).run()
    };
    let done = run(&["call_sequence/*_error", "call_sequence.libcudart/reload"], "");
    done.exits(0)
        .has("call_sequence.libcudart +OK ")
        .has("CASES ok=3 failed=0")
        .has(r"DRIVER api=12\.4 .*runtime-12040");

    let done = run(&["call_sequence/*_error"], "lasting-error");
    done.exits(1).says("call_sequence.libcudart/last_error");
    let replayed = with_mock_fault(Bench::new().sh(done.replay()), "lasting-error").current_dir("/").run();
    replayed.verdict("wrong-value name=error_once_taken");

    run(&["wedge_ab"], "").refuses("wedge_ab cannot take it");
    run(&["--route", "direct"], "").refuses("do not go with --libcudart");
    run(&["call_sequence/nothing"], "").refuses("matches no case");
    Bench::new().simulated(&["run", "call_sequence.libcudart"]).run().refuses("needs --libcudart");

    let bench = bench();
    bench.probe("wedge_ab", WRONG_DATA);
    cuprobe(&bench, &["run", "--libcudart", library.to_str().unwrap()], "")
        .run()
        .exits(0)
        .has("RUN ok=1 failed=0");
}

#[test]
fn a_default_run_also_tests_a_runtime_that_is_not_nvidias() {
    let bench = bench();
    bench.install(&mock_runtime(12040, ""), "lib/libcudart.so.12");
    for way in [&[][..], &["--via", "env"]] {
        let run = |fault| cuprobe(&bench, &[&["run"], way].concat(), fault).run();
        run("").exits(0).has("call_sequence +OK ").has("call_sequence.libcudart +OK ").omits(FLAG_IS_NAMED);
        run("no-error").exits(1).has("call_sequence +OK ").has("call_sequence.libcudart +FAIL ");
    }
    // A file of that name in the working folder is not what a program would get.
    bench.install(&mock_runtime(13000, ""), "libcudart.so.12");
    cuprobe(&bench, &["run"], "").run().has(r"DRIVER api=12\.4 .*/lib/libcudart");
    cuprobe(&bench, &["run", "call_sequence"], "no-error").run().exits(0).omits("libcudart");

    cuprobe(&bench, &["run", "--write-expect", "known"], "no-error").run();
    bench.holds("known", "call_sequence.libcudart/last_error fail");
    cuprobe(&bench, &["run", "--expect", "known", "--json", "run.json"], "no-error").run().exits(0);
    assert_eq!(bench.json("run.json")["system"]["runtimes"][0]["is_nvidias"], false);
}

#[test]
fn each_replaced_runtime_is_tested_and_one_that_is_too_new_is_skipped() {
    let bench = bench();
    bench.install(&mock_runtime(12040, ""), "lib/libcudart.so.12");
    bench.install(&mock_runtime(13000, ""), "lib/libcudart.so.13");
    let done = cuprobe(&bench, &["run"], "no-error").run();
    done.has("call_sequence.libcudart +FAIL ").has(r"call_sequence.libcudart\.2 +FAIL ");
    let done = cuprobe(&bench, &["run"], "").run_on("api=12080");
    done.exits(0).has("call_sequence.libcudart +SKIP ").has(r"call_sequence.libcudart\.2 +OK ");
}

#[test]
fn a_runtime_that_never_started_is_not_waited_for() {
    let bench = bench();
    bench.write("lib/libcudart.so.12", "no library");
    let done = cuprobe(&bench, &["run"], "").run();
    done.exits(125).has("call_sequence.libcudart +UNTESTED ").omits("has gone since");
}

#[test]
fn a_preloaded_runtime_is_tested_with_none_behind_it() {
    let bench = bench();
    bench.install(&mock_runtime(12040, ""), "layer/libcudart.so");
    let done =
        cuprobe(&bench, &["run"], "no-error").env("LD_PRELOAD", bench.path("layer/libcudart.so")).run();
    done.exits(1).has("call_sequence.libcudart +FAIL ");
}

#[test]
fn nvidias_runtime_is_left_alone_unless_a_layer_is_preloaded_in_front_of_it() {
    let bench = bench();
    bench.install(&nvidias_file(), "lib/libcudart.so.12");
    cuprobe(&bench, &["run"], "").run().exits(0).lacks("call_sequence.libcudart").says(FLAG_IS_NAMED);
    let done = cuprobe(&bench, &["doctor"], "").run();
    done.has(r"libcudart +/.*libcudart\.so\.12 \(NVIDIA's\)$").says("cuprobe run --libcudart PATH");

    let preloaded =
        |args: &[&str]| cuprobe(&bench, args, "no-error").env("LD_PRELOAD", mock_runtime(12040, "")).run();
    preloaded(&["run"]).exits(1).has("call_sequence.libcudart +FAIL ");
    preloaded(&["doctor"]).exits(0).has(r"libcudart +/.*runtime-12040\.so \(not NVIDIA's");
}

#[test]
fn a_soak_searches_through_the_runtime_too() {
    let bench = Bench::new();
    bench.probe("call_sequence", &format!("echo \"$*\" >>log; {PASS}"));
    bench
        .run(&["run", "--for", "1s", "--libcudart", "layer.so"])
        .exits(0)
        .has("call_sequence.libcudart.search +OK ");
    bench.holds("log", "--search 1 --libcudart layer.so");
}

#[test]
fn a_soak_searches_through_each_replaced_runtime() {
    let bench = Bench::new();
    bench.probe("call_sequence", &format!("echo \"$*\" >>log; {PASS}"));
    bench.install(&mock_runtime(12040, ""), "lib/libcudart.so.12");
    bench.install(&mock_runtime(13000, ""), "lib/libcudart.so.13");
    let run = |args: &[&str]| cuprobe(&bench, &[&["run"], args].concat(), "").run();
    let done = run(&["--for", "1s"]);
    done.exits(0).has(r"call_sequence\.libcudart\.search +OK ");
    done.has(r"call_sequence\.libcudart\.2\.search +OK ");
    let log = std::fs::read_to_string(bench.path("log")).unwrap();
    for name in ["libcudart.so.12", "libcudart.so.13"] {
        assert!(log.lines().any(|line| line.starts_with("--search") && line.contains(name)), "{log}");
    }

    bench.write("known", "call_sequence.libcudart.2.search omit\n");
    run(&["--for", "1s", "--expect", "known"]).has(r"\S+\.2\.search +NOT RUN +omitted");
    // A run with no search does not take that line for a typo.
    run(&["--expect", "known"]).omits("matches no case");
}

#[test]
fn omit_lines_are_held_against_the_runtimes_that_a_default_run_adds() {
    let bench = bench();
    bench.install(&mock_runtime(12040, ""), "lib/libcudart.so.12");
    bench.install(&mock_runtime(13000, ""), "lib/libcudart.so.13");
    bench.write("known", "call_sequence.libcudart/last_eror omit\ncall_sequence.libcudart.2 omit\n");
    let done = cuprobe(&bench, &["run", "--expect", "known"], "").run();
    done.says("line 1: call_sequence.libcudart/last_eror matches no case").omits("line 2: ");
}

#[test]
fn the_folders_reach_vendor_libraries_and_its_hint_reaches_the_summary() {
    let bench = Bench::new();
    install_vendor_mock(&bench.path("libs"), &VENDOR_FILES);
    let args = ["run", "wedge_ab", "vendor_libraries/cublas_fp16_large", "--libraries", "libs"];
    with_mock_fault(bench.simulated(&args), "").run().exits(0).has("RUN ok=2 ").omits("was not tested");
    bench.simulated(&args[..2]).arg("vendor_libraries").run().exits(0).says("cuBLAS was not tested");
    let done = with_mock_fault(bench.simulated(&args), "fp16-fails").run();
    done.exits(1).says("CUBLAS_STATUS_EXECUTION_FAILED").says("--libraries libs --case cublas_fp16_large");
    done.has(" +HINT .*cuprobe trace -- ");
    bench
        .simulated(&["run", "wedge_ab", "--libraries", "libs"])
        .run()
        .refuses("--libraries is for vendor_libraries");
}

#[test]
fn doctor_shows_whether_nvml_agrees() {
    let bench = Bench::new();
    install_vendor_mock(&bench.path("lib"), &["libnvidia-ml.so.1"]);
    let doctor = |fault| cuprobe(&bench, &["doctor", "--timeout", "5"], fault).run();
    for fault in ["", "mig"] {
        doctor(fault).exits(0).has("nvml +agrees with CUDA$").lacks("WARNING .*NVML");
    }
    doctor("no-addresses").has("nvml +agrees with CUDA, but gives no PCI address$");
    let done = doctor("swapped-addresses");
    done.exits(0).has("nvml +the PCI address of device 0 is 0000:1a:00; NVML has 0000:1c:00$");
    done.has("WARNING NVML and CUDA disagree");
    for (fault, row) in [("no-module", "nvmlInit_v2 returned 9"), ("hangs", "nvmlInit_v2 did not return")] {
        doctor(fault).exits(0).has(&format!("nvml +{row}")).has("WARNING CUDA starts and NVML does not work");
    }
}

#[test]
fn the_nvml_beside_a_named_driver_goes_with_it() {
    let bench = Bench::new();
    bench.install(&dist("sim/libcuda.so.1"), "layer/libcuda.so.1");
    install_vendor_mock(&bench.path("layer"), &["libnvidia-ml.so.1"]);
    cuprobe(&bench, &["doctor", "--libcuda", "layer/libcuda.so.1"], "other-name")
        .run()
        .says("NVML has Another GPU");
}
