//! How a case is declared.

use super::set_up::Role;
use crate::driver::identity::cuda_version_text;
use crate::driver::{Attribute, Error};
use crate::lab::data::ledger::Place;
use crate::lab::names;
use crate::lab::run::Run;
use crate::lab::stop::{Outcome, Stop};
use std::panic::Location;

/// What a peer does with its request.
pub(super) type Serve = fn(&Run, &[u8]) -> Outcome;

/// The probe's arguments, the value of `CUPROBE_FAULT`, and how the verdict must then start.
pub(super) type AimedFault = (&'static str, &'static str, &'static str);

/// One promise of the driver, and the function that tests it.
pub struct TestCase<'a> {
    pub(super) name: &'static str,
    pub(super) claim: String,
    pub(super) family: &'static str,
    needs: Vec<Need>,
    function: Box<dyn Fn(&Run) -> Outcome + 'a>,
    pub(super) peers: Vec<(Serve, Role)>,
    pub(super) differs_by_route: bool,
    pub(super) place: Place,
    pub(super) faults: Vec<AimedFault>,
}

/// Something without which a case is skipped.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Need {
    /// The device must advertise this.
    Attribute(Attribute),
    /// The library must have at least one of these symbols. A case need not list the calls that it makes
    /// itself: a missing one from CUDA 10 or later skips it anyway.
    AnySymbol(&'static [&'static str]),
    /// The compute mode and the free memory must allow a second context.
    SecondContext,
    /// The driver must be for this version of CUDA or a later one, as in 12040 for 12.4.
    Cuda(i32),
    /// The device must not be the simulator, which then need not imitate what the case does.
    RealGpu,
    /// The GPU's major compute capability must be at least this.
    Capability(i32),
}

impl From<Attribute> for Need {
    fn from(attribute: Attribute) -> Need {
        Need::Attribute(attribute)
    }
}

impl<'a> TestCase<'a> {
    /// The name is one word, and decides the case's data. The claim is one line, which `--describe` prints.
    #[track_caller]
    pub fn new(name: &str, claim: &str, function: impl Fn(&Run) -> Outcome + 'a) -> TestCase<'a> {
        TestCase {
            name: names::keep(name),
            claim: claim.into(),
            family: "",
            needs: Vec::new(),
            function: Box::new(function),
            faults: Vec::new(),
            peers: Vec::new(),
            differs_by_route: false,
            place: Location::caller(),
        }
    }

    /// Adds something that the case needs, such as an [`Attribute`].
    pub fn needs(mut self, need: impl Into<Need>) -> TestCase<'a> {
        self.needs.push(need.into());
        self
    }

    /// Puts the case with others that are likely to hang if it does. Once a probe has had as many hangs as it may, each
    /// hang ends only its family. The cases that name none are one family.
    pub fn in_family(self, family: &'static str) -> TestCase<'a> {
        TestCase { family, ..self }
    }

    /// Aims a fault at the very thing that the case checks, for the fault matrix. `fault` is as `CUPROBE_FAULT` takes
    /// it. `verdict` is how the verdict must start, or for wrong data only its stage. A release build holds neither.
    #[inline(always)]
    pub fn catches(self, fault: &'static str, verdict: &'static str) -> TestCase<'a> {
        self.catches_with("", fault, verdict)
    }

    /// [`TestCase::catches`], in a run with these further flags.
    #[inline(always)]
    pub fn catches_with(
        mut self,
        flags: &'static str,
        fault: &'static str,
        verdict: &'static str,
    ) -> TestCase<'a> {
        if cfg!(debug_assertions) {
            self.faults.push((flags, fault, verdict));
        }
        self
    }

    /// Gives the case a second process, which runs `serve` when the case calls [`Run::ask_peer`].
    /// A peer serves one request, so a case that asks twice needs two.
    pub fn with_peer(mut self, serve: fn(&Run, &[u8]) -> Outcome) -> TestCase<'a> {
        self.peers.push((serve, Role::Peer));
        self
    }

    /// [`TestCase::with_peer`] for a case about how a program starts or ends. This peer has called `cuInit`, but has
    /// no context and no kernels, and it exits without releasing anything.
    pub fn with_bare_peer(mut self, serve: fn(&Run, &[u8]) -> Outcome) -> TestCase<'a> {
        self.peers.push((serve, Role::BarePeer));
        self
    }

    /// Marks a case whose subject is a call that the direct route replaces: by a module's call, or by an older
    /// form. `cuprobe run` repeats a layer's whole suite by that route, but only these cases on NVIDIA's own
    /// library, where both routes otherwise run the same code.
    pub fn differs_by_route(self) -> TestCase<'a> {
        TestCase { differs_by_route: true, ..self }
    }

    pub(super) fn run(&self, run: &Run) -> Outcome {
        for need in &self.needs {
            need.require(run)?;
        }
        (self.function)(run)
    }
}

impl Need {
    /// Stops unless the need is met.
    pub fn require(self, run: &Run) -> Outcome {
        match self {
            Need::Attribute(attribute) => run.require(attribute),
            Need::AnySymbol(symbols) if symbols.iter().all(|symbol| !run.has(symbol)) => {
                Err(Error::missing(symbols[0]).into())
            }
            Need::AnySymbol(_) => Ok(()),
            Need::SecondContext => require_second_context(run),
            Need::Cuda(version) if run.cuda_version() < version => {
                Err(Stop::Skip(format!("it needs a driver for CUDA {}", cuda_version_text(version))))
            }
            Need::Cuda(_) => Ok(()),
            Need::Capability(major) if run.compute_capability().0 < major => {
                Err(Stop::Skip(format!("the device does not advertise compute capability {major}")))
            }
            Need::Capability(_) => Ok(()),
            Need::RealGpu => run.require_real_gpu(),
        }
    }
}

fn require_second_context(run: &Run) -> Outcome {
    let mode = run.attribute(Attribute::COMPUTE_MODE)?;
    if mode != 0 {
        return Err(Stop::Skip(format!("COMPUTE_MODE is {mode}, which allows no second context")));
    }
    // A small vGPU may have room for one context only. A second takes no more than all that is in use now,
    // and no more than 1 GiB.
    let free = run.free_memory()?;
    let in_use = run.device_total_memory(run.device())?.saturating_sub(free);
    if free < in_use.min(1 << 30) + (64 << 20) {
        return Err(Stop::Skip(format!("{free} free bytes may not hold a second context")));
    }
    Ok(())
}
