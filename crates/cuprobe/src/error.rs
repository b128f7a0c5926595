//! Exit codes, and the ways in which a subcommand ends early.

use probe_core::contract;
use std::{fmt, io, path::Path};

/// A probe's exit codes, and one for `bisect --manual`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Success = contract::Exit::Ok as isize,
    Failure = contract::Exit::Fail as isize,
    Usage = contract::Exit::Usage as isize,
    AwaitingInstall = 3,
    CannotTest = contract::Exit::CannotTest as isize,
}

#[derive(Debug)]
pub enum Error {
    /// The user's arguments or files are wrong.
    Usage(String),
    /// The request is sound, but the machine cannot carry it out.
    CannotTest(String),
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn usage(message: impl Into<String>) -> Self {
        Self::Usage(message.into())
    }

    pub fn file(path: &Path, problem: impl fmt::Display) -> Self {
        Self::Usage(format!("{}: {problem}", path.display()))
    }

    pub fn cannot_save(path: &Path, problem: impl fmt::Display) -> Self {
        Self::CannotTest(format!("{}: cannot save: {problem}", path.display()))
    }

    pub fn line(path: &Path, line: usize, problem: impl fmt::Display) -> Self {
        Self::Usage(format!("{}: line {line}: {problem}", path.display()))
    }

    pub fn exit(&self) -> Exit {
        match self {
            Self::Usage(_) => Exit::Usage,
            Self::CannotTest(_) | Self::Interrupted => Exit::CannotTest,
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::CannotTest(error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Usage(message) | Self::CannotTest(message) => out.write_str(message),
            Self::Interrupted => out.write_str("interrupted"),
        }
    }
}
