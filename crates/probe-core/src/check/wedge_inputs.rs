//! The two input vectors of the wedge probes, round by round.

use super::data::{self, Shift};

pub struct WedgeInputs {
    seed: u64,
    classic: bool,
    round: Option<u32>,
    /// What `a` and `b` are made from. The driver never sees these, so it cannot change what is expected.
    sources: [(Vec<f32>, Shift); 2],
    made: [Vec<f32>; 2],
}

impl WedgeInputs {
    /// With `classic`, the originals' inputs, in which only two elements change each round.
    pub fn new(seed: u64, classic: bool, len: usize) -> WedgeInputs {
        let ramp = |period, step| (0..len).map(|index| (index % period) as f32 * step).collect();
        let first = match classic {
            true => [ramp(977, 0.25), ramp(251, 0.5)],
            false => [0, 1].map(|slot| data::floats(seed, 0, slot, len)),
        };
        let (sources, made) = (first.map(|values| (values, Shift::NONE)), [vec![0.0; len], vec![0.0; len]]);
        WedgeInputs { seed, classic, round: None, sources, made }
    }

    pub fn next_round(&mut self) -> (&[f32], &[f32]) {
        self.skip_to(self.round.map_or(0, |round| round + 1));
        self.make(0);
        self.make(1);
        (&self.made[0], &self.made[1])
    }

    /// It cannot go back.
    pub fn skip_to(&mut self, round: u32) {
        let reached = self.round.replace(round).unwrap_or(0);
        assert!(reached <= round);
        let [(a, a_shift), (b, b_shift)] = &mut self.sources;
        if !self.classic {
            [*a_shift, *b_shift] = [0, 1].map(|slot| Shift::new(self.seed, round, slot));
            return;
        }
        let len = a.len();
        for round in reached as usize + 1..=round as usize {
            a[round % len] += 1.0;
            b[(round * 7 + 3) % len] += 2.0;
        }
    }

    /// This round's `a` (slot 0) or `b` (slot 1), always in the same memory.
    #[inline(always)]
    pub fn make(&mut self, slot: usize) -> &[f32] {
        let (first, shift) = &self.sources[slot];
        for (made, &first) in self.made[slot].iter_mut().zip(first) {
            *made = shift.apply(first);
        }
        &self.made[slot]
    }

    /// This round's `a` and `b`, each as values and the shift to apply to them.
    pub fn sources(&self) -> [(&[f32], Shift); 2] {
        self.sources.each_ref().map(|(values, shift)| (values.as_slice(), *shift))
    }
}
