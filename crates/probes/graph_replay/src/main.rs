//! Claim: a graph does its work at each launch, in order, and at no other time.
//!
//! A failure means that the layer runs work while capturing it, caches a result, or loses an edge.

mod branches;
mod by_hand;
mod capture_state;
mod captured;
mod replay;
mod updates;

use branches::{Edge, branches};
use probe_core::{Pair, Shape, TestCase};
use replay::BOTH;
use replay::Promise::{RunsAtNoOtherTime, RunsWhenLaunched};
use std::process::ExitCode;

probe_core::probe!();

const SHAPE: Shape = Shape::covering(Pair::LEN);

fn main() -> ExitCode {
    PROBE.run_cases(&[
        TestCase::new("replay", "A graph runs at each launch, and not while it is captured", |run| {
            replay::kernel(run, BOTH)
        })
        .catches("skip call=cuGraphLaunch from=2", "launch"),
        TestCase::new(
            "update_parameters",
            "A launch uses a kernel node's latest parameters",
            updates::one_node,
        )
        .differs_by_route()
        .catches("skip call=cuGraphExecKernelNodeSetParams", "launch"),
        TestCase::new("fork", "A side branch waits for the work before its fork", |run| {
            branches(run, Edge::Fork)
        })
        .catches("ignore-wait from=3", "ordering"),
        TestCase::new("join", "The work after a join waits for the side branch", |run| {
            branches(run, Edge::Join)
        })
        .catches("ignore-wait from=3", "ordering"),
        TestCase::new(
            "copy_node",
            "A download in a graph happens at each launch, and at no later sync",
            |run| replay::download(run, BOTH),
        )
        .catches("replay-graph", "ordering"),
        TestCase::new("each_launch", "A graph runs at each launch", |run| {
            replay::kernel(run, &[RunsWhenLaunched])
        })
        .differs_by_route()
        .catches("skip call=cuGraphLaunch from=2", "launch"),
        TestCase::new("capture_runs_nothing", "A graph does not run while it is captured", |run| {
            replay::kernel(run, &[RunsAtNoOtherTime])
        })
        .catches("eager-capture", "ordering"),
        TestCase::new("download_arrives", "A download in a graph happens at each launch", |run| {
            replay::download(run, &[RunsWhenLaunched])
        })
        .catches("lose-readback only=async", "readback"),
        TestCase::new("download_not_repeated", "A download in a graph happens at no later sync", |run| {
            replay::download(run, &[RunsAtNoOtherTime])
        })
        .catches("replay-graph", "ordering"),
        TestCase::new(
            "upload_node",
            "An upload in a graph sends what the host holds at each launch",
            replay::upload,
        )
        .catches("eager-upload only=async", "upload"),
        TestCase::new("capture_status", "A stream says whether it is capturing", capture_state::status)
            .catches("skip call=cuStreamIsCapturing once=2", "wrong-value name=capture_status"),
        TestCase::new("capture_id", "Each capture has a number of its own", capture_state::id)
            .differs_by_route()
            .catches("skip call=cuStreamGetCaptureInfo once=2", "wrong-value name=capture_id"),
        TestCase::new(
            "capture_invalidated",
            "A sync during a capture is refused, and spoils it",
            capture_state::invalidated,
        )
        .catches("skip call=cuStreamSynchronize", "wrong-error call=cuStreamSynchronize"),
        TestCase::new(
            "exec_update",
            "A graph takes over the parameters of a new capture",
            updates::whole_graph,
        )
        .differs_by_route()
        .catches("skip call=cuGraphExecUpdate once=2", "launch"),
        TestCase::new(
            "exec_update_refused",
            "A graph refuses an update from a capture that has more nodes",
            updates::other_topology,
        )
        .differs_by_route()
        .catches("skip call=cuGraphExecUpdate", "wrong-error call=cuGraphExecUpdate"),
        TestCase::new("add_kernel_nodes", "Kernel nodes that are added by hand run", by_hand::add_kernels)
            .differs_by_route()
            .catches("skip call=cuGraphAddKernelNode once=2", "launch"),
        TestCase::new("add_memset_node", "A memset node that is added by hand runs", by_hand::add_memset)
            .catches("skip call=cuGraphAddMemsetNode", "memset"),
        TestCase::new("list_nodes", "A graph lists its nodes and their types", by_hand::list_nodes)
            .catches("skip call=cuGraphGetNodes", "wrong-value name=node_count"),
        TestCase::new("read_node", "A kernel node gives its function and shape", by_hand::read_node)
            .differs_by_route()
            .catches("skip call=cuGraphKernelNodeGetParams", "wrong-value name=node_function"),
        TestCase::new(
            "change_node",
            "A kernel node that is changed before instantiating runs as changed",
            by_hand::change_node,
        )
        .differs_by_route()
        .catches("skip call=cuGraphKernelNodeSetParams", "launch"),
    ])
}
