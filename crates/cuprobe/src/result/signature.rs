//! A run's signature is a probe's [`Verdict`]. This adds the signatures that only cuprobe can give,
//! and stores a signature in a file as the text of its VERDICT line.

use probe_core::Verdict;
use serde::{Deserialize, Deserializer, Serializer};

pub const GUEST_LOST: &str = "guest-lost";
pub const LINK_LOST: &str = "link-lost";
pub const NOT_STARTED: &str = "not-started";
pub const NO_STATUS: &str = "no-status";
pub const NO_RESULT: &str = "no-result";
pub const DAMAGED_OUTPUT: &str = "damaged-output";
pub const BAD_USAGE: &str = "bad-usage";

pub fn serialize<S: Serializer>(verdict: &Verdict, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(verdict)
}

pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<Verdict, D::Error> {
    Ok(String::deserialize(input)?.as_str().into())
}
