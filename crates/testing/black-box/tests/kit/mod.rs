//! What every test is written with.

mod bench;
mod checkout;
mod probes;
mod processes;

pub use {bench::*, checkout::*, probes::*, processes::*};
