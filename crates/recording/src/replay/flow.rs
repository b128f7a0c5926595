//! Where a piece of work gets its data from. For a kernel that is an estimate, since only its addresses are known.

use super::order::Order;
use super::spans::SpanMap;
use super::{Call, Mark, Object, Objects, Reference, Span, Step};
use cuda_driver::description::{Access, Work};
use std::collections::{BTreeSet, HashMap};

/// Follows a recording from its start.
#[derive(Default)]
pub struct Flow {
    pub objects: Objects,
    pub order: Order,
    /// The address that each token hides.
    tokens: HashMap<Object, Reference>,
    /// Those of all graphs together.
    graph_addresses: BTreeSet<Reference>,
    /// The addresses in each write of the host that has some.
    tables: Vec<BTreeSet<Reference>>,
    /// Where each of those lies now, by its index.
    table_places: SpanMap<usize>,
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
        self.add_what_tables_lead_to(&mut addresses);
        Inputs { spans, addresses }
    }

    fn add_what_tables_lead_to(&self, addresses: &mut Vec<Reference>) {
        let (mut seen, mut next) = (BTreeSet::new(), 0);
        while let Some(&at) = addresses.get(next) {
            next += 1;
            // The host's writes are noted in pieces, so a table there need not start at the address.
            let reach =
                if self.objects.is_on_host(at.object) { Span::whole(at.object) } else { Span::at(at, 1) };
            for (_, table) in
                self.table_places.within(reach).into_iter().filter(|(_, table)| seen.insert(*table))
            {
                addresses.extend(
                    self.tables[table].iter().filter(|to| self.objects.allocation(to.object).is_some()),
                );
            }
        }
    }

    fn put_table(&mut self, addresses: Vec<Reference>, spans: Vec<Span>) {
        // Collecting into a set would bring one more sort into trace_replay, whose size is limited.
        let mut table = BTreeSet::new();
        table.extend(addresses);
        let index = (!table.is_empty()).then_some(self.tables.len());
        spans.into_iter().for_each(|span| self.table_places.assign(span, index));
        self.tables.extend(index.map(|_| table));
    }

    fn follow_tables(&mut self, step: &Step) {
        match step {
            Step::Write { at, data, marks } => {
                let table = marks.iter().filter_map(|(_, mark)| self.address_in(mark)).collect();
                self.put_table(table, vec![Span::at(*at, data.bytes)]);
            }
            Step::Call(call) if call.changes_memory() && !self.tables.is_empty() => {
                let copied =
                    call.spans(Access::Reads).into_iter().flat_map(|span| self.table_places.within(span));
                let mut copied: Vec<_> = copied.map(|(_, table)| table).collect();
                copied.dedup();
                if copied.len() > 1 {
                    let joined = copied.into_iter().flat_map(|table| self.tables[table].clone()).collect();
                    return self.put_table(joined, call.spans(Access::Writes));
                }
                for span in call.spans(Access::Writes) {
                    self.table_places.assign(span, copied.first().copied());
                }
            }
            Step::Release { object } => self.table_places.clear(Span::whole(*object)),
            _ => {}
        }
    }

    pub fn apply(&mut self, step: &Step) {
        self.follow_tables(step);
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
