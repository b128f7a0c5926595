//! What a machine says about itself without CUDA being started.

use super::root::Root;
use super::runtimes::{self, Libcudart};
use crate::files::secrets;
use probe_core::driver::identity::kernel_module_version;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct System {
    pub hostname: Option<String>,
    pub kernel: Option<String>,
    pub boot_id: Option<String>,
    pub guest: Option<String>,
    pub module_version: Option<String>,
    pub module_flavour: Option<String>,
    /// The variables that change what CUDA does, or which library is loaded. Some values are hidden.
    pub variables: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runtimes: Vec<Libcudart>,
}

impl System {
    /// Whether one of the layers in `guest` has this in its name.
    pub fn has_layer(&self, name: &str) -> bool {
        self.guest.as_ref().is_some_and(|layers| layers.contains(name))
    }

    /// False if either has no boot id.
    pub fn is_same_boot(&self, other: &System) -> bool {
        self.boot_id.is_some() && self.boot_id == other.boot_id
    }

    /// Those of a layer's own.
    pub fn replaced_runtimes(&self) -> impl Iterator<Item = &Libcudart> {
        self.runtimes.iter().filter(|runtime| !runtime.is_nvidias)
    }

    pub fn is_wsl(&self) -> bool {
        self.has_layer("WSL")
    }

    pub fn read(root: &Root) -> Self {
        let uname = rustix::system::uname();
        let kernel = root.text("/proc/sys/kernel/osrelease");
        let kernel = kernel.unwrap_or_else(|| uname.release().to_string_lossy().into());
        let banner = root.text("/proc/driver/nvidia/version");
        let banner = banner.as_deref().and_then(|text| text.lines().next());
        let flavour = |line: &str| match line.contains("Open Kernel Module") {
            true => "open".into(),
            false => "proprietary".into(),
        };
        let variables = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
            .filter(|(name, _): &(String, String)| {
                name.starts_with("CUDA_")
                    || ["LD_LIBRARY_PATH", "LD_PRELOAD", "NVIDIA_VISIBLE_DEVICES"].contains(&&**name)
            });
        let mut variables = variables.collect();
        secrets::hide_values(&mut variables);
        Self {
            hostname: Some(uname.nodename().to_string_lossy().into()),
            boot_id: root.text("/proc/sys/kernel/random/boot_id"),
            guest: guest_kind(root, &kernel),
            kernel: Some(kernel),
            module_version: kernel_module_version(|path| root.text(path)),
            module_flavour: banner.map(flavour),
            variables,
            runtimes: runtimes::find(root),
        }
    }
}

/// The layers between a program and the hardware, innermost first.
fn guest_kind(root: &Root, kernel: &str) -> Option<String> {
    let mentions = |path, word| root.text(path).is_some_and(|text| text.contains(word));
    // Only x86 has a CPU flag for a guest. On Arm the firmware's name may show one, but cannot rule one out.
    let has_cpu_flags = mentions("/proc/cpuinfo", "flags");
    let firmware_is_virtual = !has_cpu_flags
        && (mentions("/sys/class/dmi/id/sys_vendor", "QEMU")
            || mentions("/sys/class/dmi/id/product_name", "Virtual"));
    let mut layers = Vec::new();
    if root.has("/.dockerenv") {
        layers.push("Docker container".into());
    } else if root.has("/run/.containerenv") {
        layers.push("Podman container".into());
    } else if root.has("/run/secrets/kubernetes.io") || mentions("/proc/1/cgroup", "kubepods") {
        layers.push("Kubernetes container".into());
    } else if let Some(manager) = root.text("/run/systemd/container") {
        layers.push(format!("{manager} container"));
    } else if root.has("/dev/.lxc") || mentions("/proc/1/environ", "container=lxc") {
        layers.push("lxc container".into());
    }
    // gVisor reports this fixed build date.
    if mentions("/proc/version", "Sun Jan 10 15:06:54 PST 2016") || mentions("/proc/version", "gvisor") {
        layers.push("gVisor sandbox".into());
    } else if kernel.to_lowercase().contains("microsoft") {
        layers.push("WSL".into());
    } else if mentions("/proc/cmdline", "kata-containers") {
        layers.push("Kata virtual machine".into());
    } else if mentions("/proc/cpuinfo", " hypervisor") || firmware_is_virtual {
        let maker = root.text("/sys/class/dmi/id/sys_vendor");
        layers.push(match maker.or_else(|| root.text("/sys/hypervisor/type")) {
            Some(maker) => format!("virtual machine ({maker})"),
            None => "virtual machine".into(),
        });
    } else if has_cpu_flags {
        layers.push("bare metal".into());
    }
    (!layers.is_empty()).then(|| layers.join(" on "))
}
