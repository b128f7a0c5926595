//! The original chain is so quick that it passes without its waits. So it runs again for each wait, with
//! pinned memory and the first stream held, where a lost wait must show.

use crate::lane::{Host, Lane, N, expect_sum};
use crate::{VADD, VADD_INTO};
use probe_core::driver::Event;
use probe_core::{Hold, Outcome, Run, Shape, TestCase, Wait, data};
use std::cell::{Cell, OnceCell};

struct HeldChain<'a> {
    lanes: &'a [Lane],
    /// Pinning is slow, so the second case uses the memory of the first.
    hosts: OnceCell<[Host; 3]>,
    /// The latest round of data. The original's chain was round 0.
    round: Cell<u32>,
}

pub fn run(run: &Run, lanes: &[Lane]) -> Outcome {
    let chain = HeldChain { lanes, hosts: OnceCell::new(), round: Cell::new(0) };
    run.extra_case(TestCase::new("held_wait_1", "The second stream waits for the first", |run| {
        chain.check_wait(run, 1)
    }))?;
    run.extra_case(TestCase::new("held_wait_2", "The third stream waits for the second", |run| {
        chain.check_wait(run, 2)
    }))
}

impl HeldChain<'_> {
    fn check_wait(&self, run: &Run, waiter: usize) -> Outcome {
        if run.has_failed() {
            self.restore_sums(run)?;
        }
        let hosts = match self.hosts.get() {
            Some(hosts) => hosts,
            None => {
                let pinned = [pin(run)?, pin(run)?, pin(run)?];
                self.hosts.get_or_init(|| pinned)
            }
        };
        let at_wait = [run.event_create()?, run.event_create()?];
        run.with_control(|hold, wait| {
            let without_wait = (wait == Wait::Omitted).then_some(waiter);
            self.prepare_next_round(run, hosts);
            self.enqueue(run, hosts, hold, &at_wait, without_wait)?;
            hold.release_once(|| Ok(run.event_query(&at_wait[0])? && run.event_query(&at_wait[1])?))?;
            let mut got = Vec::new();
            for (lane, host) in self.lanes.iter().zip(hosts) {
                run.stream_synchronize(&lane.stream)?;
                got.push(host.c.read());
            }
            hold.finish()?;

            let mut raced = false;
            for (s, lane) in self.lanes.iter().enumerate() {
                expect_sum(self.lanes, s);
                raced |= without_wait == Some(s) && lane.c.accept_race(&got[s]);
                run.check_snapshot(&lane.c, &hosts[s].c, &got[s])?;
            }
            Ok(raced)
        })
    }

    /// A lost wait is recognised by the sums of the round before. If those came out wrong, known ones take their
    /// place.
    fn restore_sums(&self, run: &Run) -> Outcome {
        run.context_synchronize()?;
        self.round.set(self.round.get() + 1);
        for (s, lane) in self.lanes.iter().enumerate() {
            run.upload(&lane.c, &data::floats(run.flags().seed, self.round.get(), s as u32, N))?;
            run.check(&lane.c)?;
        }
        Ok(())
    }

    fn prepare_next_round(&self, run: &Run, hosts: &[Host]) {
        self.round.set(self.round.get() + 1);
        let input = |slot: usize| data::floats(run.flags().seed, self.round.get(), slot as u32, N);
        for (s, (lane, host)) in self.lanes.iter().zip(hosts).enumerate() {
            lane.prepare(host, input(2 * s), input(2 * s + 1));
        }
    }

    /// The original's chain, with the hold before the first sum. `at_wait` marks where the other two
    /// streams reach their waits.
    fn enqueue(
        &self,
        run: &Run,
        hosts: &[Host],
        hold: &Hold,
        at_wait: &[Event; 2],
        without_wait: Option<usize>,
    ) -> Outcome {
        let lanes = self.lanes;
        let grid = Shape::covering(N);
        for (s, (lane, host)) in lanes.iter().zip(hosts).enumerate() {
            run.copy_to_device_async(lane.a.address(), &host.a, &lane.stream)?;
            run.copy_to_device_async(lane.b.address(), &host.b, &lane.stream)?;
            if s == 0 {
                hold.start(&lane.stream)?;
            }
            run.launch(VADD, grid, &lane.stream, (lane.a.ptr(), lane.b.ptr(), lane.c.ptr(), N as i32))?;
            run.event_record(&lane.event, &lane.stream)?;
        }
        run.event_record(&at_wait[0], &lanes[1].stream)?;
        run.event_record(&at_wait[1], &lanes[2].stream)?;
        for s in [1, 2] {
            if without_wait != Some(s) {
                run.stream_wait_event(&lanes[s].stream, &lanes[s - 1].event)?;
            }
            run.launch(
                VADD_INTO,
                grid,
                &lanes[s].stream,
                (lanes[s].c.ptr(), lanes[s - 1].c.ptr(), N as i32),
            )?;
            if s == 1 {
                run.event_record(&lanes[s].event, &lanes[s].stream)?;
            }
        }
        for (lane, host) in lanes.iter().zip(hosts) {
            run.copy_to_host_async(&host.c, lane.c.address(), &lane.stream)?;
        }
        Ok(())
    }
}

fn pin(run: &Run) -> Outcome<Host> {
    Ok(Host { a: run.pinned_alloc(N)?, b: run.pinned_alloc(N)?, c: run.pinned_alloc(N)? })
}
