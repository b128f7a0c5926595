//! Probes without a slip, for the parts of probe-core that no shipped probe reaches.

use probe_core::data::mix;
use probe_core::harness::NoOptions;
use probe_core::{
    Code, Outcome, Pair, Probe, Report, Run, Shape, Stage, Stop, Stream, TestCase, Trials, say,
};
use std::process::ExitCode;

pub fn run(probe: Probe, name: &str) -> Option<ExitCode> {
    let case = |name, function: fn(&Run) -> Outcome| TestCase::new(name, "", function);
    Some(match name {
        "real_gpu" => probe.run_cases(&[case("vote", vote)]),
        "sound" => probe.run_cases(&[
            case("value", |run| run.check_value("devices", 1, run.device_count()?)),
            case("range", |run| {
                run.check_value("free", 1..=run.device_total_memory(run.device())?, run.free_memory()?)
            }),
            case("must_fail", |run| run.check_fails(Code::INVALID_VALUE, run.mem_alloc(0))),
            case("tolerate", tolerate),
            case("in_place", |run| in_place(run, true)),
            case("in_place_unseen", |run| in_place(run, false)),
            case("undiagnosed", undiagnosed),
            case("long_chain", long_chain),
        ]),
        "pause" => probe.with_pause(|_| say!("PAUSED")).run_cases(&[
            case("at_once", Run::exercise),
            case("tolerate", |run| {
                run.tolerate(run.event_create());
                run.after_pause(Run::exercise)
            }),
        ]),
        "nan" => probe.run_cases(&[case("nan", |run| run.check_value("elapsed_ms", 0.0..=1e6, f32::NAN))]),
        "peer_skips" => {
            let skip = |_: &Run, _: &[u8]| Err(Stop::Skip("there is nothing to do".into()));
            probe.run_cases(&[case("ask", |run| run.ask_peer(b"?")).with_peer(skip)])
        }
        "two_cases" => probe.run_cases(&[case("one", show_data), case("two", show_data)]),
        "three_cases" => {
            probe.run_cases(&[case("new", show_data), case("two", show_data), case("one", show_data)])
        }
        "trials" => probe.then(trials).port(|run, _: &NoOptions| show_data(run)),
        _ => return None,
    })
}

fn tolerate(run: &Run) -> Outcome {
    run.tolerate(run.event_create());
    run.exercise()
}

/// The buffer is among its own inputs.
fn in_place(run: &Run, is_upload_verified: bool) -> Outcome {
    let buffer = run.alloc("own", Pair::LEN)?;
    if is_upload_verified {
        run.reseed(&buffer)?;
    } else {
        run.upload(&buffer, &run.fresh(Pair::LEN))?;
    }
    for _ in 0..2 {
        let key = run.key();
        let want: Vec<_> = buffer.expected().into_iter().map(|word| mix(word, key)).collect();
        buffer.expect(&want, Stage::Launch, &[&buffer]);
        run.launch_mix(&buffer, &buffer, key, Stream::DEFAULT)?;
    }
    run.check(&buffer)
}

/// One check covers every launch before it.
fn long_chain(run: &Run) -> Outcome {
    let (a, b) = (run.seeded("a", 16)?, run.seeded("b", 16)?);
    for _ in 0..5000 {
        run.mix(&a, &b, Stream::DEFAULT)?;
        run.mix(&b, &a, Stream::DEFAULT)?;
    }
    run.check(&a)
}

/// It prints the count, and forgets all else.
fn undiagnosed(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    run.mix(&pair.input, &pair.output, Stream::DEFAULT)?;
    let got = run.download(&pair.output)?;
    say!("STEP 0 mix bad={}", run.compare(&pair.output, &got).wrong);
    Ok(())
}

fn show_data(run: &Run) -> Outcome {
    let data = format!("key={:#x} pid={}", run.key(), std::process::id());
    say!("DATA {data}");
    run.leave_note(&data);
    run.exercise()
}

fn trials(trials: &Trials, _: &Report) {
    let experiments: [fn(&Run) -> Outcome; 3] = [
        show_data,
        // The tests aim their faults at this call.
        |run| run.check_value("flags", 0, run.context_flags()?),
        show_data,
    ];
    for experiment in experiments {
        match trials.run(experiment) {
            Some(Report { verdict, note, .. }) => say!("TRIAL {verdict} {}", note.unwrap_or_default()),
            None => say!("TRIAL impossible"),
        }
    }
}

fn vote(run: &Run) -> Outcome {
    let (input, output) = (run.seeded("input", 32)?, run.seeded("output", 32)?);
    let one_warp = Shape { block: [32, 1, 1], ..Shape::ONE_THREAD };
    run.launch(crate::COUNT_ODD, one_warp, Stream::DEFAULT, (input.ptr(), output.ptr()))?;
    output.expect(&[input.expected().iter().map(|word| word & 1).sum(); 32], Stage::Launch, &[&input]);
    run.check(&output)
}
