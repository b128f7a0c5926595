//! Captured graphs.

use super::abi::{CUgraph, CUgraphExec, CUgraphNode, CUstreamCaptureMode};
use super::{Driver, Function, Parameters, Result, Shape, Stream, output};
use std::ptr::null_mut;

#[derive(Debug)]
pub struct Graph(CUgraph);

#[derive(Debug)]
pub struct GraphExec(CUgraphExec);

#[derive(Debug)]
pub struct Node(CUgraphNode);

impl Driver {
    pub fn capture_begin(&self, stream: &Stream) -> Result<()> {
        // Relaxed, so that a capture which an error left open does not fail the calls of later cases.
        // SAFETY: the stream is live.
        unsafe { self.cuStreamBeginCapture_v2(stream.0, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED) }
    }

    pub fn capture_end(&self, stream: &Stream) -> Result<Graph> {
        // SAFETY: the stream is live; the driver writes one handle.
        output(null_mut(), |graph| unsafe { self.cuStreamEndCapture(stream.0, graph) }).map(Graph)
    }

    /// The node of a graph that has one.
    pub fn graph_only_node(&self, graph: &Graph) -> Result<Node> {
        // SAFETY: the graph is live; the driver writes at most the one handle that it is given room for.
        output(null_mut(), |node| unsafe { self.cuGraphGetNodes(graph.0, node, &mut 1) }).map(Node)
    }

    pub fn graph_instantiate(&self, graph: &Graph) -> Result<GraphExec> {
        // SAFETY: the graph is live and the error outputs are optional; the driver writes one handle.
        output(null_mut(), |exec| unsafe {
            self.cuGraphInstantiate_v2(exec, graph.0, null_mut(), null_mut(), 0)
        })
        .map(GraphExec)
    }

    pub fn graph_update_kernel<P: Parameters>(
        &self,
        exec: &GraphExec,
        node: &Node,
        function: Function<P>,
        shape: Shape,
        parameters: P,
    ) -> Result<()> {
        let mut addresses = parameters.addresses();
        // SAFETY: `P` is the kernel's own parameter list, and the driver copies it before it returns.
        unsafe { self.cuGraphExecKernelNodeSetParams(exec.0, node.0, &shape.node(function, &mut addresses)) }
    }

    pub fn graph_launch(&self, exec: &GraphExec, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { self.cuGraphLaunch(exec.0, stream.0) }
    }

    pub fn graph_exec_destroy(&self, exec: GraphExec) -> Result<()> {
        // SAFETY: the handle came from the driver and is given up here.
        unsafe { self.cuGraphExecDestroy(exec.0) }
    }

    pub fn graph_destroy(&self, graph: Graph) -> Result<()> {
        // SAFETY: the handle came from the driver and is given up here.
        unsafe { self.cuGraphDestroy(graph.0) }
    }
}
