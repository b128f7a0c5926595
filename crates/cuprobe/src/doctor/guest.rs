//! The kinds of guest that make one cause likelier than another. A machine may be of several kinds.

use super::findings::Findings;
use super::libraries::Kind;

#[derive(Clone, Copy)]
pub enum Guest {
    Container,
    Lxc,
    Gvisor,
    Wsl,
    VirtualMachine,
    Vgpu,
    Confidential,
    /// CUDA is served by something other than an NVIDIA module in this kernel: API remoting, or an emulator.
    Remoted,
}

impl Guest {
    pub fn describes(self, found: &Findings) -> bool {
        let Findings { system, root, .. } = found;
        match self {
            Self::Container => system.has_layer("container"),
            Self::Lxc => system.has_layer("lxc"),
            Self::Gvisor => system.has_layer("gVisor"),
            Self::Wsl => system.is_wsl(),
            Self::VirtualMachine => system.has_layer("virtual machine"),
            Self::Vgpu => {
                found.startup.gpu_name.as_deref().is_some_and(is_vgpu_profile)
                    || root.has("/etc/nvidia/gridd.conf")
            }
            Self::Confidential => {
                // A host has these flags too, if it can run such guests.
                let flags = root.text("/proc/cpuinfo").filter(|flags| flags.contains(" hypervisor"));
                root.has("/dev/sev-guest")
                    || root.has("/dev/tdx_guest")
                    || flags.is_some_and(|flags| flags.contains(" tdx_guest") || flags.contains(" sev_snp"))
            }
            Self::Remoted => is_remoted(found),
        }
    }
}

/// As in `GRID T4-8Q` and `NVIDIA A10-24Q`: gigabytes, then the series. Not `NVIDIA A100-SXM4-40GB`.
fn is_vgpu_profile(name: &str) -> bool {
    let size = name.rsplit_once('-').and_then(|(_, profile)| profile.strip_suffix(['A', 'B', 'C', 'Q']));
    name.starts_with("GRID ") || size.is_some_and(|size| size.parse::<u32>().is_ok())
}

fn is_remoted(found: &Findings) -> bool {
    // Every libcuda of NVIDIA's for Linux holds its version.
    let is_layers_library =
        found.winner.as_ref().is_some_and(|winner| winner.kind == Kind::Driver && winner.version.is_none());
    let has_gpu_on_bus = found.gpus.as_ref().is_some_and(|gpus| !gpus.is_empty());
    found.lacks_module() && (found.startup.gpu_count > 0 || (is_layers_library && !has_gpu_on_bus))
}
