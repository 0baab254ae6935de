// SPDX-License-Identifier: GPL-2.0

//! What a consumer says when it sends a message. `D` holds or borrows its private data.

use super::{
    Path,
    Transport, //
};
use crate::{
    pacing::Timing,
    time::TimeCode,
    wire::*, //
};

/// Enhanced connection establishment: options that only adapters of one vendor understand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ece {
    /// The vendor's OUI.
    pub vendor_id: u32,
    /// The options.
    pub options: u32,
}

/// What a REQ and a REP both say about the sender's QP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offer {
    /// Its number.
    pub qpn: Qpn,
    /// The first PSN that it expects.
    pub starting_psn: Psn,
    /// How many reads it will serve at once.
    pub responder_resources: u8,
    /// How many reads it will issue at once.
    pub initiator_depth: u8,
    /// Whether it does end-to-end flow control.
    pub flow_control: bool,
    /// Receiver-not-ready retries for the peer's QP.
    pub rnr_retry_count: u8,
    /// Whether it uses a shared receive queue.
    pub srq: bool,
    /// Its vendor options.
    pub ece: Ece,
}

/// How long a silent peer is waited for, in the terms of a REQ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeout {
    /// The wait for each answer, apart from its way through the fabric.
    pub response: TimeCode,
    /// How many more such waits may follow.
    pub retries: u8,
}

impl Timeout {
    /// That of the C `rdma_cm`: 16 waits of about four seconds.
    pub const USUAL: Self = Self {
        response: TimeCode::new(20),
        retries: 15,
    };

    /// Returns `None` for values that a REQ has no room for.
    pub fn new(response: u8, retries: u8) -> Option<Self> {
        (response < 32 && retries < 16).then_some(Self {
            response: TimeCode::new(response),
            retries,
        })
    }
}

/// The contents of a REQ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReqParam<D> {
    /// The service to connect to.
    pub service_id: ServiceId,
    /// The kind of QP.
    pub transport: Transport,
    /// The local QP.
    pub offer: Offer,
    /// The path to use.
    pub primary: Path,
    /// The path to fall back on.
    pub alternate: Option<Path>,
    /// Across a router, the LID at which the peer's data reaches us.
    pub inbound_lid: Option<u16>,
    /// How long the peer may take to answer.
    pub remote_response_timeout: TimeCode,
    /// How long we may take to answer.
    pub local_response_timeout: TimeCode,
    /// Transport retries.
    pub retry_count: u8,
    /// How often either end may resend a connection message.
    pub max_cm_retries: u8,
    /// The consumer's data.
    pub private_data: D,
}

/// The contents of a REP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RepParam<D> {
    /// The local QP.
    pub offer: Offer,
    /// The verdict on the alternate path.
    pub failover_accepted: u8,
    /// The consumer's data.
    pub private_data: D,
}

/// The additional information of a REJ, APR or SIDR_REP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Info {
    pub(super) len: u8,
    pub(super) bytes: Bytes<INFO_SIZE>,
}

impl Info {
    /// Copies `data`, unless it is too long.
    pub fn new(data: &[u8]) -> Option<Self> {
        Some(Self {
            len: data.len().try_into().ok()?,
            bytes: Bytes::padded(data)?,
        })
    }

    /// Returns the bytes, without padding.
    pub fn as_slice(&self) -> &[u8] {
        self.bytes.0.get(..self.len.into()).unwrap_or_default()
    }
}

/// The contents of a REJ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RejParam<D> {
    /// Why.
    pub reason: RejectReason,
    /// Detail that depends on the reason.
    pub info: Info,
    /// The consumer's data.
    pub private_data: D,
}

impl RejParam<&[u8]> {
    /// Creates a rejection of the manager's own, whose `info` is short.
    pub fn new(reason: RejectReason, info: &[u8]) -> Self {
        Self {
            reason,
            info: Info::new(info).unwrap_or_default(),
            private_data: &[],
        }
    }

    pub(super) fn message(&self, subject: Subject, local_id: CommId, remote_id: CommId) -> Rej {
        Rej {
            local_id,
            remote_id,
            subject,
            info_len: self.info.len,
            reason: self.reason,
            info: self.info.bytes,
        }
    }
}

/// The contents of an MRA.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MraParam<D> {
    /// How long the answer may take.
    pub service_timeout: TimeCode,
    /// Whether to send the MRA only if the peer repeats itself.
    pub on_repeat_only: bool,
    /// The consumer's data.
    pub private_data: D,
}

/// The contents of a LAP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LapParam<D> {
    /// The new alternate path.
    pub path: Path,
    /// The consumer's data.
    pub private_data: D,
}

/// The contents of an APR.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AprParam<D> {
    /// Whether the path is taken, or why not.
    pub status: AprStatus,
    /// Detail that depends on the status.
    pub info: Info,
    /// The consumer's data.
    pub private_data: D,
}

/// The contents of a SIDR_REQ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SidrReqParam<D> {
    /// The service to look for.
    pub service_id: ServiceId,
    /// Partition key.
    pub pkey: u16,
    /// When to resend. With an interval of zero it is sent once and never times out.
    pub timing: Timing,
    /// The consumer's data.
    pub private_data: D,
}

/// The contents of a SIDR_REP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SidrRepParam<D> {
    /// The outcome.
    pub status: SidrStatus,
    /// The service's QP.
    pub qpn: Qpn,
    /// The service's Q_Key.
    pub qkey: u32,
    /// Vendor options.
    pub ece: Ece,
    /// Detail that depends on the status.
    pub info: Info,
    /// The consumer's data.
    pub private_data: D,
}

impl SidrRepParam<&[u8]> {
    /// Creates an answer that says only why there is no QP.
    pub fn failure(status: SidrStatus) -> Self {
        Self {
            status,
            ..Self::default()
        }
    }

    pub(super) fn packet(&self, tid: Tid, request_id: CommId, service_id: ServiceId) -> Packet {
        let [_, high, middle, low] = self.ece.vendor_id.to_be_bytes();
        let rep = SidrRep {
            request_id,
            status: self.status,
            info_len: self.info.len,
            vendor_high: u16::from_be_bytes([high, middle]),
            qpn: self.qpn,
            vendor_low: low,
            service_id,
            qkey: self.qkey,
            info: self.info.bytes,
        };
        Packet {
            modifier: self.ece.options,
            ..Packet::new(tid, rep)
        }
    }
}
