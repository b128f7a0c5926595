//! Having `trace_replay` prove a draft.

use super::Options;
use crate::cli::console;
use crate::cli::text::printable;
use crate::error::Result;
use crate::machine::process::{self, Ending, Job, Stream};
use crate::machine::program::Program;
use probe_core::contract::Head;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

/// It notices a hang by itself, and a long recording may take any time.
const NO_DEADLINE: Duration = Duration::from_secs(365 * 24 * 3600);

/// Gives the reason if there is no proof.
pub fn prove(
    replayer: &Program,
    options: &Options,
    device: i32,
    draft: &Path,
    proven: &Path,
) -> Result<Option<String>> {
    let mut flags: Vec<OsString> = vec!["--device".into(), device.to_string().into()];
    if let Some(libcuda) = &options.libcuda {
        flags.extend(["--libcuda".into(), libcuda.into()]);
    }
    let args = [&[draft.into(), "--prove".into(), proven.into()], &flags[..]].concat();
    match replay(replayer, args, "proving: replay 1 of 5")? {
        // The result is replayed as a guest will replay it, by a new process whose addresses are its own.
        None => replay(replayer, [&[proven.into()], &flags[..]].concat(), "proving: replay 5 of 5"),
        problem => Ok(problem),
    }
}

/// Gives the reason if it fails.
fn replay(replayer: &Program, args: Vec<OsString>, message: &'static str) -> Result<Option<String>> {
    let progress = console::progress(message);
    let (mut problem, mut verdict, mut lines) = (None, None, Vec::new());
    let ending =
        process::execute(&Job::new(replayer.local_path(), args, NO_DEADLINE), &mut |line, stream| {
            let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
            match (word, Head::named(word)) {
                _ if stream != Stream::Output => progress.suspend(|| console::say_on_standard_error(line)),
                ("PROVING", _) => progress.set_message(format!("proving: {} of 5", rest.replace('=', " "))),
                ("PROBLEM", _) => problem = Some(printable(rest)),
                (_, Some(Head::Verdict)) => verdict = Some(printable(rest)),
                ("CHECKED" | "UNSTEADY", _) | (_, Some(Head::Note)) => lines.push(printable(line)),
                (_, Some(head)) if head.explains_a_failure() => lines.push(printable(line)),
                _ => {}
            }
        })?;
    drop(progress);
    lines.iter().for_each(|line| console::say(line));
    if ending == Ending::Exited(0) {
        return Ok(None);
    }
    let failure = verdict.map(|verdict| format!("the replay fails on this very machine: {verdict}"));
    Ok(problem.or(failure).or(Some(format!("{} {ending}", replayer.name()))))
}
