//! Adding, reading and changing the nodes of a graph.

use crate::code::output;
use crate::launch::addresses_of;
use crate::{Context, Driver, Function, Graph, GraphExec, Node, Parameters, Result, Shape};
use cudarc::driver::sys::{
    CUDA_KERNEL_NODE_PARAMS, CUDA_MEMSET_NODE_PARAMS, CUfunction, CUgraphNode, CUgraphNodeType,
};
use std::ffi::c_void;
use std::ptr::{from_ref, null, null_mut};

impl Node {
    /// The type of a launch.
    pub const KERNEL: i32 = CUgraphNodeType::CU_GRAPH_NODE_TYPE_KERNEL as i32;
}

/// What the driver says that a kernel node launches.
pub struct NodeLaunch {
    /// As [`Function::address`] gives it.
    pub function: u64,
    /// Its grid, block and shared memory.
    pub shape: Shape,
}

/// The calls before CUDA 12 take only its start.
fn kernel_node(function: CUfunction, shape: Shape, addresses: *mut *mut c_void) -> CUDA_KERNEL_NODE_PARAMS {
    let Shape { grid, block, shared_bytes } = shape;
    CUDA_KERNEL_NODE_PARAMS {
        func: function,
        gridDimX: grid[0],
        gridDimY: grid[1],
        gridDimZ: grid[2],
        blockDimX: block[0],
        blockDimY: block[1],
        blockDimZ: block[2],
        sharedMemBytes: shared_bytes,
        kernelParams: addresses,
        extra: null_mut(),
        kern: null_mut(),
        ctx: null_mut(),
    }
}

fn list_of(nodes: &[Node]) -> *const CUgraphNode {
    if nodes.is_empty() { null() } else { nodes.as_ptr().cast() }
}

impl Driver {
    /// The node of a graph that has exactly one.
    #[doc(alias = "cuGraphGetNodes")]
    pub fn graph_only_node(&self, graph: &Graph) -> Result<Node> {
        // SAFETY: the graph is live; the driver writes at most the one handle that it is given room for.
        output(null_mut(), |node| unsafe { self.cuGraphGetNodes(graph.handle, node, &mut 1) })
            .map(|handle| Node { handle })
    }

    /// Up to `most` nodes of a graph, in no certain order.
    #[doc(alias = "cuGraphGetNodes")]
    pub fn graph_nodes(&self, graph: &Graph, most: usize) -> Result<Vec<Node>> {
        let mut nodes = vec![Node { handle: null_mut() }; most];
        // SAFETY: the graph is live; the driver writes at most the handles that it is given room for.
        let count = output(most, |count| unsafe {
            self.cuGraphGetNodes(graph.handle, nodes.as_mut_ptr().cast(), count)
        })?;
        nodes.truncate(count);
        Ok(nodes)
    }

    /// Adds a launch that follows the nodes in `after`.
    #[doc(alias = "cuGraphAddKernelNode")]
    pub fn graph_add_kernel<P: Parameters>(
        &self,
        graph: &Graph,
        after: &[Node],
        function: Function<P>,
        shape: Shape,
        parameters: P,
    ) -> Result<Node> {
        let mut addresses = addresses_of(&parameters);
        let new = kernel_node(function.handle, shape, addresses.as_mut_ptr());
        // SAFETY: `P` is the kernel's own parameter list, which the driver copies; it writes one handle.
        output(null_mut(), |node| unsafe {
            let (list, count) = (list_of(after), after.len());
            self.older_or_newer(
                || self.cuGraphAddKernelNode(node, graph.handle, list, count, from_ref(&new).cast()),
                || self.cuGraphAddKernelNode_v2(node, graph.handle, list, count, &new),
            )
        })
        .map(|handle| Node { handle })
    }

    /// Adds a memset of `count` words, which follows no other node.
    #[doc(alias = "cuGraphAddMemsetNode")]
    pub fn graph_add_memset(
        &self,
        graph: &Graph,
        context: &Context,
        to: u64,
        value: u32,
        count: usize,
    ) -> Result<Node> {
        let memset =
            CUDA_MEMSET_NODE_PARAMS { dst: to, pitch: 0, value, elementSize: 4, width: count, height: 1 };
        // SAFETY: the handles are live, and the driver checks device addresses; it writes one handle.
        output(null_mut(), |node| unsafe {
            self.cuGraphAddMemsetNode(node, graph.handle, null(), 0, &memset, context.handle)
        })
        .map(|handle| Node { handle })
    }

    /// Reads a kernel node.
    #[doc(alias = "cuGraphKernelNodeGetParams")]
    pub fn node_launch(&self, node: &Node) -> Result<NodeLaunch> {
        // SAFETY: the node's graph is live; the driver writes one description, or in the older call its start.
        let launch = output(kernel_node(null_mut(), Shape::ONE_THREAD, null_mut()), |out| unsafe {
            self.older_or_newer(
                || self.cuGraphKernelNodeGetParams(node.handle, out.cast()),
                || self.cuGraphKernelNodeGetParams_v2(node.handle, out),
            )
        })?;
        let shape = Shape {
            grid: [launch.gridDimX, launch.gridDimY, launch.gridDimZ],
            block: [launch.blockDimX, launch.blockDimY, launch.blockDimZ],
            shared_bytes: launch.sharedMemBytes,
        };
        Ok(NodeLaunch { function: launch.func as u64, shape })
    }

    /// Changes a kernel node, for what is instantiated from its graph from now on.
    #[doc(alias = "cuGraphKernelNodeSetParams")]
    pub fn node_set_launch<P: Parameters>(
        &self,
        node: &Node,
        function: Function<P>,
        shape: Shape,
        parameters: P,
    ) -> Result<()> {
        let mut addresses = addresses_of(&parameters);
        let new = kernel_node(function.handle, shape, addresses.as_mut_ptr());
        // SAFETY: `P` is the kernel's own parameter list, and the driver copies it before it returns.
        unsafe {
            self.older_or_newer(
                || self.cuGraphKernelNodeSetParams(node.handle, from_ref(&new).cast()),
                || self.cuGraphKernelNodeSetParams_v2(node.handle, &new),
            )
        }
    }

    /// Changes what a kernel node does in later launches.
    #[doc(alias = "cuGraphExecKernelNodeSetParams")]
    pub fn graph_update_kernel<P: Parameters>(
        &self,
        exec: &GraphExec,
        node: &Node,
        function: Function<P>,
        shape: Shape,
        parameters: P,
    ) -> Result<()> {
        let mut addresses = addresses_of(&parameters);
        let new = kernel_node(function.handle, shape, addresses.as_mut_ptr());
        // SAFETY: `P` is the kernel's own parameter list, and the driver copies it before it returns.
        unsafe {
            self.older_or_newer(
                || self.cuGraphExecKernelNodeSetParams(exec.handle, node.handle, from_ref(&new).cast()),
                || self.cuGraphExecKernelNodeSetParams_v2(exec.handle, node.handle, &new),
            )
        }
    }
}
