//! Many small probes in one program, for testing the harness. `FAULTY_PROBE` names the one to be.
//!
//! A line that ends in `// slip: NAME` is the one that the probe of that name must be blamed at.

mod slips;
mod sound;

use std::process::ExitCode;

probe_core::probe!();

fn main() -> ExitCode {
    let name = std::env::var("FAULTY_PROBE").unwrap_or_default();
    let mut probes = [slips::run, sound::run].into_iter();
    probes.find_map(|run| run(PROBE, &name)).unwrap_or_else(|| {
        eprintln!("FAULTY_PROBE: no probe is called '{name}'");
        ExitCode::from(2)
    })
}
