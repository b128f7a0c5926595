//! Compression for the kernel images, whose cubins differ little from one architecture to the next, for long texts,
//! and for recordings. Users keep those, so the format must not change.
//!
//! It is a series of pieces: a count of literal bytes, those bytes, then the length of a match and how far
//! back it starts. A number takes seven bits a byte, the lowest first. A probe may depend on no crate for this.

/// Appends a number in that form.
pub fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Takes such a number off the front.
pub fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().position(|&byte| byte < 0x80)?;
    let digits = bytes.split_off(..=last)?;
    Some(digits.iter().rfold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f)))
}

/// Chains of the places that start with the same four bytes, from the latest to the earliest.
struct Places {
    latest: Vec<u32>,
    earlier: Vec<u32>,
}

impl Places {
    const HASH_BITS: u32 = 17;
    const NONE: u32 = u32::MAX;

    fn add(&mut self, data: &[u8], at: usize) {
        if let Some(first) = data[at..].first_chunk() {
            let hash = u32::from_le_bytes(*first).wrapping_mul(0x9e37_79b1) >> (32 - Self::HASH_BITS);
            self.earlier[at] = std::mem::replace(&mut self.latest[hash as usize], at as u32);
        }
    }

    /// The length and the distance of the best match for a place that has been added.
    fn best_match(&self, data: &[u8], at: usize) -> (usize, usize) {
        const MOST_CANDIDATES: usize = 32;
        let (mut length, mut distance) = (0, 0);
        let mut candidate = self.earlier[at] as usize;
        for _ in 0..MOST_CANDIDATES {
            if candidate == Self::NONE as usize || at + length == data.len() {
                break;
            }
            if data[candidate + length] == data[at + length] {
                let mut equal = 0;
                while at + equal < data.len() && data[candidate + equal] == data[at + equal] {
                    equal += 1;
                }
                if equal > length {
                    (length, distance) = (equal, at - candidate);
                }
            }
            candidate = self.earlier[candidate] as usize;
        }
        (length, distance)
    }
}

/// For data of less than 4 GiB.
pub fn pack(data: &[u8]) -> Vec<u8> {
    const SHORTEST_MATCH: usize = 6;
    let mut places = Places {
        latest: vec![Places::NONE; 1 << Places::HASH_BITS],
        earlier: vec![Places::NONE; data.len()],
    };
    let mut packed = Vec::new();
    let mut put_piece = |literals: &[u8], length: usize, distance: usize| {
        put_number(&mut packed, literals.len() as u64);
        packed.extend(literals);
        put_number(&mut packed, length as u64);
        put_number(&mut packed, distance as u64);
    };
    let mut literals = 0;
    let mut at = 0;
    while at < data.len() {
        places.add(data, at);
        let (length, distance) = places.best_match(data, at);
        if length < SHORTEST_MATCH {
            // Data that has no matches is passed over ever faster.
            at += 1 + (at - literals) / 256;
            continue;
        }
        put_piece(&data[literals..at], length, distance);
        for inside in at + 1..at + length {
            places.add(data, inside);
        }
        at += length;
        literals = at;
    }
    if literals < data.len() {
        put_piece(&data[literals..], 0, 0);
    }
    packed
}

/// `None` if it is damaged, or if a match would make it longer than `most`.
pub fn unpack(mut packed: &[u8], most: usize) -> Option<Vec<u8>> {
    let mut data = Vec::new();
    while !packed.is_empty() {
        let literals = take_number(&mut packed)? as usize;
        data.extend(packed.split_off(..literals)?);
        let length = take_number(&mut packed)? as usize;
        let start = data.len().checked_sub(take_number(&mut packed)? as usize)?;
        let end = data.len().checked_add(length).filter(|&end| end <= most)?;
        // A match may overlap its own result.
        while data.len() < end {
            let count = (end - data.len()).min(data.len() - start);
            if count == 0 {
                return None;
            }
            data.extend_from_within(start..start + count);
        }
    }
    Some(data)
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn any_bytes_come_back(data in proptest::collection::vec(0..3u8, 0..600), repeats in 1..60usize) {
        let data = data.repeat(repeats);
        assert_eq!(unpack(&pack(&data), data.len()), Some(data));
    }

    #[test]
    fn any_input_keeps_to_the_limit(packed in proptest::collection::vec(0..140u8, 0..40)) {
        assert!(unpack(&packed, 1000).is_none_or(|data| data.len() <= 1000));
    }
}
