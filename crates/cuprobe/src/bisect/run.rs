//! One run of the command, as the state file has it.

use crate::judge::Driver;
use crate::result::signature::GUEST_LOST;
use crate::result::{OWN_RESULT, Status};
use probe_core::Verdict;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub status: Status,
    #[serde(with = "crate::result::signature")]
    pub signature: Verdict,
    /// Whether the text of `--bad` was seen.
    pub matched: bool,
    pub unkillable: bool,
    pub seed: Option<String>,
    pub driver: Option<Driver>,
    /// How the DRIVER line contradicts the label.
    pub wrong_driver: Option<String>,
    #[serde(default)]
    pub probe: Option<String>,
    /// An entry for each case, and for each further failure. Empty if there is only the one result.
    #[serde(default)]
    pub cases: Vec<CaseRun>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CaseRun {
    pub name: String,
    pub status: Status,
    #[serde(with = "crate::result::signature")]
    pub signature: Verdict,
    /// Whether the text of `--bad` was in the lines about its failure.
    pub matched: bool,
}

impl Run {
    pub fn that_lost_the_guest(matched: bool) -> Self {
        Self {
            status: Status::Fail,
            signature: GUEST_LOST.into(),
            matched,
            unkillable: false,
            seed: None,
            driver: None,
            wrong_driver: None,
            probe: None,
            cases: Vec::new(),
        }
    }

    /// The cases, or else the whole run as the program's own result.
    pub fn results(&self) -> Cow<'_, [CaseRun]> {
        if !self.cases.is_empty() {
            return Cow::from(&self.cases);
        }
        let (status, signature, matched) = (self.status, self.signature.clone(), self.matched);
        Cow::from(vec![CaseRun { name: OWN_RESULT.into(), status, signature, matched }])
    }

    pub fn has_passing_case(&self) -> bool {
        self.cases.iter().any(|case| case.status == Status::Pass)
    }

    pub fn costs_a_reboot(&self) -> bool {
        self.unkillable || self.results().iter().any(|result| result.signature.kind() == GUEST_LOST)
    }

    /// Whether this failure in it took a timeout, or the run a reboot.
    pub fn is_slow_to_fail(&self, signature: &Verdict) -> bool {
        signature.kind() == "hang" || self.costs_a_reboot()
    }
}
