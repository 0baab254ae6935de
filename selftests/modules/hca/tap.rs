// SPDX-License-Identifier: GPL-2.0

//! Where tests watch MADs and interfere with them. MADs are told apart only by their attribute.

use crate::{
    cq::Completion,
    packet::{
        attribute,
        Mad,
        Packet, //
    },
};
use kernel::prelude::*;

/// Beyond this many unread MADs, no more are recorded.
const LOG_LIMIT: usize = 1024;

pub(crate) struct Record {
    pub(crate) slid: u16,
    pub(crate) dlid: u16,
    pub(crate) lost: bool,
    pub(crate) mad: Mad,
}

/// Picks the next `count` MADs that have `attribute`.
pub(crate) struct Rule {
    pub(crate) attribute: u16,
    pub(crate) count: u16,
}

pub(crate) struct Rules(KVec<Rule>);

impl Rules {
    /// Replaces any rule for the same attribute.
    pub(crate) fn set(&mut self, rule: Rule) -> Result {
        self.0.retain(|old| old.attribute != rule.attribute);
        Ok(self.0.push(rule, GFP_ATOMIC)?)
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    fn pick(&mut self, packet: &Packet) -> bool {
        let wanted = packet.mad().map(attribute);
        let mut live = self.0.iter_mut().filter(|rule| rule.count > 0);
        live.find(|rule| Some(rule.attribute) == wanted)
            .map(|rule| rule.count -= 1)
            .is_some()
    }
}

pub(crate) struct Tap {
    pub(crate) to_drop: Rules,
    pub(crate) to_withhold: Rules,
    pub(crate) withheld: KVec<Completion>,
    log: KVec<KBox<Record>>,
}

impl Tap {
    pub(crate) const fn new() -> Self {
        Self {
            to_drop: Rules(KVec::new()),
            to_withhold: Rules(KVec::new()),
            withheld: KVec::new(),
            log: KVec::new(),
        }
    }

    /// Records the packet if it is a MAD, and returns whether it goes on.
    pub(crate) fn passes(&mut self, packet: &Packet, cables_up: bool) -> bool {
        let lost = !cables_up || self.to_drop.pick(packet);
        if let Some(mad) = packet.mad().filter(|_| self.log.len() < LOG_LIMIT) {
            let record = Record {
                slid: packet.slid,
                dlid: packet.dlid,
                lost,
                mad: *mad,
            };
            let logged = KBox::new(record, GFP_ATOMIC).and_then(|it| self.log.push(it, GFP_ATOMIC));
            if logged.is_err() {
                pr_err!("a MAD went unrecorded\n");
            }
        }
        !lost
    }

    pub(crate) fn withhold_if_chosen(&mut self, packet: &Packet, slot: &mut Option<Completion>) {
        if let Some(completion) = *slot {
            if self.to_withhold.pick(packet) && self.withheld.push(completion, GFP_ATOMIC).is_ok() {
                *slot = None;
            }
        }
    }

    pub(crate) fn next_record(&mut self) -> Option<KBox<Record>> {
        self.log.remove(0).ok()
    }
}
