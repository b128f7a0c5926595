//! Which library and image a probe picks, and what it says when there is nothing to test.

use crate::kit::*;
use std::fs;
use std::process::Command;

#[test]
fn no_usable_driver_is_untestable_and_says_what_to_do() {
    for (done, reason) in [
        (probe("wedge_ab --libcuda /nonexistent/libcuda.so.1").run(), "no-library"),
        (probe("wedge_ab --libcuda /etc/passwd").run(), "no-library"),
        (faulty("wedge_ab", "missing call=cuInit").run(), "no-library"),
        (faulty("wedge_ab", "error call=cuInit,cuDriverGetVersion,cuGetErrorString code=34").run(), "stub"),
        (probe("host_memory").run_on("devices=0"), "no-device"),
        (probe("wedge_ab --device 2").run_on("devices=2"), "no-device"),
        (faulty("wedge_ab", "error call=cuInit code=803").run(), "version-mismatch"),
        (faulty("wedge_ab", "error call=cuInit code=804").run(), "version-mismatch"),
        (probe("wedge_ab").run_on("cc=3.0"), "no-image"),
        (probe("wedge_ab --image cubin").run_on("cc=13.0"), "no-image"),
        (probe("launch_abi --image ptx").run_on("no-jit"), "no-image"),
    ] {
        done.verdict(&format!("no-driver reason={reason}")).has(r"CUDA_ERROR .+ at line \d+$").lacks("CASE");
        done.has_exactly(1, "HINT");
    }
}

#[test]
fn any_other_error_is_a_failure_and_keeps_its_number() {
    for (code, text) in [
        (46, "CUDA_ERROR_DEVICE_UNAVAILABLE"),
        (709, "CUDA_ERROR_CONTEXT_IS_DESTROYED"),
        (999, "CUDA_ERROR_UNKNOWN"),
        (1000, "error code 1000"),
        (12345, "error code 12345"),
    ] {
        let done = faulty("wedge_ab", &format!("error call=cuInit code={code}")).run();
        done.verdict(&format!("driver-error call=cuInit code={code}"))
            .has(&format!("CUDA_ERROR {text} at line"));
    }
    faulty("wedge_ab", "error call=cuMemAlloc code=2").run().has(r"CUDA_ERROR out of memory at line \d+$");
    faulty("wedge_ab", "missing call=cuMemAlloc")
        .run()
        .has("CUDA_ERROR the library has no symbol cuMemAlloc_v2 ");
}

#[test]
fn an_error_in_any_call_fails_every_port() {
    for name in ["wedge_recover 2 0", "wedge_ab", "streams_events_probe", "victory_atomics"] {
        let healthy = probe(&format!("{name} --trace")).run();
        let mut calls: std::collections::BTreeSet<_> =
            healthy.calls().into_iter().filter(|call| call.starts_with("cu")).collect();
        if name == "streams_events_probe" {
            calls.insert("cuStreamQuery");
        }
        for call in calls {
            let mut command = faulty(name, &format!("error call={call} code=999"));
            // Only a hold that ends by its own clock makes this call. A busy machine leads to one now and
            // then, and a device that cannot map host memory always does.
            if call == "cuStreamQuery" {
                command.env("CUPROBE_SIM", "without=19");
            }
            command.run().verdict(&format!("driver-error call={call} code=999"));
        }
    }
}

#[test]
fn a_stray_libcuda_so_never_wins() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(dist("fault/libcuda.so.1"), folder.path().join("libcuda.so")).unwrap();
    let path = format!("{}:{}", folder.path().display(), dist("sim").display());
    let done = probe("wedge_ab").env("LD_LIBRARY_PATH", path).run();
    let simulator = format!(" path={}", dist("sim/libcuda.so.1").display());
    assert!(done.verdict("pass").line("DRIVER").ends_with(&simulator));
}

#[test]
fn the_driver_line_names_the_chosen_file_and_its_version() {
    let folder = tempfile::tempdir().unwrap();
    let library = fs::read(dist("sim/libcuda.so.1")).unwrap();
    fs::write(folder.path().join("libcuda.so.555.42.06"), &library).unwrap();
    std::os::unix::fs::symlink("libcuda.so.555.42.06", folder.path().join("link")).unwrap();
    fs::write(
        folder.path().join("libcuda.so.1"),
        [&library[..], b"/nvidia-application-profiles-590.48.01-rc"].concat(),
    )
    .unwrap();
    let run = |name| probe(&format!("wedge_ab --libcuda {name}")).current_dir(folder.path()).run();
    run("link")
        .verdict("pass")
        .has(r"DRIVER api=13\.0 version=555\.42\.06 kernel=\S+ path=/.*/libcuda\.so\.555\.42\.06$");
    run("libcuda.so.1").verdict("pass").has(r"DRIVER api=13\.0 version=590\.48\.01 ");
}

#[test]
fn each_architecture_gets_an_image_that_runs_on_it() {
    for (capability, image) in [
        ("3.7", "cubin:sm_35"),
        ("5.2", "cubin:sm_50"),
        ("6.1", "cubin:sm_60"),
        ("7.5", "cubin:sm_70"),
        ("8.9", "cubin:sm_80"),
        ("10.3", "cubin:sm_100"),
        ("12.1", "cubin:sm_120"),
        ("13.0", "ptx:compute_35"),
        ("9.0 api=11000", "cubin:sm_90"),
        ("12.0 api=12080", "ptx:compute_35"),
    ] {
        probe("wedge_ab").run_on(&format!("cc={capability}")).verdict("pass").has(&format!("IMAGE {image} "));
    }
    probe("wedge_ab --image=ptx").run().verdict("pass").has("IMAGE ptx:");
}

#[test]
fn the_portability_check_refuses_what_a_bare_guest_could_not_run() {
    let check =
        |program, limit| Command::new(root().join("scripts/check-portable.sh")).arg(program).arg(limit).run();
    assert!(check(dist("wedge_ab"), "490000").status.success());
    assert!(check(dist("wedge_ab"), "1000").stderr.contains("more than 1000"));
    // This test was linked the ordinary way.
    let ordinary = check(std::env::current_exe().unwrap(), "999999999");
    assert!(!ordinary.status.success() && ordinary.stderr.contains("needs libgcc_s"), "{}", ordinary.stderr);
}
