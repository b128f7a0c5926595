//! The chain again, with pinned memory and the first stream held, so that a lost wait must show.

use crate::chain::{self, Inputs, Lane, N, Staging};
use probe_core::{Outcome, Run, Stop, Wait, meanwhile};

/// The rounds that follow the original's. The four that a healthy run needs are made ahead.
pub fn inputs(seed: u64) -> impl Iterator<Item = Inputs> {
    let round = move |round| chain::fresh(seed, round);
    std::iter::once_with(meanwhile(move || [1, 2, 3, 4].map(round))).flatten().chain((5..).map(round))
}

pub fn check_each_wait(run: &Run, lanes: &[Lane; 3], mut inputs: impl Iterator<Item = Inputs>) -> Outcome {
    let mut pinned = None;
    for (name, waiter) in [("held_wait_1", 1), ("held_wait_2", 2)] {
        run.case(name, || {
            if run.has_failed() {
                return Err(Stop::Skip("a race is told by the earlier sums, and those were wrong".into()));
            }
            // Pinning is slow, so the second case uses the memory of the first.
            let staging = match &mut pinned {
                Some(staging) => staging,
                none => none.insert([pin(run)?, pin(run)?, pin(run)?]),
            };
            let at_wait = [run.event_create()?, run.event_create()?];
            run.with_control(|hold, wait| {
                chain::stage(lanes, staging, inputs.next().expect("the rounds do not end"));
                let unwaiting = (wait == Wait::Omitted).then_some(waiter);
                chain::enqueue_sums(run, lanes, staging, Some(hold))?;
                run.event_record(&at_wait[0], &lanes[1].stream)?;
                run.event_record(&at_wait[1], &lanes[2].stream)?;
                chain::enqueue_links(run, lanes, staging, unwaiting)?;
                hold.release_once(|| Ok(run.event_query(&at_wait[0])? && run.event_query(&at_wait[1])?))?;
                let results = chain::collect(run, lanes, staging)?;
                hold.finish()?;

                let mut raced = false;
                for (s, got) in results.iter().enumerate() {
                    chain::expect(lanes, s);
                    raced |= unwaiting == Some(s) && lanes[s].c.accept_race(got);
                    run.check_snapshot(&lanes[s].c, &staging[s].c, got)?;
                }
                Ok(raced)
            })
        })?;
    }
    Ok(())
}

fn pin(run: &Run) -> Outcome<Staging> {
    Ok(Staging { a: run.pinned_alloc(N)?, b: run.pinned_alloc(N)?, c: run.pinned_alloc(N)? })
}
