//! A link that changes a byte, in either direction.

use crate::kit::*;

/// What `--via` must be for the first `old` on its way up or down to become `new`.
fn damaging(bench: &Bench, is_upward: bool, old: &str, new: &str) -> String {
    bench.command_of("cc").arg(fixtures().join("swap.c")).args(["-o", "swap"]).run().exits(0);
    let swap = format!("./swap '{old}' '{new}'");
    bench.script("link", &if is_upward { format!("{swap} | \"$@\"") } else { format!("\"$@\" | {swap}") });
    "--via=./link".into()
}

#[test]
fn damage_on_the_way_back_is_no_pass_and_no_fault_of_the_driver() {
    let bench = Bench::new();
    bench.probe_with_cases("stream_order", &["a FAIL hang call=x", "b FAIL hang call=y", "c OK"]);
    bench.write("known", "stream_order/a fail hang call=x\nstream_order/b flaky hang call=x\n");
    let run = |via: &str| bench.run(&["run", "stream_order", "--expect=known", via]);
    run("--via=env").exits(1);
    for (old, new) in [("call=y", "call=x"), ("CASE b", "BASE b"), ("c OK", "c OJ")] {
        let ran = run(&damaging(&bench, false, old, new));
        ran.says("garbled").omits("guest-lost");
        // The last is damaged after the new failure has arrived whole.
        ran.exits(if old == "c OK" { 1 } else { 125 });
    }
}

#[test]
fn a_probe_that_is_damaged_on_its_way_there_is_not_run() {
    let bench = Bench::with_probe("wedge_ab", &format!("touch ran\n{PASS}\n# {}", "stuffing-1 ".repeat(100)));
    let via = damaging(&bench, true, "stuffing-1", "stuffing-2");
    bench.run(&["run", "wedge_ab", &via]).exits(125).says("damaged");
    assert!(!bench.path("ran").exists());
}
