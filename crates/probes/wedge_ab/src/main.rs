//! Claim: launches of two different kernels, A (`vadd`) and B (`vsub`), all run.
//!
//! A failure at the launch stage means a wedge. Which launches fail tells its trigger: reusing a program,
//! one of the programs, or the count of launches in the context.

mod extras;
mod trigger;

use argh::FromArgs;
use probe_core::{Outcome, Run, Shape, Stream, WedgeInputs, say};
use std::process::ExitCode;
use trigger::{Launches, Step};

probe_core::probe!();

const N: usize = 1 << 15;

#[derive(FromArgs)]
#[argh(description = "")]
struct Options {
    /// the launches, as A (vadd) and B (vsub); the default is ABAB
    #[argh(option, default = "String::from(\"ABAB\")", from_str_fn(sequence))]
    sequence: String,
}

fn sequence(text: &str) -> Result<String, String> {
    let is_valid = !text.is_empty() && text.bytes().all(|letter| b"ABab".contains(&letter));
    is_valid.then(|| text.to_ascii_uppercase()).ok_or("expected the letters A and B, as in AABB".into())
}

fn main() -> ExitCode {
    PROBE
        .catches(&[("", "drop-reused-launch", "launch")])
        .then(|trials, report| extras::decide(trials, report, launch_in_order))
        .port(experiment)
}

fn experiment(run: &Run, Options { sequence }: &Options) -> Outcome {
    let launches = launch_in_order(run, sequence)?;
    extras::conclude(run, &launches);
    Ok(())
}

fn launch_in_order(run: &Run, sequence: &str) -> Outcome<Launches> {
    let mut inputs = WedgeInputs::new(run.flags().seed, run.flags().classic, N);
    let a = run.alloc("a", N)?;
    let b = run.alloc("b", N)?;
    let c = run.alloc("c", N)?;
    let mut launches = Launches::default();

    for (step, program) in sequence.chars().enumerate() {
        let is_sub = program == 'B';
        let (name, kernel) = if is_sub { ("vsub", VSUB) } else { ("vadd", VADD) };
        let (host_a, host_b) = inputs.advance();

        run.upload_generated(&a, host_a)?;
        run.upload_generated(&b, host_b)?;
        run.launch(kernel, Shape::covering(N), Stream::DEFAULT, (a.ptr(), b.ptr(), c.ptr(), N as i32))?;
        run.context_synchronize()?;
        let got = run.download(&c)?;

        c.expect_each(&a, &b, move |a, b| if is_sub { a - b } else { a + b });
        let result = run.compare(&c, &got);
        say!("STEP {step} {name} bad={}/{N}", result.wrong);

        launches.push(program, Step::from_diagnosis(result.diagnose(), run.flags().extras));
        if run.flags().fail_fast && run.has_failed() {
            break;
        }
    }
    Ok(launches)
}
