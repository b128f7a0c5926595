//! Claim: every kind of wait really waits.
//!
//! Most cases hold a stream with a spinning kernel, so whatever fails to wait for it sees old data.
//! Those also run once without its wait; if that shows no race, the case proves nothing and is skipped.

mod callbacks;
mod streams;
mod values;

use probe_core::{Attribute, Outcome, Run, Stream, TestCase, Wait};
use std::process::ExitCode;
use streams::Streams;

probe_core::probe!();

const DEFAULT: &Stream = Stream::DEFAULT;

fn main() -> ExitCode {
    const WIDE_VALUES: Attribute = Attribute::CAN_USE_64_BIT_STREAM_MEM_OPS;
    PROBE.run_cases(&[
        TestCase::new("same_stream", "Kernels in one stream run in their order", |run| {
            kernel_waits(run, |streams, wait| (&streams.first, streams.pick(wait, &streams.first)))
        })
        .catches("stray-launch kernel=mix once=4", "ordering"),
        TestCase::new("default_after_blocking", "The default stream waits for a blocking stream", |run| {
            kernel_waits(run, |streams, wait| (streams.pick(wait, &streams.first), DEFAULT))
        })
        .catches("unblock-streams", "ordering"),
        TestCase::new("blocking_after_default", "A blocking stream waits for the default stream", |run| {
            kernel_waits(run, |streams, wait| (DEFAULT, streams.pick(wait, &streams.first)))
        })
        .catches("unblock-streams", "ordering"),
        TestCase::new("event_wait", "A stream waits for an event in another stream", event_wait)
            .catches("ignore-wait", "ordering"),
        TestCase::new("stream_sync", "A download has arrived when a sync of its stream returns", |run| {
            run.check_host_waits(|stream, _| Ok(run.stream_synchronize(stream)?))
        })
        .catches("skip call=cuStreamSynchronize", "ordering"),
        TestCase::new("event_sync", "A download has arrived when a sync of a later event returns", |run| {
            run.check_host_waits(|_, event| Ok(run.event_synchronize(event)?))
        })
        .catches("skip call=cuEventSynchronize", "ordering")
        .catches("shadow-mapping; skip call=cuEventSynchronize", "ordering"),
        TestCase::new("context_sync", "A download has arrived when a sync of the context returns", |run| {
            run.check_host_waits(|_, _| Ok(run.context_synchronize()?))
        })
        .differs_by_route()
        .catches("skip call=cuCtxSynchronize", "ordering"),
        TestCase::new("stream_query", "A download has arrived when its stream is said to be done", |run| {
            run.check_host_waits(|stream, _| run.poll("cuStreamQuery", || run.stream_query(stream)))
        })
        .catches("skip call=cuStreamQuery", "ordering"),
        TestCase::new("event_query", "A download has arrived when a later event is said to be done", |run| {
            run.check_host_waits(|_, event| run.poll("cuEventQuery", || run.event_query(event)))
        })
        .catches("skip call=cuEventQuery", "ordering"),
        TestCase::new(
            "default_event",
            "An event in the default stream covers every blocking stream",
            default_event,
        )
        .catches("unblock-streams", "ordering"),
        TestCase::new("host_callbacks", "Callbacks run in order, after the download before them", |run| {
            callbacks::after_a_download(run, 3)
        })
        .catches("early-callback", "ordering")
        .catches("skip call=cuLaunchHostFunc once=5", "ordering"),
        TestCase::new("callback_after_download", "A callback runs after the download before it", |run| {
            callbacks::after_a_download(run, 1)
        })
        .catches("early-callback", "ordering"),
        TestCase::new(
            "callback_order",
            "A callback starts when the one before it has ended",
            callbacks::in_turn,
        )
        .catches("detach-callback", "ordering"),
        TestCase::new(
            "callback_arguments",
            "Callbacks of one function each get their own argument",
            callbacks::own_arguments,
        )
        .catches("share-argument", "wrong-value name=calls_with_one_argument"),
        TestCase::new(
            "other_event_sync",
            "A sync of another stream's event does no harm to a download",
            other_event_sync,
        )
        .catches("hasty-readback", "unknown"),
        TestCase::new("write_value_32", "A stream writes a word", |run| values::write(run, 4))
            .catches("skip call=cuStreamWriteValue32", "memset"),
        TestCase::new("write_value_64", "A stream writes eight bytes", |run| values::write(run, 8))
            .needs(WIDE_VALUES)
            .catches("skip call=cuStreamWriteValue64", "memset"),
        TestCase::new(
            "write_value_order",
            "A stream writes a value only after its earlier work",
            values::write_after_work,
        )
        .catches("overtake call=cuStreamWriteValue32", "ordering"),
        TestCase::new("wait_value_32", "A stream waits for a word that another writes", |run| {
            values::wait(run, 4)
        })
        .catches("skip call=cuStreamWaitValue32", "ordering"),
        TestCase::new("wait_value_64", "A stream waits for eight bytes", |run| values::wait(run, 8))
            .needs(WIDE_VALUES)
            .catches("narrow-wait", "ordering"),
    ])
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

fn default_event(run: &Run) -> Outcome {
    run.check_host_waits(|_, event| {
        run.event_record(event, DEFAULT)?;
        Ok(run.event_synchronize(event)?)
    })
}

/// A layer that delivers downloads when the host waits must not deliver one that has not run yet.
fn other_event_sync(run: &Run) -> Outcome {
    let other = run.stream_create_non_blocking()?;
    let early = run.event_create()?;
    run.check_host_waits(|stream, _| {
        run.event_record(&early, &other)?;
        run.event_synchronize(&early)?;
        Ok(run.stream_synchronize(stream)?)
    })?;
    run.event_destroy(early)?;
    Ok(run.stream_destroy(other)?)
}
