// SPDX-License-Identifier: GPL-2.0

//! What operators are shown of the ids that have a device or listen. Context: may sleep.

use crate::{
    abi::Lower,
    id::Id,
    manager::Manager, //
};
use kernel::{
    fs::LocalFile,
    seq_file::SeqFile,
    sync::Arc, //
};
use rdma::{
    diagnosis::{
        names,
        Endpoint,
        Row, //
    },
    os::proc,
    proto::cma::State, //
};

fn oldest_from(serial: u64) -> Option<Arc<Id>> {
    let manager = Manager::get().ok()?;
    let registry = manager.registry.lock();
    let found = [
        registry.seated.oldest_from(serial),
        registry.wildcards.oldest_from(serial),
    ];
    found.into_iter().flatten().min_by_key(|id| id.serial)
}

impl proc::Table for Id {
    fn first_from(from: u64) -> Option<u64> {
        oldest_from(from).map(|id| id.serial)
    }

    fn show(key: u64, file: &LocalFile, out: &SeqFile) {
        let Some(id) = oldest_from(key).filter(|id| id.serial == key && id.wildcard.is_none())
        else {
            return;
        };
        if let Some(row) = id.owner.row(file, out) {
            id.describe(&row);
        }
    }
}

impl Id {
    fn describe(&self, row: &Row<'_>) {
        let (state, ends) = (self.state(), self.addressing().ends);
        row.text("local", Endpoint::from(ends.local));
        row.number("age_ms", self.born.elapsed().as_millis().unsigned_abs());
        row.text("cm_state", names::rdma_state(state));
        if let Some(seat) = self.seat() {
            row.number("id", self.handle.number());
            row.text("device", seat.hardware().device().name());
        }
        if state == State::Listen {
            row.text("remote", Endpoint::default());
            row.number("backlog", self.options().backlog.unsigned_abs());
            return row.text("state", names::rdma_state(state));
        }
        row.text("remote", Endpoint::from(ends.remote));
        let (wire_state, info) = match self.lower.borrow().as_deref() {
            Some(Lower::Ib(lower)) => (Some(lower.state_name()), lower.info()),
            Some(Lower::Iw(lower)) => (lower.state_name(), None),
            None => (None, None),
        };
        row.text("state", wire_state.unwrap_or(names::rdma_state(state)));
        if self.handle.qpn() != 0 {
            row.number("qpn", self.handle.qpn());
        }
        if let Ok(depths) = self.read_depths() {
            row.depths(depths);
        }
        if let Some(info) = info {
            info.show(row);
        }
    }
}
