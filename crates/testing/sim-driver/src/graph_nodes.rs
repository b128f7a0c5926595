//! Adding, reading and changing nodes. A newer call's description starts with the older one's.

use crate::api::{Handle, Out, Result, ensure, give, list_at};
use crate::copy::fill;
use crate::launch::bind;
use crate::queue::{Launch, Node, NodeKind};
use crate::state::{State, in_context};
use cuda_driver::Code;
use cuda_driver::abi::sys::{CUDA_KERNEL_NODE_PARAMS_v1, CUDA_MEMSET_NODE_PARAMS};
use std::ptr::null_mut;
use std::sync::Arc;

type Description<'a> = Option<&'a CUDA_KERNEL_NODE_PARAMS_v1>;

#[repr(C)]
pub struct NewerDescription {
    older: CUDA_KERNEL_NODE_PARAMS_v1,
    kernel: Handle,
    context: Handle,
}

/// `CUgraphNodeParams`
#[repr(C)]
pub struct AnyNode {
    kind: i32,
    reserved: [i32; 3],
    description: [u64; 29],
}

const KERNEL: i32 = cuda_driver::Node::KERNEL;
const MEMSET: i32 = 2;

/// A node's handle is its graph's times this, plus its index.
const MOST_NODES: usize = 1 << 20;

fn node(state: &mut State, graph: Handle, node: Handle) -> Result<&mut Node> {
    state.graph(graph)?.get_mut(node % MOST_NODES).ok_or(Code::INVALID_VALUE)
}

pub fn node_handle(graph: Handle, index: usize) -> Handle {
    graph * MOST_NODES + index
}

fn kind_of(handle: Handle) -> Result<NodeKind> {
    Ok(node(&mut *in_context()?, handle / MOST_NODES, handle)?.kind)
}

fn kernel_node(state: &State, description: Description) -> Result<Node> {
    let given = description.ok_or(Code::INVALID_VALUE)?;
    let shape =
        [given.gridDimX, given.gridDimY, given.gridDimZ, given.blockDimX, given.blockDimY, given.blockDimZ];
    let launch = Launch { function: given.func as Handle, shape, shared_bytes: given.sharedMemBytes };
    Ok(Node {
        work: bind(state, launch, given.kernelParams.cast())?,
        after: Vec::new(),
        kind: NodeKind::Kernel(launch),
    })
}

fn add(added: Out<Handle>, graph: Handle, after: &[Handle], node: Node) -> Result {
    let mut state = in_context()?;
    ensure(after.iter().all(|earlier| earlier / MOST_NODES == graph), Code::INVALID_VALUE)?;
    let nodes = state.graph(graph)?;
    nodes.push(Node { after: after.iter().map(|earlier| earlier % MOST_NODES).collect(), ..node });
    give(added, node_handle(graph, nodes.len() - 1))
}

fn add_kernel(added: Out<Handle>, graph: Handle, after: &[Handle], description: Description) -> Result {
    let node = kernel_node(&*in_context()?, description)?;
    add(added, graph, after, node)
}

fn add_memset(
    added: Out<Handle>,
    graph: Handle,
    after: &[Handle],
    memset: Option<&CUDA_MEMSET_NODE_PARAMS>,
) -> Result {
    let CUDA_MEMSET_NODE_PARAMS { dst, value, elementSize: 4, width, height: 1, .. } =
        *memset.ok_or(Code::INVALID_VALUE)?
    else {
        return Err(Code::NOT_SUPPORTED);
    };
    in_context()?.kind_of(dst, 4 * width)?;
    let work = Arc::new(move || fill(dst, &value.to_ne_bytes(), width));
    add(added, graph, after, Node { work, after: Vec::new(), kind: NodeKind::Memset })
}

fn add_any(added: Out<Handle>, graph: Handle, after: &[Handle], any: Option<&AnyNode>) -> Result {
    let any = any.ok_or(Code::INVALID_VALUE)?;
    let description = &raw const any.description;
    match any.kind {
        KERNEL => add_kernel(added, graph, after, list_at(description.cast(), 1).first()),
        MEMSET => add_memset(added, graph, after, list_at(description.cast(), 1).first()),
        _ => Err(Code::NOT_SUPPORTED),
    }
}

/// `graph` is the node's own, or one that was instantiated from it.
fn change(graph: Handle, handle: Handle, description: Description) -> Result {
    let mut state = in_context()?;
    let new = kernel_node(&state, description)?;
    let old = node(&mut state, graph, handle)?;
    *old = Node { after: old.after.clone(), ..new };
    Ok(())
}

fn describe(handle: Handle) -> Result<CUDA_KERNEL_NODE_PARAMS_v1> {
    let NodeKind::Kernel(Launch { function, shape, shared_bytes }) = kind_of(handle)? else {
        return Err(Code::INVALID_VALUE);
    };
    let [gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ] = shape;
    Ok(CUDA_KERNEL_NODE_PARAMS_v1 {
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
    })
}

export! {
    fn cuGraphGetNodes(graph: Handle, nodes: *mut Handle, count: Option<&mut usize>) {
        let count = count.ok_or(Code::INVALID_VALUE)?;
        let all = in_context()?.graph(graph)?.len();
        if nodes.is_null() {
            *count = all;
            return Ok(());
        }
        for index in 0..*count {
            // SAFETY: the API demands room for as many as the caller has asked for.
            unsafe { nodes.add(index).write(if index < all { node_handle(graph, index) } else { 0 }) };
        }
        *count = all.min(*count);
        Ok(())
    }
    fn cuGraphNodeGetType(node: Handle, kind: Out<i32>) {
        match kind_of(node)? {
            NodeKind::Kernel(_) => give(kind, KERNEL),
            NodeKind::Memset => give(kind, MEMSET),
            NodeKind::Other => Err(Code::NOT_SUPPORTED),
        }
    }
    fn cuGraphAddKernelNode(node: Out<Handle>, graph: Handle, after: *const Handle, count: usize, launch: Description) {
        add_kernel(node, graph, list_at(after, count), launch)
    }
    fn cuGraphAddKernelNode_v2(node: Out<Handle>, graph: Handle, after: *const Handle, count: usize, launch: Description) {
        add_kernel(node, graph, list_at(after, count), launch)
    }
    fn cuGraphAddMemsetNode(node: Out<Handle>, graph: Handle, after: *const Handle, count: usize, memset: Option<&CUDA_MEMSET_NODE_PARAMS>) {
        add_memset(node, graph, list_at(after, count), memset)
    }
    fn cuGraphAddNode(node: Out<Handle>, graph: Handle, after: *const Handle, count: usize, any: Option<&AnyNode>) {
        add_any(node, graph, list_at(after, count), any)
    }
    fn cuGraphAddNode_v2(node: Out<Handle>, graph: Handle, after: *const Handle, _edges: usize, count: usize, any: Option<&AnyNode>) {
        add_any(node, graph, list_at(after, count), any)
    }
    fn cuGraphKernelNodeGetParams(node: Handle, launch: Out<CUDA_KERNEL_NODE_PARAMS_v1>) { give(launch, describe(node)?) }
    fn cuGraphKernelNodeGetParams_v2(node: Handle, launch: Out<NewerDescription>) {
        give(launch, NewerDescription { older: describe(node)?, kernel: 0, context: 0 })
    }
    fn cuGraphKernelNodeSetParams(node: Handle, launch: Description) { change(node / MOST_NODES, node, launch) }
    fn cuGraphKernelNodeSetParams_v2(node: Handle, launch: Description) { change(node / MOST_NODES, node, launch) }
    fn cuGraphExecKernelNodeSetParams(exec: Handle, node: Handle, launch: Description) { change(exec, node, launch) }
    fn cuGraphExecKernelNodeSetParams_v2(exec: Handle, node: Handle, launch: Description) { change(exec, node, launch) }
}
