//! Whether NVML starts and agrees with CUDA. Most frameworks ask both.

use super::startup::Obstacle;
use crate::cli::text::printable;
use probe_core::driver::vendor::{Agreement, Nvml, Trait};
use probe_core::driver::{self, Driver};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::Path;

#[derive(Serialize, Deserialize)]
pub enum Finding {
    /// With the loader's text.
    NotLoaded(String),
    /// On all but these traits, which it does not support.
    Agrees(BTreeSet<String>),
    Differs(Vec<String>),
    Fails(String),
    /// CUDA could not describe its own GPUs.
    NotCompared(String),
}

impl Finding {
    /// This may hang or crash, so it runs in a process of its own.
    pub fn gather(driver: &Driver, libcuda: Option<&Path>) -> Finding {
        let describe = |driver::Error { call, code, missing }, name: Option<&str>| {
            if missing {
                return format!("the library lacks {call}");
            }
            Obstacle::Failed { call: call.into(), code: code.0, text: name.map(String::from) }.to_string()
        };
        let file = match driver.load_nvml(libcuda) {
            Ok(file) => file,
            Err(text) => return Finding::NotLoaded(text),
        };
        let cuda_gpus = match driver.init().and_then(|()| driver.gpus()) {
            Ok(gpus) => gpus,
            Err(error) => return Finding::NotCompared(describe(error, None)),
        };
        let nvml_gpus = match Nvml::start(file).and_then(|nvml| nvml.gpus(&cuda_gpus)) {
            Ok(gpus) => gpus,
            Err(error) => return Finding::Fails(describe(error, Nvml::status_name(error.code))),
        };
        let mut differences = Vec::new();
        let mut unsupported = BTreeSet::new();
        for (number, gpu) in cuda_gpus.iter().enumerate() {
            for on in Trait::ALL {
                let what = on.words();
                match gpu.agreement(on, &nvml_gpus) {
                    Agreement::Agrees => {}
                    Agreement::CannotTell => _ = unsupported.insert(what.into()),
                    Agreement::Differs { cuda, nvml } => differences.push(printable(&format!(
                        "the {what} of device {number} is {cuda}; NVML has {nvml}"
                    ))),
                }
            }
        }
        if differences.is_empty() { Finding::Agrees(unsupported) } else { Finding::Differs(differences) }
    }

    /// For the table.
    pub fn rows(&self) -> Vec<String> {
        const MOST_DIFFERENCES: usize = 6;
        match self {
            Self::NotLoaded(text) => vec![format!("not loaded: {text}")],
            Self::Agrees(unsupported) => {
                let gaps: String = unsupported.iter().map(|what| format!(", but gives no {what}")).collect();
                vec![format!("agrees with CUDA{gaps}")]
            }
            Self::Differs(differences) => differences.iter().take(MOST_DIFFERENCES).cloned().collect(),
            Self::Fails(text) => vec![text.clone()],
            Self::NotCompared(text) => vec![format!("not compared: {text}")],
        }
    }
}
