//! The originals' output, which existing scripts read.

use crate::kit::*;
use regex_lite::Regex;
use std::collections::BTreeSet;

/// The lines that an original prints too, with addresses and timings masked.
fn old_lines(line: &str) -> Vec<String> {
    let done = probe(line).run();
    let varying = Regex::new(r"0x[0-9a-f]+|(launch_us=)\d+$|(ms=)\d+\.\d{3}$").unwrap();
    let new = done
        .verdict("pass")
        .lines("PROBE|COMMAND|SYSTEM|PLAN|DRIVER|ROUTE|DEVICE|GPU|IMAGE|CONCLUSION|TOTALS|VERDICT");
    done.stdout
        .lines()
        .filter(|line| !new.contains(line))
        .map(|line| varying.replace_all(line, "$1$2#").into())
        .collect()
}

#[test]
fn classic_wedge_recover() {
    let mut expected: Vec<_> = (0..40).map(|i| format!("ITER {i} OK attempt=0 launch_us=#")).collect();
    expected.extend(["SUMMARY iters=40 fails=0 heals=0 sleep_s=20".into(), "STATUS OK".into()]);
    assert_eq!(old_lines("wedge_recover --classic"), expected);
}

#[test]
fn classic_wedge_ab() {
    assert_eq!(
        old_lines("wedge_ab --classic"),
        [
            "STEP 0 vadd bad=0/32768",
            "STEP 1 vsub bad=0/32768",
            "STEP 2 vadd bad=0/32768",
            "STEP 3 vsub bad=0/32768",
            "STATUS OK"
        ]
    );
}

#[test]
fn classic_victory_atomics() {
    assert_eq!(
        old_lines("victory_atomics --classic"),
        ["ATOMICS n=4194304 bins=256 max=255 bad=0 total=4194304", "STATUS OK"]
    );
}

#[test]
fn classic_streams_events_probe() {
    let first = |s, values| format!("FIRST s={s} exp={values}  got={values} ");
    assert_eq!(
        old_lines("streams_events_probe --classic"),
        [
            "DPTRS da0=# db0=# dc0=# da1=# db1=# dc1=# da2=# db2=# dc2=#",
            "HPTRS ha0=# hb0=# hc0=# ha1=# hb1=# hc1=# ha2=# hb2=# hc2=#",
            "BUF s=0 bad=0",
            &first(0, "0.0000 0.7500 1.5000 2.2500 3.0000 3.7500 4.5000 5.2500"),
            "BUF s=1 bad=0",
            &first(1, "1.0000 2.5000 4.0000 5.5000 7.0000 8.5000 10.0000 11.5000"),
            "BUF s=2 bad=0",
            &first(2, "3.0000 5.2500 7.5000 9.7500 12.0000 14.2500 16.5000 18.7500"),
            "STREAMS3 n=65536 bad=0",
            "TIMING ms=#",
            "STATUS OK",
        ]
    );
}

#[test]
fn every_probe_passes_and_introduces_itself() {
    for name in simulated_probes() {
        let done = probe(&name).run_on("devices=2");
        done.verdict("pass").has(&format!("PROBE {name} version=.* seed=0x[0-9a-f]{{8}}$"));
        done.has(r"DEVICE Simulated .* cc=9\.0 sm=\d+ mem=\d+$").has("IMAGE cubin:sm_90 ");
        let may_skip = match &*name {
            "api_sweep" => {
                "CASE .* SKIP (it needs a real GPU|the library has no symbol|the device does not advertise)"
            }
            "kernel_features" => "CASE .* SKIP it needs a real GPU",
            _ => "CASE (past_4g|exit_returns_memory|sticky_error|cluster_shape|cluster_shared) SKIP",
        };
        let skipped = done.lines(may_skip);
        assert_eq!(done.lines("CASE .* SKIP"), skipped);
    }
}

#[test]
fn new_lines_avoid_what_old_scripts_count() {
    for name in simulated_probes() {
        let arguments = if name == "wedge_recover" { "2 0" } else { "" };
        let done = faulty(&format!("{name} {arguments}"), "drop-launch").run();
        assert_eq!(
            done.has("DIAG").lines(".*(bad=|BAD|NOWRITE)"),
            done.lines("ITER .* BAD|STEP|BUF|STREAMS3|ATOMICS")
        );
    }
}

#[test]
fn the_histogram_is_uneven_and_its_maximum_follows_the_seed() {
    let summary = |seed| probe(&format!("victory_atomics --seed {seed}")).run().lines("ATOMICS").concat();
    assert!((1..=6).map(summary).collect::<BTreeSet<_>>().len() >= 4);
    let one = faulty("victory_atomics --seed 1", "drop-launch").run();
    let bins = one.line("DIAG buffer=hist").split(' ').find_map(|field| field.strip_prefix("exp=")).unwrap();
    assert_eq!(bins.split(',').collect::<BTreeSet<_>>().len(), 4, "{bins}");
}
