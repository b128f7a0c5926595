//! Ordering checks. A stream is held by a spinning kernel, so that work which fails to wait for it
//! is sure to overtake it; a control without the wait shows that overtaking is possible here.

use super::{Buffer, Outcome, Run, Stop};
use crate::check::{Stage, data};
use crate::driver::{self, Attribute, Code, HostMemory, Kernel, Ptr, Shape, Stream};
use std::cell::Cell;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// As in `kernels/hold.cuh`.
const HOLD: Kernel<(Ptr<u32>, Ptr<u32>, u32, u32)> = Kernel::new(c"hold");
/// How the kernel can end: the gate was open already, the host released it, or its time ran out.
const ENDINGS: [u32; 3] = [1, RELEASED, 3];
const RELEASED: u32 = 2;

/// Milliseconds for each try: how long the control is given to overtake, and the kernel's own limit.
const TRIES: [(u64, u64); 2] = [(10, 250), (100, 1500)];
/// The run with the wait is held this many times longer, so that a lost wait shows every time.
const MARGIN: u32 = 5;
/// The least that [`Hold::release_once`] gives a control: tens of launches, on a GPU that is that quick.
const LEAST_GRACE: Duration = Duration::from_micros(200);

/// Whether a trial includes the wait under test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Kept,
    Omitted,
}

/// One use of the spinning kernel. Everything that a trial needs must be allocated and looked up
/// before [`Hold::start`], because both can wait for a running kernel.
pub struct Hold<'a> {
    run: &'a Run,
    gate: &'a Gate,
    key: u32,
    is_first_try: bool,
    grace: Duration,
    /// How many times the grace this trial is held for.
    margin: u32,
    limit: Duration,
    releaser: Cell<Option<JoinHandle<()>>>,
    held: Cell<bool>,
}

struct Gate {
    host: Arc<HostMemory<u32>>,
    address: u64,
    report: Buffer,
}

impl Hold<'_> {
    /// Launches the spinning kernel into `stream`.
    #[track_caller]
    pub fn start(&self, stream: &Stream) -> Outcome {
        let Gate { address, report, .. } = self.gate;
        let parameters = (Ptr::new(*address), report.ptr(), self.key, self.limit.as_millis() as u32);
        self.run.launch(HOLD, Shape::ONE_THREAD, stream, parameters)
    }

    /// Has another thread open the gate after the grace time. Call it once all work is queued.
    pub fn release_soon(&self) -> Outcome {
        self.release_after(self.grace)
    }

    /// [`Hold::release_soon`], at the pace of this device. `is_at_wait` says whether the other streams
    /// have done all that comes before their waits. From there a lost wait is one launch away, so the
    /// grace is as long as they took to get there. A second try has its full grace.
    #[track_caller]
    pub fn release_once(&self, is_at_wait: impl Fn() -> driver::Result<bool>) -> Outcome {
        let start = Instant::now();
        while self.is_first_try && start.elapsed() < self.grace {
            match is_at_wait() {
                Ok(true) => return self.release_after(start.elapsed().max(LEAST_GRACE).min(self.grace)),
                Ok(false) => std::thread::sleep(LEAST_GRACE / 4),
                // Asking only saves time, so a layer that has no way to answer is not failed for it.
                Err(error) if error.missing || error.code == Code::NOT_SUPPORTED => break,
                Err(error) => return Err(error.into()),
            }
        }
        self.release_soon()
    }

    fn release_after(&self, grace: Duration) -> Outcome {
        let (gate, key, delay) = (self.gate.host.clone(), self.key, grace * self.margin);
        let releaser = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(delay);
            gate.fill(key);
        });
        self.releaser
            .set(Some(releaser.map_err(|error| Stop::Skip(format!("cannot start a thread: {error}")))?));
        Ok(())
    }

    /// Waits for the release, synchronises the context, and checks that the kernel ran.
    #[track_caller]
    pub fn finish(&self) -> Outcome {
        self.open();
        self.run.context_synchronize()?;
        let report = &self.gate.report;
        let got = self.run.download(report)?;
        let report_for = |ending| vec![data::mix(ending, self.key)];
        let ending = ENDINGS.into_iter().find(|&ending| report_for(ending) == got).unwrap_or(RELEASED);
        self.held.set(ending == RELEASED);
        report.expect(&report_for(ending), Stage::Launch, &[]);
        self.run.check_download(report, &got)
    }

    fn open(&self) {
        _ = self.releaser.take().map(JoinHandle::join);
        self.gate.host.fill(self.key);
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.open();
    }
}

impl Run {
    /// [`Run::check`] at the end of a trial. In the control it accepts the race, and says whether it showed.
    #[track_caller]
    pub fn check_trial(&self, buffer: &Buffer, wait: Wait) -> Outcome<bool> {
        let got = self.download(buffer)?;
        let raced = wait == Wait::Omitted && buffer.accept_race(&got);
        self.check_download(buffer, &got).map(|()| raced)
    }

    /// Runs `trial` without its wait and then with it. A trial starts the hold, queues its work,
    /// releases, finishes, checks its data, and says whether it saw the race.
    ///
    /// If the control shows no race, or the hold did not last, both are tried for longer, then skipped.
    #[track_caller]
    pub fn with_control(&self, mut trial: impl FnMut(&Hold, Wait) -> Outcome<bool>) -> Outcome {
        self.require(Attribute::CAN_MAP_HOST_MEMORY)?;
        self.function(HOLD)?;
        let host = Arc::new(self.mapped_alloc(1)?);
        let address = self.device_address(&host)?;
        let gate = Gate { host, address, report: self.seeded("hold_report", 1)? };
        let mut skipped = None;
        for (number, (grace, limit)) in TRIES.into_iter().enumerate() {
            // Waiting for the hold must never look like a hang.
            let limit = Duration::from_millis(limit).min(self.flags().timeout / 2);
            let grace = Duration::from_millis(grace).min(limit / (2 * MARGIN));
            let mut attempt = |wait, margin| -> Outcome<_> {
                let key = self.key();
                gate.host.fill(!key);
                let hold = Hold {
                    run: self,
                    gate: &gate,
                    key,
                    is_first_try: number == 0,
                    grace,
                    margin,
                    limit,
                    releaser: None.into(),
                    held: false.into(),
                };
                Ok((trial(&hold, wait)?, hold.held.get()))
            };
            let (raced, _) = attempt(Wait::Omitted, 1)?;
            let (_, held) = attempt(Wait::Kept, MARGIN)?;
            skipped = match (raced, held) {
                (true, true) => None,
                (false, true) => Some("the control showed no race, so streams seem to be serialised"),
                (_, false) => Some("the stream could not be held until the host released it"),
            };
            if skipped.is_none() {
                break;
            }
        }
        self.free(gate.report)?;
        Arc::into_inner(gate.host).map_or(Ok(()), |host| self.pinned_free(host))?;
        skipped.map_or(Ok(()), |reason| Err(Stop::Skip(reason.into())))
    }
}
