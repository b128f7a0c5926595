//! All that `doctor` has found out about a machine.

use super::Options;
use super::child::{self, Step};
use super::codes::{OLD_STUB, STUB};
use super::jit::{self, Jit};
use super::kernel::{self, Gpu, Node};
use super::libraries::{self, Kind, Library};
use super::log::Log;
use super::nvml;
use super::startup::{Obstacle, Startup};
use crate::cli::console;
use crate::error::Result;
use crate::machine::loader::Format;
use crate::machine::root::Root;
use crate::machine::system::System;
use probe_core::driver::identity::version_in_name;
use probe_core::driver::loader_found_no_file;
use std::{path::PathBuf, time::Duration};

pub struct Findings {
    pub root: Root,
    pub libcuda_flag: Option<PathBuf>,
    pub system: System,
    pub startup: Startup,
    /// The libcuda that the loader chose; `copies` are the others that it could take.
    pub winner: Option<Library>,
    pub copies: Vec<Library>,
    /// The copies for another architecture.
    pub foreign_copies: Vec<Library>,
    pub jit: Vec<Jit>,
    pub nodes: Vec<Node>,
    pub gpus: Option<Vec<Gpu>>,
    pub log: Option<Log>,
    /// It is asked only if CUDA starts.
    pub nvml: Option<nvml::Finding>,
}

impl Findings {
    pub fn gather(root: Root, options: &Options, deadline: Duration) -> Result<Self> {
        let libcuda_flag = options.libcuda.clone();
        let progress = console::progress("starting CUDA");
        // First, since starting CUDA may load the module, make the nodes and add to the log.
        let startup = Startup::attempt(libcuda_flag.clone(), options.device, deadline)?;
        let system = System::read(&root);
        let mut winner = startup.library.as_ref().and_then(|path| Library::at(path, true));
        let mut copies = libraries::other_copies(&root, winner.as_ref());
        if system.is_wsl() && system.has_layer("container") {
            // WSL's library is mounted in a default folder here. A Linux driver's has a version in its name.
            for library in winner.iter_mut().chain(&mut copies) {
                if library.kind == Kind::Driver && version_in_name(&library.path).is_none() {
                    library.kind = Kind::Wsl;
                }
            }
        }
        let (foreign_copies, copies) = copies.into_iter().partition(|copy| copy.format == Format::Foreign);
        let mut nvml = None;
        if startup.obstacle.is_none() {
            progress.set_message("asking NVML");
            nvml = Some(child::ask_nvml(libcuda_flag.clone(), deadline)?);
        }
        progress.set_message("opening the device nodes");
        Ok(Self {
            nodes: kernel::open_nodes(&root, system.is_wsl(), deadline)?,
            jit: jit::libraries(&root, libcuda_flag.as_deref(), winner.as_ref()),
            gpus: kernel::gpus(&root),
            log: Log::read(&root),
            nvml,
            root,
            libcuda_flag,
            system,
            startup,
            winner,
            copies,
            foreign_copies,
        })
    }

    pub fn winner_version(&self) -> Option<&str> {
        self.winner.as_ref()?.version.as_deref()
    }

    pub fn versions_differ(&self) -> bool {
        let module = self.system.module_version.as_deref();
        self.winner_version().zip(module).is_some_and(|(library, module)| library != module)
    }

    /// The file that the loader found and could not load.
    pub fn unloadable(&self) -> Option<&Library> {
        let Some(Obstacle::NotLoaded(text)) = &self.startup.obstacle else { return None };
        let found_nothing = loader_found_no_file("libcuda.so.1", text);
        self.copies
            .first()
            .filter(|copy| copy.is_on_search_path && !found_nothing && self.libcuda_flag.is_none())
    }

    /// The copy that the loader should have chosen.
    pub fn better_copy(&self) -> Option<&Library> {
        let unloadable = self.unloadable().map(|copy| &copy.path);
        let sound =
            self.copies.iter().filter(|copy| copy.format == Format::Native && Some(&copy.path) != unloadable);
        let first_of = |kind| sound.clone().find(|copy| copy.kind == kind);
        if self.system.is_wsl() {
            return first_of(Kind::Wsl);
        }
        let module = &self.system.module_version;
        let matching = sound.clone().find(|copy| module.is_some() && copy.version == *module);
        let has_no_driver = self.startup.step == Step::Load || self.is_on_stub();
        match has_no_driver {
            true => matching.or(first_of(Kind::Driver)),
            false => matching.filter(|_| self.versions_differ()),
        }
    }

    pub fn is_on_stub(&self) -> bool {
        matches!(self.startup.code(), Some(OLD_STUB | STUB))
    }

    /// Whether the NVIDIA module is absent. WSL and gVisor never have one, so it is not missed there.
    pub fn lacks_module(&self) -> bool {
        !self.system.is_wsl()
            && !self.system.has_layer("gVisor")
            && self.system.module_version.is_none()
            && self.nodes.iter().all(|node| node.opening.is_absent())
    }

    /// The JIT libraries that are missing or of another version. A libcuda without a version is not
    /// NVIDIA's, and may need no JIT here.
    pub fn wrong_jit(&self) -> Vec<&Jit> {
        let Some(ours) = self.winner_version() else { return Vec::new() };
        let is_wrong = |jit: &&Jit| match &jit.found {
            Some(file) => file.version.as_deref().is_some_and(|theirs| theirs != ours),
            None => true,
        };
        self.jit.iter().filter(is_wrong).collect()
    }
}
