//! Turns the options of `run` into command lines, and a finished run into its replay.

use super::options::{Devices, Options};
use crate::error::{Error, Result};
use crate::judge::Judgement;
use crate::machine::Invocation;
use crate::process::Ending;
use crate::program::{KNOWN, Program, has_flag};
use crate::report::ProbeResult;
use crate::seconds::{DEFAULT_TIMEOUT, Seconds};
use crate::ssh::Address;
use crate::text::{printable, quote, quote_all};
use std::{ffi::OsString, path::Path, time::Duration};

pub struct Item {
    pub name: String,
    program: Program,
    args: Vec<OsString>,
}

pub struct Plan {
    pub items: Vec<Item>,
    /// Known probes that were looked for and are not there.
    pub absent: Vec<&'static str>,
    pub devices: Option<Devices>,
    pub repeat: u32,
    deadline: Duration,
}

impl Plan {
    pub fn new(options: &Options, timeout: Option<Seconds>, command: &[OsString]) -> Result<Self> {
        let mut absent = Vec::new();
        let mut programs = Vec::new();
        match (command.first(), options.probes.as_slice()) {
            (Some(word), []) => programs.push(Program::find(word)),
            (Some(_), _) => return Err(Error::usage("give probes or `-- COMMAND`, not both")),
            (None, []) => {
                for &name in KNOWN {
                    match Program::named(name) {
                        Ok(program) => programs.push(program),
                        Err(_) => absent.push(name),
                    }
                }
            }
            (None, words) => {
                for (index, word) in words.iter().enumerate() {
                    if words[..index].contains(word) {
                        return Err(Error::usage(format!("{word} is named twice; use --repeat")));
                    }
                    programs.push(Program::named(word)?);
                }
            }
        }
        let mut items = Vec::new();
        for program in &programs {
            let is_ambiguous = programs.iter().filter(|p| p.name() == program.name()).count() > 1;
            let name = if is_ambiguous { quote(&program.word) } else { printable(&program.name()) };
            let args = arguments(program, options, timeout, command)?;
            items.push(Item { name, program: program.clone(), args });
        }
        Ok(Self {
            items,
            absent,
            devices: options.device,
            repeat: options.repeat.get(),
            deadline: timeout.unwrap_or(DEFAULT_TIMEOUT).0,
        })
    }

    pub fn first_device(&self) -> u32 {
        match self.devices {
            Some(Devices::One(number)) => number,
            _ => 0,
        }
    }

    pub fn results(&self, device: u32) -> Vec<ProbeResult> {
        let pending = |item: &Item| ProbeResult {
            probe: item.name.clone(),
            device,
            args: item.args.iter().map(|arg| arg.to_string_lossy().into()).collect(),
            planned: self.repeat,
            ..ProbeResult::default()
        };
        self.items.iter().map(pending).collect()
    }

    pub fn invocation(&self, item: &Item, device: u32) -> Invocation {
        let mut args = item.args.clone();
        if self.devices.is_some() {
            args.extend(["--device".into(), device.to_string().into()]);
        }
        let program = item.program.clone();
        Invocation { program, args, env: Vec::new(), deadline: self.deadline }
    }
}

fn arguments(
    program: &Program,
    options: &Options,
    timeout: Option<Seconds>,
    command: &[OsString],
) -> Result<Vec<OsString>> {
    let mut args = command.get(1..).unwrap_or_default().to_vec();
    if program.is_ours && command.is_empty() {
        args.push("--fail-fast".into());
    }
    let flags = [
        ("--seed", options.seed.map(|seed| format!("{seed:#010x}"))),
        ("--libcuda", options.libcuda.clone()),
        ("--image", options.image.clone()),
        // Its value differs from run to run, and is added then.
        ("--device", options.device.map(|_| String::new())),
    ];
    for (flag, value) in flags {
        let Some(value) = value else { continue };
        if !program.is_ours {
            // Dropping the flag would test something other than what was asked for.
            let name = program.name();
            return Err(Error::usage(format!(
                "{flag} is for this project's probes, and {name} is another program; \
                 give it its own arguments after `--`"
            )));
        } else if has_flag(&args, flag) {
            return Err(Error::usage(format!("{flag} is given on both sides of `--`")));
        } else if flag != "--device" {
            args.extend([flag.into(), value.into()]);
        }
    }
    program.pass_timeout(&mut args, timeout);
    Ok(args)
}

/// A shell command that repeats the run, with the seed that it drew.
pub fn replay(call: &Invocation, judgement: &Judgement, address: Option<&Address>) -> String {
    let mut words: Vec<OsString> = Vec::new();
    let needs_deadline = matches!(judgement.ending, Ending::TimedOut | Ending::Unkillable);
    if address.is_some() || needs_deadline {
        words.extend(std::env::args_os().next());
        words.push("run".into());
        words.extend(address.iter().flat_map(|to| to.flags()).map(OsString::from));
        if needs_deadline {
            words.extend(["--timeout".into(), call.deadline.as_secs_f64().to_string().into()]);
        }
        words.extend(["--".into(), call.program.word.clone()]);
    } else {
        words.push(call.program.local_path().into());
    }
    words.extend(call.args.iter().cloned());

    let transcript = &judgement.transcript;
    let line = quote_all(&words);
    let is_the_probe = |word: &OsString| {
        Path::new(word).file_name().and_then(|name| name.to_str()) == transcript.probe.as_deref()
    };
    match &transcript.seed {
        Some(_) if has_flag(&call.args, "--seed") => line,
        Some(seed) if words.iter().any(is_the_probe) => format!("{line} --seed {}", quote(seed)),
        // A script started the probe, and may not pass a flag on.
        Some(seed) => format!("{line} # the probe needs --seed {}", quote(seed)),
        None => line,
    }
}
