// SPDX-License-Identifier: GPL-2.0

//! Decoding a `write()`.

use super::{
    abi::{
        self,
        *, //
    },
    option,
    Action,
    Call,
    Offer,
    BUFFER_SIZE, //
};
use crate::{
    cma::{
        multicast,
        Address,
        PortSpace, //
    },
    uapi::{
        self,
        require,
        shared::QpAttr,
        Memory,
        Plain,
        Refusal, //
    },
    wire::RejectReason, //
};

const QPT_RC: u8 = 2;
const QPT_UD: u8 = 4;
const LAST_QP_STATE: u32 = 6;
const QPN_MASK: u32 = 0xff_ffff;
/// The kinds of events that a program may queue itself: `RDMA_CM_EVENT_USER` and `_INTERNAL`.
const WRITTEN_EVENTS: [u32; 2] = [18, 19];
/// The reasons that a program may give: its own, and that it lacks a vendor option.
const REASONS: [RejectReason; 2] = [
    RejectReason::CONSUMER_DEFINED,
    RejectReason::VENDOR_OPTION_NOT_SUPPORTED,
];

/// Older libraries have no room for vendor options, and 32-bit ones none for the padding before.
const LEAST_EVENT: usize = EventResp::SIZE - Ece::SIZE - 4;
/// What the response to a query has gained since: the device's index, and padding.
const INDEX_SIZE: usize = 8;

type ForId = (u32, Result<Action, Refusal>);

/// One `write()`.
pub struct Write<'a, M> {
    pub(super) memory: &'a M,
    header: CmdHdr,
    /// Where the command's structure is.
    body: u64,
    pub(super) response: u64,
}

/// Returns zero for a family that cannot be used.
pub(super) fn usable_size(address: &Address) -> usize {
    match address {
        Address::Other(_) => 0,
        _ => Address::size_of(address.family()),
    }
}

fn address(storage: &[u8]) -> Address {
    Address::decode(&Plain::get(storage))
}

/// Reads an address of a family that can be used, and that fits where it is. Its size, if the
/// command states one, must be that of the family.
fn checked(storage: &[u8], stated: Option<u16>) -> Result<Address, Refusal> {
    let address = address(storage);
    let size = usable_size(&address);
    require((1..=storage.len()).contains(&size))?;
    require(stated.is_none_or(|it| usize::from(it) == size)).map(|()| address)
}

impl<'a, M: Memory> Write<'a, M> {
    /// Reads the header of the `count` bytes at `address`.
    pub fn new(memory: &'a M, address: u64, count: usize) -> Result<Self, Refusal> {
        let rest = count.checked_sub(CmdHdr::SIZE).ok_or(Refusal::Invalid)?;
        let header = uapi::read::<CmdHdr, { CmdHdr::SIZE }>(memory, address, count)?;
        require(header.cmd <= WRITE_CM_EVENT && usize::from(header.in_) <= rest)?;
        Ok(Self {
            memory,
            header,
            body: address.saturating_add(CmdHdr::SIZE as u64),
            response: 0,
        })
    }

    /// Reads the command, and all that it points to.
    pub fn decode(&mut self) -> Result<Call, Refusal> {
        let (id, action) = match self.header.cmd {
            CREATE_ID => return self.create(),
            DESTROY_ID => return self.farewell().map(Call::Destroy),
            LEAVE_MCAST => return self.farewell().map(Call::Leave),
            GET_EVENT => {
                self.check_room(LEAST_EVENT)?;
                self.response = self.command::<GetEvent>()?.response;
                return Ok(Call::Fetch);
            }
            MIGRATE_ID => {
                let MigrateId { response, id, fd } = self.command()?;
                self.response = response;
                return Ok(Call::Migrate { id, fd });
            }
            BIND_IP => {
                let it: BindIp = self.command()?;
                (it.id, Ok(Action::Bind(checked(&it.addr, None)?)))
            }
            BIND => self.bind()?,
            RESOLVE_IP => self.resolve_ip()?,
            RESOLVE_ADDR => self.resolve_addr()?,
            RESOLVE_IB_SERVICE => {
                let it: ResolveIbService = self.command()?;
                (it.id, Ok(Action::ResolveService(it.ibs)))
            }
            RESOLVE_ROUTE => {
                let it: ResolveRoute = self.command()?;
                (it.id, Ok(Action::ResolveRoute(it.timeout_ms)))
            }
            LISTEN => {
                let it: Listen = self.command()?;
                (it.id, Ok(Action::Listen(it.backlog)))
            }
            CONNECT => self.connect()?,
            ACCEPT => self.accept()?,
            REJECT => self.reject()?,
            DISCONNECT => (self.command::<Disconnect>()?.id, Ok(Action::Disconnect)),
            NOTIFY => {
                let it: Notify = self.command()?;
                (it.id, Ok(Action::Notify(it.event)))
            }
            INIT_QP_ATTR => {
                self.check_room(QpAttr::SIZE)?;
                let it: InitQpAttr = self.command()?;
                require(it.qp_state <= LAST_QP_STATE)?;
                self.response = it.response;
                (it.id, Ok(Action::InitQpAttr(it.qp_state)))
            }
            QUERY_ROUTE => {
                self.check_room(QueryRouteResp::SIZE - INDEX_SIZE)?;
                let it: abi::Query = self.command()?;
                self.response = it.response;
                (it.id, Ok(Action::Query(super::Query::Route)))
            }
            QUERY => self.query()?,
            SET_OPTION => {
                let it: SetOption = self.command()?;
                require(it.optlen <= option::MAX_LENGTH)?;
                (it.id, option::decode(self.memory, &it).map(Action::Set))
            }
            JOIN_IP_MCAST => self.join_ip()?,
            JOIN_MCAST => self.join(&self.command()?)?,
            WRITE_CM_EVENT => self.post()?,
            _ => return Err(Refusal::Unknown),
        };
        Ok(Call::On { id, action })
    }

    /// Returns how many bytes the caller has for the response.
    pub(super) fn room(&self) -> usize {
        self.header.out.into()
    }

    fn check_room(&self, least: usize) -> Result<(), Refusal> {
        (self.room() >= least)
            .then_some(())
            .ok_or(Refusal::NoRoomForResponse)
    }

    /// Reads all of the structure, whatever size is stated: 32-bit libraries leave its padding out.
    fn command<T: Plain>(&self) -> Result<T, Refusal> {
        uapi::read::<T, BUFFER_SIZE>(self.memory, self.body, T::SIZE)
    }

    /// Reads a structure whose last field, the vendor options, is zero unless it is there whole.
    fn command_with_ece<T: Plain>(&self, ece: fn(&mut T) -> &mut Ece) -> Result<T, Refusal> {
        let stated = usize::from(self.header.in_);
        require(stated >= T::SIZE - Ece::SIZE)?;
        let mut command = uapi::read::<T, BUFFER_SIZE>(self.memory, self.body, stated)?;
        if stated < T::SIZE {
            *ece(&mut command) = Ece::ZERO;
        }
        Ok(command)
    }

    fn create(&mut self) -> Result<Call, Refusal> {
        self.check_room(u32::SIZE)?;
        let it: CreateId = self.command()?;
        self.response = it.response;
        let space = PortSpace(it.ps.into());
        let qp_type = match space {
            PortSpace::TCP => QPT_RC,
            PortSpace::UDP | PortSpace::IPOIB => QPT_UD,
            PortSpace::IB => it.qp_type,
            _ => return Err(Refusal::Invalid),
        };
        Ok(Call::Create {
            uid: it.uid,
            space,
            qp_type,
        })
    }

    fn farewell(&mut self) -> Result<u32, Refusal> {
        self.check_room(u32::SIZE)?;
        let it: DestroyId = self.command()?;
        self.response = it.response;
        Ok(it.id)
    }

    #[inline(never)]
    fn bind(&self) -> Result<ForId, Refusal> {
        let it: Bind = self.command()?;
        require(it.is_clean())?;
        Ok((
            it.id,
            Ok(Action::Bind(checked(&it.addr, Some(it.addr_size))?)),
        ))
    }

    #[inline(never)]
    fn resolve_ip(&self) -> Result<ForId, Refusal> {
        let it: ResolveIp = self.command()?;
        let local = match address(&it.src_addr) {
            Address::NONE => Address::NONE,
            _ => checked(&it.src_addr, None)?,
        };
        let (remote, timeout_ms) = (checked(&it.dst_addr, None)?, it.timeout_ms);
        Ok((
            it.id,
            Ok(Action::ResolveAddr {
                local,
                remote,
                timeout_ms,
            }),
        ))
    }

    #[inline(never)]
    fn resolve_addr(&self) -> Result<ForId, Refusal> {
        let it: ResolveAddr = self.command()?;
        require(it.is_clean())?;
        // A source whose size is not stated counts all the same.
        let local = match it.src_size {
            0 => address(&it.src_addr),
            size => checked(&it.src_addr, Some(size))?,
        };
        let (remote, timeout_ms) = (checked(&it.dst_addr, Some(it.dst_size))?, it.timeout_ms);
        Ok((
            it.id,
            Ok(Action::ResolveAddr {
                local,
                remote,
                timeout_ms,
            }),
        ))
    }

    #[inline(never)]
    fn connect(&self) -> Result<ForId, Refusal> {
        let it = self.command_with_ece(|it: &mut Connect| &mut it.ece)?;
        let offer = offer(&it.conn_param, it.ece).ok_or(Refusal::Invalid)?;
        Ok((it.id, Ok(Action::Connect(offer))))
    }

    #[inline(never)]
    fn accept(&self) -> Result<ForId, Refusal> {
        let it = self.command_with_ece(|it: &mut Accept| &mut it.ece)?;
        let accept = offer(&it.conn_param, it.ece).map(|offer| Action::Accept(it.uid, offer));
        Ok((it.id, Ok(accept.unwrap_or(Action::Confirm))))
    }

    #[inline(never)]
    fn reject(&self) -> Result<ForId, Refusal> {
        let it: Reject = self.command()?;
        let reason = match it.reason {
            0 => RejectReason::CONSUMER_DEFINED.0 as u8,
            given => given,
        };
        require(REASONS.contains(&RejectReason(reason.into())))?;
        let (data, len) = (it.private_data, it.private_data_len);
        Ok((it.id, Ok(Action::Reject { reason, data, len })))
    }

    fn query(&mut self) -> Result<ForId, Refusal> {
        let it: abi::Query = self.command()?;
        self.response = it.response;
        let (query, least) = match it.option {
            QUERY_ADDR => (super::Query::Addresses, QueryAddrResp::SIZE - INDEX_SIZE),
            QUERY_GID => (super::Query::Gids, QueryAddrResp::SIZE - INDEX_SIZE),
            QUERY_PATH => (super::Query::Paths, ListResp::SIZE),
            QUERY_IB_SERVICE => (super::Query::Services, ListResp::SIZE),
            _ => return Ok((it.id, Err(Refusal::Unknown))),
        };
        Ok((it.id, self.check_room(least).map(|()| Action::Query(query))))
    }

    #[inline(never)]
    fn join_ip(&mut self) -> Result<ForId, Refusal> {
        let it: JoinIpMcast = self.command()?;
        self.join(&JoinMcast {
            response: it.response,
            uid: it.uid,
            id: it.id,
            addr_size: usable_size(&checked(&it.addr, None)?) as u16,
            join_flags: FULLMEMBER,
            addr: Plain::get(&it.addr),
        })
    }

    #[inline(never)]
    fn join(&mut self, it: &JoinMcast) -> Result<ForId, Refusal> {
        checked(&it.addr, None)?;
        self.check_room(u32::SIZE)?;
        let group = checked(&it.addr, Some(it.addr_size))?;
        let join_state = match it.join_flags {
            FULLMEMBER => multicast::FULL_MEMBER,
            SENDONLY_FULLMEMBER => multicast::SEND_ONLY,
            _ => return Err(Refusal::Invalid),
        };
        self.response = it.response;
        Ok((
            it.id,
            Ok(Action::Join {
                uid: it.uid,
                group,
                join_state,
            }),
        ))
    }

    #[inline(never)]
    fn post(&self) -> Result<ForId, Refusal> {
        let it: WriteCmEvent = self.command()?;
        require(WRITTEN_EVENTS.contains(&it.event))?;
        let (event, status, argument) = (it.event, it.status, u64::get(&it.param));
        Ok((
            it.id,
            Ok(Action::Post {
                event,
                status,
                argument,
            }),
        ))
    }
}

fn offer(given: &ConnParam, ece: Ece) -> Option<Offer> {
    let param = ConnParam {
        qp_num: given.qp_num & QPN_MASK,
        ..*given
    };
    (given.valid != 0).then_some(Offer { param, ece })
}
