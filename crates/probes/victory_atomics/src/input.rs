//! The bytes to count, and the counts as the host finds them.

use probe_core::{data, vectorised};

pub const N: usize = 1 << 22;
pub const BINS: usize = 256;

pub struct Input {
    pub words: Vec<u32>,
    /// The same, kept from the driver.
    pub expected: Vec<u32>,
    pub bins: [u32; BINS],
    pub largest: u32,
}

impl Input {
    /// The original's bytes, which fill every bin equally.
    pub fn classic() -> Input {
        let word = |first| u32::from_le_bytes([0, 1, 2, 3].map(|at| ((first + at) * 37 + first / 256) as u8));
        Input::of((0..N).step_by(4).map(word).collect())
    }

    /// Bytes that crowd the low bins. The largest occurs once, so one lost `atomicMax` can show,
    /// and it is odd in every other round.
    pub fn fresh(seed: u64, round: u32) -> Input {
        let choice = data::words(seed, !round, 2);
        let largest = 96 + choice[0] % 80 * 2 + round % 2;
        let skewed: [u32; 256] =
            std::array::from_fn(|x| x as u32 * (x as u32 + 256) * largest / (255 * 511 + 1));
        let mut words = vectorised(
            #[inline(always)]
            || data::words(seed, round, N / 4),
        );
        for word in &mut words {
            *word = (0..4).fold(0, |new, at| new | skewed[byte(*word, at)] << (8 * at));
        }
        let at = choice[1] as usize % N;
        let mut bytes = words[at / 4].to_le_bytes();
        bytes[at % 4] = largest as u8;
        words[at / 4] = u32::from_le_bytes(bytes);
        Input::of(words)
    }

    fn of(words: Vec<u32>) -> Input {
        // A table for each byte of a word, so that counts seldom wait for each other.
        let mut tables = [[0; BINS]; 4];
        for word in &words {
            (0..4).for_each(|at| tables[at][byte(*word, at)] += 1);
        }
        let bins: [u32; BINS] = std::array::from_fn(|bin| tables.iter().map(|table| table[bin]).sum());
        let largest = bins.iter().rposition(|&count| count > 0).unwrap_or(0) as u32;
        Input { expected: words.clone(), words, bins, largest }
    }
}

fn byte(word: u32, at: usize) -> usize {
    (word >> (8 * at) & 0xff) as usize
}
