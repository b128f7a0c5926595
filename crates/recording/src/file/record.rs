//! A record: the length of its content in two bytes, the content, and a checksum in four. The content is a tag,
//! then numbers of seven bits a byte and counted strings.
//!
//! A short record, for a call that is made again, has a mark in place of the length, two bytes of time, and the
//! checksum.

use cuda_driver::described::number_in;
use std::sync::atomic::{Ordering, fence};

pub const ABOUT: u64 = 1;
pub const ENDING: u64 = 2;
pub const THREAD: u64 = 3;
pub const SYMBOL: u64 = 4;
pub const LIBRARY: u64 = 5;
pub const ENTER: u64 = 6;
pub const LEAVE: u64 = 7;

/// A mark has this bit, which no length has, and the id of a symbol.
pub const AGAIN: u16 = 0x8000;
/// It is added to a mark when the call returns as it did before.
pub const RETURNED: u16 = 0x4000;

#[inline]
fn mix(sum: u64, word: u64) -> u64 {
    let product = (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 29)
}

#[inline(always)]
fn short_bytes(offset: usize, mark: u16, nanos: u16) -> [u8; 8] {
    let content = u64::from(mark) | u64::from(nanos) << 16;
    (content | mix((offset as u64) << 32, content) >> 32 << 32).to_le_bytes()
}

/// It is one store, so a kill cannot leave half of it. Gives the offset of the next record.
#[inline(always)]
pub fn write_short(block: &mut [u8], offset: usize, mark: u16, nanos: u16) -> usize {
    block[offset..][..8].copy_from_slice(&short_bytes(offset, mark, nanos));
    offset + 8
}

/// The mark and the time, if a short record lies there.
pub fn read_short(block: &[u8], offset: usize) -> Result<Option<(u16, u16)>, Damage> {
    let Some(bytes @ &[low, high, first, second, ..]) = block.get(offset..) else { return Ok(None) };
    let (mark, nanos) = (u16::from_le_bytes([low, high]), u16::from_le_bytes([first, second]));
    match mark {
        ..AGAIN => Ok(None),
        _ if bytes.starts_with(&short_bytes(offset, mark, nanos)) => Ok(Some((mark, nanos))),
        _ => Err(Damage),
    }
}

/// It works on eight bytes at a time, since it runs twice in a call that is written in full. The offset is part
/// of it, so that a record counts only in its own place.
fn checksum(offset: usize, content: &[u8]) -> u32 {
    let (words, rest) = content.as_chunks();
    let mut sum = mix(offset as u64, (content.len() as u64) << 32);
    for word in words {
        sum = mix(sum, u64::from_le_bytes(*word));
    }
    (mix(mix(sum, number_in(rest)), 0) >> 32) as u32
}

/// The content of a record that is being written. Whoever makes it sees to it that there is room.
pub struct Out<'a> {
    bytes: &'a mut [u8],
    pub length: usize,
}

impl Out<'_> {
    #[inline]
    pub fn number(&mut self, mut number: u64) {
        let mut length = self.length;
        while number >= 0x80 {
            self.bytes[length] = number as u8 | 0x80;
            length += 1;
            number >>= 7;
        }
        self.bytes[length] = number as u8;
        self.length = length + 1;
    }

    /// Writes the first `most` bytes.
    pub fn string(&mut self, bytes: &[u8], most: usize) {
        let bytes = &bytes[..bytes.len().min(most)];
        self.number(bytes.len() as u64);
        self.bytes[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
    }
}

/// Writes a record over zeros, and gives the offset of the next.
#[inline]
pub fn write(block: &mut [u8], offset: usize, tag: u64, fill: impl FnOnce(&mut Out)) -> usize {
    let (head, rest) = block[offset..].split_at_mut(2);
    let mut out = Out { bytes: rest, length: 0 };
    out.number(tag);
    fill(&mut out);
    let length = out.length;
    let sum = checksum(offset, &rest[..length]);
    rest[length..][..4].copy_from_slice(&sum.to_le_bytes());
    // The length comes last. Until then the record does not exist, so a kill cannot leave half of one.
    fence(Ordering::Release);
    head.copy_from_slice(&(length as u16).to_le_bytes());
    offset + 2 + length + 4
}

#[derive(Debug)]
pub struct Damage;

/// What is left to read of a record's content.
pub struct In<'a>(&'a [u8]);

impl<'a> In<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn number(&mut self) -> Result<u64, Damage> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first().ok_or(Damage)?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Damage)
    }

    pub fn small_number(&mut self) -> Result<u32, Damage> {
        self.number()?.try_into().map_err(|_| Damage)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], Damage> {
        let length = self.small_number()? as usize;
        self.0.split_off(..length).ok_or(Damage)
    }

    pub fn text(&mut self) -> Result<String, Damage> {
        Ok(String::from_utf8_lossy(self.bytes()?).into())
    }
}

pub struct Record<'a> {
    pub tag: u64,
    pub content: In<'a>,
    /// The offset of the next.
    pub end: usize,
}

/// `None` where nothing has been written.
pub fn read(block: &[u8], offset: usize) -> Result<Option<Record<'_>>, Damage> {
    let (length, rest) = block.get(offset..).and_then(<[u8]>::split_first_chunk).ok_or(Damage)?;
    let length = usize::from(u16::from_le_bytes(*length));
    if length == 0 {
        return Ok(None);
    }
    let (content, rest) = rest.split_at_checked(length).ok_or(Damage)?;
    if !rest.starts_with(&checksum(offset, content).to_le_bytes()) {
        return Err(Damage);
    }
    let mut content = In(content);
    Ok(Some(Record { tag: content.number()?, content, end: offset + 2 + length + 4 }))
}
