//! Claim: every kind of wait really waits.
//!
//! Each case holds a stream with a spinning kernel, so whatever fails to wait for it sees old data.
//! Each also runs once without its wait; if that shows no race, the case proves nothing and is skipped.

use probe_core::driver::Event;
use probe_core::{Code, Outcome, Pair, Run, Stage, Stop, Stream, TestCase, Wait};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

probe_core::probe!();

const DEFAULT: &Stream = Stream::DEFAULT;
const VOLTA: (i32, i32) = (7, 0);

fn main() -> ExitCode {
    PROBE.run_cases(&[
        TestCase::new("same_stream", "Kernels in one stream run in their order", |run| {
            kernel_waits(run, |streams, wait| (&streams.first, streams.pick(wait, &streams.first)))
        }),
        TestCase::new("default_after_blocking", "The default stream waits for a blocking stream", |run| {
            kernel_waits(run, |streams, wait| (streams.pick(wait, &streams.first), DEFAULT))
        }),
        TestCase::new("blocking_after_default", "A blocking stream waits for the default stream", |run| {
            kernel_waits(run, |streams, wait| (DEFAULT, streams.pick(wait, &streams.first)))
        }),
        TestCase::new("event_wait", "A stream waits for an event in another stream", event_wait),
        TestCase::new("stream_sync", "A download has arrived when a sync of its stream returns", |run| {
            host_waits(run, |stream, _| Ok(run.stream_synchronize(stream)?))
        }),
        TestCase::new("event_sync", "A download has arrived when a sync of a later event returns", |run| {
            host_waits(run, |_, event| Ok(run.event_synchronize(event)?))
        }),
        TestCase::new("context_sync", "A download has arrived when a sync of the context returns", |run| {
            host_waits(run, |_, _| Ok(run.context_synchronize()?))
        }),
        TestCase::new("stream_query", "A download has arrived when its stream is said to be done", |run| {
            host_waits(run, |stream, _| run.poll("cuStreamQuery", || run.stream_query(stream)))
        }),
        TestCase::new("event_query", "A download has arrived when a later event is said to be done", |run| {
            host_waits(run, |_, event| run.poll("cuEventQuery", || run.event_query(event)))
        }),
        TestCase::new(
            "default_event",
            "An event in the default stream covers every blocking stream",
            default_event,
        ),
        TestCase::new(
            "host_callbacks",
            "Callbacks run in order, after the download before them",
            host_callbacks,
        ),
    ])
}

struct Streams {
    first: Stream,
    /// Non-blocking, so it is ordered with nothing.
    loose: Stream,
}

impl Streams {
    fn with(run: &Run, work: impl FnOnce(&Streams) -> Outcome) -> Outcome {
        let streams = Streams { first: run.stream_create()?, loose: run.stream_create_non_blocking()? };
        work(&streams)?;
        run.stream_destroy(streams.first)?;
        run.stream_destroy(streams.loose)?;
        Ok(())
    }

    fn pick<'a>(&'a self, wait: Wait, ordered: &'a Stream) -> &'a Stream {
        if wait == Wait::Kept { ordered } else { &self.loose }
    }
}

/// The choice of streams alone, for the producer and the consumer, must put them in order.
fn kernel_waits(run: &Run, choose: fn(&Streams, Wait) -> (&Stream, &Stream)) -> Outcome {
    Streams::with(run, |streams| {
        run.with_producer_and_consumer(|work, hold, wait| {
            let (producer, consumer) = choose(streams, wait);
            hold.start(producer)?;
            work.produce(producer)?;
            work.consume(consumer)
        })
    })
}

fn event_wait(run: &Run) -> Outcome {
    let produced = run.event_create()?;
    Streams::with(run, |Streams { first, loose }| {
        run.with_producer_and_consumer(|work, hold, wait| {
            hold.start(first)?;
            work.produce(first)?;
            if wait == Wait::Kept {
                run.event_record(&produced, first)?;
                run.stream_wait_event(loose, &produced)?;
            }
            work.consume(loose)
        })
    })?;
    Ok(run.event_destroy(produced)?)
}

/// When `wait_for` returns, a download behind the hold must have arrived. The event follows the download.
fn host_waits(run: &Run, wait_for: impl Fn(&Stream, &Event) -> Outcome) -> Outcome {
    let pair = Pair::new(run)?;
    let host = run.pinned_alloc(Pair::LEN)?;
    let event = run.event_create()?;
    run.function(MIX)?;
    Streams::with(run, |Streams { first, .. }| {
        run.with_control(|hold, wait| {
            hold.start(first)?;
            run.mix(&pair.input, &pair.output, first)?;
            run.download_async(&host, &pair.output, first)?;
            run.event_record(&event, first)?;
            let mut seen = host.read();
            hold.release_soon()?;
            if wait == Wait::Kept {
                wait_for(first, &event)?;
                seen = host.read();
            }
            hold.finish()?;
            let at_the_end = host.read();
            run.check_snapshot(&pair.output, &host, &at_the_end)?;
            if wait == Wait::Kept {
                run.check_snapshot(&pair.output, &host, &seen)?;
            }
            Ok(seen != at_the_end)
        })
    })?;
    run.event_destroy(event)?;
    run.pinned_free(host)?;
    pair.free(run)
}

fn default_event(run: &Run) -> Outcome {
    host_waits(run, |_, event| {
        run.event_record(event, DEFAULT)?;
        Ok(run.event_synchronize(event)?)
    })
}

fn host_callbacks(run: &Run) -> Outcome {
    const CALLBACKS: u32 = 3;
    let pair = Pair::new(run)?;
    let host = Arc::new(run.pinned_alloc(Pair::LEN)?);
    run.function(MIX)?;
    Streams::with(run, |streams| {
        run.with_control(|hold, wait| {
            hold.start(&streams.first)?;
            run.mix(&pair.input, &pair.output, &streams.first)?;
            run.download_async(&host, &pair.output, &streams.first)?;
            let calls = Arc::new(Mutex::new(Vec::new()));
            for number in 1..=CALLBACKS {
                let (calls, host) = (calls.clone(), host.clone());
                let callback = move || _ = calls.lock().map(|mut calls| calls.push((number, host.read())));
                match run.launch_host_function(streams.pick(wait, &streams.first), callback) {
                    // No attribute tells of MPS, which has host functions only from Volta on.
                    Err(error) if error.code == Code::NOT_SUPPORTED && run.compute_capability() < VOLTA => {
                        return Err(Stop::Skip(
                            "host functions are not supported here, as under MPS before Volta".into(),
                        ));
                    }
                    result => result?,
                }
            }
            hold.release_soon()?;
            hold.finish()?;

            let at_the_end = host.read();
            run.check_snapshot(&pair.output, &host, &at_the_end)?;
            let (mut order, seen): (Vec<u32>, Vec<_>) =
                calls.lock().map(|mut calls| calls.drain(..).unzip()).unwrap_or_default();
            // One place more than there should be, to catch a callback that ran twice.
            order.resize(CALLBACKS as usize + 1, 0);
            run.check_equal("callback_order", &[1, 2, 3, 0], &order, Stage::Ordering)?;
            if wait == Wait::Kept {
                for seen in &seen {
                    run.check_snapshot(&pair.output, &host, seen)?;
                }
            }
            Ok(seen[0] != at_the_end)
        })
    })?;
    pair.free(run)
}
