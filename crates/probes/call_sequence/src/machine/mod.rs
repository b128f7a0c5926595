//! Runs a plan. Each action makes the calls that are written here, and no others.

mod buffer;
mod by_driver;
mod by_runtime;
mod evidence;
mod gpu;
mod jobs;
mod stopwatch;

pub use by_driver::ByDriver;
pub use by_runtime::ByRuntime;
pub use gpu::{BackEnd, BumpArguments, Gpu};

use buffer::Buffer;
use probe_core::Stream;
use probe_core::driver::{self, Event, GraphExec};
use probe_core::harness::rest;
use sequence::Plan;
use sequence::plan::{ActionKind, Check, Id, Queue};
use std::time::{Duration, Instant};
use stopwatch::Stopwatch;

/// Why a plan stopped early.
pub enum Halt {
    Driver(driver::Error),
    /// A check failed. These are the bytes that the host read.
    WrongData(Vec<u8>),
    /// This query never said done.
    EndlessQuery(&'static str),
    /// See [`Gpu::deadline`].
    OutOfTime,
}

impl From<driver::Error> for Halt {
    fn from(error: driver::Error) -> Halt {
        Halt::Driver(error)
    }
}

enum Object {
    Buffer(Buffer),
    Stream(Stream),
    Event(Event),
    Graph(GraphExec),
}

pub struct Execution<'a> {
    gpu: &'a mut Gpu,
    plan: &'a Plan,
    /// Indexed by id. `None` once released.
    objects: Vec<Option<Object>>,
    /// For each context that the plan has entered, the first object in it.
    first_objects: Vec<Id>,
    next_action: usize,
    stopwatch: Stopwatch,
}

impl<'a> Execution<'a> {
    pub fn new(gpu: &'a mut Gpu, plan: &'a Plan) -> Execution<'a> {
        Execution {
            gpu,
            plan,
            objects: Vec::new(),
            first_objects: Vec::new(),
            next_action: 0,
            stopwatch: Stopwatch::default(),
        }
    }

    /// The index of the action that halted.
    pub fn latest_action(&self) -> usize {
        self.next_action - 1
    }

    /// How long slow calls took, of the time in which a driver that fails to wait was to show it.
    pub fn time_lost(&self) -> Duration {
        self.stopwatch.time_lost(self.plan.longest_wait)
    }

    /// Runs to the end of the plan, or of the block of this thread.
    pub fn run(&mut self) -> Result<(), Halt> {
        while let Some(action) = self.plan.actions.get(self.next_action) {
            self.next_action += 1;
            if matches!(action.kind, ActionKind::LeaveThread) {
                break;
            }
            self.stopwatch.before(&action.kind);
            self.act(&action.kind)?;
            self.stopwatch.after(&action.kind);
            if self.time_left().is_zero() {
                return Err(Halt::OutOfTime);
            }
        }
        Ok(())
    }

    fn time_left(&self) -> Duration {
        self.gpu.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
    }

    fn act(&mut self, action: &ActionKind) -> Result<(), Halt> {
        let driver = self.gpu.driver;
        match *action {
            ActionKind::Allocate { memory, bytes, .. } => {
                self.keep(Object::Buffer(Buffer::new(driver, memory, bytes)?))
            }
            ActionKind::CreateStream { is_blocking: true, .. } => {
                self.keep(Object::Stream(driver.stream_create()?))
            }
            ActionKind::CreateStream { .. } => {
                self.keep(Object::Stream(driver.stream_create_non_blocking()?))
            }
            ActionKind::CreateEvent(_) => self.keep(Object::Event(driver.event_create()?)),
            ActionKind::Release(id) => self.release(id)?,
            ActionKind::Write { buffer, ref range, data } => self.buffer(buffer).write(range, data),
            ActionKind::Check(ref check) => self.check(check)?,
            ActionKind::Job(ref job) => self.submit(job)?,
            ActionKind::Record { event, queue } => {
                driver.event_record(self.event(event), self.stream(queue))?
            }
            ActionKind::Wait { event, queue } => {
                driver.stream_wait_event(self.stream(queue), self.event(event))?
            }
            ActionKind::SyncContext => driver.context_synchronize()?,
            ActionKind::SyncStream(queue) => driver.stream_synchronize(self.stream(queue))?,
            ActionKind::SyncEvent(event) => driver.event_synchronize(self.event(event))?,
            ActionKind::QueryStream(queue) => {
                self.poll("cuStreamQuery", &|| driver.stream_query(self.stream(queue)))?
            }
            ActionKind::QueryEvent(event) => {
                self.poll("cuEventQuery", &|| driver.event_query(self.event(event)))?
            }
            ActionKind::BeginCapture(queue) => driver.capture_begin(self.stream(queue))?,
            ActionKind::EndCapture { queue, .. } => {
                let graph = driver.capture_end(self.stream(queue))?;
                self.keep(Object::Graph(driver.graph_instantiate(&graph)?));
                driver.graph_destroy(graph)?;
            }
            ActionKind::Replay { graph, queue } => {
                driver.graph_launch(self.graph(graph), self.stream(queue))?
            }
            ActionKind::Reload => self.gpu.back_end.reload()?,
            ActionKind::Sleep(time) => rest(time.min(self.time_left())),
            ActionKind::EnterThread => self.run_in_new_thread()?,
            ActionKind::LeaveThread => unreachable!("it ends the thread's loop"),
            ActionKind::EnterContext => {
                self.gpu.back_end.enter_context()?;
                self.first_objects.push(self.objects.len());
            }
            ActionKind::LeaveContext => {
                self.first_objects.pop();
                self.gpu.back_end.leave_context()?;
            }
        }
        Ok(())
    }

    fn check(&mut self, check: &Check) -> Result<(), Halt> {
        let mut snapshot = std::mem::take(&mut self.gpu.snapshot);
        snapshot.resize(snapshot.len().max(check.range.len()), 0);
        let got = &mut snapshot[..check.range.len()];
        self.buffer(check.buffer).read(check.range.start, got);
        let result = if self.plan.is_right(check, got) { Ok(()) } else { Err(Halt::WrongData(got.to_vec())) };
        self.gpu.snapshot = snapshot;
        result
    }

    /// Queries until the answer is done. It spins at first: if done comes too soon, only a host that reads
    /// the data at once can see that.
    fn poll(&self, call: &'static str, is_done: &dyn Fn() -> driver::Result<bool>) -> Result<(), Halt> {
        const SPINNING: Duration = Duration::from_millis(20);
        /// A longer gap between two queries counts as only this much: the process was stopped or suspended.
        const LONGEST_GAP: Duration = Duration::from_millis(200);
        let mut waited = Duration::ZERO;
        let mut last = Instant::now();
        while !is_done()? {
            std::thread::yield_now();
            if waited > SPINNING {
                std::thread::sleep(Duration::from_millis(1));
            }
            waited += std::mem::replace(&mut last, Instant::now()).elapsed().min(LONGEST_GAP);
            if waited > self.gpu.timeout {
                return Err(Halt::EndlessQuery(call));
            }
        }
        Ok(())
    }

    fn run_in_new_thread(&mut self) -> Result<(), Halt> {
        std::thread::scope(|scope| {
            let thread = scope.spawn(|| {
                self.gpu.back_end.make_current()?;
                self.run()
            });
            thread.join().expect("a panic ends the worker")
        })
    }

    /// After wrong data: releases all that the plan has made, so that another can run in this process.
    pub fn abandon(mut self) -> driver::Result<()> {
        loop {
            self.gpu.back_end.make_current()?;
            self.gpu.driver.context_synchronize()?;
            for id in self.first_objects.last().copied().unwrap_or(0)..self.objects.len() {
                self.release(id)?;
            }
            match self.first_objects.pop() {
                Some(_) => self.gpu.back_end.leave_context()?,
                None => return Ok(()),
            }
        }
    }

    fn keep(&mut self, object: Object) {
        self.objects.push(Some(object));
    }

    fn release(&mut self, id: Id) -> driver::Result<()> {
        let driver = self.gpu.driver;
        match self.objects[id].take() {
            Some(Object::Buffer(buffer)) => buffer.free(driver),
            Some(Object::Stream(stream)) => driver.stream_destroy(stream),
            Some(Object::Event(event)) => driver.event_destroy(event),
            Some(Object::Graph(graph)) => driver.graph_exec_destroy(graph),
            None => Ok(()),
        }
    }

    fn buffer(&self, id: Id) -> &Buffer {
        let Some(Object::Buffer(buffer)) = &self.objects[id] else { unreachable!("{NOT_THERE}") };
        buffer
    }

    fn stream(&self, queue: Queue) -> &Stream {
        let id = match queue {
            Queue::Null => return Stream::DEFAULT,
            Queue::PerThread => return Stream::PER_THREAD,
            Queue::Stream(id) => id,
        };
        let Some(Object::Stream(stream)) = &self.objects[id] else { unreachable!("{NOT_THERE}") };
        stream
    }

    fn event(&self, id: Id) -> &Event {
        let Some(Object::Event(event)) = &self.objects[id] else { unreachable!("{NOT_THERE}") };
        event
    }

    fn graph(&self, id: Id) -> &GraphExec {
        let Some(Object::Graph(graph)) = &self.objects[id] else { unreachable!("{NOT_THERE}") };
        graph
    }
}

const NOT_THERE: &str = "the model lets a step name only what is there";
