//! Claim: a captured graph does its work at each launch, in order, and at no other time.
//!
//! A failure means that the layer runs work while capturing it, caches a result, or loses an edge.

use probe_core::check::POISON;
use probe_core::driver::{Graph, GraphExec};
use probe_core::{Outcome, Pair, Run, Shape, Stage, Stream, TestCase, Wait};
use std::process::ExitCode;

probe_core::probe!();

const SHAPE: Shape = Shape::covering(Pair::LEN);

fn main() -> ExitCode {
    PROBE.run_cases(&[
        TestCase::new("replay", "A graph runs at each launch, and not while it is captured", replay),
        TestCase::new(
            "update_parameters",
            "A launch uses a kernel node's latest parameters",
            update_parameters,
        ),
        TestCase::new("fork", "A side branch waits for the work before its fork", |run| {
            branches(run, Edge::Fork)
        }),
        TestCase::new("join", "The work after a join waits for the side branch", |run| {
            branches(run, Edge::Join)
        }),
        TestCase::new(
            "copy_node",
            "A download in a graph happens at each launch, and at no later sync",
            copy_node,
        ),
    ])
}

struct Captured {
    graph: Graph,
    exec: GraphExec,
}

impl Captured {
    fn new(run: &Run, stream: &Stream, work: impl FnOnce() -> Outcome) -> Outcome<Captured> {
        run.function(MIX)?;
        run.capture_begin(stream)?;
        // The capture ends even after an error: an open one would fail the cases to come.
        let queued = work();
        let graph = run.capture_end(stream);
        queued?;
        let graph = graph?;
        Ok(Captured { exec: run.graph_instantiate(&graph)?, graph })
    }

    fn run(&self, run: &Run, stream: &Stream) -> Outcome {
        run.graph_launch(&self.exec, stream)?;
        Ok(run.stream_synchronize(stream)?)
    }

    fn destroy(self, run: &Run) -> Outcome {
        run.graph_exec_destroy(self.exec)?;
        Ok(run.graph_destroy(self.graph)?)
    }
}

fn replay(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    let stream = run.stream_create()?;
    let key = run.key();
    let captured = Captured::new(run, &stream, || run.launch_mix(&pair.input, &pair.output, key, &stream))?;
    // Capturing must run nothing.
    pair.output.expect(&pair.output.expected(), Stage::Ordering, &[]);
    run.check(&pair.output)?;
    for _ in 0..4 {
        run.reseed(&pair.input)?;
        pair.output.expect_mix(&pair.input, key);
        captured.run(run, &stream)?;
        run.check(&pair.output)?;
    }
    captured.destroy(run)?;
    pair.free(run)
}

/// Each update changes both pointers and a scalar.
fn update_parameters(run: &Run) -> Outcome {
    let pairs = [Pair::new(run)?, Pair::new(run)?];
    let stream = run.stream_create()?;
    let mut key = run.key();
    let captured =
        Captured::new(run, &stream, || run.launch_mix(&pairs[0].input, &pairs[0].output, key, &stream))?;
    for (round, Pair { input, output }) in pairs.iter().cycle().take(3).enumerate() {
        if round > 0 {
            key = run.key();
            let node = run.graph_only_node(&captured.graph)?;
            let parameters = (input.ptr(), output.ptr(), key, Pair::LEN as i32);
            run.graph_update_kernel(&captured.exec, &node, run.function(MIX)?, SHAPE, parameters)?;
        }
        output.expect_mix(input, key);
        captured.run(run, &stream)?;
        run.check(output)?;
    }
    captured.destroy(run)?;
    for pair in pairs {
        pair.free(run)?;
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Fork,
    Join,
}

/// A graph with a side branch, in which a held producer and its consumer lie on either side of `edge`.
/// The control moves the edge to where it orders nothing; a capture cannot do without it.
fn branches(run: &Run, edge: Edge) -> Outcome {
    let main = run.stream_create()?;
    let side = run.stream_create()?;
    let event = run.event_create()?;
    let connect = |from: &Stream, to: &Stream| {
        run.event_record(&event, from).and_then(|()| run.stream_wait_event(to, &event))
    };
    let (producer, consumer) = if edge == Edge::Fork { (&main, &side) } else { (&side, &main) };
    let mut graphs = Vec::new();
    run.with_producer_and_consumer(|work, hold, wait| {
        let between = |this| edge == this && wait == Wait::Kept;
        let captured = Captured::new(run, &main, || {
            if !between(Edge::Fork) {
                connect(&main, &side)?;
            }
            hold.start(producer)?;
            work.produce(producer)?;
            if wait == Wait::Kept {
                connect(producer, consumer)?;
            }
            work.consume(consumer)?;
            if !between(Edge::Join) {
                connect(&side, &main)?;
            }
            Ok(())
        })?;
        run.graph_launch(&captured.exec, &main)?;
        graphs.push(captured);
        Ok(())
    })?;
    for captured in graphs {
        captured.destroy(run)?;
    }
    Ok(())
}

fn copy_node(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    let stream = run.stream_create()?;
    let key = run.key();
    let host = run.pinned_alloc(Pair::LEN)?;
    let captured = Captured::new(run, &stream, || {
        run.launch_mix(&pair.input, &pair.output, key, &stream)?;
        Ok(run.download_async(&host, &pair.output, &stream)?)
    })?;
    for _ in 0..2 {
        run.reseed(&pair.input)?;
        pair.output.expect_mix(&pair.input, key);
        host.fill(POISON);
        captured.run(run, &stream)?;
        let arrived = host.read();
        run.check(&pair.output)?;
        run.check_snapshot(&pair.output, &host, &arrived)?;

        let own = run.fresh(Pair::LEN);
        host.write(&own);
        run.stream_synchronize(&stream)?;
        run.context_synchronize()?;
        run.check_equal("host", &own, &host.read(), Stage::Ordering)?;
    }
    captured.destroy(run)?;
    run.pinned_free(host)?;
    pair.free(run)
}
