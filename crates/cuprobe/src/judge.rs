//! Decides what one run of one program showed, from its lines and from how it ended.

use crate::process::Ending;
use crate::signature::{BAD_USAGE, GUEST_LOST, NOT_STARTED};
use crate::text::{first_word, printable, shorten};
use probe_core::contract::{Head, Verdict, field, is_banner, set_up};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, VecDeque};

const MOST_DIAGNOSIS_LINES: usize = 24;
const MOST_LAST_LINES: usize = 10;
const MOST_SKIPPED_CASES: usize = 100;
const LONGEST_KEPT_LINE: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Pass,
    /// The device does not offer what the program checks.
    Skip,
    /// The program could not test: no driver, or it did not start.
    Untested,
    Fail,
}

/// The fields of a DRIVER line; `None` where it says `unknown`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Driver {
    pub api: Option<String>,
    pub version: Option<String>,
    pub kernel: Option<String>,
    pub path: Option<String>,
}

impl Driver {
    fn parse(line: &str) -> Self {
        let (fields, path) = line.split_once(" path=").unwrap_or((line, "unknown"));
        let known = |value: Option<&str>| value.filter(|&v| v != "unknown").map(keep);
        Self {
            api: known(field(fields, "api")),
            version: known(field(fields, "version")),
            kernel: known(field(fields, "kernel")),
            path: known(Some(path)),
        }
    }

    pub fn fields(&self) -> [(&'static str, &str); 4] {
        let named =
            [("api", &self.api), ("version", &self.version), ("kernel", &self.kernel), ("path", &self.path)];
        named.map(|(name, value)| (name, value.as_deref().unwrap_or("unknown")))
    }
}

/// Outside text as it is stored: short, and safe to show.
fn keep(line: &str) -> String {
    printable(&shorten(line, LONGEST_KEPT_LINE))
}

/// The originals exit 1 on a set-up that cannot be tested, and name it only in the runtime's words.
fn guess_from_error_text(text: &str) -> Verdict {
    const OF_THE_RUNTIME_ALONE: [(&str, &str); 2] = [
        ("driver version is insufficient", set_up::NO_LIBRARY),
        ("no kernel image is available", set_up::NO_IMAGE),
    ];
    let of_the_driver =
        set_up::OBSTACLES.iter().filter_map(|obstacle| Some((obstacle.runtime_text?, obstacle.reason)));
    match of_the_driver.chain(OF_THE_RUNTIME_ALONE).find(|(words, _)| text.contains(words)) {
        Some((_, reason)) => Verdict::NoDriver { reason: reason.into() },
        None => "driver-error".into(),
    }
}

/// All that is remembered of a program's output, however long it was.
#[derive(Default)]
pub struct Transcript {
    pub probe: Option<String>,
    pub seed: Option<String>,
    pub driver: Option<Driver>,
    pub gpu: Option<String>,
    pub image: Option<String>,
    pub skipped_cases: BTreeSet<String>,
    pub unkillable: bool,
    /// The first VERDICT that is neither a pass nor a skip.
    verdict: Option<Verdict>,
    /// What the C programs' own lines show, since their STATUS cannot be trusted.
    evidence: Option<Verdict>,
    said_ok: bool,
    said_skip: bool,
    said_fail: bool,
    /// STATUS FAIL followed junk or a colour on its line, and no STATUS line has come since.
    said_fail_mid_line: bool,
    /// A probe or an original has begun, and no STATUS that we know has ended it.
    owes_status: bool,
    did_nothing: bool,
    diagnosis: Vec<String>,
    last_lines: VecDeque<String>,
}

impl Transcript {
    pub fn read(&mut self, line: &str) {
        if self.interpret(line) && self.diagnosis.len() < MOST_DIAGNOSIS_LINES {
            self.diagnosis.push(keep(line));
        }
        if self.last_lines.len() == MOST_LAST_LINES {
            self.last_lines.pop_front();
        }
        self.last_lines.push_back(line.into());
    }

    /// Returns whether the line helps to explain a failure.
    fn interpret(&mut self, line: &str) -> bool {
        self.said_fail_mid_line |= line.contains("STATUS FAIL");
        let Some((word, rest)) = line.split_once([' ', '\t']) else {
            return false;
        };
        let rest = rest.trim_start();
        match Head::named(word) {
            Some(Head::Probe) if !is_banner(line) => false,
            Some(head) => self.interpret_common_line(head, rest),
            None => self.interpret_line_of_a_port(word, rest),
        }
    }

    /// The lines of every probe. Another program may print some of them too, less exactly.
    fn interpret_common_line(&mut self, head: Head, rest: &str) -> bool {
        match head {
            Head::Probe => {
                self.probe = Some(keep(first_word(rest)));
                self.seed = field(rest, "seed").map(keep);
                self.owes_status = true;
            }
            Head::Driver => self.driver = Some(Driver::parse(rest)),
            Head::Device => self.gpu = Some(keep(rest)),
            Head::Image if self.image.is_none() => self.image = Some(keep(first_word(rest))),
            Head::Case => return self.interpret_case(rest),
            Head::Verdict if !matches!(&*first_word(rest).to_lowercase(), "pass" | "ok" | "unsupported") => {
                self.verdict.get_or_insert_with(|| keep(rest).as_str().into());
            }
            Head::Status => self.interpret_status(first_word(rest)),
            Head::CudaError => _ = self.evidence.get_or_insert_with(|| guess_from_error_text(rest)),
            Head::Unkillable => self.unkillable = true,
            _ => {}
        }
        head.explains_a_failure()
    }

    fn interpret_status(&mut self, word: &str) {
        (self.owes_status, self.said_fail_mid_line) = (false, false);
        match &*word.to_uppercase() {
            "OK" | "PASS" | "PASSED" | "SUCCESS" => self.said_ok = true,
            "SKIP" => self.said_skip = true,
            word if word.starts_with("FAIL") || word == "ERROR" => self.said_fail = true,
            // A word that we do not know is no pass.
            _ => self.owes_status = true,
        }
    }

    /// The lines of the four ports, and of their originals, which give no verdict.
    fn interpret_line_of_a_port(&mut self, word: &str, rest: &str) -> bool {
        match word {
            "STEP" | "ITER" | "BUF" | "STREAMS3" | "ATOMICS" => {
                let count = field(rest, "bad").and_then(|bad| bad.split('/').next()?.parse().ok());
                self.owes_status |= count.is_some() || field(rest, "attempt").is_some();
                // Later ones repeat the first, and would crowd out the lines that explain it.
                let is_first_wrong = count.is_some_and(|wrong: u64| wrong > 0) && self.evidence.is_none();
                if is_first_wrong {
                    self.evidence = Some("wrong-data".into());
                }
                is_first_wrong
            }
            "SUMMARY" => {
                let iterations = field(rest, "iters").and_then(|count| count.parse().ok());
                self.did_nothing |= iterations.is_some_and(|count: i64| count <= 0);
                false
            }
            _ => matches!(word, "LATE" | "TRIAL" | "CONCLUSION"),
        }
    }

    fn interpret_case(&mut self, rest: &str) -> bool {
        let result = rest.split_whitespace().nth(1);
        if result == Some("SKIP") && self.skipped_cases.len() < MOST_SKIPPED_CASES {
            self.skipped_cases.insert(keep(first_word(rest)));
        }
        self.said_fail |= result == Some("FAIL");
        result == Some("FAIL")
    }

    /// The status and its signature. A pass needs every sign to agree.
    fn signature(&self, ending: &Ending, is_ours: bool) -> (Status, Verdict) {
        let stated = self.verdict.as_ref().or(self.evidence.as_ref());
        let has_status = self.said_ok || self.said_skip || self.said_fail;
        let only_skipped = self.said_skip && !(self.said_ok || self.said_fail || self.owes_status);
        let (status, signature) = match (ending, stated) {
            (Ending::Exited(125 | 0), None) if only_skipped => (Status::Skip, "unsupported"),
            (Ending::Exited(125), None) => (Status::Untested, "cannot-test"),
            (Ending::Exited(code), Some(stated)) if *code == 125 || stated.is_no_driver() => {
                return (Status::Untested, stated.clone());
            }
            (_, Some(stated)) if !stated.is_no_driver() => return (Status::Fail, stated.clone()),
            (Ending::NotFound | Ending::NotStarted(_), _) => (Status::Untested, NOT_STARTED),
            (Ending::GuestLost(_), _) => (Status::Fail, GUEST_LOST),
            (Ending::TimedOut | Ending::Unkillable, _) => (Status::Fail, "hang"),
            (Ending::Signalled(signal), _) => {
                let name = signal_hook::low_level::signal_name(*signal);
                let name = name.map_or(signal.to_string(), String::from);
                return (Status::Fail, Verdict::Other(format!("crash signal={name}")));
            }
            // The shell's and the dynamic loader's codes for a program that never began.
            (Ending::Exited(126 | 127), _) if !has_status && !self.owes_status => {
                (Status::Untested, NOT_STARTED)
            }
            (Ending::Exited(2), _) if is_ours && !has_status => (Status::Untested, BAD_USAGE),
            (Ending::Exited(code), _) if *code != 0 || self.said_fail => {
                return (Status::Fail, Verdict::Other(format!("failed exit={code}")));
            }
            _ if self.owes_status || (is_ours && !has_status) => (Status::Fail, "no-status"),
            _ if self.did_nothing => (Status::Untested, "nothing-checked"),
            _ => (Status::Pass, "pass"),
        };
        (status, signature.into())
    }

    pub fn judge(mut self, ending: Ending, is_ours: bool) -> Judgement {
        self.said_fail |= self.said_fail_mid_line;
        let (status, signature) = self.signature(&ending, is_ours);
        self.unkillable |= ending == Ending::Unkillable;
        let mut diagnosis = std::mem::take(&mut self.diagnosis);
        if diagnosis.is_empty() || self.verdict.is_none() {
            // Without a verdict, where the output stops is the best clue.
            let last: Vec<_> = self.last_lines.iter().map(|line| keep(line)).collect();
            diagnosis.retain(|line| !last.contains(line));
            diagnosis.extend(last);
        }
        diagnosis.extend(match &ending {
            Ending::Exited(code @ 1..) if self.said_ok && !self.said_fail => {
                Some(format!("It printed STATUS OK, but exited with {code}."))
            }
            Ending::Exited(_) | Ending::Signalled(_) => None,
            Ending::TimedOut => Some("It was killed at the deadline (--timeout).".into()),
            Ending::Unkillable => Some("It passed the deadline and survived SIGKILL.".into()),
            Ending::NotFound => Some("The program, or its interpreter, was not found.".into()),
            Ending::NotStarted(why) => Some(format!("It could not be started: {why}.")),
            Ending::GuestLost(how) => Some(format!("The guest vanished: {}.", keep(how))),
        });
        if status == Status::Pass {
            diagnosis.clear();
        }
        Judgement { status, signature, diagnosis, ending, transcript: self }
    }
}

pub struct Judgement {
    pub status: Status,
    /// The VERDICT, or the like for a program that prints none.
    pub signature: Verdict,
    pub diagnosis: Vec<String>,
    pub ending: Ending,
    pub transcript: Transcript,
}

impl Judgement {
    pub fn lost_the_guest(&self) -> bool {
        matches!(self.ending, Ending::GuestLost(_))
    }
}
