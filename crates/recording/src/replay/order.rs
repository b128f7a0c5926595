//! What CUDA promises about the order of a recording's work: what each piece follows, and what the host knows to be done.
//!
//! It may know less than the program did, and never more.

use super::{Call, Mark, Object, Step};
use cuda_driver::abi::PER_THREAD_STREAM;
use cuda_driver::description::{Handle, Wait, Work};
use std::collections::{BTreeMap, HashMap};

const NON_BLOCKING: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    /// Of that context.
    Legacy(Option<Object>),
    /// Of that thread and context.
    PerThread(u32, Option<Object>),
    Created(Object),
}

/// For each queue, how many pieces of its work have come before.
#[derive(Clone, Debug, Default)]
pub struct Clock(BTreeMap<Queue, u64>);

impl Clock {
    fn join(&mut self, other: &Clock) {
        for (queue, count) in &other.0 {
            let own = self.0.entry(*queue).or_default();
            *own = (*own).max(*count);
        }
    }

    pub fn includes(&self, other: &Clock) -> bool {
        other.0.iter().all(|(queue, count)| self.0.get(queue).is_some_and(|own| own >= count))
    }
}

/// A stream, or an event.
#[derive(Clone, Default)]
struct Point {
    clock: Clock,
    /// The stream that began the capture that it is a part of.
    capture: Option<Queue>,
}

#[derive(Clone, Default)]
struct Stream {
    point: Point,
    context: Option<Object>,
    is_non_blocking: bool,
    is_released: bool,
}

#[derive(Clone, Default)]
pub struct Order {
    /// Each thread's stack.
    contexts: HashMap<u32, Vec<Object>>,
    streams: BTreeMap<Queue, Stream>,
    events: HashMap<Object, Point>,
    signals: HashMap<Object, Clock>,
    host: Clock,
}

fn object_of(call: &Call, kind: Handle) -> Option<Object> {
    let mark = call.handle(kind)?.mark()?;
    mark.uses().or(mark.gives())
}

impl Order {
    pub fn context_of(&self, thread: u32) -> Option<Object> {
        self.contexts.get(&thread)?.last().copied()
    }

    /// The work that the host knows to be done.
    pub fn done(&self) -> &Clock {
        &self.host
    }

    /// The stream that the call names, or else its default one.
    pub fn queue_of(&self, call: &Call) -> Queue {
        let context = self.context_of(call.thread);
        let stream = call.handle(Handle::Stream);
        match (stream.and_then(|stream| stream.reference()), stream.map_or(0, |stream| stream.number())) {
            (Some(created), _) => Queue::Created(created.object),
            (_, PER_THREAD_STREAM) => Queue::PerThread(call.thread, context),
            (_, 0) if call.symbol.is_per_thread() => Queue::PerThread(call.thread, context),
            _ => Queue::Legacy(context),
        }
    }

    /// Whether the call's work goes into a graph, and does not run now.
    pub fn is_captured(&self, call: &Call) -> bool {
        call.symbol.form.work.is_some()
            && self.streams.get(&self.queue_of(call)).is_some_and(|stream| stream.point.capture.is_some())
    }

    /// Whether the host knows that the latest record of the event has been reached.
    pub fn is_reached(&self, event: Object) -> bool {
        self.events.get(&event).is_none_or(|event| self.host.includes(&event.clock))
    }

    pub fn has_open_capture(&self) -> bool {
        self.streams.values().any(|stream| stream.point.capture.is_some())
    }

    /// Gives all that is done once the step is: for queued work, that work too. Work that does not `count` passes
    /// order on, and shows in no clock.
    pub fn apply(&mut self, step: &Step, counts: bool) -> Clock {
        match step {
            // A capture ends even if the call fails.
            Step::Call(call) if call.symbol.base() == "cuStreamEndCapture" => self.end_capture(call),
            Step::Call(call) if call.has_succeeded() => return self.apply_call(call, counts),
            Step::Await { signal } => self.host.join(&self.signals.remove(signal).unwrap_or_default()),
            Step::Release { object } => self.release(*object),
            _ => {}
        }
        self.host.clone()
    }

    fn release(&mut self, object: Object) {
        self.events.remove(&object);
        if let Some(stream) = self.streams.get_mut(&Queue::Created(object)) {
            stream.is_released = true;
            // Its work goes on, and later waits include it.
            self.streams.retain(|_, stream| !stream.is_released || !self.host.includes(&stream.point.clock));
        }
    }

    fn apply_call(&mut self, call: &Call, counts: bool) -> Clock {
        let form = call.symbol.form;
        let current = self.context_of(call.thread);
        let stack = self.contexts.entry(call.thread).or_default();
        match call.symbol.base() {
            "cuCtxCreate" | "cuCtxPushCurrent" => stack.extend(object_of(call, Handle::Context)),
            "cuCtxPopCurrent" => _ = stack.pop(),
            "cuCtxSetCurrent" => {
                stack.pop();
                stack.extend(object_of(call, Handle::Context));
            }
            "cuCtxDestroy" => _ = stack.pop_if(|top| Some(*top) == object_of(call, Handle::Context)),
            "cuStreamCreate" | "cuStreamCreateWithPriority" | "cuGreenCtxStreamCreate" => {
                let is_non_blocking =
                    call.value("flags").is_some_and(|flags| flags.number() & NON_BLOCKING != 0);
                let stream = Stream { context: current, is_non_blocking, ..Stream::default() };
                self.streams
                    .extend(object_of(call, Handle::Stream).map(|made| (Queue::Created(made), stream)));
            }
            "cuStreamBeginCapture" | "cuStreamBeginCaptureToGraph" => {
                let queue = self.queue_of(call);
                self.stream(queue).point.capture = Some(queue);
            }
            "cuCtxRecordEvent" | "cuCtxWaitEvent" | "cuGreenCtxRecordEvent" | "cuGreenCtxWaitEvent" => {}
            "cuCtxSynchronize" => {
                let context = object_of(call, Handle::Context).or(current);
                for stream in self.streams.values().filter(|stream| stream.context == context) {
                    self.host.join(&stream.point.clock);
                }
            }
            "cuEventSynchronize" | "cuEventQuery" => {
                if let Some(event) = object_of(call, Handle::Event).and_then(|event| self.events.get(&event))
                {
                    self.host.join(&event.clock);
                }
            }
            "cuStreamSynchronize" | "cuStreamQuery" => {
                let queue = self.queue_of(call);
                let own = self.stream(queue).point.clock.clone();
                let is_a_wait_for_all = form.wait == Wait::Always && matches!(queue, Queue::Legacy(_));
                self.host.join(&if is_a_wait_for_all { self.next_in(queue) } else { own });
            }
            _ if form.work.is_some() => return self.enqueue(call, counts),
            _ => {}
        }
        self.host.clone()
    }

    fn end_capture(&mut self, call: &Call) {
        let origin = self.queue_of(call);
        for point in self.streams.values_mut().map(|stream| &mut stream.point).chain(self.events.values_mut())
        {
            point.capture.take_if(|capture| *capture == origin);
        }
    }

    fn stream(&mut self, queue: Queue) -> &mut Stream {
        let context = match queue {
            Queue::Legacy(context) | Queue::PerThread(_, context) => context,
            Queue::Created(_) => None,
        };
        self.streams.entry(queue).or_insert(Stream { context, ..Stream::default() })
    }

    /// What the next work in this stream follows.
    fn next_in(&self, queue: Queue) -> Clock {
        let own = &self.streams[&queue];
        let mut clock = own.point.clock.clone();
        clock.join(&self.host);
        let is_legacy = |queue: &Queue| matches!(queue, Queue::Legacy(_));
        for (other, stream) in &self.streams {
            let are_blocking = !own.is_non_blocking && !stream.is_non_blocking;
            if are_blocking && stream.context == own.context && (is_legacy(&queue) || is_legacy(other)) {
                clock.join(&stream.point.clock);
            }
        }
        clock
    }

    fn enqueue(&mut self, call: &Call, counts: bool) -> Clock {
        let (form, queue) = (call.symbol.form, self.queue_of(call));
        let capture = self.stream(queue).point.capture;
        let mut point = Point { clock: self.next_in(queue), capture };
        let event = object_of(call, Handle::Event).filter(|_| form.work == Some(Work::Order));
        if call.symbol.base() == "cuStreamWaitEvent" {
            let awaited = event.and_then(|event| self.events.get(&event)).cloned().unwrap_or_default();
            point.clock.join(&awaited.clock);
            point.capture = capture.or(awaited.capture);
        } else {
            if counts && capture.is_none() {
                *point.clock.0.entry(queue).or_default() += 1;
            }
            self.events.extend(event.map(|event| (event, point.clone())));
        }
        if point.capture.is_some() {
            self.stream(queue).point.capture = point.capture;
            return self.host.clone();
        }
        for mark in call.arguments.all_marks() {
            if let Mark::Signal(signal) = mark {
                self.signals.insert(*signal, point.clock.clone());
            }
        }
        if form.wait == Wait::Always {
            self.host.join(&point.clock);
        }
        self.stream(queue).point.clock = point.clock.clone();
        point.clock
    }
}
