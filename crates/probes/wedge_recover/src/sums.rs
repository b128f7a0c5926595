//! The vectors of the loop. Rare faults are found by volume, so a healthy round allocates and copies
//! nothing. The buffers are told what they should hold, which diagnosis needs, only after a mismatch.

use crate::landing::Landing;
use probe_core::harness::Failure;
use probe_core::{Buffer, Outcome, Pattern, Run, Stage, WedgeInputs, say, vectorised};

pub const N: usize = 1 << 15;
/// How many earlier rounds diagnosis can recognise stale data from.
const HISTORY: u32 = 64;

pub struct Sums<'a> {
    run: &'a Run,
    pub a: Buffer<f32>,
    pub b: Buffer<f32>,
    pub c: Buffer<f32>,
    landing: Landing,
    /// The latest sum that read back right, as of the latest mismatch.
    last_verified: Vec<f32>,
    round: u32,
    inputs: WedgeInputs,
    /// The first round that the buffers have not been told of, and a second source of the inputs for that.
    untold: u32,
    replay: WedgeInputs,
}

impl Sums<'_> {
    pub fn new(run: &Run) -> Outcome<Sums<'_>> {
        let (a, b, c) = (run.alloc("a", N)?, run.alloc("b", N)?, run.alloc("c", N)?);
        let [inputs, replay] = [(); 2].map(|()| WedgeInputs::new(run.flags().seed, run.flags().classic, N));
        let (landing, last_verified) = (Landing::new(N), Vec::new());
        Ok(Sums { run, a, b, c, landing, last_verified, round: 0, inputs, untold: 0, replay })
    }

    /// Two uploads. The second would wait for the first anyway, so work between them is free.
    pub fn upload(&mut self, round: u32) -> Outcome {
        self.round = round;
        self.inputs.skip_to(round);
        self.run.copy_to_device(self.a.address(), make(&mut self.inputs, 0))?;
        self.landing.poison();
        Ok(self.run.copy_to_device(self.b.address(), make(&mut self.inputs, 1))?)
    }

    /// One readback of `c`, into poison. Gives the number of elements that are not exactly `a + b`.
    pub fn count_wrong(&mut self) -> Outcome<u32> {
        self.landing.read(self.run, &self.c)?;
        let wrong = wrong_sums(&self.inputs, &self.landing.got);
        // The first round too: the harness, which gives the verdict, should see one sum for itself.
        if wrong > 0 || self.round == 0 {
            self.tell_buffers();
        }
        if wrong == 0 && self.round < self.untold {
            self.confirm(self.landing.got.clone());
        }
        Ok(wrong)
    }

    pub fn is_last_verified_sum(&self) -> bool {
        self.landing.got == self.last_verified
    }

    /// Fails the run for the readback that was counted wrong, and gives the stage.
    pub fn diagnose(&self) -> Outcome<Stage> {
        let Some((stage, _)) = self.run.verify(&self.c, &self.landing.got)? else {
            say!("HINT the readback was wrong when its call returned, and the right data arrived later");
            return Err(self.run.fail(Failure::wrong_data(Stage::Ordering, Pattern::Partial)));
        };
        Ok(stage)
    }

    /// Makes no call. Each untold round before this one was right, or it would have been told.
    fn tell_buffers(&mut self) {
        for round in self.untold.max(self.round.saturating_sub(HISTORY))..=self.round {
            self.replay.skip_to(round);
            self.a.expect(make(&mut self.replay, 0), Stage::Upload, &[]);
            self.b.expect(make(&mut self.replay, 1), Stage::Upload, &[]);
            self.c.expect_each(&self.a, &self.b, |a, b| a + b);
            if round < self.round {
                self.confirm(self.c.expected());
            }
        }
        self.untold = self.round + 1;
    }

    fn confirm(&mut self, sum: Vec<f32>) {
        self.run.examine(&self.c, &sum);
        self.last_verified = sum;
    }
}

fn make(inputs: &mut WedgeInputs, slot: usize) -> &[f32] {
    vectorised(
        #[inline(always)]
        || inputs.make(slot),
    )
}

/// Four quarters side by side, because the readback comes from DRAM, where one stream of reads is slow.
fn wrong_sums(inputs: &WedgeInputs, got: &[f32]) -> u32 {
    let [(a, a_shift), (b, b_shift)] = inputs.sources();
    vectorised(
        #[inline(always)]
        move || {
            let (a, b, got, mut wrong) = (&a[..N], &b[..N], &got[..N], 0);
            for first in 0..N / 4 {
                for quarter in 0..4 {
                    let i = quarter * (N / 4) + first;
                    let sum = a_shift.apply(a[i]) + b_shift.apply(b[i]);
                    wrong += u32::from(sum.to_bits() != got[i].to_bits());
                }
            }
            wrong
        },
    )
}
