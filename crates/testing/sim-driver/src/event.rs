//! Events.

use crate::api::{Handle, Out, Result, as_result, ensure, give};
use crate::queue::{Event, Fence, wait_for_each};
use crate::state::{State, in_context};
use crate::stream::{query, wait_for};
use cuda_driver::Code;
use std::sync::Arc;
use std::time::Instant;

impl State {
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

export! {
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
    fn cuEventRecordWithFlags(event: Handle, stream: Handle, flags: u32) {
        ensure(flags == 0, Code::NOT_SUPPORTED)?;
        as_result(cuEventRecord(event, stream))
    }
    fn cuStreamWaitEvent(stream: Handle, event: Handle, _flags: u32) {
        let mut state = in_context()?;
        if let Event::Captured(point) = state.event(event)? {
            let point = point.clone();
            return state.join_capture(stream, point);
        }
        let fences = state.fence_of(event)?;
        state.enqueue(stream, Arc::new(move || wait_for_each(&fences))).map(drop)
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
