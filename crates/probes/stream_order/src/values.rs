//! Values that a stream writes to device memory, and waits for there.

use crate::MIX;
use crate::streams::Streams;
use probe_core::{Attribute, Buffer, Code, Outcome, Pair, Run, Stage, Stop, Stream, Wait, data};

/// Where in its buffer the value lies.
const FIRST_WORD: usize = 2;

fn address_in(buffer: &Buffer) -> u64 {
    buffer.address() + 4 * FIRST_WORD as u64
}

/// Expects the value of one or two words, queues its write, and gives it.
fn write_words(run: &Run, stream: &Stream, buffer: &Buffer, words: &[u32]) -> Outcome<u64> {
    let mut want = buffer.expected();
    want[FIRST_WORD..][..words.len()].copy_from_slice(words);
    buffer.expect(&want, Stage::Memset, &[]);
    let value = words.iter().rev().fold(0, |high, &low| high << 32 | u64::from(low));
    match run.stream_write_value(stream, address_in(buffer), 4 * words.len(), value) {
        // Only the wide values have an attribute.
        Err(error)
            if error.code == Code::NOT_SUPPORTED
                && run.attribute(Attribute::CAN_USE_64_BIT_STREAM_MEM_OPS)? == 0 =>
        {
            Err(Stop::Skip(
                "the device does not advertise a stream's values, and does not support them".into(),
            ))
        }
        written => Ok(written.map(|()| value)?),
    }
}

pub fn write(run: &Run, width: usize) -> Outcome {
    let buffer = run.seeded("buffer", 64)?;
    Streams::with(run, |Streams { first, .. }| {
        write_words(run, first, &buffer, &run.fresh(width / 4))?;
        Ok(run.stream_synchronize(first)?)
    })?;
    run.check(&buffer)?;
    Ok(run.free(buffer)?)
}

/// The value goes into a held kernel's input, so the kernel reads it if it comes too early.
pub fn write_after_work(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    run.function(MIX)?;
    Streams::with(run, |streams| {
        run.with_control(|hold, wait| {
            let key = run.key();
            pair.output.expect_mix(&pair.input, key);
            let mut early = pair.output.expected();
            hold.start(&streams.first)?;
            run.launch_mix(&pair.input, &pair.output, key, &streams.first)?;
            let value = write_words(run, streams.pick(wait, &streams.first), &pair.input, &[run.key()])?;
            hold.release_soon()?;
            hold.finish()?;

            early[FIRST_WORD] = data::mix(value as u32, key);
            pair.output.races_to(early);
            let raced = run.check_trial(&pair.output, wait)?;
            run.check(&pair.input)?;
            Ok(raced)
        })
    })?;
    pair.free(run)
}

/// The write is queued before the wait: the driver does not know that one needs the other, and could
/// otherwise put the write behind the wait.
pub fn wait(run: &Run, width: usize) -> Outcome {
    let flag = run.seeded("flag", 64)?;
    Streams::with(run, |Streams { first, loose }| {
        run.with_producer_and_consumer(|work, hold, wait| {
            hold.start(first)?;
            work.produce(first)?;
            // Only the highest word changes, so that a wait which compares too little ends at once.
            let mut words = flag.expected()[FIRST_WORD..][..width / 4].to_vec();
            words[width / 4 - 1] = run.key();
            let value = write_words(run, first, &flag, &words)?;
            if wait == Wait::Kept {
                run.stream_wait_value(loose, address_in(&flag), width, value)?;
            }
            work.consume(loose)
        })
    })?;
    run.check(&flag)?;
    Ok(run.free(flag)?)
}
