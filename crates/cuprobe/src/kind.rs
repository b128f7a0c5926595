//! The kind of a failure: as much of its signature as stays the same from one run to the next.

use probe_core::contract::{Verdict, field};
use probe_core::driver::abi::base_name;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The fields that say where a failure struck.
const PLACE: [&str; 4] = ["stage", "call", "name", "reason"];
/// The fields that say how it failed. The pattern is not among them, since it varies with the data and with timing.
const MANNER: [&str; 4] = ["expected", "code", "signal", "exit"];

/// Stands for a first word that is not one of ours, as in `kind=mismatch`.
const OTHER_KIND: &str = "kind";

/// The first word of a signature and some of its fields, as in `wrong-data stage=launch`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Kind(String);

impl Kind {
    pub fn of(signature: &Verdict) -> Self {
        Self::with_fields(signature, &[PLACE, MANNER].concat())
    }

    /// Only the stage or the call, for following a bug through versions that may report it differently.
    pub fn place_of(signature: &Verdict) -> Self {
        Self::with_fields(signature, &PLACE)
    }

    fn with_fields(signature: &Verdict, keys: &[&str]) -> Self {
        let text = signature.to_string();
        let mut words = vec![signature.kind().to_owned()];
        for &key in keys {
            if let Some(value) = field(&text, key).filter(|value| !is_unknown_stage(key, value)) {
                words.push(format!("{key}={value}"));
            }
        }
        Self(words.join(" "))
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

    /// Whether the signature has each of these words. An unknown stage, on either side, fits any. So does
    /// another form of the same call, since the route and the driver's version choose the form.
    pub fn fits(&self, signature: &Verdict) -> bool {
        let text = signature.to_string();
        self.words().all(|word| match word.split_once('=') {
            Some((OTHER_KIND, wanted)) if wanted.eq_ignore_ascii_case(signature.kind()) => true,
            Some((key, wanted)) if !word.eq_ignore_ascii_case(signature.kind()) => {
                // Another program's wrong data has no stage, which is as good as an unknown one.
                let found = field(&text, key).or((signature.kind() == "wrong-data").then_some("unknown"));
                found.is_some_and(|found| {
                    found.eq_ignore_ascii_case(wanted)
                        || (key == "call"
                            && found.starts_with("cu")
                            && base_name(found).eq_ignore_ascii_case(base_name(wanted)))
                        || is_unknown_stage(key, found)
                        || is_unknown_stage(key, wanted)
                })
            }
            _ => word.eq_ignore_ascii_case(signature.kind()),
        })
    }
}

pub fn is_same_failure(one: &Verdict, other: &Verdict) -> bool {
    one == other || (Kind::of(one).fits(other) && Kind::of(other).fits(one))
}

fn is_unknown_stage(key: &str, value: &str) -> bool {
    key == "stage" && value == "unknown"
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}
