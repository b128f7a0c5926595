//! A guest that has only a serial console: the manual's way in, and `compare` on what the console showed.

use crate::kit::*;
use std::process::Stdio;

/// The manual's commands that write `paste.txt`.
fn recipe() -> String {
    let blocks = code_blocks(&root().join("docs/guests.md"), "sh");
    blocks.into_iter().find(|block| block.contains(">paste.txt")).unwrap()
}

/// Types a file at an interactive shell on a terminal, and saves what the terminal shows as `console.log`.
fn type_at_console(bench: &Bench, file: &str, fault: &str) {
    let mut console = with_fault(bench.command_of("script"), fault);
    console.args(["--quiet", "--command", "bash --norc -i", "console.log"]);
    console.env("TERM", "vt100").env("HISTFILE", "");
    console.stdin(std::fs::File::open(bench.path(file)).unwrap()).stdout(Stdio::null()).status().unwrap();
}

#[test]
fn the_recipe_gets_a_probe_in_and_compare_reads_the_log() {
    let bench = Bench::new();
    bench.install(&dist("launch_abi"), "launch_abi");
    std::fs::create_dir(bench.path("guest")).unwrap();
    let recipe = recipe().replace("/tmp/", "guest/").replace("wedge_ab", "launch_abi");
    bench.command_of("sh").args(["-ec", &recipe]).run().exits(0);
    bench.simulated(&["run", "launch_abi", "--json=host.json"]).run().exits(0);
    let pasted = bench.read("paste.txt") + "guest/launch_abi; exit\n";

    bench.write("typed", &pasted);
    type_at_console(&bench, "typed", "none");
    bench.run(&["compare", "--strict", "host.json", "console.log"]).exits(0).says("launch_abi OK OK");
    type_at_console(&bench, "typed", "flat-launch");
    let ran = bench.run(&["compare", "host.json", "console.log"]);
    ran.exits(1).says("launch_abi/grid_3d: OK -> FAIL wrong-data stage=launch").ends("COMPARE regressed=1 ");
    bench
        .run(&["compare", "--markdown", "console.log"])
        .says("DIAG ")
        .says("replay: guest/launch_abi --seed 0x");

    // A serial line drops characters.
    std::fs::remove_file(bench.path("guest/launch_abi")).unwrap();
    bench.write("typed", [&pasted[..9000], &pasted[9004..]].concat());
    type_at_console(&bench, "typed", "none");
    assert!(!bench.read("console.log").contains("\nPROBE "), "a damaged probe has run");
}

const RUN: &str = "PROBE p version=1 seed=0x2a\nCOMMAND /tmp/p\nSYSTEM time=0 arch=x86_64 kernel=6.1.0\n\
                   CASE a OK\nKERNEL [12.000034] NVRM: Xid 79\nCASE b FAIL hang call=cuInit\n\
                   VERDICT hang call=cuInit\nSTATUS FAIL\n";
const PASSED: &str = "PROBE p version=1 seed=0x2a\nCASE a OK\nCASE b OK\nVERDICT pass\nSTATUS OK\n";

fn report_on(log: impl AsRef<[u8]>) -> Done {
    let bench = Bench::new();
    bench.write("log", log);
    bench.run(&["compare", "--markdown", "log"])
}

#[test]
fn a_log_as_terminal_programs_save_it_reads_like_a_clean_one() {
    let clean = report_on(RUN);
    clean.exits(0).says("1 ok, 1 failed").says("NVRM: Xid 79").says("6.1.0");
    let prefixed = |prefix: &str| RUN.lines().map(|line| format!("{prefix}{line}\n")).collect::<String>();
    let in_utf_16 = format!("\u{feff}{RUN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [Vec<u8>; 15] = [
        RUN.replace('\n', "\r\n").into(),
        RUN.replace('\n', "\r\r\n").into(),
        [b"\xff\x00\xfe boot noise\n[    0.000000] Linux version 6.1.0\nlogin: ", RUN.as_bytes(), b"# "]
            .concat(),
        format!(
            "\x1b]0;root@guest\x07\x1b[?2004h# /tmp/p\r\n\x1b[?2004l\r{}",
            RUN.replace("FAIL", "\x1b[31mFAIL\x1b[0m")
        )
        .into(),
        prefixed("[2026-01-31 23:59:59] ").into(),
        prefixed("[   12.345678] cloud-init[812]: ").into(),
        RUN.replace("STATUS F", "STATUS F[   13.000001] eth0: link is up\r\n").into(),
        RUN.replace("CASE a OK\n", "CASE a O[ 9999.000001][ T12] usb 1-1: new device\nK\n").into(),
        in_utf_16,
        RUN.replace("PROBE p", "PRO[   13.000001] eth0: up\n[   13.000002] eth1: up\nBE p").into(),
        RUN.replace("STATUS FAIL\n", "STATUS FAIL\r[   13.000001] eth0: up\r\n\n").into(),
        RUN.replace('\n', "\r").into(),
        prefixed("    ").into(),
        prefixed("Jan 31 23:59:59 guest p[812]: ").into(),
        RUN.lines()
            .zip(8..)
            .map(|(line, second)| format!("{second}.5s | {line}\n"))
            .collect::<String>()
            .into(),
    ];
    for variant in variants {
        assert_eq!(report_on(&variant).stdout, clean.stdout, "{}", variant.escape_ascii());
    }
}

#[test]
fn a_run_that_has_no_end_in_the_log_is_no_pass() {
    let cut_short = PASSED.split("CASE b").next().unwrap();
    report_on(format!("{cut_short}TRACE cuLaunchKernel\n[ 13.000001] Kernel panic - not syncing\n"))
        .says("p: guest-lost")
        .says("TRACE cuLaunchKernel")
        .says("Kernel panic");
    report_on(format!("{cut_short}{PASSED}")).says("1 in 2: guest-lost");
    report_on(format!("{cut_short}^C\n")).says("UNTESTED").omits("guest-lost");
    report_on(PASSED.replace("VERDICT", "VERICT")).says("UNTESTED");
    report_on(PASSED.replace("CASE b OK", "CASE b FAIL hang call=exit")).says("| FAIL |");
    report_on("login: \nSTATUS OK\n").exits(2).says("nor a log with a PROBE line");
}

#[test]
fn what_follows_a_reboot_is_no_part_of_the_run_that_was_cut_short() {
    let cut_short = PASSED.split("CASE b").next().unwrap();
    let rebooted = format!("{cut_short}TRACE cuLaunchKernel\n[    0.000000] Linux version 6.1.0\n");
    for later in ["# ^C\n".into(), PASSED.replace("PROBE", "PRBE"), "booting\n".repeat(20)] {
        report_on(format!("{rebooted}{later}")).says("p: guest-lost").says("TRACE cuLaunchKernel");
    }
}

#[test]
fn a_failed_run_that_has_lost_its_first_line_is_not_passed_over() {
    let headless = RUN.replace("PROBE", "PRBE");
    for log in [format!("{PASSED}{headless}"), format!("{headless}{PASSED}")] {
        report_on(log).exits(2).says("`VERDICT hang call=cuInit` follows no PROBE line");
    }
}
