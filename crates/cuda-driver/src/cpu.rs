//! Wider vectors, where the guest has them. An emulated one may offer only baseline x86-64, so that is
//! what the programs are built for. On Arm they use NEON, which every CPU has.

/// Runs `work` as AVX2 code if possible. That reaches only the loops that are inlined into it, so the
/// closure and what it calls should be `#[inline(always)]`. The results are the same either way.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the CPU and the kernel have just said that they support it.
        return unsafe { with_avx2(work) };
    }
    work()
}
