//! A probe's cases: declaring them, setting up for them, and running them in workers and trials.

mod attempts;
mod cases;
mod cold_start;
mod experiment_choice;
mod opening;
mod peers;
mod probe;
mod refusals;
mod runtime_set_up;
mod set_up;
mod test_case;
mod trials;

pub use attempts::{Attempts, Rate, name_of_finding, parse_seconds, save_finding};
pub use cold_start::{ColdExperiment, ColdStart};
pub use experiment_choice::CommandLine;
pub use opening::DeviceFacts;
pub use probe::Probe;
pub use set_up::compute_mode_explains;
pub use test_case::{Need, TestCase};
pub use trials::Trials;
