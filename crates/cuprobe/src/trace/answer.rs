//! The screen that follows the program's own output.

use super::coverage::{self, Usage};
use super::{GoodRun, Saved, shortcomings};
use crate::cli::console::say;
use crate::cli::text::{distinct, shorten};
use crate::error::Exit;
use cuda_driver::abi::base_name;
use recording::file::header::{Ending, Fate};
use recording::judge::{Findings, Judge, Reason, Suspect};
use recording::text::{self, without_spaces};
use std::rc::Rc;

const MOST_SUSPECTS: usize = 5;
const SUSPECTS_WITH_HISTORY: usize = 2;
const MOST_NAMES: usize = 4;
const MOST_MACHINE_ANSWERS: usize = 3;
const MOST_UNTESTED: usize = 40;
const WIDTH: usize = 150;

/// These start their command with an environment of their own, or somewhere else.
const LAUNCHERS: [&str; 10] =
    ["sudo", "su", "doas", "docker", "podman", "kubectl", "ssh", "srun", "apptainer", "singularity"];

pub fn give(mut trace: Saved, good_run: Option<GoodRun>) -> Exit {
    let is_compared = good_run.is_some();
    let good_run_lacks_calls = good_run.as_ref().is_some_and(|run| !run.has_every_call);
    let mut judge = Judge::new(good_run.map(|run| run.baseline));
    let mut usage = Usage::default();
    for call in trace.by_ref() {
        usage.see(&call);
        judge.see(&Rc::new(call));
    }
    let found = judge.finish(trace.ending);
    let Findings { calls, threads, processes, .. } = found;
    let libraries = without_spaces(&trace.about.libraries);
    say(&format!("CALLS count={calls} threads={threads} processes={processes} into={libraries}"));
    say(&format!("PROGRAM {} {}", trace.about.program, fate(trace.ending)));
    let doubts = shortcomings(&trace);
    for doubt in &doubts {
        say(&format!("WARNING {doubt}"));
    }
    if trace.has_overflowed {
        say(&format!(
            "WARNING the middle of the trace did not fit into --max-size {}",
            trace.about.limit_mib
        ));
    }
    if calls == 0 {
        if doubts.is_empty() {
            say(&format!("PROBLEM no driver call was seen: {}", why_no_call(&trace)));
        }
        say("STATUS FAIL");
        return Exit::CannotTest;
    }

    say_suspects(&found, &trace);
    let first_new =
        found.suspects.iter().filter(|suspect| suspect.is_new).min_by_key(|suspect| suspect.index);
    if is_compared {
        say_differences(&found, first_new);
    }
    say_coverage(&found, &usage);
    // The program's own pass needs no proof from a trace that had to leave calls out, but a comparison does.
    let lacks_calls = !doubts.is_empty() || trace.has_overflowed || good_run_lacks_calls;
    let exit = if !found.has_passed || first_new.is_some() {
        Exit::Failure
    } else if is_compared && lacks_calls {
        say("PROBLEM only a part of the calls could be compared; the warnings say why");
        Exit::CannotTest
    } else if trace.is_damaged() {
        Exit::CannotTest
    } else {
        Exit::Success
    };
    say(if exit == Exit::Success { "STATUS OK" } else { "STATUS FAIL" });
    exit
}

pub fn describe_fate(fate: Fate) -> String {
    match fate {
        Fate::Exited(code) => format!("exited with {code}"),
        Fate::Signalled(signal) => format!("died of signal {signal}"),
        Fate::TimedOut => "was ended at its --timeout".into(),
        Fate::Interrupted => "was interrupted".into(),
    }
}

pub fn fate(ending: Option<Ending>) -> String {
    let unknown = "has no recorded end: it still runs, or cuprobe was killed";
    ending.map_or(unknown.into(), |ending| describe_fate(ending.fate))
}

fn why_no_call(trace: &Saved) -> String {
    let program = &trace.about.program;
    if LAUNCHERS.contains(&program.as_str()) {
        return format!(
            "{program} does not pass the recorder on. Put `cuprobe trace` after it, or use --via or --ssh"
        );
    }
    let first = match trace.ending.map(|ending| ending.fate) {
        Some(Fate::Exited(0)) => "the program may not use the GPU",
        _ => "the program may have ended before it used the GPU",
    };
    format!(
        "{first}.\n   Or it went round the recorder: by opening libcuda with a path or an RPATH, by setting LD_LIBRARY_PATH or\n   \
         LD_PRELOAD anew, or by running as another user. Set those variables before `cuprobe trace`, or give --libcuda."
    )
}

fn say_suspects(found: &Findings, trace: &Saved) {
    for (rank, suspect) in found.suspects.iter().enumerate().take(MOST_SUSPECTS) {
        let Suspect { symbol, library, thread, times, .. } = suspect;
        let mut line = format!(
            "SUSPECT call={symbol} {} library={}",
            text::result(suspect.code),
            without_spaces(library)
        );
        line += &format!(" process={} thread={} times={times}", thread.process, thread.number);
        if suspect.is_new {
            line += " new=yes";
        }
        if let Some(kernel) = &suspect.kernel {
            line += &format!(" kernel={}", shorten(&without_spaces(kernel), WIDTH));
        }
        say(&line);
        if !suspect.arguments.is_empty() {
            say(&format!("   arguments:{}", shorten(&suspect.arguments, 2 * WIDTH)));
        }
        if let Some(why) = why(suspect, trace) {
            say(&format!("   {why}"));
        }
        for call in suspect.before.iter().filter(|_| rank < SUSPECTS_WITH_HISTORY) {
            say(&format!("   before: {}", shorten(call, WIDTH)));
        }
    }
    if let Some(rest @ [_, ..]) = found.suspects.get(MOST_SUSPECTS..) {
        let names: Vec<_> = rest.iter().map(|suspect| suspect.symbol.clone()).collect();
        say(&format!("Less likely: {}", some_of(&names, MOST_NAMES, " ")));
    }
    if found.suspects.is_empty() && !found.has_passed {
        say(
            "No call stands out. If the program got wrong numbers, `cuprobe run` looks for work that is lost in silence.",
        );
        if !found.not_reached.is_empty() {
            let names = some_of(&found.not_reached, MOST_NAMES, " ");
            say(&format!("Only the good run made these calls, whose symbols the library may lack: {names}"));
        }
        let result = |trial: &Suspect| format!("{} gave {}", trial.symbol, trial.code.unwrap_or(0));
        let trials = distinct(found.passed_trials.iter().map(result));
        if !trials.is_empty() {
            say(&format!(
                "It went on after errors that healthy programs get too: {}",
                some_of(&trials, MOST_NAMES, ", ")
            ));
        }
    }
}

fn why(suspect: &Suspect, trace: &Saved) -> Option<String> {
    let seconds = trace.ending.map(|ending| ending.time.saturating_sub(suspect.start) as f64 / 1e9);
    let since = seconds.map_or(String::new(), |seconds| format!(", {seconds:.1} s after it began"));
    Some(match &suspect.reason {
        Reason::Error => return None,
        Reason::LastTrial => "Healthy programs get this too, but this one did no work after it.".into(),
        Reason::Sticky(launches) if launches.is_empty() => {
            "This error ends the context. No launch was under way, so this call or a copy caused it.".into()
        }
        Reason::Sticky(launches) => {
            let names: Vec<_> = launches.iter().map(|name| shorten(&without_spaces(name), WIDTH)).collect();
            let advice = if trace.about.adds_waits { "" } else { "; --sync finds the one" };
            let list = some_of(&names, MOST_NAMES, "\n      ");
            format!(
                "This error ends the context. It may come from a launch since the last good wait{advice}. Latest first:\n      {list}"
            )
        }
        Reason::AddedWait => "The call succeeded, but the wait that --sync added gave this error.".into(),
        Reason::InFlight => format!("It was in flight when the program ended{since}."),
        Reason::NeverReady => {
            format!("The work that it asked about was still not done when the program ended{since}.")
        }
        Reason::Unlike(good) => {
            format!(
                "It gave code=0{}, where the good run got {}.",
                shorten(&suspect.answers, WIDTH),
                shorten(good, WIDTH)
            )
        }
        Reason::Missing(names) => {
            format!(
                "The library lacks calls of the CUDA version that it claims: {}",
                some_of(names, MOST_NAMES, " ")
            )
        }
    })
}

fn some_of(all: &[String], most: usize, separator: &str) -> String {
    let mut shown = all[..all.len().min(most)].to_vec();
    if all.len() > most {
        shown.push(format!("and {} more", all.len() - most));
    }
    shown.join(separator)
}

fn say_differences(found: &Findings, first: Option<&Suspect>) {
    let count = found.suspects.iter().filter(|suspect| suspect.is_new).count();
    say(&match first {
        Some(first) => {
            format!("DIFFERENCES count={count} first={} {}", first.symbol, text::result(first.code))
        }
        None => "DIFFERENCES count=0".into(),
    });
    if !found.has_passed && !found.machine.is_empty() {
        let notes: Vec<_> = found.machine.iter().map(|note| shorten(note, WIDTH)).collect();
        say(&format!("MACHINE {}", some_of(&notes, MOST_MACHINE_ANSWERS, "\nMACHINE ")));
    }
}

fn say_coverage(found: &Findings, usage: &Usage) {
    if let Some(suspect) = found.suspects.first() {
        let call = match &suspect.reason {
            Reason::Missing(names) => &names[0],
            _ => base_name(&suspect.symbol),
        };
        say(&match coverage::cases_with(call) {
            Some(cases) => format!("CASES that make {call}: cuprobe run {cases}").trim_end().into(),
            None => format!("CASES none makes {call}"),
        });
    }
    let untested = usage.untested();
    if !untested.is_empty() {
        let text = format!("UNTESTED by any case: {}", some_of(&untested, MOST_UNTESTED, " "));
        say(&textwrap::fill(&text, textwrap::Options::new(WIDTH).subsequent_indent("   ")));
    }
}
