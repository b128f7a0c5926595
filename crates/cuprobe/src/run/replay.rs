//! The shell command that repeats a failure.

use crate::cli::select::flag_for_each;
use crate::cli::text::{quote, quote_all};
use crate::judge::Judgement;
use crate::machine::Invocation;
use crate::machine::guest::Address;
use crate::machine::process::Ending;
use crate::machine::program::has_flag;
use crate::result::Status;
use std::{ffi::OsString, path::Path};

/// A failure that needs more cases than this is replayed with all of them.
pub const MOST_CASES: usize = 12;

/// The cases that ran before this one in its worker. `None` for the probe's own result.
pub fn cases_before(judgement: &Judgement, name: &str) -> Option<Vec<String>> {
    let cases: Vec<_> = judgement.cases.iter().filter(|case| !case.is_own()).collect();
    let position = cases.iter().position(|case| case.name == name)?;
    // Each failure ends its worker.
    let first =
        cases[..position].iter().rposition(|case| case.status.is_problem()).map_or(0, |failed| failed + 1);
    let reached = cases[first..position].iter().filter(|case| case.status != Status::NotRun);
    Some(reached.map(|case| case.name.clone()).collect())
}

/// The flags that run a case, and those that its worker ran before it. A bug may need those: a wedge
/// strikes only the second launch. `None` if only the whole probe will do.
pub fn flags_for_case(judgement: &Judgement, name: &str) -> Option<Vec<OsString>> {
    let mut needed = cases_before(judgement, name)?;
    needed.push(name.into());
    (needed.len() <= MOST_CASES).then(|| flag_for_each("--case", &needed))
}

/// A shell command that repeats the run, with the seed that it drew.
pub fn command(call: &Invocation, judgement: &Judgement, address: Option<&Address>) -> String {
    let mut words: Vec<OsString> = Vec::new();
    let mut start = String::new();
    let needs_deadline = matches!(judgement.ending, Ending::TimedOut | Ending::Unkillable);
    if address.is_some() || needs_deadline {
        start = format!("{} run ", quote_all(std::env::args_os().next()));
        if let Some(address) = address {
            start += &format!("{} ", address.flags());
        }
        if needs_deadline {
            words.extend(["--timeout".into(), call.deadline.as_secs_f64().to_string().into()]);
        }
        words.extend(["--".into(), call.program.word.clone()]);
    } else {
        words.push(call.program.local_path().into());
    }
    words.extend(call.args.iter().cloned());

    let facts = &judgement.facts;
    let line = start + &quote_all(&words);
    let is_the_probe = |word: &OsString| {
        Path::new(word).file_name().and_then(|name| name.to_str()) == facts.probe.as_deref()
    };
    match &facts.seed {
        Some(_) if has_flag(&call.args, "--seed") => line,
        Some(seed) if words.iter().any(is_the_probe) => format!("{line} --seed {}", quote(seed)),
        // A script started the probe, and may not pass a flag on.
        Some(seed) => format!("{line} # the probe needs --seed {}", quote(seed)),
        None => line,
    }
}
