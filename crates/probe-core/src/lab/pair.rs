//! The smallest piece of checked work: two seeded buffers and a kernel between them.

use super::{Buffer, Outcome, Run};
use crate::driver::Stream;

pub struct Pair {
    pub input: Buffer,
    pub output: Buffer,
}

impl Pair {
    /// Words in each buffer: many pages and many blocks, yet quick.
    pub const LEN: usize = 1 << 16;

    #[track_caller]
    pub fn new(run: &Run) -> Outcome<Pair> {
        Ok(Pair { input: run.seeded("input", Pair::LEN)?, output: run.seeded("output", Pair::LEN)? })
    }

    #[track_caller]
    pub fn free(self, run: &Run) -> Outcome {
        run.free(self.input)?;
        Ok(run.free(self.output)?)
    }
}

impl Run {
    /// [`Run::mix`] on the default stream, a context sync, and a check of the output.
    #[track_caller]
    pub fn mix_and_check(&self, input: &Buffer, output: &Buffer) -> Outcome {
        self.mix(input, output, Stream::DEFAULT)?;
        self.context_synchronize()?;
        self.check(output)
    }

    /// Shows that the current context works: allocates a [`Pair`], mixes, checks and frees.
    #[track_caller]
    pub fn exercise(&self) -> Outcome {
        let pair = Pair::new(self)?;
        self.mix_and_check(&pair.input, &pair.output)?;
        pair.free(self)
    }
}
