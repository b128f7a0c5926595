//! The two fields of a wrong-data verdict: where the data went wrong, and what it looks like.

/// The step at which data went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// From the host to the device, by a copy or through a mapping.
    Upload,
    /// A fill of device memory.
    Memset,
    /// From the device to the device.
    Copy,
    /// A kernel did not run, or computed something else.
    Launch,
    /// Work ran before what it had to wait for, or a wait returned early.
    Ordering,
    /// From the device to the host, by a copy or through a mapping.
    Readback,
    /// The evidence fits more than one stage.
    Unknown,
}

impl Stage {
    /// As it is printed after `stage=`.
    pub fn name(self) -> &'static str {
        match self {
            Stage::Upload => "upload",
            Stage::Memset => "memset",
            Stage::Copy => "copy",
            Stage::Launch => "launch",
            Stage::Ordering => "ordering",
            Stage::Readback => "readback",
            Stage::Unknown => "unknown",
        }
    }

    pub(super) fn named(name: &str) -> Option<Stage> {
        use Stage::*;
        [Upload, Memset, Copy, Launch, Ordering, Readback, Unknown]
            .into_iter()
            .find(|stage| stage.name() == name)
    }
}

/// What wrong data looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pattern {
    /// Nothing was written: the host's poison, or the fill of fresh device memory.
    Untouched,
    /// Exactly what the buffer held in an earlier round.
    Stale,
    /// Nothing but zeros.
    Zeros,
    /// Part is right, and the rest is untouched, stale or zero.
    Partial,
    /// Data that belongs at another offset or in another buffer.
    Misplaced,
    /// Words that are off by one or two bits.
    BitFlips,
    /// Anything else.
    Junk,
}

impl Pattern {
    /// As it is printed after `pattern=`.
    pub fn name(self) -> &'static str {
        match self {
            Pattern::Untouched => "untouched",
            Pattern::Stale => "stale",
            Pattern::Zeros => "zeros",
            Pattern::Partial => "partial",
            Pattern::Misplaced => "misplaced",
            Pattern::BitFlips => "bit-flips",
            Pattern::Junk => "junk",
        }
    }

    pub(super) fn named(name: &str) -> Option<Pattern> {
        use Pattern::*;
        [Untouched, Stale, Zeros, Partial, Misplaced, BitFlips, Junk]
            .into_iter()
            .find(|pattern| pattern.name() == name)
    }
}
