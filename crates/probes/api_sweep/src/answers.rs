//! Judging what a call has given, by the words after a recipe's `->`.

use crate::bench::Bench;
use crate::recipe::{CallStep, Word};
use probe_core::Outcome;
use probe_core::driver::abi::base_name;
use probe_core::driver::described::{Answer, Answers, Form, Given, has_member};
use probe_core::driver::description::{Kind, Life};

/// One of those words.
pub enum Wish {
    /// `key?`: the driver need not write it, nor its members.
    MayStayUnwritten,
    /// `key:name` gives a variable its value.
    Bind(Word),
    /// `key=value`, `key=first..last` or `key=first..`
    Equals(Word),
    /// `key!=value`
    Differs(Word),
    /// `key&bits`: these bits must be set, and others may be.
    HasBits(Word),
}

pub fn wish_in(word: Word) -> (Word, Wish) {
    let at = word.find(['?', ':', '=', '!', '&']).unwrap_or_else(|| panic!("`{word}` asks for nothing"));
    let (key, rest) = word.split_at(at);
    let wish = match rest.split_at(1) {
        ("?", _) => Wish::MayStayUnwritten,
        (":", name) => Wish::Bind(name),
        ("=", value) => Wish::Equals(value),
        ("&", bits) => Wish::HasBits(bits),
        _ => Wish::Differs(&rest[2..]),
    };
    (key, wish)
}

/// A number of four bytes may be negative, unless it is unsigned.
fn number_of(answer: &Answer) -> i64 {
    match answer.field.kind {
        Kind::Signed | Kind::File => answer.field.signed(answer.number()),
        _ => answer.number() as i64,
    }
}

/// The bytes of an answer that is no number.
fn contents_of(answer: &Answer) -> Option<&[u8]> {
    answer.text().or((answer.bytes.len() > 8).then_some(&answer.bytes))
}

impl Bench<'_> {
    /// Every output must be written in full, what is made must not be null, and the recipe's wishes must hold.
    pub fn check_answers(&mut self, form: Form, step: &CallStep, answers: &Answers) -> Outcome {
        self.check_written(form, step, answers)?;
        for (key, wish) in step.answers.iter().copied().map(wish_in) {
            match (answers.find(key), wish) {
                (_, Wish::MayStayUnwritten) => {}
                (Some(answer), wish) => self.check_wish(form, answer, wish)?,
                // An older form has fewer outputs.
                (None, _) if !has_member(form.call, key) => {}
                (None, _) => self.fail_answer(form, key, "a value", "none")?,
            }
        }
        Ok(())
    }

    pub fn check_written(&self, form: Form, step: &CallStep, answers: &Answers) -> Outcome {
        for answer in &answers.0 {
            let is_excused = |word: &Word| {
                word.strip_suffix('?').is_some_and(|key| answer.path.split('.').any(|name| name == key))
            };
            if !answer.is_written() && !step.answers.iter().any(is_excused) {
                self.fail_answer(form, answer.field.name, "written in full", "unwritten")?;
            }
            if answer.field.life == Life::Made && answer.number() == 0 {
                self.fail_answer(form, answer.field.name, "something new", "null")?;
            }
        }
        if !answers.0.is_empty() && !self.is_in_fixture {
            self.run.pass_by_own_model();
        }
        Ok(())
    }

    pub fn check_wish(&mut self, form: Form, answer: &Answer, wish: Wish) -> Outcome {
        let name = &format!("{}.{}", base_name(form.symbol), answer.field.name);
        let got = number_of(answer);
        match wish {
            Wish::MayStayUnwritten | Wish::Bind(_) => Ok(()),
            Wish::Equals(range) if range.contains("..") => {
                self.run.check_value(name, self.range_of(range)?, got)
            }
            Wish::Equals(word) | Wish::Differs(word) => {
                let (want, got) = self.as_texts(word, answer)?;
                match wish {
                    Wish::Differs(_) if want == got => {
                        self.fail_answer(form, answer.field.name, "another", &got)
                    }
                    Wish::Differs(_) => self.run.check_value(name, &got, &got),
                    _ => self.run.check_value(name, want, got),
                }
            }
            Wish::HasBits(word) => {
                let bits = self.value_of(word)?.bits(answer.field);
                self.run.check_value(name, bits, answer.number() & bits)
            }
        }
    }

    /// What the word stands for and what the answer holds, written alike.
    fn as_texts(&mut self, word: Word, answer: &Answer) -> Outcome<(String, String)> {
        let value = self.value_of(word)?;
        if let (Some(got), Given::Number(address)) = (contents_of(answer), &value) {
            let text = self.lasting.texts.iter().find(|(known, _)| known == address);
            let want = text.map_or(&[][..], |(_, bytes)| bytes);
            return Ok((want.escape_ascii().to_string(), got.escape_ascii().to_string()));
        }
        let bits = match value {
            // The field of a list of bytes is narrower than the number that they hold.
            Given::Number(number) => number & u64::MAX >> (64 - 8 * answer.bytes.len().clamp(1, 8)),
            constant => constant.bits(answer.field),
        };
        Ok((format!("{bits:#x}"), format!("{:#x}", answer.number())))
    }

    pub fn fail_answer(&self, form: Form, output: &str, want: &str, got: &str) -> Outcome {
        self.run.check_value(&format!("{}.{output}", base_name(form.symbol)), want, got)
    }

    /// What a call makes needs no `key:name`: a handle is called after its kind, and an address as in its row.
    pub fn bind_answers(&mut self, step: &CallStep, answers: &Answers) {
        let mut bound = Vec::new();
        for (key, wish) in step.answers.iter().copied().map(wish_in) {
            if let (Wish::Bind(name), Some(answer)) = (wish, answers.find(key)) {
                bound.push((name, answer));
            }
        }
        for answer in answers.0.iter().filter(|answer| answer.field.life == Life::Made) {
            let name =
                if let Kind::Handle(kind) = answer.field.kind { kind.name() } else { answer.field.name };
            if bound.iter().all(|(_, other)| other.path != answer.path) {
                bound.push((name, answer));
            }
        }
        for (name, answer) in bound {
            let number =
                contents_of(answer).map_or(number_of(answer) as u64, |bytes| self.address_for(bytes));
            self.variables.push((name, Given::Number(number)));
        }
    }
}
