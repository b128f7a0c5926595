//! Adding, reading and changing nodes. A newer call's description starts with the older one's.

use crate::api::{Handle, Out, Result, ensure, give, list_at};
use crate::copy::fill;
use crate::launch::bind;
use crate::queue::{Launch, Node};
use crate::state::{State, in_context};
use cuda_driver::Code;
use cuda_driver::abi::sys::{CUDA_KERNEL_NODE_PARAMS_v1, CUDA_MEMSET_NODE_PARAMS};
use std::ptr::null_mut;
use std::sync::Arc;

type Description<'a> = Option<&'a CUDA_KERNEL_NODE_PARAMS_v1>;

/// A node's handle is its graph's times this, plus its index.
const MOST_NODES: usize = 1 << 20;

fn node(state: &mut State, graph: Handle, node: Handle) -> Result<&mut Node> {
    state.graph(graph)?.get_mut(node % MOST_NODES).ok_or(Code::INVALID_VALUE)
}

fn launch_of(handle: Handle) -> Result<Option<Launch>> {
    Ok(node(&mut *in_context()?, handle / MOST_NODES, handle)?.launch)
}

fn kernel_node(state: &State, description: Description) -> Result<Node> {
    let given = description.ok_or(Code::INVALID_VALUE)?;
    let shape =
        [given.gridDimX, given.gridDimY, given.gridDimZ, given.blockDimX, given.blockDimY, given.blockDimZ];
    let launch = Launch { function: given.func as Handle, shape, shared_bytes: given.sharedMemBytes };
    Ok(Node {
        work: bind(state, launch, given.kernelParams.cast())?,
        after: Vec::new(),
        launch: Some(launch),
    })
}

fn add(added: Out<Handle>, graph: Handle, after: &[Handle], node: Node) -> Result {
    let mut state = in_context()?;
    ensure(after.iter().all(|earlier| earlier / MOST_NODES == graph), Code::INVALID_VALUE)?;
    let nodes = state.graph(graph)?;
    nodes.push(Node { after: after.iter().map(|earlier| earlier % MOST_NODES).collect(), ..node });
    give(added, graph * MOST_NODES + nodes.len() - 1)
}

fn add_kernel(added: Out<Handle>, graph: Handle, after: &[Handle], description: Description) -> Result {
    let node = kernel_node(&*in_context()?, description)?;
    add(added, graph, after, node)
}

/// `graph` is the node's own, or one that was instantiated from it.
fn change(graph: Handle, handle: Handle, description: Description) -> Result {
    let mut state = in_context()?;
    let new = kernel_node(&state, description)?;
    let old = node(&mut state, graph, handle)?;
    *old = Node { after: old.after.clone(), ..new };
    Ok(())
}

fn describe(handle: Handle, description: Out<CUDA_KERNEL_NODE_PARAMS_v1>) -> Result {
    let Launch { function, shape, shared_bytes } = launch_of(handle)?.ok_or(Code::INVALID_VALUE)?;
    let [gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ] = shape;
    give(
        description,
        CUDA_KERNEL_NODE_PARAMS_v1 {
            func: function as _,
            gridDimX,
            gridDimY,
            gridDimZ,
            blockDimX,
            blockDimY,
            blockDimZ,
            sharedMemBytes: shared_bytes,
            kernelParams: null_mut(),
            extra: null_mut(),
        },
    )
}

export! {
    fn cuGraphGetNodes(graph: Handle, nodes: *mut Handle, count: Option<&mut usize>) {
        let count = count.ok_or(Code::INVALID_VALUE)?;
        *count = in_context()?.graph(graph)?.len().min(*count);
        for index in 0..*count {
            // SAFETY: the API demands room for as many as the caller has asked for.
            unsafe { nodes.add(index).write(graph * MOST_NODES + index) };
        }
        Ok(())
    }
    // Probes ask only about kernel nodes.
    fn cuGraphNodeGetType(node: Handle, kind: Out<i32>) {
        launch_of(node)?.ok_or(Code::NOT_SUPPORTED)?;
        give(kind, cuda_driver::Node::KERNEL)
    }
    fn cuGraphAddKernelNode(node: Out<Handle>, graph: Handle, after: *const Handle, count: usize, launch: Description) {
        add_kernel(node, graph, list_at(after, count), launch)
    }
    fn cuGraphAddKernelNode_v2(node: Out<Handle>, graph: Handle, after: *const Handle, count: usize, launch: Description) {
        add_kernel(node, graph, list_at(after, count), launch)
    }
    fn cuGraphAddMemsetNode(node: Out<Handle>, graph: Handle, after: *const Handle, count: usize, memset: Option<&CUDA_MEMSET_NODE_PARAMS>) {
        let CUDA_MEMSET_NODE_PARAMS { dst, value, elementSize: 4, width, height: 1, .. } = *memset.ok_or(Code::INVALID_VALUE)? else {
            return Err(Code::NOT_SUPPORTED);
        };
        in_context()?.kind_of(dst, 4 * width)?;
        let work = Arc::new(move || fill(dst, &value.to_ne_bytes(), width));
        add(node, graph, list_at(after, count), Node { work, after: Vec::new(), launch: None })
    }
    fn cuGraphKernelNodeGetParams(node: Handle, launch: Out<CUDA_KERNEL_NODE_PARAMS_v1>) { describe(node, launch) }
    fn cuGraphKernelNodeGetParams_v2(node: Handle, launch: Out<CUDA_KERNEL_NODE_PARAMS_v1>) { describe(node, launch) }
    fn cuGraphKernelNodeSetParams(node: Handle, launch: Description) { change(node / MOST_NODES, node, launch) }
    fn cuGraphKernelNodeSetParams_v2(node: Handle, launch: Description) { change(node / MOST_NODES, node, launch) }
    fn cuGraphExecKernelNodeSetParams(exec: Handle, node: Handle, launch: Description) { change(exec, node, launch) }
    fn cuGraphExecKernelNodeSetParams_v2(exec: Handle, node: Handle, launch: Description) { change(exec, node, launch) }
}
