//! Cases that need a second process.

use super::set_up::{Role, Work, with_device};
use super::test_case::Serve;
use crate::harness::{CaseEnd, Flags, Message, PeerProcess, tell_parent};
use crate::lab::data::ledger::{Place, ledger};
use crate::lab::run::Run;
use crate::lab::session::{DataSource, Plan};
use crate::lab::stop::{Outcome, Stop};
use std::os::fd::{BorrowedFd, OwnedFd};

/// A [`SetUp`](super::set_up::SetUp) for cases that have these peers. A peer that no case has used is
/// told to exit.
pub(super) fn with_peers(
    peers: &[(&'static str, (Serve, Role), Place)],
) -> impl Fn(&Plan, &Flags, Role, Work) {
    move |plan, flags, role, work| {
        let mut peers = start_peers(plan, flags, peers);
        _ = with_device(plan, flags, role, |run| {
            run.session.state().peers = std::mem::take(&mut peers);
            work(run);
            peers = std::mem::take(&mut run.session.state().peers);
        });
        for (_, unused) in peers {
            if let Err(verdict) = unused.ask(&[], None) {
                tell_parent(Message::Failed(verdict));
            }
        }
    }
}

/// One process for each peer of a selected case.
fn start_peers(
    plan: &Plan,
    flags: &Flags,
    peers: &[(&'static str, (Serve, Role), Place)],
) -> Vec<(&'static str, PeerProcess)> {
    let mut started = Vec::new();
    for &(case, (serve, role), place) in peers.iter().filter(|(case, ..)| flags.cases.contains(case)) {
        let peer = PeerProcess::start(flags.trace, |request, file| {
            with_device(plan, flags, role, |run| run.serve_as_peer(serve, role, place, request, file))
        });
        started.push((case, peer));
    }
    started
}

impl Run {
    /// Has the peer of [`TestCase::with_peer`](crate::TestCase::with_peer) serve `request`, and waits until
    /// it has exited. Its failure fails this case, and its skip skips it.
    #[track_caller]
    pub fn ask_peer(&self, request: &[u8]) -> Outcome {
        self.ask_peer_with(request, None)
    }

    /// [`Run::ask_peer`], and the peer gets this open file from [`Run::file_from_peer`].
    #[track_caller]
    pub fn ask_peer_with(&self, request: &[u8], file: Option<BorrowedFd>) -> Outcome {
        assert!(!request.is_empty(), "a peer takes an empty request for its dismissal");
        let running = ledger().case;
        let mut state = self.session.state();
        let index = state.peers.iter().position(|(case, _)| *case == running);
        let (_, peer) = state.peers.remove(index.expect("this case has no peer left to ask"));
        drop(state);
        match peer.ask(request, file) {
            Ok(CaseEnd::Passed) => {
                self.count_check();
                Ok(())
            }
            Ok(CaseEnd::Skipped(reason)) => Err(Stop::Skip(format!("in the second process, {reason}"))),
            Err(verdict) => Err(self.fail(verdict)),
        }
    }

    /// In a peer: the file that came with the request.
    #[track_caller]
    pub fn file_from_peer(&self) -> OwnedFd {
        self.session.state().file_from_peer.take().expect("no file came with the request")
    }

    fn serve_as_peer(
        &self,
        serve: Serve,
        role: Role,
        place: Place,
        request: &[u8],
        file: Option<OwnedFd>,
    ) -> CaseEnd {
        self.session.state().file_from_peer = file;
        self.session.state().data = DataSource { seed: self.flags().seed, serial: 1 << 31 };
        let before = self.counts();
        let loaded = if role == Role::Peer { self.load_first_program() } else { Ok(()) };
        let outcome = loaded.and_then(|()| serve(self, request));
        self.judge_case(outcome.err(), place, before)
    }
}
