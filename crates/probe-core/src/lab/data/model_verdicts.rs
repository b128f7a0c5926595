//! Passing and failing, for a probe that keeps its own model of what memory should hold, and so uses no [`Buffer`](crate::Buffer).

use crate::contract::{Pattern, Stage, Verdict};
use crate::harness::{Message, as_diagnosis, tell_parent};
use crate::lab::run::Run;
use crate::lab::stop::Stop;

impl Run {
    /// Records that all work so far has been compared with the model, and was right.
    pub fn pass_by_own_model(&self) {
        self.count_check();
    }

    /// Reports wrong data at once, then lets `diagnose` find its stage. Return what this gives.
    pub fn fail_by_own_model(&self, pattern: Pattern, diagnose: impl FnOnce() -> Stage) -> Stop {
        self.report_undiagnosed(pattern);
        tell_parent(Message::Diagnosed(Verdict::WrongData { stage: as_diagnosis(diagnose), pattern }));
        Stop::Reported
    }
}
