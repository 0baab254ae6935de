// SPDX-License-Identifier: GPL-2.0

//! The states of an id, and the one table of moves between them.

/// Where an id stands in the protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum State {
    /// Unused, or free to be used again.
    #[default]
    Idle,
    /// Taking requests for a service.
    Listen,
    /// Awaiting a REP.
    ReqSent,
    /// The consumer owes a REP.
    ReqRcvd,
    /// As `ReqRcvd`; a repeated REQ gets an MRA.
    MraReqSent,
    /// As `ReqSent`; the peer asked for time.
    MraReqRcvd,
    /// Awaiting an RTU.
    RepSent,
    /// The consumer owes an RTU.
    RepRcvd,
    /// As `RepRcvd`; a repeated REP gets an MRA.
    MraRepSent,
    /// As `RepSent`; the peer asked for time.
    MraRepRcvd,
    /// Connected.
    Established,
    /// Awaiting a DREP.
    DreqSent,
    /// The consumer owes a DREP.
    DreqRcvd,
    /// Waiting for the connection's packets to leave the fabric.
    Timewait,
    /// Awaiting a SIDR_REP.
    SidrReqSent,
    /// The consumer owes a SIDR_REP.
    SidrReqRcvd,
}

/// What can move an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// The consumer listens.
    Listen,
    /// The consumer connects.
    SendReq,
    /// The consumer accepts.
    SendRep,
    /// The consumer confirms.
    SendRtu,
    /// The consumer rejects.
    SendRej,
    /// The consumer disconnects.
    SendDreq,
    /// The consumer confirms a disconnect.
    SendDrep,
    /// The consumer asks for a service's QP.
    SendSidrReq,
    /// The consumer names a service's QP.
    SendSidrRep,
    /// The consumer will be slow to answer.
    PrepareMra,
    /// The consumer saw data on the connection.
    Establish,
    /// A REQ created the id.
    RecvReq,
    /// An MRA for the REQ.
    RecvMraOfReq,
    /// An MRA for the REP.
    RecvMraOfRep,
    /// A REJ that does not say "stale connection".
    RecvRej,
    /// A REJ that says "stale connection".
    RecvStaleRej,
    /// A REP.
    RecvRep,
    /// An RTU.
    RecvRtu,
    /// A DREQ.
    RecvDreq,
    /// A DREP.
    RecvDrep,
    /// A SIDR_REQ created the id.
    RecvSidrReq,
    /// A SIDR_REP.
    RecvSidrRep,
    /// The last resend went unanswered, or timewait is over.
    Timeout,
}

impl State {
    /// Returns the state that `trigger` leads to, if it is allowed here.
    ///
    /// Timewait follows wherever the local QP may have sent or been sent data.
    pub fn after(self, trigger: Trigger) -> Option<Self> {
        use State::*;
        use Trigger as T;

        match self {
            Idle => match trigger {
                T::Listen => Some(Listen),
                T::SendReq => Some(ReqSent),
                T::RecvReq => Some(ReqRcvd),
                T::SendSidrReq => Some(SidrReqSent),
                T::RecvSidrReq => Some(SidrReqRcvd),
                _ => None,
            },
            Listen => None,
            ReqSent | MraReqRcvd => match trigger {
                T::RecvMraOfReq if self == ReqSent => Some(MraReqRcvd),
                T::RecvRep => Some(RepRcvd),
                T::SendRej | T::RecvRej | T::Timeout => Some(Idle),
                T::RecvStaleRej => Some(Timewait),
                _ => None,
            },
            ReqRcvd | MraReqSent => match trigger {
                T::PrepareMra if self == ReqRcvd => Some(MraReqSent),
                T::SendRep => Some(RepSent),
                T::SendRej | T::RecvRej => Some(Idle),
                T::RecvStaleRej => Some(Timewait),
                _ => None,
            },
            RepSent | MraRepRcvd => match trigger {
                T::RecvMraOfRep if self == RepSent => Some(MraRepRcvd),
                // One transition for both, so whichever comes second finds it taken.
                T::RecvRtu | T::Establish => Some(Established),
                // The RTU was lost, and the peer is already done.
                T::RecvDreq => Some(DreqRcvd),
                T::RecvRej | T::Timeout => Some(Idle),
                T::SendRej | T::RecvStaleRej => Some(Timewait),
                _ => None,
            },
            RepRcvd | MraRepSent => match trigger {
                T::PrepareMra if self == RepRcvd => Some(MraRepSent),
                T::SendRtu => Some(Established),
                T::SendRej => Some(Idle),
                T::RecvRej | T::RecvStaleRej => Some(Timewait),
                _ => None,
            },
            Established => match trigger {
                T::SendDreq => Some(DreqSent),
                T::RecvDreq => Some(DreqRcvd),
                // The peer never got the RTU, and gave up.
                T::RecvRej | T::RecvStaleRej => Some(Timewait),
                _ => None,
            },
            DreqSent => match trigger {
                // Crossed DREQs: each end now owes the other a DREP.
                T::RecvDreq => Some(DreqRcvd),
                T::RecvDrep | T::RecvRej | T::RecvStaleRej | T::Timeout => Some(Timewait),
                _ => None,
            },
            DreqRcvd => matches!(trigger, T::SendDrep | T::RecvDrep).then_some(Timewait),
            Timewait => (trigger == T::Timeout).then_some(Idle),
            SidrReqSent => matches!(trigger, T::RecvSidrRep | T::Timeout).then_some(Idle),
            SidrReqRcvd => (trigger == T::SendSidrRep).then_some(Idle),
        }
    }

    /// Returns the most events that can still be raised before the id is idle again.
    ///
    /// An id enters a state only with this much room in its mailbox.
    pub fn events_ahead(self) -> usize {
        use State::*;

        match self {
            Idle | Listen | SidrReqRcvd => 0,
            Timewait | SidrReqSent => 1,
            DreqRcvd => 2,
            RepRcvd | MraRepSent | Established | DreqSent => 3,
            MraReqRcvd | MraRepRcvd => 4,
            ReqSent | ReqRcvd | MraReqSent | RepSent => 5,
        }
    }

    /// Returns whether the id stands for a peer's request that is neither granted nor over.
    #[inline]
    pub fn is_pending_request(self) -> bool {
        use State::*;

        matches!(
            self,
            ReqRcvd | MraReqSent | RepSent | MraRepRcvd | SidrReqRcvd
        )
    }

    /// Returns whether the id is tied to one id and one QP of its peer.
    #[inline]
    pub fn is_paired(self) -> bool {
        use State::*;

        match self {
            ReqRcvd | MraReqSent | RepSent | MraRepRcvd | RepRcvd | MraRepSent | Established
            | DreqSent | DreqRcvd => true,
            Idle | Listen | ReqSent | MraReqRcvd | Timewait | SidrReqSent | SidrReqRcvd => false,
        }
    }
}
