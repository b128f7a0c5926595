//! The chain again, with pinned memory and the first stream held, so that a lost wait must show.

use crate::chain::{self, Lane, N, Staging};
use probe_core::{Outcome, Run, Stop, Wait, data};

pub fn check_each_wait(run: &Run, lanes: &[Lane; 3]) -> Outcome {
    let mut round = 0;
    for (name, waiter) in [("held_wait_1", 1), ("held_wait_2", 2)] {
        run.case(name, || {
            if run.has_failed() {
                return Err(Stop::Skip("a race is told by the earlier sums, and those were wrong".into()));
            }
            let pinned = || -> Outcome<_> {
                Ok(Staging { a: run.pinned_alloc(N)?, b: run.pinned_alloc(N)?, c: run.pinned_alloc(N)? })
            };
            let staging = [pinned()?, pinned()?, pinned()?];
            run.with_control(|hold, wait| {
                round += 1;
                for (slot, host) in staging.iter().flat_map(|host| [&host.a, &host.b]).enumerate() {
                    host.write(&data::floats(run.flags().seed, round, slot as u32, N));
                }
                let unwaiting = (wait == Wait::Omitted).then_some(waiter);
                chain::enqueue(run, lanes, &staging, Some(hold), unwaiting)?;
                hold.release_soon()?;
                let results = chain::collect(run, lanes, &staging)?;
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
