//! Stream capture.

use crate::api::{Handle, Out, Result, as_result, ensure, give, give_if_wanted};
use crate::graph_nodes::node_handle;
use crate::queue::{Capture, Launch, Node, NodeKind, Work};
use crate::state::{State, in_context, initialised};
use cuda_driver::{CaptureStatus, Code, description};
use std::cell::Cell;

const ILLEGAL_STATE: Code = Code(401);
const RELAXED: i32 = 2;
const UNJOINED: Code = Code(904);

thread_local! {
    static MODE: Cell<i32> = const { Cell::new(0) };
    /// The stream in which this thread has begun a capture that is not relaxed.
    static STRICT_CAPTURE: Cell<Option<Handle>> = const { Cell::new(None) };
}

impl State {
    pub fn capture_node(&mut self, stream: Handle, work: Work) -> Result {
        let Capture { graph, after } = self.stream(stream)?.capture.take().ok_or(ILLEGAL_STATE)?;
        let index = self.graph(graph)?.len();
        self.graph(graph)?.push(Node { work, after, kind: NodeKind::Other });
        self.stream(stream)?.capture = Some(Capture { graph, after: vec![index] });
        Ok(())
    }

    /// Notes what the node that has just been captured launches, if the stream is capturing.
    pub fn describe_captured_launch(&mut self, stream: Handle, launch: Launch) -> Result {
        if let Some(Capture { graph, after }) = self.stream(stream)?.capture.clone() {
            self.graph(graph)?[after[0]].kind = NodeKind::Kernel(launch);
        }
        Ok(())
    }

    /// For a call that a capturing stream does not allow.
    pub fn refuse_in_capture(&mut self, stream: Handle) -> Result {
        let Some(capture) = self.stream(stream)?.capture.clone() else { return Ok(()) };
        self.invalidated.insert(capture.graph);
        Err(Code::STREAM_CAPTURE_UNSUPPORTED)
    }

    /// For a call that concerns every stream of the context.
    pub fn refuse_in_capture_of_context(&mut self, context: Handle) -> Result {
        let mut own = self.streams.values().filter(|stream| stream.context == context);
        let Some(capture) = own.find_map(|stream| stream.capture.clone()) else { return Ok(()) };
        self.invalidated.insert(capture.graph);
        Err(Code::STREAM_CAPTURE_UNSUPPORTED)
    }

    /// For a call that a thread may make during its capture only if it is relaxed.
    pub fn refuse_in_strict_capture(&mut self) -> Result {
        match STRICT_CAPTURE.get() {
            Some(stream) if MODE.get() != RELAXED => self.refuse_in_capture(stream),
            _ => Ok(()),
        }
    }

    pub fn join_capture(&mut self, stream: Handle, point: Capture) -> Result {
        let capture =
            self.stream(stream)?.capture.get_or_insert(Capture { graph: point.graph, after: Vec::new() });
        capture.after.extend(point.after);
        Ok(())
    }
}

fn known_mode(mode: i32) -> Result {
    ensure(description::CUstreamCaptureMode.of(mode.into()).is_some(), Code::INVALID_VALUE)
}

/// Gives the status, and the capture if there is one.
fn describe_status(stream: Handle, status: Out<CaptureStatus>) -> Result<Option<Capture>> {
    let mut state = in_context()?;
    let capture = state.stream(stream)?.capture.clone();
    let now = match &capture {
        None => CaptureStatus::NONE,
        Some(capture) if state.invalidated.contains(&capture.graph) => CaptureStatus::INVALIDATED,
        Some(_) => CaptureStatus::ACTIVE,
    };
    give(status, now).map(|()| capture)
}

export! {
    fn cuStreamBeginCapture_v2(stream: Handle, mode: i32) {
        known_mode(mode)?;
        let mut state = in_context()?;
        ensure(stream != 0 && state.stream(stream)?.capture.is_none(), ILLEGAL_STATE)?;
        STRICT_CAPTURE.set((mode != RELAXED).then_some(stream));
        let graph = state.add_graph(Vec::new());
        state.join_capture(stream, Capture { graph, after: Vec::new() })
    }
    fn cuStreamEndCapture(stream: Handle, captured: Out<Handle>) {
        let mut state = in_context()?;
        let Capture { graph, after: last } = state.stream(stream)?.capture.clone().ok_or(ILLEGAL_STATE)?;
        STRICT_CAPTURE.set(None);
        for stream in state.streams.values_mut() {
            stream.capture.take_if(|capture| capture.graph == graph);
        }
        ensure(!state.invalidated.remove(&graph), Code::STREAM_CAPTURE_INVALIDATED)?;
        let nodes = state.graph(graph)?;
        let is_joined = |index| last.contains(&index) || nodes.iter().any(|node| node.after.contains(&index));
        ensure((0..nodes.len()).all(is_joined), UNJOINED)?;
        give(captured, graph)
    }
    fn cuThreadExchangeStreamCaptureMode(mode: Option<&mut i32>) {
        drop(initialised()?);
        let mode = mode.ok_or(Code::INVALID_VALUE)?;
        known_mode(*mode)?;
        *mode = MODE.replace(*mode);
        Ok(())
    }
    fn cuStreamIsCapturing(stream: Handle, status: Out<CaptureStatus>) { describe_status(stream, status).map(drop) }
    fn cuStreamGetCaptureInfo(stream: Handle, status: Out<CaptureStatus>, id: Out<Handle>) {
        as_result(cuStreamGetCaptureInfo_v2(stream, status, id, None, None, None))
    }
    fn cuStreamGetCaptureInfo_v2(
        stream: Handle, status: Out<CaptureStatus>, id: Out<Handle>, graph: Out<Handle>, nodes: Out<*const Handle>,
        count: Out<usize>
    ) {
        as_result(cuStreamGetCaptureInfo_v3(stream, status, id, graph, nodes, None, count))
    }
    // A capture's number is the handle of its graph.
    fn cuStreamGetCaptureInfo_v3(
        stream: Handle, status: Out<CaptureStatus>, id: Out<Handle>, graph: Out<Handle>, nodes: Out<*const Handle>,
        edges: Out<*const u64>, count: Out<usize>
    ) {
        let Some(capture) = describe_status(stream, status)? else { return Ok(()) };
        let latest: Vec<_> = capture.after.iter().map(|&index| node_handle(capture.graph, index)).collect();
        give_if_wanted(id, capture.graph);
        give_if_wanted(graph, capture.graph);
        give_if_wanted(count, latest.len());
        give_if_wanted(edges, vec![0; latest.len()].leak().as_ptr());
        give_if_wanted(nodes, latest.leak().as_ptr());
        Ok(())
    }
}
