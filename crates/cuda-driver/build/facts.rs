//! Reads facts.txt, which scripts/read-headers.py has written.

use std::collections::BTreeMap;

type Text = &'static str;

/// A parameter of a call, or a member of a structure.
#[derive(Clone, Copy)]
pub struct Member {
    pub offset: usize,
    /// With a `*` or a `&` in front for each level of pointers.
    pub c_type: Text,
    /// More than 1 for an array.
    pub count: usize,
}

/// One version of a call.
pub struct Form {
    pub symbol: Text,
    pub version: i32,
    pub per_thread: Option<(Text, i32)>,
    pub parameters: Vec<Text>,
}

#[derive(Default)]
pub struct Facts {
    pub forms: Vec<Form>,
    pub layouts: BTreeMap<Text, Vec<Member>>,
    /// The prefix of each enum's constants, and those without it.
    enums: BTreeMap<Text, (Text, Vec<(Text, i64)>)>,
    macros: Vec<(Text, i64)>,
    sizes: BTreeMap<Text, usize>,
}

fn number<T: std::str::FromStr>(text: Text) -> T {
    text.parse().ok().expect("facts.txt has a number here")
}

fn numbered<T: std::str::FromStr>(word: Text) -> Option<(Text, T)> {
    word.split_once([':', '=']).map(|(name, value)| (name, number(value)))
}

fn member(word: Text) -> Member {
    let parts: Vec<_> = word.split(':').collect();
    Member { offset: number(parts[1]), c_type: parts[2], count: number(parts[3]) }
}

impl Facts {
    pub fn read(text: Text) -> Facts {
        let mut facts = Facts::default();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["form", form, per_thread, ref parameters @ ..] => {
                    let (symbol, version) = numbered(form).expect("a form has a version");
                    let per_thread = numbered(per_thread);
                    facts.forms.push(Form { symbol, version, per_thread, parameters: parameters.into() });
                }
                ["layout", name, bytes, ref members @ ..] => {
                    facts.sizes.insert(name, number(bytes));
                    facts.layouts.insert(name, members.iter().copied().map(member).collect());
                }
                ["scalar", name, bytes] => _ = facts.sizes.insert(name, number(bytes)),
                ["enum", name, prefix, ref constants @ ..] => {
                    facts.sizes.insert(name, 4);
                    facts
                        .enums
                        .insert(name, (prefix, constants.iter().copied().filter_map(numbered).collect()));
                }
                ["macro", constant] => facts.macros.extend(numbered(constant)),
                _ => panic!("facts.txt has been edited; run `make facts`"),
            }
        }
        facts
    }

    pub fn form(&self, symbol: &str) -> &Form {
        self.forms
            .iter()
            .find(|form| form.symbol == symbol)
            .unwrap_or_else(|| panic!("the headers have no {symbol}"))
    }

    /// A plain `void` is one byte, as in a buffer.
    pub fn bytes(&self, c_type: &str) -> usize {
        match c_type {
            "c_void" | "c_char" | "u8" => 1,
            "u16" => 2,
            "i32" | "u32" | "f32" => 4,
            "i64" | "u64" | "usize" => 8,
            _ if c_type.starts_with(['*', '&']) => 8,
            _ => *self.sizes.get(c_type).unwrap_or_else(|| panic!("the headers have no type {c_type}")),
        }
    }

    /// The prefix and the constants of an enum, or of the macros that a pattern such as `CU_TRSF_*` matches.
    pub fn constants<'a>(&self, name: &'a str) -> Option<(&'a str, Vec<(Text, i64)>)> {
        let Some(prefix) = name.strip_suffix('*') else { return self.enums.get(name).cloned() };
        let matching =
            self.macros.iter().filter_map(|(name, value)| Some((name.strip_prefix(prefix)?, *value)));
        Some((prefix, Vec::from_iter(matching))).filter(|(_, constants)| !constants.is_empty())
    }

    /// The value of a constant, whose name lacks the prefix of its enum.
    pub fn value(&self, family: &str, name: &str) -> i64 {
        let found =
            self.constants(family).and_then(|(_, all)| all.into_iter().find(|(known, _)| *known == name));
        found.unwrap_or_else(|| panic!("{family} has no constant {name}")).1
    }
}
