//! What a kernel asks of the driver: `printf`, `malloc` and `assert`.

use crate::{GREET, KEEP_ON_HEAP, MIX_OR_ASSERT, Options, SHAPE, TAKE_FROM_HEAP};
use probe_core::data::mix;
use probe_core::harness::output_during;
use probe_core::{Code, Outcome, Pair, Run, Shape, Stop, Stream};

/// The driver prints at the next sync. A remote layer must bring the text back from its server.
pub fn printf(run: &Run) -> Outcome {
    let input = run.seeded("input", 1)?;
    let output = run.seeded("output", 1)?;
    let key = run.key();
    let launch_and_wait = || {
        run.launch(GREET, Shape::ONE_THREAD, Stream::DEFAULT, (input.ptr(), output.ptr(), key))?;
        Outcome::Ok(run.context_synchronize()?)
    };
    let (launched, printed) = output_during(launch_and_wait)
        .map_err(|error| Stop::Skip(format!("this process cannot read its own output: {error}")))?;
    launched?;
    let word = mix(input.expected()[0], key);
    run.check_output(&output, &[&input], &|_| word)?;

    // A layer may print lines of its own.
    let printed = String::from_utf8_lossy(&printed);
    let own_lines: Vec<_> = printed.lines().filter(|line| line.starts_with("kernel_features")).collect();
    run.check_value("printed", format!("kernel_features {word:08x} {key}"), own_lines.join("|"))?;
    run.free(input)?;
    Ok(run.free(output)?)
}

pub fn malloc(run: &Run) -> Outcome {
    const THREADS: usize = 1024;
    let shape = Shape::covering(THREADS);
    let input = run.seeded("input", THREADS)?;
    let output = run.seeded("output", THREADS)?;
    let blocks = run.seeded("blocks", 2 * THREADS)?;
    let (words, key) = (input.expected(), run.key());
    // If the first launch is lost, the second must find nulls, and no addresses to follow.
    run.zero(&blocks)?;
    run.check(&blocks)?;
    run.launch(KEEP_ON_HEAP, shape, Stream::DEFAULT, (input.ptr(), blocks.ptr(), key))?;
    run.launch(TAKE_FROM_HEAP, shape, Stream::DEFAULT, (blocks.ptr(), output.ptr()))?;
    run.check_output(&output, &[&input], &|index| mix(words[index], key))?;
    for buffer in [input, output, blocks] {
        run.free(buffer)?;
    }
    Ok(())
}

pub fn assert_holds(run: &Run) -> Outcome {
    const NO_THREAD: i32 = -1;
    let pair = Pair::new(run)?;
    let key = run.key();
    pair.output.expect_mix(&pair.input, key);
    run.launch(MIX_OR_ASSERT, SHAPE, Stream::DEFAULT, (pair.input.ptr(), pair.output.ptr(), key, NO_THREAD))?;
    run.context_synchronize()?;
    run.check(&pair.output)?;
    pair.free(run)
}

pub fn failed_assert(run: &Run) -> Outcome {
    if !run.options::<Options>().fault_gpu {
        return Err(Stop::Skip("it faults the GPU on purpose, so it runs only with --fault-gpu".into()));
    }
    let pair = Pair::new(run)?;
    run.launch(
        MIX_OR_ASSERT,
        Shape::ONE_THREAD,
        Stream::DEFAULT,
        (pair.input.ptr(), pair.output.ptr(), run.key(), 0),
    )?;
    run.check_fails(Code::ASSERT, run.context_synchronize())?;
    run.check_fails(Code::ASSERT, run.mem_alloc(4096))
}
