//! Bytes of any length, known by their digests, so that repeated data is stored once.

use cuda_driver::described::number_in;

pub const CHUNK_BYTES: usize = 1 << 20;

/// A file need not hold the bytes themselves, if they are only compared with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Data {
    pub bytes: u64,
    /// One for each [`CHUNK_BYTES`].
    pub digests: Vec<u64>,
}

impl Data {
    pub fn of(bytes: &[u8]) -> Data {
        Data { bytes: bytes.len() as u64, digests: bytes.chunks(CHUNK_BYTES).map(digest).collect() }
    }
}

/// Stored recordings and `support.c` depend on this very function. It guards against accidents, and not against forgery.
pub fn digest(bytes: &[u8]) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |word: u64| {
        let word = (word ^ word >> 32).wrapping_mul(ODD);
        let word = (word ^ word >> 29).wrapping_mul(ODD);
        word ^ word >> 32
    };
    let (words, rest) = bytes.as_chunks();
    let mut sum = mix(bytes.len() as u64);
    let mut key = ODD;
    for word in words {
        sum = sum.wrapping_add(mix(u64::from_le_bytes(*word) ^ key));
        key = key.wrapping_add(ODD);
    }
    sum.wrapping_add(mix(number_in(rest) ^ key))
}
