//! Which forms of a call the library has. Each is looked up once in a worker.

use probe_core::contract::Head;
use probe_core::driver::abi::base_name;
use probe_core::driver::described::Form;
use probe_core::driver::description::{CALLS, Call, Handle, Kind, Life, forms_of};
use probe_core::driver::{DefaultStream, Driver, Error};
use probe_core::{Outcome, Run, Stop, say};

/// CUDA 3.2 gave calls 64-bit sizes and addresses. The forms that it replaced work in no context of today.
const WIDENED: i32 = 3020;

/// The forms that a recipe means by this name, newest first. With an ending such as `_v2`, it means that form alone.
pub fn meant_by(name: &str) -> Vec<&'static Call> {
    let all = forms_of(base_name(name));
    let was_widened = all.iter().any(|call| call.version == WIDENED);
    let is_meant = |call: &&Call| match name.contains('_') {
        true => call.symbol == name,
        false => !was_widened || call.version >= WIDENED,
    };
    let forms: Vec<_> = all.iter().rev().copied().filter(is_meant).collect();
    assert!(!forms.is_empty(), "no call is named {name}");
    forms
}

/// The call that destroys this kind of object, and its argument. A node goes with its graph. A context may be
/// retained or created, so its recipe must say how it ends.
pub fn destroyer_of(kind: Handle) -> Option<(&'static str, &'static str)> {
    if matches!(kind, Handle::Node | Handle::Context) {
        return None;
    }
    for call in CALLS {
        for argument in call.arguments {
            if argument.life == Life::Destroyed && matches!(argument.kind, Kind::Handle(own) if own == kind) {
                return Some((base_name(call.symbol), argument.name));
            }
        }
    }
    None
}

/// The first version of CUDA whose drivers all have it. Clusters are dated before their release, which was 11.8.
fn due_from(call: &Call) -> i32 {
    if (11060..11080).contains(&call.version) { 11080 } else { call.version }
}

/// Whether real programs make this call, in this form if they were built for some CUDA from 11.0 on.
pub fn is_in_use(call: &Call) -> bool {
    let replaced_it_earlier = |other: &&Call| (call.version + 1..=11000).contains(&other.version);
    call.is_common && !forms_of(base_name(call.symbol)).iter().any(replaced_it_earlier)
}

#[derive(Default)]
pub struct Library {
    newest: Vec<(&'static str, Form)>,
}

impl Library {
    /// For a call that sets a case up. If the library lacks it, the case is skipped.
    pub fn newest_form(&mut self, run: &Run, name: &'static str) -> Outcome<Form> {
        if let Some((_, form)) = self.newest.iter().find(|(known, _)| *known == name) {
            return Ok(*form);
        }
        for call in meant_by(name) {
            if let Some(form) = run.find_form(call, DefaultStream::Legacy, run.cuda_version())? {
                self.newest.push((name, form));
                return Ok(form);
            }
        }
        Err(lacks(name))
    }
}

/// Every form and twin that the library has, newest first. It may lack them all only if real programs make no
/// such call.
pub fn forms_of_subject(driver: &Driver, api: i32, name: &'static str) -> Outcome<Vec<Form>> {
    let calls = meant_by(name);
    let mut forms = Vec::new();
    for &call in &calls {
        for stream in [DefaultStream::Legacy, DefaultStream::PerThread] {
            forms.extend(driver.find_form(call, stream, api)?);
        }
    }
    let is_there = |call: &Call| forms.iter().any(|form: &Form| form.symbol == call.symbol);
    let is_owed = |call: &Call| is_in_use(call) && !name.contains('_') && due_from(call) <= api;
    let mut lacked = calls.iter().filter(|call| is_owed(call) && !is_there(call));
    if calls.iter().any(|call| is_there(call)) {
        for call in lacked {
            say!("{} {} was not tested: the library lacks that form", Head::Note, call.symbol);
        }
        return Ok(forms);
    }
    let Some(call) = lacked.next() else { return Err(lacks(name)) };
    say!("{} the library lacks this call, and real programs make it", Head::Hint);
    // A symbol that is marked as missing would only skip its case, if it is from CUDA 10 or later.
    Err(Error { missing: false, ..Error::missing(call.symbol) }.into())
}

fn lacks(name: &str) -> Stop {
    Stop::Skip(format!("the library has no symbol {name}"))
}
