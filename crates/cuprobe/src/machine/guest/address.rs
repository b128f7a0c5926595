//! How a guest is reached, and how long it may be silent.

use crate::cli::text::quote_all;
use crate::error::{Error, Result};
use crate::files::secrets;
use crate::machine::process;
use std::process::Command;
use std::time::Duration;

pub const DEFAULT_SILENCE: Duration = Duration::from_secs(30);
const DEFAULT_FOLDER: &str = "/tmp";

/// Declares a subcommand's options, and adds the flags that lead to a guest. argh has no shared groups.
macro_rules! with_guest_flags {
    ($(#[$($attribute:tt)*])* pub struct $name:ident { $($own_fields:tt)* }) => {
        $(#[$($attribute)*])*
        pub struct $name {
            $($own_fields)*
            /// work in the guest at this ssh destination
            #[argh(option)]
            pub ssh: Option<String>,
            /// work in the guest in which this command, with `sh` appended, starts a shell; for example
            /// 'docker exec -i NAME'
            #[argh(option)]
            pub via: Option<String>,
            /// where in the guest to make the private folder (default /tmp)
            #[argh(option)]
            remote_dir: Option<String>,
            /// seconds of silence after which the guest counts as gone (default 30)
            #[argh(option, from_str_fn(positive_seconds), default = "crate::machine::guest::DEFAULT_SILENCE")]
            guest_timeout: Duration,
        }

        impl $name {
            /// `None` for this machine.
            pub fn address(&self) -> $crate::error::Result<Option<$crate::machine::guest::Address>> {
                let (ssh, via) = (self.ssh.as_deref(), self.via.as_deref());
                $crate::machine::guest::Address::new(ssh, via, self.remote_dir.as_deref(), self.guest_timeout)
            }
        }
    };
}
pub(crate) use with_guest_flags;

/// The two ways to a shell in the guest. All that follows is the same for both.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Ssh,
    Via,
}

#[derive(Clone)]
pub struct Address {
    pub way: Way,
    /// The value of `--ssh` or `--via`.
    pub destination: String,
    pub folder: String,
    /// How long the guest may say nothing before it counts as gone.
    pub silence: Duration,
    /// Whether the connection is still needed after Ctrl-C.
    pub outlives_ctrl_c: bool,
}

impl Address {
    pub fn new(
        ssh: Option<&str>,
        via: Option<&str>,
        folder: Option<&str>,
        silence: Duration,
    ) -> Result<Option<Self>> {
        let (way, destination) = match (ssh, via.map(str::trim)) {
            (None, None) if folder.is_some() => {
                return Err(Error::usage("--remote-dir needs --ssh or --via"));
            }
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => return Err(Error::usage("give --ssh or --via, not both")),
            (Some(destination), None) if destination.is_empty() || destination.starts_with('-') => {
                return Err(Error::usage(
                    "--ssh takes a destination; put options in your ssh configuration, or use --via 'ssh -p 22 ...'",
                ));
            }
            // The `sh` would then run here, and this machine would pass for the guest.
            (None, Some(command)) if command.is_empty() || command.ends_with([';', '&', '|']) => {
                return Err(Error::usage("--via takes a command to which `sh` can be appended"));
            }
            (Some(destination), None) => (Way::Ssh, destination),
            (None, Some(command)) => (Way::Via, command),
        };
        let folder = folder.unwrap_or(DEFAULT_FOLDER).into();
        Ok(Some(Self { way, destination: destination.into(), folder, silence, outlives_ctrl_c: false }))
    }

    /// What starts `sh` in the guest. It stays in our process group, where it may ask for a password.
    pub fn shell(&self, ssh_options: &[&str]) -> Command {
        let mut command = process::tied_command(if self.way == Way::Ssh { "ssh" } else { "sh" });
        match self.way {
            // A bare `sh` means the same to every login shell.
            Way::Ssh => command.args(ssh_options).args(["-T", "--", &self.destination, "sh"]),
            Way::Via => command.args(["-c", &format!("{} sh", self.destination)]),
        };
        if self.outlives_ctrl_c {
            process::ignore_ctrl_c(&mut command);
        }
        command
    }

    /// The guest, in a message.
    pub fn name(&self) -> String {
        match self.way {
            Way::Ssh => self.destination.clone(),
            Way::Via => "the guest behind --via".into(),
        }
    }

    /// The words of `--via`, which may hold a password.
    pub fn secret_words(&self) -> Vec<String> {
        if self.way == Way::Via { secrets::words_of_via(&self.destination) } else { Vec::new() }
    }

    /// The flags that reach this guest, for a replay command that may be saved.
    pub fn flags(&self) -> String {
        let mut flags = match self.way {
            Way::Ssh => quote_all(["--ssh", &self.destination]),
            Way::Via => secrets::VIA_IN_A_REPLAY.into(),
        };
        if self.folder != DEFAULT_FOLDER {
            flags += &format!(" {}", quote_all(["--remote-dir", &self.folder]));
        }
        if self.silence != DEFAULT_SILENCE {
            flags += &format!(" --guest-timeout {}", self.silence.as_secs_f64());
        }
        flags
    }
}
