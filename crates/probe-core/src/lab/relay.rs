//! The work of most ordering checks: a producer whose result a consumer needs.

use super::pair::MIX;
use super::{Buffer, Hold, Outcome, Pair, Run, Wait};
use crate::driver::Stream;

pub struct Relay<'a> {
    run: &'a Run,
    input: Buffer,
    middle: Buffer,
    output: Buffer,
}

impl Relay<'_> {
    /// Launches the kernel that writes the middle buffer.
    #[track_caller]
    pub fn produce(&self, stream: &Stream) -> Outcome {
        self.run.mix(&self.input, &self.middle, stream)
    }

    /// Launches the kernel that reads it. Call this after [`Relay::produce`].
    #[track_caller]
    pub fn consume(&self, stream: &Stream) -> Outcome {
        self.run.mix(&self.middle, &self.output, stream)
    }
}

impl Run {
    /// [`Run::with_control`] for a relay: `enqueue` starts the hold and queues both kernels, and
    /// the consumer must overtake only where the wait is omitted.
    #[track_caller]
    pub fn check_relay(&self, mut enqueue: impl FnMut(&Relay, &Hold, Wait) -> Outcome) -> Outcome {
        let Pair { input, output } = Pair::new(self)?;
        let relay = Relay { run: self, input, middle: self.seeded("middle", Pair::LEN)?, output };
        self.function(MIX)?;
        self.with_control(|hold, wait| {
            enqueue(&relay, hold, wait)?;
            hold.release_soon()?;
            hold.finish()?;
            self.check(&relay.middle)?;
            self.check_trial(&relay.output, wait)
        })?;
        Ok([relay.input, relay.middle, relay.output].into_iter().try_for_each(|buffer| self.free(buffer))?)
    }
}
