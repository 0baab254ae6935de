// SPDX-License-Identifier: GPL-2.0

//! What operators are shown of the ids that have a device or listen. Context: may sleep.

use crate::{
    id::Id,
    index::Serial,
    manager::MANAGER, //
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
    let manager = MANAGER.get().ok()?;
    let registry = manager.registry.lock();
    let found = [
        registry.attached_from(serial),
        registry.listeners.wildcard_from(serial),
    ];
    found.into_iter().flatten().min_by_key(|id| id.serial())
}

impl proc::Table for Id {
    fn first_from(from: u64) -> Option<u64> {
        oldest_from(from).map(|id| id.serial())
    }

    fn show(key: u64, file: &LocalFile, out: &SeqFile) {
        let Some(id) = oldest_from(key).filter(|id| id.serial() == key && id.wildcard().is_none())
        else {
            return;
        };
        if let Some(row) = id.owner().row(file, out) {
            describe(&id, &row);
        }
    }
}

fn describe(id: &Id, row: &Row<'_>) {
    let (state, ends) = (id.state(), id.addressing().ends);
    row.text("local", Endpoint::from(ends.local));
    row.number("age_ms", id.age_ms());
    row.text("cm_state", names::rdma_state(state));
    if let Some(attachment) = id.attachment() {
        row.number("id", id.handle.number());
        row.text("device", attachment.hardware().device().name());
    }
    if state == State::Listen {
        row.text("remote", Endpoint::default());
        row.number("backlog", id.backlog().unsigned_abs());
        return row.text("state", names::rdma_state(state));
    }
    row.text("remote", Endpoint::from(ends.remote));
    let (wire_state, info) = id
        .lower()
        .map_or((None, None), |it| (it.state_name(), it.info()));
    row.text("state", wire_state.unwrap_or(names::rdma_state(state)));
    if id.handle.qpn() != 0 {
        row.number("qpn", id.handle.qpn());
    }
    if let Ok(depths) = id.read_depths() {
        row.depths(depths);
    }
    if let Some(info) = info {
        info.show(row);
    }
}
