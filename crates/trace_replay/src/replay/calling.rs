//! Making one recorded call, and judging its result and its answers.

use super::Machine;
use super::layout::{Layout, may_be_kept};
use probe_core::contract::Head;
use probe_core::driver::described::{Form, HostBytes, number_in};
use probe_core::driver::description::{Handle, Life, Wait};
use probe_core::driver::{self, Error};
use probe_core::suite::ColdStart;
use probe_core::{Code, Outcome, Route, Verdict, say};
use recording::replay::file::Index;
use recording::replay::{Call, Lookup, Mark, Memory, POISON, Symbol};
use std::collections::HashMap;
use std::time::Instant;

/// A query that has not given what the program got.
pub struct Complaint {
    pub verdict: Verdict,
    /// The details.
    pub line: String,
}

pub struct Entries(HashMap<(&'static str, Option<Lookup>), driver::Result<Form>>);

impl Entries {
    /// Finds them all at the start, as the CUDA runtime does. One that is missing counts only when it is needed.
    pub fn find(cold: &ColdStart, index: &Index) -> Entries {
        let find = |(name, recorded): (&'static str, Option<Lookup>)| {
            let symbol = Symbol::named(name).expect("the reader has found it");
            let usual = Lookup {
                version: symbol.version(),
                flags: if symbol.is_per_thread() { Lookup::PER_THREAD } else { 0 },
            };
            let lookup = match cold.flags.chosen_route {
                Some(Route::Direct) => None,
                Some(_) => recorded.or(Some(usual)),
                None => recorded,
            };
            let form = match lookup {
                Some(Lookup { version, flags }) => {
                    cold.driver.looked_up_form(symbol.form, name, version, flags)
                }
                None => Ok(cold.driver.exported_form(symbol.form, name)),
            };
            form.and_then(|form| form.ok_or(Error::missing(name)))
        };
        Entries(index.symbols.iter().map(|&key| (key, find(key))).collect())
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().rev().fold("0x".into(), |text, byte| format!("{text}{byte:02x}"))
}

impl Machine<'_> {
    pub(super) fn call(&mut self, call: &Call) -> Outcome<Option<Complaint>> {
        let form = match self.entries.0[&(call.symbol.name, call.lookup)] {
            Ok(form) => form,
            Err(_) if call.code.is_none() => return Ok(None),
            Err(error) => return Err(self.explain_absence(call, error)),
        };
        let layout = self.lay_out(call)?;
        let mut code = self.cold.driver.make_laid_out(form, &layout.memory);
        // The program has found the work done, and may rely on that.
        let start = Instant::now();
        while code == Code::NOT_READY && call.has_succeeded() && call.symbol.form.wait == Wait::Polls {
            self.pause_within(start, call.symbol.name)?;
            code = self.cold.driver.make_laid_out(form, &layout.memory);
        }
        let gives_something = layout.outputs.iter().any(|(_, mark)| mark.gives().is_some());
        let mut complaint = self.judge_result(call, code, gives_something)?;
        if code == Code::SUCCESS && complaint.is_none() {
            complaint = self.take_outputs(call, &layout)?;
            self.follow_start_up(call)?;
        }
        if !may_be_kept(call) {
            self.room_for_arguments = Some(layout.memory);
        }
        Ok(complaint)
    }

    fn judge_result(&self, call: &Call, code: Code, gives_something: bool) -> Outcome<Option<Complaint>> {
        let name = call.symbol.name;
        let expected = call.code.or(gives_something.then_some(0)).map(Code);
        let is_harmless = call.is_a_query() && !gives_something && !code.is_sticky();
        let (verdict, expected) = match expected {
            Some(expected) if expected == code => return Ok(None),
            _ if code.is_sticky() => return Err(Error { call: name, code, missing: false }.into()),
            None => return Ok(None),
            Some(Code::NOT_READY) if code == Code::SUCCESS => return Ok(None),
            Some(expected) if is_harmless && self.may_differ_by_version(expected, code) => return Ok(None),
            Some(Code::SUCCESS) if is_harmless && self.cold.has_had_a_context() => {
                (Verdict::DriverError { call: name.into(), code: code.0 }, 0)
            }
            Some(Code::SUCCESS) => {
                return Err(self.explain_failure(call, Error { call: name, code, missing: false }));
            }
            Some(Code(expected)) => {
                (Verdict::WrongError { call: name.into(), expected, code: code.0 }, expected)
            }
        };
        let line = format!("{} call={name} exp={expected} got={}", Head::Wrong, code.0);
        if is_harmless {
            return Ok(Some(Complaint { verdict, line }));
        }
        say!("{line}");
        Err(self.cold.fail(verdict))
    }

    fn take_outputs(&mut self, call: &Call, layout: &Layout) -> Outcome<Option<Complaint>> {
        let (mut complaint, mut is_unwritten) = (None, false);
        for &(offset, mark) in &layout.outputs {
            let expected = match mark {
                Mark::Answers(bytes) => bytes.clone(),
                Mark::AnswersReference(to) => self.value_of(*to).to_le_bytes().into(),
                Mark::AnswersDevice => self.cold.flags.device.to_le_bytes().into(),
                _ => {
                    self.take_object(call, mark, &layout.memory, offset)?;
                    continue;
                }
            };
            let got = layout.memory.read(offset, expected.len());
            if got != expected && complaint.is_none() {
                is_unwritten = got.iter().all(|&byte| byte == POISON) || got.iter().all(|&byte| byte == 0);
                let is_its_own = |own: &Mark| std::ptr::eq(own, mark);
                let value = call.values().into_iter().find(|value| value.marks().any(is_its_own));
                let name =
                    format!("{}.{}", call.symbol.base(), value.map_or("answer", |value| value.field.name));
                let line = format!("{} name={name} exp={} got={}", Head::Wrong, hex(&expected), hex(&got));
                complaint = Some(Complaint { verdict: Verdict::WrongValue { name }, line });
            }
        }
        // Kernels would be given the program's value, where they need this one.
        match call.symbol.base() {
            _ if complaint.is_none() || is_unwritten => Ok(complaint),
            "cuMemHostGetDevicePointer" => {
                Err(self.unfit("mapped memory has another address on this device than on the host"))
            }
            "cuMemAllocPitch" => Err(self.unfit("this driver gives rows another pitch")),
            _ => Ok(complaint),
        }
    }

    fn take_object(&mut self, call: &Call, mark: &Mark, memory: &HostBytes, offset: usize) -> Outcome {
        if let Mark::GivesToken { object, bytes } = *mark {
            let token = memory.read(offset, bytes as usize);
            self.addresses.add_token(object, &token);
            self.tokens.insert(object, token);
            return Ok(());
        }
        let value = number_in(&memory.read(offset, 8));
        if value == 0 || value == u64::from_le_bytes([POISON; 8]) {
            return Err(Error { call: call.symbol.name, code: Code::SUCCESS, missing: false }.into());
        }
        match *mark {
            Mark::Allocates { object, bytes, memory: Memory::Shared } => {
                self.add_host_memory(object, HostBytes::given_by(call.symbol.name, value, bytes as usize)?)
            }
            Mark::Allocates { object, bytes, .. } => {
                self.addresses.add(object, value, bytes);
                self.values.insert(object, value);
            }
            _ => self.values.extend(mark.gives().map(|object| (object, value))),
        }
        Ok(())
    }

    fn follow_start_up(&mut self, call: &Call) -> Outcome {
        if call.symbol.base() == "cuInit" && self.cuda_version.is_none() {
            self.meet_the_gpu()?;
        } else if !self.cold.has_had_a_context() && makes_a_context(call) {
            self.cold.note_context();
        }
        Ok(())
    }
}

pub(super) fn makes_a_context(call: &Call) -> bool {
    call.handle(Handle::Context).is_some_and(|context| context.field.life == Life::Made)
}
