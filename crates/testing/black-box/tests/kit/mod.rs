//! What every test is written with.

mod bench;
mod checkout;
mod mocks;
mod probes;
mod processes;

pub use {bench::*, checkout::*, mocks::*, probes::*, processes::*};
