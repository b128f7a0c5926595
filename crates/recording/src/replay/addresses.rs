//! Finding the addresses in a kernel's parameters and in data, so that a replay can put its own in their place.

use super::spans::SpanMap;
use super::{Call, Mark, Marks, Memory, Object, Reference, Span};
use std::collections::{BTreeMap, HashMap};

/// Of a tensor map.
pub const TOKEN_BYTES: usize = 128;
const TOKEN_ALIGNMENT: usize = 64;

/// Where the allocations of one run lie, and the tokens that it has been given.
#[derive(Default)]
pub struct Addresses {
    /// By their starts, with their sizes.
    allocations: BTreeMap<u64, (Object, u64)>,
    starts: HashMap<Object, u64>,
    tokens: HashMap<Vec<u8>, Object>,
    unmapped: SpanMap<()>,
}

impl Addresses {
    pub fn add(&mut self, object: Object, start: u64, bytes: u64) {
        self.allocations.insert(start, (object, bytes));
        self.starts.insert(object, start);
    }

    pub fn remove(&mut self, object: Object) {
        let Some(start) = self.starts.remove(&object) else { return };
        if self.allocations.get(&start).is_some_and(|(there, _)| *there == object) {
            self.allocations.remove(&start);
        }
    }

    /// Notes which reserved addresses have memory behind them.
    pub fn follow(&mut self, call: &Call) {
        let span =
            || call.value("address").filter(|_| call.has_succeeded()).and_then(|address| address.span());
        match call.symbol.base() {
            "cuMemMap" => span().into_iter().for_each(|span| self.unmapped.clear(span)),
            "cuMemUnmap" => span().into_iter().for_each(|span| self.unmapped.set(span, ())),
            "cuMemAddressReserve" => {
                for mark in call.arguments.all_marks() {
                    if let Mark::Allocates { object, bytes, memory: Memory::Reserved } = *mark {
                        self.unmapped.set(Span { object, start: 0, end: bytes }, ());
                    }
                }
            }
            _ => {}
        }
    }

    /// A reservation may be so large that a number and the padding beside it often lead into it.
    fn leads_to_memory(&self, at: &Reference) -> bool {
        let around = Span { object: at.object, start: at.offset.saturating_sub(1), end: at.offset + 1 };
        self.unmapped.within(around) != [(around, ())]
    }

    pub fn add_token(&mut self, object: Object, bytes: &[u8]) {
        self.tokens.insert(bytes.into(), object);
    }

    pub fn token(&self, bytes: &[u8]) -> Option<Object> {
        self.tokens.get(bytes).copied()
    }

    /// The allocation that holds the byte at this address.
    pub fn holder(&self, address: u64) -> Option<Reference> {
        self.find(address).filter(|at| at.offset < self.allocations[&(address - at.offset)].1)
    }

    /// An address one past the end counts too, since programs pass those.
    pub fn find(&self, address: u64) -> Option<Reference> {
        let (start, &(object, bytes)) = self.allocations.range(..=address).next_back()?;
        Some(Reference { object, offset: address - start }).filter(|at| at.offset <= bytes)
    }

    /// Takes every aligned word that leads into an allocation for an address, since nothing tells which are.
    pub fn marks_in(&self, bytes: &[u8]) -> Marks {
        let mut marks = Vec::new();
        let lowest = self.allocations.first_key_value().map_or(u64::MAX, |(start, _)| *start);
        let highest = self.allocations.last_key_value().map_or(0, |(start, (_, bytes))| start + bytes);
        let mut end_of_token = 0;
        for (index, word) in bytes.as_chunks().0.iter().enumerate() {
            let (offset, word) = (8 * index, u64::from_le_bytes(*word));
            if offset < end_of_token {
                continue;
            }
            if !self.tokens.is_empty()
                && offset % TOKEN_ALIGNMENT == 0
                && let Some(token) =
                    bytes.get(offset..offset + TOKEN_BYTES).and_then(|bytes| self.token(bytes))
            {
                marks.push((offset as u64, Mark::Token(token)));
                end_of_token = offset + TOKEN_BYTES;
            } else if (lowest..=highest).contains(&word) {
                marks.extend(
                    self.find(word)
                        .filter(|to| self.leads_to_memory(to))
                        .map(|to| (offset as u64, Mark::Refers(to))),
                );
            }
        }
        marks
    }
}
