//! The HINT for wrong data. It says no more than the evidence shows, and sends the user to other probes only.

use super::diagnosis::Finding;
use crate::contract::{Pattern, Stage};

/// Fewer unwritten words than one warp writes say nothing about the grid.
const WARP: usize = 32;

/// All that a hint depends on.
pub(crate) struct Advice<'a> {
    pub stage: Stage,
    pub pattern: Pattern,
    /// How many of the wrong words are what the buffer held before: all of them, or else 0.
    pub unwritten: usize,
    /// The probe that prints the hint.
    pub probe: &'a str,
    /// Whether diagnosis was allowed to read from the device.
    pub could_read: bool,
}

impl<'a> Advice<'a> {
    pub fn on(finding: &Finding, probe: &'a str, could_read: bool) -> Advice<'a> {
        let source = finding.source();
        let unwritten = if source.is_unwritten { source.wrong.len() } else { 0 };
        Advice { stage: finding.stage, pattern: source.pattern, unwritten, probe, could_read }
    }

    pub fn hint(&self) -> String {
        match self.stage {
            Stage::Upload => "readback works, but the device does not hold what the host gave it; \
                              look at the host-to-device path: staging buffers and host page mappings"
                .into(),
            Stage::Memset => format!(
                "readback works, but a memset did not set what it should; look at how fills are forwarded{}",
                self.unless_we_are("device_memory", ", and try device_memory")
            ),
            Stage::Copy => "the source is right, but a copy within the device did not reproduce it; \
                            look at how sizes, offsets and pitches are forwarded"
                .into(),
            Stage::Launch => format!("the inputs arrived and readback works, but {}", self.about_launch()),
            Stage::Ordering => format!(
                "work ran before what it had to wait for, or a wait returned early{}",
                self.unless_we_are("stream_order", "; stream_order shows which kinds of wait are affected")
            ),
            Stage::Readback => "what reached the host is not what the device holds; \
                                look at the device-to-host path: staging buffers, caches and host page mappings"
                .into(),
            Stage::Unknown => {
                format!("the data is wrong, but the evidence fits more than one stage; {}", self.about_unknown())
            }
        }
    }

    fn about_launch(&self) -> String {
        match self.pattern {
            Pattern::Untouched | Pattern::Stale | Pattern::Zeros if self.unwritten > 0 => format!(
                "the kernel wrote nothing; look at launch submission{} \
                 (uploads that land after the kernel, or a cache behind every readback, would look the same)",
                self.unless_we_are("wedge_ab", ", and use wedge_ab to find the trigger")
            ),
            Pattern::Partial if self.unwritten >= WARP => format!(
                "only part of the output was written; look at how the grid size is forwarded{}",
                self.unless_we_are("launch_abi", ", and try launch_abi")
            ),
            _ => format!(
                "the kernels' result is wrong or incomplete; try the other --image{}",
                self.unless_we_are("launch_abi", ", and launch_abi")
            ),
        }
    }

    fn about_unknown(&self) -> String {
        let others = match self.probe {
            "device_memory" => "try stream_order, which tests the waits alone",
            "stream_order" => "try device_memory, which tests copies and memsets alone",
            _ => "try device_memory and stream_order, which test the stages apart",
        };
        if self.could_read {
            others.into()
        } else {
            format!("run again without --classic and --no-extras, and {others}")
        }
    }

    fn unless_we_are(&self, probe: &str, suggestion: &'static str) -> &'static str {
        if self.probe == probe { "" } else { suggestion }
    }
}
