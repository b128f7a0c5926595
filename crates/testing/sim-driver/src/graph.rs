//! Graphs. Nodes that do not depend on each other run side by side.

use crate::api::{Handle, Out, Result, ensure, give, give_if_wanted};
use crate::queue::{Fence, Node, run_after};
use crate::state::{State, in_context};
use cuda_driver::Code;
use std::sync::Arc;

impl State {
    pub fn graph(&mut self, graph: Handle) -> Result<&mut Vec<Node>> {
        self.graphs.get_mut(&graph).ok_or(Code::INVALID_VALUE)
    }

    pub fn add_graph(&mut self, nodes: Vec<Node>) -> Handle {
        let graph = self.new_handle();
        self.graphs.insert(graph, nodes);
        graph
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

fn update(exec: Handle, graph: Handle) -> Result {
    let mut state = in_context()?;
    let new = state.graph(graph)?.clone();
    let old = state.graph(exec)?;
    let has_same_edges = old.iter().map(|node| &node.after).eq(new.iter().map(|node| &node.after));
    ensure(has_same_edges, Code::GRAPH_EXEC_UPDATE_FAILURE)?;
    *old = new;
    Ok(())
}

fn destroy(graph: Handle) -> Result {
    let mut state = in_context()?;
    state.graph_launches.remove(&graph);
    state.user_objects.remove(&graph);
    state.graphs.remove(&graph).map(drop).ok_or(Code::INVALID_VALUE)
}
export! {
    fn cuGraphCreate(graph: Out<Handle>, _flags: u32) { give(graph, in_context()?.add_graph(Vec::new())) }
    fn cuGraphInstantiate_v2(exec: Out<Handle>, graph: Handle, _bad_node: usize, _log: usize, _log_bytes: usize) {
        let mut state = in_context()?;
        let nodes = state.graph(graph)?.clone();
        let instance = state.add_graph(nodes);
        let objects = state.user_objects.get(&graph).cloned().unwrap_or_default();
        state.user_objects.insert(instance, objects);
        give(exec, instance)
    }
    fn cuGraphExecUpdate(exec: Handle, graph: Handle, _bad_node: usize, result: Out<i32>) {
        update(exec, graph).map(|()| give_if_wanted(result, 0))
    }
    // The result is the first member of a structure.
    fn cuGraphExecUpdate_v2(exec: Handle, graph: Handle, result: Out<i32>) {
        update(exec, graph).map(|()| give_if_wanted(result, 0))
    }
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
    fn cuGraphExecDestroy(exec: Handle) { destroy(exec) }
    fn cuGraphDestroy(graph: Handle) { destroy(graph) }
}
