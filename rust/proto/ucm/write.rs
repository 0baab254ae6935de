// SPDX-License-Identifier: GPL-2.0

//! The write interface, ABI version 5.
//!
//! Each command is restated as its ioctl. Programs have relied on a PSN, a retry count or a flag
//! being cut to its width, so those are masked here; the ioctl's checks refuse the rest.

use super::{
    abi::{
        ioctl,
        v5::*, //
    },
    action::{
        self,
        Checked, //
    },
    Action,
    Call,
    Delivery,
    Outcome,
    Reply, //
};
use crate::uapi::{
    self,
    require,
    shared::{
        PathRec,
        QpAttr, //
    },
    Memory,
    Plain,
    Refusal, //
};

/// The size of the largest structure or buffer.
const BUFFER_SIZE: usize = 256;

const PSN_MASK: u32 = 0xff_ffff;

/// In the timeout of an MRA.
const MRA_DELAY: u8 = 0x80;

/// One `write()`.
pub struct Write<'a, M> {
    memory: &'a M,
    header: CmdHdr,
    /// Where the command's structure is.
    body: u64,
    /// Where the outputs go. Only an event has more than a response.
    outputs: EventGet,
}

impl<'a, M: Memory> Write<'a, M> {
    /// Reads the header of the `count` bytes at `address`.
    pub fn new(memory: &'a M, address: u64, count: usize) -> Result<Self, Refusal> {
        let rest = count.checked_sub(CmdHdr::SIZE).ok_or(Refusal::Invalid)?;
        let header: CmdHdr = read(memory, address)?;
        require(header.cmd <= INIT_QP_ATTR && usize::from(header.in_) <= rest)?;
        let body = address.checked_add(CmdHdr::SIZE as u64);
        Ok(Self {
            memory,
            header,
            body: body.ok_or(Refusal::Fault)?,
            outputs: EventGet::ZERO,
        })
    }

    /// Reads the command, and all that it points to.
    pub fn decode(&mut self) -> Result<Call, Refusal> {
        let (id, action) = match self.header.cmd {
            CREATE_ID => {
                let command = self.query::<_, CreateIdResp>(|it: &CreateId| it.response)?;
                return Ok(Call::Create(command.uid));
            }
            DESTROY_ID => {
                let command = self.query::<_, DestroyIdResp>(|it: &DestroyId| it.response)?;
                return Ok(Call::Destroy(command.id));
            }
            EVENT => {
                self.outputs = self.query::<_, EventResp>(|it: &EventGet| it.response)?;
                return Ok(Call::Fetch { new_cookie: None });
            }
            ATTR_ID => {
                let command = self.query::<_, AttrIdResp>(|it: &AttrId| it.response)?;
                (command.id, Ok(Action::Describe))
            }
            INIT_QP_ATTR => {
                let command = self.query::<_, QpAttr>(|it: &InitQpAttr| it.response)?;
                (command.id, action::describe_qp(command.qp_state))
            }
            LISTEN => {
                let it: Listen = self.command()?;
                (it.id, action::listen(it.service_id.0, it.service_mask.0))
            }
            NOTIFY => {
                let command: Notify = self.command()?;
                (command.id, action::notify(command.event))
            }
            SEND_REQ => return self.req(),
            SEND_REP => return self.rep(),
            SEND_RTU => return self.with_data(action::rtu),
            SEND_DREQ => return self.with_data(action::dreq),
            SEND_DREP => return self.with_data(action::drep),
            SEND_REJ => return self.with_info(action::rej),
            SEND_APR => return self.with_info(action::apr),
            SEND_MRA => return self.mra(),
            SEND_LAP => return self.lap(),
            SEND_SIDR_REQ => return self.sidr_req(),
            SEND_SIDR_REP => return self.sidr_rep(),
            _ => return Err(Refusal::Invalid),
        };
        Ok(Call::On { id, action })
    }

    fn command<T: Plain>(&self) -> Result<T, Refusal> {
        require(usize::from(self.header.in_) >= T::SIZE)?;
        read(self.memory, self.body)
    }

    /// Reads a command whose response is an `R`.
    fn query<T: Plain, R: Plain>(&mut self, response: fn(&T) -> u64) -> Result<T, Refusal> {
        if usize::from(self.header.out) < R::SIZE {
            return Err(Refusal::NoRoomForResponse);
        }
        let command = self.command()?;
        self.outputs.response = response(&command);
        Ok(command)
    }

    /// Reads all `len` bytes, since a fault is reported before a length that is too great.
    #[inline(never)]
    fn fill(&self, field: &mut [u8], address: u64, len: u8) -> Result<(), Refusal> {
        let mut bytes = [0; BUFFER_SIZE];
        if len != 0 {
            self.memory.read(address, &mut bytes[..len.into()])?;
        }
        bytes.put(field);
        Ok(())
    }

    fn path(&self, address: u64) -> Result<Option<PathRec>, Refusal> {
        (address != 0)
            .then(|| read(self.memory, address))
            .transpose()
    }

    #[inline(never)]
    fn req(&self) -> Result<Call, Refusal> {
        let it: Req = self.command()?;
        let (primary, alternate) = (self.path(it.primary_path)?, self.path(it.alternate_path)?);
        let mut command = ioctl::Req {
            flags: alternate.map_or(0, |_| ioctl::REQ_ALTERNATE_PATH),
            qpn: it.qpn,
            service_id: it.sid,
            psn: it.psn & PSN_MASK,
            qp_type: it.qp_type.try_into().unwrap_or(u8::MAX),
            responder_resources: it.responder_resources,
            initiator_depth: it.initiator_depth,
            remote_cm_response_timeout: it.remote_cm_response_timeout,
            local_cm_response_timeout: it.local_cm_response_timeout,
            retry_count: it.retry_count & 7,
            rnr_retry_count: it.rnr_retry_count & 7,
            max_cm_retries: it.max_cm_retries & 15,
            flow_control: it.flow_control & 1,
            srq: it.srq & 1,
            data_len: it.len,
            primary_path: primary.unwrap_or(Plain::ZERO),
            alternate_path: alternate.unwrap_or(Plain::ZERO),
            ..Plain::ZERO
        };
        self.fill(&mut command.data, it.data, it.len)?;
        let complete = require(primary.is_some() && it.peer_to_peer == 0);
        Ok(Call::On {
            id: it.id,
            action: complete.and_then(|()| action::req(&command)),
        })
    }

    #[inline(never)]
    fn rep(&self) -> Result<Call, Refusal> {
        let it: Rep = self.command()?;
        let mut command = ioctl::Rep {
            qpn: it.qpn,
            psn: it.psn & PSN_MASK,
            responder_resources: it.responder_resources,
            initiator_depth: it.initiator_depth,
            failover_accepted: it.failover_accepted & 3,
            flow_control: it.flow_control & 1,
            rnr_retry_count: it.rnr_retry_count & 7,
            srq: it.srq & 1,
            data_len: it.len,
            ..Plain::ZERO
        };
        self.fill(&mut command.data, it.data, it.len)?;
        Ok(Call::On {
            id: it.id,
            action: action::rep(&command, Some(it.uid)),
        })
    }

    #[inline(never)]
    fn with_data(&self, check: fn(&ioctl::Data) -> Checked) -> Result<Call, Refusal> {
        let it: PrivateData = self.command()?;
        let mut command = ioctl::Data {
            data_len: it.len,
            ..Plain::ZERO
        };
        self.fill(&mut command.data, it.data, it.len)?;
        Ok(Call::On {
            id: it.id,
            action: check(&command),
        })
    }

    #[inline(never)]
    fn with_info(&self, check: fn(&ioctl::Info) -> Checked) -> Result<Call, Refusal> {
        let it: Info = self.command()?;
        let mut command = ioctl::Info {
            status: it.status,
            info_len: it.info_len,
            data_len: it.data_len,
            ..Plain::ZERO
        };
        self.fill(&mut command.data, it.data, it.data_len)?;
        self.fill(&mut command.info, it.info, it.info_len)?;
        Ok(Call::On {
            id: it.id,
            action: check(&command),
        })
    }

    #[inline(never)]
    fn mra(&self) -> Result<Call, Refusal> {
        let it: Mra = self.command()?;
        let delay = it.timeout & MRA_DELAY != 0;
        let mut command = ioctl::Mra {
            flags: if delay { ioctl::MRA_DELAY } else { 0 },
            service_timeout: it.timeout & 0x1f,
            data_len: it.len,
            ..Plain::ZERO
        };
        self.fill(&mut command.data, it.data, it.len)?;
        Ok(Call::On {
            id: it.id,
            action: action::mra(&command),
        })
    }

    #[inline(never)]
    fn lap(&self) -> Result<Call, Refusal> {
        let it: Lap = self.command()?;
        let path = self.path(it.path)?;
        let mut command = ioctl::Lap {
            data_len: it.len,
            path: path.unwrap_or(Plain::ZERO),
            ..Plain::ZERO
        };
        self.fill(&mut command.data, it.data, it.len)?;
        let complete = require(path.is_some());
        Ok(Call::On {
            id: it.id,
            action: complete.and_then(|()| action::lap(&command)),
        })
    }

    #[inline(never)]
    fn sidr_req(&self) -> Result<Call, Refusal> {
        let it: SidrReq = self.command()?;
        let path = self.path(it.path)?;
        let mut command = ioctl::SidrReq {
            timeout_ms: it.timeout,
            service_id: it.sid,
            max_cm_retries: it.max_cm_retries,
            data_len: it.len,
            path: path.unwrap_or(Plain::ZERO),
            ..Plain::ZERO
        };
        self.fill(&mut command.data, it.data, it.len)?;
        let complete = require(path.is_some());
        Ok(Call::On {
            id: it.id,
            action: complete.and_then(|()| action::sidr_req(&command)),
        })
    }

    #[inline(never)]
    fn sidr_rep(&self) -> Result<Call, Refusal> {
        let it: SidrRep = self.command()?;
        let mut command = ioctl::SidrRep {
            status: it.status,
            qpn: it.qpn,
            qkey: it.qkey,
            info_len: it.info_len,
            data_len: it.data_len,
            ..Plain::ZERO
        };
        self.fill(&mut command.data, it.data, it.data_len)?;
        self.fill(&mut command.info, it.info, it.info_len)?;
        Ok(Call::On {
            id: it.id,
            action: action::sidr_rep(&command),
        })
    }

    fn respond<T: Plain>(&self, response: &T) -> Result<(), Refusal> {
        uapi::write::<T>(self.memory, self.outputs.response, T::SIZE, response)
    }

    fn deliver(&self, delivery: &Delivery) -> Result<(), Refusal> {
        let to = &self.outputs;
        let buffers = [
            (delivery.data(), to.data, to.data_len),
            (delivery.info(), to.info, to.info_len),
        ];
        if buffers.iter().any(|it| it.0.len() > it.2.into()) {
            return Err(Refusal::NoRoomForData);
        }
        for (bytes, address, _) in buffers {
            if !bytes.is_empty() {
                self.memory.write(address, bytes)?;
            }
        }
        self.respond(&delivery.to_v5())
    }
}

impl<M: Memory> Reply for Write<'_, M> {
    fn send(&self, outcome: Outcome<'_>) -> Result<(), Refusal> {
        match outcome {
            Outcome::Query { .. } => Err(Refusal::Invalid),
            Outcome::Created(id) => self.respond(&CreateIdResp { id }),
            Outcome::Destroyed(events_reported) => self.respond(&DestroyIdResp { events_reported }),
            Outcome::Attributes(attributes) => self.respond(attributes),
            Outcome::QpAttributes(attributes) => self.respond(attributes),
            Outcome::Fetched(delivery) => self.deliver(delivery),
        }
    }
}

fn read<T: Plain>(memory: &impl Memory, address: u64) -> Result<T, Refusal> {
    uapi::read::<T>(memory, address, T::SIZE)
}
