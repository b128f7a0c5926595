//! Causes that fit the evidence, but are not proved by it.

use super::device::{GET_A_LICENCE, misses_the_gpu};
use crate::doctor::child::Step::{Device, Init};
use crate::doctor::codes::{NOT_INITIALIZED, NOT_READY, NOT_SUPPORTED, OUT_OF_MEMORY, UNAVAILABLE, UNKNOWN};
use crate::doctor::findings::Findings;
use crate::doctor::guest::Guest::{Confidential, Container, Gvisor, Remoted, Vgpu, VirtualMachine, Wsl};
use crate::doctor::rule::{Rule, Sign, Sign::*};
use crate::doctor::startup::Obstacle;

const NO_ROOM: Sign = Code(&[OUT_OF_MEMORY]);
/// The code points at no particular cause, so the layer is as likely as any.
const UNEXPLAINED: Sign = Not(&Code(&[OUT_OF_MEMORY, NOT_READY]));
const OPEN_MODULE: Sign = Holds(|found| found.system.module_flavour.as_deref() == Some("open"));
const HMM_IS_OFF: Sign = FileSays("/sys/module/nvidia_uvm/parameters/uvm_disable_hmm", "Y");

/// If no cause is proved, all that fit are printed. Those whose `FirstIn` names this guest come first.
pub const SUSPECTS: &[Rule] = &[
    // The cheapest to rule out, so it stays ahead of gVisor's.
    Rule {
        evidence: &[Holds(misses_the_gpu), Known("visible_devices"), FirstIn(&[Gvisor])],
        cause: "CUDA_VISIBLE_DEVICES={visible_devices} may hide the GPU",
        remedy: "run `unset CUDA_VISIBLE_DEVICES`",
    },
    Rule {
        evidence: &[In(&[Gvisor]), UNEXPLAINED, FirstIn(&[Gvisor])],
        cause: "the sandbox's proxy, nvproxy, may lack something that this GPU or driver needs",
        remedy: "on the host, give runsc `--debug --debug-log=/tmp/runsc/`, run this again, and look for \
                 nvproxy warnings in the boot log in that folder; a newer runsc may have what they name",
    },
    Rule {
        evidence: &[In(&[Remoted]), UNEXPLAINED],
        cause: "no NVIDIA module runs here, so the failure comes from the layer behind {library}",
        remedy: "check that its server is reached, read that server's log, and run cuprobe doctor where the \
                 GPU is",
    },
    Rule {
        evidence: &[In(&[Wsl]), UNEXPLAINED],
        cause: "Windows's driver does not serve this guest",
        remedy: "in Windows, check nvidia-smi, update the NVIDIA driver, and run `wsl --update` and `wsl \
                 --shutdown`",
    },
    Rule {
        evidence: &[FatalXid, UNEXPLAINED],
        cause: "the GPU has not recovered from a fatal error: {seen}",
        remedy: "{recovery}",
    },
    Rule {
        evidence: &[Code(&[UNAVAILABLE, NOT_SUPPORTED, UNKNOWN]), In(&[Vgpu]), FirstIn(&[Vgpu])],
        cause: "the vGPU has no licence",
        remedy: GET_A_LICENCE,
    },
    Rule {
        evidence: &[Code(&[UNAVAILABLE]), Not(&In(&[Remoted, Wsl]))],
        cause: "the GPU is being reset, or needs to be",
        remedy: "see what nvidia-smi and `sudo dmesg | grep NVRM` say of it, here and on the host; then \
                 reset it",
    },
    // Not every vGPU can be recognised by its name.
    Rule {
        evidence: &[Code(&[UNAVAILABLE]), In(&[VirtualMachine]), Not(&In(&[Vgpu, Remoted]))],
        cause: "this is a vGPU, and it has no licence",
        remedy: GET_A_LICENCE,
    },
    Rule {
        evidence: &[Code(&[NOT_READY])],
        cause: "the fabric manager is not ready, which nvidia-smi does not need but CUDA does",
        remedy: "if the GPUs are joined by NVSwitches, start nvidia-fabricmanager, of the module's version, \
                 on the machine that owns the switches",
    },
    Rule {
        evidence: &[Code(&[NOT_READY]), In(&[Confidential, VirtualMachine]), FirstIn(&[Confidential])],
        cause: "the GPU is in confidential mode, and has not been set ready",
        remedy: "`nvidia-smi conf-compute -grs` shows the state; attest the GPU, and then set it ready with \
                 `sudo nvidia-smi conf-compute -srs 1`",
    },
    Rule {
        evidence: &[Code(&[NOT_INITIALIZED]), OPEN_MODULE, Not(&HMM_IS_OFF)],
        cause: "the open kernel module is loaded, and its HMM support fails on this kernel",
        remedy: "run `sudo modprobe -r nvidia-uvm && sudo modprobe nvidia-uvm uvm_disable_hmm=1`; \
                 to make it last, put that option in /etc/modprobe.d",
    },
    Rule {
        evidence: &[Code(&[NOT_INITIALIZED]), OPEN_MODULE, Holds(proprietary_module_would_do)],
        cause: "the open kernel module has a fault that the proprietary one lacks",
        remedy: "try the proprietary module of the same version",
    },
    Rule {
        evidence: &[NO_ROOM, Variable("CUDA_DEVICE_MEMORY_LIMIT"), FirstIn(&[Container, Vgpu, Remoted])],
        cause: "the quota in {seen} leaves no memory; a context alone takes some hundreds of megabytes",
        remedy: "have it raised, or if it is yours run `unset {seen}`; HAMi keeps the old one in \
                 /tmp/cudevshr.cache",
    },
    Rule {
        evidence: &[
            NO_ROOM,
            Variable("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"),
            FirstIn(&[Container, Vgpu, Remoted]),
        ],
        cause: "the quota in {seen} leaves no memory; a context alone takes some hundreds of megabytes",
        remedy: "have it raised, or if it is yours run `unset {seen}`",
    },
    Rule {
        evidence: &[NO_ROOM],
        cause: "other processes have filled the GPU's memory",
        remedy: "see who holds it with nvidia-smi, on the host too, or choose another GPU with --device",
    },
    Rule {
        evidence: &[
            NO_ROOM,
            Not(&Variable("CUDA_DEVICE_MEMORY_LIMIT")),
            Not(&Variable("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT")),
            FirstIn(&[Container, Vgpu, Remoted]),
        ],
        cause: "a memory quota leaves no room; a context alone takes some hundreds of megabytes",
        remedy: "raise the limit of the container, the MPS server or the layer, or choose a larger vGPU \
                 profile",
    },
    Rule {
        evidence: &[FailedIn(&[Init, Device]), UNEXPLAINED, Holds(Findings::versions_differ)],
        cause: "the library ({library_version}) and the kernel module ({module_version}) differ",
        remedy: "after an upgrade, reboot; otherwise use the library of the module's version",
    },
    Rule {
        evidence: &[Variable("LD_PRELOAD"), UNEXPLAINED],
        cause: "a preloaded library breaks CUDA",
        remedy: "try again after `unset LD_PRELOAD`",
    },
    Rule {
        evidence: &[Holds(|found| matches!(found.startup.obstacle, Some(Obstacle::Crash { .. })))],
        cause: "the driver's libraries are damaged, or of mixed versions",
        remedy: "install them again, all from one version",
    },
    Rule {
        evidence: &[Holds(|found| matches!(found.startup.obstacle, Some(Obstacle::Hang { .. })))],
        cause: "a request to the GPU got no answer",
        remedy: "read the logs of the host and of the layer between; if this machine is only slow, raise \
                 --timeout",
    },
];

fn proprietary_module_would_do(found: &Findings) -> bool {
    let gpus = found.gpus.as_deref().unwrap_or_default();
    !gpus.is_empty() && gpus.iter().all(|gpu| gpu.needs_open_module() == Some(false))
}
