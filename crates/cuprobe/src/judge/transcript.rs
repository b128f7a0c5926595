//! All that is remembered of a program's output, however long it was.

use super::account::Account;
use crate::machine::process::Stream;
use std::collections::VecDeque;

const MOST_LAST_LINES: usize = 10;

#[derive(Default)]
pub struct Transcript {
    of_output: Account,
    /// Kept up only until standard output shows a beginning, since it no longer counts after that.
    of_both_streams: Account,
    last_lines: VecDeque<String>,
}

impl Transcript {
    pub fn read(&mut self, line: &str, stream: Stream) {
        if stream == Stream::Output {
            self.of_output.read(line);
        }
        if !self.of_output.has_begun {
            self.of_both_streams.read(line);
        }
        if self.last_lines.len() == MOST_LAST_LINES {
            self.last_lines.pop_front();
        }
        self.last_lines.push_back(line.into());
    }

    /// The account that counts, and the last lines. A program that is known to give its account on standard
    /// output is judged by that alone, since a layer may log anything on standard error.
    pub(super) fn finish(self, is_ours: bool) -> (Account, Vec<String>) {
        let account = if is_ours || self.of_output.has_begun { self.of_output } else { self.of_both_streams };
        (account, self.last_lines.into())
    }
}
