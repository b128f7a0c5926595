//! What a front and the recorder agree on.
//!
//! A front is a small library that cuprobe writes for each run. It has the name and the calls of the library that
//! it stands in front of, and leads each call into the recorder. So it has exactly the symbols that the other has,
//! whether or not the description knows them.

use std::sync::atomic::AtomicUsize;

/// The recorder's function to which every stub jumps, with the address of its [`Export`] in r11 or x9.
pub const ENTER: &str = "cuprobe_enter";
/// The recorder's function that a front's constructor calls, with its exports and a last one that is all zeros.
pub const ATTACH: &str = "cuprobe_attach";
/// The name, in the recorder's folder, of the link to the trace.
pub const TRACE_LINK: &str = "trace";

/// One call of a front. The words are addresses.
#[repr(C)]
pub struct Export {
    /// Zero at first, and for the recorder to use.
    pub target: AtomicUsize,
    /// Of its name, as a C string.
    pub name: usize,
    /// Of the path of the library that has it, as a C string.
    pub library: usize,
    pub stub: usize,
    /// Of its entry in the front's table of symbols, which is writable.
    pub symbol: usize,
}
