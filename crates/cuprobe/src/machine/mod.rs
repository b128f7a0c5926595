//! The place where programs run: this machine, or a guest.

pub mod architecture;
pub mod elf;
pub mod guest;
pub mod loader;
pub mod process;
pub mod program;
pub mod root;
pub mod runtimes;
pub mod system;

use crate::cli::interruption;
use crate::error::{Error, Result};
use crate::judge::{Judgement, Transcript};
use guest::{Address, Guest};
use process::{Ending, Job, OnLine};
use program::Program;
use root::Root;
use std::{ffi::OsString, time::Duration};
use system::System;

pub enum Machine {
    Local,
    Guest(Box<Guest>),
}

pub struct Invocation {
    pub program: Program,
    pub args: Vec<OsString>,
    pub env: Vec<(String, String)>,
    pub deadline: Duration,
    pub pauses_on_failure: bool,
}

impl Machine {
    /// A guest that does not answer is waited for as long as `patience`.
    pub fn connect(address: Option<&Address>, patience: Duration) -> Result<Self> {
        Ok(match address {
            Some(address) => Self::Guest(Box::new(Guest::connect(address, patience)?)),
            None => Self::Local,
        })
    }

    pub fn system(&self) -> System {
        match self {
            Self::Local => System::read(&Root::real()),
            Self::Guest(guest) => guest.system.clone(),
        }
    }

    /// Runs the program in a fresh process. `watch` sees each line that it prints.
    pub fn run(&mut self, call: &Invocation, watch: &mut dyn FnMut(&str)) -> Result<Judgement> {
        let (transcript, ending) = self.run_until_interrupted(call, &mut |line, _| watch(line))?;
        interruption::check()?;
        Ok(transcript.judge(ending, call.program.is_ours, &[]))
    }

    /// Gives the program's lines and how it ended, also after an interruption.
    pub fn run_until_interrupted(
        &mut self,
        call: &Invocation,
        watch: OnLine,
    ) -> Result<(Transcript, Ending)> {
        let job = Job {
            program: call.program.local_path().into(),
            args: call.args.clone(),
            env: call.env.clone(),
            deadline: call.deadline,
            pauses_on_failure: call.pauses_on_failure,
        };
        let mut transcript = Transcript::default();
        let mut on_line = |line: &str, stream| {
            transcript.read(line, stream);
            watch(line, stream);
        };
        let ending = match self {
            Self::Local => process::execute(&job, &mut on_line),
            Self::Guest(guest) => guest.execute(&call.program, job, &mut on_line),
        };
        // Ctrl-C reaches the connection too, and must not be taken for a guest that vanished.
        let ending = match interruption::check().and(ending) {
            Err(Error::Interrupted) => Ending::Interrupted,
            other => other?,
        };
        Ok((transcript, ending))
    }
}
