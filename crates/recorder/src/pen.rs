//! What one thread writes with. It has a block to itself, so a call takes no lock.

use crate::callers::Callers;
use crate::clock::Clock;
use crate::journal::{self, Journal, Worth};
use crate::repeats::Memories;
use crate::targets::{Role, Target};
use crate::trampoline::Frame;
use recording::Thread;
use recording::file::BlockWriter;
use recording::file::header::at;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

/// After a call that took longer, as under API remoting, the next of its name is timed too.
const QUICK_NANOS: u64 = 2000;

struct Block {
    index: usize,
    writer: BlockWriter<'static>,
    /// The process that claimed it.
    process: u32,
    /// Not zero once no more calls are to be written.
    closed: &'static AtomicU32,
    /// cuprobe changes it about every 10 ms.
    pulse: &'static AtomicU32,
}

pub struct Pen {
    thread: Thread,
    calls: u64,
    /// The frame of the latest call, until its return is written.
    open_call: *const Frame,
    /// The place of that call's memory.
    open_place: u16,
    /// The pulse when the latest call that was made again began.
    pulse_at_start: u32,
    block: Option<Block>,
    callers: Callers,
    clock: Clock,
    memories: Memories,
}

/// Its destructor runs when a thread ends.
static KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();
/// This process's number in the trace, or 0 before its first call.
static PROCESS: AtomicU32 = AtomicU32::new(0);
/// The blocks of threads that have ended. It is never waited for, since a fork may have left it locked.
static SPARE_BLOCKS: Mutex<Vec<Block>> = Mutex::new(Vec::new());

pub fn prepare() {
    let mut key = 0;
    // SAFETY: the handlers stay loaded.
    unsafe {
        if libc::pthread_key_create(&mut key, Some(end_thread)) == 0 {
            KEY.get_or_init(|| key);
        }
        libc::pthread_atfork(None, None, Some(start_child));
    }
}

/// The blocks stay the parent's.
extern "C" fn start_child() {
    set_pen(std::ptr::null_mut());
    PROCESS.store(0, Relaxed);
}

unsafe extern "C" fn end_thread(pen: *mut c_void) {
    set_pen(std::ptr::null_mut());
    // SAFETY: the key's value is the thread's pen, and nothing else leads to that now.
    let pen = unsafe { Box::from_raw(pen.cast::<Pen>()) };
    match (pen.block, SPARE_BLOCKS.try_lock(), journal::get()) {
        (Some(block), Ok(mut spare), _) => spare.push(block),
        (Some(block), _, Some(journal)) => journal.release(block.index),
        _ => {}
    }
}

fn set_pen(pen: *mut Pen) {
    crate::LOCAL.with(|local| local.pen.set(pen));
    if let Some(&key) = KEY.get() {
        // SAFETY: the key exists.
        unsafe { libc::pthread_setspecific(key, pen.cast()) };
    }
}

impl Pen {
    #[cold]
    fn for_this_thread(journal: &Journal) -> *mut Pen {
        if PROCESS.load(Relaxed) == 0 {
            _ = PROCESS.compare_exchange(0, journal.count(at::PROCESSES), Relaxed, Relaxed);
        }
        // SAFETY: takes nothing. glibc 2.17 has no function for it.
        let tid = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
        let (number, process) = (journal.count(at::THREADS), PROCESS.load(Relaxed));
        let thread = Thread { number, process, pid: std::process::id(), tid };
        let pen = Box::into_raw(Box::new(Pen {
            thread,
            calls: 0,
            open_call: std::ptr::null(),
            open_place: 0,
            pulse_at_start: 0,
            block: None,
            callers: Callers::default(),
            clock: Clock::default(),
            memories: Memories::default(),
        }));
        set_pen(pen);
        pen
    }

    #[cold]
    fn take_next_block(&mut self, journal: &'static Journal) {
        let process = self.thread.process;
        let mut next = self.block.take();
        if next.is_none() {
            next = SPARE_BLOCKS
                .try_lock()
                .ok()
                .and_then(|mut spare| spare.pop())
                .filter(|block| block.process == process);
        }
        if let Some(full) = next.take_if(|block| !block.writer.has_room()) {
            journal.release(full.index);
        }
        self.block = next.or_else(|| {
            let (index, bytes) = journal.claim()?;
            let (closed, pulse) = (journal.word(at::CLOSED), journal.word(at::PULSE));
            Some(Block { index, writer: BlockWriter::new(bytes), process, closed, pulse })
        });
        self.callers.begin_block();
        self.memories.clear();
        if let Some(block) = &mut self.block {
            block.writer.thread(self.thread, self.calls, self.clock.now());
        }
    }
}

/// Writes that a call begins. Says whether it could.
///
/// # Safety
/// The frame must be that of a valid call to the target, and the thread must not be in this module already.
#[inline]
pub unsafe fn enter(frame: &mut Frame, target: &Target) -> bool {
    let Some(journal) = journal::get().filter(|journal| !journal.is_closed()) else { return false };
    // SAFETY: only this thread uses its pen, and the caller vouches that it is not doing so now.
    let pen =
        unsafe { frame.local.pen.get().as_mut().unwrap_or_else(|| &mut *Pen::for_this_thread(journal)) };
    if !pen.block.as_ref().is_some_and(|block| block.writer.has_room()) {
        pen.take_next_block(journal);
    }
    let Some(block) = &mut pen.block else { return false };
    pen.calls += 1;
    pen.open_call = frame;
    let caller = pen.callers.id_of(frame.return_address, &mut block.writer);
    pen.open_place = pen.memories.find(target.id, frame.return_address).unwrap_or_else(|| {
        let place = pen.memories.add(target.id, pen.callers.code_of(caller));
        block.writer.symbol(place.into(), &target.name);
        place
    });
    block.writer.enter(pen.clock.now(), pen.open_place.into(), caller, |out| {
        if let Some(form) = &target.form {
            // SAFETY: the caller vouches for the frame.
            unsafe { form.write_arguments(out, frame) };
        }
    });
    if let Some(pattern) = &target.pattern {
        pen.memories.at(pen.open_place).set(pattern, frame);
    }
    true
}

/// The quick way for a call that is the same as its memory. Says whether this is one.
///
/// # Safety
/// As for [`enter`].
#[inline]
pub unsafe fn enter_again(frame: &Frame, target: &Target) -> bool {
    // SAFETY: as in `enter`.
    let (Some(pattern), Some(pen)) = (&target.pattern, unsafe { frame.local.pen.get().as_mut() }) else {
        return false;
    };
    let (Some(block), Some(place)) = (&mut pen.block, pen.memories.find(target.id, frame.return_address))
    else {
        return false;
    };
    let is_written = pen.memories.at(place).is_repeated_by(pattern, frame)
        && block.writer.has_room()
        && block.closed.load(Relaxed) == 0
        && block.writer.enter_again(pen.clock.now(), place);
    if is_written {
        pen.calls += 1;
        pen.open_call = frame;
        pen.open_place = place;
        pen.pulse_at_start = block.pulse.load(Relaxed);
    }
    is_written
}

/// The quick way for a return that is the same as its memory. Says whether this is one.
///
/// It is not timed, since reading the clock takes about as long as such a call. If the pulse has changed, the call
/// may have stalled, so its return is written in full.
///
/// # Safety
/// As for [`leave`].
#[inline]
pub unsafe fn leave_as_before(frame: &Frame, target: &Target, code: i32) -> bool {
    // SAFETY: as in `enter`.
    let (Some(pattern), Some(pen)) = (&target.pattern, unsafe { frame.local.pen.get().as_mut() }) else {
        return false;
    };
    let Some(block) = &mut pen.block else { return false };
    let is_written = std::ptr::eq(pen.open_call, frame)
        // SAFETY: the caller vouches for the frame.
        && pen.memories.at(pen.open_place).outcome == Some(unsafe { pattern.outcome(frame, code) })
        && block.pulse.load(Relaxed) == pen.pulse_at_start;
    if is_written {
        block.writer.leave_as_before();
        pen.open_call = std::ptr::null();
    }
    is_written
}

/// Writes that it has returned.
///
/// # Safety
/// The frame must be one whose call has been written in this thread.
#[inline]
pub unsafe fn leave(frame: &mut Frame, target: &Target, code: i32, added_wait: Option<i32>) {
    // SAFETY: as in `enter`. There is no pen if the call has forked, and this is the child.
    let Some(Pen { block: Some(block), open_call, open_place, clock, memories, .. }) =
        (unsafe { frame.local.pen.get().as_mut() })
    else {
        return;
    };
    // A call that was made meanwhile on another stack has taken its place, and the room for its return.
    if !std::ptr::eq(std::mem::replace(open_call, std::ptr::null()), frame) {
        return;
    }
    if target.pattern.is_some() {
        // SAFETY: the caller vouches for the frame. If its call took the quick way, the slots are still empty.
        unsafe { frame.gather_words() };
    }
    let nanos = block.writer.leave(clock.now(), code, added_wait, |out| {
        if let Some(form) = target.form.as_ref().filter(|_| code == 0) {
            // SAFETY: the caller vouches for the frame, and the call has succeeded.
            unsafe { form.write_answers(out, frame) };
        }
    });
    if let Some(pattern) = &target.pattern {
        // SAFETY: the caller vouches for the frame.
        memories.at(*open_place).outcome =
            (nanos < QUICK_NANOS).then(|| unsafe { pattern.outcome(frame, code) });
    }
    let Some(journal) = journal::get() else { return };
    if target.is_first_error(added_wait.filter(|&code| code != 0).unwrap_or(code)) {
        journal.keep(block.index, Worth::HasAFirstError);
    } else if target.role == Role::GivesAKernel {
        journal.keep(block.index, Worth::NamesAKernel);
    }
}
