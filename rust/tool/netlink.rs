// SPDX-License-Identifier: GPL-2.0

//! Talking to the family `rdma-cm-diag`.

use crate::row::Row;
use anyhow::{
    anyhow,
    Context,
    Result, //
};
use netlink_packet_core::{
    NetlinkMessage,
    NetlinkPayload,
    NLM_F_ACK,
    NLM_F_DUMP,
    NLM_F_REQUEST, //
};
use netlink_packet_generic::{
    constants::{
        CTRL_CMD_DELFAMILY,
        GENL_ID_CTRL, //
    },
    ctrl::{
        nlas::{
            GenlCtrlAttrs,
            McastGrpAttrs, //
        },
        GenlCtrl,
        GenlCtrlCmd, //
    },
    GenlFamily,
    GenlHeader,
    GenlMessage, //
};
use netlink_packet_utils::{
    nla::{
        DefaultNla,
        NlasIterator,
        NLA_F_NESTED, //
    },
    DecodeError,
    Emitable,
    ParseableParametrized, //
};
use netlink_sys::{
    protocols::NETLINK_GENERIC,
    Socket, //
};
use rdma_proto::report::{
    Command,
    FAMILY, //
};
use std::{
    collections::VecDeque,
    io::{
        self,
        ErrorKind, //
    },
    iter, //
};

pub(crate) type Nla = DefaultNla;
pub(crate) type Attrs = Vec<Nla>;

/// The most that the kernel puts in one datagram of a dump.
const DATAGRAM: usize = 32768;
const NLMSG_HDRLEN: usize = 16;
const NLMSGERR_ATTR_MSG: u16 = 1;

pub(crate) fn bytes(attr: impl Into<u16>, value: &[u8]) -> Nla {
    Nla::new(attr.into(), value.into())
}

pub(crate) fn number(attr: impl Into<u16>, value: u32) -> Nla {
    bytes(attr, &value.to_ne_bytes())
}

pub(crate) fn text(attr: impl Into<u16>, value: &str) -> Nla {
    bytes(attr, format!("{value}\0").as_bytes())
}

pub(crate) fn nest(attr: impl Into<u16>, inner: &[Nla]) -> Nla {
    Nla::new(attr.into() | NLA_F_NESTED, emitted(&inner))
}

fn emitted(it: &impl Emitable) -> Vec<u8> {
    let mut bytes = vec![0; it.buffer_len()];
    it.emit(&mut bytes);
    bytes
}

/// Returns the number and the payload of each attribute.
pub(crate) fn split(bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    NlasIterator::new(bytes).map_while(Result::ok).map(|it| {
        let (kind, length) = (it.kind(), it.length().into());
        (kind, &it.into_inner()[4..length])
    })
}

/// A message of any family.
#[derive(Clone, Debug)]
struct Payload {
    command: u8,
    attrs: Vec<u8>,
}

impl GenlFamily for Payload {
    fn family_name() -> &'static str {
        FAMILY
    }

    fn command(&self) -> u8 {
        self.command
    }

    fn version(&self) -> u8 {
        1
    }
}

impl Emitable for Payload {
    fn buffer_len(&self) -> usize {
        self.attrs.len()
    }

    fn emit(&self, buffer: &mut [u8]) {
        buffer[..self.attrs.len()].copy_from_slice(&self.attrs);
    }
}

impl ParseableParametrized<[u8], GenlHeader> for Payload {
    fn parse_with_param(attrs: &[u8], header: GenlHeader) -> Result<Self, DecodeError> {
        Ok(Self {
            command: header.cmd,
            attrs: attrs.into(),
        })
    }
}

/// What comes from the kernel.
pub(crate) enum News {
    Row(u8, Row),
    /// The end of a dump or of a request.
    Done,
    /// The family has been unregistered.
    Gone,
}

pub(crate) struct Kernel {
    pub(crate) socket: Socket,
    family: u16,
    group: u32,
    unread: VecDeque<NetlinkMessage<GenlMessage<Payload>>>,
}

impl Kernel {
    /// Returns `None` unless `rust_rdma` is loaded.
    pub(crate) fn open() -> Result<Option<Self>> {
        let mut socket = Socket::new(NETLINK_GENERIC).context("cannot open a netlink socket")?;
        socket.bind_auto()?;
        socket.set_cap_ack(true)?;
        socket.set_ext_ack(true)?;
        let mut it = Self {
            socket,
            family: GENL_ID_CTRL,
            group: 0,
            unread: VecDeque::new(),
        };
        let name = [GenlCtrlAttrs::FamilyName(FAMILY.into())];
        it.send_raw(GenlCtrlCmd::GetFamily.into(), 0, emitted(&name.as_slice()))?;
        let reply = match it.receive()?.payload {
            NetlinkPayload::InnerMessage(it) => {
                GenlCtrl::parse_with_param(&it.payload.attrs[..], it.header)?
            }
            NetlinkPayload::Error(it) if it.to_io().kind() != ErrorKind::NotFound => {
                Err(it.to_io())?
            }
            _ => return Ok(None),
        };
        for attr in reply.nlas {
            match attr {
                GenlCtrlAttrs::FamilyId(id) => it.family = id,
                GenlCtrlAttrs::McastGroups(groups) => {
                    for attr in groups.concat() {
                        if let McastGrpAttrs::Id(id) = attr {
                            it.group = id;
                        }
                    }
                }
                _ => (),
            }
        }
        Ok(Some(it))
    }

    /// For a command that can do nothing without our modules.
    pub(crate) fn needed() -> Result<Self> {
        Self::open()?.context("the Rust connection managers are not loaded")
    }

    /// Joins our group, and the one that tells of the family's end.
    pub(crate) fn subscribe(&mut self) -> io::Result<()> {
        self.socket.add_membership(GENL_ID_CTRL.into())?;
        self.socket.add_membership(self.group)
    }

    fn send_raw(&self, command: u8, flags: u16, attrs: Vec<u8>) -> io::Result<()> {
        let mut inner = GenlMessage::from_payload(Payload { command, attrs });
        inner.set_resolved_family_id(self.family);
        let mut message = NetlinkMessage::from(inner);
        message.header.flags = NLM_F_REQUEST | flags;
        message.finalize();
        self.socket.send(&emitted(&message), 0).map(drop)
    }

    pub(crate) fn send(&self, command: Command, attrs: &[Nla]) -> io::Result<()> {
        self.send_raw(command as u8, 0, emitted(&attrs))
    }

    fn receive(&mut self) -> Result<NetlinkMessage<GenlMessage<Payload>>> {
        loop {
            if let Some(message) = self.unread.pop_front() {
                return Ok(message);
            }
            let mut datagram = Vec::with_capacity(DATAGRAM);
            // Only the kernel has address zero.
            if self.socket.recv_from(&mut datagram, 0)?.1.port_number() != 0 {
                continue;
            }
            let mut rest = &datagram[..];
            while !rest.is_empty() {
                let message = NetlinkMessage::deserialize(rest)?;
                let length = (message.header.length as usize).next_multiple_of(4);
                rest = rest.get(length..).unwrap_or_default();
                self.unread.push_back(message);
            }
        }
    }

    pub(crate) fn next(&mut self) -> Result<News> {
        loop {
            let message = self.receive()?;
            let (code, extended) = match message.payload {
                NetlinkPayload::InnerMessage(it) if message.header.message_type == self.family => {
                    return Ok(News::Row(
                        it.payload.command,
                        Row::decode(&it.payload.attrs),
                    ));
                }
                NetlinkPayload::InnerMessage(it) => {
                    let is_ours =
                        |(_, it): (u16, &[u8])| it.strip_suffix(&[0]) == Some(FAMILY.as_bytes());
                    match it.payload.command == CTRL_CMD_DELFAMILY
                        && split(&it.payload.attrs).any(is_ours)
                    {
                        true => return Ok(News::Gone),
                        false => continue,
                    }
                }
                NetlinkPayload::Done(it) => (it.code, it.extended_ack),
                NetlinkPayload::Error(it) => (
                    it.raw_code(),
                    it.header.get(NLMSG_HDRLEN..).unwrap_or_default().into(),
                ),
                _ => continue,
            };
            if code >= 0 {
                return Ok(News::Done);
            }
            let error = anyhow!(io::Error::from_raw_os_error(-code));
            return Err(
                match split(&extended).find(|it| it.0 == NLMSGERR_ATTR_MSG) {
                    Some((_, text)) => {
                        error.context(String::from_utf8_lossy(text).replace('\0', ""))
                    }
                    None => error,
                },
            );
        }
    }

    /// Makes a request that has no reply.
    pub(crate) fn call(&mut self, command: Command, attrs: &[Nla]) -> Result<()> {
        self.send_raw(command as u8, NLM_F_ACK, emitted(&attrs))?;
        while !matches!(self.next()?, News::Done) {}
        Ok(())
    }

    /// Returns the rows as they come.
    pub(crate) fn dump(
        &mut self,
        command: Command,
        attrs: &[Nla],
    ) -> Result<impl Iterator<Item = Result<Row>> + '_> {
        self.send_raw(command as u8, NLM_F_DUMP, emitted(&attrs))?;
        Ok(iter::from_fn(|| match self.next() {
            Ok(News::Row(_, row)) => Some(Ok(row)),
            Ok(_) => None,
            Err(error) => Some(Err(error)),
        }))
    }
}
