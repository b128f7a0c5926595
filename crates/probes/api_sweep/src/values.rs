//! What a recipe's words stand for.

use crate::bench::Bench;
use crate::recipe::{CallStep, Word};
use crate::{API_SWEEP_LZ4_PROGRAM, API_SWEEP_PROGRAM, API_SWEEP_ZSTD_PROGRAM, callbacks};
use probe_core::driver::described::{Given, Setting};
use probe_core::driver::{lasting_copy, memory_file_with_path};
use probe_core::harness::ImageKind;
use probe_core::{Outcome, Stop};
use std::io::Write;
use std::ops::RangeInclusive;

/// A word that needs no variable: a number, or the name of a constant. A number with a point is a float's bits.
pub fn literal(word: Word) -> Option<Given> {
    let whole = match word.strip_prefix("0x") {
        Some(hex) => i64::from_str_radix(hex, 16).ok(),
        None => word.parse().ok(),
    };
    let float = || word.contains('.').then(|| word.parse::<f32>().ok()).flatten();
    let is_constant = !word.contains(['+', '*']) && word.contains(|letter: char| letter.is_ascii_uppercase());
    match whole.or_else(|| Some(float()?.to_bits().into())) {
        Some(number) => Some(Given::Number(number as u64)),
        None if word == "null" => Some(Given::Null),
        None => is_constant.then_some(Given::Constant(word)),
    }
}

/// The variables that no recipe makes.
pub const BUILT_IN: [Word; 12] = [
    "fresh",
    "device",
    "context",
    "ordinal",
    "cuda_version",
    "image",
    "fatbin",
    "ptx",
    "image_file",
    "ptx_file",
    "empty_file",
    "file_bytes",
];

impl Bench<'_> {
    pub fn settings_of(&mut self, call: &CallStep) -> Outcome<Vec<Setting>> {
        let mut settings = Vec::new();
        for &(key, word) in &call.settings {
            settings.push((key, self.value_of(word)?));
        }
        Ok(settings)
    }

    pub fn value_of(&mut self, word: Word) -> Outcome<Given> {
        if let Some(list) = word.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            return Ok(Given::List(list.split(',').map(|word| self.value_of(word)).collect::<Outcome<_>>()?));
        }
        if let Some(text) = word.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            return Ok(Given::Number(self.address_for(text.as_bytes())));
        }
        if let Some(value) = literal(word) {
            return Ok(value);
        }
        if let Some((left, right)) = word.rsplit_once('+') {
            return Ok(Given::Number(self.number_of(left)?.wrapping_add(self.number_of(right)?)));
        }
        if let Some((left, right)) = word.rsplit_once('*') {
            return Ok(Given::Number(self.number_of(left)?.wrapping_mul(self.number_of(right)?)));
        }
        self.variable(word)
    }

    pub fn number_of(&mut self, word: Word) -> Outcome<u64> {
        match self.value_of(word)? {
            Given::Number(number) => Ok(number),
            other => panic!("`{word}` is {other:?}, and no number"),
        }
    }

    /// From `4`, `1..8` or `1..`. Both ends are included.
    pub fn range_of(&mut self, word: Word) -> Outcome<RangeInclusive<i64>> {
        let (first, last) = word.split_once("..").unwrap_or((word, word));
        let last = if last.is_empty() { i64::MAX } else { self.number_of(last)? as i64 };
        Ok(self.number_of(first)? as i64..=last)
    }

    /// The values of an `each`, among which may be ranges.
    pub fn each_value(&mut self, words: &[Word]) -> Outcome<Vec<Given>> {
        let mut values = Vec::new();
        for word in words {
            if word.contains("..") {
                values.extend(self.range_of(word)?.map(|number| Given::Number(number as u64)));
            } else {
                values.push(self.value_of(word)?);
            }
        }
        Ok(values)
    }

    /// Where a copy of these bytes lies, with a zero after it.
    pub fn address_for(&mut self, bytes: &[u8]) -> u64 {
        if let Some((address, _)) = self.lasting.texts.iter().find(|(_, known)| known == bytes) {
            return *address;
        }
        let address = lasting_copy(bytes) as u64;
        self.lasting.texts.push((address, bytes.into()));
        address
    }

    /// A variable that has no value yet gets it from the fixture of its name.
    fn variable(&mut self, name: Word) -> Outcome<Given> {
        let known = |bench: &Self| {
            let mut all = bench.lasting.variables.iter().chain(&bench.variables);
            all.rfind(|(known, _)| *known == name).map(|(_, value)| value.clone())
        };
        if let Some(value) = known(self) {
            return Ok(value);
        }
        if BUILT_IN.contains(&name) {
            return self.built_in(name).map(Given::Number);
        }
        if let Some(address) = callbacks::named(name) {
            return Ok(Given::Number(address));
        }
        self.follow_fixture(self.book.fixture(name).unwrap_or_else(|| panic!("nothing is called {name}")))?;
        Ok(known(self).expect("a fixture sets the variable of its name"))
    }

    fn built_in(&mut self, name: Word) -> Outcome<u64> {
        let run = self.run;
        let image = || run.image_of(&API_SWEEP_PROGRAM, run.flags().image);
        let ptx = || run.image_of(&API_SWEEP_PROGRAM, Some(ImageKind::Ptx));
        Ok(match name {
            "fresh" => run.key().into(),
            "device" => run.device().number() as u64,
            "context" => run.primary_context().address(),
            "ordinal" => run.flags().device as u64,
            "cuda_version" => run.cuda_version() as u64,
            "image" => self.address_for(image()?),
            // As CUDA 13 compresses it, if the driver can read that.
            "fatbin" if run.cuda_version() >= 12040 => {
                self.address_for(run.image_of(&API_SWEEP_ZSTD_PROGRAM, run.flags().image)?)
            }
            "fatbin" => self.address_for(run.image_of(&API_SWEEP_LZ4_PROGRAM, run.flags().image)?),
            "ptx" => {
                self.variables.push(("ptx_bytes", Given::Number(ptx()?.len() as u64 + 1)));
                self.address_for(ptx()?)
            }
            "image_file" => self.path_of_file_with(image()?)?,
            "ptx_file" => self.path_of_file_with(ptx()?)?,
            "empty_file" => self.path_of_file_with(b"")?,
            "file_bytes" => {
                self.files.last().and_then(|file| file.metadata().ok()).map_or(0, |file| file.len())
            }
            _ => unreachable!("{name} is not built in"),
        })
    }

    /// A probe writes no file, so this one lies in memory.
    fn path_of_file_with(&mut self, contents: &[u8]) -> Outcome<u64> {
        let make = || {
            let (mut file, path) = memory_file_with_path()?;
            file.write_all(contents)?;
            std::fs::File::open(&path).map(|_| (file, path))
        };
        let (file, path) = make().map_err(|error| {
            Stop::Skip(format!("the system gives no file in memory under /proc: {error}"))
        })?;
        self.files.push(file);
        Ok(self.address_for(path.as_bytes()))
    }
}
