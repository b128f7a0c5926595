//! The bytes to count, and the counts as the host finds them.

use probe_core::data;

pub const N: usize = 1 << 22;
pub const BINS: usize = 256;

pub struct Input {
    /// Four bytes to a word.
    pub words: Vec<u32>,
    pub bins: [u32; BINS],
    pub largest: u32,
}

impl Input {
    /// The original's bytes, which fill every bin equally.
    pub fn classic() -> Input {
        let byte = |i: usize| (i * 37 + i / 256) as u8;
        let word = |i| u32::from_le_bytes([byte(i), byte(i + 1), byte(i + 2), byte(i + 3)]);
        Input::of((0..N).step_by(4).map(word).collect())
    }

    /// Bytes that crowd the low bins. The largest occurs once, so one lost `atomicMax` can show,
    /// and it is odd in every other round.
    pub fn fresh(seed: u64, round: u32) -> Input {
        let choice = data::words(seed, !round, 2);
        let largest = 96 + choice[0] % 80 * 2 + round % 2;
        // A parabola that takes 0..=255 to 0..largest.
        let skewed: [u8; 256] =
            std::array::from_fn(|x| (x * (x + 256) * largest as usize / (255 * 511 + 1)) as u8);
        let mut words = data::words(seed, round, N / 4);
        for word in &mut words {
            *word = u32::from_le_bytes(word.to_le_bytes().map(|byte| skewed[usize::from(byte)]));
        }
        let at = choice[1] as usize % N;
        let mut bytes = words[at / 4].to_le_bytes();
        bytes[at % 4] = largest as u8;
        words[at / 4] = u32::from_le_bytes(bytes);
        Input::of(words)
    }

    fn of(words: Vec<u32>) -> Input {
        let mut bins = [0; BINS];
        for word in &words {
            for byte in word.to_le_bytes() {
                bins[usize::from(byte)] += 1;
            }
        }
        let largest = bins.iter().rposition(|&count| count > 0).unwrap_or(0) as u32;
        Input { words, bins, largest }
    }
}
