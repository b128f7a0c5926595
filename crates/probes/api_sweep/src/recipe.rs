//! Reads the text of `recipes/`. It is part of this program, so a mistake in it is a panic.
//!
//! # A recipe
//!
//! Each file is one family of cases.
//!
//! ```text
//! case cuMemHostGetFlags: Pinned memory has the flags that it was made with
//!     each flags = PORTABLE WRITECOMBINED
//!     cuMemHostAlloc bytes=16384 flags=flags
//!     finally cuMemFreeHost host=host
//!     cuMemHostGetFlags host=host -> flags&flags
//! ```
//!
//! A call's line sets arguments and members by their names in the rows. A handle that is not set is the variable
//! that is called after its kind, and all else is zero. What a call makes becomes a variable; a handle is
//! destroyed at the end. A value is a number, a constant without its prefix, `null`, a `"text"`, a `[list]`, a
//! variable, or a sum or product of them.
//!
//! After `->` comes what each output must be:
//!
//! - `key=value`, `key=1..8`, `key!=value`, `key&bits`: Must be that; lie in that range; differ; have those bits.
//! - `key:name`: Becomes that variable.
//! - `key?`: May stay unwritten.
//!
//! The other kinds of line:
//!
//! - `CALL fails`, `CALL fails CODE`, `try CALL`, `poll CALL`: It must be refused; may be; is repeated while it
//!   is not ready.
//! - `finally CALL`, `if-stopped CALL`: It is made at the end; only if the case is skipped half-way.
//! - `each NAME = A B`, `let NAME = A`: The rest runs once for each value; with this one.
//! - `device NAME = ADDRESS`, `host NAME = ADDRESS`: A buffer of 16 KiB with fresh data. For the host, `new`
//!   allocates it.
//! - `expect TO copy FROM`, `mix FROM`, `fill VALUE`, `store VALUE` or `unchanged`: What a buffer should hold.
//!   `bytes=`, `rows=`, `width=`, `key=` and the pitches say more.
//! - `check NAME`, `called DATA N`, `holds NAME = RANGE`: Checks a buffer now, and not at the end; a callback's
//!   count; a variable.
//! - `needs ATTRIBUTE`, `cuda 12000`, `real-gpu`, `second-context`, `volta` or `look-ups`; `only-if NAME`:
//!   Otherwise the case is skipped.
//! - `any-answer KEY`, `always-valid KEY`: That argument's odd value may get any answer; is not tried.
//! - `looked-up`: The call comes from `cuGetProcAddress` by either route.
//! - `no-visible-effect`: The case cannot notice a call that does nothing, so its aimed fault is an error.
//!
//! A `fixture` is a recipe that runs when its name is first used, or at `with NAME` or `do NAME`. A `lasting` one
//! runs once in each worker. `define NAME` gives words that `@NAME` stands for. A unit test holds every recipe
//! against the description, but only a real GPU runs them all.

use probe_core::driver::abi::base_name;
use probe_core::{Attribute, Code, Need, packing};

pub type Word = &'static str;

#[derive(Default)]
pub struct Book {
    pub cases: Vec<Recipe>,
    pub fixtures: Vec<Recipe>,
    /// What each `@name` stands for.
    definitions: Vec<(Word, Vec<Word>)>,
}

/// A case, or a fixture.
#[derive(Default)]
pub struct Recipe {
    pub name: Word,
    pub claim: Word,
    /// The name of its file.
    pub family: Word,
    /// For a fixture: whether it is made once in each worker, and never undone.
    pub is_lasting: bool,
    pub needs: Vec<Need>,
    /// False if no program could tell that the call had done nothing.
    pub has_visible_effect: bool,
    /// Whether its call is looked up, even by the direct route.
    pub is_looked_up: bool,
    /// The arguments for whose odd value any answer will do.
    pub any_answer: Vec<Word>,
    /// The arguments that must never get an odd value.
    pub always_valid: Vec<Word>,
    pub lines: Vec<Line>,
}

pub struct Line {
    pub number: usize,
    pub words: Vec<Word>,
    pub step: Step,
}

pub enum Step {
    Call(CallStep),
    /// A call that undoes something, at the end of the scope.
    Finally(CallStep),
    /// The same, but only if the case is skipped or blocked half-way.
    IfStopped(CallStep),
    /// The rest of the recipe runs once for each value, in a scope of its own.
    Each(Word, Vec<Word>),
    Let(Word, Word),
    /// Makes these fixtures now, and not at their first use.
    With(Vec<Word>),
    /// Follows a fixture's recipe, even if that has been done before.
    Do(Word),
    /// Skips the case if the variable is zero.
    OnlyIf(Word),
    DeviceBuffer(Word, Word),
    HostBuffer(Word, Word),
    Expect {
        target: Word,
        change: Word,
        source: Word,
        options: Vec<(Word, Word)>,
    },
    Check(Word),
    /// Callbacks must get this argument that many times.
    Called(Word, Word),
    /// The two values must be equal, or the first must lie in a range.
    Holds(Word, Word),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Demand {
    Succeeds,
    /// It is repeated while it says "not ready".
    SucceedsInTime,
    /// With this code, or with any that leaves the context alive.
    Fails(Option<Code>),
    /// Success, or any error that leaves the context alive.
    Returns,
}

pub struct CallStep {
    /// Without an ending such as `_v2`, it stands for every form.
    pub name: Word,
    pub settings: Vec<(Word, Word)>,
    pub answers: Vec<Word>,
    pub demand: Demand,
}

impl Book {
    pub fn read() -> Book {
        let files = packing::unpack(include_bytes!(concat!(env!("OUT_DIR"), "/recipes")), usize::MAX)
            .expect("the build has packed them");
        let files: Word = String::from_utf8(files).expect("the build has read them as text").leak();
        let mut book = Book::default();
        for file in files.split('\0') {
            let (family, text) = file.split_once('\n').expect("the build has put its name first");
            for paragraph in paragraphs(text) {
                book.read_paragraph(family, &paragraph);
            }
        }
        book
    }

    pub fn fixture(&self, name: &str) -> Option<&Recipe> {
        self.fixtures.iter().find(|fixture| fixture.name == name)
    }

    fn read_paragraph(&mut self, family: Word, lines: &[(usize, Word)]) {
        let (keyword, rest) = lines[0].1.split_once(' ').expect("a heading has a name");
        let (name, claim) = rest.split_once(": ").unwrap_or((rest, ""));
        let mut statements: Vec<(usize, Vec<Word>)> = Vec::new();
        for &(number, line) in &lines[1..] {
            let words = self.words_in(line);
            match statements.last_mut() {
                Some((_, earlier)) if line.starts_with("        ") => earlier.extend(words),
                _ => statements.push((number, words)),
            }
        }
        if keyword == "define" {
            return self
                .definitions
                .push((name, statements.into_iter().flat_map(|(_, words)| words).collect()));
        }
        let is_lasting = keyword == "lasting";
        let mut recipe =
            Recipe { name, claim, family, is_lasting, has_visible_effect: true, ..Recipe::default() };
        for (number, words) in statements {
            recipe.add(number, words);
        }
        match keyword {
            "case" => self.cases.push(recipe),
            "fixture" | "lasting" => self.fixtures.push(recipe),
            _ => panic!("`{keyword}` starts no paragraph"),
        }
    }

    fn words_in(&self, line: Word) -> Vec<Word> {
        let mut words = Vec::new();
        for word in line.split_whitespace() {
            match word.strip_prefix('@') {
                Some(name) => {
                    let definition = self.definitions.iter().find(|(defined, _)| *defined == name);
                    words.extend(&definition.unwrap_or_else(|| panic!("{word} is not defined")).1);
                }
                None => words.push(word),
            }
        }
        words
    }
}

/// Each heading with its indented lines, and their numbers.
fn paragraphs(text: Word) -> Vec<Vec<(usize, Word)>> {
    let mut paragraphs: Vec<Vec<_>> = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        if line.is_empty() || line.trim_start().starts_with('#') {
            continue;
        }
        match paragraphs.last_mut() {
            Some(paragraph) if line.starts_with(' ') => paragraph.push((number, line)),
            _ => paragraphs.push(vec![(number, line)]),
        }
    }
    paragraphs
}

impl Recipe {
    /// The call that a case is about. Its name may add a word, as in `cuMemFree.pool_memory`.
    pub fn subject(&self) -> Word {
        self.name.split_once('.').map_or(self.name, |(call, _)| call)
    }

    /// Whether its name is just its call's. Only such a case tries odd arguments, and the others need it to pass.
    pub fn is_plain(&self) -> bool {
        self.name == self.subject()
    }

    /// With an ending such as `_v2`, if the case is about that form alone.
    pub fn subject_as_written(&self) -> Word {
        let is_subject = |line: &Line| match &line.step {
            Step::Call(call) if base_name(call.name) == self.subject() => Some(call.name),
            _ => None,
        };
        self.lines.iter().find_map(is_subject).unwrap_or_else(|| panic!("{} never makes its call", self.name))
    }

    fn add(&mut self, number: usize, words: Vec<Word>) {
        let step = match words[..] {
            ["needs", ref need @ ..] => return self.needs.push(need_of(need)),
            ["no-visible-effect"] => return self.has_visible_effect = false,
            ["looked-up"] => return self.is_looked_up = true,
            ["any-answer", ref names @ ..] => return self.any_answer.extend(names),
            ["always-valid", ref names @ ..] => return self.always_valid.extend(names),
            ["finally", ref call @ ..] => Step::Finally(call_of(call)),
            ["if-stopped", ref call @ ..] => Step::IfStopped(call_of(call)),
            ["each", name, "=", ref values @ ..] => Step::Each(name, values.into()),
            ["let", name, "=", value] => Step::Let(name, value),
            ["with", ref names @ ..] => Step::With(names.into()),
            ["do", name] => Step::Do(name),
            ["only-if", name] => Step::OnlyIf(name),
            ["device", name, "=", address] => Step::DeviceBuffer(name, address),
            ["host", name, "=", address] => Step::HostBuffer(name, address),
            ["expect", target, "unchanged"] => {
                Step::Expect { target, change: "copy", source: target, options: Vec::new() }
            }
            ["expect", target, change, source, ref options @ ..] => {
                Step::Expect { target, change, source, options: pairs_in(options) }
            }
            ["check", name] => Step::Check(name),
            ["called", data, times] => Step::Called(data, times),
            ["holds", name, "=", allowed] => Step::Holds(name, allowed),
            _ => Step::Call(call_of(&words)),
        };
        self.lines.push(Line { number, words, step });
    }
}

fn need_of(words: &[Word]) -> Need {
    match *words {
        ["real-gpu"] => Need::RealGpu,
        ["second-context"] => Need::SecondContext,
        ["look-ups"] => Need::AnySymbol(&["cuGetProcAddress_v2"]),
        ["volta"] => Need::Capability(7),
        ["cuda", version] => Need::Cuda(version.parse().expect("a version is a number such as 12040")),
        [name] => Attribute::named(name).unwrap_or_else(|| panic!("no attribute is called {name}")).into(),
        _ => panic!("nothing can need {words:?}"),
    }
}

fn pairs_in(words: &[Word]) -> Vec<(Word, Word)> {
    let pair = |word: &Word| word.split_once('=').unwrap_or_else(|| panic!("`{word}` lacks its value"));
    words.iter().map(pair).collect()
}

fn call_of(words: &[Word]) -> CallStep {
    let (demand, words) = match words {
        ["try", rest @ ..] => (Demand::Returns, rest),
        ["poll", rest @ ..] => (Demand::SucceedsInTime, rest),
        [rest @ .., "fails"] => (Demand::Fails(None), rest),
        [rest @ .., "fails", name] => {
            let code = Code::named(name).unwrap_or_else(|| panic!("no error is called {name}"));
            (Demand::Fails(Some(code)), rest)
        }
        _ => (Demand::Succeeds, words),
    };
    let mut halves = words[1..].splitn(2, |word| *word == "->");
    let settings = pairs_in(halves.next().unwrap_or_default());
    CallStep { name: words[0], settings, answers: halves.next().unwrap_or_default().into(), demand }
}
