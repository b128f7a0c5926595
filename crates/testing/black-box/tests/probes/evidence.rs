//! What a probe says of where it ran, and of a hang, a crash and the kernel's log.

use crate::kit::*;
use probe_core::contract::field;
use std::process::{Command, Stdio};

fn output_of(script: &str) -> String {
    shell(&root(), script).stdout.trim_end().into()
}

#[test]
fn the_opening_lines_are_enough_for_a_bug_report() {
    let before = output_of("date -u +%FT%T");
    let done = probe("wedge_ab --device 1").env("TZ", "Asia/Tokyo").run_on("devices=3");
    let after = output_of("date -u -d '1 second' +%FT%T");
    done.verdict("pass").has("COMMAND .*/wedge_ab'? --device 1$");
    done.has("GPU number=1 pci=0000:1b:00 others_not_tested=2$");
    let system = done.line("SYSTEM");
    assert_eq!(field(system, "kernel").unwrap(), output_of("uname -r"));
    assert!((&*before..&*after).contains(&field(system, "time").unwrap()), "{before} {system}");
}

#[test]
fn the_command_line_can_be_pasted_into_a_shell_and_starts_no_line_of_its_own() {
    let hook = "it's $(not) `run` BAD bad=1 NOWRITE\nSTATUS FAIL";
    let done = probe("wedge_ab --on-failure").arg(hook).run();
    done.lacks("COMMAND .*(BAD|bad=|NOWRITE)");
    let words = done.verdict("pass").line("COMMAND").strip_prefix("COMMAND").unwrap();
    assert_eq!(output_of(&format!("set -- {words}; printf %s \"$3\"")), hook.replace('\n', " "));
}

#[test]
fn a_layer_that_cannot_say_where_its_gpu_is_gets_tested() {
    let done =
        faulty("wedge_ab", "missing call=cuDeviceGetCount; error call=cuDeviceGetAttribute from=4").run();
    done.verdict("pass").has("GPU number=0 pci=unknown others_not_tested=unknown$");
}

#[test]
fn a_hang_shows_each_thread_and_its_system_call() {
    let done = tricky("wedge_ab --timeout 1", "stuck-ioctl").run();
    done.verdict("hang call=cuCtxSynchronize");
    let stuck = done.line("THREAD");
    let fields = ["call", "spins", "syscall", "request"].map(|key| field(stuck, key).unwrap());
    assert_eq!(fields, ["cuCtxSynchronize", "no", "ioctl", "0x540a"], "{stuck}");
    assert!(field(stuck, "device").unwrap().starts_with("/dev/pts/"), "{stuck}");
    done.has(r"THREAD id=\d+ name=a_filler call=none state=S spins=no syscall=write wchan=");

    let may_read_stacks = std::fs::read("/proc/self/stack").is_ok();
    assert_eq!(
        field(stuck, "stack").is_some_and(|stack| stack.contains("tty_ioctl,")),
        may_read_stacks,
        "{stuck}"
    );
}

#[test]
fn a_hang_tells_a_thread_that_spins_from_one_that_waits() {
    tricky("wedge_ab --timeout 1", "spin")
        .run()
        .has("THREAD .* call=cuCtxSynchronize state=R spins=yes syscall=running");
    faulty("wedge_ab --timeout 1", "hang call=cuLaunchKernel")
        .run()
        .has("THREAD .* call=cuLaunchKernel state=S spins=no syscall=futex ");
}

#[test]
fn the_threads_of_a_peer_and_of_a_query_that_never_ends_are_shown_too() {
    let done = faulty("context_churn --case ipc --timeout 1", "hang call=cuIpcOpenMemHandle").run();
    let peer = field(done.line("HANG"), "pid").unwrap();
    assert!(done.line("THREAD").starts_with(&format!("THREAD id={peer} ")), "{}", done.stdout);
    done.has("THREAD .* call=none .* syscall=(read|recvfrom) ");
    faulty("stream_order --case stream_query --timeout 1", "error call=cuStreamQuery code=600")
        .run()
        .has("THREAD");
}

#[test]
fn a_crash_shows_its_thread_its_address_and_its_place_in_a_library() {
    let done = tricky("wedge_ab", "helper-crash").run();
    let line = done.verdict("crash call=none signal=SIGSEGV").line("SIGNAL SIGSEGV");
    assert_eq!(field(line, "address"), Some("0x18"));
    assert_eq!(field(line, "library"), tricks().canonicalize().unwrap().to_str());
    let mut addr2line = Command::new("addr2line");
    let function = addr2line.arg("-fe").arg(tricks()).arg(field(line, "offset").unwrap()).run();
    assert_eq!(function.stdout.lines().next(), Some("crash"), "{line}");

    let traced = tricky("wedge_ab --trace", "helper-crash").run();
    let thread_in = |head| field(traced.line(head), "thread").unwrap();
    assert_ne!(thread_in("SIGNAL"), thread_in("TRACE cuCtxSynchronize"));
}

#[test]
fn a_raised_signal_has_no_address_and_a_peers_crash_is_shown_too() {
    faulty("wedge_ab", "crash call=cuInit").run().has("SIGNAL SIGSEGV .* address=none .* library=.*libc");
    let done = tricky("context_churn --case ipc --case threads", "peer-crashes").run();
    done.verdict("crash call=cuInit signal=SIGSEGV").has("SIGNAL .* address=0x28 ").has("CASE threads OK");
    tricky("context_churn --case ipc --no-fork", "peer-crashes")
        .run()
        .verdict("crash call=cuInit signal=SIGSEGV");
}

#[test]
fn a_stray_write_cannot_make_the_parent_kill_another_process() {
    let mut bystander = Command::new("sleep").arg("600").start();
    let done = tricky("victory_atomics", "stray-write").env("FILL", bystander.child.id().to_string()).run();
    done.complains("OVERWRITTEN").lacks("SIGNAL");
    assert_eq!(bystander.child.try_wait().unwrap(), None);
}

#[test]
fn a_crashed_worker_that_outlives_sigkill_is_still_a_crash() {
    let mut command = faulty("wedge_ab --timeout 2", "crash call=cuLaunchKernel");
    let mut running = command.env("PROBE_PAUSE_ON_FAILURE", "1").stdin(Stdio::piped()).start();
    running.await_line("ON_FAILURE");
    let worker = running.worker();
    // The end of the input ends the pause.
    let done = running.finish_with_unkillable(worker);
    done.verdict("crash call=cuLaunchKernel signal=SIGSEGV").has("UNKILLABLE").lacks("HANG");
    done.has_exactly(1, "ON_FAILURE");
}

#[test]
fn what_proc_withholds_is_unknown_and_holds_up_no_verdict() {
    let hung = tricky("wedge_ab --timeout 1", "spin").env("PROC", "hidden").run();
    hung.verdict("hang call=cuCtxSynchronize").has("THREAD .* state=unknown spins=unknown syscall=unknown ");
    let crashed = tricky("wedge_ab", "helper-crash").env("PROC", "stuck").run();
    crashed.verdict("crash call=none signal=SIGSEGV").has("SIGNAL SIGSEGV .* library=unknown$");
}

#[test]
fn a_child_of_the_driver_does_not_move_the_blame_for_a_crash() {
    tricky("wedge_ab", "helper-crash-after-fork").run().verdict("crash call=none signal=SIGSEGV");
}

#[test]
fn a_layer_may_take_a_backtrace_although_a_probe_has_no_unwind_tables() {
    tricky("wedge_ab", "backtrace").run().verdict("pass").complains("FRAMES ");
}

fn with_kernel_log(line: &str, trick: &str, records: &str) -> Done {
    let log = file_with("3,1,1000000,-;NVRM: Xid (PCI:0000:1a:00): 13, from an earlier run\n");
    tricky(line, trick).env("KERNEL_LOG", log.path()).env("RECORDS", records).run()
}

#[test]
fn a_failure_adds_what_nvidias_modules_have_logged_since_the_run_began() {
    let records = "4,2,12000034,-;NVRM: Xid (PCI:0000:1a:00): 79, BAD_TRAP bad=1\n SUBSYSTEM=pci\n\
                   6,3,12000035,-;eth0: link is up\n\
                   4,4,12000036,-,caller=T1;nvidia-uvm: a fault\n";
    let expected = [
        "KERNEL [12.000034] NVRM: Xid (PCI:0000:1a:00): 79, Bad_TRAP bad:1",
        "KERNEL [12.000036] nvidia-uvm: a fault",
    ];
    for (flags, trick) in
        [("", "launch-fails"), ("--no-fork", "launch-fails"), ("--timeout 1", "spin"), ("", "helper-exit")]
    {
        let done = with_kernel_log(&format!("victory_atomics {flags}"), trick, records);
        assert_eq!(done.has("STATUS FAIL").lines("KERNEL"), expected, "{trick} {flags}");
    }
    with_kernel_log("victory_atomics", "none", records).verdict("pass").lacks("KERNEL");
}

#[test]
fn a_flood_in_the_kernels_log_is_cut_short() {
    let done =
        with_kernel_log("victory_atomics", "launch-fails", &"4,2,1000,-;NVRM: again and again\n".repeat(100));
    done.has("KERNEL and 88 more; see dmesg$").has_exactly(13, "KERNEL");
}
