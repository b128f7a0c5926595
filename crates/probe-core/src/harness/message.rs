//! What a worker tells its parent, one line of text each.

use crate::contract::Verdict;

/// How a case ended, if no failure was reported during it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum CaseEnd {
    Passed,
    Skipped(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Message {
    Line(String),
    /// A line that must be out before the worker goes on.
    UrgentLine(String),
    Failed(Verdict),
    /// A failure that is sent at once, in case finding out more about it hangs.
    Undiagnosed(Verdict),
    /// The same wrong data with its stage. It replaces the `Undiagnosed` verdict.
    Diagnosed(Verdict),
    /// A failure that the experiment goes on after. Any other failure of the driver outranks it.
    Tolerated(Verdict),
    /// The worker has its context.
    Started,
    /// What follows belongs to this case; or to none, if the name is empty.
    InCase(String),
    /// The current case is over. Outside a case, this is about the probe's own experiment.
    Ended(CaseEnd),
    /// Text for the worker's [`Report`](super::Report), which the parent reads once the worker has exited.
    Note(String),
    /// The worker waits for a line of the user's input.
    WantsInput,
    /// This worker will run no more cases, but another could.
    NeedsNewWorker,
    /// The worker reached its end. One that exits without this was cut short.
    Finished,
}

impl Message {
    /// The failure for which the hook runs. `Undiagnosed` has none, since the hook must not run before the
    /// diagnosis.
    pub(super) fn failure(&self) -> Option<&Verdict> {
        match self {
            Message::Failed(verdict) | Message::Diagnosed(verdict) | Message::Tolerated(verdict) => {
                Some(verdict)
            }
            _ => None,
        }
    }

    /// Whether the sending thread blocks until the parent has dealt with it.
    pub(super) fn is_awaited(&self) -> bool {
        matches!(self, Message::UrgentLine(_)) || self.failure().is_some()
    }

    pub(super) fn encode(&self) -> String {
        let (tag, text) = match self {
            Message::Line(text) => ('L', text.clone()),
            Message::UrgentLine(text) => ('U', text.clone()),
            Message::Failed(verdict) => ('F', verdict.to_string()),
            Message::Undiagnosed(verdict) => ('M', verdict.to_string()),
            Message::Diagnosed(verdict) => ('D', verdict.to_string()),
            Message::Tolerated(verdict) => ('T', verdict.to_string()),
            Message::Started => ('B', String::new()),
            Message::InCase(case) => ('W', case.clone()),
            Message::Ended(CaseEnd::Passed) => ('P', String::new()),
            Message::Ended(CaseEnd::Skipped(reason)) => ('S', reason.clone()),
            Message::Note(text) => ('N', text.clone()),
            Message::WantsInput => ('I', String::new()),
            Message::NeedsNewWorker => ('X', String::new()),
            Message::Finished => ('E', String::new()),
        };
        // Some text comes from the driver, which must not be able to start a line of its own.
        format!("{tag}{}\n", text.replace(char::is_control, " "))
    }

    pub(super) fn decode(line: &str) -> Option<Message> {
        let (tag, text) = line.trim_end_matches('\n').split_at_checked(1)?;
        Some(match tag {
            "L" => Message::Line(text.into()),
            "U" => Message::UrgentLine(text.into()),
            "F" => Message::Failed(text.into()),
            "M" => Message::Undiagnosed(text.into()),
            "D" => Message::Diagnosed(text.into()),
            "T" => Message::Tolerated(text.into()),
            "B" => Message::Started,
            "W" => Message::InCase(text.into()),
            "P" => Message::Ended(CaseEnd::Passed),
            "S" => Message::Ended(CaseEnd::Skipped(text.into())),
            "N" => Message::Note(text.into()),
            "I" => Message::WantsInput,
            "X" => Message::NeedsNewWorker,
            "E" => Message::Finished,
            _ => return None,
        })
    }
}
