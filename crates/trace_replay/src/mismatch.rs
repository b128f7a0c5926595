//! What wrong data looks like. Pure.

use probe_core::Pattern;
use recording::replay::POISON;

/// The proof has seen each block of this size change.
const BLOCK_BYTES: usize = 256;

/// What a replay has found in place of the right data.
pub struct Mismatch {
    pub got: Vec<u8>,
    /// `None` if the recording has only digests. The parts that are left out are as in `got`.
    pub expected: Option<Vec<u8>>,
}

impl Mismatch {
    /// `before` is what was there, if that is known.
    pub fn pattern(&self, before: Option<&[u8]>) -> Pattern {
        let (got, expected) = (&self.got[..], self.expected.as_deref());
        let is_all = |byte| got.iter().all(|&own| own == byte);
        let is_partly_unwritten = |before: &[u8]| {
            let unchanged =
                got.chunks(BLOCK_BYTES).zip(before.chunks(BLOCK_BYTES)).filter(|(now, then)| now == then);
            4 * unchanged.count() * BLOCK_BYTES >= got.len()
        };
        let wrong = || got.iter().zip(expected.unwrap_or_default()).filter(|(own, right)| own != right);
        if is_all(0) {
            Pattern::Zeros
        } else if is_all(POISON) {
            Pattern::Untouched
        } else if before == Some(got) {
            Pattern::Stale
        } else if before.is_some_and(is_partly_unwritten) {
            Pattern::Partial
        } else if expected.is_none() {
            Pattern::Junk
        } else if 16 * wrong().count() <= got.len()
            && wrong().all(|(own, right)| (own ^ right).count_ones() <= 2)
        {
            Pattern::BitFlips
        } else if wrong().all(|(&own, _)| own == 0 || own == POISON) {
            Pattern::Partial
        } else {
            Pattern::Junk
        }
    }

    /// The fields of a line that say where the bytes differ.
    pub fn details(&self) -> String {
        let (got, expected) = (&self.got[..], self.expected.as_deref().unwrap_or_default());
        let mut wrong = (0..expected.len()).filter(|&index| got[index] != expected[index]);
        let Some(first) = wrong.next() else { return format!("bytes={}", got.len()) };
        let hex = |bytes: &[u8]| {
            bytes[first..].iter().take(8).fold(String::new(), |text, byte| format!("{text}{byte:02x}"))
        };
        format!(
            "bytes={} wrong_bytes={} first={first} exp={} got={}",
            got.len(),
            1 + wrong.count(),
            hex(expected),
            hex(got)
        )
    }
}
