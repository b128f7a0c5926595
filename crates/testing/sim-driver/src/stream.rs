//! Streams, each a thread with a queue.

use crate::api::{Handle, Out, Result, ensure, give, give_if_wanted};
use crate::queue::{Fence, Stream, Work, wait_for_each};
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
const GREATEST_PRIORITY: i32 = -2;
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

pub fn query(fences: &[Fence]) -> Result {
    submit_batch();
    ensure(fences.iter().all(|fence| fence.get().is_some()), Code::NOT_READY)
}

export! {
    fn cuStreamCreate(stream: Out<Handle>, flags: u32) {
        give(stream, in_context()?.create_stream(flags == 0))
    }
    fn cuStreamCreateWithPriority(stream: Out<Handle>, flags: u32, priority: i32) {
        let mut state = in_context()?;
        let handle = state.create_stream(flags == 0);
        state.stream(handle)?.priority = priority.clamp(GREATEST_PRIORITY, 0);
        give(stream, handle)
    }
    fn cuCtxGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) {
        drop(in_context()?);
        give_if_wanted(least, 0);
        give_if_wanted(greatest, GREATEST_PRIORITY);
        Ok(())
    }
    fn cuStreamGetPriority(stream: Handle, priority: Out<i32>) { give(priority, in_context()?.stream(stream)?.priority) }
    fn cuStreamGetCtx(stream: Handle, context: Out<Handle>) { give(context, in_context()?.stream(stream)?.context) }
    fn cuStreamGetCtx_v2(stream: Handle, context: Out<Handle>, green_context: Out<Handle>) {
        give_if_wanted(context, in_context()?.stream(stream)?.context);
        give_if_wanted(green_context, 0);
        Ok(())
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
    fn cuLaunchHostFunc(stream: Handle, function: Option<extern "C" fn(usize)>, data: usize) {
        let function = function.ok_or(Code::INVALID_VALUE)?;
        in_context()?.enqueue(stream, Arc::new(move || function(data))).map(drop)
    }
}
