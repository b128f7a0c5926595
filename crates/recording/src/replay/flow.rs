//! Where a piece of work gets its data from. For a kernel that is an estimate, since only its addresses are known.

use super::order::Order;
use super::{Call, Mark, Object, Objects, Reference, Span, Step};
use cuda_driver::description::{Access, Work};
use std::collections::{BTreeMap, BTreeSet};

/// Follows a recording from its start.
#[derive(Default)]
pub struct Flow {
    pub objects: Objects,
    pub order: Order,
    /// The address that each token hides.
    tokens: BTreeMap<Object, Reference>,
    /// Those of all graphs together.
    graph_addresses: BTreeSet<Reference>,
}

/// What a call's work is given.
#[derive(Default)]
pub struct Inputs {
    /// It reads just these.
    pub spans: Vec<Span>,
    /// It may read or write from these on.
    pub addresses: Vec<Reference>,
}

impl Flow {
    /// Whether the call adds to a graph, or changes one.
    pub fn builds_a_graph(&self, call: &Call) -> bool {
        let is_about_a_capture = call.symbol.base().starts_with("cuStreamBeginCapture");
        (call.names_a_graph() && call.symbol.form.work.is_none())
            || is_about_a_capture
            || self.order.is_captured(call)
    }

    /// The address that the mark stands for or hides.
    pub fn address_in(&self, mark: &Mark) -> Option<Reference> {
        let address = match mark {
            Mark::Refers(to) => Some(*to),
            Mark::Token(token) => self.tokens.get(token).copied(),
            _ => None,
        };
        address.filter(|to| self.objects.allocation(to.object).is_some())
    }

    fn addresses_of(&self, call: &Call) -> Vec<Reference> {
        call.arguments.all_marks().into_iter().filter_map(|mark| self.address_in(mark)).collect()
    }

    /// Ask before the call is applied.
    pub fn inputs(&self, call: &Call) -> Inputs {
        if !call.changes_memory() || self.order.is_captured(call) {
            return Inputs::default();
        }
        let (spans, written) = (call.spans(Access::Reads), call.spans(Access::Writes));
        let mut addresses = self.addresses_of(call);
        addresses.retain(|at| spans.iter().chain(&written).all(|span| span.first() != *at));
        if call.symbol.form.work == Some(Work::Graph) {
            addresses.extend(
                self.graph_addresses.iter().filter(|at| self.objects.allocation(at.object).is_some()),
            );
        }
        Inputs { spans, addresses }
    }

    pub fn apply(&mut self, step: &Step) {
        if let Step::Call(call) = step {
            let addresses = self.addresses_of(call);
            for mark in step.marks() {
                if let (Mark::GivesToken { object, .. }, Some(address)) = (mark, addresses.last()) {
                    self.tokens.insert(*object, *address);
                }
            }
            if !addresses.is_empty() && self.builds_a_graph(call) {
                self.graph_addresses.extend(addresses);
            }
        }
        self.objects.apply(step);
        self.order.apply(step, false);
    }
}
