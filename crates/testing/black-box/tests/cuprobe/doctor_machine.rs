//! A made-up machine for `doctor --root`, whose libcuda fails as the environment says.

use crate::kit::*;
use std::fs;

pub const DRIVER: &str = "root/usr/lib64";
pub const BANNER: &str = "root/proc/driver/nvidia/version";

/// A healthy machine under root/.
pub fn machine() -> Bench {
    let bench = Bench::new();
    compile_library(&bench.path("faults.so"), &["setup_faults.c"]);
    install_driver(&bench, DRIVER, "570.86.15");
    bench.write("root/dev/kmsg", "");
    for node in ["nvidiactl", "nvidia-uvm", "nvidia0"] {
        // A node must be a character device.
        std::os::unix::fs::symlink("/dev/null", bench.path(&format!("root/dev/{node}"))).unwrap();
    }
    bench.write(BANNER, "NVRM version: NVIDIA UNIX x86_64 Kernel Module  570.86.15  Thu Jan 23 2025\n");
    bench.write("root/proc/sys/kernel/osrelease", "6.8.0\n");
    bench.write("root/proc/cpuinfo", "flags : fpu hypervisor\n");
    bench.write("root/sys/class/dmi/id/sys_vendor", "QEMU\n");
    bench
}

pub fn install_driver(bench: &Bench, folder: &str, version: &str) {
    for (library, link) in [("libcuda", "1"), ("libnvidia-ptxjitcompiler", "1"), ("libnvidia-nvvm", "4")] {
        install(bench, folder, library, link, version);
    }
}

pub fn install(bench: &Bench, folder: &str, library: &str, link: &str, version: &str) {
    let file = format!("{library}.so.{version}");
    bench.install(&bench.path("faults.so"), &format!("{folder}/{file}"));
    std::os::unix::fs::symlink(file, bench.path(&format!("{folder}/{library}.so.{link}"))).unwrap();
}

pub fn doctor(bench: &Bench, env: &[(&str, &str)]) -> Done {
    doctor_with(bench, DRIVER, env, &[])
}

/// `first` is the folder in which the real loader finds libcuda.
pub fn doctor_with(bench: &Bench, first: &str, env: &[(&str, &str)], args: &[&str]) -> Done {
    let mut command = bench.command(&[&["doctor", "--root=root"], args].concat());
    command.env_clear().env("LD_LIBRARY_PATH", bench.path(first)).envs(env.iter().copied());
    well_formed(command.run())
}

/// Checks what holds for all of doctor's output.
pub fn well_formed(ran: Done) -> Done {
    let count = |word| ran.stdout.matches(word).count();
    assert_eq!(count("\nPROBLEM ") + count("\nWARNING "), count("\n   next: "), "{}", ran.stdout);
    assert_eq!(count("\nPROBLEM ") == 0, ran.status.code() == Some(0), "{}", ran.stdout);
    assert!(ran.stdout.lines().count() <= 24, "{}", ran.stdout);
    ran
}

pub fn load_module(bench: &Bench, flavour: &str, version: &str) {
    bench.write(
        BANNER,
        format!("NVRM version: NVIDIA UNIX {flavour} Kernel Module  {version}  Release Build\n"),
    );
}

pub fn unload_module(bench: &Bench) {
    fs::remove_file(bench.path(BANNER)).unwrap();
    for node in ["nvidiactl", "nvidia-uvm", "nvidia0"] {
        fs::remove_file(bench.path(&format!("root/dev/{node}"))).unwrap();
    }
}

pub fn plug_in(bench: &Bench, device_id: &str) {
    for (file, text) in [("vendor", "0x10de"), ("class", "0x030200"), ("device", device_id)] {
        bench.write(&format!("root/sys/bus/pci/devices/0000:01:00.0/{file}"), format!("{text}\n"));
    }
}

/// Checks that the `PROBLEM` lines are as many as `causes`, and hold them in that order.
#[track_caller]
pub fn blames<'a>(ran: &'a Done, causes: &[&str]) -> &'a Done {
    let problems = ran.lines("PROBLEM ");
    let agree = problems.iter().zip(causes).all(|(problem, cause)| problem.contains(cause));
    assert!(agree && problems.len() == causes.len(), "not {causes:?}:\n{}", ran.stdout);
    ran
}
