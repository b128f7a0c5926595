//! The build for Arm, under qemu, in a root that holds only glibc 2.17.

use super::runtime_start::WITHOUT_TABLES;
use crate::kit::*;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tempfile::TempDir;

/// The flags with which qemu imitates the pages of Grace's kernels.
const LARGE_PAGES: [&str; 2] = ["-p", "65536"];

fn guest_root() -> PathBuf {
    root().join(".toolchain/aarch64-glibc")
}

fn qemu_in_the_guest_root() -> Command {
    let mut qemu = Command::new("qemu-aarch64");
    qemu.arg("-L").arg(guest_root());
    qemu
}

/// Not every version of qemu honours the flag.
fn has_large_pages() -> bool {
    let flags = [&LARGE_PAGES[..], &["-E", "LD_SHOW_AUXV=1"]].concat();
    let has_them = !emulated(&flags, "wedge_ab --version").run().lines("AT_PAGESZ: +65536$").is_empty();
    if !has_them {
        say_skipped("a test with pages of 64 KiB", "this qemu cannot imitate them");
    }
    has_them
}

/// A program of `dist/aarch64/` and its arguments, with the simulator as the system's libcuda.
fn emulated(qemu_flags: &[&str], line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut qemu = qemu_in_the_guest_root();
    qemu.args(qemu_flags).arg(dist_aarch64(words.next().unwrap())).args(words);
    qemu.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    qemu.env("LD_LIBRARY_PATH", dist_aarch64("sim")).stdin(Stdio::null());
    qemu
}

fn under_fault(mut command: Command, fault: &str) -> Done {
    command.env("LD_LIBRARY_PATH", dist_aarch64("fault")).env("CUPROBE_FAULT", fault);
    command.env("CUPROBE_FAULT_LIBCUDA", dist_aarch64("sim/libcuda.so.1")).run()
}

/// Builds C for Arm into `folder`, with the compiler that links the release.
fn cross_compile(folder: &TempDir, source: &str, flags: &[&str]) -> PathBuf {
    let (file, output) = (folder.path().join("source.c"), folder.path().join("built"));
    std::fs::write(&file, source).unwrap();
    let mut zig = Command::new(root().join(".toolchain/ziglang/zig"));
    zig.args(["cc", "-target", "aarch64-linux-gnu.2.17", "-O2", "-shared"]).arg(file).args(flags);
    zig.arg("-o").arg(&output).env("ZIG_GLOBAL_CACHE_DIR", root().join(".toolchain/cache")).run().exits(0);
    output
}

/// The simulator, with these functions in place of its own.
fn layer(folder: &TempDir, source: &str) -> PathBuf {
    // The simulator has no name of its own, so it is asked for as the system's libcuda.
    let search = format!("-L{}", dist_aarch64("sim").display());
    cross_compile(folder, source, &["-Wl,--no-as-needed", &search, "-l:libcuda.so.1"])
}

/// The skipped cases, but for those whose hold or control fell short, which depends on how busy the machine is.
fn lasting_skips(done: &Done) -> Vec<String> {
    let by_chance =
        done.lines(r"CASE \w+ SKIP (the control showed|the stream could not|a launch returns only)");
    let skips = done.lines(r"CASE \w+ SKIP").into_iter();
    skips.filter(|line| !by_chance.contains(line)).map(String::from).collect()
}

#[test]
#[ignore = "run by `make test-aarch64`"]
fn every_probe_passes_on_the_simulator_and_skips_only_what_it_does_on_x86() {
    let glibc = guest_root().join("lib64/libc.so.6");
    qemu_in_the_guest_root().arg(glibc).run().has(r"GNU C Library .* version 2\.17,");

    // The other tests have small pages.
    let pages: &[&str] = if has_large_pages() { &LARGE_PAGES } else { &[] };
    for name in simulated_probes() {
        let skips = lasting_skips(emulated(pages, &name).run().verdict("pass"));
        if !skips.is_empty() {
            assert_eq!(skips, lasting_skips(&probe(&name).run()));
        }
    }
}

#[test]
#[ignore = "run by `make test-aarch64`"]
fn the_gpus_that_come_with_grace_get_a_cubin() {
    for (settings, image) in [("cc=9.0", "sm_90"), ("cc=10.0", "sm_100"), ("cc=10.3", "sm_100")] {
        emulated(&[], "wedge_ab").run_on(settings).verdict("pass").has(&format!("IMAGE cubin:{image} "));
    }
}

#[test]
#[ignore = "run by `make test-aarch64`"]
fn nvidias_runtime_starts_as_far_as_it_can_without_a_real_driver() {
    emulated(&[], "runtime_start").run().verdict("driver-error call=cudaGetDeviceCount code=36");

    let folder = tempfile::tempdir().unwrap();
    let done = emulated(&[], "runtime_start --libcuda").arg(layer(&folder, WITHOUT_TABLES)).run();
    done.has(r"VERDICT driver-error call=cudaGetDeviceCount code=\d+$").complains("ASKED");
}

#[test]
#[ignore = "run by `make test-aarch64`"]
fn a_fault_fails_with_the_same_data_and_diagnosis_as_on_x86() {
    for (line, fault) in [
        ("wedge_recover 3 0", "drop-launch once=2"),
        ("victory_atomics", "drop-launch once=2"),
        ("streams_events_probe", "drop-launch once=5"),
        ("device_memory --case sweep --size 8M", "corrupt-readback once=1"),
    ] {
        let line = format!("{line} --seed 7 --fail-fast");
        let done = under_fault(emulated(&[], &line), fault);
        done.has("DIAG").has("STATUS FAIL").exits(1);
        assert_eq!(done.lines("DIAG|VERDICT"), faulty(&line, fault).run().lines("DIAG|VERDICT"));
    }
}

#[test]
#[ignore = "run by `make test-aarch64`"]
fn a_crash_and_a_hang_are_pinned_to_their_call() {
    under_fault(emulated(&[], "wedge_ab"), "crash call=cuLaunchKernel")
        .verdict("crash call=cuLaunchKernel signal=SIGSEGV");
    under_fault(emulated(&[], "wedge_ab --timeout 3"), "hang call=cuLaunchKernel")
        .verdict("hang call=cuLaunchKernel");
}

#[test]
#[ignore = "run by `make test-aarch64`"]
fn memory_that_is_to_be_registered_starts_on_a_large_page() {
    if !has_large_pages() {
        return;
    }
    let source = r#"
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stddef.h>
        int cuMemHostRegister_v2(size_t start, size_t bytes, unsigned flags) {
            int (*next)(size_t, size_t, unsigned) = dlsym(RTLD_NEXT, "cuMemHostRegister_v2");
            return start % 65536 ? 1 : next(start, bytes, flags);
        }
    "#;
    let folder = tempfile::tempdir().unwrap();
    let mut command = emulated(&LARGE_PAGES, "host_memory --case registered --case registered_mapped");
    command.arg("--libcuda").arg(layer(&folder, source)).run().verdict("pass").lacks("CASE .* SKIP");
}

#[test]
#[ignore = "run by `make test-aarch64`"]
fn the_fault_driver_hides_a_call_on_large_pages() {
    if !has_large_pages() {
        return;
    }
    // A kernel refuses an address within a page, and qemu does not.
    let source = r#"
        #include <sys/syscall.h>
        #include <unistd.h>
        int mprotect(size_t start, size_t bytes, int access) {
            return start % 65536 ? -1 : syscall(SYS_mprotect, start, bytes, access);
        }
    "#;
    let folder = tempfile::tempdir().unwrap();
    let preload = format!("LD_PRELOAD={}", cross_compile(&folder, source, &[]).display());
    let flags = [&LARGE_PAGES[..], &["-E", &preload]].concat();
    // Several calls, since a symbol in the first 4 KiB of the library could be hidden with either size.
    under_fault(emulated(&flags, "wedge_ab"), "missing call=cuMemAlloc,cuGraphLaunch,cuStreamQuery")
        .verdict("driver-error call=cuMemAlloc_v2 code=500");
}

#[test]
#[ignore = "run by `make test-aarch64`"]
fn cuprobe_judges_a_probe() {
    // An emulated program can start another only through qemu.
    let judge = || {
        let inner = emulated(&[], "wedge_ab");
        let mut cuprobe = emulated(&[], "cuprobe run --");
        cuprobe.arg(inner.get_program()).args(inner.get_args());
        cuprobe
    };
    judge().run().has("STATUS OK").exits(0);
    under_fault(judge(), "drop-launch").has("STATUS FAIL").exits(1);
}

#[test]
#[ignore = "run by `make test-aarch64`"]
fn the_portability_check_refuses_a_layout_for_small_pages() {
    let check = |program: &Path| Command::new(root().join("scripts/check-portable.sh")).arg(program).run();
    assert!(check(&dist_aarch64("wedge_ab")).status.success());
    let folder = tempfile::tempdir().unwrap();
    let source = "#include <unistd.h>\nint own_id(void) { return getpid(); }";
    let refusal = check(&cross_compile(&folder, source, &["-Wl,-z,max-page-size=4096"]));
    assert!(!refusal.status.success() && refusal.stderr.contains("pages of 4096"), "{}", refusal.stderr);
}

#[test]
#[ignore = "run by `make test-aarch64`"]
fn the_archive_is_like_that_for_x86_holds_the_programs_that_were_tested_and_runs_anywhere() {
    let elsewhere = tempfile::tempdir().unwrap();
    let (arm, x86) =
        (unpack_archive("aarch64", elsewhere.path()), unpack_archive("x86_64", elsewhere.path()));
    let contents = |folder: &Path| shell(folder, "ls -A; sha256sum -c SHA256SUMS").stdout;
    assert_eq!(contents(&arm), contents(&x86));
    for name in all_probes().iter().map(String::as_str).chain(["cuprobe", "trace_replay"]) {
        let is_same = std::fs::read(arm.join(name)).unwrap() == std::fs::read(dist_aarch64(name)).unwrap();
        assert!(is_same, "{name}");
    }

    let run_under = |fault| {
        let mut qemu = qemu_in_the_guest_root();
        qemu.args(["./wedge_ab", "--libcuda", "fault/libcuda.so.1"]);
        qemu.env("CUPROBE_FAULT", fault).env("CUPROBE_FAULT_LIBCUDA", "sim/libcuda.so.1");
        qemu.current_dir(&arm).run()
    };
    run_under("none").verdict("pass");
    run_under("drop-launch from=2").exits(1).has("VERDICT wrong-data stage=launch ");
}

#[test]
#[ignore = "run by `make test-aarch64`"]
fn the_recorder_passes_every_kind_of_call_on_and_sees_it() {
    let folder = tempfile::tempdir().unwrap();
    let zig = root().join(".toolchain/ziglang/zig");
    let build = format!(
        "export ZIG_GLOBAL_CACHE_DIR='{cache}'; cc() {{ '{zig}' cc -target aarch64-linux-gnu.2.17 -O2 -fno-sanitize=all \"$@\"; }}
        cc -shared '{from}/future_driver.c' -Wl,-soname,libcuda.so.1 -o libcuda.so.1; cc '{from}/traced.c' libcuda.so.1 -o traced",
        cache = root().join(".toolchain/cache").display(),
        zig = zig.display(),
        from = fixtures().display()
    );
    shell(folder.path(), &build);
    let program =
        ["qemu-aarch64", "-L", guest_root().to_str().unwrap(), "./traced", "every-kind"].map(String::from);
    let mut plain = Command::new(&program[0]);
    plain.args(&program[1..]);
    let mut traced = emulated(&[], "cuprobe trace --show --");
    traced.args(&program);
    let run =
        |mut command: Command| command.current_dir(folder.path()).env("LD_LIBRARY_PATH", folder.path()).run();
    crate::cuprobe::recorder::assert_every_kind_is_passed_on_and_seen(&run(plain), &run(traced));
}
