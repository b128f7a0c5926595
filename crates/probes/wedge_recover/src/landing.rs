//! The host memory that readbacks land in. Each finds poison there.

use probe_core::check::POISON;
use probe_core::{Buffer, Outcome, Run, vectorised};

/// The driver writes a readback past the CPU's cache, at half the speed if the buffer is in it. So a long
/// run takes turns among poisoned buffers, after reusing one for a while, as the original does.
const READS_IN_ONE_BUFFER: usize = 64;
const COOLING_BUFFERS: usize = 32;

pub struct Landing {
    /// The latest readback, until [`Landing::poison`].
    pub got: Vec<f32>,
    is_poisoned: bool,
    reads: usize,
    cooling: Vec<Vec<f32>>,
}

impl Landing {
    pub fn new(len: usize) -> Landing {
        Landing { got: vec![0.0; len], is_poisoned: false, reads: 0, cooling: Vec::new() }
    }

    /// May be called ahead of [`Landing::read`], when there is time to spare.
    pub fn poison(&mut self) {
        if std::mem::replace(&mut self.is_poisoned, true) {
            return;
        }
        vectorised(|| self.got.fill(f32::from_bits(POISON)));
        if self.reads >= READS_IN_ONE_BUFFER {
            self.cooling.resize_with(COOLING_BUFFERS, || self.got.clone());
            std::mem::swap(&mut self.got, &mut self.cooling[self.reads % COOLING_BUFFERS]);
        }
    }

    pub fn read(&mut self, run: &Run, from: &Buffer<f32>) -> Outcome {
        self.poison();
        (self.is_poisoned, self.reads) = (false, self.reads + 1);
        Ok(run.copy_to_host(&mut self.got, from.address())?)
    }
}
