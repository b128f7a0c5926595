use crate::kit::*;

#[test]
fn bad_usage_exits_2_and_names_the_argument() {
    for (line, named) in [
        ("wedge_recover abc", "abc"),
        ("wedge_recover -5", "-5"),
        ("wedge_recover 0", "iters"),
        ("wedge_recover 99999999999999999999", "99999999999999999999"),
        ("wedge_recover 4 -1", "sleep_s"),
        ("wedge_recover 4 0 extra", "extra"),
        ("wedge_recover --bogus 1 2", "--bogus"),
        ("wedge_recover help", "help"),
        ("wedge_recover --quiet=yes", "yes"),
        ("wedge_ab help", "help"),
        ("wedge_ab --sequence ABC", "--sequence"),
        ("wedge_ab --sequence=", "--sequence"),
        ("victory_atomics extra", "extra"),
        ("victory_atomics --seed", "--seed"),
        ("victory_atomics --seed 0xzz", "0xzz"),
        ("victory_atomics --device -1", "--device"),
        ("victory_atomics --timeout 0", "--timeout"),
        ("victory_atomics --timeout nan", "--timeout"),
        ("victory_atomics --image fatbin", "fatbin"),
        ("victory_atomics --libcuda=", "--libcuda"),
        ("victory_atomics --trace=yes", "--trace"),
        ("host_memory --classic", "--classic"),
        ("host_memory --case nonesuch", "nonesuch"),
        ("device_memory --size 0", "--size"),
        ("device_memory --size 100%", "100%"),
        ("device_memory --size 8X", "8X"),
        ("device_memory --size 99999999999999G", "--size"),
        ("context_churn --cycles 0", "--cycles"),
        ("context_hold --wait soon", "soon"),
    ] {
        probe(line).run().refuses(named);
    }
}

#[test]
fn the_timeout_comes_from_the_flag_or_else_the_environment() {
    let hanging = |line| faulty(line, "hang call=cuInit").env("PROBE_TIMEOUT", "0.6").run();
    hanging("wedge_ab").has("HANG call=cuInit timeout_ms=600 ");
    hanging("wedge_ab --timeout=1").has("HANG call=cuInit timeout_ms=1000 ");
    probe("wedge_ab").env("PROBE_TIMEOUT", "soon").run().exits(2).complains("PROBE_TIMEOUT");
}

#[test]
fn help_and_version_need_no_driver() {
    for name in all_probes() {
        for flag in ["-h", "--help"] {
            let done = probe(&format!("{name} {flag}")).env_clear().run();
            assert!(done.has(&format!("Usage: {name}")).has("  --seed").lacks("STATUS").status.success());
        }
        let done = probe(&format!("{name} --version")).env_clear().run();
        done.has(&format!(r"{name} \d")).has(
            ".*: cubin:sm_35 cubin:sm_50 cubin:sm_60 cubin:sm_70 cubin:sm_80 cubin:sm_90 cubin:sm_100 cubin:sm_120 ptx:compute_35$",
        );
    }
    probe("device_memory -h").run().has("  --size").has("  --case");
}

#[test]
fn the_printed_seed_replays_the_data_and_no_other_does() {
    for (name, data) in [
        ("streams_events_probe", "FIRST"),
        ("victory_atomics", "DIAG"),
        ("wedge_ab", "DIAG"),
        ("launch_abi", "DIAG"),
    ] {
        let run = |flags: &str| faulty(&format!("{name} --fail-fast {flags}"), "drop-launch").run();
        let first = run("");
        let seed = first.has(data).line("PROBE").rsplit("seed=").next().unwrap();
        assert_eq!(first.lines(data), run(&format!("--seed {seed}")).lines(data));
        assert_ne!(first.lines(data), run("").lines(data));
    }
}

#[test]
fn a_case_has_the_same_data_alone_as_in_a_full_run() {
    let run = |flags| faulty(&format!("launch_abi --seed 7 {flags}"), "flat-launch").run();
    assert_eq!(run("").has("DIAG").lines("DIAG"), run("--case grid_3d").lines("DIAG"));
}
