//! The calls that probes make, raw: one unsafe method of [`Driver`] for each form that a row gives an `fn` or a `raw`.
#![allow(non_snake_case, clippy::too_many_arguments)]

pub use crate::{Attribute, CaptureStatus, Code, FunctionAttribute, PointerAttribute, PoolAttribute};
use crate::{Driver, Result, Values, description};
pub use cudarc::driver::sys::{
    self, CUcontext, CUdevice, CUevent, CUfunction, CUgraph, CUgraphExec, CUhostFn, CUmodule, CUstream,
};
pub use std::ffi::{c_char, c_int, c_void};

/// The handle that stands for the calling thread's own default stream. No created stream has one this small.
pub const PER_THREAD_STREAM: u64 = 2;

/// A structure of these holds a call's arguments where its description looks for them.
#[repr(C, align(8))]
pub struct Slot<T>(pub T);

macro_rules! declare {
    ($($index:literal $version:literal $name:ident($($argument:ident: $type:ty),*);)*) => {
        /// Their symbols.
        pub const NAMES: &[&str] = &[$(stringify!($name)),*];
        pub(crate) const VERSIONS: &[u16] = &[$($version),*];
        const MAKES_SOMETHING: &[bool] = &[$(description::$name.makes_something()),*];
        const JOINED_NAMES: &str = concat!($(stringify!($name)),*);

        impl Driver {$(
            /// The raw call.
            ///
            /// # Safety
            /// The arguments must be valid as the driver API reference requires.
            pub unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                #[repr(C)]
                struct Slots($(Slot<$type>),*);
                let slots = Slots($(Slot($argument)),*);
                // SAFETY: the signature and the description come from the header; the caller vouches for the rest.
                unsafe {
                    let values = Values::new(description::$name.arguments, &raw const slots);
                    let entry = self.enter($index, description::$name.work, values)?;
                    let entry = std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> Code>(entry);
                    self.leave($index, entry($($argument),*), values)
                }
            }
        )*}
    };
}

calls_made!(declare);

/// The same as `NAMES[index]`, but smaller: using that list would add 40 bytes a call to every probe, for
/// pointers and relocations. These offsets add 2.
pub(crate) fn name_at(index: usize) -> &'static str {
    static STARTS: [u16; NAMES.len() + 1] = {
        let mut starts = [0; NAMES.len() + 1];
        let mut index = 0;
        while index < NAMES.len() {
            starts[index + 1] = starts[index] + NAMES[index].len() as u16;
            index += 1;
        }
        starts
    };
    &JOINED_NAMES[STARTS[index].into()..STARTS[index + 1].into()]
}

pub(crate) fn index_of(symbol: &str) -> Option<usize> {
    (0..VERSIONS.len()).find(|&index| name_at(index) == symbol)
}

/// The CUDA version that brought one of [`NAMES`], as 1000 * major + 10 * minor.
pub fn version_of(symbol: &str) -> Option<i32> {
    index_of(symbol).map(|index| VERSIONS[index].into())
}

/// Whether this is one of [`NAMES`], and makes an object or an allocation.
pub fn makes_something(symbol: &str) -> bool {
    index_of(symbol).is_some_and(|index| MAKES_SOMETHING[index])
}

/// The name under which `cuGetProcAddress` knows a symbol: `cuMemAlloc` for `cuMemAlloc_v2`.
pub fn base_name(symbol: &str) -> &str {
    symbol.bytes().position(|byte| byte == b'_').map_or(symbol, |end| &symbol[..end])
}
