//! The bytes to count, and the counts as the host finds them.

use probe_core::data;

pub const N: usize = 1 << 22;
pub const BINS: usize = 256;

pub struct Input {
    pub words: Vec<u32>,
    pub bins: [u32; BINS],
    pub largest: u32,
}

impl Input {
    /// The original's bytes, which fill every bin equally.
    pub fn classic() -> Input {
        Input::of(&(0..N).map(|i| (i * 37 + i / 256) as u8).collect::<Vec<_>>())
    }

    /// Bytes that crowd the low bins. The largest occurs once, so one lost `atomicMax` can show,
    /// and it is odd in every other round.
    pub fn fresh(seed: u64, round: u32) -> Input {
        let choice = data::words(seed, !round, 2);
        let largest = 96 + choice[0] % 80 * 2 + round % 2;
        let skewed: [u8; 256] =
            std::array::from_fn(|x| (x as u32 * (x as u32 + 256) * largest / (255 * 511 + 1)) as u8);
        let mut bytes = data::to_bytes(&data::words(seed, round, N / 4));
        bytes.iter_mut().for_each(|byte| *byte = skewed[usize::from(*byte)]);
        bytes[choice[1] as usize % N] = largest as u8;
        Input::of(&bytes)
    }

    fn of(bytes: &[u8]) -> Input {
        let mut bins = [0; BINS];
        bytes.iter().for_each(|&byte| bins[usize::from(byte)] += 1);
        let largest = bins.iter().rposition(|&count| count > 0).unwrap_or(0) as u32;
        Input { words: data::from_bytes(bytes), bins, largest }
    }
}
