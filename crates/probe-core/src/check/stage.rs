//! The step at which data went wrong, and what the user can do about it.

use super::Pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// From the host to the device, by a copy or through a mapping.
    Upload,
    Memset,
    /// From the device to the device.
    Copy,
    Launch,
    Ordering,
    /// From the device to the host, by a copy or through a mapping.
    Readback,
    /// The evidence fits more than one stage.
    Unknown,
}

impl Stage {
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

    pub fn hint(self, pattern: Pattern) -> &'static str {
        match (self, pattern) {
            (Stage::Upload, _) => {
                "readback works, but the device does not hold what the host gave it; \
                 look at the host-to-device path: staging buffers and host page mappings"
            }
            (Stage::Memset, _) => {
                "readback works, but a memset did not set what it should; \
                 look at how fills are forwarded, and try device_memory"
            }
            (Stage::Copy, _) => {
                "the source is right, but a copy within the device did not reproduce it; \
                 look at how sizes, offsets and pitches are forwarded"
            }
            (Stage::Launch, Pattern::Untouched | Pattern::Stale | Pattern::Zeros) => {
                "the inputs arrived and readback works, but the kernel wrote nothing; \
                 look at launch submission, and use wedge_ab to find the trigger \
                 (uploads that land after the kernel, or a cache behind every readback, would look the same)"
            }
            (Stage::Launch, Pattern::Partial) => {
                "the inputs arrived and readback works, but only part of the output was written; \
                 look at how the grid size is forwarded, and try launch_abi"
            }
            (Stage::Launch, _) => {
                "the inputs arrived and readback works, but the kernels' result is wrong or incomplete; \
                 try the other --image, and launch_abi"
            }
            (Stage::Ordering, _) => {
                "work ran before what it had to wait for, or a wait returned early; \
                 stream_order shows which kinds of wait are affected"
            }
            (Stage::Readback, _) => {
                "what reached the host is not what the device holds; \
                 look at the device-to-host path: staging buffers, caches and host page mappings"
            }
            (Stage::Unknown, _) => {
                "the data is wrong, but the evidence fits more than one stage; run again without --classic \
                 and --no-extras, and try device_memory and stream_order, which test the stages apart"
            }
        }
    }
}
