//! How much of a plan's first delay went by in slow calls. Once that delay is over, a driver that fails to wait
//! has nothing left to overtake.

use sequence::plan::ActionKind;
use std::time::{Duration, Instant};

/// It starts just before the first delay is queued.
#[derive(Default)]
pub struct Stopwatch {
    start: Option<Instant>,
    before_first_wait: Option<Duration>,
    after_first_check: Option<Duration>,
}

impl Stopwatch {
    pub fn before(&mut self, action: &ActionKind) {
        match self.start {
            None if action.is_delay() => self.start = Some(Instant::now()),
            Some(start) if action.may_wait() && self.before_first_wait.is_none() => {
                self.before_first_wait = Some(start.elapsed())
            }
            _ => {}
        }
    }

    pub fn after(&mut self, action: &ActionKind) {
        if matches!(action, ActionKind::Check(_)) && self.after_first_check.is_none() {
            self.after_first_check = self.start.map(|start| start.elapsed());
        }
    }

    /// A call that is slow looks like one that waits, so from the first wait on, only the time beyond `delay`
    /// counts as lost.
    pub fn time_lost(&self, delay: Duration) -> Duration {
        let before_the_wait = self.before_first_wait.unwrap_or_default();
        let beyond_the_delay = self.after_first_check.unwrap_or_default().saturating_sub(delay);
        before_the_wait.max(beyond_the_delay)
    }
}
