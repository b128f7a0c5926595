//! Claim: every kind of wait really waits.
//!
//! Each case holds a stream with a spinning kernel, so whatever fails to wait for it sees old data.
//! Each also runs once without its wait; if that shows no race, the case proves nothing and is skipped.

use probe_core::driver::Event;
use probe_core::{Outcome, Pair, Run, Stage, Stream, Wait};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

probe_core::probe!();

const DEFAULT: &Stream = Stream::DEFAULT;

fn main() -> ExitCode {
    PROBE.cases(&[
        ("same_stream", |run| {
            kernel_waits(run, |streams, wait| (&streams.first, streams.pick(wait, &streams.first)))
        }),
        ("default_after_blocking", |run| {
            kernel_waits(run, |streams, wait| (streams.pick(wait, &streams.first), DEFAULT))
        }),
        ("blocking_after_default", |run| {
            kernel_waits(run, |streams, wait| (DEFAULT, streams.pick(wait, &streams.first)))
        }),
        ("event_wait", event_wait),
        ("stream_sync", |run| host_waits(run, |stream, _| Ok(run.stream_synchronize(stream)?))),
        ("event_sync", |run| host_waits(run, |_, event| Ok(run.event_synchronize(event)?))),
        ("context_sync", |run| host_waits(run, |_, _| Ok(run.context_synchronize()?))),
        ("stream_query", |run| {
            host_waits(run, |stream, _| run.poll("cuStreamQuery", || run.stream_query(stream)))
        }),
        ("event_query", |run| {
            host_waits(run, |_, event| run.poll("cuEventQuery", || run.event_query(event)))
        }),
        ("default_event", default_event),
        ("host_callbacks", host_callbacks),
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
        Ok([streams.first, streams.loose].into_iter().try_for_each(|stream| run.stream_destroy(stream))?)
    }

    fn pick<'a>(&'a self, wait: Wait, ordered: &'a Stream) -> &'a Stream {
        if wait == Wait::Kept { ordered } else { &self.loose }
    }
}

/// The choice of streams alone, for the producer and the consumer, must put them in order.
fn kernel_waits(run: &Run, choose: fn(&Streams, Wait) -> (&Stream, &Stream)) -> Outcome {
    Streams::with(run, |streams| {
        run.check_relay(|relay, hold, wait| {
            let (producer, consumer) = choose(streams, wait);
            hold.start(producer)?;
            relay.produce(producer)?;
            relay.consume(consumer)
        })
    })
}

fn event_wait(run: &Run) -> Outcome {
    let produced = run.event_create()?;
    Streams::with(run, |Streams { first, loose }| {
        run.check_relay(|relay, hold, wait| {
            hold.start(first)?;
            relay.produce(first)?;
            if wait == Wait::Kept {
                run.event_record(&produced, first)?;
                run.stream_wait_event(loose, &produced)?;
            }
            relay.consume(loose)
        })
    })?;
    Ok(run.event_destroy(produced)?)
}

/// When `wait_for` returns, a download behind the hold must have arrived. The event follows the download.
fn host_waits(run: &Run, wait_for: impl Fn(&Stream, &Event) -> Outcome) -> Outcome {
    let (pair, host, event) = (Pair::new(run)?, run.pinned_alloc(Pair::LEN)?, run.event_create()?);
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
            run.check_host(&pair.output, &host)?;
            if wait == Wait::Kept {
                run.check_snapshot(&pair.output, &host, &seen)?;
            }
            Ok(seen != host.read())
        })
    })?;
    run.event_destroy(event)?;
    run.pinned_free(host)?;
    pair.free(run)
}

/// An event on the default stream stands for the work of every blocking stream.
fn default_event(run: &Run) -> Outcome {
    host_waits(run, |_, event| {
        run.event_record(event, DEFAULT)?;
        Ok(run.event_synchronize(event)?)
    })
}

/// Callbacks run in their order, and each can read what the download before it put in pinned memory.
fn host_callbacks(run: &Run) -> Outcome {
    const CALLBACKS: u32 = 3;
    let (pair, host) = (Pair::new(run)?, Arc::new(run.pinned_alloc(Pair::LEN)?));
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
                run.launch_host_function(streams.pick(wait, &streams.first), callback)?;
            }
            hold.release_soon()?;
            hold.finish()?;

            run.check_host(&pair.output, &host)?;
            let (mut order, seen): (Vec<u32>, Vec<_>) =
                calls.lock().map(|mut calls| calls.drain(..).unzip()).unwrap_or_default();
            // One place more than there should be, to catch a callback that ran twice.
            order.resize(CALLBACKS as usize + 1, 0);
            run.check_equal("callback_order", &[1, 2, 3, 0], &order, Stage::Ordering)?;
            if wait == Wait::Kept {
                seen.iter().try_for_each(|seen| run.check_snapshot(&pair.output, &host, seen))?;
            }
            Ok(seen[0] != host.read())
        })
    })?;
    pair.free(run)
}
