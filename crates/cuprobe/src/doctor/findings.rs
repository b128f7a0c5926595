//! All that `doctor` has found out about a machine.

use super::kernel::{Node, Opening};
use super::libraries::Library;
use super::startup::Startup;
use crate::system::System;
use crate::text::group_by;
use std::path::PathBuf;

pub struct Findings {
    pub libcuda_flag: Option<PathBuf>,
    pub system: System,
    pub startup: Startup,
    /// The libcuda that the loader chose; `copies` are the others.
    pub winner: Option<Library>,
    pub copies: Vec<Library>,
    pub jit: Vec<(String, Option<Library>)>,
    pub nodes: Vec<Node>,
    pub gpu_drivers: Option<Vec<String>>,
    pub complaints: Option<Vec<String>>,
}

impl Findings {
    pub fn nodes_by_opening(&self) -> Vec<(Opening, String)> {
        let groups = group_by(self.nodes.iter().map(|node| (node.opening, node.name.as_str())));
        groups.into_iter().map(|(opening, names)| (opening, names.join(" "))).collect()
    }
}
