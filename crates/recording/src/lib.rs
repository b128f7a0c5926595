//! A real program's driver calls as data. Nothing here opens a file, reads a clock or calls a driver.
//!
//! The recorder writes a trace with [`file`](mod@file), and `cuprobe trace` reads, prints and judges it. A recording
//! has the calls with their data, and all about it is in [`replay`].

mod call;
pub mod file;
pub mod front;
pub mod judge;
mod legend;
pub mod replay;
pub mod text;

pub use call::{Call, Datum, Return, Symbol, TABLE, Thread, Value};
pub use legend::Legend;
