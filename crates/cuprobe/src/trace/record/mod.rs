//! Running a program with the recorder in front of its driver. This part runs in the guest, if there is one.

mod ahead;
mod front;
mod stage;
mod watch;

use crate::error::{Error, Result};
use crate::machine::process::Ending;
use ahead::Ahead;
use recording::file::Trace;
use recording::file::header::{self, About, at};
use recording::front::TRACE_LINK;
use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};
pub use stage::Stage;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;
pub use watch::Family;

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub libcuda: Option<OsString>,
    pub adds_waits: bool,
    pub limit_mib: u32,
    pub timeout: Option<Duration>,
}

/// What differs between tracing here and tracing for a cuprobe on another machine.
pub trait Company {
    /// Makes the trace's file with this content, and gives its path.
    fn create(&mut self, header: &[u8]) -> Result<PathBuf>;
    fn start(&mut self, command: &mut Command) -> std::io::Result<Child>;
    /// A signal that the user has sent since the last call.
    fn next_signal(&mut self) -> Option<i32>;
    fn notice(&mut self, text: &str);
}

/// As a shell finds it.
fn find_program(word: &OsStr) -> Option<PathBuf> {
    if word.as_bytes().contains(&b'/') {
        return Some(PathBuf::from(word)).filter(|path| path.exists());
    }
    let folders = std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
    std::env::split_paths(&folders).map(|folder| folder.join(word)).find(|path| is_runnable(path))
}

fn is_runnable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

pub fn find_runnable(word: &OsStr) -> std::result::Result<PathBuf, Ending> {
    let program = find_program(word).ok_or(Ending::NotFound)?;
    if is_runnable(&program) {
        Ok(program)
    } else {
        Err(Ending::NotStarted("it is not a file that may be run".into()))
    }
}

/// Gives `Exited(0)` once there is a finished trace, whatever the program did. Its own files go under `folder`.
pub fn record(plan: &Plan, folder: &Path, company: &mut dyn Company) -> Result<Ending> {
    // An earlier trace is not replaced until the program can be started.
    let program = match find_runnable(&plan.program) {
        Ok(program) => program,
        Err(ending) => return Ok(ending),
    };
    let stage = Stage::new(folder, &program, plan.libcuda.as_deref().map(Path::new))?;
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let libraries = stage.libraries.iter().map(|path| name(&path.canonicalize().unwrap_or(path.clone())));
    let about = About {
        limit_mib: plan.limit_mib,
        adds_waits: plan.adds_waits,
        program: name(&program),
        libraries: libraries.collect::<Vec<_>>().join(","),
    };
    let path = company.create(&about.to_header())?;
    let file = File::options()
        .read(true)
        .write(true)
        .open(&path)
        .map_err(|error| Error::cannot_save(&path, error))?;
    symlink(std::path::absolute(&path)?, stage.path(TRACE_LINK))?;

    let mut family =
        match Family::start(&plan.program, &plan.args, &stage, &mut |command| company.start(command)) {
            Ok(family) => family,
            Err(error) => return Ok(Ending::NotStarted(error.to_string())),
        };
    let pid = family.program.as_raw_nonzero().get() as u32;
    let fate = family.watch(&file, Ahead::new(&about), plan.timeout, company);
    let time = watch::now();

    let finish = || -> Result<()> {
        // Processes that outlive the program write no more.
        file.write_all_at(&[1], at::CLOSED as u64)?;
        let mut trace = Trace::open(&file).map_err(|refusal| Error::CannotTest(refusal.to_string()))?;
        trace.by_ref().for_each(drop);
        let ending = header::Ending { fate, pid, time, trouble: trace.trouble, events: trace.events };
        Ok(file.write_all_at(&ending.to_bytes(), at::ENDING as u64)?)
    };
    finish().map_err(|error| Error::cannot_save(&path, error))?;
    Ok(Ending::Exited(0))
}
