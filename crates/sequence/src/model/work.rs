//! Work: whether it is well formed, whether it races, and what it waits for.

use super::buffer::Access;
use super::objects::Object;
use super::order::{Clock, LaneId, Mark};
use super::{Model, Result};
use crate::data::Data;
use crate::limits;
use crate::plan::{ActionKind, Id, Job, Need, Queue, Spot, overlap};
use crate::script::{Memory, Op, Place, Refusal, Shape, Work};
use std::ops::Range;
use std::time::Duration;

/// NVIDIA's driver may read the source of a smaller async upload too early; see docs/scripts.md.
const SAFE_UPLOAD_BYTES: usize = 32 << 10;

/// A range that a job reads or writes.
struct Use {
    buffer: Id,
    range: Range<usize>,
    is_write: bool,
    /// Whether the access may happen during the call, before earlier work in the stream is done.
    is_at_once: bool,
}

impl Model {
    pub(super) fn work(&mut self, work: &Work) -> Result {
        let op = work.op;
        let from = work.from.as_ref().map(|place| self.spot(place, op, Op::can_read, "read")).transpose()?;
        let to = work.to.as_ref().map(|place| self.spot(place, op, Op::can_write, "write")).transpose()?;
        let bytes = self.size_of(work)?;
        match (op, from, to) {
            (Op::Read, Some(Spot { buffer, offset }), _) => {
                self.check_host_access(buffer, &(offset..offset + bytes), false)?;
                self.host_read(buffer, offset..offset + bytes);
            }
            (Op::Write, _, Some(Spot { buffer, offset })) => {
                self.check_host_access(buffer, &(offset..offset + bytes), true)?;
                let fresh = Data::noise(self.random.word());
                self.host_write(buffer, offset..offset + bytes, fresh);
            }
            _ => {
                let sum_of_delays = self.context.sum_of_delays.map(|buffer| Spot { buffer, offset: 0 });
                let to = to.or(sum_of_delays).expect("the model was told that there is no delay");
                let is_blocking = op.is_copy_or_memset() && work.stream.is_none();
                let queue = if is_blocking { None } else { Some(self.find_stream(work.stream_name())?) };
                let job = Job { op, from, to, bytes, key: self.fresh_key(), queue };
                self.check_form(&job)?;
                let is_on_the_host = |spot: Spot| self.buffer(spot.buffer).memory.is_host();
                if op.is_kernel() && from.into_iter().chain([to]).any(is_on_the_host) {
                    self.need(Need::Mapping);
                }
                self.submit(job)?;
            }
        }
        Ok(())
    }

    fn spot(&self, place: &Place, op: Op, can_use: fn(Op, Memory) -> bool, verb: &str) -> Result<Spot> {
        let buffer = self.find_buffer(&place.buffer)?;
        let memory = self.buffer(buffer).memory;
        if !can_use(op, memory) {
            let fitting: Vec<_> =
                Memory::ALL.into_iter().filter(|&memory| can_use(op, memory)).map(Memory::word).collect();
            let (op, name, memory, fitting) = (op.word(), &place.buffer, memory.word(), fitting.join(", "));
            return self.refuse(format!(
                "`{op}` cannot {verb} `{name}`, which is {memory} memory; it can {verb} {fitting}"
            ));
        }
        Ok(Spot { buffer, offset: place.offset })
    }

    fn size_of(&self, work: &Work) -> Result<usize> {
        if matches!(work.op, Op::Delay(_)) {
            return Ok(4);
        }
        let size_of = |name: &str| self.find(name).map_or(0, |id| self.buffer(id).bytes);
        let bytes = work.size(&size_of);
        for Place { buffer, offset } in work.places() {
            if offset + bytes.max(1) > size_of(buffer) {
                return self.refuse(format!(
                    "this reaches past the end of `{buffer}`, which has {} bytes",
                    size_of(buffer)
                ));
            }
        }
        if bytes == 0 { self.refuse("`bytes=` must be at least 1") } else { Ok(bytes) }
    }

    /// No byte of a key is zero, so each changes what it is added to. The lowest byte counts up, so it
    /// differs from that of the previous 127 keys.
    fn fresh_key(&mut self) -> u32 {
        self.latest_key_byte = self.latest_key_byte.wrapping_add(2);
        (self.random.word() as u32) << 8 | u32::from(self.latest_key_byte) | 0x0101_0101
    }

    fn check_form(&self, job: &Job) -> Result {
        let Job { op, from, to, bytes, .. } = *job;
        let is_host = |spot: Spot| self.buffer(spot.buffer).memory.is_host();
        let overlaps_target = |from: Spot| {
            from.buffer == to.buffer
                && overlap(&(from.offset..from.offset + bytes), &(to.offset..to.offset + bytes))
        };
        match op {
            _ if from.is_some_and(overlaps_target) => self.refuse("the source and the target overlap"),
            Op::Copy if from.is_some_and(is_host) && is_host(to) => {
                self.refuse("both buffers are on the host; use `memcpy` for that")
            }
            Op::Memset { width } if to.offset % width != 0 || bytes % width != 0 => {
                self.refuse(format!("the offset and the size must be multiples of {width}"))
            }
            Op::Launch(Some(shape)) => self.check_shape(shape, bytes),
            _ => Ok(()),
        }
    }

    fn check_shape(&self, shape: Shape, bytes: usize) -> Result {
        use limits::{BYTES_FOR_A_THREAD, THREADS_IN_A_BLOCK, THREADS_IN_A_LAUNCH};
        if shape.threads_in_a_block() > THREADS_IN_A_BLOCK || shape.block[2] > 64 {
            self.refuse(format!("a block has at most {THREADS_IN_A_BLOCK} threads, and at most 64 in z"))
        } else if shape.grid[1].max(shape.grid[2]) > 65_535 {
            self.refuse("a grid has at most 65535 blocks in y and in z")
        } else if shape.threads() > THREADS_IN_A_LAUNCH {
            self.refuse(format!("the limit is {THREADS_IN_A_LAUNCH} threads in a launch"))
        } else if bytes as u64 > shape.threads() * BYTES_FOR_A_THREAD {
            self.refuse(format!(
                "the limit is {BYTES_FOR_A_THREAD} bytes for each thread; launch more of them"
            ))
        } else {
            Ok(())
        }
    }

    fn submit(&mut self, job: Job) -> Result {
        if self.capture.is_some() {
            self.capture_job(job)?;
        } else if self.direction(&job) == Op::Memcpy {
            // A copy from host to host is done when the call returns, and need not wait for its stream.
            for used in self.uses(&job) {
                self.check_host_access(used.buffer, &used.range, used.is_write)?;
            }
            self.note_result(&job, self.line);
        } else {
            let lane = self.lane(job.queue.unwrap_or(Queue::Null));
            self.run_jobs(lane, self.order.before(lane), &[(job, self.line)])?;
            if self.blocks_the_host(&job) {
                self.order.sync_lane(lane);
            }
        }
        match job.op {
            Op::Memcpy => self.need(Need::UnifiedAddressing),
            Op::Callback { .. } => self.need(Need::Callbacks),
            _ => {}
        }
        self.act(ActionKind::Job(job));
        Ok(())
    }

    fn capture_job(&mut self, job: Job) -> Result {
        let uses = self.uses(&job);
        let is_pageable = |used: &Use| self.buffer(used.buffer).memory == Memory::Pageable;
        if uses.iter().any(|used| used.is_at_once || (job.op.is_copy_or_memset() && is_pageable(used))) {
            return self.refuse("a copy within the host, or of pageable memory, cannot be captured");
        }
        let line = self.line;
        match self.capture.as_mut().filter(|capture| job.queue == Some(capture.queue)) {
            Some(capture) => capture.jobs.push((job, line)),
            None => return self.refuse("work in a capture must be `in` the stream that is being captured"),
        }
        Ok(())
    }

    /// A blocking upload from pageable memory, a copy within the device and a memset may all return early.
    fn blocks_the_host(&self, job: &Job) -> bool {
        let is_from_pageable =
            job.from.is_some_and(|from| self.buffer(from.buffer).memory == Memory::Pageable);
        match self.direction(job) {
            Op::Download => job.queue.is_none(),
            Op::Upload => job.queue.is_none() && !is_from_pageable,
            _ => false,
        }
    }

    fn uses(&self, job: &Job) -> Vec<Use> {
        let direction = self.direction(job);
        let using = |spot: Spot, is_write| {
            let is_staged = direction == Op::Upload && self.buffer(spot.buffer).memory == Memory::Pageable;
            let range = spot.offset..spot.offset + job.bytes;
            Use { buffer: spot.buffer, range, is_write, is_at_once: is_staged || direction == Op::Memcpy }
        };
        match (job.op, job.from) {
            // Delays add to their word atomically, in any order.
            (Op::Delay(_), _) => Vec::new(),
            (_, Some(from)) => vec![using(from, false), using(job.to, true)],
            (_, None) => vec![using(job.to, true)],
        }
    }

    /// Queues jobs, each with its line, that run one after another once `before` is done. Changes nothing
    /// if one of them races.
    pub(super) fn run_jobs(&mut self, lane: LaneId, before: Clock, jobs: &[(Job, usize)]) -> Result {
        for (job, _) in jobs {
            for spot in job.from.iter().chain([&job.to]) {
                self.check_alive(spot.buffer)?;
            }
            for used in self.uses(job) {
                let clock = if used.is_at_once { &self.order.host } else { &before };
                self.check_access(used.buffer, &used.range, used.is_write, clock)?;
            }
            if self.is_draft
                && let Some(writer) = self.writer_that_may_be_overtaken(job, lane)
            {
                return self.refuse_race(writer, "writing the source when the real driver reads it");
            }
        }
        let mark = self.order.queue(lane, before);
        for (job, line) in jobs {
            if self.writer_that_may_be_overtaken(job, lane).is_some() {
                self.plan.early_upload.get_or_insert(*line);
            }
            self.note_result(job, *line);
            self.check_piece_limit()?;
            for Use { buffer, range, is_write, is_at_once } in self.uses(job) {
                if !is_at_once {
                    let access = Access { range, is_write, mark, line: self.line };
                    self.objects[buffer].buffer_mut().note(access, &self.order.host);
                }
            }
            if let Op::Delay(time) | Op::Callback { sleep: time } = job.op {
                self.note_delay(mark, time);
            }
            if job.op.is_kernel() {
                self.context.launches.retain(|(earlier, _)| earlier.lane != lane);
                self.context.launches.push((mark, self.line));
            }
        }
        Ok(())
    }

    /// Delays in different streams add up too, since a driver may run them one after another.
    fn note_delay(&mut self, mark: Mark, time: Duration) {
        self.queued_delays.retain(|(latest, _)| !self.order.host.covers(*latest));
        match self.queued_delays.iter_mut().find(|(latest, _)| latest.lane == mark.lane) {
            Some(queued) => *queued = (mark, queued.1 + time),
            None => self.queued_delays.push((mark, time)),
        }
        let wait = self.queued_delays.iter().map(|(_, sum)| *sum).sum();
        if wait > self.plan.longest_wait {
            self.plan.longest_wait = wait;
            self.plan.line_of_longest_wait = self.line;
        }
    }

    /// The line that writes the source of a small async upload, if it does so in another stream. This errs
    /// on the safe side: an event between the two would be enough for the real driver.
    fn writer_that_may_be_overtaken(&self, job: &Job, lane: LaneId) -> Option<usize> {
        let is_small_copy =
            job.op.is_copy_or_memset() && job.bytes < SAFE_UPLOAD_BYTES && !self.blocks_the_host(job);
        let from = job.from.filter(|from| is_small_copy && self.buffer(from.buffer).memory.is_host())?;
        let range = from.offset..from.offset + job.bytes;
        let mut pending = self.buffer(from.buffer).pending(&range, &self.order.host);
        pending.find(|access| access.is_write && access.mark.lane != lane).map(|access| access.line)
    }

    pub(super) fn check_host_access(&self, buffer: Id, range: &Range<usize>, is_write: bool) -> Result {
        self.check_access(buffer, range, is_write, &self.order.host)
    }

    fn check_access(&self, buffer: Id, range: &Range<usize>, is_write: bool, clock: &Clock) -> Result {
        let Some(earlier) = self.buffer(buffer).conflict(range, is_write, clock) else { return Ok(()) };
        let verb = if earlier.is_write { "writing" } else { "reading" };
        self.refuse_race(earlier.line, &format!("{verb} `{}`", self.plan.names[buffer]))
    }

    pub(super) fn refuse_race(&self, earlier_line: usize, doing: &str) -> Result {
        if self.allows_races {
            return Ok(());
        }
        let pass = if earlier_line >= self.line { " in an earlier pass" } else { "" };
        let message =
            format!("a race with line {earlier_line}{pass}, which may still be {doing}; wait for it first");
        Err(Refusal { line: self.line, message, races_with: Some(earlier_line) })
    }

    pub(super) fn replay(&mut self, name: &str, stream: &str) -> Result {
        let id = self.find(name)?;
        let Object::Graph(graph) = &self.objects[id] else {
            return self.refuse(format!("`{name}` is not a graph"));
        };
        if let Some(line) = graph.unloaded_in {
            return self.refuse(format!("the kernels of `{name}` are used after line {line} unloaded them"));
        }
        let queue = self.find_stream(stream)?;
        let lane = self.lane(queue);
        let mut before = self.order.before(lane);
        before.join(&graph.latest_replay);
        let jobs = graph.jobs.clone();
        self.count_steps(jobs.len())?;
        self.run_jobs(lane, before, &jobs)?;
        if let Object::Graph(graph) = &mut self.objects[id] {
            graph.latest_replay = self.order.after(lane).clone();
        }
        self.act(ActionKind::Replay { graph: id, queue });
        Ok(())
    }
}
