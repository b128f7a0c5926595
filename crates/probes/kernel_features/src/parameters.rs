//! Parameters as real kernels take them. A layer that translates addresses must find each one.

use crate::{ECHO_40, SHAPE, THROUGH_STRUCT, THROUGH_TABLE};
use probe_core::data::mix;
use probe_core::{Outcome, Pair, Run, Shape, Stream};

/// The second input starts this many words into its allocation.
const OFFSET: usize = 1001;

/// `launch` gets the addresses of two inputs and an output, and a key.
fn check_sum_through(run: &Run, launch: impl FnOnce([u64; 3], u32) -> Outcome) -> Outcome {
    let pair = Pair::new(run)?;
    let second = run.seeded("second_input", OFFSET + Pair::LEN)?;
    let (first_words, second_words, key) = (pair.input.expected(), second.expected(), run.key());
    launch([pair.input.address(), second.address() + 4 * OFFSET as u64, pair.output.address()], key)?;
    let sum = |index: usize| mix(first_words[index], key).wrapping_add(second_words[OFFSET + index]);
    run.check_output(&pair.output, &[&pair.input, &second], &sum)?;
    run.free(second)?;
    pair.free(run)
}

pub fn in_struct(run: &Run) -> Outcome {
    check_sum_through(run, |addresses, key| {
        run.launch(THROUGH_STRUCT, SHAPE, Stream::DEFAULT, (addresses, key))
    })
}

pub fn in_memory(run: &Run) -> Outcome {
    let table = run.seeded("table", 6)?;
    check_sum_through(run, |addresses, key| {
        let halves: Vec<_> =
            addresses.iter().flat_map(|&address| [address as u32, (address >> 32) as u32]).collect();
        run.upload(&table, &halves)?;
        // A kernel must never follow what a lost upload has left there.
        run.check(&table)?;
        run.launch(THROUGH_TABLE, SHAPE, Stream::DEFAULT, (table.ptr(), key))
    })?;
    Ok(run.free(table)?)
}

pub fn forty(run: &Run) -> Outcome {
    let echo = run.seeded("echo", 39)?;
    let words = run.fresh(39);
    let key = run.key();
    let wide = |index: usize| u64::from(key) << 32 | u64::from(words[index]);
    let narrow = |index: usize| words[index] as u16;
    #[rustfmt::skip]
    let parameters = (
        words[0], wide(1), narrow(2), words[3], wide(4), narrow(5), words[6], wide(7), narrow(8),
        words[9], wide(10), narrow(11), words[12], wide(13), narrow(14), words[15], wide(16), narrow(17),
        words[18], wide(19), narrow(20), words[21], wide(22), narrow(23), words[24], wide(25), narrow(26),
        words[27], wide(28), narrow(29), words[30], wide(31), narrow(32), words[33], wide(34), narrow(35),
        words[36], wide(37), narrow(38), echo.ptr(),
    );
    run.launch(ECHO_40, Shape::ONE_THREAD, Stream::DEFAULT, parameters)?;
    // The kernel adds the two halves of each.
    run.check_output(&echo, &[], &|index| match index % 3 {
        0 => words[index],
        1 => words[index].wrapping_add(key),
        _ => narrow(index).into(),
    })?;
    Ok(run.free(echo)?)
}
