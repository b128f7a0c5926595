//! When two failures count as the same one. It depends on what differs between the two, so there are several rules.
//!
//! None of them looks at the pattern of wrong data, which varies with the data, the sizes and the timing.

use super::damage::{Pattern, Stage};
use super::lines::field;
use super::verdict::Verdict;
use crate::driver::abi::base_name;

/// Within one run of a probe. Nothing else differs, so everything else must be equal.
pub fn is_same_in_one_run(one: &Verdict, other: &Verdict) -> bool {
    match (one, other) {
        (Verdict::WrongData { stage, .. }, Verdict::WrongData { stage: other, .. }) => stage == other,
        _ => one == other,
    }
}

/// For a script and a smaller one. The original's stage does not count if it is unknown, or if the data was junk,
/// which a long script may blame on the wrong step.
pub fn is_same_after_shrinking(original: &Verdict, smaller: &Verdict) -> bool {
    match (original, smaller) {
        (
            Verdict::WrongData { stage: Stage::Unknown, .. }
            | Verdict::WrongData { pattern: Pattern::Junk, .. },
            Verdict::WrongData { .. },
        ) => true,
        _ => is_same_in_one_run(original, smaller),
    }
}

/// For a search that meets a failure beside one that it knows. The stage never counts, since the known fault
/// misleads the diagnosis.
pub fn is_same_beside_a_known_fault(known: &Verdict, new: &Verdict) -> bool {
    matches!((known, new), (Verdict::WrongData { .. }, Verdict::WrongData { .. })) || known == new
}

/// For the rate of a script's failure. Only the first word counts, since a fault that comes and goes may show in
/// another call, or mislead the diagnosis.
pub fn is_same_for_a_rate(original: &Verdict, repeated: &Verdict) -> bool {
    original.kind() == repeated.kind()
}

/// Between runs, which may differ in their route and their driver. Each must fit the other's [`lasting_words`].
pub fn is_same_across_runs(one: &Verdict, other: &Verdict) -> bool {
    let fits = |words_of, verdict| words_fit(&lasting_words(words_of, &[PLACE, MANNER].concat()), verdict);
    one == other || (fits(one, other) && fits(other, one))
}

/// The fields that say where a failure struck.
pub const PLACE: [&str; 4] = ["stage", "call", "name", "reason"];
/// The fields that say how it failed.
pub const MANNER: [&str; 4] = ["expected", "code", "signal", "exit"];
/// Stands for a first word that is not one of ours, as in `kind=mismatch`.
pub const OTHER_KIND: &str = "kind";

/// The first word of a verdict and those of these fields that it has, as in `wrong-data stage=launch`.
pub fn lasting_words(verdict: &Verdict, keys: &[&str]) -> String {
    let text = verdict.to_string();
    let mut words = vec![verdict.kind().to_owned()];
    for &key in keys {
        if let Some(value) = field(&text, key).filter(|value| !is_unknown_stage(key, value)) {
            words.push(format!("{key}={value}"));
        }
    }
    words.join(" ")
}

/// Whether the verdict has each of these words. An unknown stage, on either side, fits any. So does another form of
/// the same call, since the route and the driver's version choose the form.
pub fn words_fit(words: &str, verdict: &Verdict) -> bool {
    let text = verdict.to_string();
    words.split_whitespace().all(|word| match word.split_once('=') {
        Some((OTHER_KIND, wanted)) if wanted.eq_ignore_ascii_case(verdict.kind()) => true,
        Some((key, wanted)) if !word.eq_ignore_ascii_case(verdict.kind()) => {
            // Another program's wrong data has no stage, which is as good as an unknown one.
            let found = field(&text, key).or((verdict.kind() == "wrong-data").then_some("unknown"));
            found.is_some_and(|found| {
                found.eq_ignore_ascii_case(wanted)
                    || (key == "call"
                        && found.starts_with("cu")
                        && base_name(found).eq_ignore_ascii_case(base_name(wanted)))
                    || is_unknown_stage(key, found)
                    || is_unknown_stage(key, wanted)
            })
        }
        _ => word.eq_ignore_ascii_case(verdict.kind()),
    })
}

fn is_unknown_stage(key: &str, value: &str) -> bool {
    key == "stage" && value == "unknown"
}
