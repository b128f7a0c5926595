//! Stream capture and graphs. Nodes that do not depend on each other run side by side.

use crate::api::{Handle, Out, Result, ensure, give};
use crate::queue::{Capture, Fence, Launch, Node, Work, run_after};
use crate::state::{State, in_context};
use cuda_driver::{CaptureStatus, Code};
use std::sync::Arc;

const ILLEGAL_STATE: Code = Code(401);
const UNJOINED: Code = Code(904);

impl State {
    pub fn graph(&mut self, graph: Handle) -> Result<&mut Vec<Node>> {
        self.graphs.get_mut(&graph).ok_or(Code::INVALID_VALUE)
    }

    fn add_graph(&mut self, nodes: Vec<Node>) -> Handle {
        let graph = self.new_handle();
        self.graphs.insert(graph, nodes);
        graph
    }

    pub fn capture_node(&mut self, stream: Handle, work: Work) -> Result {
        let Capture { graph, after } = self.stream(stream)?.capture.take().ok_or(ILLEGAL_STATE)?;
        let index = self.graph(graph)?.len();
        self.graph(graph)?.push(Node { work, after, launch: None });
        self.stream(stream)?.capture = Some(Capture { graph, after: vec![index] });
        Ok(())
    }

    /// Notes what the node that has just been captured launches, if the stream is capturing.
    pub fn describe_captured_launch(&mut self, stream: Handle, launch: Launch) -> Result {
        if let Some(Capture { graph, after }) = self.stream(stream)?.capture.clone() {
            self.graph(graph)?[after[0]].launch = Some(launch);
        }
        Ok(())
    }

    /// For a call that a capturing stream does not allow.
    pub fn refuse_in_capture(&mut self, stream: Handle) -> Result {
        let Some(capture) = self.stream(stream)?.capture.clone() else { return Ok(()) };
        self.invalidated.insert(capture.graph);
        Err(Code::STREAM_CAPTURE_UNSUPPORTED)
    }

    pub fn join_capture(&mut self, stream: Handle, point: Capture) -> Result {
        let capture =
            self.stream(stream)?.capture.get_or_insert(Capture { graph: point.graph, after: Vec::new() });
        capture.after.extend(point.after);
        Ok(())
    }
}

fn run(nodes: &[Node]) {
    let done: Vec<Fence> = nodes.iter().map(|_| Fence::default()).collect();
    std::thread::scope(|scope| {
        for (node, own) in nodes.iter().zip(&done) {
            let earlier: Vec<_> = node.after.iter().map(|&index| done[index].clone()).collect();
            scope.spawn(move || run_after(&earlier, &node.work, own));
        }
    });
}

/// A capture's number is the handle of its graph.
fn describe_capture(stream: Handle, status: Out<CaptureStatus>, id: Out<Handle>) -> Result {
    let mut state = in_context()?;
    let Some(Capture { graph, .. }) = state.stream(stream)?.capture else {
        return give(status, CaptureStatus::NONE);
    };
    _ = give(id, graph);
    give(
        status,
        if state.invalidated.contains(&graph) { CaptureStatus::INVALIDATED } else { CaptureStatus::ACTIVE },
    )
}

fn update(exec: Handle, graph: Handle) -> Result {
    let mut state = in_context()?;
    let new = state.graph(graph)?.clone();
    let old = state.graph(exec)?;
    let has_same_edges = old.iter().map(|node| &node.after).eq(new.iter().map(|node| &node.after));
    ensure(has_same_edges, Code::GRAPH_EXEC_UPDATE_FAILURE)?;
    *old = new;
    Ok(())
}

// Parameters at the end that probes leave empty are not declared.
export! {
    fn cuStreamBeginCapture_v2(stream: Handle, _mode: u32) {
        let mut state = in_context()?;
        ensure(stream != 0 && state.stream(stream)?.capture.is_none(), ILLEGAL_STATE)?;
        let graph = state.add_graph(Vec::new());
        state.join_capture(stream, Capture { graph, after: Vec::new() })
    }
    fn cuStreamEndCapture(stream: Handle, captured: Out<Handle>) {
        let mut state = in_context()?;
        let Capture { graph, after: last } = state.stream(stream)?.capture.clone().ok_or(ILLEGAL_STATE)?;
        for stream in state.streams.values_mut() {
            stream.capture.take_if(|capture| capture.graph == graph);
        }
        ensure(!state.invalidated.remove(&graph), Code::STREAM_CAPTURE_INVALIDATED)?;
        let nodes = state.graph(graph)?;
        let is_joined = |index| last.contains(&index) || nodes.iter().any(|node| node.after.contains(&index));
        ensure((0..nodes.len()).all(is_joined), UNJOINED)?;
        give(captured, graph)
    }
    fn cuStreamIsCapturing(stream: Handle, status: Out<CaptureStatus>) { describe_capture(stream, status, None) }
    fn cuStreamGetCaptureInfo_v2(stream: Handle, status: Out<CaptureStatus>, id: Out<Handle>) { describe_capture(stream, status, id) }
    fn cuStreamGetCaptureInfo_v3(stream: Handle, status: Out<CaptureStatus>, id: Out<Handle>) { describe_capture(stream, status, id) }
    fn cuGraphCreate(graph: Out<Handle>, _flags: u32) { give(graph, in_context()?.add_graph(Vec::new())) }
    fn cuGraphInstantiate_v2(exec: Out<Handle>, graph: Handle, _bad_node: usize, _log: usize, _log_bytes: usize) {
        let mut state = in_context()?;
        let nodes = state.graph(graph)?.clone();
        give(exec, state.add_graph(nodes))
    }
    fn cuGraphExecUpdate(exec: Handle, graph: Handle) { update(exec, graph) }
    fn cuGraphExecUpdate_v2(exec: Handle, graph: Handle) { update(exec, graph) }
    fn cuGraphLaunch(exec: Handle, stream: Handle) {
        let mut state = in_context()?;
        let nodes = state.graph(exec)?.clone();
        let previous = state.graph_launches.get(&exec).cloned();
        let done = state.enqueue(stream, Arc::new(move || {
            if let Some(previous) = &previous {
                previous.wait();
            }
            run(&nodes)
        }))?;
        state.graph_launches.insert(exec, done);
        Ok(())
    }
    fn cuGraphExecDestroy(exec: Handle) {
        let mut state = in_context()?;
        state.graph_launches.remove(&exec);
        state.graphs.remove(&exec).map(drop).ok_or(Code::INVALID_VALUE)
    }
    fn cuGraphDestroy(graph: Handle) { in_context()?.graphs.remove(&graph).map(drop).ok_or(Code::INVALID_VALUE) }
}
