//! A replay that waits after each piece of work, and compares its effect with what the proof saw. It only reads.

use crate::files::Recording;
use crate::mismatch::Mismatch;
use crate::replay::{self, Machine, Onlooker, enough};
use probe_core::contract::Head;
use probe_core::driver::description::{Access, Work};
use probe_core::suite::ColdStart;
use probe_core::{Outcome, Pattern, Stage, Stop, Verdict, say};
use recording::replay::{Call, Check, Data, Effect, Objects, Span, Step};
use std::collections::HashMap;

struct Look {
    last_place: u64,
    /// What the effects' memory held before the current call.
    before: Vec<Vec<u8>>,
    /// The calls that write for the host, each with its description.
    writers: HashMap<u64, (Call, String)>,
}

fn stage_of(call: &Call, objects: &Objects) -> Stage {
    let is_on_host = |access| {
        let values = call.values().into_iter().filter(|value| value.field.access == access);
        values.filter_map(|value| value.reference()).any(|at| objects.is_on_host(at.object))
    };
    match call.symbol.form.work {
        Some(Work::Launch | Work::Graph) => Stage::Launch,
        Some(Work::Memset | Work::Write) => Stage::Memset,
        _ if is_on_host(Access::Writes) => Stage::Readback,
        _ if is_on_host(Access::Reads) => Stage::Upload,
        _ => Stage::Copy,
    }
}

/// Its source and its landing, if it is a plain download.
fn download_of(call: &Call, objects: &Objects) -> Option<(Span, Span)> {
    let (&[source], &[landing]) = (&call.spans(Access::Reads)[..], &call.spans(Access::Writes)[..]) else {
        return None;
    };
    (!objects.is_on_host(source.object) && objects.is_on_host(landing.object)).then_some((source, landing))
}

/// Whether our own downloads can be believed: of what an upload has written, or else a memset. Each is done twice, since
/// a layer may give the first download's data again.
fn can_read(machine: &mut Machine, bytes: usize) -> Outcome<bool> {
    let (driver, bytes) = (machine.cold.driver, bytes.min(4 << 20));
    let address = driver.mem_alloc(bytes)?;
    let (mut reads_uploads, mut reads_memsets) = (true, true);
    for round in [1, 2] {
        let known: Vec<_> = (0..bytes).map(|index| (index % 251) as u8 + round).collect();
        driver.copy_bytes_to_device(address, &known)?;
        reads_uploads &= machine.read_at(address, bytes)? == known;
        driver.memset_8(address, 0x3c + round, bytes)?;
        reads_memsets &= machine.read_at(address, bytes)? == vec![0x3c + round; bytes];
    }
    Ok(reads_uploads || reads_memsets)
}

fn blame(machine: &Machine, call: &str, stage: Stage, pattern: Pattern, details: &str) -> Stop {
    say!("{} {call} stage={} pattern={} {details}", Head::Diag, stage.name(), pattern.name());
    machine.cold.fail(Verdict::WrongData { stage, pattern })
}

pub fn known_effects(call: &Call) -> impl Iterator<Item = (usize, &Effect)> {
    call.effects.iter().enumerate().filter(|(_, effect)| effect.data.is_some())
}

impl Onlooker for Look {
    fn before(&mut self, machine: &mut Machine, step: &Step) -> Outcome {
        if machine.place > self.last_place {
            return Err(enough());
        }
        self.before.clear();
        if let Some(call) =
            step.call().filter(|call| call.changes_memory() && !machine.order.has_open_capture())
        {
            for (_, effect) in known_effects(call) {
                self.before.push(machine.read(effect.span)?);
            }
        }
        Ok(())
    }

    fn after(&mut self, machine: &mut Machine, step: &Step) -> Outcome {
        let Some(call) = step.call().filter(|call| call.changes_memory()) else { return Ok(()) };
        self.writers.insert(call.number, (call.clone(), machine.objects.describe(call)));
        if !machine.wait_for_all(call.thread)? {
            return Ok(());
        }
        if let Some((source, landing)) = download_of(call, &machine.objects) {
            let (expected, got) = (machine.read(source)?, machine.read_host(landing));
            if got != expected && can_read(machine, got.len())? {
                let mismatch = Mismatch { got, expected: Some(expected) };
                let (pattern, details) = (mismatch.pattern(None), mismatch.details());
                return Err(blame(
                    machine,
                    &machine.objects.describe(call),
                    Stage::Readback,
                    pattern,
                    &details,
                ));
            }
        }
        for ((index, effect), before) in known_effects(call).zip(&self.before) {
            let got = machine.read(effect.span)?;
            if Some(Data::of(&got)) == effect.data {
                continue;
            }
            let mismatch = Mismatch { got, expected: None };
            let (pattern, details) = (mismatch.pattern(Some(before)), mismatch.details());
            if machine.read(effect.span)? != mismatch.got || !can_read(machine, mismatch.got.len())? {
                say!(
                    "{} downloads are wrong, even of data that has not changed or has just been put there",
                    Head::Hint
                );
                return Err(blame(machine, "symbol=cuMemcpyDtoH_v2", Stage::Readback, pattern, &details));
            }
            machine.cold.leave_note(&format!("{} {index}", machine.place));
            let place = format!("memory={}+{:#x} {details}", effect.span.object, effect.span.start);
            let stage = stage_of(call, &machine.objects);
            return Err(blame(machine, &machine.objects.describe(call), stage, pattern, &place));
        }
        Ok(())
    }

    /// All effects so far were right, as far as they are known.
    fn wrong_data(&mut self, machine: &mut Machine, check: &Check, mismatch: Mismatch) -> Outcome {
        let Some((call, description)) = self.writers.get(&check.call) else { return Err(enough()) };
        let mut stage = stage_of(call, &machine.objects);
        if download_of(call, &machine.objects).is_some() && can_read(machine, mismatch.got.len())? {
            stage = Stage::Unknown;
            say!(
                "{} the download is faithful, so the fault lies in earlier work whose effect is not known",
                Head::Hint
            );
        }
        Err(blame(machine, description, stage, mismatch.pattern(None), &mismatch.details()))
    }
}

/// Its note has the place of the call to blame, and which of its effects is wrong. There is none if a check is to blame.
pub fn replay(cold: &ColdStart, recording: &Recording, last_place: u64) -> Outcome {
    replay::play(cold, recording, &mut Look { last_place, before: Vec::new(), writers: HashMap::new() })
}
