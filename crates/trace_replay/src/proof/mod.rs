//! `--prove`: four replays of a draft on the machine that recorded it, and the recording that comes of them.

mod regions;
mod survey;
mod witness;

use crate::diagnosis::is_a_fault_of_the_gpu;
use crate::files::{Recording, UNCHANGED, create_private};
use crate::options::Options;
use crate::replay::play;
use probe_core::contract::Head;
use probe_core::driver::described::HostBytes;
use probe_core::harness::print_line;
use probe_core::suite::ColdStart;
use probe_core::{CommandLine, Outcome, Report, Trials, Verdict};
use recording::replay::file::{About, Standing, Totals, Writer};
use recording::replay::pools::Pools;
use recording::replay::proof::{Contradiction, Proof, Replays, Sightings, Summary};
use std::fs;
use std::path::Path;
use std::process::ExitCode;
use witness::{Effects, Witness};

/// Neither is a likely value of any type, and they differ in every bit.
const FILLS: [u8; 2] = [0x5b, 0xa4];

struct Prover<'a> {
    draft: &'a Recording,
    /// Until the recording is written there, it carries each replay's sightings.
    path: &'a Path,
}

pub fn prove(command: &CommandLine<Options>, draft: &Recording, path: &Path) -> ExitCode {
    if path.exists() {
        return crate::PROBE.refuse(&format!("{} exists", path.display()));
    }
    let prover = Prover { draft, path };
    command.run_cold(&|cold| prover.replay(cold, None, Effects::Ignores), &|trials, report| {
        let plain = prover.take_sightings(report);
        if let Some(Err(problem)) = plain.map(|plain| prover.finish(trials, plain)) {
            _ = fs::remove_file(path);
            print_line(&format!("PROBLEM {problem}"));
            trials.adopt(&Verdict::Other("unproven".into()));
        }
    })
}

impl Prover<'_> {
    fn replay(&self, cold: &ColdStart, fill: Option<u8>, effects: Effects) -> Outcome {
        if fill == Some(FILLS[1]) {
            // Workers inherit one layout, and data that is made from an address's upper half would seem steady.
            HostBytes::skip_addresses(21 << 30);
        }
        let mut witness = Witness::new(fill, effects);
        play(cold, self.draft, &mut witness)?;
        fs::write(self.path, witness.sightings.to_bytes()).expect("what a replay saw cannot be written");
        Ok(())
    }

    fn take_sightings(&self, report: &Report) -> Option<Sightings> {
        let bytes = fs::read(self.path);
        _ = fs::remove_file(self.path);
        Sightings::from_bytes(&bytes.ok()?).filter(|_| report.verdict == Verdict::Pass)
    }

    fn trial(
        &self,
        trials: &Trials,
        number: u32,
        fill: u8,
        effects: Effects,
    ) -> Result<Sightings, Option<Report>> {
        print_line(&format!("PROVING replay={number}"));
        let report =
            trials.run_cold(trials.timeout(), &|cold| self.replay(cold, Some(fill), effects)).ok_or(None)?;
        self.take_sightings(&report).ok_or(Some(report))
    }

    fn find_effects(&self, trials: &Trials) -> Result<Sightings, Option<Report>> {
        let (mut pools, mut reader) = (Pools::default(), self.draft.reader());
        while let Some(step) = reader.next_step().expect(UNCHANGED) {
            pools.follow(&step);
        }
        let sightings = self.trial(trials, 2, FILLS[0], Effects::Finds(&pools))?;
        if pools.were_watched_enough(&sightings) {
            return Ok(sightings);
        }
        self.trial(trials, 2, FILLS[0], Effects::Finds(&Pools::default()))
    }

    fn replays(&self, trials: &Trials, plain: Sightings) -> Result<Replays, Option<Report>> {
        let first = match self.find_effects(trials) {
            // It takes more memory, and its waits hang a kernel that waits for later work.
            Err(Some(report)) if !is_a_fault_of_the_gpu(&report.verdict) => {
                print_line(&format!(
                    "{} wrong data cannot be traced to its launch, since looking at each ended in: {}",
                    Head::Note,
                    report.verdict
                ));
                self.trial(trials, 2, FILLS[0], Effects::Ignores)?
            }
            other => other?,
        };
        let effects = if first.effects.is_empty() { Effects::Ignores } else { Effects::ComparesWith(&first) };
        let same_fill = self.trial(trials, 3, FILLS[0], effects)?;
        let other_fill = self.trial(trials, 4, FILLS[1], effects)?;
        Ok(Replays { first, same_fill, other_fill, plain })
    }

    /// The error says why there is no recording.
    fn finish(&self, trials: &Trials, plain: Sightings) -> Result<(), String> {
        let replays = self.replays(trials, plain).map_err(|report| {
            report.iter().flat_map(|report| &report.explanation).for_each(|line| print_line(line));
            let verdict = report.map_or(Verdict::InternalError, |report| report.verdict);
            format!("with fresh memory filled, the replay ended in: {verdict}")
        })?;
        let mut proof = Proof::new(replays, self.draft.index.totals);
        let contradiction =
            self.write(&mut proof).map_err(|error| format!("the recording cannot be written: {error}"))?;
        if let Some(Contradiction(check)) = contradiction {
            return Err(format!(
                "every replay gives call {} other data than the program got, so the program has a race, writes \
                 from another thread beside a running kernel, or does what is not recorded, such as work through a \
                 private table",
                check.call
            ));
        }
        let proven = Recording::open(self.path).map_err(|refusal| format!("the recording {refusal}"))?;
        self.summarise(&proof.summary, proven.index.totals)
    }

    fn summarise(&self, summary: &Summary, proven: Totals) -> Result<(), String> {
        if let Some(call) = &summary.first_unsteady {
            print_line(&format!("UNSTEADY {call}"));
        }
        let draft = self.draft.index.totals;
        print_line(&format!(
            "CHECKED results={}/{} bytes={}/{} closing={} effects={}/{} queries_left_out={}",
            summary.checks,
            draft.checks,
            summary.checked_bytes,
            draft.checked_bytes,
            summary.closing_checks,
            proven.calls_with_references,
            proven.calls_with_effects,
            summary.queries_left_out
        ));
        match (summary.checks, summary.closing_checks, draft.checks) {
            (0, 0, 0) => {
                return Err("no result comes back to the host, so a replay could check nothing".into());
            }
            (0, 0, _) => {
                return Err(
                    "every result differs between healthy runs, so a replay could check nothing".into()
                );
            }
            (0, ..) => print_line(&format!(
                "{} none of the program's own results is checked, but only what its steady work has left on the GPU",
                Head::Note
            )),
            _ => {}
        }
        Ok(())
    }

    fn write(&self, proof: &mut Proof) -> std::io::Result<Option<Contradiction>> {
        let (mut reader, mut writer) = (self.draft.reader(), Writer::new(create_private(self.path)?, true)?);
        while let Some(step) = reader.next_step()? {
            match proof.revise(step) {
                Ok(steps) => steps.iter().try_for_each(|step| writer.copy(step, &mut reader))?,
                Err(contradiction) => return Ok(Some(contradiction)),
            }
        }
        writer.finish(&About { standing: Standing::Proven, ..self.draft.index.about.clone() })?;
        Ok(None)
    }
}
