//! What became of a run, or of one case in it.

use serde::{Deserialize, Serialize};

/// Ordered so that the maximum of several is the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// Something else stopped the probe, or the whole run, before it.
    #[default]
    NotRun,
    Pass,
    /// It ran, and found that the device does not offer what it checks.
    Skip,
    /// It could not test: there is no driver, or the program did not start.
    Untested,
    Fail,
}

impl Status {
    pub fn word(self) -> &'static str {
        match self {
            Self::NotRun => "NOT RUN",
            Self::Pass => "OK",
            Self::Skip => "SKIP",
            Self::Untested => "UNTESTED",
            Self::Fail => "FAIL",
        }
    }

    /// Whether it says something about the driver.
    pub fn is_tested(self) -> bool {
        matches!(self, Self::Pass | Self::Fail)
    }

    /// Whether it calls for a diagnosis.
    pub fn is_problem(self) -> bool {
        matches!(self, Self::Untested | Self::Fail)
    }
}
