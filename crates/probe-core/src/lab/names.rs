//! Names that a probe makes up while it runs.

use std::sync::{Mutex, PoisonError};

/// Interns `name`: each distinct name is leaked once, so a loop does not use ever more memory.
pub(crate) fn keep(name: &str) -> &'static str {
    static KEPT: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = kept.iter().find(|known| **known == name) {
        return known;
    }
    let new = &*String::from(name).leak();
    kept.push(new);
    new
}

/// Whether a line could hold this name as one of its words.
pub(crate) fn is_one_word(name: &str) -> bool {
    !name.is_empty() && !name.contains(char::is_whitespace)
}
