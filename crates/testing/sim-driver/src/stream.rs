//! Streams, each a thread with a queue, and events.

use crate::api::{Handle, Out, Result, ensure, give};
use crate::queue::{Event, Fence, Stream, Work, wait_for_each};
use crate::settings::SETTINGS;
use crate::state::{CURRENT, State, in_context, lock};
use cuda_driver::Code;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// On a `batched` device, new work waits for this fence. The next wait or query sets it.
fn batch() -> MutexGuard<'static, Fence> {
    static BATCH: LazyLock<Mutex<Fence>> = LazyLock::new(Mutex::default);
    BATCH.lock().unwrap_or_else(PoisonError::into_inner)
}

fn submit_batch() {
    _ = std::mem::take(&mut *batch()).set(Instant::now());
}

/// `CU_STREAM_PER_THREAD`
pub const PER_THREAD: Handle = 2;
const CAPTURE_IMPLICIT: Code = Code(906);

/// One thread's own default streams, by context. They are destroyed when it ends.
struct OwnStreams(BTreeMap<Handle, Handle>);

impl Drop for OwnStreams {
    fn drop(&mut self) {
        for &stream in self.0.values() {
            lock().destroy_stream(stream);
        }
    }
}

thread_local! {
    static OWN_STREAMS: RefCell<OwnStreams> = const { RefCell::new(OwnStreams(BTreeMap::new())) };
}

impl State {
    fn create_stream(&mut self, blocking: bool) -> Handle {
        let handle = self.new_handle();
        self.streams.insert(handle, Stream::start(CURRENT.get(), blocking));
        handle
    }

    fn destroy_stream(&mut self, stream: Handle) {
        if let Some(stream) = self.streams.get_mut(&stream) {
            stream.queue = None;
        }
        self.streams.retain(|_, stream| stream.queue.is_some() || stream.last.get().is_none());
    }

    /// The stream that a default stream's handle stands for here.
    fn resolve(&mut self, stream: Handle) -> Handle {
        match stream {
            0 => CURRENT.get(),
            PER_THREAD => OWN_STREAMS.with_borrow_mut(|own| {
                *own.0.entry(CURRENT.get()).or_insert_with(|| self.create_stream(true))
            }),
            _ => stream,
        }
    }

    pub fn stream(&mut self, stream: Handle) -> Result<&mut Stream> {
        let stream = self.resolve(stream);
        self.streams
            .get_mut(&stream)
            .filter(|stream| stream.queue.is_some() && stream.context == CURRENT.get())
            .ok_or(Code::INVALID_HANDLE)
    }

    /// What new work in `stream` must follow, under the rules of the legacy default stream.
    fn predecessors(&mut self, stream: Handle) -> Result<Vec<Fence>> {
        let (context, blocking) = (CURRENT.get(), self.stream(stream)?.blocking);
        let own = self.resolve(stream);
        let follows = |handle, other: &Stream| match stream {
            _ if SETTINGS.serial => true,
            0 => other.blocking,
            _ => handle == own || (blocking && handle == context),
        };
        let streams = self
            .streams
            .iter()
            .filter(|&(&handle, other)| other.context == context && follows(handle, other));
        Ok(streams.map(|(_, other)| other.last.clone()).collect())
    }

    /// Queues `work`, or adds it to the graph that the stream is capturing.
    pub fn enqueue(&mut self, handle: Handle, work: Work) -> Result<Fence> {
        let blocks_the_null_stream =
            |other: &Stream| other.context == CURRENT.get() && other.blocking && other.capture.is_some();
        ensure(handle != 0 || !self.streams.values().any(blocks_the_null_stream), CAPTURE_IMPLICIT)?;
        let mut earlier = self.predecessors(handle)?;
        if SETTINGS.batched {
            earlier.push(batch().clone());
        }
        let done = Fence::default();
        if self.stream(handle)?.capture.is_some() {
            self.capture_node(handle, work)?;
            return Ok(Arc::new(Instant::now().into()));
        }
        let stream = self.stream(handle)?;
        stream.last = done.clone();
        if let Some(queue) = &stream.queue {
            _ = queue.send((earlier, work, done.clone()));
        }
        Ok(done)
    }

    fn event(&mut self, event: Handle) -> Result<&mut Event> {
        self.events.get_mut(&event).ok_or(Code::INVALID_HANDLE)
    }

    fn fence_of(&mut self, event: Handle) -> Result<Vec<Fence>> {
        Ok(match self.event(event)? {
            Event::Recorded(fence) => vec![fence.clone()],
            _ => Vec::new(),
        })
    }
}

pub fn wait_for_context(context: Handle) {
    submit_batch();
    let streams: Vec<_> = lock()
        .streams
        .values()
        .filter(|stream| stream.context == context)
        .map(|stream| stream.last.clone())
        .collect();
    wait_for_each(&streams);
}

pub fn wait_for(fences: &[Fence]) -> Result {
    submit_batch();
    wait_for_each(fences);
    in_context().map(drop)
}

fn query(fences: &[Fence]) -> Result {
    submit_batch();
    ensure(fences.iter().all(|fence| fence.get().is_some()), Code::NOT_READY)
}

export! {
    fn cuStreamCreate(stream: Out<Handle>, flags: u32) {
        give(stream, in_context()?.create_stream(flags == 0))
    }
    fn cuStreamDestroy_v2(stream: Handle) {
        ensure(stream != 0 && stream != PER_THREAD, Code::INVALID_HANDLE)?;
        let mut state = in_context()?;
        state.stream(stream)?;
        state.destroy_stream(stream);
        Ok(())
    }
    fn cuStreamSynchronize(stream: Handle) {
        in_context()?.refuse_in_capture(stream)?;
        let fences = in_context()?.predecessors(stream)?;
        wait_for(&fences)
    }
    fn cuStreamQuery(stream: Handle) { query(&in_context()?.predecessors(stream)?) }
    fn cuStreamWaitEvent(stream: Handle, event: Handle, _flags: u32) {
        let mut state = in_context()?;
        if let Event::Captured(point) = state.event(event)? {
            let point = point.clone();
            return state.join_capture(stream, point);
        }
        let fences = state.fence_of(event)?;
        state.enqueue(stream, Arc::new(move || wait_for_each(&fences))).map(drop)
    }
    fn cuLaunchHostFunc(stream: Handle, function: Option<extern "C" fn(usize)>, data: usize) {
        let function = function.ok_or(Code::INVALID_VALUE)?;
        in_context()?.enqueue(stream, Arc::new(move || function(data))).map(drop)
    }

    fn cuEventCreate(event: Out<Handle>, flags: u32) {
        let mut state = in_context()?;
        let handle = state.new_handle();
        if flags != 0 {
            state.untimed_events.insert(handle);
        }
        state.events.insert(handle, Event::Unrecorded);
        give(event, handle)
    }
    fn cuEventDestroy_v2(event: Handle) { in_context()?.events.remove(&event).map(drop).ok_or(Code::INVALID_HANDLE) }
    fn cuEventRecord(event: Handle, stream: Handle) {
        let mut state = in_context()?;
        state.event(event)?;
        *state.event(event)? = match state.stream(stream)?.capture.clone() {
            Some(point) => Event::Captured(point),
            None => Event::Recorded(state.enqueue(stream, Arc::new(|| ()))?),
        };
        Ok(())
    }
    fn cuEventSynchronize(event: Handle) {
        let fences = in_context()?.fence_of(event)?;
        wait_for(&fences)
    }
    fn cuEventQuery(event: Handle) { query(&in_context()?.fence_of(event)?) }
    fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) {
        let time = |event| -> Result<Instant> {
            ensure(!in_context()?.untimed_events.contains(&event), Code::INVALID_HANDLE)?;
            in_context()?.fence_of(event)?.first().ok_or(Code::INVALID_HANDLE)?.get().copied().ok_or(Code::NOT_READY)
        };
        give(milliseconds, (time(end)? - time(start)?).as_secs_f32() * 1000.0)
    }
}
