//! The table of rules. Each goes from evidence to cause to remedy.
//!
//! To add one:
//!
//! 1. Choose its table. Evidence that shows the cause goes in `library.rs`, `kernel.rs` or `device.rs`, and what
//!    will hurt later in `warnings.rs`. The first rule that fits in each topic is told, so put yours above the
//!    more general ones. Evidence that only fits the cause goes in `suspects.rs`. If no cause is shown, all
//!    suspects that fit are told, and `FirstIn` moves one ahead in certain guests.
//! 2. Write the evidence with the signs in `doctor/rule.rs`. All of them must hold.
//! 3. Write the texts. `{seen}` is the message, nodes or variable that a sign matched, and `doctor/words.rs` has
//!    the other words. Where a command cures the fault, write ``run `COMMAND` ``.
//! 4. Add a test in `crates/testing/black-box/tests/cuprobe/`, and see it fail without the rule. If the remedy
//!    acts on files or variables, use `Chroot::cures`, which runs the printed command in a small root and
//!    requires that CUDA then starts; teach `fixtures/machine_faults.c` to fail while the fault is there.
//!    Otherwise use `doctor` and `blames`, which check the `PROBLEM` lines on a made-up machine.

mod device;
mod kernel;
mod library;
mod suspects;
mod warnings;

use super::rule::{Rule, Sign::Known, Topic};

/// The causes that the evidence proves. Each topic may report one, so that one fault does not hide another.
pub const CAUSES: &[Topic] = &[
    library::NOT_LOADED,
    library::WRONG_ON_WSL,
    library::WRONG,
    device::HIDDEN,
    device::REFUSED,
    kernel::NO_GPU,
    kernel::DENIED,
];
pub use suspects::SUSPECTS;
pub const WARNINGS: &[Topic] = &[warnings::JIT, warnings::XID, warnings::NVML];

/// For a failure with neither a cause nor a suspect.
pub const LAST_RESORT: Topic = Topic {
    evidence: &[],
    rules: &[
        Rule { evidence: &[Known("hint")], cause: "{failure}", remedy: "{hint}" },
        Rule {
            evidence: &[],
            cause: "{failure}",
            remedy: "read `sudo dmesg | grep NVRM` here and on the host, and run cuprobe doctor on the host",
        },
    ],
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::rule::Sign::{self, FatalXid, Logged, Nodes, Not, Variable};
    use crate::doctor::words::{WORDS, fill};

    fn assert_defined(word: &str) {
        assert!(WORDS.iter().any(|(name, _)| *name == word), "words.rs lacks {word}");
    }

    /// A slip here would print "unknown", or keep a rule from ever fitting.
    #[test]
    fn every_word_in_a_rule_has_a_meaning() {
        let topics = || CAUSES.iter().chain(WARNINGS).chain([&LAST_RESORT]);
        let rules = || topics().flat_map(|topic| topic.rules).chain(SUSPECTS);
        for sign in topics().flat_map(|topic| topic.evidence).chain(rules().flat_map(|rule| rule.evidence)) {
            if let Known(word) | Not(Known(word)) = sign {
                assert_defined(word);
            }
        }
        for rule in rules() {
            let sees = |sign: &&Sign| matches!(sign, Logged(_) | FatalXid | Nodes(_) | Variable(_));
            fill(&[rule.cause, rule.remedy].concat(), |word| {
                match word {
                    "seen" => assert_eq!(rule.evidence.iter().filter(sees).count(), 1, "{}", rule.cause),
                    _ => assert_defined(word),
                }
                None
            });
        }
    }
}
