//! What a worker tells its parent, one line of text each.

use crate::check::{Pattern, Stage};

/// The part of a VERDICT line that follows the word: a failure's signature.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure(pub String);

impl Failure {
    pub fn wrong_data(stage: Stage, pattern: Pattern) -> Failure {
        Failure(format!("wrong-data stage={} pattern={}", stage.name(), pattern.name()))
    }

    pub fn driver_error(call: &str, code: i32) -> Failure {
        Failure(format!("driver-error call={call} code={code}"))
    }

    pub fn hang(call: &str) -> Failure {
        Failure(format!("hang call={call}"))
    }

    pub fn no_driver(reason: &str) -> Failure {
        Failure(format!("no-driver reason={reason}"))
    }

    pub(super) fn is_wrong_data(&self) -> bool {
        self.0.starts_with("wrong-data")
    }

    pub(super) fn is_no_driver(&self) -> bool {
        self.0.starts_with("no-driver")
    }
}

/// How a case ended, if no failure was reported during it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Passed,
    Skipped(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    Line(String),
    /// A line that must be out before the worker goes on.
    UrgentLine(String),
    Failed(Failure),
    /// Replaces the latest wrong-data failure, which was sent early in case its diagnosis hangs.
    Diagnosed(Failure),
    /// A failure that the experiment goes on after. Any other failure outranks it.
    Tolerated(Failure),
    /// What follows belongs to this case; or to none, if the name is empty.
    Within(String),
    /// The current case is over. Outside a case, this is about the probe's own experiment.
    Ended(Ending),
    /// The worker waits for a line of the user's input.
    WantsInput,
    /// The process is of no more use, but another could run the remaining cases.
    Spoiled,
    /// The worker reached its end. One that exits without this was cut short.
    Finished,
}

impl Event {
    pub(super) fn encode(&self) -> String {
        let (tag, text) = match self {
            Event::Line(text) => ('L', text.as_str()),
            Event::UrgentLine(text) => ('U', text.as_str()),
            Event::Failed(failure) => ('F', failure.0.as_str()),
            Event::Diagnosed(failure) => ('D', failure.0.as_str()),
            Event::Tolerated(failure) => ('T', failure.0.as_str()),
            Event::Within(case) => ('W', case.as_str()),
            Event::Ended(Ending::Passed) => ('P', ""),
            Event::Ended(Ending::Skipped(reason)) => ('S', reason.as_str()),
            Event::WantsInput => ('I', ""),
            Event::Spoiled => ('X', ""),
            Event::Finished => ('E', ""),
        };
        // Some text comes from the driver, which must not be able to start a line of its own.
        let text = text.chars().map(|character| if character.is_control() { ' ' } else { character });
        [tag].into_iter().chain(text).chain(['\n']).collect()
    }

    pub(super) fn decode(line: &str) -> Option<Event> {
        let (tag, text) = line.split_at_checked(1)?;
        let text = text.trim_end_matches('\n').to_string();
        Some(match tag {
            "L" => Event::Line(text),
            "U" => Event::UrgentLine(text),
            "F" => Event::Failed(Failure(text)),
            "D" => Event::Diagnosed(Failure(text)),
            "T" => Event::Tolerated(Failure(text)),
            "W" => Event::Within(text),
            "P" => Event::Ended(Ending::Passed),
            "S" => Event::Ended(Ending::Skipped(text)),
            "I" => Event::WantsInput,
            "X" => Event::Spoiled,
            "E" => Event::Finished,
            _ => return None,
        })
    }
}
