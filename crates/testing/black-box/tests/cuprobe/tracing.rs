//! The answer of `cuprobe trace`, its files, and its way into a guest.

use super::recorder::{trace, with_program};
use super::sshd;
use crate::kit::*;
use nix::sys::signal::Signal;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

#[track_caller]
fn first_suspect(done: &Done) -> &str {
    done.line("SUSPECT ").strip_prefix("SUSPECT call=").unwrap()
}

fn with_good_run(probe: &str) -> Bench {
    let bench = Bench::new();
    bench
        .simulated(&["trace", "--save", "good", "--", probe])
        .run()
        .exits(0)
        .lacks("SUSPECT")
        .ends("STATUS OK");
    bench
}

#[test]
fn an_error_a_crash_an_exit_and_a_hang_are_the_first_suspect_with_and_without_a_good_run() {
    let bench = with_good_run("streams_events_probe");
    for (fault, suspect) in [
        (
            "error call=cuEventRecord code=801",
            "cuEventRecord code=801 error=CUDA_ERROR_NOT_SUPPORTED library=streams_",
        ),
        ("error call=cuMemAlloc code=2 from=2", "cuMemAlloc_v2 code=2 "),
        ("error call=cuInit code=3", "cuInit code=3 "),
        ("error call=cuLaunchKernel code=4", "cuLaunchKernel code=4 "),
        ("error call=cuStreamCreate code=12345", "cuStreamCreate code=12345 library"),
        ("missing call=cuMemAlloc", "cuGetProcAddress_v2 "),
        ("crash call=cuStreamWaitEvent", "cuStreamWaitEvent code=none "),
        ("exit call=cuEventCreate", "cuEventCreate code=none "),
        ("hang call=cuLaunchKernel", "cuLaunchKernel code=none "),
    ] {
        let run = bench
            .faulty(&["trace", "--save", "bad", "--", "streams_events_probe", "--timeout", "2"], fault)
            .run();
        for done in [run, bench.run(&["trace", "--against", "good", "bad"])] {
            assert!(
                first_suspect(done.exits(1).ends("STATUS FAIL")).starts_with(suspect),
                "{fault}\n{}",
                done.stdout
            );
            assert!(done.stdout.rsplit("CALLS ").next().unwrap().lines().count() <= 30);
        }
    }
}

#[test]
fn a_symbol_that_is_not_exported_shows_as_a_call_that_only_the_good_run_made() {
    let bench = with_good_run("wedge_ab");
    let words = ["trace", "--against", "good", "--", "wedge_ab", "--route", "direct"];
    let done = bench.faulty(&words, "missing call=cuMemAlloc").run();
    done.exits(1).lacks("SUSPECT").has("Only the good run made .*: (cuGetProcAddress )?cuMemAlloc ");
}

#[test]
fn a_program_that_exits_with_0_from_inside_a_call_has_not_passed() {
    let floor = dist("bench/floor").display().to_string();
    let done = Bench::new().faulty(&["trace", "--", &floor], "exit call=cuDeviceGet").run();
    done.exits(1).has("PROGRAM floor exited with 0").has("SUSPECT call=cuDeviceGet code=none");
}

#[test]
fn another_machine_is_no_difference_but_a_wrong_answer_is_though_the_program_passes() {
    let bench = with_good_run("stream_order");
    let done = bench
        .simulated(&["trace", "--against", "good", "--", "stream_order"])
        .run_on("devices=2 cc=8.0 free=2000");
    done.exits(0).has("DIFFERENCES count=0").lacks("SUSPECT|MACHINE");

    let asks = "from ctypes import *; cuda = CDLL('libcuda.so.1'); out = byref(c_long()); cuda.cuInit(0)
cuda.cuDeviceGet(out, 99); cuda.cuDeviceGetAttribute(out, 1, 0); cuda.cuDeviceTotalMem_v2(out, 0)";
    bench.simulated(&["trace", "--save", "good", "--", "python3", "-c", asks]).run().exits(0);
    let under =
        |fault| bench.faulty(&["trace", "--against", "good", "--", "python3", "-c", asks], fault).run();
    under("skip call=cuDeviceTotalMem").exits(0).lacks("SUSPECT");
    let wrong = under("skip call=cuDeviceGetAttribute,cuDeviceGet");
    wrong
        .exits(1)
        .has("DIFFERENCES count=2 first=cuDeviceGet code=0")
        .says("where the good run got code=101");
    wrong.says("It gave code=0 value=0, where the good run got value=1024");
    under("error call=cuDeviceGet code=1").exits(1).has("DIFFERENCES count=1 first=cuDeviceGet code=1");
}

/// For an address that it does not know, NVIDIA's driver succeeds, and some of its answers vary.
#[test]
fn an_answer_that_a_healthy_driver_may_leave_unwritten_is_no_difference() {
    let bench = Bench::new();
    let asks = "import sys; from ctypes import *; out = c_long(int(sys.argv[1]))
for attribute in sys.argv[2:]: CDLL('libcuda.so.1').cuPointerGetAttributes(1, byref(c_int(int(attribute))), byref(pointer(out)), 8)";
    let run = |flag, before, attributes: &[&str]| {
        let words = [&["trace", flag, "good", "--", "python3", "-c", asks, before], attributes].concat();
        bench.faulty(&words, "skip call=cuPointerGetAttributes").run()
    };
    let (memory_type, others) = ("2", ["6", "10", "11", "12", "13", "16", "17", "19"]);
    run("--save", "0", &[&others[..], &[memory_type]].concat()).exits(0);
    run("--against", "1", &others).exits(0).has("CALLS count=8 ");
    run("--against", "1", &[memory_type]).exits(1).has("DIFFERENCES count=1 ");
}

#[test]
fn errors_that_healthy_programs_get_count_only_if_the_program_gave_up_there() {
    let bench = with_program();
    trace(&bench, "-- ./traced too-much 1").run().exits(0).lacks("SUSPECT");
    trace(&bench, "-- ./traced too-much 2").run().exits(1).lacks("SUSPECT").says("too: cuMemAlloc_v2 gave 2");
    trace(&bench, "-- ./traced too-much")
        .run()
        .exits(1)
        .has_exactly(1, "SUSPECT")
        .has("SUSPECT call=cuMemAlloc_v2 code=2 ");

    let bench = with_good_run("streams_events_probe");
    let words = ["trace", "--against", "good", "--", "streams_events_probe"];
    bench
        .faulty(&words, "error call=cuLibraryGetKernel code=500")
        .run()
        .has("SUSPECT call=cuLibraryGetKernel code=500 ");
}

#[test]
fn a_sticky_error_points_at_the_launches_since_the_last_good_wait_and_sync_finds_the_one() {
    let bench = with_program();
    let done = trace(&bench, "-- ./traced stray").run();
    done.has_exactly(1, "SUSPECT").has("SUSPECT call=cuStreamSynchronize code=700 .* times=2");
    assert_eq!(done.lines("      "), ["      later", "      stray"]);
    let done = trace(&bench, "--sync -- ./traced stray").run();
    done.has_exactly(1, "SUSPECT").has("SUSPECT call=cuLaunchKernel code=700 .* kernel=stray$");
}

#[test]
fn the_timeout_ends_a_program_that_polls_for_ever_and_all_that_it_started() {
    let bench = with_program();
    bench.script("wrapper", "(trap '' TERM; exec ./traced polls) & echo $! >pid; wait");
    let done = trace(&bench, "--timeout 3 -- ./wrapper").run();
    done.exits(1).has("PROGRAM wrapper was ended at its --timeout").has("SUSPECT call=cuEventQuery code=600");
    await_death(bench.await_file("pid"));
}

#[test]
fn ctrl_c_gives_the_answer_here_and_from_a_guest_though_the_program_cannot_obey() {
    let bench = Bench::new();
    let hangs =
        "import ctypes; cuda = ctypes.CDLL('libcuda.so.1'); print('about to', flush=True); cuda.cuInit(0)";
    // As with ssh, Ctrl-C reaches the process that carries this connection, and not the guest.
    let relayed = r#"relay() { setsid "$@" | cat; }; relay"#;
    for way in [&[][..], &["--via", "env"], &["--via", relayed]] {
        let words = [&["trace"], way, &["--", "python3", "-c", hangs]].concat();
        let mut running = bench.faulty(&words, "hang call=cuInit").process_group(0).start();
        running.await_line("about to");
        let mut fault = [0; 5];
        std::io::Read::read_exact(running.child.stderr.as_mut().unwrap(), &mut fault).unwrap();
        nix::sys::signal::killpg(running.parent(), Signal::SIGINT).unwrap();
        let done = running.finish();
        done.has("PROGRAM python3 was interrupted").has("SUSPECT call=cuInit code=none");
        assert_eq!(done.status.signal(), Some(Signal::SIGINT as i32), "{way:?}");
    }
}

#[test]
fn an_interrupted_program_may_take_its_time_and_gets_a_schedulers_signal() {
    let bench = with_program();
    let handlers = "trap 'echo progress' USR1; trap 'sleep 3; echo saved; exit' TERM";
    bench.script("saver", &format!("{handlers}; ./traced -; echo ready; while :; do sleep 0.1; done"));
    let mut running = trace(&bench, "-- ./saver").start();
    running.await_line("ready");
    signal(running.parent(), Signal::SIGUSR1);
    running.await_line("progress");
    running.stop(Signal::SIGTERM).has("saved").has("PROGRAM saver was interrupted");
}

#[test]
fn the_cases_that_it_names_make_the_call_and_what_no_case_makes_is_listed() {
    let bench = Bench::new();
    let done = bench
        .faulty(&["trace", "--", "graph_replay", "--case", "list_nodes"], "error call=cuGraphNodeGetType")
        .run();
    let command = done.line("CASES").strip_prefix("CASES that make cuGraphNodeGetType: cuprobe ").unwrap();
    let words: Vec<_> = command.split(' ').collect();
    bench.faulty(&words, "error call=cuGraphNodeGetType").run().exits(1).says("graph_replay/list_nodes");

    let flags = "from ctypes import *; cuda = CDLL('libcuda.so.1'); out = c_void_p(); cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(byref(out), 0); cuda.cuCtxSetCurrent(out); cuda.cuEventCreate(byref(out), 6)";
    let done = bench.simulated(&["trace", "--", "python3", "-c", flags]).run();
    done.has(r"UNTESTED by any case: cuEventCreate\(CU_EVENT_INTERPROCESS\)$");
    trace(&with_program(), "-- ./traced every-kind")
        .run()
        .has("CASES none makes cuFuture")
        .has("UNTESTED.* cuFuture ");
}

#[test]
fn the_table_of_cases_is_current() {
    let table = std::fs::read_to_string(root().join("crates/cuprobe/src/trace/coverage.txt")).unwrap();
    let now = Command::new(root().join("scripts/list-coverage.py")).run();
    assert_eq!(now.exits(0).stdout, table, "run `make coverage`");
}

#[test]
fn a_look_up_that_the_good_run_missed_too_is_no_difference() {
    let bench = with_program();
    trace(&bench, "--save good -- ./traced looks-up").run().exits(0);
    trace(&bench, "--against good -- ./traced looks-up").run().exits(0).has("DIFFERENCES count=0$");
    let done = trace(&bench, "--against good -- ./traced looks-up").env("LACKS_INIT", "1").run();
    done.exits(1).has("SUSPECT call=cuGetProcAddress_v2 code=0 ");
}

/// PyTorch on an H200: healthy, and under two builds of lupine.
#[test]
fn stored_traces_of_a_real_program_open_and_name_their_call() {
    let bench = Bench::new();
    for name in ["healthy", "occupancy", "table"] {
        shell(&bench.path(""), &format!("gzip -dc '{}/{name}-v1.trace.gz' >{name}", fixtures().display()));
    }
    bench.run(&["trace", "healthy"]).exits(0).lacks("SUSPECT|WARNING");
    bench.run(&["trace", "--against", "healthy", "healthy"]).exits(0).lacks("SUSPECT");
    for (name, suspect) in
        [("occupancy", "cuOccupancyMaxActiveClusters code=46 "), ("table", "table-1734dc26[4] code=801 ")]
    {
        for done in [bench.run(&["trace", name]), bench.run(&["trace", "--against", "healthy", name])] {
            assert!(first_suspect(done.exits(1)).starts_with(suspect), "{}", done.stdout);
        }
    }
    let text = bench.run(&["trace", "--show", "table"]);
    text.exits(0)
        .has_exactly(2428, r"\d+\.\d{6} p1 t1 ")
        // Nearly all of these are in short records.
        .has_exactly(199, r".* cuCtxGetCurrent -> code=0 context=context1 ")
        .says("attribute=CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION cluster_x=");
}

#[test]
fn perfetto_gets_a_track_for_each_thread_and_an_open_slice_for_a_call_in_flight() {
    let bench = with_program();
    trace(&bench, "--perfetto events -- ./traced threads 2").run().exits(0);
    let count = |phase: &str| {
        bench.json("events")["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|event| event["ph"] == phase)
            .count()
    };
    assert_eq!((count("M"), count("X"), count("B")), (110, 121, 0));
    bench.faulty(&["trace", "--save", "t", "--", "wedge_ab"], "crash call=cuLaunchKernel").run().exits(1);
    assert_eq!(bench.run(&["trace", "--perfetto", "events", "t"]).exits(0).stdout, "");
    assert_eq!(count("B"), 1);
    bench.holds("events", r#""kernel":"vadd""#);
}

#[test]
fn a_good_run_that_stopped_early_proves_no_comparison() {
    let bench = Bench::new();
    for fault in ["crash call=cuLaunchKernel", "exit call=cuLaunchKernel"] {
        bench.faulty(&["trace", "--save", "stopped", "--", "wedge_ab"], fault).run().exits(1);
        let done = bench.simulated(&["trace", "--against", "stopped", "--", "wedge_ab"]).run();
        done.exits(125).complains("it may be no good run").has("DIFFERENCES count=0").ends("STATUS FAIL");
    }
}

#[test]
fn a_damaged_trace_gives_what_can_be_read_and_never_a_pass() {
    let bench = with_good_run("wedge_ab");
    let whole = std::fs::read(bench.path("good")).unwrap();
    bench.write("cut", &whole[..(64 << 10) + 3000]);
    bench
        .run(&["trace", "--show", "cut"])
        .exits(125)
        .has("0.000000 p1 t1 cuDriverGetVersion")
        .complains("damaged or cut");
    bench
        .run(&["trace", "--against", "good", "cut"])
        .exits(125)
        .has("WARNING the trace is damaged")
        .ends("STATUS FAIL");
    bench.run(&["trace", "--against", "cut", "good"]).complains("cut: the trace is damaged");
    bench.write("start", &whole[..70]);
    bench.run(&["trace", "start"]).refuses("its start is damaged or cut");
    std::fs::File::options().write(true).open(bench.path("cut")).unwrap().set_len(1 << 40).unwrap();
    bench.run(&["trace", "cut"]).refuses("is longer than");
}

#[test]
fn bad_usage_is_refused_before_anything_is_run_or_lost() {
    let bench = with_good_run("wedge_ab");
    let before = bench.read("good");
    bench.write("notes", "mine");
    for (line, complaint) in [
        ("--sync", "give `-- COMMAND`"),
        ("good -- touch ran", "not both"),
        ("--sync good", "--sync needs `-- COMMAND`"),
        ("--max-size 0 -- touch ran", "from 1 to 16384"),
        ("--save notes -- touch ran", "is not an earlier result"),
        ("--perfetto good good", "is not an earlier result"),
        ("--save - -- touch ran", "needs a file"),
        ("--save good --against ./good -- touch ran", "name the same file"),
        ("--against notes -- touch ran", "is not a trace"),
        ("--show /dev/zero", "must be a plain file"),
        ("--libcuda absent -- touch ran", "absent: No such file"),
        ("--save good -- absent", "no such program"),
    ] {
        bench
            .simulated(&[&["trace"], &line.split(' ').collect::<Vec<_>>()[..]].concat())
            .run()
            .refuses(complaint);
    }
    assert!(!bench.path("ran").exists() && bench.read("notes") == "mine" && bench.read("good") == before);
}

#[test]
fn no_call_is_125_with_the_likely_reason_and_leaves_nothing_behind() {
    let bench = Bench::new();
    bench.script("bin/sudo", "exit 0");
    bench.write("tmp/mine", "");
    for (program, reason) in
        [("true", "may not use the GPU"), ("false", "may have ended before"), ("sudo", "sudo does not pass")]
    {
        let done = bench.simulated(&["trace", "--", program]).env("TMPDIR", bench.path("tmp")).run();
        done.exits(125).has("PROBLEM no driver call was seen").says(reason).ends("STATUS FAIL");
    }
    assert_eq!(bench.path("tmp").read_dir().unwrap().count(), 1);
    bench.script("modes", "stat -c %a tmp/cuprobe.*");
    let mut careless = with_simulator(bench.sh("umask 0; TMPDIR=tmp ./cuprobe trace -- ./modes"));
    careless.run().has_exactly(2, "700$");
    bench.run(&["trace", "--libcuda", "bin/sudo", "--", "true"]).exits(125).complains("is not a CUDA driver");
}

#[test]
fn over_ssh_the_output_comes_unchanged_and_the_trace_is_saved_and_compared_here() {
    let Some(bench) = sshd::guest() else { return };
    let library = dist("sim/libcuda.so.1").display().to_string();
    let remote = bench.path("remote").display().to_string();
    let in_guest = |words: &[&str]| {
        let way = ["trace", "--ssh", "guest", "--remote-dir", &remote, "--libcuda", &library];
        bench.command_of(dist("cuprobe")).args(way).args(words).run()
    };
    bench.write("remote/mine", "");
    in_guest(&["--save", "good", "--", "wedge_ab"]).exits(0).has("CONCLUSION no-wedge");
    bench.run(&["trace", "--show", "good"]).exits(0).says("kernel_name=vsub");
    in_guest(&["--against", "good", "--", "wedge_ab"]).exits(0).has("DIFFERENCES count=0");
    let done = in_guest(&["--", "printf", "%s\\n\\n \\rend", AWKWARD]);
    assert!(
        done.exits(125).stdout.starts_with(&format!("{AWKWARD}\n\n \rend\nCALLS count=0")),
        "{}",
        done.stdout
    );
    in_guest(&["--", "absent"]).refuses("no such program");
    assert_eq!(bench.path("remote").read_dir().unwrap().count(), 1);
}

/// The program widens its pipe and ends at once. What it leaves behind never stops writing to the other.
#[test]
fn from_a_guest_all_output_comes_though_the_link_is_slow_and_a_process_outlives_the_program() {
    let bench = Bench::new();
    let program = "import fcntl, os, subprocess, sys
fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 1 << 20)
subprocess.Popen('while echo more >&2; do sleep 0.1; done', shell=True)
sys.stdout.write(100_000 * 'a line\\n')";
    let link = "import os, time
while piece := os.read(0, 1 << 15):
    os.write(1, piece)
    time.sleep(len(piece) / 200_000)";
    bench.script("slow", &format!(r#""$@" | python3 -c '{link}'"#));
    let done = bench.simulated(&["trace", "--via", "./slow", "--", "python3", "-c", program]).run();
    assert_eq!(done.stdout.matches("a line\n").count(), 100_000, "{}", done.stderr);
}
