//! A scratch folder with cuprobe in it, and shell scripts to stand in for probes.

use super::{Done, Launch, Running, dist, eventually, fixtures, with_fault, with_simulator};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const PASS: &str = "echo VERDICT pass; echo STATUS OK; exit 0";
pub const WRONG_DATA: &str = "echo 'DIAG buffer=c wrong=5/8'; echo 'HINT look here'
    echo VERDICT wrong-data stage=launch pattern=stale; echo STATUS FAIL; exit 1";
pub const HANG: &str = "echo VERDICT hang call=cuCtxSynchronize; echo STATUS FAIL; exit 1";
pub const NO_DEVICE: &str = "echo VERDICT no-driver reason=no-device; echo STATUS FAIL; exit 125";
pub const UNSUPPORTED: &str = "echo VERDICT unsupported; echo STATUS SKIP; exit 125";
/// Sets `$n` to 1 in a script's first run, 2 in its second, and so on.
pub const COUNT: &str = r#"echo >>"$0.runs"; n=$(wc -l <"$0.runs")"#;
pub const AWKWARD: &str = "a b'\"$(touch pwned)`touch pwned`;|<&>*\\é";

pub struct Bench(tempfile::TempDir);

impl Bench {
    pub fn new() -> Self {
        let bench = Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        let cuprobe = &dist("cuprobe");
        if fs::hard_link(cuprobe, bench.path("cuprobe")).is_err() {
            bench.install(cuprobe, "cuprobe");
        }
        bench
    }

    pub fn with_probe(name: &str, body: &str) -> Self {
        let bench = Self::new();
        bench.probe(name, body);
        bench
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into()
    }

    #[track_caller]
    pub fn holds(&self, name: &str, text: &str) -> &Self {
        assert!(self.read(name).contains(text), "no {text:?} in {name}:\n{}", self.read(name));
        self
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// By another process: a file that one test's thread writes while another's forks is "busy".
    pub fn install(&self, source: &Path, name: &str) {
        Command::new("install").arg("-D").arg(source).arg(self.path(name)).run().exits(0);
    }

    pub fn script(&self, name: &str, body: &str) {
        self.write("draft", format!("#!/bin/sh\n{body}\n"));
        self.install(&self.path("draft"), name);
    }

    /// A script that cuprobe takes for one of the project's probes.
    pub fn probe(&self, name: &str, body: &str) {
        let opening = format!(
            "echo PROBE {name} version=stand-in seed=0x0000002a
            echo DRIVER api=13.0 version=${{LIBRARY:-580.1}} kernel=580.1 'path=/my lib/libcuda.so.1'
            echo DEVICE Stand-in cc=9.0 sm=1 mem=1"
        );
        self.script(name, &format!("{opening}\n{body}"));
    }

    /// A probe with cases. Each result is what follows `CASE`, as in `a OK`. It adds its arguments to `log`.
    pub fn probe_with_cases(&self, name: &str, results: &[&str]) {
        let names: Vec<_> = results.iter().filter_map(|result| result.split(' ').next()).collect();
        let mut body = format!("[ \"$1\" = --list ] && exec printf '%s\\n' {}\n", names.join(" "));
        body += &format!("echo {name} \"$@\" >>log; echo PROBE {name} version=stand-in seed=0x2a\n");
        body += "chosen() { case \" $args \" in *\" --case $1 \"*) ;; *--case*) false ;; esac; }; args=$*\n";
        for (case, result) in names.iter().zip(results) {
            let failure =
                result.split_once(" FAIL ").map(|(_, signature)| format!("first=${{first:-'{signature}'}}"));
            body +=
                &format!("if chosen {case}; then echo CASE {result}; {}\nfi\n", failure.unwrap_or_default());
        }
        body += &format!("[ -z \"$first\" ] && {{ {PASS}; }}; echo VERDICT $first; echo STATUS FAIL; exit 1");
        self.script(name, &body);
    }

    pub fn command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.command_of(self.path("cuprobe"));
        command.args(args);
        command
    }

    /// Unlike `command`, this is the cuprobe in dist/, which has the real probes beside it.
    pub fn simulated(&self, args: &[&str]) -> Command {
        let mut command = with_simulator(self.command_of(dist("cuprobe")));
        command.args(args);
        command
    }

    /// The same under the fault driver, which `--libcuda` need not name.
    pub fn faulty(&self, args: &[&str], fault: &str) -> Command {
        with_fault(self.simulated(args), fault)
    }

    pub fn sh(&self, script: &str) -> Command {
        let mut command = self.command_of("sh");
        command.args(["-c", script]);
        command
    }

    pub fn command_of(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        // A test may put an `ssh` of its own in bin/.
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        command.current_dir(self.0.path()).env("PATH", path);
        command.env_remove("PROBE_TIMEOUT").stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &[&str]) -> Done {
        self.command(args).run()
    }

    pub fn start(&self, args: &[&str]) -> Running {
        self.command(args).start()
    }

    pub fn await_file(&self, name: &str) -> String {
        eventually(name, || self.read(name).ends_with('\n'));
        self.read(name).trim().into()
    }
}

pub fn fixture(name: &str) -> String {
    fs::read_to_string(fixtures().join(name)).unwrap()
}
