// SPDX-License-Identifier: GPL-2.0

//! Decoding a `write()`.

use super::{
    abi::{
        self,
        *, //
    },
    option, //
    Action,
    Call,
    Offer,
    DATA_AT,
};
use crate::{
    cma::{
        multicast, //
        Address,
        PortSpace,
    },
    uapi::{
        self,
        require,
        shared::QpAttr, //
        Memory,
        Plain,
        Refusal,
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

type ForId<'b> = (u32, Result<&'b Action<'b>, Refusal>);
type Place<'b> = &'b mut Option<Action<'b>>;
type Bytes = Option<[u8; Accept::SIZE]>;

/// The place for the large parts of a [`Call`], so that they need not be moved.
#[derive(Default)]
pub struct Buffer<'b> {
    bytes: Bytes,
    action: Option<Action<'b>>,
}

#[inline(always)]
fn keep<'b>(to: Place<'b>, action: Action<'b>) -> &'b Action<'b> {
    to.insert(action)
}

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

#[inline(always)]
fn address(storage: &[u8]) -> Address {
    Address::decode(&Plain::get(storage))
}

/// Reads an address of a family that can be used, and that fits where it is. Its size, if the
/// command states one, must be that of the family.
#[inline(always)]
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
        let header = uapi::read::<CmdHdr>(memory, address, count)?;
        require(header.cmd <= WRITE_CM_EVENT && usize::from(header.in_) <= rest)?;
        Ok(Self {
            memory,
            header,
            body: address.saturating_add(CmdHdr::SIZE as u64),
            response: 0,
        })
    }

    /// Reads the command, and all that it points to.
    #[inline]
    pub fn decode<'b>(&mut self, buffer: &'b mut Buffer<'b>) -> Result<Call<'b>, Refusal> {
        let (buffer, to) = (&mut buffer.bytes, &mut buffer.action);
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
                (it.id, Ok(keep(to, Action::Bind(checked(&it.addr, None)?))))
            }
            BIND => self.bind(to)?,
            RESOLVE_IP => self.resolve_ip(to)?,
            RESOLVE_ADDR => self.resolve_addr(to)?,
            RESOLVE_IB_SERVICE => self.resolve_service(to)?,
            RESOLVE_ROUTE => {
                let it: ResolveRoute = self.command()?;
                (it.id, Ok(keep(to, Action::ResolveRoute(it.timeout_ms))))
            }
            LISTEN => {
                let it: Listen = self.command()?;
                (it.id, Ok(keep(to, Action::Listen(it.backlog))))
            }
            CONNECT => self.connect(buffer, to)?,
            ACCEPT => self.accept(buffer, to)?,
            REJECT => self.reject(buffer, to)?,
            DISCONNECT => (
                self.command::<Disconnect>()?.id,
                Ok(keep(to, Action::Disconnect)),
            ),
            NOTIFY => {
                let it: Notify = self.command()?;
                (it.id, Ok(keep(to, Action::Notify(it.event))))
            }
            INIT_QP_ATTR => {
                self.check_room(QpAttr::SIZE)?;
                let it: InitQpAttr = self.command()?;
                require(it.qp_state <= LAST_QP_STATE)?;
                self.response = it.response;
                (it.id, Ok(keep(to, Action::InitQpAttr(it.qp_state))))
            }
            QUERY_ROUTE => {
                self.check_room(QueryRouteResp::SIZE - INDEX_SIZE)?;
                let it: abi::Query = self.command()?;
                self.response = it.response;
                (it.id, Ok(keep(to, Action::Query(super::Query::Route))))
            }
            QUERY => self.query(to)?,
            SET_OPTION => self.set_option(to)?,
            JOIN_IP_MCAST => self.join_ip(to)?,
            JOIN_MCAST => self.join_any(to)?,
            WRITE_CM_EVENT => self.post(to)?,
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
        uapi::read::<T>(self.memory, self.body, T::SIZE)
    }

    /// Reads a structure whose last field, the vendor options, is zero unless it is there whole.
    fn command_with_ece<'b>(
        &self,
        size: usize,
        buffer: &'b mut Bytes,
    ) -> Result<&'b [u8; Accept::SIZE], Refusal> {
        let stated = usize::from(self.header.in_);
        require(stated >= size - Ece::SIZE)?;
        let bytes = buffer.insert(Plain::ZERO);
        self.memory
            .read(self.body, &mut bytes[..size.min(stated)])?;
        if stated < size {
            Ece::ZERO.put(&mut bytes[size - Ece::SIZE..]);
        }
        Ok(bytes)
    }

    fn create(&mut self) -> Result<Call<'static>, Refusal> {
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
    fn bind<'b>(&self, to: Place<'b>) -> Result<ForId<'b>, Refusal> {
        let it: Bind = self.command()?;
        require(it.is_clean())?;
        Ok((
            it.id,
            Ok(keep(
                to,
                Action::Bind(checked(&it.addr, Some(it.addr_size))?),
            )),
        ))
    }

    #[inline(never)]
    fn resolve_ip<'b>(&self, to: Place<'b>) -> Result<ForId<'b>, Refusal> {
        let it: ResolveIp = self.command()?;
        let local = match address(&it.src_addr) {
            Address::NONE => Address::NONE,
            _ => checked(&it.src_addr, None)?,
        };
        let (remote, timeout_ms) = (checked(&it.dst_addr, None)?, it.timeout_ms);
        Ok((
            it.id,
            Ok(keep(
                to,
                Action::ResolveAddr {
                    local,
                    remote,
                    timeout_ms,
                },
            )),
        ))
    }

    #[inline(never)]
    fn resolve_addr<'b>(&self, to: Place<'b>) -> Result<ForId<'b>, Refusal> {
        let mut bytes = [0; ResolveAddr::SIZE];
        self.memory.read(self.body, &mut bytes)?;
        let it = ResolveAddr::get(&bytes);
        require(it.is_clean())?;
        // A source whose size is not stated counts all the same.
        let local = match it.src_size {
            0 => address(&it.src_addr),
            size => checked(&it.src_addr, Some(size))?,
        };
        let (remote, timeout_ms) = (checked(&it.dst_addr, Some(it.dst_size))?, it.timeout_ms);
        Ok((
            it.id,
            Ok(keep(
                to,
                Action::ResolveAddr {
                    local,
                    remote,
                    timeout_ms,
                },
            )),
        ))
    }

    fn connect<'b>(&self, buffer: &'b mut Bytes, to: Place<'b>) -> Result<ForId<'b>, Refusal> {
        let bytes = self.command_with_ece(Connect::SIZE, buffer)?;
        let Connect { id, ece, .. } = Plain::get(bytes);
        Ok((
            id,
            Ok(keep(
                to,
                Action::Connect(offer(bytes, ece).ok_or(Refusal::Invalid)?),
            )),
        ))
    }

    fn accept<'b>(&self, buffer: &'b mut Bytes, to: Place<'b>) -> Result<ForId<'b>, Refusal> {
        let bytes = self.command_with_ece(Accept::SIZE, buffer)?;
        let Accept { uid, id, ece, .. } = Plain::get(bytes);
        let accept = offer(&bytes[u64::SIZE..], ece).map(|offer| Action::Accept(uid, offer));
        Ok((id, Ok(keep(to, accept.unwrap_or(Action::Confirm)))))
    }

    fn reject<'b>(&self, buffer: &'b mut Bytes, to: Place<'b>) -> Result<ForId<'b>, Refusal> {
        let bytes = buffer.insert(Plain::ZERO);
        self.memory.read(self.body, &mut bytes[..Reject::SIZE])?;
        let it = Reject::get(bytes);
        let reason = match it.reason {
            0 => RejectReason::CONSUMER_DEFINED.0 as u8,
            given => given,
        };
        require(REASONS.contains(&RejectReason(reason.into())))?;
        let data = &bytes[DATA_AT..][..it.private_data_len.into()];
        Ok((it.id, Ok(keep(to, Action::Reject { reason, data }))))
    }

    fn query<'b>(&mut self, to: Place<'b>) -> Result<ForId<'b>, Refusal> {
        let it: abi::Query = self.command()?;
        self.response = it.response;
        let (query, least) = match it.option {
            QUERY_ADDR => (super::Query::Addresses, QueryAddrResp::SIZE - INDEX_SIZE),
            QUERY_GID => (super::Query::Gids, QueryAddrResp::SIZE - INDEX_SIZE),
            QUERY_PATH => (super::Query::Paths, ListResp::SIZE),
            QUERY_IB_SERVICE => (super::Query::Services, ListResp::SIZE),
            _ => return Ok((it.id, Err(Refusal::Unknown))),
        };
        Ok((
            it.id,
            self.check_room(least)
                .map(|()| keep(to, Action::Query(query))),
        ))
    }

    #[inline(never)]
    fn set_option<'b>(&self, to: Place<'b>) -> Result<ForId<'b>, Refusal> {
        let it: SetOption = self.command()?;
        require(it.optlen <= option::MAX_LENGTH)?;
        Ok((
            it.id,
            option::decode(self.memory, &it).map(|it| keep(to, Action::Set(it))),
        ))
    }

    #[inline(never)]
    fn resolve_service<'b>(&self, to: Place<'b>) -> Result<ForId<'b>, Refusal> {
        let it: ResolveIbService = self.command()?;
        Ok((it.id, Ok(keep(to, Action::ResolveService(it.ibs)))))
    }

    #[inline(never)]
    fn join_any<'b>(&mut self, to: Place<'b>) -> Result<ForId<'b>, Refusal> {
        self.join(&self.command()?, to)
    }

    #[inline(never)]
    fn join_ip<'b>(&mut self, to: Place<'b>) -> Result<ForId<'b>, Refusal> {
        let it: JoinIpMcast = self.command()?;
        self.join(
            &JoinMcast {
                response: it.response,
                uid: it.uid,
                id: it.id,
                addr_size: usable_size(&checked(&it.addr, None)?) as u16,
                join_flags: FULLMEMBER,
                addr: Plain::get(&it.addr),
            },
            to,
        )
    }

    #[inline(never)]
    fn join<'b>(&mut self, it: &JoinMcast, to: Place<'b>) -> Result<ForId<'b>, Refusal> {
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
            Ok(keep(
                to,
                Action::Join {
                    uid: it.uid,
                    group,
                    join_state,
                },
            )),
        ))
    }

    #[inline(never)]
    fn post<'b>(&self, to: Place<'b>) -> Result<ForId<'b>, Refusal> {
        let it: WriteCmEvent = self.command()?;
        require(WRITTEN_EVENTS.contains(&it.event))?;
        let (event, status, argument) = (it.event, it.status, u64::get(&it.param));
        Ok((
            it.id,
            Ok(keep(
                to,
                Action::Post {
                    event,
                    status,
                    argument,
                },
            )),
        ))
    }
}

/// `bytes` start with a [`ConnParam`].
#[inline(always)]
fn offer(bytes: &[u8], ece: Ece) -> Option<Offer<'_>> {
    let given = ConnParam::get(bytes);
    (given.valid != 0).then(|| Offer {
        qp_num: given.qp_num & QPN_MASK,
        qkey: given.qkey,
        private_data: &bytes[DATA_AT..][..given.private_data_len.into()],
        srq: given.srq,
        responder_resources: given.responder_resources,
        initiator_depth: given.initiator_depth,
        flow_control: given.flow_control,
        retry_count: given.retry_count,
        rnr_retry_count: given.rnr_retry_count,
        ece: crate::ib::Ece {
            vendor_id: ece.vendor_id,
            options: ece.attr_mod,
        },
    })
}
