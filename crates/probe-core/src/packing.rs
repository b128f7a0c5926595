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

/// For data of less than 4 GiB.
pub fn pack(data: &[u8]) -> Vec<u8> {
    const SHORTEST_MATCH: usize = 4;
    const MOST_CANDIDATES: usize = 16;
    const HASH_BITS: u32 = 17;
    const NONE: u32 = u32::MAX;
    // Chains of the places that start with the same bytes, from the latest to the earliest.
    let mut latest = vec![NONE; 1 << HASH_BITS];
    let mut earlier = vec![NONE; data.len()];
    let mut packed = Vec::new();
    let mut put_piece = |literals: &[u8], length: usize, distance: usize| {
        put_number(&mut packed, literals.len() as u64);
        packed.extend(literals);
        put_number(&mut packed, length as u64);
        put_number(&mut packed, distance as u64);
    };
    let mut literals = 0;
    let mut at = 0;
    while let Some(first) = data.get(at..).and_then(<[u8]>::first_chunk) {
        let hash = u32::from_le_bytes(*first).wrapping_mul(0x9e37_79b1) >> (32 - HASH_BITS);
        earlier[at] = std::mem::replace(&mut latest[hash as usize], at as u32);
        let (mut length, mut start) = (0, at);
        let mut candidate = earlier[at];
        for _ in 0..MOST_CANDIDATES {
            let Some(old) = data.get(candidate as usize..) else { break };
            let equal = old.iter().zip(&data[at..]).take_while(|(a, b)| a == b).count();
            if equal > length {
                (length, start) = (equal, candidate as usize);
            }
            candidate = earlier[candidate as usize];
        }
        if length < SHORTEST_MATCH {
            // Data that has no matches is passed over ever faster.
            at += 1 + (at - literals) / 256;
            continue;
        }
        put_piece(&data[literals..at], length, at - start);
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
