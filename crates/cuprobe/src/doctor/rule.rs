//! What a rule is, and the signs that its evidence is made of.

use super::child::Step;
use super::findings::Findings;
use super::guest::Guest;
use super::kernel::Opening;
use super::log::Message;
use super::words;

/// From evidence to cause to remedy. The texts may hold `{seen}`, and the words of `words.rs`.
pub struct Rule {
    /// All of these must hold.
    pub evidence: &'static [Sign],
    pub cause: &'static str,
    pub remedy: &'static str,
}

/// Rules that exclude each other. Only the first that fits is printed, so the most specific comes first.
pub struct Topic {
    /// Evidence that each of the rules needs.
    pub evidence: &'static [Sign],
    pub rules: &'static [Rule],
}

pub enum Sign {
    /// CUDA stopped in one of these steps.
    FailedIn(&'static [Step]),
    /// A call returned one of these codes.
    Code(&'static [i32]),
    /// The `FAIL` row holds this text.
    FailureSays(&'static str),
    /// The guest is of one of these kinds.
    In(&'static [Guest]),
    /// Always holds. In such a guest, this suspect goes before the others.
    FirstIn(&'static [Guest]),
    /// A message of the kernel module holds this text. `{seen}` is the message.
    Logged(&'static str),
    /// The log has an Xid after which a GPU does no more work. `{seen}` is the message.
    FatalXid,
    /// Opening some device nodes has this result. `{seen}` is their names.
    Nodes(Opening),
    /// A variable of the `variable` rows has a name that starts like this. `{seen}` is its name.
    Variable(&'static str),
    /// This file holds this text.
    FileSays(&'static str, &'static str),
    /// This word of `words.rs` has a value.
    Known(&'static str),
    Holds(fn(&Findings) -> bool),
    Not(&'static Sign),
}

/// The text for `{seen}`, if all the signs hold.
pub fn observe(evidence: &[Sign], found: &Findings) -> Option<String> {
    evidence.iter().map(|sign| sign.observe(found)).collect()
}

impl Rule {
    pub fn is_first_in(&self, found: &Findings) -> bool {
        self.evidence.iter().any(|sign| matches!(sign, Sign::FirstIn(guests) if is_any(guests, found)))
    }
}

impl Sign {
    /// `None` if the sign does not hold. Otherwise its text for `{seen}`, which is empty for most signs.
    fn observe(&self, found: &Findings) -> Option<String> {
        let startup = &found.startup;
        let holds = match *self {
            Self::Logged(text) => {
                let messages = &found.log.as_ref()?.0;
                return messages.iter().rfind(|message| message.0.contains(text)).map(Message::to_string);
            }
            Self::FatalXid => return found.log.as_ref()?.fatal().map(Message::to_string),
            Self::Nodes(opening) => {
                let nodes = found.nodes.iter().filter(|node| node.opening == opening);
                let names: Vec<_> = nodes.map(|node| node.name.as_str()).collect();
                return (!names.is_empty()).then(|| names.join(" "));
            }
            Self::Variable(start) => {
                return found.system.variables.keys().find(|name| name.starts_with(start)).cloned();
            }
            Self::FailedIn(steps) => startup.obstacle.is_some() && steps.contains(&startup.step),
            Self::Code(codes) => startup.code().is_some_and(|code| codes.contains(&code)),
            Self::FailureSays(text) => words::value("failure", found).is_some_and(|all| all.contains(text)),
            Self::In(guests) => is_any(guests, found),
            Self::FirstIn(_) => true,
            Self::FileSays(path, text) => found.root.text(path).is_some_and(|all| all.contains(text)),
            Self::Known(word) => words::value(word, found).is_some(),
            Self::Holds(test) => test(found),
            Self::Not(sign) => sign.observe(found).is_none(),
        };
        holds.then(String::new)
    }
}

fn is_any(guests: &[Guest], found: &Findings) -> bool {
    guests.iter().any(|guest| guest.describes(found))
}
