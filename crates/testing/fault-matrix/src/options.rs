//! The command line.

use argh::FromArgs;
use std::path::PathBuf;

/// Runs every probe in dist/ against every fault.
#[derive(FromArgs)]
pub struct Options {
    /// the library to inject faults into: dist/sim/libcuda.so.1, or a real one
    #[argh(positional)]
    pub libcuda: PathBuf,
    /// the folder that `make dist` filled (default dist)
    #[argh(option, default = "\"dist\".into()")]
    pub dist: PathBuf,
    /// only this probe; may be repeated
    #[argh(option)]
    pub probe: Vec<String>,
    /// instead, measure the search and the shrinking of call_sequence
    #[argh(switch)]
    pub search: bool,
    /// with --search, only the faults that have this text; may be repeated
    #[argh(option)]
    pub fault: Vec<String>,
    /// runs at a time (default 4)
    #[argh(option, default = "4")]
    pub jobs: usize,
    /// the probes' timeout, in seconds, where a hang is injected (default 2)
    #[argh(option, default = "2")]
    pub hang_timeout: u32,
}
