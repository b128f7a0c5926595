//! Keeps the standard library's DWARF reader and the unwinder, 200 KB together, out of a release build.
//!
//! A stripped program that aborts on panic has no use for them, but stable Rust has no switch. They are
//! reached only through these symbols, so link-time optimisation drops them if those do nothing.

#[doc(hidden)]
#[macro_export]
macro_rules! omit_backtraces {
    () => {
        #[cfg(panic = "abort")]
        #[allow(unsafe_code)]
        mod no_backtrace {
            $crate::omit_backtraces!(_Unwind_Backtrace => 5); // The end of the stack.
            $crate::omit_backtraces!(
                _Unwind_GetIPInfo _Unwind_GetDataRelBase _Unwind_GetTextRelBase _Unwind_GetRegionStart
                _Unwind_GetLanguageSpecificData _Unwind_SetGR _Unwind_SetIP _Unwind_Resume
            );
        }
    };
    ($name:ident => $result:expr) => {
        // SAFETY: nothing unwinds when panics abort, and a function may ignore its arguments in this ABI.
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> std::ffi::c_int {
            $result
        }
        // Exported, it would also replace the unwinder of a libcuda that uses C++ exceptions.
        std::arch::global_asm!(concat!(".hidden ", stringify!($name)));
    };
    ($($name:ident)+) => { $($crate::omit_backtraces!($name => std::process::abort());)+ };
}
