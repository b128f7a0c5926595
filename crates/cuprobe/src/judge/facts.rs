//! What a program says about itself and about the system that it tests.

use super::kept::keep;
use crate::cli::text::first_word;
use probe_core::Route;
use probe_core::contract::{AlsoDirect, Head, field};
use serde::{Deserialize, Serialize};

/// The fields of a DRIVER line; `None` where it says `unknown`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Driver {
    pub api: Option<String>,
    pub version: Option<String>,
    pub kernel: Option<String>,
    pub path: Option<String>,
}

impl Driver {
    fn parse(line: &str) -> Self {
        let (fields, path) = line.split_once(" path=").unwrap_or((line, "unknown"));
        let known = |value: Option<&str>| value.filter(|&v| v != "unknown").map(keep);
        Self {
            api: known(field(fields, "api")),
            version: known(field(fields, "version")),
            kernel: known(field(fields, "kernel")),
            path: known(Some(path)),
        }
    }

    pub fn fields(&self) -> [(&'static str, &str); 4] {
        let named =
            [("api", &self.api), ("version", &self.version), ("kernel", &self.kernel), ("path", &self.path)];
        named.map(|(name, value)| (name, value.as_deref().unwrap_or("unknown")))
    }
}

#[derive(Default)]
pub struct Facts {
    pub probe: Option<String>,
    pub seed: Option<String>,
    pub driver: Option<Driver>,
    /// Those that were taken: none if the program does not say, and two once a second run has joined it.
    pub routes: Vec<Route>,
    pub also_direct: Option<AlsoDirect>,
    pub gpu: Option<String>,
    pub pci: Option<String>,
    pub other_gpus: Option<u32>,
    pub image: Option<String>,
    pub unkillable: bool,
}

impl Facts {
    /// Takes a line's head, and what follows it.
    pub(super) fn read(&mut self, head: Head, rest: &str) {
        match head {
            Head::Probe => {
                self.probe = Some(keep(first_word(rest)));
                self.seed = field(rest, "seed").map(keep);
            }
            Head::Driver => self.driver = Some(Driver::parse(rest)),
            Head::Route => {
                self.routes = Vec::from_iter(Route::named(first_word(rest)));
                self.also_direct = AlsoDirect::from_line(rest);
            }
            Head::Device => self.gpu = Some(keep(rest)),
            Head::Gpu => {
                self.pci = field(rest, "pci").filter(|address| *address != "unknown").map(keep);
                self.other_gpus = field(rest, "others_not_tested").and_then(|count| count.parse().ok());
            }
            Head::Image if self.image.is_none() => self.image = Some(keep(first_word(rest))),
            Head::Unkillable => self.unkillable = true,
            _ => {}
        }
    }
}
