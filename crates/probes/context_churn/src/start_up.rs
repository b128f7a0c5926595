//! The orders in which programs start. Every other case begins with a context, so these run in a process of their own.

use crate::state::{SCHEDULING, YIELD};
use crate::{MIX, MIX_ALONE_PROGRAM};
use probe_core::driver::Context;
use probe_core::fixtures::mix_parameters;
use probe_core::harness::ImageKind;
use probe_core::{Code, Outcome, Pair, Route, Run, Shape, Stop, Stream};

/// The request names the kind of image that the driver has accepted.
pub fn in_new_process(run: &Run) -> Outcome {
    run.ask_peer(if run.image().starts_with(b"\x7fELF") { b"cubin" } else { b"ptx" })
}

fn take_primary_context(run: &Run) -> Outcome {
    Ok(run.context_set_current(&run.primary_context_retain(run.device())?)?)
}

/// As after `cudaSetDeviceFlags`.
pub fn flags_first(run: &Run, _: &[u8]) -> Outcome {
    run.primary_context_set_flags(run.device(), YIELD)?;
    run.check_value("primary_flags", YIELD, run.primary_context_state(run.device())?.0 & SCHEDULING)?;
    take_primary_context(run)?;
    run.check_value("context_flags", YIELD, run.context_flags()? & SCHEDULING)
}

/// As the CUDA runtime starts: it asks whether there is a context, loads its libraries, and only then takes one.
pub fn library_first(run: &Run, request: &[u8]) -> Outcome {
    let kind = if request == b"ptx" { ImageKind::Ptx } else { ImageKind::Cubin };
    run.check_value("current_context", Context::NONE, run.context_current()?)?;
    run.check_fails(Code::INVALID_CONTEXT, run.context_device())?;
    let library = run.load_by(Route::Runtime, run.image_of(&MIX_ALONE_PROGRAM, Some(kind))?)?;
    take_primary_context(run)?;

    let mix = run.module_function(&library, MIX)?;
    let pair = Pair::new(run)?;
    let key = run.key();
    pair.output.expect_mix(&pair.input, key);
    let parameters = mix_parameters(&pair.input, &pair.output, key);
    run.launch_function(mix, Shape::covering(Pair::LEN), Stream::DEFAULT, parameters)?;
    run.context_synchronize()?;
    run.check(&pair.output)
}

/// A release that does nothing looks like one whose context a layer has retained for itself. Here, nothing has.
pub fn release_first(run: &Run, _: &[u8]) -> Outcome {
    let (_, is_active) = run.primary_context_state(run.device())?;
    if is_active == 1 {
        return Err(Stop::Skip("something else in this process keeps the primary context alive".into()));
    }
    run.check_fails(Code::INVALID_CONTEXT, run.primary_context_release(run.device()))
}
