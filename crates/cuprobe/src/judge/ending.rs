//! What the way in which a program ended adds to what its lines have said.

use super::account::{Account, Said};
use super::kept::keep;
use crate::machine::process::Ending;
use crate::result::Status;
use crate::result::signature::{BAD_USAGE, GUEST_LOST, LINK_LOST, NO_STATUS, NOT_STARTED};
use probe_core::Verdict;

pub fn failed(exit_code: i32) -> Verdict {
    Verdict::Other(format!("failed exit={exit_code}"))
}

/// A problem that no line accounts for. It counts even after other failures, or an expectations file that
/// accepts those would hide it.
pub fn problem(account: &Account, ending: &Ending, is_ours: bool) -> Option<(Status, Verdict)> {
    let (status, signature) = match ending {
        Ending::Exited(code) => return problem_at_exit(account, *code, is_ours),
        Ending::NotFound | Ending::NotStarted(_) => (Status::Untested, NOT_STARTED),
        Ending::LinkLost(_) => (Status::Untested, LINK_LOST),
        Ending::Interrupted if account.results.has_problem() => return None,
        Ending::Interrupted => (Status::Untested, "interrupted"),
        Ending::GuestLost(_) => (Status::Fail, GUEST_LOST),
        Ending::TimedOut | Ending::Unkillable => (Status::Fail, "hang"),
        Ending::Signalled(signal) => {
            let name = signal_hook::low_level::signal_name(*signal);
            let name = name.map_or(signal.to_string(), String::from);
            return Some((Status::Fail, Verdict::Other(format!("crash signal={name}"))));
        }
    };
    Some((status, signature.into()))
}

fn problem_at_exit(account: &Account, code: i32, is_ours: bool) -> Option<(Status, Verdict)> {
    let Said { ok, skip, fail, unexplained_fail } = account.said;
    let has_status = ok || skip || fail;
    let has_problem = account.results.has_problem();
    let owes_status = account.owes_status;
    let (status, signature) = match code {
        125 if has_problem || (skip && !ok && !fail && !owes_status) => return None,
        125 => (Status::Untested, "cannot-test"),
        // The shell's and the dynamic loader's codes for a program that never began.
        126 | 127 if !has_status && !owes_status && !has_problem => (Status::Untested, NOT_STARTED),
        2 if is_ours && !has_status && !has_problem => (Status::Untested, BAD_USAGE),
        1 if has_problem && !owes_status && !unexplained_fail => return None,
        _ if code != 0 || unexplained_fail => return Some((Status::Fail, failed(code))),
        _ if owes_status || (is_ours && !has_status && !has_problem) => (Status::Fail, NO_STATUS),
        _ if account.did_nothing && !has_problem => (Status::Untested, "nothing-checked"),
        _ => return None,
    };
    Some((status, signature.into()))
}

/// Completes the lines that were kept as evidence.
pub fn explain(
    mut diagnosis: Vec<String>,
    last_lines: &[String],
    said: &Said,
    ending: &Ending,
) -> Vec<String> {
    let last: Vec<_> = last_lines.iter().map(|line| keep(line)).collect();
    diagnosis.retain(|line| !last.contains(line));
    diagnosis.extend(last);
    diagnosis.extend(match ending {
        Ending::Exited(code @ 1..) if said.ok && !said.fail => {
            Some(format!("It printed STATUS OK, but exited with {code}."))
        }
        Ending::Exited(_) | Ending::Signalled(_) => None,
        Ending::Interrupted => Some("It was interrupted.".into()),
        Ending::TimedOut => Some("It was killed at the deadline (--timeout).".into()),
        Ending::Unkillable => Some("It passed the deadline and survived SIGKILL.".into()),
        Ending::NotFound => Some("The program, or its interpreter, was not found.".into()),
        Ending::NotStarted(why) => Some(format!("It could not be started: {why}.")),
        Ending::GuestLost(how) => Some(format!("The guest vanished: {}.", keep(how))),
        Ending::LinkLost(how) => Some(format!("It was cut off, through no fault of the GPU: {}.", keep(how))),
    });
    diagnosis
}
