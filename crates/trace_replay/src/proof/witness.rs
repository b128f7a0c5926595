//! One replay of a proof. It goes on after each difference, and writes them all down.

use super::regions::Regions;
use super::survey::Survey;
use crate::mismatch::Mismatch;
use crate::replay::{Complaint, Machine, Onlooker};
use probe_core::Outcome;
use recording::replay::placement::Placement;
use recording::replay::pools::Pools;
use recording::replay::proof::{Deviation, MOST_LEFT_OUT, Sightings};
use recording::replay::{Call, Check, Data, Step, differences, digest};

/// What a replay does about the effects of work.
#[derive(Clone, Copy)]
pub enum Effects<'a> {
    Ignores,
    Finds(&'a Pools),
    ComparesWith(&'a Sightings),
}

pub struct Witness<'a> {
    /// For fresh device memory.
    fill: Option<u8>,
    effects: Effects<'a>,
    regions: Regions,
    survey: Option<Survey>,
    has_shifted_addresses: bool,
    pub sightings: Sightings,
}

impl<'a> Witness<'a> {
    pub fn new(fill: Option<u8>, effects: Effects<'a>) -> Witness<'a> {
        Witness {
            fill,
            effects,
            regions: Regions::default(),
            survey: None,
            has_shifted_addresses: false,
            sightings: Sightings::default(),
        }
    }

    fn look_at(&mut self, machine: &mut Machine, call: &Call, fill: u8) -> Outcome {
        let context = machine.order.context_of(call.thread);
        match (self.effects, &mut self.survey) {
            (Effects::Finds(pools), Some(survey)) if survey.context == context => {
                let parts_of = |region| pools.parts_to_watch(region, call.number);
                let effects = survey.changes(machine, &self.regions.ready, &parts_of, fill)?;
                self.sightings.effects.insert(call.number, effects);
            }
            (Effects::ComparesWith(first), _) => {
                for effect in first.effects.get(&call.number).into_iter().flatten() {
                    if effect.data.is_some() && Some(Data::of(&machine.read(effect.span)?)) != effect.data {
                        self.sightings.wrong_effects.entry(call.number).or_default().push(effect.clone());
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Onlooker for Witness<'_> {
    fn after(&mut self, machine: &mut Machine, step: &Step) -> Outcome {
        let Some(fill) = self.fill else { return Ok(()) };
        machine.placement.get_or_insert_with(|| Placement::varied_by(fill));
        let is_in_a_context = step.call().is_some_and(|call| machine.order.context_of(call.thread).is_some());
        if is_in_a_context && !std::mem::replace(&mut self.has_shifted_addresses, true) {
            // The system may give each process the same addresses. Then one that was not moved would go unnoticed.
            machine.cold.driver.mem_alloc(usize::from(1 + fill % 8) << 21)?;
        }
        for region in self.regions.follow(machine, step, fill)? {
            if matches!(self.effects, Effects::Finds(_)) && self.survey.is_none() {
                self.survey = Some(Survey::new(machine, region.context)?);
            }
            if let Some(survey) = self.survey.as_mut().filter(|survey| survey.context == region.context) {
                survey.add(machine, region.span)?;
            }
        }
        let Some(call) = step.call().filter(|call| call.changes_memory()) else { return Ok(()) };
        if !matches!(self.effects, Effects::Ignores) && machine.wait_for_all(call.thread)? {
            self.look_at(machine, call, fill)?;
        }
        Ok(())
    }

    fn wrong_data(
        &mut self,
        machine: &mut Machine,
        _: &Check,
        Mismatch { got, expected }: Mismatch,
    ) -> Outcome {
        let mut ranges = differences(&got, &expected.unwrap_or_default(), 0);
        if ranges.is_empty() || ranges.len() > MOST_LEFT_OUT {
            ranges = std::iter::once(0..got.len()).collect();
        }
        let ranges = ranges.into_iter().map(|range| range.start as u64..range.end as u64).collect();
        self.sightings.wrong_checks.insert(machine.place, Deviation { digest: digest(&got), ranges });
        Ok(())
    }

    fn wrong_query(&mut self, _: &mut Machine, call: &Call, _: Complaint) -> Outcome {
        self.sightings.wrong_queries.insert(call.number);
        Ok(())
    }
}
