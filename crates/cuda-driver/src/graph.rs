//! Capturing graphs, and launching them.

use crate::code::{UNANSWERED, or_if_missing, output};
use crate::{CaptureStatus, Driver, Graph, GraphExec, Result, Stream};
use cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

thread_local! {
    static IS_CAPTURING: Cell<bool> = const { Cell::new(false) };
}

impl Driver {
    /// Whether this thread has begun a capture and not ended it. Makes no call.
    pub fn is_capturing(&self) -> bool {
        IS_CAPTURING.get()
    }

    /// From here on, work in the stream is recorded instead of run.
    #[doc(alias = "cuStreamBeginCapture")]
    pub fn capture_begin(&self, stream: &Stream) -> Result<()> {
        // Relaxed, so that a capture which an error left open does not fail the calls of later cases.
        // SAFETY: the stream is live.
        unsafe { self.cuStreamBeginCapture_v2(stream.handle, CU_STREAM_CAPTURE_MODE_RELAXED as i32) }?;
        IS_CAPTURING.set(true);
        Ok(())
    }

    /// Gives what has been recorded.
    #[doc(alias = "cuStreamEndCapture")]
    pub fn capture_end(&self, stream: &Stream) -> Result<Graph> {
        IS_CAPTURING.set(false);
        // SAFETY: the stream is live; the driver writes one handle.
        output(null_mut(), |graph| unsafe { self.cuStreamEndCapture(stream.handle, graph) })
            .map(|handle| Graph { handle })
    }

    /// [`Driver::capture_status`], and the capture's id, which is unique within this process.
    #[doc(alias = "cuStreamGetCaptureInfo")]
    pub fn capture_info(&self, stream: &Stream) -> Result<(CaptureStatus, u64)> {
        let mut number = UNANSWERED;
        let id = &raw mut number;
        // SAFETY: the stream is live; the driver writes the two values, and the others are optional.
        let status = output(CaptureStatus(UNANSWERED as i32), |status| unsafe {
            let (graph, nodes, edges, count) = (null_mut(), null_mut(), null_mut(), null_mut());
            self.older_or_newer(
                || self.cuStreamGetCaptureInfo_v2(stream.handle, status, id, graph, nodes, count),
                || self.cuStreamGetCaptureInfo_v3(stream.handle, status, id, graph, nodes, edges, count),
            )
        })?;
        Ok((status, number))
    }

    /// Makes a graph ready to launch.
    #[doc(alias = "cuGraphInstantiate")]
    pub fn graph_instantiate(&self, graph: &Graph) -> Result<GraphExec> {
        // SAFETY: the graph is live and the error outputs are optional; the driver writes one handle.
        output(null_mut(), |exec| unsafe {
            let usual = self.older_or_newer(
                || self.cuGraphInstantiate_v2(exec, graph.handle, null_mut(), null_mut(), 0),
                || self.cuGraphInstantiateWithFlags(exec, graph.handle, 0),
            );
            or_if_missing(usual, || self.cuGraphInstantiate(exec, graph.handle, null_mut(), null_mut(), 0))
        })
        .map(|handle| GraphExec { handle })
    }

    /// Gives later launches the parameters of another graph, which must have the same nodes and edges.
    #[doc(alias = "cuGraphExecUpdate")]
    pub fn graph_update(&self, exec: &GraphExec, graph: &Graph) -> Result<()> {
        // SAFETY: both handles are live; the driver writes only its reasons for a refusal.
        unsafe {
            self.older_or_newer(
                || self.cuGraphExecUpdate(exec.handle, graph.handle, &mut null_mut(), &mut 0),
                || self.cuGraphExecUpdate_v2(exec.handle, graph.handle, MaybeUninit::zeroed().as_mut_ptr()),
            )
        }
    }
}
