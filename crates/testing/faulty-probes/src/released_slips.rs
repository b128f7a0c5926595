//! The mistakes that only the deprecated names allow, and sound uses of them that look like mistakes.
#![allow(deprecated)]

use probe_core::data::mix;
use probe_core::harness::NoOptions;
use probe_core::{Buffer, Outcome, Pair, Probe, Run, Stage, Stream, say};
use std::process::ExitCode;

pub fn run(probe: Probe, name: &str) -> Option<ExitCode> {
    let suite = |experiment: fn(&Run) -> Outcome| {
        let experiment = move |run: &Run, _: &NoOptions| experiment(run);
        probe.suite(&["before", "slip"], experiment) // slip: never_called mistyped
    };
    Some(match name {
        "count_without_verify" => probe.cases(&[("slip", count_without_verify)]),
        "count_before_expect" => probe.cases(&[("slip", count_before_expect)]),
        "released_idioms" => probe.cases(&[
            ("count", verify_only_if_wrong),
            ("by_hand", compare_by_hand),
            ("inputs", unnamed_input),
        ]),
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

fn verify_only_if_wrong(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    run.mix(&pair.input, &pair.output, Stream::DEFAULT)?;
    let got = run.download(&pair.output)?;
    if pair.output.count_wrong(&got) > 0 {
        run.verify(&pair.output, &got)?;
    }
    Ok(())
}

fn compare_by_hand(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    run.mix(&pair.input, &pair.output, Stream::DEFAULT)?;
    let got = run.download(&pair.output)?;
    run.check_equal("output", &pair.output.expected(), &got, Stage::Launch)
}

fn unnamed_input(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    let words = run.fresh(Pair::LEN);
    run.upload(&pair.input, &words)?;
    run.launch_mix(&pair.input, &pair.output, 7, Stream::DEFAULT)?;
    pair.output.expect(&Vec::from_iter(words.iter().map(|&word| mix(word, 7))), Stage::Launch, &[]);
    run.check(&pair.output)
}
