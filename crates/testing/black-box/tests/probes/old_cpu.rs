//! Emulated guests may have nothing beyond the first x86-64 CPUs.

use crate::kit::*;
use std::process::Command;

fn emulated(line: &str, fault: &str) -> Done {
    let native = faulty(line, fault);
    let mut command = Command::new("qemu-x86_64");
    command.args(["-cpu", "Opteron_G1"]).arg(native.get_program()).args(native.get_args());
    command.envs(native.get_envs().filter_map(|(name, value)| Some((name, value?)))).run()
}

#[test]
fn the_programs_run_on_sse2_alone_and_make_the_same_data() {
    if Command::new("qemu-x86_64").arg("--version").output().is_err() {
        return say_skipped("the old CPU test", "qemu-x86_64 is missing");
    }
    for name in all_probes().iter().map(String::as_str).chain(["cuprobe"]) {
        assert!(emulated(&format!("{name} --version"), "none").has(name).status.success());
    }
    for (line, fault) in [
        ("wedge_recover 70 0", "drop-launch once=69"),
        ("victory_atomics", "drop-launch once=2"),
        ("streams_events_probe", "drop-launch once=5"),
        ("device_memory --case sweep --size 80M", "corrupt-readback once=3"),
    ] {
        let line = format!("{line} --seed 7 --fail-fast");
        let native = faulty(&line, fault).run();
        assert_eq!(emulated(&line, fault).lines("DIAG|VERDICT"), native.has("DIAG").lines("DIAG|VERDICT"));
    }
}
