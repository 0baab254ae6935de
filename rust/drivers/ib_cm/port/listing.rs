// SPDX-License-Identifier: GPL-2.0

//! What operators are shown of the peers whose pace is known.

use crate::{
    manager::{
        Manager,
        MANAGER, //
    },
    peer::Locked,
    port::Port, //
};
use kernel::{
    fs::LocalFile,
    seq_file::SeqFile,
    sync::Arc, //
};
use rdma::{
    diagnosis::Host,
    os::proc,
    proto::{
        ib::PeerAddress,
        pacing::WINDOW_SIZE, //
    },
};

/// A key is a port's serial, and below it the number of a peer of that port.
const NUMBER_BITS: u32 = 46;

pub(crate) struct Paces;

fn find(mut from: u64) -> Option<(u64, Arc<Port>, PeerAddress)> {
    let manager = MANAGER.get().ok()?;
    loop {
        let port = manager.port_from((from >> NUMBER_BITS).try_into().ok()?)?;
        let base = u64::from(port.serial()) << NUMBER_BITS;
        let found = port
            .history
            .lock()
            .paces
            .first_from(from.saturating_sub(base));
        match found {
            Some((number, peer)) => return Some((base + number, port, peer)),
            None => from = base + (1 << NUMBER_BITS),
        }
    }
}

impl proc::Table for Paces {
    fn first_from(from: u64) -> Option<u64> {
        find(from).map(|(key, ..)| key)
    }

    fn show(key: u64, file: &LocalFile, out: &SeqFile) {
        let Some((_, port, peer)) = find(key).filter(|found| found.0 == key) else {
            return;
        };
        let Some(pace) = port.history.lock().paces.get(&peer).copied() else {
            return;
        };
        let look = |it: Locked<'_>| (it.window().clone(), it.silent_for(None));
        let (window, silence) = (port.peers.lock().get(&peer))
            .map(|it| look(it.lock()))
            .unwrap_or_default();
        let Some(row) = Manager::owner().row(file, out) else {
            return;
        };
        row.text("device", port.hardware.device().name());
        row.number("port", port.hardware.number());
        row.text("peer", Host::from(peer));
        if let Some(time) = pace.round_trip() {
            row.number("round_trip_ms", time.0);
        }
        row.number("timeout_ms", pace.timeout().0);
        row.number("window", WINDOW_SIZE as u64);
        row.number("in_flight", window.in_flight() as u64);
        row.number("waiting", window.waiting() as u64);
        if let Some(time) = silence {
            row.number("silent_ms", time.0);
        }
    }
}
