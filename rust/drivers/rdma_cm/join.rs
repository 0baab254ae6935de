// SPDX-License-Identifier: GPL-2.0

//! Joining a multicast group, and telling the consumer what has come of it. Context: may sleep.

use crate::{
    abi::{
        Cookie,
        HandlerLock, //
    },
    event::{
        Destination,
        Detail,
        Event, //
    },
    id::Id,
    multicast::{
        GroupName,
        Subscriber,
        Subscription, //
    },
    port::DeviceAttachment,
    qp_attr::{
        agree_on_qkey,
        qkey_or_default, //
    },
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    ah::AhAttr,
    os::net::IgmpMembership,
    proto::{
        cma::{
            multicast,
            roce_mtu,
            Address,
            Happening,
            PortSpace,
            State, //
        },
        ib::PathKind, //
    },
    rdma_cm::EventType,
    sa::{
        GroupRec,
        Join,
        Member, //
    },
};

const MULTICAST_QPN: u32 = 0xff_ffff;
const ROUTED_HOP_LIMIT: u8 = 64;

pub(crate) fn join(id: &Arc<Id>, name: GroupName, join_state: u8, cookie: Cookie) -> Result {
    let (attachment, address) = (id.attachment().ok_or(EINVAL)?, &name.address);
    // A QP of the kernel would have to be attached to the group, which nothing does.
    if id.qp().exists()
        || !id.is_for_datagrams()
        || !matches!(id.state(), State::AddrBound | State::AddrResolved)
        || matches!(address, Address::Other(_))
    {
        return Err(EINVAL);
    }
    id.make_groups()?
        .join(name, cookie, id.clone(), |subscriber| {
            if attachment.hardware().is_roce() {
                subscribe_on_ethernet(id, &attachment, address, join_state, &subscriber)
            } else if attachment.hardware().has_sa() {
                subscribe_with_sa(id, &attachment, address, join_state, subscriber).map(Some)
            } else {
                Err(ENOSYS)
            }
        })
}

fn subscribe_on_ethernet(
    id: &Id,
    attachment: &DeviceAttachment,
    address: &Address,
    join_state: u8,
    subscriber: &Subscriber,
) -> Result<Option<Subscription>> {
    if address.is_unspecified() {
        return Err(EINVAL);
    }
    let (net, addressing) = (id.handle.net(), id.addressing());
    let mtu = net.device(addressing.link.interface).ok_or(ENODEV)?.mtu();
    let kind = attachment.port.defaults().kind;
    let routed = match (kind, address) {
        (PathKind::RoceV2, Address::V4(group)) => Some(*group.ip()),
        (PathKind::RoceV2, _) => return Err(ENOTSUPP),
        _ => None,
    };
    roce_mtu(mtu).ok_or(EINVAL)?;
    let igmp = routed
        .filter(|_| join_state != multicast::SEND_ONLY)
        .map(|group| IgmpMembership::join(net, addressing.link.interface, group))
        .transpose()?;
    qkey_or_default(id)?;
    subscriber.membership_changed(Ok(GroupRec::on_ethernet(
        multicast::roce_group(address, kind),
        addressing.ends.local.roce_gid().unwrap_or_default(),
        routed.map_or(1, |_| ROUTED_HOP_LIMIT),
    )));
    Ok(igmp.map(Subscription::Igmp))
}

fn subscribe_with_sa(
    id: &Id,
    attachment: &DeviceAttachment,
    address: &Address,
    join_state: u8,
    subscriber: Subscriber,
) -> Result<Subscription> {
    let (space, link) = (id.handle.space(), &id.addressing().link);
    let join = Join {
        like: GroupRec::broadcast(attachment.hardware(), link)?,
        same_link_terms: space == PortSpace::IPOIB,
        group: multicast::ib_group(address, link, space),
        link,
        qkey: qkey_or_default(id)?,
        join_state,
    };
    let sa = id.manager().sa.borrow().ok_or(ENODEV)?;
    sa.join(attachment.hardware(), &join, subscriber)
        .map(Subscription::Sa)
}

/// Reports the oldest news. The handler cannot have the id destroyed over it.
#[inline(never)]
pub(crate) fn report_news(id: &Arc<Id>, held: &HandlerLock<'_>) {
    let Some(groups) = id.groups() else { return };
    groups.tell(|cookie, outcome| {
        if id.step(|machine| machine.admit(Happening::Notice)) {
            let (kind, status, to) = match outcome.and_then(|rec| way_to_group(id, rec)) {
                Ok(to) => (EventType::MulticastJoin, 0, Some(to)),
                Err(error) => (EventType::MulticastError, error.to_errno(), None),
            };
            held.call(
                id,
                &Event::new(kind, status, Detail::Group(cookie, to.as_ref())),
            );
        }
    });
}

fn way_to_group(id: &Id, rec: GroupRec) -> Result<Destination> {
    let attachment = id.attachment().ok_or(EINVAL)?;
    let qkey = if attachment.hardware().has_sa() {
        agree_on_qkey(id, rec.qkey())?
    } else {
        id.with_qkey(|known| *known)
    };
    let interface = id.handle.net().device(id.addressing().link.interface);
    let kind = attachment.port.defaults().kind;
    Ok(Destination {
        way: AhAttr::to_group(attachment.hardware(), rec, interface.as_deref(), kind)?,
        qpn: MULTICAST_QPN,
        qkey,
    })
}
