//! A call that may be to blame, and the order of such calls.

use crate::{Call, Legend, Thread, text};
use std::rc::Rc;

/// An error that lies further back than this many calls did not lead to a hang or a crash.
const NEAR: u64 = 100;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Error,
    /// An error that healthy programs recover from, after which this one did no more work.
    LastTrial,
    /// The context is lost. The cause is among these launches, of which the latest is first.
    Sticky(Vec<Rc<str>>),
    /// The wait that `--sync` added after the call has failed.
    AddedWait,
    InFlight,
    /// The thread kept asking, and the work was never done.
    NeverReady,
    /// It succeeded, but the good run got this.
    Unlike(String),
    /// Look-ups of these names gave nothing, though the library claims a version that has them.
    Missing(Vec<String>),
}

pub struct Suspect {
    pub reason: Reason,
    pub symbol: String,
    /// `None` if it did not return.
    pub code: Option<i32>,
    /// With a space before each.
    pub arguments: String,
    pub answers: String,
    pub library: Rc<str>,
    pub kernel: Option<Rc<str>>,
    pub thread: Thread,
    pub start: u64,
    /// The thread's calls before it, oldest first.
    pub before: Vec<String>,
    /// How many calls ended so.
    pub times: u64,
    /// Whether it is a difference from the good run.
    pub is_new: bool,
    /// Its place in the trace, from 1.
    pub index: u64,
    /// How much work its process had queued by then.
    pub(super) work_before: u64,
    /// How much it queued afterwards.
    pub(super) work_after: u64,
}

impl Suspect {
    pub(super) fn new(reason: Reason, call: &Call, index: u64, before: &[Rc<Call>], legend: &Legend) -> Self {
        Self {
            reason,
            symbol: text::without_spaces(&call.symbol.name),
            code: call.code(),
            arguments: text::named_pairs(call, &call.arguments, legend),
            answers: text::named_pairs(call, call.answers(), legend),
            library: call.library.clone(),
            kernel: legend.kernel(call).cloned(),
            thread: call.thread,
            start: call.start,
            before: before.iter().map(|call| text::call(call, legend)).collect(),
            times: 1,
            is_new: false,
            index,
            work_before: 0,
            work_after: 0,
        }
    }
}

/// How the program ended, as far as that bears on the order.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Passed,
    Failed,
    /// Something else had to end it.
    Stopped,
}

/// Kinds of suspect, the likeliest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// No work followed it. Of several, the first caused the others.
    FinalError,
    Unfinished,
    /// No work followed it, but many calls did, up to one that did not return.
    EarlierError,
    LastTrial,
    /// The program went on working.
    Survived,
    Missing,
}

/// Puts the likeliest first. A layer refuses much that programs can do without, so the first error is seldom the one.
pub(super) fn sort(suspects: &mut [Suspect], end: End, has_baseline: bool) {
    let in_flight = suspects.iter().filter(|suspect| suspect.reason == Reason::InFlight);
    let first_in_flight = in_flight.map(|suspect| suspect.index).min().unwrap_or(0);
    suspects.sort_by_key(|suspect| {
        let index = suspect.index;
        match suspect.reason {
            Reason::Missing(_) => (Rank::Missing, 0, index),
            // Other threads get stuck behind the call that hangs, while a crash comes soon after its call begins.
            Reason::InFlight if end == End::Stopped => (Rank::Unfinished, 0, index),
            Reason::InFlight => (Rank::Unfinished, 0, u64::MAX - index),
            Reason::NeverReady => (Rank::Unfinished, 1, index),
            Reason::Sticky(_) | Reason::AddedWait => (Rank::FinalError, 0, index),
            _ if end == End::Passed => (Rank::Survived, 0, index),
            Reason::LastTrial => (Rank::LastTrial, 0, u64::MAX - index),
            Reason::Error if suspect.work_after == 0 && index + NEAR >= first_in_flight => {
                (Rank::FinalError, 0, index)
            }
            Reason::Error if suspect.work_after == 0 => (Rank::EarlierError, 0, index),
            Reason::Error if !has_baseline => (Rank::Survived, suspect.work_after, index),
            Reason::Error | Reason::Unlike(_) => (Rank::Survived, 0, index),
        }
    });
}
