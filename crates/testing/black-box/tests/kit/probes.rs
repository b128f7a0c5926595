//! Commands that run a probe from dist/ on the simulator.

use super::{Done, Launch, dist, fixtures, root};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use tempfile::NamedTempFile;

/// All that a C file of `call_sequence` prints when it passes.
pub const C_FILE_PASSES: &str = "BEGIN expect a STATUS line at the end\nSTATUS OK\n";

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

pub fn with_simulator(mut command: Command) -> Command {
    command.env("LD_LIBRARY_PATH", dist("sim")).env("CUPROBE_FAULT_LIBCUDA", dist("sim/libcuda.so.1"));
    command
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
    cc.args(["-Wall", "-Wextra", "-Werror"]).arg(source).args(["-ldl", "-o"]).arg(&program).run().exits(0);
    program
}

/// The program that `call_sequence --emit-c` makes of a script, built in `folder`.
pub fn program_for(folder: &Path, route: &str, script: &Path) -> PathBuf {
    let emitted = probe(&format!("call_sequence --route {route} --emit-c --script")).arg(script).run();
    std::fs::write(folder.join("repro.c"), emitted.stdout).unwrap();
    compile(&folder.join("repro.c"))
}

/// Builds a shared library. `args` has the flags and the sources, which are looked for among the fixtures.
pub fn compile_library(library: &Path, args: &[&str]) {
    std::fs::create_dir_all(library.parent().unwrap()).unwrap();
    let mut cc = Command::new("cc");
    cc.current_dir(fixtures()).args(["-shared", "-fPIC", "-o"]).arg(library).args(args).run().exits(0);
}

/// Builds a library that is the simulator, but for the functions in its own source.
pub fn compile_layer(library: &Path, args: &[&str]) {
    let simulator = dist("sim/libcuda.so.1").display().to_string();
    compile_library(library, &[args, &["-Wl,--no-as-needed", &simulator]].concat());
}

/// One of the probes in `faulty-probes`, under a fault.
pub fn test_probe(name: &str, flags: &str, fault: &str) -> Command {
    let mut command = faulty(&format!("fault/faulty-probes {flags}"), fault);
    command.env("FAULTY_PROBE", name);
    command
}

/// Builds a library once for this test process.
pub fn built_once(name: &str, compile: fn(&Path, &[&str]), args: &[&str]) -> PathBuf {
    static BUILT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let mut built = BUILT.lock().unwrap();
    if built.insert(name.into()) {
        // Another test process may be using the library of that name.
        let draft = library.with_extension(std::process::id().to_string());
        compile(&draft, args);
        std::fs::rename(draft, &library).unwrap();
    }
    library
}

/// The library that `tricks.c` makes.
pub fn tricks() -> PathBuf {
    built_once("libcuda-tricks.so", compile_layer, &["-std=gnu11", "-pthread", "tricks.c", "-ldl"])
}

/// The tricks are in the library's exported calls, so the probe takes the direct route.
pub fn tricky(line: &str, trick: &str) -> Command {
    let mut command = probe(&format!("{line} --route direct"));
    command.arg("--libcuda").arg(tricks()).env("LD_PRELOAD", tricks()).env("TRICK", trick);
    command
}

/// The fault driver passes its calls on to the library of tricks, in place of the simulator.
pub fn with_fault_and_trick(command: Command, fault: &str, trick: &str) -> Command {
    let mut command = with_fault(command, fault);
    command.env("CUPROBE_FAULT_LIBCUDA", tricks()).env("TRICK", trick);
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
