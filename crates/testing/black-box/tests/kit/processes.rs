//! Running a command, and asserting on what it prints.

use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use regex_lite::Regex;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

pub trait Launch {
    fn start(&mut self) -> Running;
    fn run(&mut self) -> Done;
    /// Runs with these settings of the simulator, such as `devices=2`.
    fn run_on(&mut self, settings: &str) -> Done;
}

impl Launch for Command {
    fn run(&mut self) -> Done {
        let output = self.output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr).into();
        Done { stdout: String::from_utf8(output.stdout).unwrap(), stderr, status: output.status }
    }

    fn run_on(&mut self, settings: &str) -> Done {
        self.env("CUPROBE_SIM", settings).run()
    }

    fn start(&mut self) -> Running {
        self.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap().into()
    }
}

impl From<Child> for Running {
    fn from(mut child: Child) -> Running {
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
        let is_ours = |pid: &Pid| stat(pid).is_some_and(|fields| fields[1] == self.parent().to_string());
        let mut pids = Path::new("/proc")
            .read_dir()
            .unwrap()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .map(Pid::from_raw);
        pids.find(is_ours).unwrap()
    }

    /// Sends the signal, and waits for the end.
    pub fn stop(self, with: Signal) -> Done {
        signal(self.parent(), with);
        self.finish()
    }

    /// Ends the input and waits for the end, while the worker outlives SIGKILL.
    pub fn finish_with_unkillable(mut self, worker: Pid) -> Done {
        // A tracer can stop a dying process before it has closed anything, and its parent cannot reap it.
        ptrace::seize(worker, ptrace::Options::PTRACE_O_TRACEEXIT).unwrap();
        self.child.stdin = None;
        let done = self.finish();
        _ = ptrace::detach(worker, None);
        _ = waitpid(worker, Some(WaitPidFlag::WNOHANG));
        done
    }

    /// Reads both pipes to their ends, which shows that nothing holds them open.
    pub fn finish(mut self) -> Done {
        let mut stderr = String::new();
        if let Some(stdout) = &mut self.stdout {
            stdout.read_to_string(&mut self.seen).unwrap();
        }
        if let Some(pipe) = &mut self.child.stderr {
            pipe.read_to_string(&mut stderr).unwrap();
        }
        Done { stdout: std::mem::take(&mut self.seen), stderr, status: self.child.wait().unwrap() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
    }
}

/// The fields of /proc/PID/stat from the state on.
fn stat(pid: impl std::fmt::Display) -> Option<Vec<String>> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(text.rsplit(')').next()?.split_whitespace().map(String::from).collect())
}

pub fn signal(pid: Pid, signal: Signal) {
    kill(pid, signal).unwrap();
}

pub fn eventually(what: &str, is_so: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn await_death(pid: impl std::fmt::Display) {
    eventually(&format!("process {pid} to die"), || stat(&pid).is_none_or(|fields| fields[0] == "Z"));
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

    /// The first of those lines.
    #[track_caller]
    pub fn line(&self, pattern: &str) -> &str {
        self.has(pattern).lines(pattern)[0]
    }

    /// The second word of each of those lines, which names a case or a call.
    pub fn names(&self, pattern: &str) -> Vec<&str> {
        self.lines(pattern).iter().map(|line| line.split(' ').nth(1).unwrap()).collect()
    }

    #[track_caller]
    pub fn has(&self, pattern: &str) -> &Done {
        assert!(!self.lines(pattern).is_empty(), "no line matches {pattern}\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn has_exactly(&self, count: usize, pattern: &str) -> &Done {
        assert_eq!(self.lines(pattern).len(), count, "lines that match {pattern}\n{}", self.text());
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

    /// Both streams, with runs of spaces squeezed so that tests do not depend on column widths.
    fn text(&self) -> String {
        let mut text: Vec<_> = self.stdout.chars().chain(self.stderr.chars()).collect();
        text.dedup_by(|a, b| (*a, *b) == (' ', ' '));
        String::from_iter(text)
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.status.code(), Some(code), "{}", self.text());
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.text().contains(text), "no {text:?} in:\n{}", self.text());
        self
    }

    /// Like `says`, but on standard error alone.
    #[track_caller]
    pub fn complains(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "no {text:?} on standard error:\n{}", self.stderr);
        self
    }

    /// Asserts a usage error, with nothing on standard output.
    #[track_caller]
    pub fn refuses(&self, complaint: &str) {
        assert_eq!(self.complains(complaint).exits(2).stdout, "", "{complaint}");
    }

    #[track_caller]
    pub fn omits(&self, text: &str) -> &Self {
        assert!(!self.text().contains(text), "{text:?} is in:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn ends(&self, start_of_last_line: &str) -> &Self {
        let last = self.stdout.lines().last().unwrap_or("");
        assert!(last.starts_with(start_of_last_line), "not {start_of_last_line:?}:\n{}", self.text());
        self
    }

    /// The first replay command.
    pub fn replay(&self) -> &str {
        self.stdout.lines().find_map(|line| line.strip_prefix("  replay: ")).unwrap()
    }
}
