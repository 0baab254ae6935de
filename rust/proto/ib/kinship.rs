// SPDX-License-Identifier: GPL-2.0

//! What our stacks do only for each other: agree on an MTU, and say which connections they have.
//!
//! They know each other by a mark in the class-specific field of a REQ's and a REP's header, which
//! the connection protocol leaves unused. The two marks differ, so a manager that copies the one
//! header into the other is not taken for ours.

use super::{
    step::Plan,
    Connection,
    Event,
    Machine,
    Refusal,
    State,
    Step,
    Transport,
    Trigger, //
};
use crate::{
    liveness::{
        Member,
        Pair,
        PeerTimeout, //
    },
    time::Instant,
    wire::{
        CommId,
        Kind, //
    },
};

/// Its low bits are 1 if the MTU may be lowered.
const REQ_MARK: u16 = 0xa5c0;
/// Its low bits are the MTU. Only a marked REQ gets it.
const REP_MARK: u16 = 0x5a30;
const LOW_BITS: u16 = 0xf;

/// Why a connection has ended with no DREQ from the peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loss {
    /// The peer says that it does not have it.
    Forgotten,
    /// The peer has been silent for the time that is set.
    Silence,
    /// An administrator has ended it.
    Killed,
}

/// What the marks have said.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Kinship {
    /// Whether the peer is one of our stacks.
    is_ours: bool,
    /// Whether the REQ lets the passive end lower the MTU.
    mtu_may_fall: bool,
}

impl Kinship {
    #[inline]
    pub(super) fn of_req(mark: u16) -> Self {
        let is_ours = mark & !LOW_BITS == REQ_MARK;
        Self {
            is_ours,
            mtu_may_fall: is_ours && mark & 1 != 0,
        }
    }

    /// Returns what an id's next REQ starts with.
    pub(super) fn anew(self, was_active: bool) -> Self {
        Self {
            is_ours: false,
            mtu_may_fall: self.mtu_may_fall && was_active,
        }
    }
}

impl Connection {
    pub(super) fn req_mark(&self) -> u16 {
        REQ_MARK | u16::from(self.kinship.mtu_may_fall)
    }

    pub(super) fn rep_mark(&self) -> u16 {
        match self.kinship.is_ours {
            true => REP_MARK | u16::from(self.mtu),
            false => 0,
        }
    }

    pub(super) fn take_rep_mark(&mut self, mark: u16) {
        self.kinship.is_ours = mark & !LOW_BITS == REP_MARK;
        let mtu = (mark & LOW_BITS) as u8;
        if self.kinship.is_ours && self.kinship.mtu_may_fall && mtu != 0 {
            self.mtu = self.mtu.min(mtu);
        }
    }

    /// Returns its ids.
    #[inline]
    pub fn pair(&self) -> Pair {
        Pair {
            local: self.local_id,
            remote: self.peer.id,
        }
    }

    /// Returns whether it has a path that its QP can migrate to.
    #[inline]
    pub fn has_alternate(&self) -> bool {
        self.alternate_ack_timeout.is_some()
    }

    /// Returns whether it belongs in a roll. While it awaits an APR, its own timer watches the
    /// peer.
    #[inline]
    pub fn is_watched(&self) -> bool {
        self.state == State::Established && !self.awaits_answer()
    }

    /// The id of an XRC target may go while its QP works on.
    #[inline]
    fn is_compared(&self) -> bool {
        self.kinship.is_ours && matches!(self.transport, Transport::Rc | Transport::Uc)
    }

    /// Describes it for its roll.
    #[inline]
    pub fn member(&self, has_alternate: bool, timeout: PeerTimeout) -> Member {
        Member {
            pair: self.pair(),
            is_compared: self.is_compared(),
            has_alternate,
            timeout,
        }
    }

    /// Returns whether this is, or may yet be, the other end of a connection that the id `peer` has
    /// established. Once that is false, it stays so.
    pub fn has_peer(&self, peer: CommId) -> bool {
        use State::*;
        match self.state {
            // The peer's consumer may have had it established before its REP has come.
            ReqSent | MraReqRcvd => true,
            // A DREQ that says more than a probe's answer is worth waiting for.
            DreqSent => {
                self.peer.id == peer && self.last.is_some_and(|it| it.kept && it.kind == Kind::Dreq)
            }
            DreqRcvd => false,
            state => state.is_paired() && self.peer.id == peer,
        }
    }
}

impl Machine {
    /// Has the REQs of an idle id allow one of our stacks to lower the MTU.
    pub fn allow_lower_mtu(&mut self) {
        let it = &mut self.connection;
        if it.state == State::Idle {
            (it.kinship.mtu_may_fall, it.connected_actively) = (true, true);
        }
    }

    /// Lowers the MTU of a request that allows it and has yet to be answered. Returns the MTU.
    pub fn lower_mtu(&mut self, most: u8) -> u8 {
        let it = &mut self.connection;
        if it.kinship.mtu_may_fall
            && matches!(it.state, State::ReqRcvd | State::MraReqSent)
            && most != 0
        {
            it.mtu = it.mtu.min(most);
        }
        it.mtu
    }
}

impl Step {
    /// Plans what the DREQ of the id `peer` would do.
    #[inline(never)]
    pub(super) fn plan_loss(&mut self, loss: Loss, peer: CommId, now: Instant) -> Plan {
        let it = &self.next;
        if it.state != State::Established
            || it.peer.id != peer
            || loss == Loss::Forgotten && !it.is_compared()
        {
            return Err(Refusal::WrongState);
        }
        self.next.advance(Trigger::RecvDreq, now)?;
        self.report = Some(Event::Lost(loss));
        Ok(())
    }
}
