//! Keeps the standard library's DWARF reader, a third of a probe's size, out of a release build.
//!
//! A stripped program that aborts on panic has no use for it, but stable Rust has no switch. It is
//! reached only through `_Unwind_Backtrace`, so link-time optimisation drops it if that does nothing.

#[doc(hidden)]
#[macro_export]
macro_rules! omit_backtraces {
    () => {
        #[cfg(panic = "abort")]
        #[allow(unsafe_code)]
        mod no_backtrace {
            // SAFETY: this has the original's signature, and reports an empty stack.
            #[unsafe(no_mangle)]
            extern "C" fn _Unwind_Backtrace(_visit: *const (), _state: *mut ()) -> std::ffi::c_int {
                const END_OF_STACK: std::ffi::c_int = 5;
                END_OF_STACK
            }

            // libunwind has these in one object with the above, so they must be replaced along with it.
            $crate::omit_backtraces!(_Unwind_GetIPInfo _Unwind_GetDataRelBase _Unwind_GetTextRelBase);
        }
    };
    ($($name:ident)+) => {$(
        // SAFETY: only unwinding calls this, and nothing unwinds when panics abort.
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> ! {
            std::process::abort()
        }
    )+};
}
