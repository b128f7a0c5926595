//! The kind of a failure: as much of its signature as stays the same from one run to the next.

use probe_core::contract::Verdict;
use probe_core::contract::sameness::{MANNER, OTHER_KIND, PLACE, lasting_words, words_fit};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The first word of a signature and some of its fields, as in `wrong-data stage=launch`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Kind(String);

impl Kind {
    pub fn of(signature: &Verdict) -> Self {
        Self(lasting_words(signature, &[PLACE, MANNER].concat()))
    }

    /// Only the stage or the call, for following a bug through versions that may report it differently.
    pub fn place_of(signature: &Verdict) -> Self {
        Self(lasting_words(signature, &PLACE))
    }

    /// From words that [`Kind::check_word`] accepts. Without any, it fits every failure.
    pub fn from_words(words: &[&str]) -> Self {
        Self(words.join(" ").to_lowercase())
    }

    /// Refuses a word that would fit no failure, since it is most likely a typo.
    pub fn check_word(word: &str) -> Result<(), String> {
        const FIRST_WORDS: [&str; 11] = [
            "wrong-data",
            "wrong-value",
            "wrong-error",
            "driver-error",
            "hang",
            "crash",
            "failed",
            "no-status",
            "no-driver",
            "guest-lost",
            "other",
        ];
        let keys = [&PLACE[..], &MANNER, &["pattern", OTHER_KIND]].concat();
        let lower = word.to_lowercase();
        match lower.split_once('=') {
            None if FIRST_WORDS.contains(&&*lower) => Ok(()),
            None => Err(format!("`{word}` is no kind of failure; the kinds are {}", FIRST_WORDS.join(", "))),
            Some((key, value)) if keys.contains(&key) && !value.is_empty() => Ok(()),
            Some(_) => {
                Err(format!("`{word}` is no field of a failure; the fields are {}=", keys.join("=, ")))
            }
        }
    }

    /// As an expectations file has it.
    pub fn as_typed(&self) -> String {
        let mut words: Vec<_> = self.words().map(String::from).collect();
        if let Some(first) =
            words.first_mut().filter(|first| first.contains('=') || Self::check_word(first).is_err())
        {
            *first = format!("{OTHER_KIND}={first}");
        }
        words.retain(|word| Self::check_word(word).is_ok());
        words.join(" ")
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.0.split_whitespace()
    }

    pub fn fits(&self, signature: &Verdict) -> bool {
        words_fit(&self.0, signature)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}
