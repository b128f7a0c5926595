//! `doctor` in a guest: the copy of cuprobe there does the work, and its lines are passed on.

use crate::cli::console;
use crate::error::{Error, Exit, Result};
use crate::machine::guest::Address;
use crate::machine::process::{self, Ending};
use crate::machine::program::Program;
use crate::machine::{Invocation, Machine};
use std::{ffi::OsString, time::Duration};

/// For reading logs and libraries. Starting CUDA, asking NVML and opening the nodes each have a deadline of their own.
const TIME_TO_READ: Duration = Duration::from_secs(60);

pub fn run(address: &Address, flags: Vec<OsString>, deadline: Duration) -> Result<Exit> {
    let call = Invocation {
        program: Program { word: "cuprobe".into(), file: Some(process::own_path()?), is_ours: false },
        args: [vec!["doctor".into()], flags].concat(),
        env: Vec::new(),
        deadline: 3 * deadline + TIME_TO_READ,
        pauses_on_failure: false,
    };
    let ending = Machine::connect(Some(address), Duration::ZERO)?.run(&call, &mut console::say)?.ending;
    let exits = [Exit::Success, Exit::Failure, Exit::Usage, Exit::CannotTest];
    match exits.into_iter().find(|&exit| ending == Ending::Exited(exit as i32)) {
        Some(exit) => Ok(exit),
        None if matches!(ending, Ending::GuestLost(_)) => {
            console::say(&format!(
                "PROBLEM doctor {ending}\n   next: read the guest's console and the host's log"
            ));
            console::say("STATUS FAIL");
            Ok(Exit::Failure)
        }
        None => Err(Error::CannotTest(format!("doctor {ending}"))),
    }
}
