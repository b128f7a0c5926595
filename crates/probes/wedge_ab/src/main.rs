//! Claim: launches of two different kernels, A (`vadd`) and B (`vsub`), all run.
//!
//! A failure at the launch stage means a wedge. Which launches fail tells its trigger: those that reuse
//! a program, or all from the second in the context.

use argh::FromArgs;
use probe_core::{Outcome, Pattern, Run, Shape, Stage, Stream, WedgeInputs, say};
use std::process::ExitCode;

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
    PROBE.port(experiment)
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Ran,
    Wedged,
    /// Wrong, but not because the kernel wrote nothing.
    Other,
}

fn experiment(run: &Run, Options { sequence }: &Options) -> Outcome {
    let (a, b, c) = (run.alloc("a", N)?, run.alloc("b", N)?, run.alloc("c", N)?);
    let mut inputs = WedgeInputs::new(run.flags().seed, run.flags().classic, N);
    let mut steps = Vec::new();

    for (step, program) in sequence.chars().enumerate() {
        let (host_a, host_b) = inputs.next_round();
        run.upload(&a, host_a)?;
        run.upload(&b, host_b)?;
        let (name, kernel) = if program == 'A' { ("vadd", VADD) } else { ("vsub", VSUB) };
        c.expect_each(&a, &b, move |a, b| if program == 'A' { a + b } else { a - b });
        run.launch(kernel, Shape::covering(N), Stream::DEFAULT, (a.ptr(), b.ptr(), c.ptr(), N as i32))?;
        run.context_synchronize()?;
        let got = run.download(&c)?;
        say!("STEP {step} {name} bad={}/{N}", c.count_wrong(&got));

        steps.push(match run.examine(&c, &got) {
            None => Step::Ran,
            Some((Stage::Launch, Pattern::Stale | Pattern::Untouched | Pattern::Zeros)) => Step::Wedged,
            // Without readbacks, this is as near as the evidence gets.
            Some((_, Pattern::Stale)) if !run.flags().extras => Step::Wedged,
            Some(_) => Step::Other,
        });
        if run.flags().fail_fast && steps[step] != Step::Ran {
            break;
        }
    }
    say!("CONCLUSION {}", conclusion(sequence.as_bytes(), &steps));
    Ok(())
}

fn conclusion(sequence: &[u8], steps: &[Step]) -> &'static str {
    let wedged_exactly = |predicted: &dyn Fn(usize) -> bool| {
        steps
            .iter()
            .enumerate()
            .all(|(index, &step)| step == if predicted(index) { Step::Wedged } else { Step::Ran })
    };
    let on_reuse = wedged_exactly(&|index| sequence[..index].contains(&sequence[index]));
    match (on_reuse, wedged_exactly(&|index| index > 0)) {
        _ if wedged_exactly(&|_| false) => "no-wedge: every launch ran",
        (true, false) => "same-program-reuse: each program's first launch ran, and no repeat did",
        (false, true) => "second-launch: the first launch in the context ran, and no later one did",
        (true, true) => "other: these launches fit both triggers; --sequence ABAB tells them apart",
        (false, false) => "other: the failures fit neither trigger; see the DIAG lines",
    }
}
