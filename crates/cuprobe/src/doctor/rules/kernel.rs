//! CUDA finds no GPU because of the kernel module or the device nodes.

use crate::doctor::codes::{
    MISMATCH, MPS, NO_FORWARD_COMPATIBILITY, NOT_LICENSED, NOT_READY, OLD_STUB, STUB,
};
use crate::doctor::findings::Findings;
use crate::doctor::guest::Guest::{Container, Gvisor, Lxc, Remoted, VirtualMachine, Wsl};
use crate::doctor::kernel::Opening::{Fails, Hangs, NotACharacterDevice};
use crate::doctor::rule::{Rule, Sign, Sign::*, Topic};
use rustix::io::Errno;

const RESTART_AFTER_THE_HOST: &str = "the host makes the nodes when CUDA is first used there: run a CUDA program or \
    cuprobe doctor on the host, then restart the container; its configuration must mount and allow each node";
const USE_OPEN_MODULE: &str = "install the open kernel module of the same version (nvidia-open), and reboot";

/// The kernel is not suspected if CUDA found a GPU, or if the error code names another cause. CUDA itself
/// loads the module and makes the nodes, so after such an error their absence means nothing.
const KERNEL_MAY_BE_AT_FAULT: &[Sign] = &[
    Holds(|found| found.startup.gpu_count == 0),
    Not(&Code(&[OLD_STUB, STUB, NOT_LICENSED, NOT_READY, MISMATCH, NO_FORWARD_COMPATIBILITY])),
    Not(&Code(MPS)),
    Not(&Holds(|found| found.startup.is_by_runtime_route)),
    Not(&In(&[Remoted])),
    Not(&Holds(|found| found.libcuda_flag.is_some() && found.winner.is_none())),
];

pub const NO_GPU: Topic = Topic {
    evidence: KERNEL_MAY_BE_AT_FAULT,
    rules: &[
        Rule {
            evidence: &[In(&[Gvisor]), Nodes(Fails(Errno::NOENT))],
            cause: "{seen}: missing from the sandbox",
            remedy: "give runsc the flag --nvproxy, and start the container with `--gpus all`",
        },
        Rule {
            evidence: &[In(&[Container]), Not(&Holds(Findings::lacks_module)), Nodes(NotACharacterDevice)],
            cause: "{seen}: not a character device, as when a container starts before its host has the node",
            remedy: RESTART_AFTER_THE_HOST,
        },
        Rule {
            evidence: &[In(&[Lxc]), Not(&Holds(Findings::lacks_module)), Nodes(Fails(Errno::NOENT))],
            cause: "{seen}: missing from the container, as when it starts before its host has the node",
            remedy: RESTART_AFTER_THE_HOST,
        },
        Rule {
            evidence: &[In(&[Container]), Not(&Holds(Findings::lacks_module)), Nodes(Fails(Errno::NOENT))],
            cause: "{seen}: missing from the container",
            remedy: "start it with `--gpus all` or a CDI device; if the host lacks them too, run cuprobe \
                     doctor there",
        },
        Rule {
            evidence: &[In(&[Wsl]), Nodes(Fails(Errno::NOENT))],
            cause: "{seen}: missing",
            remedy: "use WSL 2, and run `wsl --update` in Windows",
        },
        // The module's own messages come first. The later rules only guess.
        Rule {
            evidence: &[Logged("fallen off the bus")],
            cause: "the GPU has fallen off the bus: {seen}",
            remedy: "switch the machine that it is plugged into off and on; if it recurs, check the GPU's \
                     power, cooling and slot, and under passthrough the host's log",
        },
        Rule {
            evidence: &[Logged("requires use of the NVIDIA open kernel module")],
            cause: "this GPU needs the open kernel module: {seen}",
            remedy: USE_OPEN_MODULE,
        },
        Rule {
            evidence: &[Logged("not supported by open")],
            cause: "the open kernel module does not drive this GPU: {seen}",
            remedy: "install the proprietary module, of a branch that supports this GPU, and reboot",
        },
        Rule {
            evidence: &[Logged("Legacy drivers")],
            cause: "this driver is too new for the GPU: {seen}",
            remedy: "install the legacy branch that the message names, and reboot",
        },
        Rule {
            evidence: &[Logged("installed in this system is not supported")],
            cause: "this driver release does not support the GPU: {seen}",
            remedy: "install a release that lists this PCI ID; a vGPU needs the vGPU guest driver that goes \
                     with its host's, not the public driver",
        },
        Rule {
            evidence: &[
                Logged("PCI I/O region assigned to your NVIDIA device is invalid"),
                In(&[VirtualMachine]),
            ],
            cause: "the virtual machine has no address range for the GPU's memory: {seen}",
            remedy: "boot it with UEFI and a 64-bit MMIO window larger than all its GPUs' memory (OVMF: \
                     X-PciMmio64Mb; VMware: pciPassthru.64bitMMIOSizeGB), or try the kernel option \
                     pci=realloc",
        },
        Rule {
            evidence: &[Logged("PCI I/O region assigned to your NVIDIA device is invalid")],
            cause: "the firmware gave the GPU's memory no address range: {seen}",
            remedy: "turn on Above 4G Decoding in the firmware, or try the kernel option pci=realloc",
        },
        Rule { evidence: &[FatalXid], cause: "the GPU has had a fatal error: {seen}", remedy: "{recovery}" },
        Rule {
            evidence: &[Holds(proprietary_module_drives_no_gpu)],
            cause: "this GPU needs the open kernel module, and the proprietary one is loaded",
            remedy: USE_OPEN_MODULE,
        },
        Rule {
            evidence: &[Logged("No firmware image found")],
            cause: "the module lacks the GPU's firmware: {seen}",
            remedy: "install the driver's firmware, which goes in /lib/firmware/nvidia/{module_version}, and \
                     reboot",
        },
        Rule {
            evidence: &[Logged("RmInitAdapter failed")],
            cause: "the module cannot bring the GPU up: {seen}",
            remedy: "the lines before it in `sudo dmesg | grep NVRM` say why; reset the GPU, \
                     and under passthrough read the host's log",
        },
        Rule {
            evidence: &[Known("rival_driver"), Holds(nvidia_has_no_gpu)],
            cause: "the GPU is bound to {rival_driver}, not to the nvidia module",
            remedy: "unbind or blacklist {rival_driver}, then `sudo modprobe nvidia`",
        },
        Rule {
            evidence: &[
                Holds(Findings::lacks_module),
                Holds(|found| found.gpus.as_ref().is_some_and(Vec::is_empty)),
            ],
            cause: "there is no NVIDIA kernel module, and no NVIDIA GPU on the PCI bus",
            remedy: "give this machine a GPU: check the passthrough or vGPU settings on the host",
        },
        Rule {
            evidence: &[Holds(Findings::lacks_module), Logged("probe routine")],
            cause: "the nvidia kernel module could not take the GPU: {seen}",
            remedy: "the log rows above, and all of `sudo dmesg | grep NVRM`, say why",
        },
        Rule {
            evidence: &[Holds(Findings::lacks_module), In(&[Container])],
            cause: "the nvidia kernel module is not loaded",
            remedy: "a container cannot load it: run cuprobe doctor outside the container",
        },
        Rule {
            evidence: &[Holds(Findings::lacks_module)],
            cause: "the nvidia kernel module is not loaded",
            remedy: "run `sudo modprobe nvidia`; if it is not found, build it for this kernel; \
                     if its key is rejected, sign it; otherwise run cuprobe doctor as root, to read the log",
        },
        Rule {
            evidence: &[Nodes(Fails(Errno::NOENT))],
            cause: "{seen}: missing",
            remedy: "run `sudo modprobe nvidia-uvm && sudo nvidia-modprobe -c 0 && sudo nvidia-modprobe -u \
                     -c 0`",
        },
        Rule {
            evidence: &[Nodes(NotACharacterDevice)],
            cause: "{seen}: not a character device",
            remedy: "move that file away, and run `sudo nvidia-modprobe -c 0 && sudo nvidia-modprobe -u -c 0`",
        },
        Rule {
            evidence: &[Nodes(Hangs)],
            cause: "{seen}: opening hangs",
            remedy: "the GPU does not answer the module: read `sudo dmesg | grep NVRM`, and the host's log",
        },
        Rule {
            evidence: &[Not(&In(&[Wsl, Gvisor])), Holds(module_refuses_a_node)],
            cause: "a device node does not open, so the module cannot bring the GPU up",
            remedy: "read `sudo dmesg | grep NVRM`, and check the passthrough settings",
        },
    ],
};

pub const DENIED: Topic = Topic {
    evidence: KERNEL_MAY_BE_AT_FAULT,
    rules: &[
        Rule {
            evidence: &[Nodes(Fails(Errno::ACCESS))],
            cause: "{seen}: EACCES, so their mode keeps this user out",
            remedy: "join the group that owns the nodes, or run `sudo chmod a+rw {seen}`",
        },
        Rule {
            evidence: &[Nodes(Fails(Errno::PERM))],
            cause: "{seen}: EPERM, so the device cgroup denies them",
            remedy: "a container may lose them at `systemctl daemon-reload`: restart it, and pass the nodes \
                     with --device or CDI; under a job scheduler, ask for a GPU",
        },
    ],
};

fn proprietary_module_drives_no_gpu(found: &Findings) -> bool {
    let gpus = found.gpus.as_deref().unwrap_or_default();
    found.system.module_flavour.as_deref() == Some("proprietary")
        && !gpus.is_empty()
        && gpus.iter().all(|gpu| gpu.needs_open_module() == Some(true))
}

fn nvidia_has_no_gpu(found: &Findings) -> bool {
    found.gpus.iter().flatten().all(|gpu| gpu.driver.as_deref() != Some("nvidia"))
}

fn module_refuses_a_node(found: &Findings) -> bool {
    let is_refusal = |errno| ![Errno::ACCESS, Errno::PERM].contains(&errno);
    found.nodes.iter().any(|node| matches!(node.opening, Fails(errno) if is_refusal(errno)))
}
