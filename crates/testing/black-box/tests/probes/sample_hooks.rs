//! The hooks in `examples/hooks/`, against stand-ins for a layer and a guest.

use crate::kit::*;
use std::net::TcpListener;

#[test]
fn a_bisect_with_the_server_hook_tests_each_commit_against_its_own_server() {
    let folder = tempfile::tempdir().unwrap();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let script = format!(
        r#"git init --quiet
        for answer in good1 good2 good3 bad4 bad5; do
            echo $answer >answer && git add answer
            git -c user.name=test -c user.email=test@localhost commit --quiet --message $answer
        done
        # This server keeps the answer of the commit from which it was started. Like one that is using a
        # GPU, it also keeps its port for a moment after it has been killed.
        export SERVE='python3 -m http.server --bind 127.0.0.1 $PORT & tail --pid=$0 -f /dev/null; kill $!'
        export SERVER='cd "$(mktemp -d -p built)"; cp ../../answer .; setsid sh -c "$SERVE" $$ 9>&- & wait'
        export BUILD='mkdir -p built' PORT={port} hook='{hook}'
        ask='import socket; s = socket.create_connection(("127.0.0.1", {port})); s.send(b"GET /answer HTTP/1.0\r\n\r\n")
raise SystemExit(b"bad" in s.makefile("rb").read())'
        trap '"$hook"' EXIT
        '{cuprobe}' bisect --commits HEAD~4..HEAD --state .git/state --end-runs 14 --switch '"$hook" {{}}' -- python3 -Sc "$ask"
        "$hook"
        python3 -Sc "$ask" 2>&1 | grep ConnectionRefused
        SERVER=false "$hook" HEAD 2>&1 | grep 'did not come up'
        git log --all --grep bad4 --format='EXPECTED %H'"#,
        hook = root().join("examples/hooks/switch-server.sh").display(),
        cuprobe = dist("cuprobe").display(),
    );
    let done = shell(folder.path(), &script);
    let expected = done.line("EXPECTED").strip_prefix("EXPECTED ").unwrap();
    done.has(&format!("BISECT first-bad={}", &expected[..7])).lacks(".*untestable");
}

#[test]
fn the_driver_hook_reboots_only_after_a_whole_download_and_a_good_install() {
    let folder = tempfile::tempdir().unwrap();
    shell(
        folder.path(),
        r#"mkdir bin drivers
        echo 'shift; sh -c "$*"' >bin/ssh
        echo '"$@"' >bin/sudo
        echo 'exit 5' >bin/systemctl
        echo 'echo REBOOTED' >bin/reboot
        echo 'echo "echo HALF" >"$5"; exit 22' >bin/curl
        chmod +x bin/*
        echo 'echo INSTALLED "$@"' >drivers/NVIDIA-Linux-x86_64-1.1.run
        echo 'exit 1' >drivers/NVIDIA-Linux-x86_64-2.2.run"#,
    );
    let hook = root().join("examples/hooks/install-driver.sh");
    let install = |version: &str| {
        let script =
            format!("PATH=$PWD/bin:$PATH GUEST=guest '{}' '{version}' || echo FAILED", hook.display());
        shell(folder.path(), &script).stdout
    };
    assert_eq!(install("1.1"), "INSTALLED --silent\nREBOOTED\n");
    for version in ["2.2", "3.3", "3.3", "../1.1"] {
        assert_eq!(install(version), "FAILED\n");
    }
}
