//! What a readback returned is looked at once, and nothing on the host delays it.

use crate::kit::*;

#[test]
fn data_that_arrives_just_after_it_was_found_wrong_still_fails_every_probe() {
    for name in simulated_probes() {
        let arguments = match name.as_str() {
            "wedge_recover" => "2 0",
            "context_hold" => "--wait 0",
            "device_memory" => "--size 8M",
            _ => "",
        };
        for download in ["1", "2"] {
            let mut command = tricky(&format!("{name} {arguments} --fail-fast"), "late-until-output");
            command.env("LATE", download).run().verdict("wrong-data stage=readback pattern=untouched");
        }
    }
}

#[test]
fn a_count_above_zero_never_ends_in_ok_whenever_the_data_lands() {
    let mut seen_late = 0;
    for line in ["wedge_ab", "victory_atomics --no-extras", "wedge_recover 3 0"] {
        // The first delay races with the probe's look. The last one loses that race on any machine.
        for delay in [0, 0, 0, 0, 0, 0, 1, 2, 60_000] {
            let done = faulty(line, &format!("late-readback once=2 delay_ms={delay}")).run();
            if done.lines(".*bad=[1-9]").is_empty() {
                done.verdict("pass");
            } else {
                done.has("VERDICT wrong-data stage=readback ").has("STATUS FAIL");
                seen_late += 1;
            }
        }
    }
    assert!(seen_late >= 3);
}

#[test]
fn the_ports_do_no_bulk_work_between_an_upload_and_its_readback() {
    // Filling or copying even the smallest of their vectors takes several times as many.
    const MOST_INSTRUCTIONS: u32 = 6000;
    for line in ["wedge_recover 70", "wedge_ab", "streams_events_probe", "victory_atomics"] {
        let flags = if line == "streams_events_probe" { "--no-extras" } else { "" };
        let done = tricky(&format!("{line} {flags}"), "count-work").run();
        // Loading the module is slow in the originals too.
        let gaps: Vec<_> =
            done.verdict("pass").stderr.lines().filter(|gap| !gap.ends_with("cuModuleLoadData")).collect();
        assert!(gaps.iter().any(|gap| gap.ends_with("cuLaunchKernel")), "{line}: {}", done.stderr);
        for gap in gaps {
            let instructions: u32 = gap.split(' ').nth(1).unwrap().parse().unwrap();
            assert!((1..MOST_INSTRUCTIONS).contains(&instructions), "{line}: {gap}");
        }
    }
}
