//! `cuprobe doctor`: its rows, its exit codes, and the set-up faults that people report most.

use super::doctor_machine::*;
use std::fs;

#[test]
fn a_healthy_machine() {
    let bench = machine();
    (doctor_with(&bench, DRIVER, &[("CUDA_MODULE_LOADING", "LAZY")], &["--device=1"]).exits(0))
        .says("guest virtual machine (QEMU), kernel 6.8.0")
        .says("usr/lib64/libcuda.so.570.86.15 (version 570.86.15)")
        .says("module 570.86.15 (proprietary), the same as the library")
        .says("/dev/nvidiactl /dev/nvidia-uvm /dev/nvidia0: opens")
        .says("CUDA_MODULE_LOADING=LAZY")
        .says("init OK CUDA 13.0\ndevice OK Stand-in cc=9.9 (device 1 of 2)\ncontext OK")
        .says("context OK created and released\nmemory OK 1 MiB")
        .omits("WARNING")
        .omits("shadows")
        .ends("STATUS OK");
}

#[test]
fn the_toolkits_stub() {
    let (bench, stubs) = (machine(), "root/usr/local/cuda/lib64/stubs");
    bench.install(&bench.path("faults.so"), &format!("{stubs}/libcuda.so.1"));
    (doctor_with(&bench, stubs, &[("cuInit", "34")], &[]).exits(125))
        .says(&format!("stub was loaded, from {}", bench.path(stubs).canonicalize().unwrap().display()))
        .says(&format!("shadows {}", bench.path(DRIVER).canonicalize().unwrap().display()));
    doctor(&bench, &[]).exits(0).says("a toolkit stub), not on the search path");
}

#[test]
fn the_fabric_manager() {
    doctor(&machine(), &[("cuInit", "802")]).exits(125).says("fabric manager is not ready");
}

#[test]
fn the_exit_code_is_the_one_that_a_probe_gives() {
    let bench = machine();
    doctor(&bench, &[("cuInit", "102")]).exits(125).says("licence");
    doctor(&bench, &[("cuInit", "805")]).exits(125).says("MPS");
    let busy = ("cuDevicePrimaryCtxRetain", "46");
    doctor(&bench, &[("cuMemAlloc_v2", "102")]).exits(1);
    doctor(&bench, &[busy]).exits(1);
    doctor(&bench, &[busy, ("compute_mode", "3")]).exits(125);
}

#[test]
fn the_jit_beside_the_named_library_is_the_one_that_counts() {
    let bench = machine();
    install_driver(&bench, "new", "560.35.03");
    doctor_with(&bench, DRIVER, &[], &["--libcuda=new/libcuda.so.1"])
        .exits(0)
        .says("new/libnvidia-ptxjitcompiler")
        .omits("WARNING");
}

#[test]
fn a_missing_uvm_node() {
    let bench = machine();
    fs::remove_file(bench.path("root/dev/nvidia-uvm")).unwrap();
    (doctor(&bench, &[("cuInit", "999")]).exits(1).says("/dev/nvidia-uvm: ENOENT"))
        .says("PROBLEM /dev/nvidia-uvm: missing\n next: run `sudo modprobe nvidia-uvm");
    // API remoting works without any node.
    doctor(&bench, &[]).exits(0);
}

#[test]
fn nodes_that_exist_and_do_not_open() {
    let bench = machine();
    let cases = [
        ("1", "EPERM", "device cgroup"),
        ("13", "EACCES", "group that owns"),
        ("hang", "opening hangs", "dmesg"),
    ];
    for (errno, name, next) in cases {
        let env = [("cuInit", "100"), ("LD_PRELOAD", "./faults.so"), ("open", errno)];
        doctor_with(&bench, DRIVER, &env, &["--timeout=3"]).exits(125).says(name).says(next);
    }
}

#[test]
fn a_library_and_a_module_that_differ() {
    let bench = machine();
    bench.write(BANNER, "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.67  Tue Mar 12 2024\n");
    (doctor(&bench, &[("cuInit", "803")]).exits(125))
        .says("the library (570.86.15) and the kernel module (550.67) differ");
    // Only the driver knows whether the two can work together.
    doctor(&bench, &[]).exits(0).says("550.67 (proprietary), while the library is 570.86.15");
}

#[test]
fn the_open_module() {
    let bench = machine();
    doctor(&bench, &[("cuInit", "3")]).exits(1).says("(proprietary)").omits("open kernel module");
    bench
        .write(BANNER, "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.86.15  Release Build\n");
    doctor(&bench, &[("cuInit", "3")]).exits(1).says("the open kernel module is loaded");
}

#[test]
fn a_jit_library_that_is_missing_or_from_another_driver() {
    let bench = machine();
    fs::remove_file(bench.path(&format!("{DRIVER}/libnvidia-ptxjitcompiler.so.1"))).unwrap();
    doctor(&bench, &[]).says("WARNING libnvidia-ptxjitcompiler.so.1 not found").says("221");
    install(&bench, DRIVER, "libnvidia-ptxjitcompiler", "1", "550.67");
    doctor(&bench, &[]).says("is 550.67 and libcuda is 570.86.15");
}

#[test]
fn hidden_devices_a_missing_module_and_xids() {
    let bench = machine();
    let no_device = ("cuInit", "100");
    doctor(&bench, &[no_device, ("CUDA_VISIBLE_DEVICES", "")]).says("hides every GPU");
    doctor_with(&bench, DRIVER, &[], &["--device=2"]).exits(125).says("CUDA sees 2");
    bench.write("root/dev/kmsg", "6,1,1,-;other\n4,2,2,-;NVRM: Xid (PCI:0000:01:00): 79, off the bus\n");
    doctor(&bench, &[]).says("log NVRM: Xid (PCI:0000:01:00): 79").says("WARNING").omits("other");

    fs::remove_file(bench.path(BANNER)).unwrap();
    fs::remove_dir_all(bench.path("root/dev")).unwrap();
    doctor(&bench, &[no_device]).says("module is not loaded").says("log not readable");
    let gpu = "root/sys/bus/pci/devices/0000:01:00.0";
    bench.write(&format!("{gpu}/vendor"), "0x10de\n");
    doctor(&bench, &[no_device]).says("no NVIDIA GPU on the PCI bus");
    bench.write(&format!("{gpu}/class"), "0x030200\n");
    std::os::unix::fs::symlink("../drivers/nouveau", bench.path(&format!("{gpu}/driver"))).unwrap();
    doctor(&bench, &[no_device]).says("bound to nouveau");
}

#[test]
fn a_step_that_hangs_dies_or_gives_an_unknown_code_is_named() {
    let bench = machine();
    let cases = [
        ("cuDevicePrimaryCtxRetain", "hang", "context FAIL cuDevicePrimaryCtxRetain did not return"),
        ("cuDeviceGet", "crash", "device FAIL the process died in cuDeviceGet, with signal 6"),
        ("cuInit", "exit", "init FAIL the process died in cuInit, with exit code 0"),
        ("cuMemAlloc_v2", "crash", "context OK created\nmemory FAIL the process died in cuMemAlloc"),
        ("cuDevicePrimaryCtxRelease_v2", "1", "context FAIL cuDevicePrimaryCtxRelease_v2 returned 1"),
        ("null_address", "1", "memory FAIL cuMemAlloc_v2 returned 0 (success, but no memory)"),
        ("cuInit", "12345", "init FAIL cuInit returned 12345"),
    ];
    for (call, fault, line) in cases {
        let ran = doctor_with(&bench, DRIVER, &[(call, fault)], &["--timeout=3"]);
        ran.exits(1).says(line).ends("STATUS FAIL");
    }
}

#[test]
fn a_wrong_flag_is_not_blamed_on_the_machine() {
    let bench = machine();
    (doctor_with(&bench, DRIVER, &[], &["--libcuda=./typo.so"]).exits(125))
        .says("PROBLEM ./typo.so, from --libcuda, does not load")
        .omits("install the driver");
    // A remoted GPU has neither a module nor nodes.
    fs::remove_file(bench.path(BANNER)).unwrap();
    fs::remove_dir_all(bench.path("root/dev")).unwrap();
    doctor_with(&bench, DRIVER, &[], &["--device=2"]).exits(125).says("a number below 2").omits("modprobe");
}

#[test]
fn a_guest_without_x86s_cpu_flags_is_not_called_bare_metal() {
    let bench = machine();
    bench.write("root/proc/cpuinfo", "processor : 0\nFeatures : fp asimd\n");
    doctor(&bench, &[]).says("guest virtual machine (QEMU)");
    bench.write("root/sys/class/dmi/id/sys_vendor", "Amazon EC2\n");
    doctor(&bench, &[]).says("guest unknown");
}
