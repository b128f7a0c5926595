//! The calls that have no method in `cuda-driver`, and all per-thread twins. Only a fault that names them strikes them.

use crate::any_call::intercept;
use crate::real::WRAPPED;
use cuda_driver::abi::{Code, c_void};

/// Enough words and floats for any call's arguments. Those that a call lacks are passed on as they happen to be.
macro_rules! with_any_arguments {
    (@all $names:tt $($word:ident)*) => {
        fn pass_on(symbol: &str, $($word: u64,)* x: f32, y: f32) -> Code {
            type AnyCall = Option<extern "C" fn($($word: u64,)* f32, f32) -> Code>;
            if let Some(code) = intercept(symbol) {
                return code;
            }
            // SAFETY: under both ABIs, that type puts every call's arguments where the call looks for them.
            let entry = unsafe { std::mem::transmute::<*mut c_void, AnyCall>(WRAPPED.symbol(symbol)) };
            entry.map_or(Code::NOT_FOUND, |entry| entry($($word,)* x, y))
        }
        with_any_arguments!(@each $names [$($word)*]);
    };
    (@each [$($name:ident)*] $words:tt) => { $(with_any_arguments!(@one $name $words);)* };
    (@one $name:ident [$($word:ident)*]) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($($word: u64,)* x: f32, y: f32) -> Code {
            pass_on(stringify!($name), $($word,)* x, y)
        }
    };
}

macro_rules! export {
    ($($name:ident)*) => {
        pub const SYMBOLS: &[&str] = &[$(stringify!($name)),*];

        /// This library's own function for one of them.
        pub fn wrapper_of(symbol: &str) -> *mut c_void {
            match symbol {
                $(stringify!($name) => $name as *mut c_void,)*
                _ => std::ptr::null_mut(),
            }
        }

        with_any_arguments!(@all [$($name)*] a b c d e f g h i j k l m n o p);
    };
}

cuda_driver::other_symbols!(export);
