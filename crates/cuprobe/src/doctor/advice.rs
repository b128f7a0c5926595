//! From what was found to what is wrong and what to do next.
//!
//! Only the driver's own answers decide whether CUDA starts. Files and versions explain why not.

use super::findings::Findings;
use super::kernel::{Opening, UVM_NODE};
use super::libraries::{Kind, Library};
use super::startup::Obstacle;
use probe_core::contract::set_up;
use probe_core::driver::jit::COMPILER as PTX_COMPILER;
use rustix::io::Errno;

const OUT_OF_MEMORY: i32 = 2;
const NOT_INITIALIZED: i32 = 3;
const STUB_LIBRARY: i32 = 34;
const DEVICE_UNAVAILABLE: i32 = 46;
const NO_DEVICE: i32 = 100;
const INVALID_DEVICE: i32 = 101;
const SYSTEM_NOT_READY: i32 = 802;
const DRIVER_MISMATCH: i32 = 803;
const COMPAT_NOT_SUPPORTED: i32 = 804;

pub struct Advice {
    pub problem: String,
    pub next: String,
}

fn advice(problem: impl Into<String>, next: impl Into<String>) -> Advice {
    Advice { problem: problem.into(), next: next.into() }
}

/// Why CUDA does not start: empty if it does, and never empty if it does not.
pub fn problems(found: &Findings) -> Vec<Advice> {
    let Some(obstacle) = &found.startup.obstacle else {
        return Vec::new();
    };
    let mut all = Vec::from_iter(from_obstacle(found, obstacle));
    all.extend(hidden_devices(found));
    match missing_module(found) {
        // CUDA has found a GPU, so the kernel's side is not at fault.
        _ if matches!(obstacle, Obstacle::NoSuchDevice { count: 1.. }) => {}
        Some(cause) => all.push(cause),
        None => all.extend(nodes(found)),
    }
    if all.is_empty() {
        all.push(advice(
            obstacle.to_string(),
            "read `sudo dmesg | grep NVRM` here and on the host, and run cuprobe doctor on the host",
        ));
    }
    all
}

/// What does not keep CUDA from starting, but will hurt later.
pub fn warnings(found: &Findings) -> Vec<Advice> {
    let mut all = Vec::from_iter(jit(found));
    if found.complaints.iter().flatten().any(|line| line.contains("Xid")) {
        all.push(advice(
            "the kernel log has Xid errors",
            "look the number up in NVIDIA's Xid catalogue; after a fatal one, reset the GPU or reboot",
        ));
    }
    all
}

fn from_obstacle(found: &Findings, obstacle: &Obstacle) -> Option<Advice> {
    Some(match obstacle {
        Obstacle::NotLoaded(_) => no_library(found),
        Obstacle::Failed { code, .. } => return from_code(found, *code),
        Obstacle::NoSuchDevice { count: 0 } => return None,
        Obstacle::NoSuchDevice { count } => {
            advice("there is no device with that number", format!("give --device a number below {count}"))
        }
        Obstacle::Hang { .. } => advice(
            obstacle.to_string(),
            "a request to the GPU got no answer: read the logs of the host and of the layer between; \
             if this machine is only slow, raise --timeout",
        ),
        Obstacle::Crash { .. } => advice(
            obstacle.to_string(),
            "make sure that all driver libraries come from one version, and try without LD_PRELOAD",
        ),
    })
}

fn no_library(found: &Findings) -> Advice {
    if let Some(path) = &found.libcuda_flag {
        let problem = format!("{}, from --libcuda, does not load", path.display());
        return advice(problem, "check the path and what `ldd` says of it, or leave the flag out");
    }
    let is_usable =
        |copy: &&Library| !copy.is_on_search_path && matches!(copy.kind, Kind::Wsl | Kind::Driver);
    match found.copies.iter().find(is_usable) {
        Some(copy) => advice(
            format!("libcuda is in {}, where the loader does not find it", copy.folder().display()),
            "add that folder to LD_LIBRARY_PATH, or list it in /etc/ld.so.conf.d and run `sudo ldconfig`; \
             it must hold the name libcuda.so.1",
        ),
        None if found.system.is_wsl() => advice(
            "no libcuda.so.1 loads",
            "install the NVIDIA driver in Windows, not in WSL; it provides /usr/lib/wsl/lib",
        ),
        None => advice(
            "no libcuda.so.1 loads",
            "install the driver's libraries, of the kernel module's version; start a container with `--gpus all`",
        ),
    }
}

fn from_code(found: &Findings, code: i32) -> Option<Advice> {
    let (library, system) = (found.winner.as_ref(), &found.system);
    let path = library.map_or("the library".into(), |library| library.path.display().to_string());
    let version = library.and_then(|library| library.version.as_deref()).unwrap_or("unknown");
    let module = system.module_version.as_deref().unwrap_or("unknown");
    let matching = found.copies.iter().find(|copy| copy.version.as_deref() == Some(module));
    let prefer_matching = matching.map(|copy| {
        let remedy = "take the winner's folder out of LD_LIBRARY_PATH and /etc/ld.so.conf.d";
        format!("{remedy}, so that {} is loaded", copy.path.display())
    });
    Some(match code {
        STUB_LIBRARY => advice(
            format!("the toolkit's stub was loaded, from {path}"),
            "it is only for linking: take its folder out of LD_LIBRARY_PATH and /etc/ld.so.conf.d, \
             or remove the libcuda.so.1 link to it",
        ),
        DRIVER_MISMATCH => advice(
            format!("the library ({version}) and the kernel module ({module}) differ"),
            prefer_matching.unwrap_or(
                "after an upgrade, reboot; otherwise install the module's version of the library".into(),
            ),
        ),
        COMPAT_NOT_SUPPORTED => advice(
            format!(
                "a compatibility library, {path} ({version}), shadows the driver's ({module}), and this GPU does not support that"
            ),
            prefer_matching.unwrap_or(
                "remove the cuda-compat package, or upgrade the kernel module to its version".into(),
            ),
        ),
        SYSTEM_NOT_READY => advice(
            "the fabric manager is not ready, which nvidia-smi does not need but CUDA does",
            "start nvidia-fabricmanager, of the module's version, on the machine that owns the NVSwitches",
        ),
        NOT_INITIALIZED if system.module_flavour.as_deref() == Some("open") => advice(
            "initialisation fails, and the open kernel module is loaded",
            "try the proprietary module of the same version, or load nvidia-uvm with uvm_disable_hmm=1",
        ),
        DEVICE_UNAVAILABLE | OUT_OF_MEMORY => advice(
            "the GPU is busy, full, or in an exclusive compute mode",
            "see what holds it with nvidia-smi, or choose another with --device",
        ),
        // The kernel's side and the variables tell more about this one.
        NO_DEVICE => return None,
        _ => advice(format!("the set-up leaves nothing to test (code {code})"), set_up::obstacle(code)?.hint),
    })
}

fn hidden_devices(found: &Findings) -> Option<Advice> {
    let sees_none = matches!(found.startup.code(), Some(NO_DEVICE | INVALID_DEVICE))
        || matches!(found.startup.obstacle, Some(Obstacle::NoSuchDevice { .. }));
    let value = found.system.variables.get("CUDA_VISIBLE_DEVICES").filter(|_| sees_none)?;
    Some(advice(format!("CUDA_VISIBLE_DEVICES={value:?} may hide the GPU"), "unset CUDA_VISIBLE_DEVICES"))
}

fn missing_module(found: &Findings) -> Option<Advice> {
    let is_absent = |opening| matches!(opening, Opening::Fails(Errno::NOENT | Errno::NXIO | Errno::NODEV));
    if found.system.is_wsl()
        || found.system.module_version.is_some()
        || !found.nodes.iter().all(|node| is_absent(node.opening))
    {
        return None;
    }
    let rival =
        found.gpu_drivers.iter().flatten().find(|driver| !["nvidia", "no driver"].contains(&driver.as_str()));
    Some(match (&found.gpu_drivers, rival) {
        (_, Some(rival)) => advice(
            format!("the GPU is bound to {rival}, not to the nvidia module"),
            format!("unbind or blacklist {rival}, then `sudo modprobe nvidia`"),
        ),
        (Some(drivers), _) if drivers.is_empty() => advice(
            "there is no NVIDIA kernel module, and no NVIDIA GPU on the PCI bus",
            "give this machine a GPU: check the passthrough or vGPU settings on the host",
        ),
        _ => advice(
            "the nvidia kernel module is not loaded",
            "run `sudo modprobe nvidia`; if that fails, check that it is built for this kernel, and signed under Secure Boot",
        ),
    })
}

fn nodes(found: &Findings) -> Vec<Advice> {
    let advise = |(opening, names): (Opening, String)| {
        let problem = match opening {
            Opening::Fails(Errno::NOENT) => format!("{names}: missing"),
            _ => format!("{names}: {}", opening.describe()),
        };
        let next = match opening {
            Opening::Opens | Opening::NotTried => return None,
            Opening::Fails(Errno::NOENT) if found.system.is_wsl() => {
                "use WSL 2, and run `wsl --update` in Windows"
            }
            Opening::Fails(Errno::NOENT) if names == UVM_NODE => {
                "run `sudo modprobe nvidia-uvm && sudo nvidia-modprobe -u -c 0`; pass the node into a container"
            }
            Opening::Fails(Errno::NOENT) => {
                "run `sudo nvidia-modprobe -u -c 0`; pass the nodes into a container"
            }
            Opening::Fails(Errno::PERM) => {
                "the nodes exist, but the device cgroup denies them, as it may after `systemctl daemon-reload`: \
                 restart the container, and pass the nodes with --device or CDI"
            }
            Opening::Fails(Errno::ACCESS) => {
                "join the group that owns the nodes (`ls -l /dev/nvidia*`), or make them mode 666"
            }
            _ => {
                "the module cannot bring the GPU up: read `sudo dmesg | grep NVRM`, and check the passthrough settings"
            }
        };
        Some(advice(problem, next))
    };
    found.nodes_by_opening().into_iter().filter_map(advise).collect()
}

fn jit(found: &Findings) -> Option<Advice> {
    // WSL keeps the JIT in its driver store, out of the search path.
    let winner = found.winner.as_ref().filter(|winner| !matches!(winner.kind, Kind::Wsl | Kind::Stub))?;
    let (_, compiler) = found.jit.iter().find(|(name, _)| name == PTX_COMPILER)?;
    let missing: Vec<_> =
        found.jit.iter().filter(|(_, file)| file.is_none()).map(|(name, _)| &**name).collect();
    let next = "put the JIT libraries of libcuda's own version on the search path; cubins work without them";
    match (compiler.as_ref().and_then(|file| file.version.as_ref()), &winner.version) {
        (Some(theirs), Some(ours)) if theirs != ours => Some(advice(
            format!("{PTX_COMPILER} is {theirs} and libcuda is {ours}, so loading PTX may crash"),
            next,
        )),
        _ if missing.is_empty() => None,
        _ => {
            Some(advice(format!("{} not found, so loading PTX may fail with 221", missing.join(", ")), next))
        }
    }
}
