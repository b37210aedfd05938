//! Keeps an agent's gate open while an outward call that was allowed runs, and no longer.

use std::collections::BTreeMap;

use vigil_protocol::{outward::Gate, rules::Rules};

use crate::adapter::Order;

pub(super) struct Passes {
    pub gate: Option<Gate>,
    /// The outward calls of this turn that have not ended, and whether each was let through.
    calls: BTreeMap<String, bool>,
    written: Option<(bool, Rules)>,
}

impl Passes {
    pub(super) fn new(gate: Option<Gate>) -> Self {
        Self { gate, calls: BTreeMap::new(), written: None }
    }

    pub(super) fn expect(&mut self, call: &str) {
        self.calls.insert(call.into(), false);
    }

    /// Takes note of an order that the agent is about to get.
    pub(super) fn overhear(&mut self, order: &Order) {
        if let Order::Verdict { call, refusal: None, .. } = order {
            self.calls.entry(call.clone()).and_modify(|allowed| *allowed = true);
        }
    }

    /// `None` is every call.
    pub(super) fn end(&mut self, call: Option<&str>) {
        self.calls.retain(|known, _| call.is_some_and(|call| call != known));
    }

    /// What cannot be written now is tried again at the next call.
    pub(super) fn write(&mut self, rules: &Rules) {
        let open = self.calls.values().any(|allowed| *allowed);
        if self.written.as_ref().is_none_or(|(was, under)| *was != open || under != rules) {
            self.written = self
                .gate
                .as_ref()
                .and_then(|gate| gate.set(open, rules).ok())
                .map(|()| (open, rules.clone()));
        }
    }
}
