//! What the recorder sees of a program, and that the program sees nothing of the recorder.

use crate::kit::*;
use nix::sys::signal::Signal;
use regex_lite::Regex;
use std::collections::BTreeMap;
use std::process::Command;

/// A bench with `traced.c` as `./traced`, and the driver that it is linked with in `lib/`.
pub fn with_program() -> Bench {
    let bench = Bench::new();
    compile_library(&bench.path("lib/libcuda.so.1"), &["-Wl,-soname,libcuda.so.1", "future_driver.c"]);
    let mut cc = bench.command_of("cc");
    cc.arg(fixtures().join("traced.c"))
        .args(["lib/libcuda.so.1", "-pthread", "-ldl", "-o", "traced"])
        .run()
        .exits(0);
    bench
}

/// `cuprobe trace` and these words.
pub fn trace(bench: &Bench, line: &str) -> Command {
    let mut command = bench.command(&["trace"]);
    command.args(line.split(' ')).env("LD_LIBRARY_PATH", bench.path("lib"));
    command
}

/// The calls in what `--show` has printed, without their times and threads.
fn shown(done: &Done) -> Vec<&str> {
    done.lines(r"\d+\.\d{6} p").into_iter().filter_map(|line| line.splitn(4, ' ').last()).collect()
}

/// The same without how long each took, and without its caller.
fn untimed(done: &Done) -> Vec<&str> {
    shown(done).iter().map(|call| &call[..call.find(" us=").or(call.find(" caller=")).unwrap()]).collect()
}

/// Takes the output of `traced every-kind`, and of the same under `trace --show`.
pub fn assert_every_kind_is_passed_on_and_seen(plain: &Done, traced: &Done) {
    plain.has("init 0 1").has("future 2105 0.25 0.5").has("same address 1").has_exactly(2, "checked 1");
    assert!(traced.stdout.starts_with(&plain.stdout), "{}{}", traced.stdout, traced.stderr);
    let calls = shown(traced);
    for start in [
        "cuFuture -> code=801 error=CUDA_ERROR_NOT_SUPPORTED",
        "cuTexRefSetMipmapLevelClamp texture_reference=texturereference1 lowest=1.5 highest=2.5 -> code=0",
        "cuIpcOpenMemHandle_v2 flags=CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS -> code=0 address=memory1",
        "cuMemcpyHtoD_v2 to=memory2+0x10 from=0x",
        "cuLaunchKernel function=kernel1 grid_x=1 grid_y=2 grid_z=3 block_x=4 block_y=5 block_z=6 shared_bytes=7 stream=stream1 ->",
        "cuGetErrorString code=CUDA_ERROR_INVALID_VALUE -> code=0 text= ",
        "cuGraphGetNodes graph=graph1 count=1 -> code=0 nodes=node1 count=9 ",
        "cuStreamCreate_v2 -> code=0",
        "cuLaunchKernel_ptsz function=kernel2 ",
        "table-1734dc26[4] -> code=801",
        "table-c693336e[0] -> code=0",
    ] {
        assert!(calls.iter().any(|call| call.starts_with(start)), "no {start} in {calls:#?}");
    }
    // The driver's own call inside cuMemAlloc is not the program's.
    traced.omits("cuCtxGetCurrent").says("caller=traced kernel_name=a_name_\n").has("CALLS count=25 ");
}

#[test]
fn every_kind_of_call_is_passed_on_unchanged_and_seen_and_no_data_is_kept() {
    let bench = with_program();
    let plain = bench.command_of("./traced").arg("every-kind").env("LD_LIBRARY_PATH", "lib").run();
    let mut command = trace(&bench, "--show --save t -- ./traced every-kind secret-argument");
    let traced = command.env("TOKEN", "secret variable").run();
    assert_every_kind_is_passed_on_and_seen(&plain, traced.exits(0).says("text=no_error"));
    assert!(!bench.read("t").contains("secret") && !bench.read("t").contains(env!("CARGO_TARGET_TMPDIR")));
}

#[test]
fn a_call_that_is_made_again_keeps_its_own_arguments_result_and_answers() {
    let done = trace(&with_program(), "--show -- ./traced repeats").run();
    let calls: Vec<_> = untimed(&done)[1..].iter().map(|call| &call[18..]).collect();
    let mut expected = ["context=null -> code=0 device=0"; 11];
    expected[2] = "context=null -> code=0 device=1";
    expected[4] = "context=null -> code=46 error=CUDA_ERROR_DEVICE_UNAVAILABLE";
    expected[7] = "context=context1 -> code=0 device=1";
    expected[9] = "device=null context=null -> code=0";
    assert_eq!(calls, expected);
}

#[test]
fn a_call_that_is_made_again_keeps_each_of_two_answers() {
    let done = trace(&with_program(), "--show -- ./traced pairs").run();
    let answers = |call: &str| -> Vec<bool> {
        let fields = call[call.find("code=0 ").unwrap()..].split(' ');
        fields.skip(1).map(|field| field.ends_with("=1") || field.ends_with("_SPIN")).collect()
    };
    let seen: Vec<_> = untimed(&done)[1..].iter().map(|call| answers(call)).collect();
    let mut expected = [[false, false]; 14];
    expected[4..6].fill([true, false]);
    expected[10..12].fill([false, true]);
    assert_eq!(seen, expected, "{}", done.stdout);
}

#[test]
fn a_call_that_two_libraries_make_in_turn_keeps_its_own_caller() {
    let done = trace(&with_program(), "--show -- ./traced callers").run();
    let callers: Vec<_> = shown(&done)[1..].iter().filter_map(|call| call.split("caller=").nth(1)).collect();
    assert_eq!(callers, ["traced", "libc.so.6"].repeat(5));
}

#[test]
fn a_call_that_is_made_again_is_timed_if_it_stalls_or_follows_a_slow_one() {
    let done = trace(&with_program(), "--show -- ./traced stalls").run();
    let micros =
        |call: &&str| call.split(' ').find_map(|field| field.strip_prefix("us=")?.parse::<u64>().ok());
    let times: Vec<_> = shown(&done)[1..].iter().map(micros).collect();
    assert_eq!(times.len(), 200);
    assert!(times[99] >= Some(499_000), "{times:?}");
    assert!(times[100..105].iter().all(Option::is_some), "{times:?}");
}

#[test]
fn every_thread_and_child_is_seen_and_threads_that_have_ended_pass_their_blocks_on() {
    let bench = with_program();
    bench.script("both", "./traced threads 3000; ./traced threads 1");
    let done = trace(&bench, "--max-size 4 --save t -- ./both").run();
    done.exits(0).has("CALLS count=30212 threads=220 processes=4 ").lacks("WARNING");
    let times: Vec<f64> =
        trace(&bench, "--show t").run().stdout.lines().map(|line| line[..8].parse().unwrap()).collect();
    assert!(times.len() == 30212 && times.is_sorted());
}

#[test]
fn the_recorder_is_as_portable_as_a_probe() {
    let check = r#""$0" "${LD_LIBRARY_PATH%%:*}/libcuprobe-recorder.so" && echo portable"#;
    let script = root().join("scripts/check-portable.sh").display().to_string();
    Bench::new().simulated(&["trace", "--", "sh", "-c", check, &script]).run().has("portable$");
}

#[test]
fn the_same_symbols_are_present_and_missing() {
    let bench = Bench::new();
    let names = ["cuInit", "cuMemAlloc_v2", "cuMemAllocAsync", "cuFuture", "cuprobe_fault_driver"];
    let ask =
        "import ctypes, sys; print([hasattr(ctypes.CDLL('libcuda.so.1'), name) for name in sys.argv[1:]])";
    let traced = [&["trace", "--", "python3", "-c", ask], &names[..]].concat();
    bench.faulty(&traced, "missing call=cuMemAlloc").run().has(r"\[True, False, True, False, True\]");
    bench.simulated(&traced).run_on("r450").has(r"\[True, True, False, False, False\]");
    let other_name = ["trace", "--", "python3", "-c", "import ctypes; ctypes.CDLL('libcuda.so').cuInit(0)"];
    bench.simulated(&other_name).run().complains("libcuda.so: cannot open");
    let library = dist("sim/libcuda.so.1").display().to_string();
    bench.run(&[&["trace", "--libcuda", &library], &other_name[1..]].concat()).has("CALLS count=1 ");
}

/// Each thread's calls, from the lines that match. Two logs may differ on which of two threads called first.
fn calls_by_thread<'a>(done: &'a Done, pattern: &str) -> Vec<Vec<&'a str>> {
    let mut threads: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for line in Regex::new(pattern).unwrap().captures_iter(&done.stdout) {
        let call = line.name("call").unwrap().as_str();
        threads.entry(line["thread"].into()).or_default().push(call);
    }
    // The logs name their threads differently, so both are put in the order of the lists themselves.
    let mut lists: Vec<_> = threads.into_values().collect();
    lists.sort();
    lists
}

#[test]
fn a_probe_makes_under_the_recorder_the_calls_that_it_says_by_both_routes() {
    let bench = Bench::new();
    for route in ["runtime", "direct"] {
        let done = bench
            .simulated(&["trace", "--show", "--", "streams_events_probe", "--trace", "--route", route])
            .run();
        done.exits(0).lacks("SUSPECT");
        let said = calls_by_thread(&done, r"(?m)^TRACE (?<call>cu\w+) time=\S+ thread=(?<thread>\d+)");
        let seen = calls_by_thread(&done, r"(?m)^\d+\.\d{6} (?<thread>p\d+ t\d+) (?<call>\S+)");
        assert!(seen.len() > 1 && seen.iter().any(|calls| calls.len() > 20), "{seen:?}");
        assert_eq!(seen, said);
    }
}

/// It refuses what the simulator would accept, so a recorder behind it would see no error.
const INTERPOSER: &str = r#"#define _GNU_SOURCE
    #include <dlfcn.h>
    #include <string.h>
    static void *next(void *library, const char *name) {
        return ((__typeof__(&next))dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"))(library, name);
    }
    int cuMemAlloc_v2(void *address, long bytes) {
        ((int (*)(void *, long))next(RTLD_NEXT, "cuMemAlloc_v2"))(address, bytes);
        return 801;
    }
    static int hidden(void) { return 46; }
    void *dlsym(void *library, const char *name) { return strcmp(name, "cuDeviceGetCount") ? next(library, name) : hidden; }"#;

#[test]
fn it_stands_in_front_of_a_preloaded_layer_and_of_its_dlsym() {
    let bench = Bench::new();
    bench.write("layer.c", INTERPOSER);
    compile_library(&bench.path("layer.so"), &[&bench.path("layer.c").display().to_string(), "-ldl"]);
    let calls = "from ctypes import *; cuda = CDLL('libcuda.so.1', RTLD_GLOBAL); out = byref(c_long())
print(cuda.cuInit(0), CDLL(None).cuMemAlloc_v2(out, 8), cuda.cuDeviceGetCount(out))";
    let done = bench
        .simulated(&["trace", "--show", "--", "python3", "-c", calls])
        .env("LD_PRELOAD", "./layer.so")
        .run();
    done.has("0 801 46$").has("CALLS count=3 .* into=layer.so,libcuda.so.1");
    done.says("cuMemAlloc_v2 bytes=8 -> code=801").says("cuDeviceGetCount -> code=46");

    // What is preloaded may also be the only libcuda there is.
    compile_layer(&bench.path("whole.so"), &["-Wl,-soname,libcuda.so.1", "layer.c", "-ldl"]);
    for route in ["direct", "runtime"] {
        let mut command = bench.simulated(&["trace", "--show", "--", "wedge_ab", "--route", route]);
        let done = command.env_remove("LD_LIBRARY_PATH").env("LD_PRELOAD", "./whole.so").run();
        done.exits(0).has_exactly(3, ".* cuMemAlloc_v2 bytes").has_exactly(4, ".* cuLaunchKernel function");
    }
}

#[test]
fn it_sees_the_calls_that_a_layer_leaves_to_the_library_behind_it() {
    let bench = Bench::new();
    compile_layer(&bench.path("lib/libcuda.so.1"), &["layer.c", "-ldl"]);
    for route in ["runtime", "direct"] {
        let done = trace(&bench, &format!("--show -- {} --route {route}", dist("wedge_ab").display())).run();
        done.exits(0).has_exactly(3, ".* cuMemAlloc_v2 bytes").has_exactly(4, ".* cuLaunchKernel function");
    }
}

#[test]
fn a_program_keeps_the_library_of_its_runpath_and_an_rpath_is_named_as_a_reason() {
    let bench = with_program();
    for (tags, exit, line) in
        [("enable", 0, "SUSPECT call=cuFuture"), ("disable", 125, "PROBLEM no driver call")]
    {
        let mut cc = bench.command_of("cc");
        cc.arg(fixtures().join("traced.c")).args(["lib/libcuda.so.1", "-pthread", "-ldl", "-o", tags]);
        cc.arg(format!("-Wl,--{tags}-new-dtags,-rpath,$ORIGIN/lib")).run().exits(0);
        let mut command = bench.simulated(&["trace", "--", &format!("./{tags}"), "every-kind"]);
        if exit == 0 {
            command.env_remove("LD_LIBRARY_PATH");
        }
        command.run().exits(exit).has("future 2105").has(line);
    }
}

#[test]
fn an_exception_gets_through_and_later_calls_are_seen() {
    let bench = Bench::new();
    bench.write("driver.cpp", r#"extern "C" int cuInit(unsigned flags) { if (flags) throw 7; return 0; }"#);
    let main = r#"extern "C" int cuInit(unsigned);
        int main() { try { cuInit(1); } catch (int code) { return cuInit(0) + code - 7; } return 1; }"#;
    bench.write("main.cpp", main);
    shell(
        &bench.path(""),
        "mkdir lib; g++ -shared -fPIC driver.cpp -Wl,-soname,libcuda.so.1 -o lib/libcuda.so.1; g++ main.cpp lib/libcuda.so.1",
    );
    trace(&bench, "-- ./a.out").run().exits(0).has("CALLS count=2 ");
}

#[test]
fn it_adds_no_wait_unless_asked_and_then_none_during_a_capture() {
    let bench = with_program();
    let run = |line| trace(&bench, line).env("TELLS_OF_WAITS", "1").run();
    run("-- ./traced capture").exits(0).lacks("waited");
    run("--sync -- ./traced capture").exits(0).has_exactly(1, "waited").has("waited for 0x400");
    run("--sync -- ./traced every-kind").has("waited for 0x2$");
}

#[test]
fn past_the_limit_it_keeps_the_start_the_end_first_errors_and_names_in_flat_memory() {
    let bench = with_program();
    let done = trace(&bench, "--max-size 2 --save t -- ./traced long 200000").run();
    done.exits(0).has("WARNING the middle .* --max-size 2").has("SUSPECT call=cuEventQuery code=400");
    assert_eq!(bench.path("t").metadata().unwrap().len(), 2 << 20);
    let text = trace(&bench, "--show t").run();
    text.has(r"0.000000 p1 t1 cuInit")
        .has(r"# \d+ calls of t1 are not")
        .has(".* cuLaunchKernel .* kernel_name=late$");

    let growth = |done: &Done| done.line("grew by").split(' ').nth(2).unwrap().parse::<i64>().unwrap();
    assert!(growth(trace(&bench, "-- ./traced long 100000").run().lacks("WARNING")) < 1000);
}

#[test]
fn a_trace_without_its_middle_proves_no_comparison_on_either_side() {
    let bench = with_program();
    trace(&bench, "--save whole -- ./traced long 50000").run().exits(0);
    trace(&bench, "--max-size 1 --save part -- ./traced long 50000").run().exits(0);
    trace(&bench, "--against whole whole").run().exits(0);
    for line in ["--against whole part", "--against part whole"] {
        trace(&bench, line).run().exits(125).has("DIFFERENCES count=0").has("PROBLEM only a part");
    }
}

#[test]
fn a_limit_on_files_ends_the_trace_and_not_the_program_and_proves_no_comparison() {
    let bench = with_program();
    trace(&bench, "--save good -- ./traced long 1").run().exits(0);
    bench.script("limited", "ulimit -f 600; exec ./traced long 100000");
    let done = trace(&bench, "-- ./limited").run();
    done.exits(0).has("grew by").has("WARNING the trace ends early, .*File too large");
    trace(&bench, "--against good -- ./limited")
        .run()
        .exits(125)
        .has("DIFFERENCES count=0")
        .ends("STATUS FAIL");
}

#[test]
fn a_full_disk_ends_the_trace_and_not_the_program() {
    let bench = with_program();
    let script = "mkdir disk; mount -t tmpfs -o size=1500k none disk; ./cuprobe trace --save disk/t -- ./traced long 100000";
    if !bench.sh("unshare --map-root-user --mount true").status().unwrap().success() {
        return say_skipped("the test of a full disk", "this account cannot make namespaces");
    }
    let mut command = bench.command_of("unshare");
    let done =
        command.args(["--map-root-user", "--mount", "sh", "-ec", script]).env("LD_LIBRARY_PATH", "lib").run();
    done.exits(0)
        .has("grew by")
        .has("WARNING the trace ends early, .*No space left")
        .has(r"CALLS count=1?\d{5} ");
}

#[test]
fn the_call_in_flight_is_in_the_file_after_cuprobe_itself_is_killed() {
    let bench = Bench::new();
    let mut command =
        bench.faulty(&["trace", "--save", "t", "--", "wedge_ab"], "hang call=cuLaunchKernel from=2");
    let running = command.env("TMPDIR", bench.path("")).start();
    let is_hung = || bench.run(&["trace", "--show", "t"]).stdout.contains("function=kernel2 ");
    eventually("the hang", is_hung);
    running.stop(Signal::SIGKILL);
    let done = bench.run(&["trace", "t"]);
    done.exits(1)
        .has("PROGRAM wedge_ab has no recorded end")
        .has("SUSPECT call=cuLaunchKernel code=none .* kernel=vsub");
    let compared = bench.simulated(&["trace", "--against", "t", "--", "wedge_ab"]).run();
    compared.exits(125).complains("no recorded end").has("PROBLEM only a part");
}
