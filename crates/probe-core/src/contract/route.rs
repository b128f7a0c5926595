//! What a probe that took the runtime route leaves for the direct one to test.

use super::lines::field;
use std::fmt;

/// The field `also_direct=` of a ROUTE line. It prints as that field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AlsoDirect {
    /// The routes may lead to different code, so the whole probe is worth running again.
    Everything,
    /// Both lead to the same functions of NVIDIA's own library. Only these cases make other calls by the
    /// direct route. There may be none.
    Cases(Vec<String>),
}

impl AlsoDirect {
    /// `None` if the line has no such field.
    pub fn from_line(line: &str) -> Option<AlsoDirect> {
        Some(match field(line, "also_direct")? {
            "all" => AlsoDirect::Everything,
            "none" => AlsoDirect::Cases(Vec::new()),
            names => AlsoDirect::Cases(names.split(',').map(String::from).collect()),
        })
    }
}

impl fmt::Display for AlsoDirect {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            AlsoDirect::Everything => out.write_str("also_direct=all"),
            AlsoDirect::Cases(names) if names.is_empty() => out.write_str("also_direct=none"),
            AlsoDirect::Cases(names) => write!(out, "also_direct={}", names.join(",")),
        }
    }
}
