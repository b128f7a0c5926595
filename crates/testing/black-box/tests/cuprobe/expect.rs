//! `--expect` and `--write-expect`.

use crate::kit::*;

const A_FAILS: &str = "a FAIL wrong-data stage=launch pattern=stale";

fn judge(expectations: impl AsRef<[u8]>, results: &[&str]) -> Done {
    let bench = Bench::new();
    bench.write("known", expectations);
    bench.probe_with_cases("stream_order", results);
    bench.run(&["run", "stream_order", "--expect=known"])
}

/// What lets a whole run pass with only some of the probes beside cuprobe.
fn lines_for_absent_probes(bench: &Bench) -> String {
    all_probes()
        .into_iter()
        .filter(|name| !bench.path(name).exists())
        .map(|name| name + " skip not-run\n")
        .collect()
}

#[test]
fn a_written_file_passes_until_something_changes() {
    let bench = Bench::new();
    let run = |flag, fault: &str| {
        bench.faulty(&["run", "device_memory", "module_load", "victory_atomics", flag], fault).run()
    };
    let known = "error code=801 call=cuMemsetD8";
    run("--write-expect=known", known).exits(1).says("Wrote the expectations");
    let written = bench.read("known");
    bench.holds("known", "\ndevice_memory/past_4g skip\n");
    bench.holds("known", "\nvictory_atomics fail driver-error call=cuMemsetD8_v2 code=801\n");
    assert!(written.lines().filter(|line| !line.starts_with('#')).is_sorted(), "{written}");
    run("--expect=known", known).exits(0).omits("replay:").omits("warning").ends("STATUS OK");
    run("--write-expect=known", known).says("0 lines added, 0 removed");
    assert_eq!(bench.read("known"), written);

    (run("--expect=known", &format!("{known},cuMemcpyDtoD")).exits(1))
        .says("device_memory/device_copy: new failure; add: device_memory/device_copy fail driver-error call=cuMemcpyDtoD_v2 code=801")
        .ends("STATUS FAIL");
    run("--expect=known", "none").exits(1).says("victory_atomics: unexpected pass; remove line ");
}

#[test]
fn each_surprise_exits_1_and_comes_with_its_edit() {
    let known = "stream_order/a fail wrong-data stage=launch\nstream_order/c skip\n";
    let surprises: [(&[&str], &str); 7] = [
        (
            &[A_FAILS, "b FAIL hang call=x", "c SKIP"],
            "stream_order/b: new failure; add: stream_order/b fail hang call=x\n",
        ),
        (
            &["a OK", "b OK", "c SKIP"],
            "stream_order/a: unexpected pass; remove line 1: stream_order/a fail wrong-data stage=launch\n",
        ),
        (&[A_FAILS, "b OK", "c OK"], "stream_order/c: unexpected pass; remove line 2: stream_order/c skip\n"),
        (&[A_FAILS, "b SKIP", "c SKIP"], "stream_order/b: unexpected skip; add: stream_order/b skip\n"),
        (&["a SKIP", "b OK", "c SKIP"], "stream_order/a: unexpected skip; remove line 1"),
        (
            &[A_FAILS, "b SKIP not run: x", "c SKIP"],
            "stream_order/b: not run; add: stream_order/b skip not-run\n",
        ),
        (
            &["a FAIL wrong-data stage=upload pattern=stale", "b OK", "c SKIP"],
            "stream_order/a: changed kind; remove line 1: stream_order/a fail wrong-data stage=launch; \
             add: stream_order/a fail wrong-data stage=upload\n",
        ),
    ];
    for (results, advice) in surprises {
        judge(known, results).exits(1).says(advice).says("unexpected=1").ends("STATUS FAIL");
    }
    for same_kind in ["stage=launch pattern=zeros", "stage=unknown pattern=junk"] {
        judge(known, &[&format!("a FAIL wrong-data {same_kind}"), "b OK", "c SKIP"]).exits(0);
    }
}

#[test]
fn patterns_and_bare_names_cover_what_they_say() {
    let both_fail = [A_FAILS, "b FAIL hang call=x"];
    let cases: [(&str, &[&str], i32); 12] = [
        ("stream_order/a fail stage=launch", &[A_FAILS], 0),
        ("stream_order/* fail stage=launch", &both_fail, 1),
        ("stream_order/* fail", &both_fail, 0),
        ("stream_order fail", &both_fail, 0),
        ("* fail", &both_fail, 0),
        ("stream_order/* fail hang", &both_fail, 1),
        ("stream_order/a fail wrong-data\nstream_order/* fail hang", &both_fail, 0),
        ("stream_order/a fail hang\nstream_order/* fail", &both_fail, 1),
        ("stream_order/* fail", &[A_FAILS, "b OK"], 1),
        ("stream_order/a fail hang\nstream_order/a fail wrong-data", &[A_FAILS], 0),
        ("stream_order/? flaky", &[A_FAILS, "b OK", "c SKIP"], 0),
        ("", &["a OK"], 0),
    ];
    for (known, results, exit) in cases {
        judge(known, results).exits(exit);
    }
}

#[test]
fn a_line_for_a_ports_own_result_does_not_cover_its_cases() {
    let bench = Bench::new();
    bench.write("known", "victory_atomics fail");
    let ran = bench.faulty(&["run", "victory_atomics", "--expect=known"], "drop-launch from=2").run();
    ran.exits(1).says("victory_atomics: unexpected pass").says("victory_atomics/dirty_counters: new failure");
}

#[test]
fn no_line_excuses_a_run_that_could_not_test() {
    let bench = Bench::with_probe("wedge_ab", NO_DEVICE);
    for word in ["fail", "flaky", "skip", "omit"] {
        bench.write("known", format!("* {word}\n"));
        bench.run(&["run", "wedge_ab", "--expect=known"]).exits(125).omits("STATUS OK");
    }
    bench.run(&["run", "--write-expect=new"]).exits(125).says("nothing was tested");
    assert!(!bench.path("new").exists());
    judge("* flaky", &[A_FAILS, "b FAIL internal-error"]).exits(125);
}

#[test]
fn what_is_omitted_is_never_run() {
    let bench = Bench::new();
    bench.probe_with_cases("stream_order", &["a OK", "b FAIL hang call=x", "c OK"]);
    bench.probe_with_cases("launch_abi", &[A_FAILS]);
    bench.probe_with_cases("host_memory", &[A_FAILS]);
    let omissions = "stream_order/b omit\nstream_order/b fail\nlaunch_abi omit\nhost_memory/* omit\n";
    bench.write("known", format!("{omissions}{}", lines_for_absent_probes(&bench)));
    for args in
        [&["--expect=known"][..], &["--write-expect=known"], &["--expect=known", "*", "stream_order/b"]]
    {
        bench.write("log", "");
        bench
            .run(&[&["run"], args].concat())
            .exits(0)
            .says("2 ok, 1 omitted")
            .says("launch_abi NOT RUN omitted");
        assert_eq!(bench.read("log"), "stream_order --case a --case c\n");
    }
    bench
        .run(&["run", "--expect=known", "--", "stream_order", "--case", "b"])
        .exits(2)
        .says("is to be omitted");

    bench
        .run(&["run", "--expect=known", "--", "env", "./stream_order"])
        .exits(2)
        .says(": stream_order/b cannot be omitted");
    bench.write("log", "");
    bench.run(&["run", "--expect=known", "stream_order", "./stream_order"]).exits(0);
    assert_eq!(bench.read("log"), "stream_order --case a --case c\n".repeat(2));

    bench.write("known", "streams_events_probe/held_wait_* omit");
    let args = ["run", "streams_events_probe", "--expect=known"];
    bench.faulty(&args, "crash call=cuEventQuery").run().exits(0).says("1 ok, 2 omitted");
}

#[test]
fn rewriting_keeps_the_users_lines_and_every_comment() {
    let bench = Bench::new();
    let before = "# Our layer\n\n\
        # About z\n\
        stream_order/z   FAIL  # still so\n\
        stream_order/y flaky\n\
        stream_order/x omit # takes the guest down\n\
        # About w\n\
        stream_order/w fail # bug 7\n\
        stream_order/v skip\n\
        stream_order/a fail hang # bug 8\n\
        stream_order/gone fail\n\
        stream_order/m* fail\n\
        wedge_ab fail\n\
        # The end\n";
    let after = "# Our layer\n\n\
        stream_order/a fail wrong-data stage=launch  # bug 8\n\
        stream_order/b skip\n\
        stream_order/m2 fail hang call=x\n\
        # About w\n\
        # stream_order/w  # bug 7\n\
        stream_order/x omit # takes the guest down\n\
        stream_order/y flaky\n\
        # About z\n\
        stream_order/z   FAIL  # still so\n\
        wedge_ab fail\n\
        # The end\n";
    bench.write("known", before.replace('\n', "\r\n"));
    let results =
        [A_FAILS, "b SKIP", "m1 OK", "m2 FAIL hang call=x", "v OK", "w OK", "x OK", "y OK", "z FAIL failed"];
    bench.probe_with_cases("stream_order", &results);
    for exit in [1, 0] {
        bench.run(&["run", "stream_order", "--expect=known", "--write-expect=known"]).exits(exit);
        assert_eq!(bench.read("known"), after);
    }
}

#[test]
fn a_case_that_fails_only_now_and_then_is_written_as_flaky() {
    let bench = Bench::new();
    bench.probe("wedge_ab", &format!("{COUNT}; [ $((n % 3)) = 0 ] && {{ {HANG}; }}; {PASS}"));
    bench.write("known", "wedge_ab fail\n");
    bench
        .run(&["run", "wedge_ab", "--repeat=3", "--expect=known", "--write-expect=known"])
        .exits(1)
        .says("unexpected pass");
    assert_eq!(bench.read("known"), "wedge_ab flaky hang call=cuCtxSynchronize\n");
}

#[test]
fn what_is_written_for_any_program_can_be_read() {
    let bench = Bench::new();
    bench.script("#my test", "echo 'CASE #1 FAIL odd words x=1'; echo 'CASE é FAIL hang call=é'; exit 1");
    bench.run(&["run", "./#my test", "--write-expect=known"]).exits(1);
    bench.run(&["run", "./#my test", "--expect=known"]).exits(0).says("known-failures=2").omits("warning");
}

#[test]
fn a_file_as_people_type_it_reads_as_a_clean_one() {
    let typed = "\u{feff}# known\r\n\r\n \tStream_Order/A\tFAIL\u{a0} Wrong-Data STAGE=Launch\t# why\r\nstream_order/c Skip\r";
    let utf16: Vec<u8> = typed.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [typed.as_bytes(), &utf16] {
        judge(file, &[A_FAILS, "b OK", "c SKIP"]).exits(0).omits("warning");
        judge(file, &["a FAIL hang call=x", "c SKIP"]).exits(1).says("remove line 3");
    }
}

#[test]
fn a_bad_line_is_named_before_anything_is_run_or_written() {
    let bench = Bench::new();
    bench.probe_with_cases("stream_order", &["a OK"]);
    let lines = [
        ("stream_order/a fial", "unknown word `fial`"),
        ("stream_order/a fail hnag", "`hnag` is no kind of failure"),
        ("stream_order/a fail stgae=launch", "`stgae=launch` is no field"),
        ("stream_order/a skip for now", "unknown word `for` after `skip`"),
        ("stream_order/a,Fail", "`stream_order/a,Fail` must be followed by"),
        ("fail stream_order/a", "unknown word `stream_order/a`"),
    ];
    for (line, message) in lines {
        let file = format!("# first\n\n{line}\n");
        bench.write("known", &file);
        for flag in ["--expect=known", "--write-expect=known"] {
            bench.run(&["run", flag]).exits(2).says(&format!("known: line 3: {message}"));
        }
        assert_eq!(bench.read("known"), file);
    }
    bench.write("known", b"# caf\xe9\n");
    bench.run(&["run", "--write-expect=known"]).exits(2).says("line 1: rewriting would damage");
    bench.write("known", "a fail\n".repeat(5001));
    bench.run(&["run", "--expect=known"]).exits(2).says("line 5001");
    bench.run(&["run", "--expect=/dev/zero"]).exits(2).says("larger than");
    bench.run(&["run", "--expect=absent"]).exits(2).says("absent");
    bench.run(&["run", "--write-expect=same", "--json=same"]).exits(2).says("the same file");
    bench.run(&["run", "--write-expect=new", "--fail-fast"]).exits(2).says("--fail-fast");
    assert_eq!(bench.read("log"), "");
}

#[test]
fn a_line_that_matches_nothing_is_a_surprise_if_its_probe_ran_and_else_gets_a_warning() {
    let known = "strem_order/a flaky\nstream_order/x* omit\nwedge_ab fail\nlaunch_abi/x skip\n";
    (judge(known, &["a OK"]).exits(0))
        .says("warning: known: line 1: strem_order/a matches no case")
        .says("line 2")
        .omits("launch_abi/x matches no case");
    judge("stream_order/gone fail\n", &["a OK"])
        .exits(1)
        .says("stream_order/gone: no such case; remove line 1");
}

#[test]
fn probes_that_have_gone_are_a_surprise_until_the_file_allows_for_them() {
    let bench = Bench::with_probe("wedge_ab", PASS);
    bench.write("known", "");
    (bench.run(&["run", "--expect=known"]).exits(1))
        .says("launch_abi: not beside cuprobe; add: launch_abi skip not-run")
        .says("unexpected=19");
    bench.write("known", lines_for_absent_probes(&bench));
    bench.run(&["run", "--expect=known"]).exits(0);
}

#[test]
fn junit_is_red_only_for_what_is_unexpected() {
    let bench = Bench::new();
    bench.write("known", "stream_order/a fail");
    for (result, exit, text) in
        [(A_FAILS, 0, "known failure: wrong-data"), ("a OK", 1, "stream_order/a: unexpected pass")]
    {
        bench.probe_with_cases("stream_order", &[result, "b OK"]);
        bench.run(&["run", "stream_order", "--expect=known", "--junit=r.xml", "--json=r.json"]).exits(exit);
        bench.holds("r.xml", text).holds("r.xml", &format!(r#"failures="{}" errors="0""#, 2 * exit));
        let saved = bench.json("r.json");
        assert_eq!(saved["expect"]["unexpected"].as_array().map(Vec::len), Some(exit as usize));
    }
}

#[test]
fn a_flake_outside_the_cases_excuses_none_of_them() {
    let bench = Bench::new();
    let flake = format!("{COUNT}; [ $((n % 2)) = 0 ] && echo OUTSIDE_CASES crash call=exit signal=SIGSEGV");
    bench.probe("stream_order", &format!("echo CASE a $(cat result); {flake}; {PASS}"));
    bench.write("result", "OK");
    bench.run(&["run", "stream_order", "--repeat=2", "--write-expect=known"]).exits(1);
    assert!(
        bench.read("known").ends_with("\nstream_order flaky own-result crash call=exit signal=SIGSEGV\n")
    );
    for (result, exit) in [("OK", 0), ("OK", 0), ("FAIL hang call=x", 1), ("FAIL hang call=x", 1)] {
        bench.write("result", result);
        bench.run(&["run", "stream_order", "--expect=known"]).exits(exit).omits("warning");
    }
}

#[test]
fn a_run_of_some_cases_removes_no_line_that_is_about_others_too() {
    let bench = Bench::new();
    bench.probe_with_cases("stream_order", &["a OK", "b FAIL hang call=x"]);
    for (word, line) in [
        ("stream_order/a", "stream_order/* fail\n"),
        ("stream_order/a", "stream_order fail\n"),
        ("stream_order", "*/a skip\n"),
    ] {
        bench.write("known", line);
        bench.run(&["run", word, "--write-expect=known"]).says("is kept for cases that were not run");
        bench.holds("known", line);
    }
}
