//! Inputs that nothing stale can match.
//!
//! The loops are plain and inlined, so that they are vectorised in a probe which is built for speed.

use crate::driver::vectorised;

/// [`floats`] repeats after this many rounds, and not before. It is the prime 2^19 - 1.
pub const ROUND_LIMIT: u32 = 524_287;

/// How many inputs one round of [`floats`] can have.
pub const SLOTS: u32 = 6;

/// A bijection on 32-bit words in which every input bit reaches every output bit.
#[inline]
pub fn scramble(mut word: u32) -> u32 {
    word = (word ^ (word >> 15)).wrapping_mul(0x9e37_79b1);
    word = (word ^ (word >> 13)).wrapping_mul(0x85eb_ca77);
    word ^ (word >> 16)
}

fn key(seed: u64, purpose: u32) -> u32 {
    scramble(scramble(scramble(purpose) ^ seed as u32).wrapping_add((seed >> 32) as u32))
}

/// Maps a word evenly onto `0..limit`.
#[inline]
fn below(limit: u32, word: u32) -> u32 {
    ((u64::from(word) * u64::from(limit)) >> 32) as u32
}

/// Input number `slot` of a round. Any sum or difference of a round's inputs is exact in f32, and differs
/// at every index from that of any earlier round.
///
/// - It is exact because the values are multiples of 0.25, and all six add up to less than 2^24 of those.
/// - It differs because each round moves an element by `step * 2^slot`, modulo the prime [`ROUND_LIMIT`].
///   No signed sum of distinct powers of two is zero, so every combination of slots moves too.
/// - Each slot has its own band of values, which keeps `a + b` apart from `a - b`.
#[inline(always)]
pub fn floats(seed: u64, round: u32, slot: u32, len: usize) -> Vec<f32> {
    let key = key(seed, slot);
    let band = (slot + 1) * ROUND_LIMIT;
    let shift = Shift::new(seed, round, slot);
    by_index(len, move |index| shift.apply(quarters(band + below(ROUND_LIMIT, scramble(index ^ key)))))
}

/// Turns an element of round 0 of [`floats`] into that of another round.
#[derive(Clone, Copy)]
pub struct Shift {
    moved: f32,
    band_end: f32,
}

impl Shift {
    /// Leaves an element as it is.
    pub const NONE: Shift = Shift { moved: 0.0, band_end: f32::INFINITY };

    /// The shift to `round`, for one input.
    pub fn new(seed: u64, round: u32, slot: u32) -> Shift {
        assert!(slot < SLOTS);
        let step = 1 + below(ROUND_LIMIT - 1, key(seed, SLOTS));
        let moved = ((u64::from(round) * u64::from(step)) << slot) % u64::from(ROUND_LIMIT);
        Shift { moved: quarters(moved as u32), band_end: quarters((slot + 2) * ROUND_LIMIT) }
    }

    /// Shifts one element.
    #[inline(always)]
    pub fn apply(self, first: f32) -> f32 {
        let sum = first + self.moved;
        sum - if sum < self.band_end { 0.0 } else { quarters(ROUND_LIMIT) }
    }
}

/// Not `collect`, whose loop may not be inlined, and then would not be vectorised.
#[inline(always)]
fn by_index<T: Clone + Default>(len: usize, element: impl Fn(u32) -> T) -> Vec<T> {
    let mut values = vec![T::default(); len];
    let slice = &mut values[..];
    vectorised(move || {
        for (index, value) in slice.iter_mut().enumerate() {
            *value = element(index as u32);
        }
    });
    values
}

#[inline]
fn quarters(count: u32) -> f32 {
    count as i32 as f32 * 0.25
}

/// Words that all differ from each other, and at each index from those of every other `serial`.
#[inline(always)]
pub fn words(seed: u64, serial: u32, len: usize) -> Vec<u32> {
    let index_key = key(seed, SLOTS + 1);
    let by_serial = scramble(serial ^ key(seed, SLOTS + 2));
    by_index(len, move |index| scramble(scramble(index ^ index_key).wrapping_add(by_serial)))
}

/// What the `mix` kernel of `mix.cuh` computes. Other input or another key gives another result.
pub fn mix(word: u32, key: u32) -> u32 {
    word.wrapping_mul(0x2c1b_3c6d).wrapping_add(key)
}

/// Word `index` of the array that `common.cuh` puts into every module.
pub fn known_data(index: usize) -> u32 {
    (index as u32 + 1).wrapping_mul(0x9e37_79b1)
}

/// A seed for the data of one case or trial, which has nothing in common with that of any other name.
pub fn seed_for(seed: u64, name: &str) -> u64 {
    // FNV-1a. The standard library's hasher may change from one release of Rust to the next.
    let hash = name
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    seed ^ hash
}

/// The bytes of `words`, as they lie in memory.
pub fn to_bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// The inverse of [`to_bytes`].
pub fn from_bytes(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}
