//! The further cases of `--libcudart`: answers that a layer's runtime is tempted to make up.

mod errors;
mod functions;
mod pointers;
mod properties;

use probe_core::contract::Head;
use probe_core::driver::Error;
use probe_core::driver::vendor::Runtime;
use probe_core::{Attribute, Outcome, Run, TestCase, say};

pub fn cases() -> Vec<TestCase<'static>> {
    let case = |name, claim, function: fn(&Run, &'static Runtime) -> Outcome| {
        TestCase::new(name, claim, move |run| {
            function(run, run.runtime().expect("only --libcudart has this case"))
        })
    };
    vec![
        case("claimed_calls", "The runtime has each call of its version that we know", claimed_calls),
        case("device_properties", "The device's properties agree with its attributes", properties::agree),
        case(
            "function_attributes",
            "A kernel's attributes are those of its code, on this GPU",
            functions::attributes,
        ),
        case(
            "function_shared_memory",
            "A kernel's limit on shared memory can be raised, read back and used",
            functions::shared_memory,
        )
        .needs(Attribute::MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
        case("pointer_attributes", "Device, pinned and pageable memory are told apart", pointers::attributes)
            .needs(Attribute::UNIFIED_ADDRESSING),
        case("last_error", "A thread's last error stays until that thread takes it", errors::last_error),
        case(
            "launch_error",
            "A launch with too large a block is refused, in the last error",
            errors::launch_error,
        ),
    ]
}

/// The scripts that need one of the rarer calls skip without it, so this case is what fails.
fn claimed_calls(run: &Run, runtime: &Runtime) -> Outcome {
    let missing = runtime.missing_calls()?;
    if let Some(first) = missing.first() {
        say!("{} the runtime lacks {}", Head::Hint, missing.join(" "));
        return Err(Error::missing(first).into());
    }
    run.pass_by_own_model();
    Ok(())
}
