//! What all threads of a worker share.

use super::program::{Program, Target};
use super::stop::Outcome;
use crate::check::data;
use crate::contract::Verdict;
use crate::driver::{Code, Context, Device, Driver, Watcher};
use crate::harness::{Flags, PeerProcess};
use std::any::Any;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// What the parent knows before it starts a worker.
#[derive(Clone)]
pub(crate) struct Plan {
    pub probe: &'static str,
    pub programs: &'static [&'static Program],
    /// Every case that `--list` shows, selected or not.
    pub cases: Vec<&'static str>,
    /// Those that are marked with [`TestCase::differs_by_route`](crate::TestCase::differs_by_route).
    pub cases_for_both_routes: Vec<&'static str>,
    /// Whether the cases use what others have set up, and so must stay in one worker.
    pub cases_share_state: bool,
    pub options: &'static (dyn Any + Sync),
    pub first_calls: Option<fn(&'static Driver, &Flags)>,
    pub libcudart: Option<Libcudart>,
}

/// A CUDA runtime that is tested in place of libcuda. Its set-up is given here, so that no other probe holds that code.
#[derive(Clone, Copy)]
pub(crate) struct Libcudart {
    pub name: &'static Path,
    pub open: fn(&Path, &'static dyn Watcher) -> Result<Driver, String>,
    /// The last argument says whether this is the first worker.
    pub start: fn(&'static Driver, &Plan, &Flags, bool) -> Outcome<Session>,
}

/// The arguments of [`data::words`] for the next fresh data.
#[derive(Clone, Copy)]
pub(crate) struct DataSource {
    pub seed: u64,
    pub serial: u32,
}

impl DataSource {
    /// It follows from the case's name, so it is the same whether the case runs alone or with others.
    pub fn of_case(seed: u64, case: &str, is_before_pause: bool) -> DataSource {
        DataSource { seed: data::seed_for(seed, case), serial: u32::from(!is_before_pause) << 30 }
    }
}

/// Whether this driver reads our cubins, as far as this worker has seen.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cubins {
    Untried,
    Accepted,
    Refused(Code),
}

/// What has gone right and wrong in this worker.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    /// Taken from the ledger.
    pub checks: u64,
    pub failures: u64,
    pub tolerated_errors: u64,
    pub cases_ended: u64,
}

impl Counts {
    pub fn has_failed_since(self, before: Counts) -> bool {
        self.failures > before.failures || self.tolerated_errors > before.tolerated_errors
    }
}

pub(crate) struct Session {
    pub plan: Plan,
    pub flags: Flags,
    pub device: Device,
    pub target: Target,
    pub is_simulated: bool,
    /// Why PTX must not be loaded, if there is a reason. It is set when PTX is first needed.
    pub jit_problem: OnceLock<Option<String>>,
    /// As when `--route` cannot be taken here. Every case is then skipped.
    pub reason_to_test_nothing: Option<&'static str>,
    state: Mutex<State>,
}

pub(crate) struct State {
    pub context: Context,
    pub data: DataSource,
    pub counts: Counts,
    pub first_failure: Option<Verdict>,
    /// After a sticky error, no further call is worth making.
    pub is_beyond_use: bool,
    pub cubins: Cubins,
    /// The selected cases that have not ended.
    pub pending: Vec<&'static str>,
    /// The peers that have not been asked yet, each with the name of its case.
    pub peers: Vec<(&'static str, PeerProcess)>,
    pub file_from_peer: Option<OwnedFd>,
    /// The IMAGE, NOTE and HINT lines that have been printed.
    pub said: Vec<String>,
}

impl Session {
    pub fn new(plan: &Plan, flags: &Flags, device: Device, target: Target, context: Context) -> Session {
        let state = State {
            context,
            data: DataSource { seed: flags.seed, serial: 0 },
            counts: Counts::default(),
            first_failure: None,
            is_beyond_use: false,
            cubins: Cubins::Untried,
            pending: flags.all_cases(),
            peers: Vec::new(),
            file_from_peer: None,
            said: Vec::new(),
        };
        Session {
            plan: plan.clone(),
            flags: flags.clone(),
            device,
            target,
            is_simulated: false,
            jit_problem: OnceLock::new(),
            reason_to_test_nothing: None,
            state: state.into(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
