//! The distinct failures of a run or of one case, and which of them is the verdict. Pure.

use super::message::Message;
use crate::contract::sameness::is_same_in_one_run;
use crate::contract::{Exit, Stage, Verdict};

#[derive(Default)]
pub(super) struct Failures {
    /// In the order in which they came.
    found: Vec<Verdict>,
    first_is_undiagnosed: bool,
    tolerated: Vec<Verdict>,
}

fn is_wrong_data(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::WrongData { .. })
}

fn add(list: &mut Vec<Verdict>, verdict: &Verdict) {
    if !list.iter().any(|known| is_same_in_one_run(known, verdict)) {
        list.push(verdict.clone());
    }
}

impl Failures {
    pub fn note(&mut self, message: &Message) {
        match message {
            Message::Diagnosed(verdict) if self.first_is_undiagnosed => {
                self.found[0] = verdict.clone();
                self.first_is_undiagnosed = false;
            }
            Message::Undiagnosed(verdict) => {
                self.first_is_undiagnosed |= self.found.is_empty() && is_wrong_data(verdict);
                add(&mut self.found, verdict);
            }
            Message::Failed(verdict) | Message::Diagnosed(verdict) => add(&mut self.found, verdict),
            Message::Tolerated(verdict) => add(&mut self.tolerated, verdict),
            _ => {}
        }
    }

    /// From now on, a diagnosis is about a later mismatch than the first.
    pub fn settle(&mut self) {
        self.first_is_undiagnosed = false;
    }

    /// The verdict first. What says nothing of the driver comes last, so that it never hides what does.
    pub fn all(&self) -> Vec<Verdict> {
        let has_a_stage = |verdict: &Verdict| match verdict {
            Verdict::WrongData { stage, .. } => *stage != Stage::Unknown,
            _ => false,
        };
        let mut all = Vec::new();
        for is_of_the_driver in [true, false] {
            for verdict in self.found.iter().chain(&self.tolerated) {
                // Every mismatch is first sent without its stage.
                let is_covered = !all.is_empty()
                    && is_wrong_data(verdict)
                    && !has_a_stage(verdict)
                    && self.found.iter().any(has_a_stage);
                if (verdict.exit() == Exit::Fail) == is_of_the_driver && !is_covered {
                    add(&mut all, verdict);
                }
            }
        }
        all
    }

    pub fn verdict(&self) -> Option<Verdict> {
        self.all().into_iter().next()
    }
}
