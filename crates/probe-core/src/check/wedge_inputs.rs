//! The two input vectors of the wedge probes, round by round.

use super::data;

pub struct WedgeInputs {
    seed: u64,
    classic: bool,
    round: u32,
    a: Vec<f32>,
    b: Vec<f32>,
}

impl WedgeInputs {
    /// With `classic`, the originals' inputs, in which only two elements change each round.
    pub fn new(seed: u64, classic: bool, len: usize) -> WedgeInputs {
        let ramp = |period, step| (0..len).map(|index| (index % period) as f32 * step).collect();
        WedgeInputs { seed, classic, round: 0, a: ramp(977, 0.25), b: ramp(251, 0.5) }
    }

    pub fn next_round(&mut self) -> (&[f32], &[f32]) {
        let (round, len) = (self.round as usize, self.a.len());
        if !self.classic {
            [self.a, self.b] = [0, 1].map(|slot| data::floats(self.seed, self.round, slot, len));
        } else if round > 0 {
            self.a[round % len] += 1.0;
            self.b[(round * 7 + 3) % len] += 2.0;
        }
        self.round += 1;
        (&self.a, &self.b)
    }
}
