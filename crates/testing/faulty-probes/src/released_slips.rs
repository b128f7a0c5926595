//! The mistakes that only the deprecated names allow.
#![allow(deprecated)]

use probe_core::harness::NoOptions;
use probe_core::{Buffer, Outcome, Pair, Probe, Run, Stream, say};
use std::process::ExitCode;

pub fn run(probe: Probe, name: &str) -> Option<ExitCode> {
    let suite = |experiment: fn(&Run) -> Outcome| {
        let experiment = move |run: &Run, _: &NoOptions| experiment(run);
        probe.suite(&["before", "slip"], experiment) // slip: never_called mistyped
    };
    Some(match name {
        "count_without_verify" => probe.cases(&[("slip", count_without_verify)]),
        "count_before_expect" => probe.cases(&[("slip", count_before_expect)]),
        "never_called" => suite(|run| run.case("before", || run.exercise())),
        "mistyped" => suite(|run| {
            run.case("before", || run.exercise())?;
            run.case("silp", || run.exercise())
        }),
        _ => return None,
    })
}

fn count_without_verify(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    run.mix(&pair.input, &pair.output, Stream::DEFAULT)?; // slip: count_without_verify
    say!("STEP 0 mix bad={}", pair.output.count_wrong(&run.download(&pair.output)?));
    Ok(())
}

fn count_before_expect(run: &Run) -> Outcome {
    let buffer: Buffer = run.alloc("early", 16)?;
    let got = run.download(&buffer)?;
    say!("STEP 0 mix bad={}", buffer.count_wrong(&got)); // slip: count_before_expect
    run.exercise()
}
