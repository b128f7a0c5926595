//! The wrapped library: one function for each of its calls.

use crate::any_call::hide;
use crate::fault::{self, FAULT};
use probe_core::driver::abi::*;
use probe_core::driver::{Driver, Unwatched};
use std::sync::LazyLock;

pub static WRAPPED: LazyLock<Driver> = LazyLock::new(|| {
    let path = std::env::var_os("CUPROBE_FAULT_LIBCUDA").map(std::path::PathBuf::from);
    match Driver::open(path.as_deref(), &Unwatched) {
        Ok(driver) if driver.symbol("cuprobe_fault_driver").is_null() => {
            // From the first call on, this library has no more than the wrapped one.
            NAMES.iter().filter(|name| !driver.has(name) && !FAULT.hides(name)).for_each(|name| hide(name));
            driver
        }
        Ok(_) => fault::refuse("it would wrap itself; set CUPROBE_FAULT_LIBCUDA to the library to wrap"),
        Err(text) => fault::refuse(&text),
    }
});

macro_rules! forward {
    ($($(#[$mark:ident])? $version:literal $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub fn $name($($argument: $type),*) -> Code {
            // SAFETY: the arguments are the caller's own, or ranges within the caller's.
            unsafe { WRAPPED.$name($($argument),*) }.map_or_else(|error| error.code, |()| Code::SUCCESS)
        }
    )*};
}

probe_core::call_table!(forward);
