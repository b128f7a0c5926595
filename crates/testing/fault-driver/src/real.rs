//! The wrapped library: one function for each of its calls.

use crate::any_call::hide;
use crate::fault::{self, FAULT};
use cuda_driver::abi::*;
use cuda_driver::{Driver, Unwatched};
use std::sync::LazyLock;

pub static WRAPPED: LazyLock<Driver> = LazyLock::new(|| {
    let path = std::env::var_os("CUPROBE_FAULT_LIBCUDA").map(std::path::PathBuf::from);
    match Driver::open(path.as_deref(), &Unwatched).map(|driver| driver.without_preloads()) {
        Ok(driver) if driver.symbol("cuprobe_fault_driver").is_null() => {
            // Hide the symbols that the wrapped library lacks, so that this one lacks them too.
            hide(&Vec::from_iter(
                crate::all_symbols().filter(|name| !driver.has(name) && !FAULT.hides(name)),
            ));
            driver
        }
        Ok(_) => fault::refuse("it would wrap itself; set CUPROBE_FAULT_LIBCUDA to the library to wrap"),
        Err(text) => fault::refuse(&text),
    }
});

pub const NON_BLOCKING: u32 = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;

pub fn code_of(result: cuda_driver::Result<()>) -> Code {
    match result {
        Ok(()) => Code::SUCCESS,
        Err(error) => error.code,
    }
}

macro_rules! forward {
    ($($index:literal $version:literal $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub fn $name($($argument: $type),*) -> Code {
            // SAFETY: the arguments are the caller's own, or ranges within the caller's.
            code_of(unsafe { WRAPPED.$name($($argument),*) })
        }
    )*};
}

cuda_driver::calls_made!(forward);
