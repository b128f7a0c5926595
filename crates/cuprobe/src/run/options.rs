//! The command line of `cuprobe run`.

use crate::cli::seconds::{length_of_time, positive_seconds};
use crate::machine::guest::with_guest_flags;
use argh::FromArgs;
use std::{num::NonZeroU32, path::PathBuf, str::FromStr, time::Duration};

with_guest_flags! {
    /// Run the probes beside cuprobe, or the ones named. For a probe with its own flags, or any other
    /// program, end with `-- COMMAND ARGS`.
    #[derive(FromArgs)]
    #[argh(subcommand, name = "run", help_triggers("-h", "--help"))]
    #[argh(
        error_code(1, "something failed; with --expect, something is not as expected"),
        error_code(2, "bad usage")
    )]
    #[argh(error_code(125, "something could not be tested, or nothing was"))]
    pub struct Options {
        /// a probe's name, probe/case, a pattern such as 'stream_order/*sync', or the path of a program
        #[argh(positional, arg_name = "probe")]
        pub probes: Vec<String>,
        /// soak: take the probes in turn for this long, as in 90s, 30m or 8h
        #[argh(option, long = "for", arg_name = "time", from_str_fn(length_of_time))]
        pub soak: Option<Duration>,
        /// a shell command to run on this side at the first unexpected failure, while the worker is still
        /// alive; it gets $PROBE_WORKER, $PROBE_VERDICT, $PROBE_NAME and $PROBE_CASE
        #[argh(option, arg_name = "command")]
        pub on_failure: Option<String>,
        /// stop each probe at its first failure, and a soak at the first that is unexpected
        #[argh(switch)]
        pub fail_fast: bool,
        /// judge the run against this file of known results
        #[argh(option)]
        pub expect: Option<PathBuf>,
        /// bring this file of known results up to date, or make it
        #[argh(option)]
        pub write_expect: Option<PathBuf>,
        /// run each probe this many times (default 1)
        #[argh(option, default = "NonZeroU32::MIN")]
        pub repeat: NonZeroU32,
        /// the GPU's number, or `all` (default 0)
        #[argh(option)]
        pub device: Option<Devices>,
        /// the probes' seed, in hex or decimal (default: fresh for each run)
        #[argh(option, from_str_fn(seed))]
        pub seed: Option<u32>,
        /// seconds that a probe may go without progress, and that any other program may take
        /// (default 60)
        #[argh(option, from_str_fn(positive_seconds))]
        pub timeout: Option<Duration>,
        /// the library to test, as a path where the probes run
        #[argh(option)]
        pub libcuda: Option<String>,
        /// test this CUDA runtime in place of libcuda, with call_sequence alone
        #[argh(option, arg_name = "path")]
        pub libcudart: Option<String>,
        /// where vendor_libraries looks first: a folder or a Python environment; may be repeated
        #[argh(option, arg_name = "dir")]
        pub libraries: Vec<String>,
        /// the kernel image: cubin or ptx
        #[argh(option, from_str_fn(image))]
        pub image: Option<String>,
        /// how calls and kernels are found: runtime as the CUDA runtime does, or direct (default: both)
        #[argh(option, from_str_fn(route))]
        pub route: Option<String>,
        /// save the run to this file as it goes, for `cuprobe compare`; - is standard output
        #[argh(option)]
        pub json: Option<PathBuf>,
        /// save the run to this file as JUnit XML
        #[argh(option)]
        pub junit: Option<PathBuf>,
        /// a name for this run in the saved files
        #[argh(option)]
        pub label: Option<String>,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Devices {
    One(u32),
    All,
}

impl FromStr for Devices {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text, text.parse::<u16>()) {
            ("all", _) => Ok(Self::All),
            (_, Ok(number)) => Ok(Self::One(number.into())),
            _ => Err("expected a device's number, or `all`"),
        }
    }
}

fn seed(text: &str) -> Result<u32, String> {
    let seed = probe_core::contract::seed(text).and_then(|seed| seed.try_into().ok());
    seed.ok_or("expected a 32-bit number, in decimal or as 0x...".into())
}

fn image(text: &str) -> Result<String, String> {
    match text {
        "cubin" | "ptx" => Ok(text.into()),
        _ => Err("expected cubin or ptx".into()),
    }
}

fn route(text: &str) -> Result<String, String> {
    probe_core::Route::named(text).map(|_| text.into()).ok_or("expected direct or runtime".into())
}
