//! What only libraries have. They came with CUDA 12, and belong to no one context.

use crate::{
    INVERTED, MODULE_LOAD_PROGRAM, MODULE_TWIN_PROGRAM, SHAPE, SIGN, check_sign, loaded, use_globals,
};
use probe_core::data::mix;
use probe_core::{Outcome, Pair, Route, Run, Stream};

pub fn function(run: &Run) -> Outcome {
    let output = run.seeded("output", Pair::LEN)?;
    let library = loaded(run, Route::Runtime, &MODULE_TWIN_PROGRAM)?;
    let key = run.key();
    run.launch_function(library.function(SIGN)?, SHAPE, Stream::DEFAULT, (output.ptr(), key))?;
    run.check_output(&output, &[], &|index| mix(index as u32, key) ^ INVERTED)?;
    library.unload()?;
    Ok(run.free(output)?)
}

pub fn globals(run: &Run) -> Outcome {
    let library = loaded(run, Route::Runtime, &MODULE_LOAD_PROGRAM)?;
    use_globals(&library)?;
    library.unload()
}

/// The second context is made after the library has been loaded and used.
pub fn two_contexts(run: &Run) -> Outcome {
    let library = loaded(run, Route::Runtime, &MODULE_TWIN_PROGRAM)?;
    let ours = run.seeded("first_output", Pair::LEN)?;
    check_sign(&library, &ours, INVERTED)?;
    run.in_second_context(|second, _| {
        check_sign(&library, &second.seeded("second_output", Pair::LEN)?, INVERTED)
    })?;
    check_sign(&library, &ours, INVERTED)?;
    library.unload()?;
    Ok(run.free(ours)?)
}
