// SPDX-License-Identifier: GPL-2.0

//! What only one id of a host may hold at a time.

use super::{
    Connection,
    Machine,
    Peer,
    PeerAddress,
    Refusal,
    Services,
    State, //
};
use crate::wire::*;

/// Something that only one id can hold at a time. `D` names a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Claim<D> {
    /// Listening on a service.
    Service(D, ServiceId),
    /// Listening on several services, none of which has another listener.
    Masked(D, Services),
    /// Being paired with a peer's id.
    PeerId(Guid, CommId),
    /// Being paired with a peer's QP at a [place](Whereabouts::place).
    PeerQp(Guid, Qpn, u32),
    /// Answering a SIDR_REQ.
    SidrReq(PeerAddress, CommId),
}

/// The claims that go together, in the order in which conflicts matter.
pub type Claims<D> = [Option<Claim<D>>; 2];

/// Where a peer is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Whereabouts {
    /// Its address.
    pub address: PeerAddress,
    /// Tells apart peers that share a GUID, as containers and virtual adapters can.
    pub place: u32,
}

impl<D> Claim<D> {
    /// Returns what a listener holds.
    pub fn to_listen(device: D, services: Services) -> Claims<D> {
        match services.is_single() {
            true => [Some(Self::Service(device, services.first())), None],
            false => [Some(Self::Masked(device, services)), None],
        }
    }

    /// Returns what the id for a new request would hold.
    pub fn to_admit(request: &Message, from: Whereabouts) -> Claims<D> {
        match request {
            Message::Req(req) => Self::needed(State::ReqRcvd, Peer::requesting(req), || from),
            Message::SidrReq(req) => {
                let peer = Peer {
                    id: req.request_id,
                    ..Peer::default()
                };
                Self::needed(State::SidrReqRcvd, peer, || from)
            }
            _ => [None, None],
        }
    }

    /// Returns what an id that is no listener must hold to be in the state of `connection`.
    pub fn needed_by(connection: &Connection, at: impl FnOnce() -> Whereabouts) -> Claims<D> {
        Self::needed(connection.state, connection.peer, at)
    }

    fn needed(state: State, peer: Peer, at: impl FnOnce() -> Whereabouts) -> Claims<D> {
        match state {
            State::SidrReqRcvd => [Some(Self::SidrReq(at().address, peer.id)), None],
            _ if state.is_paired() => [
                Some(Self::PeerId(peer.guid, peer.id)),
                Some(Self::PeerQp(peer.guid, peer.qpn, at().place)),
            ],
            _ => [None, None],
        }
    }

    /// Returns what becomes of a message that wants this while another id has it.
    pub fn refusal(&self) -> Refusal {
        match self {
            Self::PeerQp(..) => Refusal::Stale,
            _ => Refusal::Duplicate,
        }
    }
}

impl Machine {
    /// Returns whether the id holds claims. One that does not takes them with its next step.
    ///
    /// A destroyed id has none, or the peer's next connection from the same QP would look stale.
    #[inline]
    pub fn holds_claims(&self) -> bool {
        let state = self.connection.state;
        !self.mailbox.is_closed()
            && (state.is_paired() || matches!(state, State::Listen | State::SidrReqRcvd))
    }

    /// Returns what must be claimed before the id can become `next`.
    pub fn claims_for<D>(&self, next: &Connection, at: impl FnOnce() -> Whereabouts) -> Claims<D> {
        match self.holds_claims() || self.mailbox.is_closed() {
            true => [None, None],
            false => Claim::needed_by(next, at),
        }
    }
}
