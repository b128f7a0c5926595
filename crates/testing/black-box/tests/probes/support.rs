//! Running a probe from dist/ on the simulator, and asserting on what it prints.

pub use black_box::{all_probes, dist, root, simulated_probes};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use regex_lite::Regex;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;

/// All that a C file of `call_sequence` prints when it passes.
pub const C_FILE_PASSES: &str = "BEGIN expect a STATUS line at the end\nSTATUS OK\n";

pub const PORTS: [&str; 4] = ["wedge_recover", "wedge_ab", "streams_events_probe", "victory_atomics"];

/// A probe and its arguments, with the simulator as the system's libcuda.
pub fn probe(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(dist(words.next().unwrap()));
    command.args(words).env_clear().env("LD_LIBRARY_PATH", dist("sim")).stdin(Stdio::null());
    command
}

pub fn faulty(line: &str, fault: &str) -> Command {
    with_fault(probe(line), fault)
}

pub fn with_fault(mut command: Command, fault: &str) -> Command {
    command.env("LD_LIBRARY_PATH", dist("fault")).env("CUPROBE_FAULT", fault);
    command.env("CUPROBE_FAULT_LIBCUDA", dist("sim/libcuda.so.1"));
    command
}

/// A file that holds this text, and lasts as long as the result.
pub fn file_with(text: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// `call_sequence` on a script that has `;` between its lines.
pub fn run_script(steps: &str, flags: &str, fault: &str) -> Done {
    let file = file_with(steps.replace("; ", "\n"));
    faulty(&format!("call_sequence {flags} --script"), fault).arg(file.path()).run()
}

/// Builds a C file of `call_sequence` as its header says, and with no warning.
pub fn compile(source: &Path) -> PathBuf {
    let program = source.with_extension("out");
    let mut cc = Command::new("cc");
    let built = cc.args(["-Wall", "-Wextra", "-Werror"]).arg(source).args(["-ldl", "-o"]).arg(&program).run();
    assert!(built.status.success(), "{}", built.stderr);
    program
}

/// One of the probes in `faulty-probes`, under a fault.
pub fn test_probe(name: &str, flags: &str, fault: &str) -> Command {
    let mut command = faulty(&format!("fault/faulty-probes {flags}"), fault);
    command.env("FAULTY_PROBE", name);
    command
}

/// The library that `tricks.c` makes.
pub fn tricks() -> &'static Path {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/tricks.c");
        let mut cc = Command::new("cc");
        cc.args(["-std=gnu11", "-shared", "-fPIC", "-pthread", "-Wl,--no-as-needed"])
            .arg(source)
            .arg(dist("sim/libcuda.so.1"));
        // Another test process may be using the library of that name.
        let draft = folder.join(format!("tricks.{}", std::process::id()));
        let built = cc.args(["-ldl", "-o"]).arg(&draft).run();
        assert!(built.status.success(), "{}", built.stderr);
        std::fs::rename(draft, folder.join("libcuda-tricks.so")).unwrap();
        folder.join("libcuda-tricks.so")
    });
    &LIBRARY
}

/// The tricks are in the library's exported calls, so the probe takes the direct route.
pub fn tricky(line: &str, trick: &str) -> Command {
    let mut command = probe(&format!("{line} --route direct"));
    command.arg("--libcuda").arg(tricks()).env("LD_PRELOAD", tricks()).env("TRICK", trick);
    command
}

/// The same command, started by `env` with one of its flags for signals.
pub fn with_signals(flag: &str, command: &Command) -> Command {
    let mut outer = Command::new("/usr/bin/env");
    outer.arg(flag).arg(command.get_program()).args(command.get_args()).stdin(Stdio::null());
    outer.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer
}

/// For a test that sends SIGINT. A probe leaves it ignored if the tests were started so, as by `make test &`.
pub fn interruptible(command: &Command) -> Command {
    with_signals("--default-signal=INT", command)
}

#[track_caller]
pub fn shell(folder: &Path, script: &str) -> Done {
    let done = Command::new("sh").args(["-ec", script]).current_dir(folder).run();
    assert!(done.status.success(), "{script}\n{}{}", done.stdout, done.stderr);
    done
}

/// The text at `file:line` in the checkout.
pub fn source_line(place: &str) -> String {
    let (file, line) = place.rsplit_once(':').unwrap();
    let text = std::fs::read_to_string(root().join(file)).unwrap();
    text.lines().nth(line.parse::<usize>().unwrap() - 1).unwrap().into()
}

pub trait Launch {
    fn start(&mut self) -> Running;

    fn run(&mut self) -> Done {
        self.start().finish()
    }
}

impl Launch for Command {
    fn start(&mut self) -> Running {
        let mut child = self.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Running { stdout: child.stdout.take().map(BufReader::new), child, seen: String::new() }
    }
}

pub struct Running {
    pub child: Child,
    pub stdout: Option<BufReader<ChildStdout>>,
    seen: String,
}

impl Running {
    /// Reads up to the first line that starts so, and gives it.
    pub fn await_line(&mut self, start: &str) -> String {
        loop {
            let mut line = String::new();
            assert_ne!(
                self.stdout.as_mut().unwrap().read_line(&mut line).unwrap(),
                0,
                "no {start} in\n{}",
                self.seen
            );
            self.seen.push_str(&line);
            if line.starts_with(start) {
                return line;
            }
        }
    }

    pub fn parent(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn worker(&self) -> Pid {
        let is_ours = |pid: &Pid| stat(*pid).is_some_and(|fields| fields[1] == self.parent().to_string());
        let mut pids = Path::new("/proc")
            .read_dir()
            .unwrap()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .map(Pid::from_raw);
        pids.find(is_ours).unwrap()
    }

    /// Reads both pipes to their ends, which shows that nothing holds them open.
    pub fn finish(mut self) -> Done {
        let mut stderr = String::new();
        if let Some(stdout) = &mut self.stdout {
            stdout.read_to_string(&mut self.seen).unwrap();
        }
        self.child.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
        Done { stdout: std::mem::take(&mut self.seen), stderr, status: self.child.wait().unwrap() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
    }
}

/// The fields of /proc/PID/stat from the state on.
fn stat(pid: Pid) -> Option<Vec<String>> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(text.rsplit(')').next()?.split_whitespace().map(String::from).collect())
}

pub fn signal(pid: Pid, signal: Signal) {
    kill(pid, signal).unwrap();
}

pub fn await_death(pid: Pid) {
    let give_up = Instant::now() + Duration::from_secs(30);
    while stat(pid).is_some_and(|fields| fields[0] != "Z") {
        assert!(Instant::now() < give_up, "process {pid} was left behind");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Done {
    pub stdout: String,
    pub stderr: String,
    pub status: ExitStatus,
}

impl Done {
    /// The lines that match `pattern` from their start.
    pub fn lines(&self, pattern: &str) -> Vec<&str> {
        let pattern = Regex::new(&format!("^(?:{pattern})")).unwrap();
        self.stdout.lines().filter(|line| pattern.is_match(line)).collect()
    }

    #[track_caller]
    pub fn has(&self, pattern: &str) -> &Done {
        assert!(!self.lines(pattern).is_empty(), "no line matches {pattern}\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn lacks(&self, pattern: &str) -> &Done {
        assert!(self.lines(pattern).is_empty(), "a line matches {pattern}\n{}", self.stdout);
        self
    }

    /// Asserts the verdict, with the status and exit code that go with it, each once and last.
    #[track_caller]
    pub fn verdict(&self, verdict: &str) -> &Done {
        let (status, code) = match verdict.split(' ').next().unwrap() {
            "pass" => ("OK", 0),
            "unsupported" => ("SKIP", 125),
            "no-driver" | "internal-error" => ("FAIL", 125),
            _ => ("FAIL", 1),
        };
        let ending = format!("\nVERDICT {verdict}\nSTATUS {status}\n");
        assert!(self.stdout.ends_with(&ending), "expected{ending}got\n{}{}", self.stdout, self.stderr);
        assert_eq!((self.lines("VERDICT|STATUS").len(), self.status.code()), (2, Some(code)));
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        self
    }

    /// The calls that `--trace` showed.
    pub fn calls(&self) -> Vec<&str> {
        self.stdout.lines().filter_map(|line| line.strip_prefix("TRACE ")?.split(' ').next()).collect()
    }
}
