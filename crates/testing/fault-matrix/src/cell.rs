//! One run of one probe under one fault.

use crate::options::Options;
use crate::plan::Fault;
use probe_core::contract::SIMULATED_GPU;
use std::process::{Command, Stdio};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Caught,
    StageUnknown,
    NoEffect,
    NotFired,
    Missed,
    WrongVerdict,
    Silent,
}

/// The driver itself notices a lost wait if it was to join a capture.
const UNJOINED_CAPTURE: &str = "driver-error call=cuStreamEndCapture code=904";

/// In place of a verdict: any failure that is not the probe's own. A call that every case needs fails before the case.
const ANY_VERDICT: &str = "any verdict";

pub const VENDOR_LIBRARIES: &str = "vendor_libraries";

pub const LEGEND: &str = "# caught, with the right verdict and stage; ? caught, stage unknown; = fired, but changed nothing; \
                          . never fired; M missed; W wrong verdict or stage; S no verdict";

impl Mark {
    pub fn symbol(self) -> char {
        ['#', '?', '=', '.', 'M', 'W', 'S'][self as usize]
    }

    pub fn is_catch(self) -> bool {
        matches!(self, Mark::Caught | Mark::StageUnknown)
    }

    pub fn is_defect(self) -> bool {
        matches!(self, Mark::Missed | Mark::WrongVerdict | Mark::Silent)
    }
}

pub struct Cell {
    /// The probe and its arguments.
    pub command: String,
    pub fault: Fault,
    pub schedule: &'static str,
    pub is_aimed: bool,
}

pub struct Outcome {
    pub mark: Mark,
    pub output: String,
}

impl Cell {
    pub fn probe(&self) -> &str {
        self.command.split(' ').next().unwrap_or_default()
    }

    pub fn case(&self) -> Option<&str> {
        self.command.split(' ').skip_while(|word| *word != "--case").nth(1)
    }

    /// Whether a default run does all that this command does.
    pub fn has_default_flags(&self) -> bool {
        self.command.split_whitespace().filter(|word| word.starts_with("--")).all(|flag| flag == "--case")
    }

    /// Whether the cell needs a real GPU, and ran on the simulator. That runs the kernels' source, whatever
    /// their PTX says, and the CUDA runtime does not start on it.
    pub fn lacked_a_gpu(&self, output: &str) -> bool {
        (self.fault.0.starts_with("rewrite-ptx") || self.probe() == "runtime_start")
            && output.contains(SIMULATED_GPU)
    }

    pub fn expects_wrong_data(&self) -> bool {
        !self.fault.1.contains(' ')
    }

    /// Repeats an aimed fault that had no effect: on a busy machine, work that was meant to overtake may not
    /// get a core in time. A miss is never repeated.
    pub fn run(&self, options: &Options) -> std::io::Result<Outcome> {
        const MOST_TRIES: usize = 4;
        let mut outcome = self.run_once(options)?;
        for _ in 1..MOST_TRIES {
            if self.is_aimed && outcome.mark == Mark::NoEffect {
                outcome = self.run_once(options)?;
            }
        }
        Ok(outcome)
    }

    fn run_once(&self, options: &Options) -> std::io::Result<Outcome> {
        let fault_driver = options.dist.join("fault/libcuda.so.1");
        let timeout = match (self.fault.0, self.probe()) {
            // Every case runs first, and on a busy machine the simulator takes seconds over the largest.
            ("hang call=exit", "call_sequence") => 4 * options.hang_timeout,
            (fault, _) if fault.starts_with("hang") => options.hang_timeout,
            _ => 30,
        };
        let mut command = Command::new("timeout");
        // The simulator gets a second GPU, for the cases that need one.
        command.args(["--signal=KILL", "90", "env", "CUPROBE_SIM=devices=2"]);
        if matches!(self.fault.0.split(' ').next(), Some("short-read" | "short-write")) {
            command.arg(format!("LD_PRELOAD={}", fault_driver.display()));
        }
        command.arg(options.dist.join(self.probe())).args(self.command.split_whitespace().skip(1));
        command.arg(format!("--timeout={timeout}"));
        if self.probe() == VENDOR_LIBRARIES {
            // Its libraries ask the loader for the driver by name.
            let mut folders = options.dist.join("fault").into_os_string();
            if let Some(others) = std::env::var_os("LD_LIBRARY_PATH").filter(|others| !others.is_empty()) {
                folders.extend([":".as_ref(), others.as_os_str()]);
            }
            command.env("LD_LIBRARY_PATH", folders);
        } else {
            command.arg("--libcuda").arg(fault_driver);
        }
        command
            .env("CUPROBE_FAULT", format!("{} {}", self.fault.0, self.schedule))
            .env("CUPROBE_FAULT_LIBCUDA", &options.libcuda);
        let result = command.stdin(Stdio::null()).output()?;
        let (stdout, stderr) =
            (String::from_utf8_lossy(&result.stdout), String::from_utf8_lossy(&result.stderr));
        Ok(Outcome {
            mark: self.judge(&stdout, &stderr, result.status.code()),
            output: format!("{stdout}{stderr}"),
        })
    }

    /// The fault driver says on standard error whether it fired, and whether that changed anything.
    fn judge(&self, stdout: &str, stderr: &str, exit: Option<i32>) -> Mark {
        let mut last = stdout.lines().rev();
        let (Some(status), Some(verdict)) =
            (last.next(), last.next().and_then(|line| line.strip_prefix("VERDICT ")))
        else {
            return Mark::Silent;
        };
        if self.lacked_a_gpu(stdout) {
            return Mark::NotFired;
        }
        let changed = stderr.contains("effect=yes");
        let fired = stderr.contains("FAULT ");
        if matches!((status, exit), ("STATUS OK", Some(0)) | ("STATUS SKIP", Some(125))) {
            let saw_wrong_data = stdout.split("bad=").skip(1).any(|count| !count.starts_with('0'));
            return match (changed || saw_wrong_data, fired) {
                (true, _) => Mark::Missed,
                (_, true) => Mark::NoEffect,
                _ => Mark::NotFired,
            };
        }
        let names_case = self.case().is_none_or(|case| stdout.contains(&format!("CASE {case} FAIL")));
        let is_founded = changed || stderr.contains("effect=maybe");
        if self.fault.1 == ANY_VERDICT && status == "STATUS FAIL" && is_founded {
            return if verdict.starts_with("internal-error") { Mark::WrongVerdict } else { Mark::Caught };
        }
        let expected = if self.expects_wrong_data() {
            format!("wrong-data stage={}", self.fault.1)
        } else {
            self.fault.1.into()
        };
        if (status, exit) != ("STATUS FAIL", Some(1)) || !names_case || !is_founded {
            Mark::WrongVerdict
        } else if self.expects_wrong_data() && verdict.starts_with("wrong-data stage=unknown") {
            Mark::StageUnknown
        } else if verdict.starts_with(&expected)
            || (self.fault.0 == "ignore-wait" && verdict == UNJOINED_CAPTURE)
        {
            Mark::Caught
        } else {
            Mark::WrongVerdict
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_caught_only_by_the_right_verdict() {
        let cell =
            Cell { command: "probe".into(), fault: ("lose-upload", "upload"), schedule: "", is_aimed: false };
        let (pass, changed) = ("VERDICT pass\nSTATUS OK\n", "FAULT lose-upload effect=yes");
        let fail = |stage| format!("VERDICT wrong-data stage={stage} pattern=stale\nSTATUS FAIL\n");
        for (stdout, stderr, exit, mark) in [
            (fail("upload").as_str(), changed, 1, Mark::Caught),
            (&fail("unknown"), changed, 1, Mark::StageUnknown),
            (&fail("launch"), changed, 1, Mark::WrongVerdict),
            (&fail("upload"), changed, 0, Mark::WrongVerdict),
            (&fail("upload"), "", 1, Mark::WrongVerdict),
            (pass, changed, 0, Mark::Missed),
            (pass, "FAULT lose-upload effect=no", 0, Mark::NoEffect),
            (
                &format!("STEP 1 vsub bad=7/32768\n{pass}"),
                "FAULT late-readback effect=maybe",
                0,
                Mark::Missed,
            ),
            (pass, "", 0, Mark::NotFired),
            ("ITER 0 OK\n", changed, 137, Mark::Silent),
        ] {
            assert_eq!(cell.judge(stdout, stderr, Some(exit)), mark, "{stdout}{stderr}");
        }
    }
}
