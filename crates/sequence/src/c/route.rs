//! Choosing between the C for `--route direct` and that for `--route runtime`.
//!
//! Where the routes differ, `support.c` and the statements give both forms, under `#if RUNTIME_ROUTE`. Those
//! conditions are resolved here, so that whoever gets the file reads only the calls that it makes. Without `--route`,
//! they become `if` statements, and the program chooses as a probe does.

use probe_core::Route;
use probe_core::driver::abi::version_of;
use std::fmt::Write;

const LOOK_UPS: &str = include_str!("runtime_route.c");

/// Keeps the lines of `code` that are for this route. Conditions must be around statements, and not nested.
pub fn lines_for(route: Option<Route>, code: &str) -> String {
    let mut text = String::new();
    // The route that the current lines are for, if they are in a condition.
    let mut branch = None;
    for line in code.lines() {
        let indent = &line[..line.len() - line.trim_start().len()];
        let (next, statement) = match line.trim_start() {
            "#if RUNTIME_ROUTE" => (Some(Route::Runtime), "if (is_runtime_route) {"),
            "#else" => (Some(Route::Direct), "} else {"),
            "#endif" => (None, "}"),
            "#include \"runtime_route.c\"" => {
                if route != Some(Route::Direct) {
                    text += &look_ups_for(route, code);
                }
                continue;
            }
            _ => {
                if branch.is_some() && route.is_none() {
                    _ = writeln!(text, "    {line}");
                } else if branch.is_none() || branch == route {
                    _ = writeln!(text, "{line}");
                }
                continue;
            }
        };
        branch = next;
        if route.is_none() {
            _ = writeln!(text, "{indent:4}{statement}");
        }
    }
    text
}

/// `runtime_route.c`, with a row in its table for each driver call that it or `code` declares.
fn look_ups_for(route: Option<Route>, code: &str) -> String {
    const REFUSAL: &str = "    if (!is_runtime_route) FAIL(\"CUDA_ERROR the runtime's route needs a driver for CUDA 12 or later\");\n";
    let mut table = String::new();
    for call in code.lines().chain(LOOK_UPS.lines()).filter_map(declared_call) {
        let version = version_of(call).expect("the program makes only calls that the probe knows");
        _ = writeln!(table, "    {{\"{call}\", {version}, NULL}},");
    }
    LOOK_UPS
        .replace("CALLS_AND_VERSIONS", &table)
        .replace("REFUSAL", if route.is_some() { REFUSAL } else { "" })
}

/// The name in a line such as `DRIVER(cuInit, unsigned);`.
pub fn declared_call(line: &str) -> Option<&str> {
    let (call, _parameters) = line.strip_prefix("DRIVER(")?.split_once(',')?;
    Some(call)
}
