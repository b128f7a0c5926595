//! `cuprobe doctor`: why CUDA does not start here, on one screen and without root.

mod advice;
pub mod child;
mod findings;
mod kernel;
mod libraries;
mod startup;

use crate::error::{Error, Exit, Result};
use crate::seconds::{self, DEFAULT_TIMEOUT, Seconds, positive_seconds};
use crate::system::{Root, System};
use crate::text::{quote, shorten, table};
use crate::{console, interruption};
use argh::FromArgs;
use findings::Findings;
use libraries::Library;
use probe_core::contract::set_up;
use startup::{Obstacle, Startup};
use std::path::PathBuf;

const MOST_COPIES: usize = 6;
const LONGEST_VALUE: usize = 200;

/// Find out why CUDA does not start here.
#[derive(FromArgs)]
#[argh(subcommand, name = "doctor", help_triggers("-h", "--help"))]
#[argh(error_code(1, "a driver call failed, hung or crashed"), error_code(2, "bad usage"))]
#[argh(error_code(125, "the set-up leaves nothing to test, as with no library or no device"))]
pub struct Options {
    /// the library to try, in place of the one that the loader finds
    #[argh(option)]
    libcuda: Option<PathBuf>,
    /// the GPU to make a context on (default 0)
    #[argh(option, default = "0")]
    device: u16,
    /// seconds that starting CUDA may take (default 60)
    #[argh(option, from_str_fn(positive_seconds))]
    timeout: Option<Seconds>,
    /// look for /proc, /sys, /dev, logs and other copies of libraries under this folder
    #[argh(option)]
    root: Option<PathBuf>,
}

impl Findings {
    fn gather(options: &Options) -> Result<Self> {
        let root = match &options.root {
            Some(root) if !root.is_dir() => return Err(Error::file(root, "is not a folder")),
            Some(root) => Root(root.clone()),
            None => Root::real(),
        };
        let deadline = seconds::timeout(options.timeout)?.unwrap_or(DEFAULT_TIMEOUT).0;
        let progress = console::progress("starting CUDA");
        // First, since starting CUDA may load the module, make the nodes and add to the log.
        let startup = Startup::attempt(options.libcuda.clone(), options.device, deadline)?;
        let system = System::read(&root);
        let winner = startup.library.as_ref().and_then(|path| Library::at(path, true));
        progress.set_message("opening the device nodes");
        Ok(Self {
            libcuda_flag: options.libcuda.clone(),
            nodes: kernel::open_nodes(&root, system.is_wsl(), deadline)?,
            copies: libraries::other_copies(&root, startup.library.as_deref()),
            jit: libraries::jit(
                &root,
                options.libcuda.as_deref(),
                winner.as_ref().and_then(|winner| winner.version.as_deref()),
            ),
            gpu_drivers: kernel::gpu_drivers(&root),
            complaints: kernel::complaints(&root),
            system,
            startup,
            winner,
        })
    }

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
        for (name, file) in &self.jit {
            rows.push(("jit", file.as_ref().map_or(format!("{name} not found"), Library::describe)));
        }
        rows
    }

    fn module(&self) -> String {
        let Some(version) = &self.system.module_version else {
            return if self.system.is_wsl() { "none; WSL uses the Windows driver" } else { "none seen" }
                .into();
        };
        let flavour = self.system.module_flavour.as_deref().unwrap_or("flavour unknown");
        let agreement = match self.winner.as_ref().and_then(|winner| winner.version.as_ref()) {
            Some(library) if library == version => ", the same as the library".into(),
            Some(library) => format!(", while the library is {library}"),
            None => String::new(),
        };
        format!("{version} ({flavour}){agreement}")
    }

    fn rows(&self) -> Vec<(&str, String)> {
        let System { guest, kernel, variables, .. } = &self.system;
        let [guest, kernel] = [guest, kernel].map(|fact| fact.as_deref().unwrap_or("unknown"));
        let mut rows = vec![("guest", format!("{guest}, kernel {kernel}"))];
        rows.extend(self.library_rows());
        rows.push(("module", self.module()));
        for (opening, names) in self.nodes_by_opening() {
            rows.push(("nodes", format!("{names}: {}", opening.describe())));
        }
        let variables = variables.iter().map(|(name, value)| format!("{name}={}", quote(value)));
        rows.extend(variables.map(|variable| ("variable", shorten(&variable, LONGEST_VALUE))));
        match self.complaints.as_deref() {
            None => rows.push(("log", "not readable; try `sudo dmesg | grep NVRM`".into())),
            Some([]) => rows.push(("log", "no Xid lines".into())),
            Some(lines) => rows.extend(lines.iter().map(|line| ("log", shorten(line, LONGEST_VALUE)))),
        }
        let Startup { passed, obstacle, library, .. } = &self.startup;
        rows.extend(passed.iter().map(|(step, detail)| (step.as_str(), format!("OK {detail}"))));
        let step = ["init", "device", "context", "exit"][passed.len().min(3)];
        let step = if library.is_none() && passed.is_empty() { "load" } else { step };
        rows.extend(obstacle.iter().map(|obstacle| (step, format!("FAIL {obstacle}"))));
        rows
    }

    /// The code that a probe would give.
    fn exit(&self) -> Exit {
        match &self.startup.obstacle {
            None => Exit::Success,
            Some(Obstacle::NotLoaded(_) | Obstacle::NoSuchDevice { .. }) => Exit::CannotTest,
            Some(Obstacle::Failed { code, .. }) if set_up::obstacle(*code).is_some() => Exit::CannotTest,
            Some(_) if self.startup.is_barred_by_compute_mode => Exit::CannotTest,
            Some(_) => Exit::Failure,
        }
    }
}

pub fn main(options: &Options) -> Result<Exit> {
    interruption::catch()?;
    let found = Findings::gather(options)?;
    let rows = found.rows().into_iter().map(|(name, value)| vec![name.into(), value]);
    console::say(&(table(&rows.collect::<Vec<_>>()) + "\n"));
    for (kind, all) in [("PROBLEM", advice::problems(&found)), ("WARNING", advice::warnings(&found))] {
        for advice in all {
            console::say(&format!("{kind} {}\n   next: {}", advice.problem, advice.next));
        }
    }
    console::say(match found.exit() {
        Exit::Success => "CUDA starts. `cuprobe run` shows whether its results can be trusted.\nSTATUS OK",
        _ => "STATUS FAIL",
    });
    Ok(found.exit())
}
