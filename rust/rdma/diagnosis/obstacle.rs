// SPDX-License-Identifier: GPL-2.0

//! Looking for what is in the way at our own end, before a peer is blamed. Context: may sleep.

use super::{
    qp1,
    Cause, //
};
use crate::{
    device::{
        Device,
        Port, //
    },
    os::net::{
        Net,
        NetDevice, //
    },
    verbs::PinnedQp, //
};
use core::net::IpAddr;
use kernel::prelude::*;

/// Looks at the QP of an established connection, if the core tracks that.
pub fn on_qp(device: &Device, number: u32) -> Option<&'static str> {
    // A consumer may have made the number up, and the others are those of the special QPs.
    (2..1 << 24)
        .contains(&number)
        .then(|| PinnedQp::find(device, number))?
        .filter(|it| it.has_failed())
        .map(|_| "QP in error")
}

/// Looks at a net device.
pub fn on_link(link: &NetDevice) -> Option<Cause> {
    match (link.is_up(), link.has_carrier()) {
        (false, _) => Some(Cause::LinkDown(link.name())),
        (true, false) => Some(Cause::NoCarrier(link.name())),
        (true, true) => None,
    }
}

/// Looks at a port, its net device if that is in `net`, and its QP1.
pub fn on_port(port: &Port, net: &Net) -> Option<Cause> {
    if !port.is_active() {
        let link = port.net_device().filter(|it| it.net_key() == net.key());
        return (link.and_then(|it| on_link(&it))).or(Some(Cause::PortInactive(port.number())));
    }
    qp1::has_failed(port).then_some(Cause::Qp1Failed)
}

/// Looks at the route, the link that it starts on, and its next hop.
///
/// `from` may be unspecified, and `interface` zero.
pub fn on_route(net: &Net, interface: i32, from: IpAddr, to: IpAddr) -> Option<Cause> {
    match net.trace(interface, from, to) {
        Ok((link, is_unanswered)) => on_link(&link).or(is_unanswered.then_some(Cause::NoNeighbour)),
        Err(EINVAL) => Some(Cause::RouteRefuses("blackhole")),
        Err(EHOSTUNREACH) => Some(Cause::RouteRefuses("unreachable")),
        Err(EACCES) => Some(Cause::RouteRefuses("prohibit")),
        Err(ENETUNREACH) => Some(unrouted(net, to)),
        Err(_) => None,
    }
}

/// A link that is set down loses its routes, and its IPv6 addresses too.
fn unrouted(net: &Net, to: IpAddr) -> Cause {
    let down = || net.devices().filter(|it| !it.is_up());
    let is_on = |link: &NetDevice| matches!(to, IpAddr::V4(ip) if link.has_ipv4_subnet(Some(ip)));
    let own = down()
        .find(|it| is_on(it))
        .map(|it| Cause::LinkDown(it.name()));
    own.or_else(|| {
        down()
            .find(|it| it.carries_rdma())
            .map(|it| Cause::SpareLinkDown(it.name()))
    })
    .unwrap_or(Cause::NoRoute)
}
