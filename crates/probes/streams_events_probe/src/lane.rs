//! One of the three streams, with all that it works on.

use probe_core::check::POISON;
use probe_core::driver::Event;
use probe_core::{Buffer, HostMemory, Stage, Stream};

pub const N: usize = 1 << 16;

pub struct Lane {
    pub a: Buffer<f32>,
    pub b: Buffer<f32>,
    pub c: Buffer<f32>,
    pub stream: Stream,
    pub event: Event,
}

/// The host's side of a lane.
pub struct Host {
    pub a: HostMemory<f32>,
    pub b: HostMemory<f32>,
    pub c: HostMemory<f32>,
}

impl Lane {
    /// Puts the inputs where the uploads will take them from, and poison where the sum will land.
    /// Makes no call.
    #[track_caller]
    pub fn prepare(&self, host: &Host, a: Vec<f32>, b: Vec<f32>) {
        host.a.write(&a);
        host.b.write(&b);
        host.c.fill(f32::from_bits(POISON));
        self.a.expect_owned(a, Stage::Upload, &[]);
        self.b.expect_owned(b, Stage::Upload, &[]);
    }
}

/// Notes that lane `s` should end with its own sum, plus what the lane before it ended with.
#[track_caller]
pub fn expect_sum(lanes: &[Lane], s: usize) {
    let Lane { a, b, c, .. } = &lanes[s];
    c.expect_each(a, b, |a, b| a + b);
    if s > 0 {
        c.expect_each(c, &lanes[s - 1].c, |own, before| own + before);
        c.crosses_streams();
    }
}
