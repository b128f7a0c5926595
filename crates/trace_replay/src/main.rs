//! Claim: the driver gives a real program the results that a healthy one gave.
//!
//! It needs a recording, so it is no part of a default run. docs/record.md is the manual.

mod diagnosis;
mod files;
mod look;
mod mismatch;
mod options;
mod plain;
mod proof;
mod replay;
mod shrink;

use files::Recording;
use options::Options;
use probe_core::suite::ColdStart;
use probe_core::{CommandLine, say};
use recording::replay::file::Standing;
use std::process::ExitCode;
use std::time::Instant;

probe_core::probe!();

fn main() -> ExitCode {
    let command = match CommandLine::<Options>::read(PROBE.without_cases(), &[]) {
        Ok(command) => command,
        Err(exit) => return exit,
    };
    let recording = match command.options.open(&command.flags) {
        Ok(recording) => recording,
        Err(message) => return PROBE.refuse(&message),
    };
    if let Some(proven) = &command.options.prove {
        return proof::prove(&command, &recording, proven);
    }
    let start = Instant::now();
    let experiment = |cold: &ColdStart| {
        introduce(&recording);
        plain::replay(cold, &recording, plain::Manner::default())
    };
    command.run_cold(&experiment, &|trials, report| {
        let time = start.elapsed();
        let Some(failure) = diagnosis::diagnose(trials, report, &recording) else { return };
        if command.options.shrink {
            shrink::shrink(trials, command.options, &recording, &failure, time);
        }
    })
}

fn introduce(recording: &Recording) {
    let (about, totals) = (&recording.index.about, recording.index.totals);
    let word = |text: &str| text.replace(char::is_whitespace, "_");
    say!(
        "RECORDING program={} gpu={} calls={} launches={} checks={} checked_bytes={}{}",
        word(&about.program),
        word(&about.gpu.name),
        totals.calls,
        totals.launches,
        totals.checks,
        totals.checked_bytes,
        if about.standing == Standing::Shrunk { " shrunk=yes" } else { "" }
    );
}
