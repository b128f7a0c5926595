//! Which of our cases make a call, and what a program uses that none does.

use cuda_driver::description::{Field, Kind, Source};
use recording::{Call, Value, text};
use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

/// A line for each call: its name, what to run, a `;`, and the flags and constants that our cases give it. A `*`
/// stands for the start of a name.
const TABLE: &str = include_str!("coverage.txt");

fn row(call: &str) -> Option<(&'static str, &'static str)> {
    TABLE.lines().find_map(|line| line.strip_prefix(call)?.strip_prefix(' ')?.split_once(';'))
}

fn stands_for(name: &str, flag: &str) -> bool {
    name.strip_prefix('*').map_or(name == flag, |end| flag.ends_with(end))
}

/// The arguments of `cuprobe run` that reach every case with this call. They are empty if most probes make it.
pub fn cases_with(call: &str) -> Option<&'static str> {
    row(call).map(|(cases, _)| cases.trim())
}

/// The calls and flags of a program.
#[derive(Default)]
pub struct Usage {
    /// Each call, alone and with each flag.
    used: BTreeSet<(Rc<str>, String)>,
    /// A quick way to tell that something is in `used`.
    seen: HashSet<(*const cuda_driver::description::Call, Option<(*const Field, u64)>)>,
}

impl Usage {
    pub fn see(&mut self, call: &Call) {
        let Some(description) = call.symbol.description else {
            if !call.symbol.is_private() {
                self.used.insert((call.symbol.base().into(), String::new()));
            }
            return;
        };
        if self.seen.insert((description, None)) {
            self.used.insert((call.symbol.base().into(), String::new()));
        }
        // Every runtime asks for each attribute of the device, and the list would be all noise.
        let only_asks = call.answers().iter().any(|answer| answer.source == Source::Machine);
        for value in call.arguments.iter().filter(|_| !only_asks && call.code() == Some(0)) {
            if let Value {
                field: Some(field @ Field { kind: Kind::Flags(_) | Kind::Constant(_), .. }), ..
            } = value
                && self.seen.insert((description, Some((*field, value.number().unwrap_or(0)))))
            {
                let names = text::word(value);
                let names = names.split('|').filter(|name| name.starts_with("CU"));
                self.used.extend(names.map(|name| (call.symbol.base().into(), name.into())));
            }
        }
    }

    /// The calls that no case makes, then the flags that no case gives to the other calls.
    pub fn untested(&self) -> Vec<String> {
        let (mut calls, mut flags) = (Vec::new(), Vec::new());
        for (call, flag) in &self.used {
            match row(call) {
                None if flag.is_empty() => calls.push(text::without_spaces(call)),
                Some((_, tested))
                    if !flag.is_empty() && !tested.split(' ').any(|name| stands_for(name, flag)) =>
                {
                    flags.push(format!("{call}({flag})"))
                }
                _ => {}
            }
        }
        [calls, flags].concat()
    }
}
