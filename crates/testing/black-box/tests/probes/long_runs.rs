//! Long and large runs must see and say as much as short ones.

use crate::kit::*;

#[test]
fn a_wedge_after_many_healthy_rounds_is_diagnosed_like_an_early_one() {
    let done = faulty("wedge_recover 153 0", "drop-launch from=151").run();
    done.verdict("wrong-data stage=launch pattern=stale").has("SUMMARY iters=153 fails=12 heals=0 ");
    done.has_exactly(12, r"ITER 15\d BAD bad=32768/32768 .* class=STALE-PREV");
    let again = faulty("wedge_recover 200 0", "drop-launch percent=5 seed=1").run();
    assert_eq!(again.has("ITER 1.. OK attempt=1").lines(".* BAD"), again.lines(".* BAD .*STALE-PREV"));
    faulty("wedge_recover 153 0 --classic", "drop-launch once=151")
        .run()
        .has("ITER 150 BAD bad=2/.*STALE-PREV");
}

#[test]
fn every_readback_lands_on_poison() {
    for round in [1, 63, 64, 65, 96, 150] {
        let done =
            faulty("wedge_recover 160 0 --fail-fast", &format!("lose-readback once={}", round + 1)).run();
        done.has(&format!("ITER {round} BAD")).verdict("wrong-data stage=readback pattern=untouched");
    }
    let retried = faulty("wedge_recover 72 0", "lose-readback from=71").run();
    retried.has_exactly(8, "DIAG .* pattern=untouched");
}

#[test]
fn a_driver_that_changes_the_hosts_inputs_cannot_make_its_own_sums_right() {
    for (line, schedule, first_bad, stage) in [
        ("wedge_recover 3 0", "from=3", "ITER 1 BAD", "upload"),
        ("wedge_recover 99 0", "once=170", "ITER 84 BAD", "upload"),
        ("wedge_recover 40 0 --classic", "from=5", "ITER 2 BAD", "unknown"),
        ("victory_atomics", "once=1", "ATOMICS .* bad=[1-9]", "upload"),
    ] {
        let done = faulty(&format!("{line} --seed 2"), &format!("scribble-source {schedule}")).run();
        done.has(first_bad).has(&format!("VERDICT wrong-data stage={stage} ")).has("STATUS FAIL");
    }
}

#[test]
fn quiet_prints_only_the_sums_that_went_wrong() {
    probe("wedge_recover --quiet 300 0")
        .run()
        .verdict("pass")
        .lacks("ITER")
        .has("SUMMARY iters=300 fails=0 ");
    let done = faulty("wedge_recover 300 0 --quiet", "drop-launch once=200").run();
    done.has("ITER 199 BAD .*STALE-PREV")
        .has("ITER 199 OK attempt=1 ")
        .verdict("wrong-data stage=launch pattern=stale");
    done.has_exactly(3, "ITER");
}

#[test]
fn a_large_sweep_compares_every_window() {
    const WINDOW: usize = 4 << 20;
    // Five windows through the checkers, then seventeen plain ones, of which the last is short.
    let sweep = "device_memory --case sweep --size 85M";
    let healthy = probe(&format!("{sweep} --trace")).run();
    healthy.verdict("pass").has_exactly(22, "TRACE cuMemcpyDtoH");
    for window in [0, 1, 2, 3, 4, 5, 20] {
        let done = faulty(sweep, &format!("corrupt-readback once={}", window + 1)).run();
        done.has(&format!(r"SWEEP first_wrong_offset={}\b", window * WINDOW + WINDOW / 12 * 4));
        done.verdict("wrong-data stage=readback pattern=bit-flips");
    }
    let unpinned = |fault| faulty(sweep, &format!("{fault}; error call=cuMemHostAlloc code=2")).run();
    unpinned("none").verdict("pass").has("CASE sweep OK");
    unpinned("corrupt-readback once=1").verdict("wrong-data stage=readback pattern=bit-flips");
    for readback in [1, 5, 22] {
        let done = faulty(sweep, &format!("lose-readback once={readback}")).run();
        done.verdict("wrong-data stage=readback pattern=untouched");
    }
}
