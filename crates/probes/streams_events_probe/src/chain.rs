//! The chain itself, in the original's order of calls.

use crate::{VADD, VADD_INTO};
use probe_core::driver::Event;
use probe_core::{Buffer, Hold, HostMemory, Outcome, Run, Shape, Stage, Stream, data, vectorised};

pub const N: usize = 1 << 16;
const SHAPE: Shape = Shape::covering(N);

/// One stream and what it works on.
pub struct Lane {
    pub a: Buffer<f32>,
    pub b: Buffer<f32>,
    pub c: Buffer<f32>,
    pub stream: Stream,
    done: Event,
}

/// The host's side of a lane.
pub struct Staging {
    pub a: HostMemory<f32>,
    pub b: HostMemory<f32>,
    pub c: HostMemory<f32>,
}

impl Lane {
    pub fn new(run: &Run, s: usize) -> Outcome<Lane> {
        let [a, b, c] = [["a0", "b0", "c0"], ["a1", "b1", "c1"], ["a2", "b2", "c2"]][s];
        let (a, b, c) = (run.alloc(a, N)?, run.alloc(b, N)?, run.alloc(c, N)?);
        Ok(Lane { a, b, c, stream: run.stream_create()?, done: run.event_create()? })
    }
}

/// `a` and `b` for each lane.
pub type Inputs = [[Vec<f32>; 2]; 3];

pub fn fresh(seed: u64, round: u32) -> Inputs {
    let input = |slot| {
        vectorised(
            #[inline(always)]
            || data::floats(seed, round, slot, N),
        )
    };
    [[0, 1], [2, 3], [4, 5]].map(|slots| slots.map(input))
}

/// Puts the inputs where the uploads will take them from. Makes no call.
pub fn stage(lanes: &[Lane; 3], staging: &[Staging; 3], inputs: Inputs) {
    for ((lane, host), [a, b]) in lanes.iter().zip(staging).zip(inputs) {
        host.a.write(&a);
        host.b.write(&b);
        lane.a.expect_owned(a, Stage::Upload, &[]);
        lane.b.expect_owned(b, Stage::Upload, &[]);
    }
}

/// Queues each lane's own sum. A `hold` delays the first.
pub fn enqueue_sums(run: &Run, lanes: &[Lane; 3], staging: &[Staging; 3], hold: Option<&Hold>) -> Outcome {
    for (s, (lane, host)) in lanes.iter().zip(staging).enumerate() {
        run.copy_to_device_async(lane.a.address(), &host.a, &lane.stream)?;
        run.copy_to_device_async(lane.b.address(), &host.b, &lane.stream)?;
        if let Some(hold) = hold.filter(|_| s == 0) {
            hold.start(&lane.stream)?;
        }
        run.launch(VADD, SHAPE, &lane.stream, (lane.a.ptr(), lane.b.ptr(), lane.c.ptr(), N as i32))?;
        run.event_record(&lane.done, &lane.stream)?;
    }
    Ok(())
}

/// Queues the links from each lane to the next, and the downloads. Lane `unwaiting` leaves out its wait.
pub fn enqueue_links(
    run: &Run,
    lanes: &[Lane; 3],
    staging: &[Staging; 3],
    unwaiting: Option<usize>,
) -> Outcome {
    for s in [1, 2] {
        let (before, lane) = (&lanes[s - 1], &lanes[s]);
        if unwaiting != Some(s) {
            run.stream_wait_event(&lane.stream, &before.done)?;
        }
        run.launch(VADD_INTO, SHAPE, &lane.stream, (lane.c.ptr(), before.c.ptr(), N as i32))?;
        if s == 1 {
            run.event_record(&lane.done, &lane.stream)?;
        }
    }
    for (lane, host) in lanes.iter().zip(staging) {
        run.download_async(&host.c, &lane.c, &lane.stream)?;
    }
    Ok(())
}

/// Waits for each stream, and takes what the host has received by then.
pub fn collect(run: &Run, lanes: &[Lane; 3], staging: &[Staging; 3]) -> Outcome<Vec<Vec<f32>>> {
    let wait = |(lane, host): (&Lane, &Staging)| run.stream_synchronize(&lane.stream).map(|()| host.c.read());
    Ok(lanes.iter().zip(staging).map(wait).collect::<Result<_, _>>()?)
}

/// Notes what lane `s` should end with, given what the lane before it ended with.
pub fn expect(lanes: &[Lane; 3], s: usize) {
    let Lane { a, b, c, .. } = &lanes[s];
    c.expect_each(a, b, |a, b| a + b);
    if s > 0 {
        c.expect_each(c, &lanes[s - 1].c, |own, before| own + before);
        c.crosses_streams();
    }
}
