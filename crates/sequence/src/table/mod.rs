//! The fixed cases. Each is a script, and tests one promise.

mod ladders;
mod ordering;
mod participants;

pub struct Case {
    pub name: String,
    pub claim: String,
    /// The text of a valid script.
    pub script: String,
    /// For an ordering case: the same work without its wait, which should show the race.
    pub control: Option<String>,
    pub fault: Fault,
}

impl Case {
    /// The most unusual thing that it uses. Where that hangs, the cases without it may still run.
    pub fn family(&self) -> &'static str {
        let families = ["callback", "capture", "thread", "mapped", "registered", "managed", "delay"];
        families.into_iter().find(|word| self.script.contains(word)).unwrap_or("plain")
    }
}

/// The arguments of `TestCase::catches`: a fault that is aimed at a case, and how its verdict must start.
pub type Fault = (&'static str, &'static str);

/// Leaves the texts out of a release build.
#[inline(always)]
const fn aimed(fault: &'static str, verdict: &'static str) -> Fault {
    if cfg!(debug_assertions) { (fault, verdict) } else { ("", "") }
}

/// Users name these in their scripts and files, so a released name keeps its meaning.
pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    ordering::add_cases(&mut cases);
    ladders::add_cases(&mut cases);
    cases
}
