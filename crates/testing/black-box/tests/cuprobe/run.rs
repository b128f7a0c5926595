//! `cuprobe run` on this machine.

use crate::kit::*;
use nix::sys::signal::Signal;
use quick_xml::events::Event;
use std::process::Command;

#[test]
fn runs_only_the_known_names_beside_it() {
    let bench = Bench::with_probe("wedge_ab", &format!(r#"echo "$@" >args; {PASS}"#));
    bench.probe("victory_atomics", PASS);
    bench.script("stranger", "touch ran");
    bench.run(&["run"]).exits(0).says("RUN ok=2 failed=0").says("Not beside cuprobe:").ends("STATUS OK");
    assert!(!bench.path("ran").exists());
    assert_eq!(bench.read("args"), "\n");

    let flags =
        ["--fail-fast", "--seed=10", "--libcuda", "/x y", "--image=ptx", "--timeout", "7", "--device=1"];
    bench.run(&[&["run", "wedge_ab"], &flags[..]].concat()).exits(0).says("RUN ok=1 ");
    let passed = "--fail-fast --seed 0x0000000a --libcuda /x y --image ptx --timeout 7 --device 1\n";
    assert_eq!(bench.read("args"), passed);
}

#[test]
fn a_c_original_with_a_probes_name_gets_none_of_our_flags() {
    let bench = Bench::new();
    // A compiled program that passes only if it is given no argument.
    bench.install("/bin/sh".as_ref(), "wedge_recover");
    bench.run(&["run", "--timeout", "9"]).exits(0);
    bench.run(&["run", "--device", "1"]).exits(2).says("--device is for this project's probes");
}

#[test]
fn a_failure_has_its_diagnosis_and_a_replay_that_works() {
    let bench = Bench::with_probe("wedge_ab", &format!(r#"printf '[%s]' "$@" >args; {WRONG_DATA}"#));
    let unprintable = ["two\nlines", "a\tb'; touch pwned; echo '%s\\", "-\x1b\n\n"];
    let ran = bench.run(&[&["run", "--", "wedge_ab", AWKWARD], &unprintable[..]].concat());
    ran.exits(1).says("wrong-data stage=launch").says("DIAG buffer=c").says("HINT look here");
    let args = format!("[{AWKWARD}][{}]", unprintable.join("]["));
    assert_eq!(bench.read("args"), args);
    // Debian's sh is dash.
    for shell in ["sh", "bash"] {
        Command::new(shell).args(["-c", ran.replay()]).current_dir(bench.path("")).run().exits(1);
        assert_eq!(bench.read("args"), format!("{args}[--seed][0x0000002a]"));
    }
    assert!(!bench.path("pwned").exists());
}

#[test]
fn a_flake_is_a_failure_with_a_rate_for_each_signature() {
    let bench = Bench::new();
    let body = format!("{COUNT}; case $n in 2 | 5) {WRONG_DATA} ;; 3) {HANG} ;; esac; {PASS}");
    bench.probe("wedge_ab", &body);
    bench.run(&["run", "--repeat", "10"]).exits(1).says("2 in 10: wrong-data").says("1 in 10: hang");
    bench.probe("victory_atomics", &format!("{COUNT}; [ $n = 1 ] && {{ {NO_DEVICE}; }}; {PASS}"));
    bench.run(&["run", "victory_atomics", "--repeat", "3"]).exits(1).says("1 in 3: no-driver");
}

#[test]
fn the_exit_code_sums_up_the_probes() {
    let bench = Bench::new();
    bench.run(&["run"]).exits(125).says("no probe lies beside cuprobe");
    let cases = [
        (PASS, UNSUPPORTED, 0, "STATUS OK"),
        (UNSUPPORTED, UNSUPPORTED, 125, "STATUS SKIP"),
        (PASS, NO_DEVICE, 125, "STATUS FAIL"),
        (NO_DEVICE, HANG, 1, "STATUS FAIL"),
        (PASS, "exit 2", 2, "STATUS FAIL"),
    ];
    for (first, second, exit, last_line) in cases {
        bench.probe("victory_atomics", first);
        bench.probe("wedge_ab", second);
        bench.run(&["run", "--junit", "r.xml"]).exits(exit).ends(last_line);
        assert_eq!(bench.read("r.xml").contains(r#"failures="0" errors="0""#), exit == 0);
    }
}

#[test]
fn device_all_covers_every_gpu() {
    let bench = Bench::new();
    bench.probe("wedge_ab", &format!("case $2 in 1) {HANG} ;; 3) {NO_DEVICE} ;; esac; {PASS}"));
    let ran = bench.run(&["run", "--device", "all"]);
    ran.exits(1).says("(device 0) OK").says("(device 1) FAIL").says("(device 2) OK").omits("device 3");
    assert!(ran.replay().contains("--device 1"));
    bench.run(&["run", "--device", "3"]).exits(125);

    bench.script("wedge_ab", "echo VERDICT no-driver reason=stub; exit 125");
    bench.run(&["run", "--device", "all"]).exits(125).says("no device after 0 was tried");
}

#[test]
fn it_stops_after_a_worker_that_will_not_die() {
    let bench = Bench::new();
    bench.probe("victory_atomics", &format!("echo UNKILLABLE pid=1 state=D wchan=x; {HANG}"));
    bench.probe("wedge_ab", "touch ran");
    let ran = bench.run(&["run", "--repeat", "3"]);
    ran.exits(1).says("2 more not run").says("wedge_ab NOT RUN").says("cannot be killed");
    assert!(!bench.path("ran").exists());
}

#[test]
fn a_run_that_dies_leaves_the_finished_results_and_the_culprit() {
    let bench = Bench::with_probe("victory_atomics", PASS);
    bench.probe("wedge_ab", "echo >started; exec sleep 600");
    let cuprobe = bench.start(&["run", "--json", "r.json", "--junit", "r.xml", "--label", "guest"]);
    bench.await_file("started");
    cuprobe.stop(Signal::SIGKILL);
    let saved = bench.json("r.json");
    assert_eq!(saved["format_version"], 1);
    assert_eq!(saved["label"], "guest");
    assert_eq!(saved["running"]["probe"], "wedge_ab");
    assert!(saved["exit"].is_null());
    let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    assert_eq!(saved["system"]["boot_id"], boot_id.trim());
    assert_eq!(saved["results"][0]["outcomes"][0]["status"], "pass");
    assert_eq!(saved["results"][0]["driver"]["path"], "/my lib/libcuda.so.1");
    assert_eq!(saved["results"][0]["gpu"], "Stand-in cc=9.0 sm=1 mem=1");
    bench.holds("r.xml", "was running when the run ended");
}

#[test]
fn labels_and_output_stay_text() {
    let bench = Bench::new();
    bench.script("junk", r"printf 'DIAG </failure>]]>&\033[2J\000\377\357\277\277\n'; exit 1");
    let ran = bench.run(&["run", "--json=r.json", "--junit=r.xml", "--label", AWKWARD, "./junk"]);
    ran.exits(1).omits("\x1b");
    assert_eq!(bench.json("r.json")["label"], AWKWARD);

    let xml = bench.read("r.xml");
    assert!(!xml.contains(['\0', '\x1b', '\u{ffff}']) && !xml.contains("]]>"));
    let (mut reader, mut names) = (quick_xml::Reader::from_str(&xml), Vec::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) => names.extend(
                (tag.try_get_attribute("name").unwrap())
                    .map(|name| name.unescape_value().unwrap().to_string()),
            ),
            Event::Eof => break,
            _ => {}
        }
    }
    assert_eq!(names, ["cuprobe", AWKWARD, "junk"]);
}

#[test]
fn only_an_earlier_result_is_overwritten() {
    let bench = Bench::with_probe("wedge_ab", &format!("touch ran; {PASS}"));
    bench.write("notes", "precious");
    for flag in ["--json", "--junit"] {
        bench.run(&["run", flag, "notes"]).exits(2).says("notes: exists");
        bench.run(&["run", flag, "no/folder"]).exits(2).says("no/folder");
    }
    bench.run(&["run", "--json", "same", "--junit", "./same"]).exits(2);
    assert_eq!(bench.read("notes"), "precious");
    assert!(!bench.path("ran").exists());

    std::os::unix::fs::symlink("target.json", bench.path("link.json")).unwrap();
    for label in ["first", "second"] {
        bench.run(&["run", "--json", "link.json", "--label", label]).exits(0);
        assert_eq!(bench.json("target.json")["label"], label);
    }
    let ran = bench.run(&["run", "--json", "/dev/stdout"]);
    assert_eq!(ran.exits(0).stdout.matches("format_version").count(), 1);
}

#[test]
fn bad_usage_exits_2_and_names_the_cause() {
    let bench = Bench::with_probe("wedge_ab", PASS);
    let cases: [(&[&str], &str); 14] = [
        (&[], "doctor"),
        (&["walk"], "walk"),
        (&["run", "help"], "no probe is called help"),
        (&["run", "wedge_recover"], "not beside cuprobe"),
        (&["run", "wedge_ab", "wedge_ab"], "twice"),
        (&["run", "--repeat", "0"], "--repeat"),
        (&["run", "--timeout", "nan"], "--timeout"),
        (&["run", "--seed", "0x100000000"], "--seed"),
        (&["run", "--device", "-1"], "--device"),
        (&["run", "--"], "command"),
        (&["run", "wedge_ab", "--", "true"], "not both"),
        (&["run", "--seed", "1", "--", "wedge_ab", "--seed=2"], "both sides"),
        (&["run", "--ssh", "-oX=y"], "destination"),
        (&["run", "--remote-dir", "x"], "--ssh"),
    ];
    for (args, cause) in cases {
        bench.run(args).exits(2).says(cause).omits("STATUS");
    }
    bench.run(&["--version"]).exits(0).says(env!("CARGO_PKG_VERSION")).says("wedge_recover");
    bench.run(&["--help"]).exits(0).says(" {} ").omits("{{");
    bench.run(&["run", "-h"]).exits(0).says("--repeat");
}

#[test]
fn progress_shows_on_a_terminal_only() {
    use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
    let bench = Bench::with_probe("wedge_ab", &format!("sleep 0.3; {PASS}"));
    bench.run(&["run", "--repeat=2"]).exits(0).omits("run 2 of 2");

    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    unlockpt(&master).unwrap();
    let name = ptsname(&master, Vec::new()).unwrap();
    let terminal = std::fs::File::options().write(true).open(name.to_str().unwrap()).unwrap();
    bench.command(&["run", "--repeat=2"]).env("TERM", "xterm").stderr(terminal).run().exits(0);
    // Reading ends in an error, since the other side has closed.
    let mut shown = Vec::new();
    std::io::Read::read_to_end(&mut std::fs::File::from(master), &mut shown).unwrap_err();
    assert!(String::from_utf8_lossy(&shown).contains("wedge_ab (1 of 1), device 0, run 2 of 2"));
}

#[test]
fn a_result_that_could_not_be_saved_does_not_end_in_status_ok() {
    let bench = Bench::new();
    bench.write("out/keep", "");
    let ran = bench.run(&["run", "--json=r.json", "--junit=out/r.xml", "--", "rm", "-r", "out"]);
    ran.exits(125).says("r.xml: cannot save").ends("STATUS FAIL");
    assert_eq!(bench.json("r.json")["exit"], 125);
}

#[test]
fn the_summary_tells_of_gpus_and_slices_that_were_not_tested() {
    let bench = Bench::new();
    bench.probe("wedge_ab", &format!("echo GPU number=0 pci=0000:1a:00 others_not_tested=3; {PASS}"));
    bench.run(&["run", "--json=r.json"]).exits(0).says("Other GPUs, which --device all would test: 3");
    assert_eq!(bench.json("r.json")["results"][0]["pci"], "0000:1a:00");

    let on = |name: &str| {
        format!("[ \"$2\" = 0 ] || {{ {NO_DEVICE}; }}; echo DEVICE {name} cc=8.0 sm=14 mem=1; {PASS}")
    };
    bench.probe("wedge_ab", &on("NVIDIA A100-SXM4-40GB MIG 1g.5gb"));
    bench
        .run(&["run", "--device=all"])
        .exits(0)
        .says("Under MIG, --device all tests the slices that one process can see");
    bench.probe("wedge_ab", &on("NVIDIA A100-SXM4-40GB"));
    bench.run(&["run", "--device=all"]).exits(0).omits("MIG").omits("Other GPUs");
}

#[test]
fn an_argument_of_the_program_in_the_wrong_place_gets_a_hint_that_works() {
    let bench = Bench::new();
    let run = |line: &str| bench.simulated(&line.split(' ').collect::<Vec<_>>()).run();
    for line in ["run device_memory --size 2M", "run --size=2M", "bisect --size 2M -- device_memory"] {
        let subcommand = line.split(' ').next().unwrap();
        run(line)
            .complains("--size")
            .refuses(&format!("`cuprobe {subcommand} ... -- device_memory --size 8G`"));
    }
    run("run wedge_recover 10 0").refuses("For a probe with its own arguments");
    run("trace python3 train.py").refuses("`cuprobe trace ... -- python3 train.py");
    run("run --repeat many").exits(2).omits("after `--`");
    run("run -- device_memory --size 2M --case sweep").exits(0);
}
