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
    prelude::*,
    sync::Arc, //
};
use rdma::{
    diagnosis::{
        put_endpoint,
        Attr,
        Endpoint,
        Listing,
        Subject,
        Table, //
    },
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

impl Table for Paces {
    fn first_from(from: u64) -> Option<u64> {
        find(from).map(|(key, ..)| key)
    }

    fn show(key: u64, listing: &mut Listing<'_>) -> Result {
        let Some((_, port, peer)) = find(key).filter(|found| found.0 == key) else {
            return Ok(());
        };
        let (hardware, far) = (&port.hardware, Endpoint(peer.into(), None));
        let mut subject = Subject::new(Manager::owner(), Endpoint::default(), far);
        subject.device = Some(hardware.device().name());
        subject.interface = hardware.net_device().map_or(0, |it| it.index());
        let pace = port.history.lock().paces.get(&peer).copied();
        let Some(pace) = pace.filter(|_| listing.wants(&subject)) else {
            return Ok(());
        };
        let look = |it: Locked<'_>| {
            (
                it.window().in_flight(),
                it.window().waiting(),
                it.silent_for(None),
            )
        };
        let (in_flight, waiting, silence) = (port.peers.lock().get(&peer))
            .map(|it| look(it.lock()))
            .unwrap_or_default();
        listing.add_plain(Some(&subject.owner), |row| {
            row.text(Attr::Device, &hardware.device().name());
            row.number(Attr::Port, hardware.number());
            put_endpoint(row, Attr::Peer, far);
            if let Some(time) = pace.round_trip() {
                row.number(Attr::RoundTripMs, time.0);
            }
            row.number(Attr::TimeoutMs, pace.timeout().0);
            row.number(Attr::Window, WINDOW_SIZE as u64);
            row.number(Attr::InFlight, in_flight as u64);
            row.number(Attr::Waiting, waiting as u64);
            if let Some(time) = silence {
                row.number(Attr::SilentMs, time.0);
            }
        })
    }
}
