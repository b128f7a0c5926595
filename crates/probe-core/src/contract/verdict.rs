//! The result of a run or of a case, and the exit code that goes with it.

use super::damage::{Pattern, Stage};
use super::lines::field;
use super::set_up;
use std::convert::Infallible;
use std::fmt;
use std::process::ExitCode;
use std::str::FromStr;

/// The text of a VERDICT line. It holds nothing that varies with the seed, so it is a failure's signature.
///
/// Parsing never fails, and printing gives back the text that was parsed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// At least one check ran, and all held.
    Pass,
    /// Every case was skipped.
    Unsupported,
    /// The calls succeeded, but a buffer does not hold what it should.
    WrongData {
        /// Where it broke.
        stage: Stage,
        /// What it looks like.
        pattern: Pattern,
    },
    /// A call succeeded, but answered with a size, a count or the like that cannot be right.
    WrongValue {
        /// What the probe calls that value.
        name: String,
    },
    /// A call that must fail succeeded, or failed with another code.
    WrongError {
        /// Its symbol.
        call: String,
        /// The code that it must give.
        expected: i32,
        /// The code that it gave; 0 is success.
        code: i32,
    },
    /// A call failed.
    DriverError {
        /// Its symbol.
        call: String,
        /// The `CUresult`, or the errno of a system call.
        code: i32,
    },
    /// The worker made no progress within the timeout.
    Hang {
        /// The call that did not return.
        call: String,
    },
    /// The worker died.
    Crash {
        /// The call that the crashing thread was in.
        call: String,
        /// As in `SIGSEGV`, or `none` if the driver called `exit`.
        signal: String,
    },
    /// The set-up leaves nothing to test.
    NoDriver {
        /// One of the reasons in [`set_up`](super::set_up).
        reason: String,
    },
    /// The probe itself went wrong, which says nothing about the driver.
    InternalError,
    /// What a newer probe printed, or what `cuprobe` made of another program.
    Other(String),
}

impl Verdict {
    /// The first word, as in `hang`.
    pub fn kind(&self) -> &str {
        match self {
            Verdict::Pass => "pass",
            Verdict::Unsupported => "unsupported",
            Verdict::WrongData { .. } => "wrong-data",
            Verdict::WrongValue { .. } => "wrong-value",
            Verdict::WrongError { .. } => "wrong-error",
            Verdict::DriverError { .. } => "driver-error",
            Verdict::Hang { .. } => "hang",
            Verdict::Crash { .. } => "crash",
            Verdict::NoDriver { .. } => "no-driver",
            Verdict::InternalError => "internal-error",
            Verdict::Other(text) => text.split_whitespace().next().unwrap_or_default(),
        }
    }

    /// Whether the set-up left nothing to test. A newer probe may say so with further fields.
    pub fn is_no_driver(&self) -> bool {
        self.kind() == "no-driver"
    }

    /// Whether a layer whose server is gone may answer so on the way to a context.
    pub fn may_be_an_outage(&self) -> bool {
        match self {
            Verdict::NoDriver { reason } => reason != set_up::NO_IMAGE && reason != set_up::UNFIT,
            Verdict::DriverError { call, .. } => {
                matches!(
                    call.as_str(),
                    "cuInit" | "cuDeviceGet" | "cuDeviceGetCount" | "cuDevicePrimaryCtxRetain"
                )
            }
            _ => false,
        }
    }

    /// The word of the STATUS line.
    pub fn status(&self) -> &'static str {
        match self {
            Verdict::Pass => "OK",
            Verdict::Unsupported => "SKIP",
            _ => "FAIL",
        }
    }

    /// How a probe with this verdict exits.
    pub fn exit(&self) -> Exit {
        match self {
            Verdict::Pass => Exit::Ok,
            Verdict::Unsupported | Verdict::InternalError => Exit::CannotTest,
            _ if self.is_no_driver() => Exit::CannotTest,
            _ => Exit::Fail,
        }
    }

    fn from_fields(text: &str) -> Option<Verdict> {
        let word = |key| field(text, key).map(String::from);
        let number = |key| field(text, key)?.parse().ok();
        Some(match text.split(' ').next()? {
            "pass" => Verdict::Pass,
            "unsupported" => Verdict::Unsupported,
            "wrong-data" => Verdict::WrongData {
                stage: Stage::named(field(text, "stage")?)?,
                pattern: Pattern::named(field(text, "pattern")?)?,
            },
            "wrong-value" => Verdict::WrongValue { name: word("name")? },
            "wrong-error" => Verdict::WrongError {
                call: word("call")?,
                expected: number("expected")?,
                code: number("code")?,
            },
            "driver-error" => Verdict::DriverError { call: word("call")?, code: number("code")? },
            "hang" => Verdict::Hang { call: word("call")? },
            "crash" => Verdict::Crash { call: word("call")?, signal: word("signal")? },
            "no-driver" => Verdict::NoDriver { reason: word("reason")? },
            "internal-error" => Verdict::InternalError,
            _ => return None,
        })
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let kind = self.kind();
        match self {
            Verdict::Pass | Verdict::Unsupported | Verdict::InternalError => out.write_str(kind),
            Verdict::WrongData { stage, pattern } => {
                write!(out, "{kind} stage={} pattern={}", stage.name(), pattern.name())
            }
            Verdict::WrongValue { name } => write!(out, "{kind} name={name}"),
            Verdict::WrongError { call, expected, code } => {
                write!(out, "{kind} call={call} expected={expected} code={code}")
            }
            Verdict::DriverError { call, code } => write!(out, "{kind} call={call} code={code}"),
            Verdict::Hang { call } => write!(out, "{kind} call={call}"),
            Verdict::Crash { call, signal } => write!(out, "{kind} call={call} signal={signal}"),
            Verdict::NoDriver { reason } => write!(out, "{kind} reason={reason}"),
            Verdict::Other(text) => out.write_str(text),
        }
    }
}

impl From<&str> for Verdict {
    fn from(text: &str) -> Verdict {
        // A field that this release does not know must not get lost.
        let known = Verdict::from_fields(text).filter(|verdict| verdict.to_string() == text);
        known.unwrap_or_else(|| Verdict::Other(text.into()))
    }
}

impl FromStr for Verdict {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Verdict, Infallible> {
        Ok(text.into())
    }
}

/// A probe's exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Everything that was checked held.
    Ok = 0,
    /// The driver, or the layer under it, is at fault.
    Fail = 1,
    /// The command line is wrong.
    Usage = 2,
    /// Nothing was learnt about the driver. `git bisect run` skips a version that gives this.
    CannotTest = 125,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> ExitCode {
        ExitCode::from(exit as u8)
    }
}
