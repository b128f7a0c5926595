//! The two streams that each case has.

use probe_core::{Outcome, Run, Stream, Wait};

pub struct Streams {
    pub first: Stream,
    /// Non-blocking, so it is ordered with nothing.
    pub loose: Stream,
}

impl Streams {
    pub fn with(run: &Run, work: impl FnOnce(&Streams) -> Outcome) -> Outcome {
        let streams = Streams { first: run.stream_create()?, loose: run.stream_create_non_blocking()? };
        work(&streams)?;
        run.stream_destroy(streams.first)?;
        run.stream_destroy(streams.loose)?;
        Ok(())
    }

    pub fn pick<'a>(&'a self, wait: Wait, ordered: &'a Stream) -> &'a Stream {
        if wait == Wait::Kept { ordered } else { &self.loose }
    }
}
