//! The two input vectors of the wedge probes, round by round.

use super::data;

pub struct WedgeInputs {
    seed: u64,
    classic: bool,
    next_round: u32,
    /// `a` and `b`, each with the round that it has reached.
    inputs: [(Vec<f32>, u32); 2],
}

impl WedgeInputs {
    /// With `classic`, the originals' inputs, in which only two elements change each round.
    pub fn new(seed: u64, classic: bool, len: usize) -> WedgeInputs {
        let ramp = |period, step| (0..len).map(|index| (index % period) as f32 * step).collect();
        let inputs = match classic {
            true => [ramp(977, 0.25), ramp(251, 0.5)],
            false => [0, 1].map(|slot| data::floats(seed, 0, slot, len)),
        };
        WedgeInputs { seed, classic, next_round: 0, inputs: inputs.map(|values| (values, 0)) }
    }

    pub fn next_round(&mut self) -> (&[f32], &[f32]) {
        self.next_round += 1;
        self.both(self.next_round - 1)
    }

    pub fn both(&mut self, round: u32) -> (&[f32], &[f32]) {
        self.one(0, round);
        self.one(1, round);
        (&self.inputs[0].0, &self.inputs[1].0)
    }

    /// `a` (slot 0) or `b` (slot 1). It is moved on in place, so it cannot go back to an earlier round.
    #[inline(always)]
    pub fn one(&mut self, slot: usize, round: u32) -> &[f32] {
        let (values, reached) = &mut self.inputs[slot];
        assert!(*reached <= round);
        if self.classic {
            let (len, (stride, offset, bump)) = (values.len(), [(1, 0, 1.0), (7, 3, 2.0)][slot]);
            (*reached..round)
                .for_each(|before| values[((before as usize + 1) * stride + offset) % len] += bump);
        } else if *reached < round {
            data::advance(values, self.seed, slot as u32, round - *reached);
        }
        *reached = round;
        values
    }
}
