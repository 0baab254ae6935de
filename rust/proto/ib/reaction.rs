// SPDX-License-Identifier: GPL-2.0

//! What a host does about a message that moves no id.

use super::{
    stray,
    Addressee,
    Refusal,
    RejParam, //
};
use crate::wire::*;

/// What is left to do about a refused message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    /// Nothing.
    Ignore,
    /// It is a new request, and may get an id.
    Admit,
    /// Its sender gets the [answer](Refusal::answer), if there is one.
    Answer,
    /// The same, and the connection that has its QP is ended.
    EndHolder,
    /// The same, and it is kept in case its sender is the peer at a new address.
    Inquire,
}

impl Refusal {
    /// Returns what to do about a message of this kind. One that finds no id is [`Refusal::Stray`].
    pub fn reaction(self, kind: Kind) -> Reaction {
        match (self, kind) {
            (Self::Stray, Kind::Req | Kind::SidrReq) => Reaction::Admit,
            (Self::Stranger, Kind::Req) => Reaction::Ignore,
            (Self::Stranger, Kind::Dreq | Kind::Rej) => Reaction::Inquire,
            (Self::Stray | Self::Stranger | Self::Path(_), _) => Reaction::Answer,
            (Self::Stale, _) => Reaction::EndHolder,
            (
                Self::WrongState
                | Self::Invalid
                | Self::AlreadyEstablished
                | Self::NoRoom
                | Self::Duplicate,
                _,
            ) => Reaction::Ignore,
        }
    }

    /// Returns what the sender of `packet` is told. For a new request, that nobody listens.
    pub fn answer(self, packet: &Packet) -> Option<Packet> {
        match (self, &packet.message) {
            (Self::Stranger, Message::Req(_)) => None,
            // To a stranger, the id does not exist.
            (Self::Stray | Self::Stranger, _) => stray::answer(packet),
            (Self::Stale, _) => {
                stray::reject(packet, &RejParam::new(RejectReason::STALE_CONN, &[]))
            }
            (Self::Path(status), Message::Lap(lap)) => Some(stray::apr(packet.tid, lap, status)),
            _ => None,
        }
    }
}

impl Message {
    /// Returns whether it must wait behind all that its sender has sent before.
    #[inline]
    pub fn keeps_its_turn(&self) -> bool {
        match self.kind() {
            // It must not overtake a copy of its REQ, which would then look new.
            Kind::Rej => matches!(Addressee::of(self), Addressee::PairedWith(..)),
            // An APR that overtook a LAP would hide that two have crossed.
            Kind::Lap | Kind::Apr => true,
            _ => false,
        }
    }
}
