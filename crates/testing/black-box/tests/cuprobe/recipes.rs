//! The manual's commands, taken from its pages and run in the unpacked archive, on the simulator that it holds.
//!
//! A guest is a shell on this machine. Long times are shortened, and most probes are taken out of a default run.

use crate::kit::*;
use std::net::TcpListener;
use std::process::{Command, Stdio};

/// Their commands need the checkout. `make release-check` and the GPU check run those.
const ABOUT_THE_CHECKOUT: [&str; 4] = ["building.md", "figures.md", "testing.md", "writing-a-probe.md"];

/// Runs before a page's commands. Each of those that fails prints its exit code.
const PRELUDE: &str = r#"
    mkdir bin guest
    export PATH=$PWD/bin:$PATH GUEST_FOLDER=$PWD/guest
    export LD_LIBRARY_PATH=$PWD/fault CUPROBE_FAULT_LIBCUDA=$PWD/sim/libcuda.so.1
    program() { printf '#!/bin/sh\n%s\n' "$2" >"$1"; chmod +x "$1"; }
    program bin/ssh 'while [ "$1" != guest ]; do shift; done; shift
        cd "$GUEST_FOLDER"; CUPROBE_FAULT=$(cat fault) exec sh -c "$*"'
    program bin/scp 'while [ $# -gt 1 ]; do cp "$1" "$GUEST_FOLDER"; shift; done'
    program bin/sudo 'exec "$@"'
    guest_fault() { echo "$1" >guest/fault; }
    guest_fault none
    keep_probes() {
        for probe in $(./cuprobe --version | sed -n 's/^probes: //p'); do
            [[ " $* " == *" $probe "* ]] || rm "$probe"
        done
    }
    trap 'printf "\nEXITED %s\n" $?' ERR
"#;

/// Runs `set_up`, then every command of the page. Each of `edits` replaces a text in those.
fn follow(page: &str, set_up: &str, edits: &[(&str, &str)]) -> Done {
    let elsewhere = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let archive = unpack_archive("x86_64", elsewhere.path());
    let mut commands = code_blocks(&archive.join(page), "sh").concat().replace("/tmp/", "\"$GUEST_FOLDER\"/");
    for (old, new) in edits {
        assert!(commands.contains(old), "{page} lacks {old}");
        commands = commands.replace(old, new);
    }
    let mut bash = Command::new("bash");
    bash.args(["-c", &format!("{PRELUDE}\n{set_up}\n{commands}")]).current_dir(archive);
    bash.env_remove("PROBE_TIMEOUT").env_remove("MAKEFLAGS").stdin(Stdio::null()).run()
}

/// The exit codes of the commands that failed, in their order.
#[track_caller]
fn fails_with<'a>(done: &'a Done, codes: &[&str]) -> &'a Done {
    assert_eq!(done.names("EXITED "), codes, "{}{}", done.stdout, done.stderr);
    done
}

#[test]
fn every_page_with_commands_is_followed_here() {
    let tests = include_str!("recipes.rs");
    for page in manual_pages(&root()) {
        let name = page.strip_prefix(root()).unwrap().to_str().unwrap();
        let is_followed = tests.contains(&format!("follow(\"{name}\""));
        let needs_the_checkout = ABOUT_THE_CHECKOUT.iter().any(|other| page.ends_with(other));
        assert!(is_followed || needs_the_checkout || code_blocks(&page, "sh").is_empty(), "{name}");
    }
}

#[test]
fn the_readme() {
    let set_up = "program bin/make :; ln -s . dist; cp ../*.tar.gz* .; guest_fault drop-launch";
    let done = follow("README.md", set_up, &[("./cuprobe run", "./cuprobe run wedge_ab")]);
    fails_with(&done, &["1"]).has("VERDICT wrong-data stage=launch ").has("cuprobe-.*: OK").ends("STATUS OK");
}

#[test]
fn testing_a_guest() {
    let set_up = "keep_probes wedge_ab wedge_recover device_memory stream_order; guest_fault corrupt-upload";
    let edits = [("1G", "2M"), ("90%", "1%"), ("1000000", "100"), ("--repeat 50", "--repeat 2")];
    let quick =
        [("./cuprobe run --", "./cuprobe run wedge_ab --"), ("wedge_ab --ssh guest --", "--ssh guest --")];
    let one_case = [("guest stream_order", "guest stream_order/event_wait")];
    let done = follow("docs/reproducing.md", set_up, &[&edits[..], &quick, &one_case].concat());
    // Three runs in the guest, the comparison, and the lost launches of the practice.
    fails_with(&done, &["1"; 5]).has("COMPARE regressed=1 ").says("CONCLUSION second-launch");
}

#[test]
fn asking_why_cuda_does_not_start() {
    let done = follow("docs/doctor.md", "guest_fault 'error call=cuInit code=102'", &[]);
    fails_with(&done, &["125"]).has("PROBLEM .*licen");
}

#[test]
fn looking_at_the_live_worker() {
    let set_up = r#"keep_probes wedge_ab; guest_fault drop-launch; export CUPROBE_FAULT=drop-launch
        program bin/gdb 'kill -0 $2 && echo ATTACHED'; program dump-device 'echo DUMPED'"#;
    let done = follow("docs/failures.md", set_up, &[]);
    fails_with(&done, &["1", "1"]).complains("ATTACHED").complains("libcuda.so.1").complains("DUMPED");
}

#[test]
fn reaching_a_guest() {
    // `fleet.rs` and `console_log.rs` have a real playbook and a real terminal.
    let set_up = r#"keep_probes wedge_ab; CUPROBE_FAULT=drop-launch ./wedge_ab >console.log || :
        for tool in docker kubectl srun nsenter; do program bin/$tool 'exec sh'; done
        program bin/ansible-playbook 'grep -q cuprobe "$5" && echo PLAYED'"#;
    let done = follow("docs/guests.md", set_up, &[]);
    fails_with(&done, &["1"]).has_exactly(6, "STATUS OK").has("COMPARE regressed=1 ").has("PLAYED");
}

/// A probe stands in for the training.
const PYTHON: &str = r#"program bin/python3 "exec '$PWD/victory_atomics' --no-fork""#;

#[test]
fn tracing() {
    let in_the_guest = "CUPROBE_FAULT='error call=cuLaunchKernel code=801' ./cuprobe trace --";
    let edits = [
        ("./cuprobe trace -- ", &*format!("{in_the_guest} ")),
        ("./cuprobe trace --against", &format!("{in_the_guest}against")),
    ];
    let done = follow("docs/trace.md", PYTHON, &edits);
    fails_with(&done, &["1", "1"]).has_exactly(2, "SUSPECT call=cuLaunchKernel ").has("DIFFERENCES ");
    done.has(r"0\.\d+ p1 t1 cuLaunchKernel ");
}

#[test]
fn recording_and_replaying() {
    let set_up = format!("{PYTHON}; guest_fault drop-launch");
    let done =
        follow("docs/record.md", &set_up, &[("./a.out", "./a.out; CUPROBE_FAULT=drop-launch ./a.out")]);
    fails_with(&done, &["1"; 3]).has("RECORDED ").has("DIAG .* stage=launch ").has(r"SAVED .*\.c");
}

#[test]
fn finding_the_smallest_trigger() {
    let edits = [
        ("--search 300", "--search 300 --fail-fast"),
        ("upload_64m", "async_upload_alignments"),
        ("found/ordering-6ac22919.c", "$(ls found/*.c | head -n 1)"),
        ("./trigger", "./trigger; CUPROBE_FAULT=none ./trigger"),
    ];
    let done = follow("docs/search.md", "export CUPROBE_FAULT=corrupt-upload", &edits);
    fails_with(&done, &["1"; 4]).has_exactly(3, "SHRUNK ").ends("STATUS OK");
}

#[test]
fn running_a_script() {
    fails_with(&follow("docs/scripts.md", "", &[]), &[]).has_exactly(2, "STATUS OK");
}

#[test]
fn gating_ci() {
    let set_up = "keep_probes launch_abi; ln -s fault build; export CUPROBE_FAULT=flat-launch";
    let done = follow("docs/ci.md", set_up, &[]);
    fails_with(&done, &["1"]).has("EXPECT known-failures=1 unexpected=0").ends("STATUS OK");
}

#[test]
fn soaking() {
    let set_up = "keep_probes wedge_ab; touch known.txt; program dump-device 'echo DUMPED'";
    let edits = [
        ("8h --json", "1s --json"),
        ("./cuprobe run --for 8h", "CUPROBE_FAULT=drop-launch ./cuprobe run --for 8h"),
    ];
    let done = follow("docs/soak.md", set_up, &edits);
    fails_with(&done, &["1"]).has("STATUS OK").has_exactly(1, "FAILURE ").complains("DUMPED");
}

#[test]
fn running_and_comparing() {
    let set_up = "keep_probes wedge_ab context_churn stream_order; program my_test 'test $2 = 4096'";
    let edits = [
        ("./cuprobe run   ", "./cuprobe run wedge_ab"),
        ("--repeat 50", "--repeat 1"),
        ("./cuprobe compare --strict", "cp guest.json host.json; ln -s . guests; ./cuprobe compare --strict"),
    ];
    let done = follow("docs/cuprobe.md", set_up, &edits);
    fails_with(&done, &[]).has_exactly(4, "STATUS OK").has("COMPARE regressed=0 ");
}

#[test]
fn testing_a_layers_runtime() {
    let runtime = mock_runtime(12040, "");
    let edits = [
        ("./cuprobe run", "./cuprobe run call_sequence/device_properties"),
        ("/opt/layer/libcudart.so.12", runtime.to_str().unwrap()),
        ("--search 60", "--search 1"),
    ];
    let done =
        follow("docs/above-the-driver.md", "export MOCK_DRIVER=$PWD/sim/libcuda.so.1 MOCK_FAULT=", &edits);
    fails_with(&done, &[]).has_exactly(2, "STATUS OK").has("SEARCH ");
}

#[test]
fn bisecting() {
    let set_up = r#"export CUPROBE_FAULT=drop-launch
        for tool in reboot systemctl; do program bin/$tool :; done; program bin/curl 'exit 1'
        mkdir drivers
        installer() { echo "echo $2 >fault" >drivers/NVIDIA-Linux-x86_64-$1.run; }
        installer 550.54.14 none; installer 550.67 none
        installer 550.78 drop-launch; installer 550.90.07 drop-launch; installer 550.100 drop-launch

        mkdir libraries; ln -s ../sim libraries/590.48.01; ln -s ../fault libraries/595.45.04

        git init --quiet --initial-branch=main layer; mkdir layer/build
        program layer/build/server 'exec python3 -m http.server --bind ${2%:*} ${2#*:}'
        commit() {
            printf 'all:\n\tcp --remove-destination ../%s/libcuda.so.1 build/\n' $1 >layer/Makefile
            git -C layer add Makefile; git -C layer -c user.name=test -c user.email=test@localhost commit -qm "use $1"
        }
        commit sim; git -C layer tag v1.2; commit fault"#;
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let edits = [
        ("cuprobe bisect", "cuprobe bisect --end-runs 5"),
        ("--ssh guest", "--ssh guest --settle 0"),
        ("9000", &port),
    ];
    let done = follow("docs/bisect.md", set_up, &edits);
    fails_with(&done, &[]).has("BISECT first-bad=550.78 ").has("BISECT first-bad=595.45.04 ");
    done.has_exactly(4, "BISECT first-bad=");
}
