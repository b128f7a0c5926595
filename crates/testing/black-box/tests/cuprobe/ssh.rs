//! `--ssh`, against a real server.

use super::bisect::{BISECT, fails_if};
use super::sshd::guest;
use crate::kit::*;
use nix::sys::signal::Signal;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

fn in_guest(bench: &Bench, subcommand: &[&str], args: &[&str]) -> Command {
    let mut command = bench.command(subcommand);
    command.args(["--ssh", "guest", "--remote-dir"]).arg(bench.path("guest tmp")).args(args);
    command
}

fn run(bench: &Bench, args: &[&str]) -> Done {
    in_guest(bench, &["run"], args).run()
}

fn bisect(bench: &Bench, args: &[&str]) -> Done {
    in_guest(bench, &BISECT, &[&["--end-runs=5"], args].concat()).run()
}

fn await_clean_up(bench: &Bench) {
    let is_empty = || bench.path("guest tmp").read_dir().is_ok_and(|mut all| all.next().is_none());
    eventually("the guest's folder to go", is_empty);
}

#[test]
fn probes_run_from_a_private_folder_that_is_removed() {
    let Some(bench) = guest() else { return };
    let look = r#"top=${0%/*/*}; echo "$top $(stat -c %a "$top")" >"$BENCH/where""#;
    bench.probe("victory_atomics", &format!("{look}; {PASS}"));
    bench.probe("wedge_ab", WRONG_DATA);
    let ran = bench.run(&["run", "--ssh", "guest", "--json", "r.json"]);
    ran.exits(1).says("RUN ok=1 failed=1").says("HINT look here");
    assert!(ran.replay().ends_with("run --ssh guest -- wedge_ab --seed 0x0000002a"));
    assert!(bench.json("r.json")["system"]["boot_id"].is_string());
    let place = bench.await_file("where");
    let folder = place.strip_suffix(" 700").unwrap();
    assert!(folder.starts_with("/tmp/cuprobe.") && !std::path::Path::new(folder).exists(), "{place}");
}

#[test]
fn arguments_arrive_unchanged() {
    let Some(bench) = guest() else { return };
    bench.script("echo args", r#"printf '[%s]' "$@" >"$BENCH/args""#);
    let words = [AWKWARD.as_bytes(), b"", b"two\nlines", b"\n~.", b"--json", b"\xff\x01"];
    let mut command = in_guest(&bench, &["run"], &["--", "./echo args"]);
    command.args(words.map(OsStr::from_bytes)).run().exits(0);
    let expected = words.map(|word| [b"[", word, b"]"].concat()).concat();
    assert_eq!(std::fs::read(bench.path("args")).unwrap(), expected);
}

#[test]
fn the_guests_own_programs_run_there_under_the_deadline() {
    let Some(bench) = guest() else { return };
    let script = r#"echo $$ >"$BENCH/pid"; exec sleep 600"#;
    run(&bench, &["--timeout=1", "--", "/bin/sh", "-c", script]).exits(1).says("sh: hang");
    await_death(bench.await_file("pid"));
    // Silence from the program is not silence from the guest.
    run(&bench, &["--guest-timeout=4", "--", "sleep", "5"]).exits(0);
}

#[test]
fn a_guest_that_vanishes_is_a_result() {
    for (fate, how) in [("down", "the connection closed"), ("frozen", "no answer for 4 s")] {
        let Some(bench) = guest() else { return };
        bench.probe("victory_atomics", PASS);
        bench.probe("wedge_ab", &format!(r#"echo last words; sleep 1; touch "$BENCH/{fate}"; sleep 600"#));
        bench.probe("wedge_recover", PASS);
        let ran = run(&bench, &["--guest-timeout=4", "--json=r.json"]);
        ran.exits(1).says("wedge_ab: guest-lost").says("last words").says(how).says("wedge_recover NOT RUN");
        assert_eq!(bench.json("r.json")["results"][0]["outcomes"][0]["status"], "pass");
        std::fs::remove_file(bench.path(fate)).unwrap();
        await_clean_up(&bench);
    }
}

#[test]
fn a_killed_cuprobe_leaves_nothing_in_the_guest() {
    let Some(bench) = guest() else { return };
    bench.probe("wedge_ab", r#"echo $$ >"$BENCH/pid"; exec sleep 600"#);
    let cuprobe = in_guest(&bench, &["run"], &[]).start();
    let pid = bench.await_file("pid");
    cuprobe.stop(Signal::SIGKILL);
    await_death(&pid);
    await_clean_up(&bench);
}

#[test]
fn a_guest_that_cannot_be_used_is_explained() {
    let Some(bench) = guest() else { return };
    bench.probe("wedge_ab", PASS);
    bench.run(&["run", "--ssh=guest", "--remote-dir=/no/such"]).exits(125).says("cannot write to /no/such");
    // Mounting needs privileges. A chmod that does nothing has a noexec folder's effect.
    bench.script("guest-bin/chmod", "");
    run(&bench, &[]).exits(125).says("(noexec); choose another folder with --remote-dir");
    await_clean_up(&bench);
    bench.write("down", "");
    run(&bench, &["--json=r.json"]).exits(125).says("cannot reach guest").says("wedge_ab NOT RUN");
    assert_eq!(bench.json("r.json")["exit"], 125);
}

#[test]
fn bisect_waits_for_a_guest_that_reboots_after_the_hook_has_returned() {
    let Some(bench) = guest() else { return };
    bench.write("list", "1\n2\n3\n");
    bench.write("installed", "none");
    bench.script("p", &format!("v=$(cat \"$BENCH/installed\")\n{}{PASS}", fails_if("$v = 3", HANG)));
    let hook = "(sleep 1; touch down; sleep 2; echo {} >installed; rm down) >/dev/null 2>&1 &
        [ {} != 2 ] || exit 255";
    bisect(&bench, &["--switch", hook, "--", "./p"]).exits(0).ends("BISECT first-bad=3 ").omits("LOST");
    await_clean_up(&bench);
}

#[test]
fn bisect_resumes_when_a_lost_guest_is_back() {
    let Some(bench) = guest() else { return };
    bench.write("list", "1\n2\n");
    // Like a real probe, it takes a moment to start. A guest that goes down before cuprobe has heard of the
    // start counts only as a lost link.
    let crash = fails_if("! -e \"$BENCH/mended\"", "sleep 1; touch \"$BENCH/down\"; sleep 600");
    bench.script("p", &format!("{crash}{}{PASS}", fails_if("$1 = 2", HANG)));
    let args = ["--wait=1", "--", "./p", "{}"];
    bisect(&bench, &args).exits(125).says("LOST the guest vanished during a run of 1").ends("BISECT stopped");
    std::fs::rename(bench.path("down"), bench.path("mended")).unwrap();
    bisect(&bench, &args).exits(0).ends("BISECT first-bad=2 ");
}

#[test]
fn bisect_does_not_wait_for_a_guest_that_has_never_answered() {
    let Some(bench) = guest() else { return };
    bench.write("list", "1\n2\n");
    bench.write("down", "");
    bisect(&bench, &["--wait=2", "--", "echo", "{}"]).exits(125).says("cannot reach").omits("waiting");
}

#[test]
fn a_link_that_is_cut_while_a_probe_is_copied_leaves_it_untested() {
    let Some(bench) = guest() else { return };
    bench.probe("victory_atomics", &format!(r#"touch "$BENCH/slow"; {PASS}"#));
    bench.probe("wedge_ab", &format!("{PASS}\n# {}", "padding ".repeat(1 << 20)));
    let cuprobe = in_guest(&bench, &["run"], &[]).start();
    // At that speed the copy takes minutes.
    eventually("the copy to start", || bench.read("slow").len() > 50_000);
    bench.write("down", "");
    let ran = cuprobe.finish();
    ran.exits(125).says("wedge_ab UNTESTED").says("wedge_ab: link-lost").omits("guest-lost");
}

#[test]
fn a_login_script_may_print_at_any_time() {
    let Some(bench) = guest() else { return };
    let chatter = "until [ -e \"$BENCH/started\" ]; do sleep 0.1; done; echo a line; printf 'no end'; touch \"$BENCH/said\"";
    bench.write(".bashrc", format!("({chatter}) &\n"));
    bench.probe(
        "wedge_ab",
        &format!(r#"touch "$BENCH/started"; until [ -e "$BENCH/said" ]; do sleep 0.1; done; {PASS}"#),
    );
    run(&bench, &[]).exits(0);
}

#[test]
fn the_reason_for_a_refusal_is_shown_whatever_comes_before_it() {
    let Some(bench) = guest() else { return };
    bench.probe("wedge_ab", PASS);
    let server = bench.read("sshd_config");
    bench.write("sshd_config", format!("{server}ForceCommand /usr/sbin/nologin\n"));
    run(&bench, &[]).exits(125).says("This account is currently not available");

    bench.write("banner", "Authorised use only.\n".repeat(8));
    bench.write("sshd_config", format!("{server}Banner \"{}\"\n", bench.path("banner").display()));
    bench.write("user_key.pub", "");
    run(&bench, &[]).exits(125).says("Permission denied (publickey)");
}

#[test]
fn a_host_may_have_a_remote_command() {
    let Some(bench) = guest() else { return };
    bench.probe("wedge_ab", PASS);
    bench.write("ssh_config", bench.read("ssh_config") + "RemoteCommand tmux attach\n");
    run(&bench, &[]).exits(0);
}

#[test]
fn a_slow_link_is_not_a_dead_one() {
    let Some(bench) = guest() else { return };
    bench.probe("wedge_ab", WRONG_DATA);
    bench.write("slow", "");
    let cuprobe = in_guest(&bench, &["run"], &["--guest-timeout=5"]).start();
    // By then, cuprobe has been on its way for longer than the timeout.
    let has_got_far = || {
        let mut folders = bench.path("guest tmp").read_dir().unwrap().flatten();
        folders.any(|folder| folder.path().join("cuprobe").metadata().is_ok_and(|file| file.len() > 200_000))
    };
    eventually("the upload to get on", has_got_far);
    std::fs::remove_file(bench.path("slow")).unwrap();
    let ran = cuprobe.finish();
    assert!(ran.exits(1).says("wrong-data").replay().contains(" --guest-timeout 5 "), "{}", ran.stdout);
}
