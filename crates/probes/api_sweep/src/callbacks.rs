//! The functions that recipes hand to the driver.

use std::sync::{Mutex, MutexGuard, PoisonError};

fn arguments() -> MutexGuard<'static, Vec<u64>> {
    static ARGUMENTS: Mutex<Vec<u64>> = Mutex::new(Vec::new());
    ARGUMENTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How often any callback has been given this argument.
pub fn times_called_with(data: u64) -> u64 {
    arguments().iter().filter(|&&argument| argument == data).count() as u64
}

/// Also for the destructor of a user object, and for the driver's log, whose first argument this is too.
extern "C" fn on_the_host(data: u64) {
    arguments().push(data);
}

extern "C" fn after_stream(_stream: u64, status: i32, data: u64) {
    if status == 0 {
        arguments().push(data);
    }
}

extern "C" fn idle() {}

/// The dynamic shared memory of a block of that many threads.
extern "C" fn four_bytes_a_thread(threads: i32) -> usize {
    4 * threads as usize
}

/// The address of the callback that recipes know by this name.
pub fn named(name: &str) -> Option<u64> {
    let function = match name {
        "host_callback" => on_the_host as *const (),
        "stream_callback" => after_stream as *const (),
        "idle_callback" => idle as *const (),
        "shared_bytes_callback" => four_bytes_a_thread as *const (),
        _ => return None,
    };
    Some(function as u64)
}
