//! A message with its number and a checksum, so that one which is lost or damaged on the way is noticed.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Counts the messages of one direction.
#[derive(Default)]
pub struct Envelopes {
    count: u64,
}

impl Envelopes {
    /// One line.
    pub fn seal(&mut self, message: &impl Serialize) -> String {
        let json = serde_json::to_string(message).expect("a message has only plain fields");
        self.count += 1;
        format!("{} {json}\n", label(self.count, &json))
    }

    /// `None` unless this is the next message, and whole.
    pub fn open<T: DeserializeOwned>(&mut self, line: &str) -> Option<T> {
        let (found, json) = line.trim_end().split_once(' ')?;
        if found != label(self.count + 1, json) {
            return None;
        }
        self.count += 1;
        serde_json::from_str(json).ok()
    }
}

fn label(number: u64, json: &str) -> String {
    format!("{number}:{:08x}", crc32fast::hash(json.as_bytes()))
}
