// SPDX-License-Identifier: GPL-2.0

//! What can be done with a handle, and the checks of every parameter.

use super::{
    abi::ioctl,
    policy, //
};
use crate::{
    ib::*,
    pacing::Timing,
    time::{
        Millis,
        TimeCode, //
    },
    uapi::{
        require,
        Refusal, //
    },
    wire::*, //
};

const LAST_APR_STATUS: u32 = 13;

/// A state of a QP that the manager has attributes for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QpState {
    /// Initialised.
    Init,
    /// Ready to receive.
    Rtr,
    /// Ready to send.
    Rts,
}

/// A command for one handle, with every value in range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Report the handle's attributes.
    Describe,
    /// Report the attributes for a QP's move to this state.
    DescribeQp(QpState),
    /// Listen on services, of which none is reserved.
    Listen(Services),
    /// Do not wait for the RTU.
    Establish,
    /// Move to the alternate path.
    Migrate,
    /// Send a REQ.
    SendReq(ReqParam<Bytes<92>>),
    /// Send a REP, having given the handle this cookie, if any.
    SendRep(RepParam<Bytes<196>>, Option<u64>),
    /// Send an RTU.
    SendRtu(Bytes<224>),
    /// Send a DREQ.
    SendDreq(Bytes<220>),
    /// Send a DREP.
    SendDrep(Bytes<224>),
    /// Send a REJ.
    SendRej(RejParam<Bytes<148>>),
    /// Send an MRA.
    SendMra(MraParam<Bytes<222>>),
    /// Send a LAP.
    SendLap(LapParam<Bytes<168>>),
    /// Send an APR.
    SendApr(AprParam<Bytes<148>>),
    /// Send a SIDR_REQ.
    SendSidrReq(SidrReqParam<Bytes<216>>, Path),
    /// Send a SIDR_REP.
    SendSidrRep(SidrRepParam<Bytes<136>>),
}

pub(super) type Checked = Result<Action, Refusal>;

fn bits<T: Copy + Into<u32>>(value: T, width: u32) -> Result<T, Refusal> {
    require(value.into() >> width == 0).map(|()| value)
}

fn flag(value: u8) -> Result<bool, Refusal> {
    Ok(bits(value, 1)? == 1)
}

fn exponent(value: u8) -> Result<TimeCode, Refusal> {
    bits(value, 5).map(TimeCode::new)
}

fn data<const N: usize>(field: &[u8], len: u8) -> Result<Bytes<N>, Refusal> {
    let given = field.get(..len.into());
    given.and_then(Bytes::padded).ok_or(Refusal::Invalid)
}

fn info(field: &[u8], len: u8) -> Result<Info, Refusal> {
    let given = field.get(..len.into());
    given.and_then(Info::new).ok_or(Refusal::Invalid)
}

/// The structures of a REQ and a REP name these fields alike.
macro_rules! offer {
    ($command:expr) => {
        Offer {
            qpn: Qpn::new(bits($command.qpn, 24)?),
            starting_psn: Psn::new(bits($command.psn, 24)?),
            responder_resources: $command.responder_resources,
            initiator_depth: $command.initiator_depth,
            flow_control: flag($command.flow_control)?,
            rnr_retry_count: bits($command.rnr_retry_count, 3)?,
            srq: flag($command.srq)?,
            ece: Ece::default(),
        }
    };
}

pub(super) fn describe_qp(qp_state: u32) -> Checked {
    Ok(Action::DescribeQp(match qp_state {
        1 => QpState::Init,
        2 => QpState::Rtr,
        3 => QpState::Rts,
        _ => return Err(Refusal::Invalid),
    }))
}

pub(super) fn listen(service_id: u64, mask: u64) -> Checked {
    let mask = if mask == 0 { u64::MAX } else { mask };
    let mut services = Services::masked(ServiceId(service_id), mask);
    if services.first() == Services::ASSIGNED.first() {
        services = Services::only(services.first());
    } else {
        require(!services.overlaps(Services::ASSIGNED) && !policy::is_reserved(services))?;
    }
    Ok(Action::Listen(services))
}

pub(super) fn notify(event: u32) -> Checked {
    match event {
        ioctl::NOTIFY_COMM_EST => Ok(Action::Establish),
        ioctl::NOTIFY_PATH_MIG => Ok(Action::Migrate),
        _ => Err(Refusal::Invalid),
    }
}

pub(super) fn req(command: &ioctl::Req) -> Checked {
    let primary = command.primary_path.for_connection()?;
    let alternate = (command.flags & ioctl::REQ_ALTERNATE_PATH != 0)
        .then(|| command.alternate_path.for_connection())
        .transpose()?;
    require(alternate.is_none_or(|path| (path.pkey, path.mtu) == (primary.pkey, primary.mtu)))?;
    Ok(Action::SendReq(ReqParam {
        service_id: ServiceId(command.service_id.0),
        transport: match command.qp_type {
            ioctl::QPT_RC => Transport::Rc,
            ioctl::QPT_UC => Transport::Uc,
            ioctl::QPT_XRC_INI => Transport::XrcInitiator,
            _ => return Err(Refusal::Invalid),
        },
        offer: offer!(command),
        primary,
        alternate,
        inbound_lid: None,
        remote_response_timeout: exponent(command.remote_cm_response_timeout)?,
        local_response_timeout: exponent(command.local_cm_response_timeout)?,
        retry_count: bits(command.retry_count, 3)?,
        max_cm_retries: bits(command.max_cm_retries, 4)?,
        private_data: data(&command.data, command.data_len)?,
    }))
}

pub(super) fn rep(command: &ioctl::Rep, cookie: Option<u64>) -> Checked {
    let accept = RepParam {
        offer: offer!(command),
        failover_accepted: bits(command.failover_accepted, 2)?,
        private_data: data(&command.data, command.data_len)?,
    };
    Ok(Action::SendRep(accept, cookie))
}

pub(super) fn rtu(command: &ioctl::Data) -> Checked {
    data(&command.data, command.data_len).map(Action::SendRtu)
}

pub(super) fn dreq(command: &ioctl::Data) -> Checked {
    data(&command.data, command.data_len).map(Action::SendDreq)
}

pub(super) fn drep(command: &ioctl::Data) -> Checked {
    data(&command.data, command.data_len).map(Action::SendDrep)
}

pub(super) fn rej(command: &ioctl::Info) -> Checked {
    Ok(Action::SendRej(RejParam {
        reason: RejectReason(bits(command.status, 16)? as u16),
        info: info(&command.info, command.info_len)?,
        private_data: data(&command.data, command.data_len)?,
    }))
}

pub(super) fn mra(command: &ioctl::Mra) -> Checked {
    Ok(Action::SendMra(MraParam {
        service_timeout: exponent(command.service_timeout)?,
        on_repeat_only: command.flags & ioctl::MRA_DELAY != 0,
        private_data: data(&command.data, command.data_len)?,
    }))
}

pub(super) fn lap(command: &ioctl::Lap) -> Checked {
    Ok(Action::SendLap(LapParam {
        path: command.path.for_connection()?,
        private_data: data(&command.data, command.data_len)?,
    }))
}

pub(super) fn apr(command: &ioctl::Info) -> Checked {
    require(command.status <= LAST_APR_STATUS)?;
    Ok(Action::SendApr(AprParam {
        status: AprStatus(command.status as u8),
        info: info(&command.info, command.info_len)?,
        private_data: data(&command.data, command.data_len)?,
    }))
}

pub(super) fn sidr_req(command: &ioctl::SidrReq) -> Checked {
    let path = command.path.for_datagram()?;
    let resolve = SidrReqParam {
        service_id: ServiceId(command.service_id.0),
        pkey: path.pkey,
        timing: Timing {
            interval: Millis(command.timeout_ms),
            retries: command.max_cm_retries,
        },
        private_data: data(&command.data, command.data_len)?,
    };
    Ok(Action::SendSidrReq(resolve, path))
}

pub(super) fn sidr_rep(command: &ioctl::SidrRep) -> Checked {
    require(command.status <= SidrStatus::UNSUPPORTED_VERSION.0.into())?;
    Ok(Action::SendSidrRep(SidrRepParam {
        status: SidrStatus(command.status as u8),
        qpn: Qpn::new(bits(command.qpn, 24)?),
        qkey: command.qkey,
        ece: Ece::default(),
        info: info(&command.info, command.info_len)?,
        private_data: data(&command.data, command.data_len)?,
    }))
}
