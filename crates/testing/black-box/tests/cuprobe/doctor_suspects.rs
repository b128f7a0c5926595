//! `cuprobe doctor` where one code has several causes, and the kind of guest decides their order.

use super::doctor_chroot::Chroot;
use super::doctor_machine::*;
use crate::kit::*;
use std::fs;

const UNAVAILABLE: (&str, &str) = ("cuDevicePrimaryCtxRetain", "46");
const VGPU: (&str, &str) = ("gpu_name", "NVIDIA A10-24Q");

#[test]
fn gvisor_points_to_its_proxy_and_only_the_attribute_to_the_compute_mode() {
    let bench = machine();
    doctor(&bench, &[UNAVAILABLE]).exits(1).omits("exclusive").omits("nvproxy");
    bench.write("root/proc/version", "Linux version 4.4.0 #1 SMP Sun Jan 10 15:06:54 PST 2016\n");
    fs::remove_file(bench.path(BANNER)).unwrap();
    let ran = doctor(&bench, &[UNAVAILABLE]);
    blames(&ran, &["nvproxy, may lack", "reset"]).exits(1).says("--debug-log").omits("exclusive");
    for fault in [("cuInit", "100"), ("cuInit", "304"), ("cuMemAlloc_v2", "999")] {
        blames(&doctor(&bench, &[fault]), &["nvproxy, may lack"]);
    }
    blames(&doctor(&bench, &[UNAVAILABLE, ("compute_mode", "3")]), &["exclusive"]).exits(125);
}

#[test]
fn a_vgpu_points_to_its_licence() {
    let bench = machine();
    for name in ["NVIDIA A10-24Q", "GRID A100D-1-10C", "NVIDIA H100XM-80C"] {
        let ran = doctor(&bench, &[UNAVAILABLE, ("gpu_name", name)]);
        blames(&ran, &["the vGPU has no licence (suspected)", "reset"]).exits(1).says("nvidia-gridd");
    }
    for call in ["cuInit", "cuDevicePrimaryCtxRetain"] {
        blames(&doctor(&bench, &[(call, "102")]), &["no licence"]).exits(125).omits("suspected");
    }
    let whole_gpu = [UNAVAILABLE, ("gpu_name", "NVIDIA A100-SXM4-40GB")];
    blames(&doctor(&bench, &whole_gpu), &["reset", "licence"]);
    bench.write("root/proc/cpuinfo", "flags : fpu\n");
    blames(&doctor(&bench, &whole_gpu), &["reset"]);
    // Before CUDA has named the GPU, the guest driver's file tells.
    bench.write("root/etc/nvidia/gridd.conf", "FeatureType=1\n");
    blames(&doctor(&bench, &[("cuInit", "46")]), &["licence", "reset"]);
}

#[test]
fn a_remoted_gpu_is_not_said_to_be_absent() {
    let bench = machine();
    unload_module(&bench);
    fs::create_dir_all(bench.path("root/sys/bus/pci/devices")).unwrap();
    blames(&doctor(&bench, &[("cuInit", "100")]), &["no NVIDIA GPU on the PCI bus"]);
    for fault in [UNAVAILABLE, ("cuDeviceGet", "999"), ("cuCtxSynchronize", "999"), ("cuMemAlloc_v2", "1")] {
        blames(&doctor(&bench, &[fault]), &["comes from the layer"]).omits("give this machine");
    }
    // A library without NVIDIA's version is a layer's, which may need no JIT here.
    bench.install(&bench.path("faults.so"), "layer/libcuda.so.1");
    blames(&doctor_with(&bench, "layer", &[("cuInit", "100")], &[]), &["comes from the layer"]);
    fs::remove_dir_all(bench.path(DRIVER)).unwrap();
    doctor_with(&bench, "layer", &[], &[]).exits(0).omits("WARNING");
}

#[test]
fn the_proprietary_module_is_offered_only_for_a_gpu_that_it_drives() {
    let bench = machine();
    load_module(&bench, "Open", "570.86.15");
    let fault = [("cuInit", "3")];
    blames(&doctor(&bench, &fault), &["HMM"]);
    for blackwell_or_grace in ["0x2901", "0x2b85", "0x3182", "0x2342"] {
        plug_in(&bench, blackwell_or_grace);
        blames(&doctor(&bench, &fault), &["HMM"]).says("uvm_disable_hmm=1").omits("proprietary");
    }
    plug_in(&bench, "0x2330");
    blames(&doctor(&bench, &fault), &["HMM", "proprietary"]);
    bench.write("root/sys/module/nvidia_uvm/parameters/uvm_disable_hmm", "Y\n");
    blames(&doctor(&bench, &fault), &["proprietary"]);
}

#[test]
fn a_confidential_guest_points_to_the_ready_state() {
    let bench = machine();
    let not_ready = || doctor(&bench, &[("cuInit", "802")]);
    blames(&not_ready(), &["fabric manager", "confidential"]);
    bench.write("root/proc/cpuinfo", "flags : fpu hypervisor tdx_guest\n");
    blames(&not_ready(), &["confidential", "fabric manager"]).exits(125).says("conf-compute -srs 1");
    bench.write("root/proc/cpuinfo", "flags : fpu sev_snp\n");
    blames(&not_ready(), &["fabric manager"]);
    bench.write("root/dev/sev-guest", "");
    blames(&not_ready(), &["confidential", "fabric manager"]);
}

#[test]
fn no_room_for_a_context_or_an_allocation() {
    let bench = machine();
    for (call, exit) in [("cuDevicePrimaryCtxRetain", 125), ("cuMemAlloc_v2", 1)] {
        blames(&doctor(&bench, &[(call, "2")]), &["other processes", "quota"]).exits(exit);
        blames(&doctor(&bench, &[(call, "2"), VGPU]), &["quota", "other processes"]);
    }
}

#[test]
fn a_variable_that_stops_cuda_is_named_and_unset() {
    let Some(guest) = Chroot::with_driver() else { return };
    for name in ["CUDA_DEVICE_MEMORY_LIMIT_0", "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"] {
        (guest.cures(&format!("export {name}=600m")).exits(1))
            .says("context OK created\nmemory FAIL cuMemAlloc_v2 returned 2")
            .says(&format!("PROBLEM the quota in {name}"));
    }
    for value in ["", "-1", "7"] {
        blames(&guest.cures(&format!("export CUDA_VISIBLE_DEVICES={value}")), &["CUDA_VISIBLE_DEVICES"]);
    }
}

#[test]
fn a_library_that_lacks_a_call_is_not_blamed_on_the_machine() {
    let bench = machine();
    compile_library(&bench.path("layer/libcuda.so.1"), &["setup_faults.c", "-DcuMemAlloc_v2=unwritten"]);
    let ran = doctor_with(&bench, "layer", &[], &[]);
    blames(&ran, &["lacks a call"]).exits(1).says("memory FAIL cuMemAlloc_v2");
}

#[test]
fn a_refused_context_under_mps_points_to_mps_first() {
    let bench = machine();
    let env = [UNAVAILABLE, ("compute_mode", "3"), ("CUDA_MPS_PIPE_DIRECTORY", "/mps/pipe")];
    blames(&doctor(&bench, &env), &["shared through MPS"]).says("end some of its clients");
    bench.write("root/.dockerenv", "");
    blames(&doctor(&bench, &env), &["shared through MPS"]).says("fewer replicas");
}
