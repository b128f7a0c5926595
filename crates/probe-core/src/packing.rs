//! Compression for the kernel images, whose cubins differ little from one architecture to the next, and for
//! long texts.
//!
//! The format is a series of pieces: a count of literal bytes, those bytes, then the length of a match and how far
//! back it starts. A number takes seven bits a byte, the lowest first. A probe may depend on no crate for this.

/// The helper packs at build time.
#[cfg(any(feature = "build", test))]
pub fn pack(data: &[u8]) -> Vec<u8> {
    const SHORTEST_MATCH: usize = 4;
    const MOST_CANDIDATES: usize = 16;
    let put = |packed: &mut Vec<u8>, mut number: usize| {
        while number >= 0x80 {
            packed.push(number as u8 | 0x80);
            number >>= 7;
        }
        packed.push(number as u8);
    };
    let mut places = std::collections::HashMap::<&[u8], Vec<usize>>::new();
    let mut packed = Vec::new();
    let mut literals = 0;
    let mut at = 0;
    while at < data.len() {
        let earlier = places.entry(&data[at..data.len().min(at + SHORTEST_MATCH)]).or_default();
        let length_from =
            |start: usize| data[start..].iter().zip(&data[at..]).take_while(|(a, b)| a == b).count();
        let matches = earlier.iter().rev().take(MOST_CANDIDATES).map(|&start| (length_from(start), start));
        let (length, start) = matches.max().unwrap_or((0, at));
        earlier.push(at);
        if length < SHORTEST_MATCH && at + 1 < data.len() {
            at += 1;
            continue;
        }
        // The last byte ends a piece even without a match.
        let end = at + usize::from(length == 0);
        put(&mut packed, end - literals);
        packed.extend(&data[literals..end]);
        put(&mut packed, length);
        put(&mut packed, at - start);
        at = end + length;
        literals = at;
    }
    packed
}

/// A probe unpacks when it first needs an image.
#[cfg(feature = "probe")]
pub fn unpack(mut packed: &[u8]) -> Vec<u8> {
    let take = |packed: &mut &[u8]| {
        let last = packed.iter().position(|&byte| byte < 0x80).expect("a number ends");
        let bytes = packed.split_off(..=last).unwrap_or_default();
        bytes.iter().rfold(0, |number, &byte| number << 7 | usize::from(byte & 0x7f))
    };
    let mut data = Vec::new();
    while !packed.is_empty() {
        let literals = take(&mut packed);
        data.extend(packed.split_off(..literals).expect("the literals are whole"));
        let length = take(&mut packed);
        let start = data.len() - take(&mut packed);
        // One at a time, since a match may overlap its own result.
        for index in start..start + length {
            data.push(data[index]);
        }
    }
    data
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn any_bytes_come_back(data in proptest::collection::vec(0..3u8, 0..600), repeats in 1..60usize) {
        let data = data.repeat(repeats);
        assert_eq!(unpack(&pack(&data)), data);
    }
}
