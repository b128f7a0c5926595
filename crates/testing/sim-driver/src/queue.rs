//! Queued work, and the streams, events and graph nodes that hold it.

use crate::api::Handle;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

pub type Work = Arc<dyn Fn() + Send + Sync>;
/// Set when a piece of work is done.
pub type Fence = Arc<OnceLock<Instant>>;

pub struct Stream {
    pub context: Handle,
    pub blocking: bool,
    /// It changes nothing here.
    pub priority: i32,
    /// Gone once the stream is destroyed; its work still completes.
    pub queue: Option<Sender<(Vec<Fence>, Work, Fence)>>,
    pub last: Fence,
    pub capture: Option<Capture>,
}

pub enum Event {
    Unrecorded,
    Recorded(Fence),
    Captured(Capture),
}

pub fn wait_for_each(fences: &[Fence]) {
    for fence in fences {
        fence.wait();
    }
}

pub fn run_after(earlier: &[Fence], work: &Work, done: &Fence) {
    wait_for_each(earlier);
    work();
    _ = done.set(Instant::now());
}

impl Stream {
    pub fn start(context: Handle, blocking: bool) -> Stream {
        let (queue, jobs) = channel::<(Vec<_>, _, _)>();
        std::thread::spawn(move || {
            for (earlier, work, done) in jobs {
                run_after(&earlier, &work, &done);
            }
        });
        Stream {
            context,
            blocking,
            priority: 0,
            queue: Some(queue),
            last: Arc::new(Instant::now().into()),
            capture: None,
        }
    }
}

#[derive(Clone)]
pub struct Node {
    pub work: Work,
    pub after: Vec<usize>,
    pub kind: NodeKind,
}

#[derive(Clone, Copy)]
pub enum NodeKind {
    Kernel(Launch),
    Memset,
    /// Other work that was captured. No probe asks about it.
    Other,
}

#[derive(Clone, Copy)]
pub struct Launch {
    pub function: Handle,
    /// The grid, then the block.
    pub shape: [u32; 6],
    pub shared_bytes: u32,
}

/// A place in a capture: the graph, and the nodes that the next one must follow.
#[derive(Clone)]
pub struct Capture {
    pub graph: Handle,
    pub after: Vec<usize>,
}
