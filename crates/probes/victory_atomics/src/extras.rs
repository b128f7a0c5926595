//! What the original cannot see. A histogram is the same for reordered input, and fresh memory is often
//! zero without any memset.

use crate::input::{Input, N};
use crate::{HISTOGRAM, counters};
use probe_core::{Buffer, Outcome, Run, Shape, Stream, TestCase};

pub fn run(run: &Run, buffers @ [data, _, _]: [&Buffer; 3]) -> Outcome {
    // Diagnosis has read the input already, if the counters were wrong.
    if !run.has_failed() {
        run.compare(data, &run.download(data)?).diagnose();
        run.stop_if_failing_fast()?;
    }
    run.extra_case(TestCase::new("dirty_counters", "The memsets clear counters that are not zero", |run| {
        dirty_counters(&run.with_fresh_modules(), buffers)
    }))
}

/// The same again in a module of its own, on new data.
fn dirty_counters(run: &Run, [data, hist, max]: [&Buffer; 3]) -> Outcome {
    let input = Input::fresh(run.flags().seed, 1);
    run.load_first_program()?;
    for counters in [hist, max] {
        // Far more than any launch can count to.
        let dirt: Vec<_> = run.fresh(counters.count()).iter().map(|word| word >> 2 | 0x4040_4040).collect();
        run.upload(counters, &dirt)?;
        run.check(counters)?;
    }

    run.upload(data, &input.words)?;
    run.zero(hist)?;
    run.zero(max)?;
    run.launch(
        HISTOGRAM,
        Shape::covering(N),
        Stream::DEFAULT,
        (data.ptr(), hist.ptr(), max.ptr(), N as i32),
    )?;
    run.context_synchronize()?;
    let got_hist = run.download(hist)?;
    let got_max = run.download(max)?;

    counters::expect(&input, [data, hist, max], &got_hist, &got_max);
    counters::diagnose(run, run.compare(hist, &got_hist), run.compare(max, &got_max))?;
    run.stop_if_failing_fast()?;
    // Dropping this early lets the readback reuse its memory. Fresh pages are slow in a virtual machine.
    drop(input);
    run.check(data)
}
