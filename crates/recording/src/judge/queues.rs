//! The work of one process that no wait has vouched for. A sticky error comes from some of it.

use crate::{Call, Legend};
use cuda_driver::description::{Handle, Wait, Work};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

/// A stream's handle. For a per-thread stream, the thread's number too.
type Stream = (u64, u32);

const LEGACY: Stream = (1, 0);

#[derive(Default)]
pub struct Queues {
    /// For each stream, each kernel's or other work's name, with the index of its latest call.
    streams: BTreeMap<Stream, HashMap<Rc<str>, u64>>,
    /// For each event, the stream and the index of the call that recorded it.
    events: HashMap<u64, (Stream, u64)>,
}

fn stream_of(call: &Call) -> Stream {
    match call.handle(Handle::Stream).unwrap_or(0) {
        0 if !call.symbol.is_per_thread() => LEGACY,
        0 | 2 => (2, call.thread.number),
        handle => (handle, 0),
    }
}

impl Queues {
    /// Takes note of a call that has succeeded.
    pub fn note(&mut self, call: &Call, index: u64, legend: &Legend) {
        let work = call.symbol.work();
        if let Some(Work::Launch | Work::Graph) = work {
            let name = legend.kernel(call).cloned().unwrap_or_else(|| call.symbol.base().into());
            self.streams.entry(stream_of(call)).or_default().insert(name, index);
        }
        if call.symbol.base().starts_with("cuEventRecord") {
            self.events.extend(call.handle(Handle::Event).map(|event| (event, (stream_of(call), index))));
        }
        let has_added_wait = call.returned.as_ref().is_some_and(|returned| returned.added_wait == Some(0));
        if !has_added_wait && !matches!(call.symbol.wait(), Wait::Always | Wait::Polls) {
            return;
        }
        if work.is_some() || call.handle(Handle::Stream).is_some() {
            self.streams.remove(&stream_of(call));
        } else if let Some(event) = call.handle(Handle::Event) {
            if let Some((stream, recorded)) = self.events.get(&event) {
                self.streams.entry(*stream).or_default().retain(|_, queued| *queued > *recorded);
            }
        } else {
            self.streams.clear();
        }
    }

    /// Each name once, the latest first.
    pub fn unproven(&self) -> Vec<Rc<str>> {
        let mut latest = BTreeMap::<&Rc<str>, u64>::new();
        for (name, &index) in self.streams.values().flatten() {
            latest.entry(name).and_modify(|known| *known = index.max(*known)).or_insert(index);
        }
        let mut names = Vec::from_iter(latest);
        names.sort_by_key(|&(_, index)| std::cmp::Reverse(index));
        names.into_iter().map(|(name, _)| name.clone()).collect()
    }
}
