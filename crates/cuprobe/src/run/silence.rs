//! Tells whether a soak was stopped in a hang, before the timeout could show that.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// How long each program has been silent at most, in the runs that have ended.
#[derive(Default)]
pub struct Silence {
    longest: HashMap<usize, Duration>,
    /// The latest program, and when it last printed.
    present: Option<(usize, Instant)>,
}

impl Silence {
    pub fn begin(&mut self, program: usize) {
        self.present = Some((program, Instant::now()));
    }

    /// The program has printed a line, or has ended.
    pub fn end(&mut self) {
        if let Some((program, since)) = self.present {
            let longest = self.longest.entry(program).or_default();
            *longest = since.elapsed().max(*longest);
            self.begin(program);
        }
    }

    /// The present silence, if it is far longer than any that this program has come back from. A healthy call
    /// may take seconds too, so no fixed limit would do.
    pub fn unusual(&self) -> Option<Duration> {
        let (program, since) = self.present?;
        let usual = self.longest.get(&program)?.mul_f64(1.5) + Duration::from_secs(1);
        Some(since.elapsed()).filter(|&silence| silence > usual)
    }
}
