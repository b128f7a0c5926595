//! Runs programs in a guest over one connection of the user's own ssh.
//!
//! cuprobe copies itself there and talks to that copy, so arguments never pass through a shell,
//! deadlines are kept in the guest, and a heartbeat tells a slow probe from a dead guest.

pub mod agent;
mod link;

use crate::cli::Seconds;
use crate::error::{Error, Result};
use crate::process::{self, Ending, Job};
use crate::program::Program;
use crate::system::System;
use crate::text::quote;
use agent::{Reply, Request};
use link::{Link, Stop};
use std::collections::HashMap;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub const DEFAULT_SILENCE: Seconds = Seconds::new(30);
const DEFAULT_FOLDER: &str = "/tmp";
const TIME_TO_TYPE_A_PASSWORD: Duration = Duration::from_secs(120);

pub struct Address {
    pub destination: String,
    folder: String,
    /// How long the guest may say nothing before it counts as gone.
    silence: Duration,
}

impl Address {
    pub fn new(ssh: Option<&str>, folder: Option<&str>, silence: Seconds) -> Result<Option<Self>> {
        match ssh {
            None if folder.is_some() => Err(Error::usage("--remote-dir needs --ssh")),
            None => Ok(None),
            Some(destination) if destination.is_empty() || destination.starts_with('-') => {
                Err(Error::usage("--ssh takes a destination; put options in your ssh configuration"))
            }
            Some(destination) => Ok(Some(Self {
                destination: destination.into(),
                folder: folder.unwrap_or(DEFAULT_FOLDER).into(),
                silence: silence.0,
            })),
        }
    }

    /// The flags that lead here again.
    pub fn flags(&self) -> Vec<&str> {
        let mut flags = vec!["--ssh", &self.destination];
        if self.folder != DEFAULT_FOLDER {
            flags.extend(["--remote-dir", &self.folder]);
        }
        flags
    }

    /// One compound command, which sh reads to its end before `head` takes over the input.
    fn bootstrap(&self, size: usize) -> String {
        // The login folder is the working one, so `~/x` and `x` are the same place.
        let folder = self.folder.strip_prefix("~/").unwrap_or(&self.folder);
        let template = quote(Path::new(".").join(folder).join("cuprobe.XXXXXXXX"));
        let role = agent::ROLE;
        format!(
            r#"{{
            echo
            dir=$(mktemp -d {template}) || {{ echo CUPROBE-UNWRITABLE; exit; }}
            trap 'rm -rf "$dir"' EXIT
            trap exit HUP INT PIPE TERM
            echo CUPROBE-SEND
            head -c {size} >"$dir/cuprobe" && chmod 700 "$dir/cuprobe" ||
                {{ echo CUPROBE-UNWRITABLE; exit; }}
            [ -x "$dir/cuprobe" ] || {{ echo CUPROBE-NOEXEC; exit; }}
            "$dir/cuprobe" {role} "$dir"
            case $? in 126 | 127) echo CUPROBE-UNRUNNABLE ;; esac
            exit
            }}
"#
        )
    }

    fn explain(&self, marker: &str, said: &str) -> Error {
        let Self { destination, folder, .. } = self;
        let another = "choose another folder with --remote-dir DIR";
        let problem = match marker {
            "CUPROBE-UNWRITABLE" => format!("cannot write to {folder}; {another}"),
            "CUPROBE-NOEXEC" => {
                format!("{folder} does not allow programs to run (noexec); {another}")
            }
            _ => format!("cuprobe needs glibc and this architecture; if {folder} is noexec, {another}"),
        };
        Error::CannotTest(format!("{destination}: {problem}{said}"))
    }
}

pub struct Guest {
    link: Link,
    silence: Duration,
    pub system: System,
    /// Where each file that was sent lies in the guest.
    copies: HashMap<PathBuf, OsString>,
}

impl Guest {
    pub fn connect(address: &Address) -> Result<Self> {
        Self::reach(address)?
            .map_err(|why| Error::CannotTest(format!("cannot reach {}: {why}", address.destination)))
    }

    /// The inner error is one that waiting may cure: the guest did not answer.
    pub fn reach(address: &Address) -> Result<std::result::Result<Self, String>> {
        let own_code = std::fs::read(process::own_path()?)?;
        let mut link = Link::open(&address.destination)?;
        link.send(address.bootstrap(own_code.len()).into());
        let mut own_code = Some(own_code);
        let mut patience = address.silence;
        if std::io::stdin().is_terminal() {
            patience = patience.max(TIME_TO_TYPE_A_PASSWORD);
        }
        loop {
            let line = match link.receive(patience) {
                Ok(line) => line,
                Err(Stop::Interrupted) => return Err(Error::Interrupted),
                Err(Stop::Lost(why)) => return Ok(Err(why)),
            };
            // Anything else is the chatter of a login script.
            if line == "CUPROBE-SEND" {
                link.send(own_code.take().unwrap_or_default());
                patience = address.silence;
            } else if let Ok(Reply::Hello(system)) = serde_json::from_str(&line) {
                let (silence, copies) = (address.silence, HashMap::new());
                return Ok(Ok(Self { link, silence, system: *system, copies }));
            } else if line.starts_with("CUPROBE-") {
                return Err(address.explain(&line, &link.close()));
            }
        }
    }

    /// Whether the guest keeps answering for this long.
    pub fn stays_up(&mut self, length: Duration) -> Result<bool> {
        let start = Instant::now();
        while start.elapsed() < length {
            match self.link.receive(self.silence) {
                Ok(_) => {}
                Err(Stop::Interrupted) => return Err(Error::Interrupted),
                Err(Stop::Lost(_)) => return Ok(false),
            }
        }
        Ok(true)
    }

    pub fn execute(
        &mut self,
        program: &Program,
        mut job: Job,
        on_line: &mut dyn FnMut(&str),
    ) -> Result<Ending> {
        // The guest's own /bin/sh must win over a copy of this side's.
        let guest_may_have_it = !program.is_ours && Path::new(&program.word).is_absolute();
        if guest_may_have_it || program.file.is_none() {
            let ending = self.run(&job, on_line)?;
            if ending != Ending::NotFound {
                return Ok(ending);
            }
        }
        let Some(file) = &program.file else {
            return Ok(Ending::NotFound);
        };
        if !self.copies.contains_key(file) {
            let content = std::fs::read(file).map_err(|error| Error::file(file, error))?;
            let name = file.file_name().unwrap_or_default().into();
            self.request(&Request::Store { name, size: content.len() as u64 })?;
            self.link.send(content);
            match self.answer(on_line)? {
                Ok(path) => self.copies.insert(file.clone(), path),
                Err(ending) => return Ok(ending),
            };
        }
        job.program = self.copies[file].clone();
        self.run(&job, on_line)
    }

    fn run(&mut self, job: &Job, on_line: &mut dyn FnMut(&str)) -> Result<Ending> {
        self.request(&Request::Run(job.clone()))?;
        match self.answer(on_line)? {
            Err(ending) => Ok(ending),
            Ok(_) => Err(Error::CannotTest("the guest answered out of turn".into())),
        }
    }

    fn request(&mut self, request: &Request) -> Result<()> {
        let mut line = serde_json::to_vec(request).map_err(std::io::Error::from)?;
        line.push(b'\n');
        self.link.send(line);
        Ok(())
    }

    /// The path of a stored file, or how the request ended.
    fn answer(&mut self, on_line: &mut dyn FnMut(&str)) -> Result<std::result::Result<OsString, Ending>> {
        loop {
            let lost = match self.link.receive(self.silence) {
                Err(Stop::Interrupted) => return Err(Error::Interrupted),
                Err(Stop::Lost(why)) => why,
                Ok(line) => match serde_json::from_str(&line) {
                    Ok(Reply::Stored(path)) => return Ok(Ok(path)),
                    Ok(Reply::Ended(ending)) => return Ok(Err(ending)),
                    Ok(Reply::Line(line)) => {
                        on_line(&line);
                        continue;
                    }
                    Ok(Reply::Alive | Reply::Hello(_)) => continue,
                    // The garbled line may have been the one that said FAIL.
                    Err(_) => "its answer was cut short or garbled".into(),
                },
            };
            return Ok(Err(Ending::GuestLost(lost)));
        }
    }
}
