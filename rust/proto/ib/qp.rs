// SPDX-License-Identifier: GPL-2.0

//! What the handshake has settled about the QP, for each of its transitions.

use super::{
    Connection,
    LapState,
    Refusal,
    State,
    Transport, //
};
use crate::{
    time::TimeCode,
    wire::{
        Psn,
        Qpn, //
    },
};

/// The attributes for INIT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InitAttrs {
    /// Whether the peer may read, and do atomics and flushes.
    pub serves_reads: bool,
}

/// The attributes for RTR.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RtrAttrs {
    /// MTU code.
    pub mtu: u8,
    /// The peer's QP.
    pub remote_qpn: Qpn,
    /// The first PSN to expect.
    pub receive_psn: Psn,
    /// How many reads to serve at once, for a QP that can serve any.
    pub responder_resources: Option<u8>,
    /// The ACK timeout on the alternate path, if there is one.
    pub alternate_ack_timeout: Option<TimeCode>,
}

/// The attributes for RTS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RtsAttrs {
    /// The first PSN to send.
    pub send_psn: Psn,
    /// The ACK timeout, for a reliable QP.
    pub ack_timeout: Option<TimeCode>,
    /// For a reliable QP that sends.
    pub requester: Option<RequesterAttrs>,
}

/// The attributes of a reliable QP's sending half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequesterAttrs {
    /// Transport retries.
    pub retry_count: u8,
    /// Receiver-not-ready retries.
    pub rnr_retry_count: u8,
    /// How many reads to issue at once.
    pub initiator_depth: u8,
}

impl Connection {
    /// Returns the attributes for INIT, known from the REQ on.
    pub fn init_attrs(&self) -> Result<InitAttrs, Refusal> {
        if !matches!(self.state, State::ReqSent | State::MraReqRcvd) {
            self.require_both_offers()?;
        }
        Ok(InitAttrs {
            serves_reads: self.responder_resources != 0,
        })
    }

    /// Returns the attributes for RTR, known once the peer's QP is.
    pub fn rtr_attrs(&self) -> Result<RtrAttrs, Refusal> {
        self.require_both_offers()?;
        Ok(RtrAttrs {
            mtu: self.mtu,
            remote_qpn: self.peer.qpn,
            receive_psn: self.receive_psn,
            responder_resources: matches!(self.transport, Transport::Rc | Transport::XrcTarget)
                .then_some(self.responder_resources),
            alternate_ack_timeout: self.offered_ack_timeout(),
        })
    }

    /// Returns the ACK timeout of the path to arm, once the paths are no longer those of the REQ.
    pub fn rearm_ack_timeout(&self) -> Result<TimeCode, Refusal> {
        let changed = self.state == State::Established && self.lap_state != LapState::Uninit;
        self.offered_ack_timeout()
            .filter(|_| changed)
            .ok_or(Refusal::WrongState)
    }

    /// Returns the attributes for RTS, known once the peer's QP is and until the paths change.
    pub fn rts_attrs(&self) -> Result<RtsAttrs, Refusal> {
        self.require_both_offers()?;
        if self.lap_state != LapState::Uninit {
            return Err(Refusal::WrongState);
        }
        let sends = matches!(self.transport, Transport::Rc | Transport::XrcInitiator);
        Ok(RtsAttrs {
            send_psn: self.send_psn,
            ack_timeout: (self.transport != Transport::Uc).then_some(self.ack_timeout),
            requester: sends.then_some(RequesterAttrs {
                retry_count: self.retry_count,
                rnr_retry_count: self.rnr_retry_count,
                initiator_depth: self.initiator_depth,
            }),
        })
    }

    fn require_both_offers(&self) -> Result<(), Refusal> {
        let ending = matches!(self.state, State::DreqSent | State::DreqRcvd);
        if self.state.is_paired() && !ending {
            Ok(())
        } else {
            Err(Refusal::WrongState)
        }
    }
}
