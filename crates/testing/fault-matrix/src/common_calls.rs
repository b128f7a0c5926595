//! The score: of the calls that real programs make, how many can do nothing without a default run noticing.

use crate::Results;
use probe_core::driver::abi::base_name;
use probe_core::driver::description::CALLS;

/// A few calls have no effect that a program can see, such as the destroying of an event.
const MOST_UNNOTICED: usize = 8;

/// Whether a case with its default flags has failed while every use of the call did nothing.
fn is_noticed(call: &str, results: &Results) -> bool {
    let fault = format!("skip call={call}");
    results
        .iter()
        .any(|(cell, outcome)| cell.fault.0 == fault && cell.has_default_flags() && outcome.mark.is_catch())
}

/// Prints the score. Gives a problem if it is too low.
pub fn score(results: &Results) -> Option<String> {
    let mut calls: Vec<_> =
        CALLS.iter().filter(|call| call.is_common).map(|call| base_name(call.symbol)).collect();
    calls.dedup();
    let unnoticed: Vec<_> = calls.iter().copied().filter(|call| !is_noticed(call, results)).collect();
    let noticed = calls.len() - unnoticed.len();
    println!("COMMON noticed={noticed}/{} unnoticed={}", calls.len(), unnoticed.join(","));
    (unnoticed.len() > MOST_UNNOTICED)
        .then(|| format!("more than {MOST_UNNOTICED} common calls can do nothing unnoticed"))
}
