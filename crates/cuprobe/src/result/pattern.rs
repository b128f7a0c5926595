//! How a case is named, and the patterns that stand for several.

use wildmatch::WildMatch;

/// The name of a probe's own result: a port's experiment, or whatever happens outside the cases.
pub const OWN_RESULT: &str = "";

/// `probe/case`, or `probe` for its own result.
pub fn full_name(probe: &str, case: &str) -> String {
    if case == OWN_RESULT { probe.into() } else { format!("{probe}/{case}") }
}

/// A name in which `*` stands for any text and `?` for any one character. Letter case does not count.
#[derive(Clone)]
pub struct Pattern {
    pub text: String,
    matcher: WildMatch,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), matcher: WildMatch::new_case_insensitive(text) }
    }

    pub fn matches(&self, name: &str) -> bool {
        self.matcher.matches(name)
    }

    pub fn has_wildcard(&self) -> bool {
        self.text.contains(['*', '?'])
    }

    /// Greater for a pattern that spells out more of a name.
    pub fn precision(&self) -> usize {
        self.text.chars().filter(|c| !matches!(c, '*' | '?')).count()
    }

    /// Whether it is about this probe alone.
    pub fn names_probe(&self, probe: &str) -> bool {
        self.probe_part().text.eq_ignore_ascii_case(probe)
    }

    /// What stands before the first slash.
    pub fn probe_part(&self) -> Pattern {
        Self::new(self.text.split('/').next().unwrap_or_default())
    }
}
