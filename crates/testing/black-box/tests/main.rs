//! The built binaries, run as a user runs them. One test program, so that it is linked once and keeps every core busy.
#![allow(clippy::unwrap_used)]

mod cuprobe;
mod kit;
mod probes;
