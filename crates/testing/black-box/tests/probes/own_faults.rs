//! A fault of the probe itself is never OK, and never the driver's.

use crate::kit::*;

/// Asserts the verdict, and that the line which is blamed is the one marked with this slip's name.
#[track_caller]
fn assert_blamed(name: &str, done: &Done, text: &str) {
    done.verdict("internal-error").has(&format!(r"INTERNAL_ERROR at=\S+ .*{text}"));
    let line = done.line("INTERNAL_ERROR");
    let source = source_line(line.split([' ', '=']).nth(2).unwrap());
    let marks = source.split("// slip: ").nth(1).unwrap_or_default();
    assert!(marks.split(' ').any(|mark| mark == name), "{name}: {line} leads to {source}");
    done.lacks("CRASH|CASE slip OK");
}

#[test]
fn a_slip_in_a_case_is_an_internal_error_at_its_line_and_costs_no_other_case() {
    for (name, text) in [
        ("no_final_check", "`output` was never checked"),
        ("only_set_up", "checks nothing"),
        ("no_expectation", "no check follows a launch"),
        ("overwritten_result", "`output` was never checked"),
        ("download_not_compared", "no check follows a download"),
        ("unread_memset", "`unread` was never checked"),
        ("unseen_memset", "no check follows a memset"),
        ("compare_before_expect", "before anything is expected"),
        ("empty_slices", "compared with nothing"),
        ("stop_unreported", "reported no failure"),
        ("panic", "the author's own"),
        ("panic_in_thread", "in a thread"),
        ("panic_in_peer", "in the peer"),
        ("no_memory", "no memory left"),
    ] {
        let done = test_probe(name, "", "none").run();
        assert_blamed(name, &done, text);
        done.has("CASE before OK").has("CASE slip FAIL internal-error$").has("CASE after OK");
        assert_blamed(name, &test_probe(name, "--no-fork", "none").run(), text);
    }
}

#[test]
fn threads_that_slip_together_give_one_report() {
    for _ in 0..50 {
        let done = test_probe("panic_in_thread", "--no-fork", "none").run();
        done.verdict("internal-error").has_exactly(1, "INTERNAL_ERROR");
    }
}

#[test]
fn so_is_a_slip_in_a_port_or_around_the_cases() {
    for (name, text) in [
        ("name_used_twice", "used twice"),
        ("port_without_check", "never checked"),
        ("panic_in_parent", "in the parent"),
        ("port_with_bare_download", "no check follows a copy"),
        ("port_with_unused_upload", "`unused` was never checked"),
        ("never_called", "`slip` is listed, but never run"),
    ] {
        assert_blamed(name, &test_probe(name, "", "none").run(), text);
    }
}

#[test]
fn a_slip_hides_no_failure_of_the_driver() {
    for flags in ["", "--no-fork"] {
        test_probe("panic", flags, "drop-launch")
            .run()
            .has("INTERNAL_ERROR")
            .verdict("wrong-data stage=launch pattern=stale");
    }
}

#[test]
fn a_process_or_thread_that_cannot_start_is_the_probes_own_failure() {
    for (line, trick, text) in [
        ("wedge_ab", "no-fork", "cannot start a worker"),
        ("context_churn", "no-peer", "cannot start a second process"),
        ("context_churn --case threads", "no-thread", "cannot start a thread"),
        ("stream_order --case event_wait", "no-thread", "cannot start a thread"),
    ] {
        tricky(line, trick)
            .run()
            .verdict("internal-error")
            .has(&format!(r"INTERNAL_ERROR at=\S+\.rs:\d+ {text}"))
            .lacks("CRASH");
    }
}

#[test]
fn a_driver_that_aborts_for_want_of_memory_has_crashed() {
    tricky("wedge_ab", "abort-without-memory").run().verdict("crash call=cuCtxSynchronize signal=SIGABRT");
    tricky("wedge_ab", "helper-abort").run().verdict("crash call=none signal=SIGABRT");
}
