//! `cuprobe doctor` on the kernel's side: the module's log, and the device nodes.

use super::doctor_chroot::Chroot;
use super::doctor_machine::*;
use crate::kit::*;
use std::fs;

const NOT_SUPPORTED: &str = "The NVIDIA GPU 0000:01:00.0 (PCI ID: 10de:17f0)
installed in this system is not supported by the
NVIDIA 465.31 driver release.
Please see 'Appendix A - Supported NVIDIA GPU Products'
in this release's README, available on the operating system
specific graphics driver download page at www.nvidia.com.";
const BAD_REGION: &str = "This PCI I/O region assigned to your NVIDIA device is invalid:
BAR1 is 0M @ 0x0 (PCI:0000:01:00.0)";
const PROBE_FAILED: [&str; 2] =
    ["The NVIDIA probe routine failed for 1 device(s).", "None of the NVIDIA devices were initialized."];
const INIT_FAILED: &str = "GPU 0000:01:00.0: RmInitAdapter failed! (0x62:0x65:1784)";

/// Records of /dev/kmsg, with each line break of a message written as `line_break`.
fn records(messages: &[&str], line_break: &str) -> String {
    let record =
        |message: &&str| format!("4,1,1,-;NVRM: {}\n", message.replace('\n', &format!("{line_break}NVRM: ")));
    messages.iter().map(record).collect()
}

fn no_device(bench: &Bench, log: String) -> Done {
    bench.write("root/dev/kmsg", log);
    doctor(bench, &[("cuInit", "100")])
}

#[test]
fn the_module_says_why_it_refuses_a_gpu() {
    let bench = machine();
    unload_module(&bench);
    plug_in(&bench, "0x17f0");
    let gpu =
        |rest| format!("The NVIDIA GPU 0000:01:00.0 (PCI ID: 10de:17f0)\ninstalled in this system {rest}");
    let cases = [
        (NOT_SUPPORTED.into(), "is not supported by the NVIDIA 465.31 driver release.", "vGPU guest driver"),
        (BAD_REGION.into(), "is invalid: BAR1 is 0M @ 0x0", "64-bit MMIO window"),
        (
            gpu("has\nfallen off the bus and is not responding to commands."),
            "has fallen off the bus and",
            "off and on",
        ),
        (
            gpu("requires use of the NVIDIA open kernel modules."),
            "needs the open kernel module",
            "nvidia-open",
        ),
        (
            gpu("is not supported by open\nnvidia.ko."),
            "not supported by open nvidia.ko.",
            "the proprietary module",
        ),
        (gpu("is\nsupported through the NVIDIA 470.xx Legacy drivers."), "470.xx", "legacy branch"),
    ];
    for (message, cause, remedy) in cases {
        for line_break in ["\\x0a", "#012", "\nJan  1 00:00:00 guest kernel: "] {
            let ran = no_device(&bench, records(&[&message, PROBE_FAILED[0], PROBE_FAILED[1]], line_break));
            blames(&ran, &[cause])
                .exits(125)
                .says(remedy)
                .omits("no Xid lines")
                .omits("modprobe")
                .omits("Appendix");
        }
    }
    bench.write("root/proc/cpuinfo", "flags : fpu\n");
    no_device(&bench, records(&[BAD_REGION], "\\x0a")).says("Above 4G Decoding").omits("OVMF");
}

#[test]
fn a_complaint_that_no_rule_knows_is_shown() {
    let bench = machine();
    unload_module(&bench);
    plug_in(&bench, "0x17f0");
    let log = records(&["Can't find an IRQ for your NVIDIA card!", PROBE_FAILED[0], PROBE_FAILED[1]], "");
    blames(&no_device(&bench, log), &["could not take the GPU"]).says("log NVRM: Can't find an IRQ");
}

#[test]
fn an_xid_outlasts_the_flood_that_follows_it() {
    let bench = machine();
    for (xid, cause) in [
        ("Xid (PCI:0000:01:00): 79, pid=1, GPU has fallen off the bus.", "fallen off the bus"),
        ("Xid (PCI:0000:01:00): 119, pid=1, Timeout waiting for RPC from GSP0!", "fatal error"),
    ] {
        let lesser = [13, 31, 43, 45].map(|number| format!("Xid (PCI:0000:01:00): {number}, pid=2"));
        for effects in [vec![], lesser.iter().map(String::as_str).collect()] {
            let log = records(&[&[xid], &effects[..], &[INIT_FAILED; 4]].concat(), "");
            let ran = no_device(&bench, log);
            blames(&ran, &[cause]).says(&format!("log NVRM: {xid}")).says("WARNING the kernel log has Xid");
            assert_eq!(ran.stdout.matches(INIT_FAILED).count(), 1, "{}", ran.stdout);
        }
    }
}

#[test]
fn a_complaint_from_before_a_reboot_or_a_reload_is_no_cause() {
    let bench = machine();
    let complaint = records(&[NOT_SUPPORTED], "\\x0a");
    no_device(&bench, complaint.clone()).says("does not support");
    for fresh_start in
        ["Linux version 6.8.0", "nvidia-nvlink: Nvlink Core is being initialized, major device"]
    {
        no_device(&bench, format!("{complaint}6,2,2,-;{fresh_start}\n")).omits("support");
    }
    // CUDA has found a GPU, so the complaint is about another.
    bench.write("root/dev/kmsg", complaint);
    doctor(&bench, &[("cuDevicePrimaryCtxRetain", "46")]).omits("does not support");
}

#[test]
fn blackwell_under_the_proprietary_module_needs_no_log() {
    let bench = machine();
    plug_in(&bench, "0x2b85");
    fs::remove_file(bench.path("root/dev/kmsg")).unwrap();
    for code in ["3", "100"] {
        blames(&doctor(&bench, &[("cuInit", code)]), &["needs the open kernel module"]);
    }
}

#[test]
fn missing_nodes_get_the_remedy_of_the_kind_of_guest() {
    let bench = machine();
    fs::remove_file(bench.path("root/dev/nvidia0")).unwrap();
    bench.write("root/.dockerenv", "");
    blames(&no_device(&bench, String::new()), &["missing from the container"]).omits("modprobe");
    bench.write("root/proc/version", "Linux version 4.4.0 #1 SMP Sun Jan 10 15:06:54 PST 2016\n");
    blames(&no_device(&bench, String::new()), &["missing from the sandbox"]).says("--nvproxy");
}

#[test]
fn nodes_that_are_closed_to_the_user_or_missing_are_cured() {
    let Some(guest) = Chroot::with_driver() else { return };
    guest.sh("chmod 660 /dev/nvidiactl /dev/nvidia0").exits(0);
    // Preloaded, the stand-in holds even root to a node's mode.
    blames(&guest.cures("export LD_PRELOAD=libcuda.so.1"), &["/dev/nvidiactl /dev/nvidia0: EACCES"]);

    // The real one makes either the GPU's nodes or, with -u, that of nvidia-uvm.
    let make_nodes = r#"case "$*" in
        '-u -c 0') set nvidia-uvm ;; '-c 0') set nvidiactl nvidia0 ;; *) exit 1 ;; esac
        for node; do : >/dev/$node; chmod 666 /dev/$node; done"#;
    guest.bench.script("root/bin/nvidia-modprobe", make_nodes);
    guest.bench.script("root/bin/modprobe", "");
    for node in ["/dev/nvidia-uvm", "/dev/nvidia0"] {
        guest.remove(node);
        blames(&guest.cures(""), &[&format!("{node}: missing")]);
    }
}

#[test]
fn the_drivers_own_verdict_on_a_gpu_counts_until_its_next() {
    let bench = machine();
    let verdict = |action| {
        format!("Xid (PCI:0000:01:00): 154, GPU recovery action changed from 0x0 (None) to {action}")
    };
    let (reboot, none) = (verdict("0x2 (Node Reboot Required)"), verdict("0x0 (None)"));
    blames(&no_device(&bench, records(&[&reboot], "")), &["fatal error"]).says("next: reboot the machine");
    no_device(&bench, records(&[&reboot, &none], "")).omits("fatal");
    let stopped = records(&["Xid (PCI:0000:01:00): 46, pid=1, GPU stopped processing"], "");
    blames(&no_device(&bench, stopped), &["fatal error"]).says("next: reset the GPU");
}

#[test]
fn an_lxc_container_that_started_before_its_host_had_a_node() {
    let bench = machine();
    bench.write("root/dev/.lxc", "");
    fs::remove_file(bench.path("root/dev/nvidia-uvm")).unwrap();
    for cause in ["missing from the container", "not a character device"] {
        let ran = doctor(&bench, &[("cuInit", "999")]);
        blames(&ran, &[cause]).says("on the host, then restart the container").omits("--gpus");
        bench.write("root/dev/nvidia-uvm", "");
    }
}
