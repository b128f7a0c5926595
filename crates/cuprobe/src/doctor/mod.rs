//! `cuprobe doctor`: why CUDA does not start here, on one screen and without root.

mod advice;
pub mod child;
mod codes;
mod findings;
mod guest;
mod in_guest;
mod jit;
mod kernel;
mod libraries;
mod log;
mod nvml;
mod rows;
mod rule;
mod rules;
mod startup;
mod steer;
mod words;

use crate::cli::seconds::{self, DEFAULT_TIMEOUT, positive_seconds};
use crate::cli::text::table;
use crate::cli::{console, interruption};
use crate::error::{Error, Exit, Result};
use crate::machine::guest::with_guest_flags;
use crate::machine::root::Root;
use argh::FromArgs;
use child::Step;
use findings::Findings;
use probe_core::contract::set_up;
use startup::{Obstacle, Startup};
use std::{ffi::OsString, path::PathBuf, time::Duration};

with_guest_flags! {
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
        timeout: Option<Duration>,
        /// look for /proc, /sys, /dev, logs and other copies of libraries under this folder
        #[argh(option)]
        root: Option<PathBuf>,
    }
}

impl Options {
    fn flags_for_the_guest(&self, deadline: Duration) -> Vec<OsString> {
        let mut flags = vec!["--device".into(), self.device.to_string().into()];
        flags.extend(["--timeout".into(), deadline.as_secs_f64().to_string().into()]);
        for (flag, path) in [("--libcuda", &self.libcuda), ("--root", &self.root)] {
            if let Some(path) = path {
                flags.extend([flag.into(), path.into()]);
            }
        }
        flags
    }
}

/// The exit code that a probe would give on this machine.
fn exit(startup: &Startup) -> Exit {
    match &startup.obstacle {
        None => Exit::Success,
        // Once there is a context, no error can be put down to the set-up.
        Some(_) if startup.step == Step::Memory || startup.is_by_runtime_route => Exit::Failure,
        Some(Obstacle::NotLoaded(_) | Obstacle::NoSuchDevice { .. }) => Exit::CannotTest,
        Some(Obstacle::Failed { code, .. }) if set_up::obstacle(*code).is_some() => Exit::CannotTest,
        Some(_) if startup.step == Step::Context && startup.code() == Some(codes::OUT_OF_MEMORY) => {
            Exit::CannotTest
        }
        Some(_) if startup.is_barred_by_compute_mode => Exit::CannotTest,
        Some(_) => Exit::Failure,
    }
}

pub fn main(options: &Options) -> Result<Exit> {
    interruption::catch()?;
    let deadline = seconds::timeout(options.timeout)?.unwrap_or(DEFAULT_TIMEOUT);
    if let Some(address) = options.address()? {
        return in_guest::run(&address, options.flags_for_the_guest(deadline), deadline);
    }
    let root = match &options.root {
        Some(root) if !root.is_dir() => return Err(Error::file(root, "is not a folder")),
        Some(root) => Root(root.clone()),
        None => Root::real(),
    };
    let found = Findings::gather(root, options, deadline)?;
    let rows = found.rows().into_iter().map(|(name, value)| vec![name.into(), value]);
    console::say(&(table(&rows.collect::<Vec<_>>()) + "\n"));
    for (kind, all) in [("PROBLEM", advice::problems(&found)), ("WARNING", advice::warnings(&found))] {
        for advice in all {
            console::say(&format!("{kind} {}\n   next: {}", advice.cause, advice.remedy));
        }
    }
    console::say(match exit(&found.startup) {
        Exit::Success => "CUDA starts. `cuprobe run` shows whether its results can be trusted.\nSTATUS OK",
        _ => "STATUS FAIL",
    });
    Ok(exit(&found.startup))
}
