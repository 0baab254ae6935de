// SPDX-License-Identifier: GPL-2.0

//! What `ib_cm` knows of a connection, for its own listing and for that of `rdma_cm`. Context: any.
//!
//! C header: `include/rdma/ib_cm_ext.h`

use super::{
    Attr,
    Endpoint,
    Message, //
};
use crate::{
    bindings,
    gid, //
};
use rdma_proto::{
    cma::Depths,
    ib::PeerAddress,
    report::Part, //
};

/// The ends of a path.
#[derive(Clone, Copy)]
pub struct PathInfo {
    /// The number of the local port.
    pub port: u32,
    /// The far end.
    pub peer: PeerAddress,
}

impl PathInfo {
    fn from_raw(raw: bindings::ib_cm_path_info) -> Option<Self> {
        let peer = PeerAddress {
            lid: raw.dlid,
            gid: gid::from_raw(raw.dgid),
        };
        raw.exists.then_some(Self {
            port: raw.port,
            peer,
        })
    }

    fn to_raw(self) -> bindings::ib_cm_path_info {
        bindings::ib_cm_path_info {
            dgid: gid::to_raw(self.peer.gid),
            dlid: self.peer.lid,
            port: self.port,
            exists: true,
        }
    }
}

/// A `struct ib_cm_info`.
#[derive(Clone, Copy)]
pub struct WireInfo {
    /// The path in use.
    pub primary: Option<PathInfo>,
    /// The one to migrate to.
    pub alternate: Option<PathInfo>,
    /// The peer's QP, or zero.
    pub remote_qpn: u32,
    /// How many of the id's messages were repeats.
    pub resends: u32,
    /// How often its latest message has been sent.
    pub tries: u32,
    /// For how long its peer has answered no probe, or zero if it is not silent.
    pub silent_ms: u32,
}

impl WireInfo {
    /// Reads the C structure.
    pub fn from_raw(raw: &bindings::ib_cm_info) -> Self {
        Self {
            primary: PathInfo::from_raw(raw.primary),
            alternate: PathInfo::from_raw(raw.alternate),
            remote_qpn: raw.remote_qpn,
            resends: raw.resends,
            tries: raw.tries,
            silent_ms: raw.silent_ms,
        }
    }

    /// Returns the C structure.
    pub fn to_raw(&self) -> bindings::ib_cm_info {
        bindings::ib_cm_info {
            primary: self.primary.map(PathInfo::to_raw).unwrap_or_default(),
            alternate: self.alternate.map(PathInfo::to_raw).unwrap_or_default(),
            remote_qpn: self.remote_qpn,
            resends: self.resends,
            tries: self.tries,
            silent_ms: self.silent_ms,
        }
    }

    /// Adds it to a row of a listing.
    pub fn show(&self, row: &Message) {
        row.number(Attr::Resends, self.resends);
        if self.silent_ms != 0 {
            row.number(Attr::SilentMs, self.silent_ms);
        }
        if self.remote_qpn != 0 {
            row.number(Attr::RemoteQpn, self.remote_qpn);
        }
        for (attr, path) in [
            (Attr::Path, self.primary),
            (Attr::AlternatePath, self.alternate),
        ] {
            if let Some(PathInfo { port, peer }) = path {
                row.nest(attr, || {
                    Endpoint(peer.into(), None).write(|part, it| row.put(part, it));
                    row.number(Part::Via, port);
                });
            }
        }
    }
}

/// Adds the read depths of a connection to a row of a listing.
pub fn put_depths(row: &Message, depths: Depths) {
    row.number(Attr::InitiatorDepth, depths.initiator);
    row.number(Attr::ResponderResources, depths.responder);
}
