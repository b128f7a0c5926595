//! Runs the user's `--switch` command, and sees that none is left running from before.
//!
//! Every process of the hook inherits a locked file. If cuprobe is killed, the lock lasts as long as they do.

use super::placeholder;
use crate::cli::console;
use crate::cli::interruption::{self, TICK};
use crate::error::{Error, Result};
use crate::files;
use crate::machine::process::{self, Children, Stopwatch};
use rustix::io::{FdFlags, fcntl_setfd};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

fn lock_path(state: &Path) -> Result<PathBuf> {
    let state = state.canonicalize().map_err(|error| Error::file(state, error))?;
    Ok(state.with_file_name(format!(".{}.switching", state.file_name().unwrap_or_default().display())))
}

/// The hook keeps the terminal, since an installer may ask for a password. Gives `None` at the deadline.
pub fn run(hook: &str, label: &str, state: &Path, deadline: Duration) -> Result<Option<ExitStatus>> {
    let path = lock_path(state)?;
    let lock = File::create_new(&path).map_err(|error| Error::file(&path, error))?;
    files::try_lock(&lock);
    fcntl_setfd(&lock, FdFlags::empty()).map_err(io::Error::from)?;

    let is_one_word = !hook.contains(char::is_whitespace) && !hook.contains("{}");
    let hook = if is_one_word { format!("{hook} {{}}") } else { hook.into() };
    let mut shell = process::tied_command("sh");
    shell.arg("-c").arg(placeholder::shell_script(hook.as_ref())).args(["sh", label]);
    shell.env(placeholder::VARIABLE, label).stdout(io::stderr());
    let status = process::wait_for(&mut shell, deadline, Children::GoOn)?;
    if status.is_some() {
        interruption::check()?;
        // What a finished hook leaves running, such as a layer's server, is meant to stay.
        let _ = fs::remove_file(&path);
    }
    Ok(status)
}

/// A hook that was cut off might otherwise switch versions in the middle of the search.
pub fn await_earlier(state: &Path, patience: Duration) -> Result<()> {
    let path = lock_path(state)?;
    let Ok(lock) = File::open(&path) else { return Ok(()) };
    let still_running =
        || format!("the --switch command of an earlier cuprobe is still running{}", holders(&path));
    if !files::try_lock(&lock) {
        console::warn(&format!("{}; waiting up to {} s", still_running(), patience.as_secs()));
    }
    let mut stopwatch = Stopwatch::start();
    while !files::try_lock(&lock) {
        if stopwatch.has_passed(patience) {
            return Err(Error::CannotTest(format!("{}; end it, or raise --wait", still_running())));
        }
        interruption::pause(TICK)?;
    }
    fs::remove_file(&path).map_err(|error| Error::file(&path, error))
}

/// The other processes that have the file open, as far as /proc shows them, ready to append to a message.
fn holders(path: &Path) -> String {
    let mut text = String::new();
    for (pid, folder) in process::all_in_proc() {
        let mut descriptors = folder.join("fd").read_dir().into_iter().flatten().flatten();
        let has_it_open = descriptors.any(|fd| fd.path().read_link().is_ok_and(|target| target == path));
        if has_it_open && pid != rustix::process::getpid() {
            let name = fs::read_to_string(folder.join("comm")).unwrap_or_default();
            text += &format!(", as process {} ({})", pid.as_raw_nonzero(), name.trim());
        }
    }
    text
}
