//! The state of one replay, and its steps that are no calls.

use super::calling::Entries;
use crate::files::UNCHANGED;
use crate::mismatch::Mismatch;
use probe_core::contract::{Head, set_up};
use probe_core::driver::described::{HostBytes, Signal};
use probe_core::harness::rest;
use probe_core::suite::ColdStart;
use probe_core::{Outcome, Stop, Verdict, say};
use recording::replay::addresses::Addresses;
use recording::replay::file::Reader;
use recording::replay::order::Order;
use recording::replay::placement::Placement;
use recording::replay::{
    CHUNK_BYTES, Check, Data, Mark, Memory, Object, Objects, POISON, Reference, Span, Step,
};
use std::collections::HashMap;
use std::fs::File;
use std::time::{Duration, Instant};

const TIME_FOR_A_CALLBACK: Duration = Duration::from_millis(50);

pub struct Machine<'a> {
    pub cold: &'a ColdStart<'a>,
    pub reader: Reader<File>,
    /// How many steps have been taken.
    pub place: u64,
    pub objects: Objects,
    pub order: Order,
    pub addresses: Addresses,
    /// Set by an onlooker that looks for addresses in data.
    pub placement: Option<Placement>,
    pub(super) entries: Entries,
    /// Each handle, and the start of each allocation.
    pub(super) values: HashMap<Object, u64>,
    pub(super) tokens: HashMap<Object, Vec<u8>>,
    /// Each with the stream of its callback.
    pub(super) signals: HashMap<Object, (Signal, Option<Reference>)>,
    pub(super) host: HashMap<Object, HostBytes>,
    /// The driver may keep the address of an image, so none is freed.
    pub(super) images: Vec<(Data, u64)>,
    pub(super) room_for_arguments: Option<HostBytes>,
    landing: Option<HostBytes>,
    /// The driver's CUDA version, once it has been started.
    pub(super) cuda_version: Option<i32>,
}

pub(super) fn pageable(bytes: usize, lead: usize) -> Outcome<HostBytes> {
    HostBytes::pageable(bytes, lead).ok_or_else(|| {
        let hint = format!(
            "the program uses {} MiB more of the host's memory, and there is no room for that",
            bytes >> 20
        );
        Stop::no_driver(set_up::NO_MEMORY, hint, None)
    })
}

impl<'a> Machine<'a> {
    pub(super) fn new(cold: &'a ColdStart<'a>, reader: Reader<File>) -> Machine<'a> {
        Machine {
            cold,
            entries: Entries::find(cold, &reader.index),
            reader,
            place: 0,
            objects: Objects::default(),
            order: Order::default(),
            addresses: Addresses::default(),
            placement: None,
            values: HashMap::new(),
            tokens: HashMap::new(),
            signals: HashMap::new(),
            host: HashMap::new(),
            images: Vec::new(),
            room_for_arguments: None,
            landing: None,
            cuda_version: None,
        }
    }

    pub fn value_of(&self, reference: Reference) -> u64 {
        self.values.get(&reference.object).map_or(0, |start| start.wrapping_add(reference.offset))
    }

    pub(super) fn advance(&mut self, step: &Step) {
        if let Step::Call(call) = step {
            self.addresses.follow(call);
        }
        self.objects.apply(step);
        self.order.apply(step, false);
    }

    pub(super) fn add_host_memory(&mut self, object: Object, memory: HostBytes) {
        memory.fill(memory.bytes, POISON);
        self.values.insert(object, memory.address());
        self.addresses.add(object, memory.address(), memory.bytes as u64);
        self.host.insert(object, memory);
    }

    pub(super) fn host_step(&mut self, step: &Step) -> Outcome {
        match *step {
            Step::Allocate { object, bytes, lead } => {
                self.add_host_memory(object, pageable(bytes as usize, lead as usize)?)
            }
            Step::Write { at, ref data, ref marks } => {
                let memory = &self.host[&at.object];
                for (offset, &digest) in (at.offset as usize..).step_by(CHUNK_BYTES).zip(&data.digests) {
                    memory.write(offset, &self.reader.chunk(digest).expect(UNCHANGED));
                }
                for (offset, mark) in marks {
                    let offset = (at.offset + offset) as usize;
                    match mark {
                        Mark::Refers(to) => memory.write(offset, &self.value_of(*to).to_le_bytes()),
                        Mark::Token(token) => memory.write(offset, &self.tokens[token]),
                        _ => {}
                    }
                }
            }
            Step::Await { signal } => {
                let ((signal, stream), start) = (self.signals[&signal], Instant::now());
                while !signal.is_raised() {
                    // Some systems hold work back until they are asked, and the program need not have waited here.
                    let exists = stream.is_none_or(|stream| self.values.contains_key(&stream.object));
                    if exists && start.elapsed() > TIME_FOR_A_CALLBACK {
                        self.cold.driver.flush_stream(stream.map_or(0, |stream| self.value_of(stream)));
                    }
                    self.pause_within(start, "cuLaunchHostFunc")?;
                }
            }
            Step::Release { object } => {
                let is_ours =
                    self.objects.allocation(object).is_some_and(|own| own.memory == Memory::Pageable);
                if let Some(memory) = self.host.remove(&object).filter(|_| is_ours) {
                    memory.retire();
                }
                self.values.remove(&object);
                self.signals.remove(&object);
                self.addresses.remove(object);
            }
            Step::Call(_) | Step::Check(_) => {}
        }
        Ok(())
    }

    /// One turn of a loop that waits for something of `call`. If that never comes, it is a hang.
    pub(super) fn pause_within(&self, start: Instant, call: &str) -> Outcome {
        let timeout = self.cold.flags.timeout;
        if start.elapsed() > timeout {
            say!("{} call={call} timeout_ms={} state=polling", Head::Hang, timeout.as_millis() as u64);
            return Err(self.cold.fail(Verdict::Hang { call: call.into() }));
        }
        rest(Duration::from_micros(20));
        Ok(())
    }

    pub(super) fn compare(&mut self, check: &Check) -> Option<Mismatch> {
        let got = self.read_host(check.span());
        if !self.reader.index.has(&check.data) {
            return (Data::of(&got) != check.data).then_some(Mismatch { got, expected: None });
        }
        let mut expected = self.reader.bytes(&check.data).expect(UNCHANGED);
        for range in &check.left_out {
            let range = range.start as usize..range.end as usize;
            expected[range.clone()].copy_from_slice(&got[range]);
        }
        (got != expected).then_some(Mismatch { got, expected: Some(expected) })
    }

    /// Waits for the context of this thread, unless that would break a capture. Says whether it has.
    pub fn wait_for_all(&self, thread: u32) -> Outcome<bool> {
        let may_wait = !self.order.has_open_capture() && self.order.context_of(thread).is_some();
        if may_wait {
            self.cold.driver.context_synchronize()?;
        }
        Ok(may_wait)
    }

    pub fn read_host(&self, span: Span) -> Vec<u8> {
        self.host[&span.object].read(span.start as usize, span.bytes() as usize)
    }

    pub fn read(&mut self, span: Span) -> Outcome<Vec<u8>> {
        self.read_at(self.value_of(span.first()), span.bytes() as usize)
    }

    /// By plain downloads, each onto poison.
    pub fn read_at(&mut self, address: u64, bytes: usize) -> Outcome<Vec<u8>> {
        let landing = match &mut self.landing {
            Some(landing) => landing,
            none => none.insert(pageable(4 * CHUNK_BYTES, 0)?),
        };
        let mut all = Vec::new();
        while all.len() < bytes {
            let count = landing.bytes.min(bytes - all.len());
            landing.fill(count, POISON);
            self.cold
                .driver
                .copy_to_host_bytes(landing, address + all.len() as u64, count)
                .map_err(Stop::from)?;
            let part = landing.read(0, count);
            if all.is_empty() { all = part } else { all.extend(part) }
        }
        Ok(all)
    }
}
