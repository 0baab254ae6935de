// SPDX-License-Identifier: GPL-2.0

//! The few commands of `/dev/infiniband/rdma_cm` that a check needs. Both stacks have them.

use nix::poll::{
    poll,
    PollFd,
    PollFlags, //
};
use rdma_proto::{
    cma::{
        Address,
        PortSpace, //
    },
    uapi::Plain,
    ucma::abi::*,
};
use std::{
    fs::File,
    io::{
        self,
        Write, //
    },
    os::fd::AsFd, //
};

pub(super) const DEVICE: &str = "/dev/infiniband/rdma_cm";

const IB_QPT_UD: u8 = 4;

/// An id for datagrams, which needs no QP. It goes with its file.
pub(super) struct Id {
    file: File,
    number: u32,
}

impl Id {
    pub(super) fn create() -> io::Result<Self> {
        let mut id = Self {
            file: File::options().read(true).write(true).open(DEVICE)?,
            number: 0,
        };
        let (ps, qp_type) = (PortSpace::UDP.0 as u16, IB_QPT_UD);
        id.number = id.ask(CREATE_ID, |response| CreateId {
            // An id without one gets no events.
            uid: 1,
            response,
            ps,
            qp_type,
            ..Plain::ZERO
        })?;
        Ok(id)
    }

    fn write<C: Plain>(&self, cmd: u32, command: C, out: usize) -> io::Result<()> {
        let mut bytes = vec![0; CmdHdr::SIZE + C::SIZE];
        CmdHdr {
            cmd,
            in_: C::SIZE as u16,
            out: out as u16,
        }
        .put(&mut bytes);
        command.put(&mut bytes[CmdHdr::SIZE..]);
        (&self.file).write_all(&bytes)
    }

    /// The kernel writes the response to the address that `command` is given.
    fn ask<C: Plain, R: Plain>(&self, cmd: u32, command: impl FnOnce(u64) -> C) -> io::Result<R> {
        let mut response = vec![0u8; R::SIZE];
        self.write(
            cmd,
            command(response.as_mut_ptr().expose_provenance() as u64),
            R::SIZE,
        )?;
        Ok(R::get(&response))
    }

    pub(super) fn resolve_addr(&self, peer: &Address, timeout_ms: u16) -> io::Result<()> {
        let command = ResolveIp {
            src_addr: Plain::ZERO,
            dst_addr: Plain::get(&peer.encode()),
            id: self.number,
            timeout_ms: timeout_ms.into(),
        };
        self.write(RESOLVE_IP, command, 0)
    }

    pub(super) fn resolve_route(&self, timeout_ms: u16) -> io::Result<()> {
        self.write(
            RESOLVE_ROUTE,
            ResolveRoute {
                id: self.number,
                timeout_ms: timeout_ms.into(),
            },
            0,
        )
    }

    pub(super) fn route(&self) -> io::Result<QueryRouteResp> {
        self.ask(QUERY_ROUTE, |response| Query {
            response,
            id: self.number,
            option: 0,
        })
    }

    /// Sends a SIDR_REQ.
    pub(super) fn connect(&self) -> io::Result<()> {
        let conn_param = ConnParam {
            valid: 1,
            ..Plain::ZERO
        };
        self.write(
            CONNECT,
            Connect {
                conn_param,
                id: self.number,
                ..Plain::ZERO
            },
            0,
        )
    }

    /// Returns the status of the next event, unless none comes in time.
    pub(super) fn status(&self, timeout_ms: u16) -> io::Result<Option<i32>> {
        if poll(
            &mut [PollFd::new(self.file.as_fd(), PollFlags::POLLIN)],
            timeout_ms,
        )? == 0
        {
            return Ok(None);
        }
        let event: EventResp = self.ask(GET_EVENT, |response| GetEvent { response })?;
        Ok(Some(event.status as i32))
    }
}
