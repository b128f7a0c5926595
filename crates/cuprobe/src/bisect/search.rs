//! Which version to run next, and when to stop. A pure function of the counts so far.
//!
//! One failure proves a version bad. Clean runs only make that unlikely, so the search keeps a probability for
//! each possible boundary, with the failure rate unknown (a uniform prior). Once both ends are measured:
//!
//! 1. Each failing version runs until it has failed 5 times, to estimate the rate. Of two estimates, over all bad
//!    versions and from the one nearest the boundary, the more cautious is taken.
//! 2. The next version is the one that splits the probability most evenly. The search stays there until it fails,
//!    or until it has 14 clean runs and at most a 0.5% chance of being bad: runs are cheap, and switches are not.
//! 3. The search stops when one boundary has 95%. Until then, a version that was called good can be revisited.

const CONFIDENCE: f64 = 0.95;
/// A batch of clean runs ends when this chance remains that the version is bad after all. It is
/// well below 5% because a search has several such batches, and a mistake costs switches.
const DOUBT_TO_MOVE_ON: f64 = 0.005;
/// Enough to show a 20% failure rate, in case the fault is rarer here than where it was measured.
const FEWEST_CLEAN_RUNS: u32 = 14;
const FAILURES_FOR_A_RATE: u32 = 5;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub clean: u32,
    /// Runs with the failure that is being searched for.
    pub bad: u32,
    /// Runs that failed in another way.
    pub other_failures: u32,
    /// It could not be installed or tested.
    pub is_blocked: bool,
    /// Each failure costs a reboot, so one is enough.
    pub is_costly: bool,
}

impl Counts {
    pub fn is_untestable(&self) -> bool {
        self.bad == 0 && (self.is_blocked || self.other_failures > 0)
    }

    /// A few failures give the rate, and show whether another failure merely came first.
    pub fn needs_more_failures(&self, end_runs: u32) -> bool {
        (1..FAILURES_FOR_A_RATE).contains(&self.bad.max(self.other_failures))
            && self.clean < end_runs.saturating_mul(FAILURES_FOR_A_RATE)
            && !(self.is_costly || self.is_blocked)
    }
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Run(usize),
    Done(Answer),
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Boundary(Boundary),
    NeitherEndFails([usize; 2]),
    BothEndsFail([usize; 2]),
    TooFewTestable,
}

/// The change is at one of the versions `first..=last`; all but `last` are untestable.
#[derive(Debug, PartialEq)]
pub struct Boundary {
    pub is_fix: bool,
    pub first: usize,
    pub last: usize,
    pub confidence: f64,
}

pub struct Search<'a> {
    pub versions: &'a [Counts],
    /// Clean runs after which an end counts as not failing.
    pub end_runs: u32,
}

/// The chance that a bad version passes `clean` runs, given a uniform prior on the failure rate
/// and the failures and passes seen on bad versions.
fn chance_to_hide(clean: u32, (failures, passes): (u32, u32)) -> f64 {
    let factor = |k| f64::from(passes + 1 + k) / f64::from(passes + 1 + k + clean);
    (0..=failures).map(factor).product()
}

impl Search<'_> {
    /// `current` is the version that can be run without a switch.
    pub fn next(&self, current: Option<usize>) -> Step {
        if let Some(current) =
            current.filter(|&index| self.versions[index].needs_more_failures(self.end_runs))
        {
            return Step::Run(current);
        }
        let versions = self.versions;
        let can_be_an_end = |counts: &Counts| !counts.is_untestable();
        let ends = match [versions.iter().position(can_be_an_end), versions.iter().rposition(can_be_an_end)] {
            [Some(first), Some(last)] if first < last => [first, last],
            _ => return Step::Done(Answer::TooFewTestable),
        };
        let fails = |index: usize| versions[index].bad > 0;
        let unmeasured = |&index: &usize| !fails(index) && versions[index].clean < self.end_runs;
        let installed_end = current.filter(|index| ends.contains(index));
        if let Some(end) = installed_end.into_iter().chain(ends).find(unmeasured) {
            return Step::Run(end);
        }
        let [first, last] = ends;
        match ends.map(fails) {
            [true, true] => Step::Done(Answer::BothEndsFail(ends)),
            [false, false] => Step::Done(Answer::NeitherEndFails(ends)),
            [false, true] => self.narrow((first..=last).collect(), current),
            [true, false] => self.narrow((first..=last).rev().collect(), current),
        }
    }

    /// `path` leads from the good end to the bad one.
    fn narrow(&self, mut path: Vec<usize>, current: Option<usize>) -> Step {
        let is_fix = path.first() > path.last();
        path.retain(|&index| !self.versions[index].is_untestable());
        let nearest = path.iter().position(|&index| self.versions[index].bad > 0);
        let (open, bad) = path.split_at(nearest.unwrap_or(path.len() - 1));
        let doubts = self.doubts(open, bad);

        let fewest = FEWEST_CLEAN_RUNS.min(self.end_runs);
        for (&index, &doubt) in open.iter().zip(&doubts) {
            let clean = self.versions[index].clean;
            if Some(index) == current && (doubt > DOUBT_TO_MOVE_ON || clean < fewest) {
                return Step::Run(index);
            }
        }
        let (last_good, confidence) = (open[open.len() - 1], 1.0 - doubts[open.len() - 1]);
        if confidence >= CONFIDENCE && self.versions[last_good].clean >= fewest {
            let (first, last) = (last_good.min(bad[0]) + 1, last_good.max(bad[0]));
            return Step::Done(Answer::Boundary(Boundary { is_fix, first, last, confidence }));
        }
        let imbalance = |at: &usize| (doubts[*at] - 0.5).abs();
        let middle = (0..open.len()).min_by(|a, b| imbalance(a).total_cmp(&imbalance(b)));
        Step::Run(middle.filter(|_| confidence < CONFIDENCE).map_or(last_good, |at| open[at]))
    }

    /// For each version that has not failed, the chance that it is bad all the same.
    fn doubts(&self, open: &[usize], bad: &[usize]) -> Vec<f64> {
        let seen = |indices: &[usize]| {
            let counts = indices.iter().map(|&index| self.versions[index]);
            counts.fold((0, 0), |(bad, clean), counts| (bad + counts.bad, clean + counts.clean))
        };
        // The rate may fall towards the boundary, so take the warier of two estimates.
        let rates = [seen(bad), seen(&bad[..1])];
        // An untestable version's share of the prior goes to the next testable one.
        let prior = |at: usize, index: usize| match at.checked_sub(1) {
            Some(before) => index.abs_diff(open[before]) as f64,
            None => 1.0,
        };
        let mut clean_from_here = seen(open).1;
        let mut total = 0.0;
        let mut sums = Vec::new();
        for (at, &index) in open.iter().enumerate() {
            let [pooled, nearest] = rates.map(|rate| chance_to_hide(clean_from_here, rate));
            total += prior(at, index) * pooled.max(nearest);
            sums.push(total);
            clean_from_here -= self.versions[index].clean;
        }
        total += prior(open.len(), bad[0]);
        sums.iter().map(|sum| sum / total).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSIONS: usize = 32;
    const TRIALS_PER_BOUNDARY: usize = 20;

    #[derive(Debug, Default)]
    struct Figures {
        right: f64,
        mean_switches: f64,
        most_switches: u32,
        mean_runs: f64,
    }

    /// The answer, switches and runs of one search, where `rate` gives each version's.
    fn search(rate: impl Fn(usize) -> f64, random: &mut fastrand::Rng) -> (Answer, u32, u32) {
        let mut versions = [Counts::default(); VERSIONS];
        let (mut current, mut switches, mut runs) = (None, 0, 0);
        loop {
            let search = Search { versions: &versions, end_runs: 60 };
            let index = match search.next(current) {
                Step::Run(index) => index,
                Step::Done(answer) => return (answer, switches, runs),
            };
            switches += u32::from(current.replace(index) != Some(index));
            runs += 1;
            match random.f64() < rate(index) {
                true => versions[index].bad += 1,
                false => versions[index].clean += 1,
            }
        }
    }

    /// Every boundary in both directions. The bad end has a rate of its own.
    fn simulate(rate: f64, rate_at_end: f64) -> Figures {
        let mut random = fastrand::Rng::with_seed(1);
        let cases = (1..VERSIONS).flat_map(|boundary| [(boundary, false), (boundary, true)]);
        let cases = cases.collect::<Vec<_>>().repeat(TRIALS_PER_BOUNDARY);
        let share = 1.0 / cases.len() as f64;
        let mut figures = Figures::default();
        for (boundary, fix) in cases {
            let rate_of = |index| match index {
                _ if (index >= boundary) == fix => 0.0,
                _ if index == 0 || index == VERSIONS - 1 => rate_at_end,
                _ => rate,
            };
            let (answer, switches, runs) = search(rate_of, &mut random);
            if let Answer::Boundary(Boundary { is_fix, first, last, confidence }) = answer {
                assert!(confidence >= CONFIDENCE);
                if (is_fix, first, last) == (fix, boundary, boundary) {
                    figures.right += share;
                }
            }
            figures.mean_switches += f64::from(switches) * share;
            figures.most_switches = figures.most_switches.max(switches);
            figures.mean_runs += f64::from(runs) * share;
        }
        println!("rate {rate}, at the bad end {rate_at_end}: {figures:.3?}");
        figures
    }

    #[test]
    fn simulation_of_a_failure_that_always_shows() {
        let figures = simulate(1.0, 1.0);
        assert!(figures.right > 0.9999 && figures.most_switches <= 7, "{figures:?}");
    }

    #[test]
    fn simulation_of_flaky_failures() {
        for rate in [0.5, 0.2] {
            let figures = simulate(rate, rate);
            assert!(figures.right >= 0.95 && figures.mean_switches <= 10.0, "{figures:?}");
        }
    }

    #[test]
    fn simulation_of_a_rare_failure_and_of_an_uneven_rate() {
        for (rate, rate_at_end) in [(0.05, 0.05), (0.2, 1.0)] {
            let figures = simulate(rate, rate_at_end);
            assert!(figures.right >= 0.9 && figures.mean_switches <= 10.0, "{figures:?}");
        }
    }
}
