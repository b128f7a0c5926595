//! `--via`, into a root of its own in new namespaces, and through commands that go wrong.

use super::bisect::{BISECT, PLAIN, fails_if, versions};
use crate::kit::*;
use nix::sys::signal::Signal;
use std::process::Command;

const ENTER: &str = "unshare --map-root-user --mount --pid --fork --root=root";
/// Leaves its process id in `link`, and passes the shell's input on through a process that a test can kill.
pub const BREAKABLE: &str = r#"{ sh -c 'echo $$ >link; exec cat'; } | env"#;
/// For a probe behind that.
pub const BREAK_THE_LINK: &str = "kill $(cat link); sleep 600";

/// A bench whose folder `root` has glibc, the simulator and the five programs that a guest needs.
fn bare_guest() -> Option<Bench> {
    let bench = Bench::new();
    let fill = r#"mkdir -p root/tmp root/bin root/lib
        for tool in sh mktemp head chmod rm; do cp "$(command -v $tool)" root/bin/; done
        for library in $(ldd root/bin/* "$@" | grep -o '/lib[^ :]*' | sort -u); do
            [ ! -e "$library" ] || install -D "$library" "root$library"
        done
        cp "$1" root/lib/"#;
    let files = ["sim/libcuda.so.1", "cuprobe", "wedge_ab"].map(dist);
    bench.command_of("sh").args(["-ec", fill, "sh"]).args(files).run().exits(0);
    if !bench.sh(&format!("{ENTER} sh")).status().unwrap().success() {
        say_skipped("the test in a bare root", "this account cannot make namespaces");
        return None;
    }
    Some(bench)
}

fn into(bench: &Bench, args: &[&str]) -> Command {
    let mut command = bench.command_of(dist("cuprobe"));
    command.args(&args[..1]).args(["--via", ENTER]).args(&args[1..]);
    command
}

#[test]
fn run_doctor_trace_and_bisect_work_in_a_bare_root() {
    let Some(bench) = bare_guest() else { return };
    let ran = into(&bench, &["run", "wedge_ab", "launch_abi", "--json=r.json"]).run();
    ran.exits(0).says("path=/lib/libcuda.so.1").says("RUN ok=2 ");
    assert_eq!(bench.json("r.json")["via"], "(hidden)");
    assert_eq!(bench.path("root/tmp").read_dir().unwrap().count(), 0);

    into(&bench, &["doctor"]).run().exits(0).says("libcuda /lib/libcuda.so.1").ends("STATUS OK");
    into(&bench, &["doctor", "--libcuda=/absent"]).run().exits(125).says("PROBLEM").ends("STATUS FAIL");

    into(&bench, &["trace", "--", "wedge_ab"]).run().exits(0).has(r"CALLS count=\d{3} ");

    bench.write("list", "1\n2\n3\n");
    bench.write("root/bad", "2\n");
    bench.script("p", &format!("read bad </bad\n{}{PASS}", fails_if("$1 -ge $bad", HANG)));
    let search = [&BISECT[..], &PLAIN].concat();
    into(&bench, &search).run().exits(0).ends("BISECT first-bad=2 ");
    bench.run(&search).exits(2).says("with another --via");
}

/// The first connection to this guest closes when the first probe has ended. The next finds this boot id.
fn guest_that_drops_out_between_probes(next_boot: &str) -> Option<Bench> {
    let bench = bare_guest()?;
    let boot_id = "proc/sys/kernel/random/boot_id";
    bench.write(&format!("root/{boot_id}"), "first");
    bench.install(&dist("cuprobe"), "cuprobe");
    bench.probe("victory_atomics", &format!("echo {next_boot} >/{boot_id}; {PASS}"));
    bench.probe("wedge_ab", &format!("echo >>/runs; {PASS}"));
    // In the background, so that only sed holds the output open.
    let first_connection = format!("echo >entered; exec 3<&0; {ENTER} sh <&3 | sed -u /Ended/q &");
    bench.script("enter", &format!("[ -e entered ] && exec {ENTER} sh; {first_connection}"));
    Some(bench)
}

#[test]
fn a_link_that_breaks_between_two_probes_does_not_fail_a_soak() {
    let Some(bench) = guest_that_drops_out_between_probes("first") else { return };
    let soak = bench.start(&["run", "--via=./enter", "--for=1h"]);
    eventually("a second round", || bench.read("root/runs").len() >= 2);
    soak.stop(Signal::SIGTERM).says(" dropouts=1").omits("FAILURE").ends("STATUS OK");
}

#[test]
fn a_guest_that_reboots_between_two_probes_fails_a_soak() {
    let Some(bench) = guest_that_drops_out_between_probes("second") else { return };
    let soak = bench.start(&["run", "--via=./enter", "--for=1h"]);
    eventually("a second round", || bench.read("root/runs").len() >= 2);
    soak.stop(Signal::SIGTERM)
        .ends("STATUS FAIL")
        .says("device=0 victory_atomics: guest-lost")
        .says("it rebooted after this probe had ended")
        .says(" dropouts=1")
        .says("RUN ok=1 failed=1 ");

    let Some(bench) = guest_that_drops_out_between_probes("second") else { return };
    let ran = bench.run(&["run", "--via=./enter", "--for=1h", "--fail-fast"]);
    ran.exits(1).says("Stopped: victory_atomics: this was the first failure");
}

#[test]
fn the_replay_line_leads_the_same_way() {
    let bench = Bench::new();
    bench.probe("wedge_ab", &format!("[ \"$WHERE\" = \"it's here\" ] || exit 125; {WRONG_DATA}"));
    let ran = bench.run(&["run", "--via", "env \"WHERE=it's here\""]);
    bench.sh(ran.exits(1).replay()).run().exits(1).says("wrong-data");
}

#[test]
fn a_command_that_gives_no_shell_leaves_everything_untested_and_says_why() {
    let bench = Bench::with_probe("wedge_ab", PASS);
    bench.script("refuses", "echo 'Error: No such container: gpu' >&2; exit 1");
    bench.script("drops-input", r#""$@" </dev/null"#);
    bench.script("says-nothing", "exec sleep 600");
    bench.script("on-a-terminal", r#"exec script -qec "$*" /dev/null"#);
    for (via, reason) in [
        ("no-such-command", "not found"),
        ("./refuses", "No such container: gpu"),
        ("./drops-input", "as `docker exec` does only with -i"),
        ("exec ./says-nothing", "no answer for 3 s"),
        ("./on-a-terminal", "leave out -t"),
    ] {
        let flags = ["--via", via, "--guest-timeout=3"];
        bench.run(&[&["run"], &flags[..]].concat()).exits(125).says(reason).says("failed=0");
        bench.run(&[&["doctor"], &flags[..]].concat()).exits(125).says(reason);
    }
}

#[test]
fn a_command_that_would_test_this_machine_instead_is_refused() {
    let bench = Bench::with_probe("wedge_ab", PASS);
    for via in ["", " ", "true;", "true &&", "true |"] {
        bench.run(&["run", "--via", via]).exits(2).says("--via takes a command");
    }
    bench.run(&["run", "--via=env", "--ssh=guest"]).exits(2).says("not both");
}

#[test]
fn a_link_that_breaks_while_the_guest_stays_up_is_no_fault_of_the_gpu() {
    let bench = Bench::new();
    let via = format!("--via={BREAKABLE}");
    bench.probe("wedge_ab", &format!("{COUNT}; {}{PASS}", fails_if("$n = 2", BREAK_THE_LINK)));
    let ran = bench.run(&["run", &via, "--repeat=3"]);
    ran.exits(125)
        .says("1 in 2: link-lost")
        .says("Stopped: wedge_ab: the connection was lost")
        .omits("guest-lost");

    bench.probe("wedge_ab", &format!("echo CASE a FAIL hang call=cuInit; sleep 1; {BREAK_THE_LINK}"));
    bench.run(&["run", &via]).exits(1).says("wedge_ab/a: hang call=cuInit").says("RUN ok=0 failed=1");
}

#[test]
fn bisect_holds_a_broken_link_against_no_version() {
    let flaky_link = format!("echo >>runs; n=$(wc -l <runs); {}", fails_if("$((n % 6)) = 0", BREAK_THE_LINK));
    let bench = versions(2, &(flaky_link + &fails_if("$v = 2", HANG)));
    let via = format!("--via={BREAKABLE}");
    let search = [&BISECT[..], &[&via, "--end-runs=5", "--", "./p", "{}"]].concat();
    bench
        .run(&search)
        .exits(0)
        .says("trying again")
        .ends("BISECT first-bad=2 ")
        .omits("LOST")
        .omits("link-lost");
    versions(2, BREAK_THE_LINK).run(&search).exits(125).says("keeps failing").ends("BISECT stopped");
}

#[test]
fn the_wrong_architecture_gets_a_clear_message() {
    let bench = Bench::with_probe("wedge_ab", PASS);
    bench.script("bin/uname", "echo aarch64");
    let ran = bench.run(&["run", "--via=env"]);
    ran.exits(125).says("it is an aarch64 machine, and this cuprobe and its probes are for x86_64");
    bench.script("bin/uname", "echo ppc64le");
    bench.run(&["run", "--via=env"]).exits(125).says("there is no cuprobe for ppc64le");

    bench.script("bin/uname", "echo x86_64");
    let mut for_arm = std::fs::read(dist("launch_abi")).unwrap();
    for_arm[18] = 183;
    bench.write("draft", for_arm);
    bench.install(&bench.path("draft"), "launch_abi");
    for args in
        [&["run", "launch_abi"][..], &["run", "launch_abi", "--via=env"], &["run", "launch_abi/grid_3d"]]
    {
        bench.run(args).exits(125).says("it is built for aarch64, and the machine is x86_64");
    }
}

#[test]
fn a_failure_counts_although_the_link_breaks_while_the_worker_is_held() {
    let bench = Bench::new();
    bench.probe("wedge_ab", "echo ON_FAILURE worker=1 case=a verdict=hang call=cuInit; sleep 600");
    let ran = bench.run(&["run", "--via", BREAKABLE, "--on-failure", "kill $(cat link)"]);
    ran.exits(1).says("wedge_ab/a: hang call=cuInit");
}

#[test]
fn a_command_that_never_answers_is_not_left_running() {
    let bench = Bench::with_probe("wedge_ab", PASS);
    bench.script("says-nothing", "echo $$ >pid; exec sleep 100");
    // A pipeline, since some shells would replace themselves with a lone command.
    bench.run(&["run", "--via", "cat | ./says-nothing", "--guest-timeout=2"]).exits(125);
    await_death(bench.await_file("pid"));
}
