//! `CUPROBE_SIM`: words that change the simulated device, as in `devices=2 cc=7.5 without=83 serial`.

use crate::api::{Result, ensure};
use probe_core::driver::{Attribute, Code};
use std::sync::LazyLock;

pub const TOTAL_MEMORY: usize = 8 << 30;
/// As in `host_cuda.h`.
pub const MOST_SHARED_BYTES: i32 = 64 << 10;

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
            _ => return None,
        }
        Some(())
    }
}

pub fn supported(attribute: Attribute) -> Result {
    ensure(!SETTINGS.without.contains(&attribute.0), Code::NOT_SUPPORTED)
}
