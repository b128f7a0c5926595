#![allow(clippy::unwrap_used)]

mod benchmark;
mod call_order;
mod call_table;
mod cases;
mod diagnosis;
mod holds;
mod jit;
mod library;
mod lines;
mod long_runs;
mod matrix;
mod old_cpu;
mod one_look;
mod own_faults;
mod pause;
mod probe_core_api;
mod release;
mod released_probes;
mod set_up;
mod simulator;
mod supervision;
mod support;
mod trigger;
mod usage;
