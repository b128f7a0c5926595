#![allow(clippy::unwrap_used)]

mod benchmark;
mod call_order;
mod cases;
mod diagnosis;
mod library;
mod lines;
mod long_runs;
mod matrix;
mod old_cpu;
mod pause;
mod release;
mod simulator;
mod supervision;
mod support;
mod usage;
