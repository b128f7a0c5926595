//! The monotonic clock, read by way of the CPU's counter.
//!
//! Reading the system's clock would be a third of a call's cost, and in a guest whose clock needs a system
//! call, many times that. So the system is asked only about every 100 µs, and the counter fills the gaps. A counter
//! that jumps, as after a migration, can make a time wrong by no more than that.

const GAP_NANOS: f32 = 100_000.0;

#[derive(Default)]
pub struct Clock {
    /// The latest reading of the system's clock, and the counter just then.
    nanos: u64,
    ticks: u64,
    /// The first such pair, for working out the counter's speed.
    first: Option<(u64, u64)>,
    /// Times 2 to the 16.
    nanos_a_tick: u64,
    /// Zero until the speed is known.
    gap_ticks: u64,
}

#[inline]
fn counter() -> u64 {
    // SAFETY: every x86-64 has the instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_rdtsc()
    }
    // Linux lets programs read the virtual counter, as its own clock does.
    #[cfg(target_arch = "aarch64")]
    {
        let ticks;
        // SAFETY: it only reads a register.
        unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack)) };
        ticks
    }
}

impl Clock {
    /// In nanoseconds.
    #[inline]
    pub fn now(&mut self) -> u64 {
        let passed = counter().wrapping_sub(self.ticks);
        if passed < self.gap_ticks {
            self.nanos + ((passed * self.nanos_a_tick) >> 16)
        } else {
            self.ask_the_system()
        }
    }

    #[cold]
    fn ask_the_system(&mut self) -> u64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it fills in `time`.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
        // If the thread is held up between the two, the times that follow are early and not late.
        self.ticks = counter();
        self.nanos = time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64;
        let (first_nanos, first_ticks) = *self.first.get_or_insert((self.nanos, self.ticks));
        let nanos = self.nanos.saturating_sub(first_nanos) as f32;
        let nanos_a_tick = nanos / self.ticks.saturating_sub(first_ticks) as f32;
        let is_known = nanos > 100.0 * GAP_NANOS && nanos_a_tick.is_normal();
        self.nanos_a_tick = (nanos_a_tick * 65536.0) as u64;
        self.gap_ticks = if is_known { (GAP_NANOS / nanos_a_tick) as u64 } else { 0 };
        self.nanos
    }
}
