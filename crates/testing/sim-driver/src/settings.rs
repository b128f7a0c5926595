//! `CUPROBE_SIM`: words that change the simulated device, as in `devices=2 cc=7.5 without=83 serial`.
//! The name of a [profile](PROFILES) stands for several.

use crate::api::{Result, ensure};
use cuda_driver::{Attribute, Code};
use std::sync::LazyLock;

pub const TOTAL_MEMORY: usize = 8 << 30;
/// As in `host_cuda.h`.
pub const MOST_SHARED_BYTES: i32 = 64 << 10;

/// Other healthy systems, as NVIDIA's docs and public reports describe them.
const PROFILES: [(&str, &str); 9] = [
    // These two follow the exports of the real libraries.
    ("r450", "api=11000 cc=8.0"),
    ("r470", "api=11040 cc=8.0"),
    // Pools, but not their counters: the Programming Guide, "Resource Usage Statistics".
    ("r460", "api=11020 cc=8.6"),
    // No concurrent managed access, and an IPC handle gives 400: sgl-project/sglang#35385.
    ("wsl2", "api=12080 cc=8.9 without=89 watchdog refuses-ipc-handles"),
    // IPC for events only: the Programming Guide, on Tegra.
    ("jetson", "api=12060 cc=8.7 without=89 integrated"),
    // No managed memory.
    ("vgpu", "api=12020 cc=8.6 without=83 without=89"),
    // NVIDIA/cccl#10617 and vllm-project/vllm#55428.
    ("confidential", "pins-as-managed"),
    ("nearly-full", "free=48"),
    ("full-neighbour", "devices=2 full-device=1"),
];

pub struct Settings {
    /// `api=N`, as `cuDriverGetVersion` gives it.
    pub api: i32,
    /// `devices=N`
    pub devices: i32,
    /// `cc=MAJOR.MINOR`
    pub capability: (i32, i32),
    /// `without=N`, repeated: attributes that are not advertised, and whose features are refused.
    pub without: Vec<i32>,
    /// `serial`: each stream waits for all work that was queued before, as some layers have it.
    pub serial: bool,
    /// `no-jit`: PTX is refused, as if the JIT library were missing.
    pub jit: bool,
    /// `exclusive`: the compute mode allows one context only.
    pub exclusive: bool,
    /// `prohibited`: the compute mode allows none.
    pub prohibited: bool,
    /// Set by `CUDA_LAUNCH_BLOCKING=1`, as in the real driver.
    pub launches_block: bool,
    /// `batched`: no work starts until something waits for work or asks about it.
    pub batched: bool,
    /// `free=MIB`: other programs hold the rest of the memory. With 0, there is no room for a context.
    pub free_bytes: usize,
    /// `full-device=N`: that device gives a context, and no memory.
    pub full_device: Option<i32>,
    /// `no-more-peers`: other programs have used up the peer connections.
    pub no_more_peers: bool,
    /// `watchdog`: the GPU says that kernels have a time limit.
    pub watchdog: bool,
    /// `integrated`: the GPU says so, and gives no memory handles for IPC.
    pub integrated: bool,
    /// `refuses-ipc-handles`: a memory handle cannot be opened.
    pub refuses_ipc_handles: bool,
    /// `pins-as-managed`: pinned memory says that it is managed, and no memory can be registered.
    pub pins_as_managed: bool,
    /// `refuses-cubins=CODE`
    pub refuses_cubins: Option<Code>,
    /// `numa-node=N`: the host's node that is nearest to the GPU.
    pub numa_node: i32,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let mut settings = Settings {
        api: 13000,
        devices: 1,
        capability: (9, 0),
        without: Vec::new(),
        serial: false,
        jit: true,
        exclusive: false,
        prohibited: false,
        launches_block: std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1"),
        batched: false,
        free_bytes: TOTAL_MEMORY,
        full_device: None,
        no_more_peers: false,
        watchdog: false,
        integrated: false,
        refuses_ipc_handles: false,
        pins_as_managed: false,
        refuses_cubins: None,
        numa_node: 0,
    };
    for word in std::env::var("CUPROBE_SIM").unwrap_or_default().split_whitespace() {
        if settings.apply(word).is_none() {
            eprintln!("CUPROBE_SIM: cannot understand '{word}'");
            std::process::exit(2);
        }
    }
    settings
});

impl Settings {
    fn apply(&mut self, word: &str) -> Option<()> {
        match word.split_once('=').unwrap_or((word, "")) {
            ("api", version) => self.api = version.parse().ok()?,
            ("devices", count) => self.devices = count.parse().ok()?,
            ("cc", text) => {
                self.capability = text
                    .split_once('.')
                    .and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()))?
            }
            ("without", attribute) => self.without.push(attribute.parse().ok()?),
            ("serial", "") => self.serial = true,
            ("no-jit", "") => self.jit = false,
            ("exclusive", "") => self.exclusive = true,
            ("prohibited", "") => self.prohibited = true,
            ("batched", "") => self.batched = true,
            ("free", mebibytes) => self.free_bytes = TOTAL_MEMORY.min(mebibytes.parse::<usize>().ok()? << 20),
            ("full-device", device) => self.full_device = Some(device.parse().ok()?),
            ("no-more-peers", "") => self.no_more_peers = true,
            ("watchdog", "") => self.watchdog = true,
            ("integrated", "") => self.integrated = true,
            ("refuses-ipc-handles", "") => self.refuses_ipc_handles = true,
            ("pins-as-managed", "") => self.pins_as_managed = true,
            ("refuses-cubins", code) => self.refuses_cubins = Some(Code(code.parse().ok()?)),
            ("numa-node", node) => self.numa_node = node.parse().ok()?,
            _ => {
                let (_, words) = PROFILES.iter().find(|(name, _)| *name == word)?;
                for word in words.split(' ') {
                    self.apply(word)?;
                }
            }
        }
        Some(())
    }
}

pub fn supported(attribute: Attribute) -> Result {
    ensure(!SETTINGS.without.contains(&attribute.0), Code::NOT_SUPPORTED)
}
