//! The findings as the table that `doctor` prints above its advice.

use super::findings::Findings;
use super::jit::Jit;
use super::libraries::Library;
use super::log::Log;
use super::nvml::Finding;
use super::startup::Startup;
use crate::cli::text::{group_by, quote, shorten};
use crate::machine::system::System;

const MOST_COPIES: usize = 6;
const LONGEST_VALUE: usize = 200;

impl Findings {
    fn library_rows(&self) -> Vec<(&str, String)> {
        let mut rows =
            vec![("libcuda", self.winner.as_ref().map_or("none loaded".into(), Library::describe))];
        for copy in self.copies.iter().take(MOST_COPIES) {
            rows.push(match (copy.is_on_search_path, &self.winner) {
                (true, Some(_)) => ("  shadows", copy.describe()),
                (true, None) => ("  found", copy.describe()),
                (false, _) => ("  unused", format!("{}, not on the search path", copy.describe())),
            });
        }
        if self.copies.len() > MOST_COPIES {
            rows.push(("", format!("and {} more", self.copies.len() - MOST_COPIES)));
        }
        for Jit { name, found, .. } in &self.jit {
            rows.push(("jit", found.as_ref().map_or(format!("{name} not found"), Library::describe)));
        }
        rows
    }

    fn runtime_rows(&self) -> Vec<(&str, String)> {
        let mut rows = Vec::new();
        for runtime in &self.system.runtimes {
            let whose =
                if runtime.is_nvidias { "NVIDIA's" } else { "not NVIDIA's, so `cuprobe run` tests it too" };
            rows.push(("libcudart", format!("{} ({whose})", runtime.path)));
        }
        if self.system.replaced_runtimes().next().is_none() {
            rows.push((
                "libcudart",
                "no layer's is on the search path; `cuprobe run --libcudart PATH` tests one".into(),
            ));
        }
        rows
    }

    fn module(&self) -> String {
        let Some(version) = &self.system.module_version else {
            return if self.system.is_wsl() { "none; WSL uses the Windows driver" } else { "none seen" }
                .into();
        };
        let flavour = self.system.module_flavour.as_deref().unwrap_or("flavour unknown");
        let agreement = match self.winner_version() {
            Some(library) if library == version => ", the same as the library".into(),
            Some(library) => format!(", while the library is {library}"),
            None => String::new(),
        };
        format!("{version} ({flavour}){agreement}")
    }

    pub fn rows(&self) -> Vec<(&str, String)> {
        let System { guest, kernel, variables, .. } = &self.system;
        let [guest, kernel] = [guest, kernel].map(|fact| fact.as_deref().unwrap_or("unknown"));
        let mut rows = vec![("guest", format!("{guest}, kernel {kernel}"))];
        rows.extend(self.library_rows());
        rows.extend(self.runtime_rows());
        rows.push(("module", self.module()));
        for (opening, names) in group_by(self.nodes.iter().map(|node| (node.opening, node.name.as_str()))) {
            rows.push(("nodes", format!("{}: {}", names.join(" "), opening.describe())));
        }
        let variables = variables.iter().map(|(name, value)| format!("{name}={}", quote(value)));
        rows.extend(variables.map(|variable| ("variable", shorten(&variable, LONGEST_VALUE))));
        match self.log.as_ref().map(Log::excerpt).as_deref() {
            None => rows.push(("log", "not readable; try `sudo dmesg | grep NVRM`".into())),
            Some([]) => rows.push(("log", "no Xid lines".into())),
            Some(messages) => rows.extend(messages.iter().map(|message| ("log", message.to_string()))),
        }
        let Startup { passed, step, obstacle, .. } = &self.startup;
        rows.extend(passed.iter().map(|(step, detail)| (step.name(), format!("OK {detail}"))));
        rows.extend(obstacle.iter().map(|obstacle| (step.name(), format!("FAIL {obstacle}"))));
        rows.extend(
            self.nvml.iter().flat_map(Finding::rows).map(|row| ("nvml", shorten(&row, LONGEST_VALUE))),
        );
        rows
    }
}
