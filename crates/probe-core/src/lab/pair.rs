//! The smallest piece of checked work: two seeded buffers and the `mix` kernel between them.

use super::{Buffer, Outcome, Run};
use crate::check::data;
use crate::driver::{Kernel, Ptr, Shape, Stream};

/// As in `kernels/mix.cuh`.
pub(super) const MIX: Kernel<(Ptr<u32>, Ptr<u32>, u32, i32)> = Kernel::new(c"mix");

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

impl Buffer {
    /// Notes that the `mix` kernel should turn `input` into this buffer.
    pub fn expect_mix(&self, input: &Buffer, key: u32) {
        self.expect_each(input, input, move |word, _| data::mix(word, key));
    }
}

impl Run {
    /// [`Run::launch_mix`] with a fresh key, expecting its result.
    #[track_caller]
    pub fn mix(&self, input: &Buffer, output: &Buffer, stream: &Stream) -> Outcome {
        let key = self.key();
        output.expect_mix(input, key);
        self.launch_mix(input, output, key, stream)
    }

    /// Launches the kernel of `kernels/mix.cuh`, and expects nothing: under capture it does not run yet.
    #[track_caller]
    pub fn launch_mix(&self, input: &Buffer, output: &Buffer, key: u32, stream: &Stream) -> Outcome {
        self.launch(
            MIX,
            Shape::covering(output.count()),
            stream,
            (input.ptr(), output.ptr(), key, output.count() as i32),
        )
    }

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
