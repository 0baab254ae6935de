// SPDX-License-Identifier: GPL-2.0

//! The network: whatever has been sent may arrive at any later time, any number of times or never.

use rdma_sim::Datagram;
use std::{
    hash::Hash,
    sync::Arc, //
};

/// All that has been sent to one host, in an order that does not depend on the run.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(super) struct Channel(Arc<Vec<Datagram>>);

impl Channel {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Datagram> {
        self.0.iter()
    }

    /// Returns whether the datagram is new.
    pub(super) fn add(&mut self, datagram: &Datagram) -> bool {
        let place = (self.0).binary_search_by_key(&datagram.fingerprint, |it| it.fingerprint);
        if let Err(index) = place {
            Arc::make_mut(&mut self.0).insert(index, datagram.clone());
        }
        place.is_err()
    }

    pub(super) fn discard(&mut self, unwanted: impl Fn(&Datagram) -> bool) {
        if self.iter().any(&unwanted) {
            Arc::make_mut(&mut self.0).retain(|it| !unwanted(it));
        }
    }
}
