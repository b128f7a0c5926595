//! Failures that are read from the lines of a program which gives no verdict for them, as the C originals do.

use probe_core::contract::{Verdict, field, set_up};

/// The originals exit 1 on a set-up that cannot be tested, and name it only in the runtime's words.
fn guess_from_error_text(text: &str) -> Verdict {
    const OTHER_OBSTACLES: [(&str, &str); 5] = [
        ("driver version is insufficient", set_up::NO_LIBRARY),
        ("no kernel image is available", set_up::NO_IMAGE),
        ("PTX JIT compiler library not found", set_up::NO_IMAGE),
        ("PTX was compiled with an unsupported toolchain", set_up::NO_IMAGE),
        ("PTX JIT compilation was disabled", set_up::NO_IMAGE),
    ];
    let of_the_driver =
        set_up::OBSTACLES.iter().filter_map(|obstacle| Some((obstacle.runtime_text?, obstacle.reason)));
    match of_the_driver.chain(OTHER_OBSTACLES).find(|(words, _)| text.contains(words)) {
        Some((_, reason)) => Verdict::NoDriver { reason: reason.into() },
        None => "driver-error".into(),
    }
}

#[derive(Default)]
pub struct Guesses {
    /// An original's STATUS cannot be trusted to show this.
    wrong_data: bool,
    /// From the first CUDA_ERROR line. An original exits after it, without a STATUS.
    pub error: Option<Verdict>,
}

impl Guesses {
    /// Takes what follows the head of a line such as STEP. Says whether it is the first with wrong data.
    pub fn read_count(&mut self, rest: &str) -> bool {
        let is_first = !self.wrong_data && wrong_count(rest).is_some_and(|wrong| wrong > 0);
        self.wrong_data |= is_first;
        is_first
    }

    /// Takes what follows `CUDA_ERROR`.
    pub fn read_error(&mut self, rest: &str) {
        self.error.get_or_insert_with(|| guess_from_error_text(rest));
    }

    pub fn take(&mut self) -> Vec<Verdict> {
        let Self { wrong_data, error } = std::mem::take(self);
        wrong_data.then(|| "wrong-data".into()).into_iter().chain(error).collect()
    }
}

/// The 5 of `bad=5/8`.
pub fn wrong_count(line: &str) -> Option<u64> {
    field(line, "bad")?.split('/').next()?.parse().ok()
}
