//! Errors that a healthy system gives because of its own limits, where no attribute could have warned of them.

use super::run::Run;
use super::stop::{Outcome, Stop};
use crate::contract::set_up;
use crate::driver::vendor::{PointerAttributes, driver_counterpart};
use crate::driver::{Code, Error, PointerAttribute};
use crate::harness::as_diagnosis;

/// The driver rounds up, keeps reserves, and does not promise all the memory that it reports as free.
const MARGIN_BYTES: usize = 32 << 20;

impl Run {
    /// The reason for a skip, if the driver's other answers bear out that `error` is only such a limit. Call
    /// this in the thread that got the error. It may make calls of its own.
    pub fn limit_behind(&self, error: Error) -> Option<String> {
        as_diagnosis(|| match (error.code, driver_counterpart(error.call)) {
            (Code::OUT_OF_MEMORY, call) => {
                let wanted = if call == "cuMemAlloc_v2" { self.latest_allocation_bytes() } else { 0 };
                let (free, total) = self.memory_info().ok()?;
                let is_full = free < wanted.saturating_add(MARGIN_BYTES) && free < total;
                is_full.then(|| {
                    format!("the GPU has only {free} bytes free, which is too little for {}", error.call)
                })
            }
            (Code::NOT_SUPPORTED, "cuMemHostRegister_v2") if self.pins_as_managed().ok()? => {
                Some("in confidential mode, the GPU cannot reach the program's own memory".into())
            }
            _ => None,
        })
    }

    /// Whether pinned memory is managed memory underneath, as in confidential mode.
    fn pins_as_managed(&self) -> Outcome<bool> {
        let pinned = self.pinned_alloc::<u32>(1)?;
        let is_managed = match self.runtime() {
            Some(runtime) => runtime.pointer_attributes(pinned.address())?.kind == PointerAttributes::MANAGED,
            None => self.pointer_attribute(pinned.address(), PointerAttribute::IS_MANAGED)? == 1,
        };
        self.pinned_free(pinned)?;
        Ok(is_managed)
    }

    /// Outside a case there is nothing to skip, so a full GPU leaves nothing to test.
    pub(crate) fn explain_lack_of_memory(&self, stop: Stop) -> Stop {
        match stop {
            Stop::Driver { error, line } if error.code == Code::OUT_OF_MEMORY => match self
                .limit_behind(error)
            {
                Some(hint) => Stop::NoDriver { reason: set_up::NO_MEMORY, hint, error: Some(error), line },
                None => stop,
            },
            _ => stop,
        }
    }
}
