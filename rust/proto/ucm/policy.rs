// SPDX-License-Identifier: GPL-2.0

//! Whom user space may talk to.

use crate::{
    ib::Services,
    wire::{
        Gid,
        ServiceId, //
    },
};
use core::net::{
    Ipv4Addr,
    Ipv6Addr, //
};

/// The listeners of these protocols believe the addresses and ports in a request's private data,
/// because only the kernel writes them.
const RESERVED: [Services; 3] = [
    // RDMA CM: the TCP, UDP and IB port spaces.
    Services::masked(ServiceId(0x0100_0000), !0xff_ffff),
    // RDMA CM: the IPoIB port space.
    Services::masked(ServiceId(0x2_0000), !0xffff),
    // SDP.
    Services::masked(ServiceId(0x1_0000), !0xffff),
];

/// Returns whether any of `services` is reserved.
pub fn is_reserved(services: Services) -> bool {
    RESERVED.iter().any(|range| range.overlaps(services))
}

/// Returns whether a RoCE GID names one host, as the far end of a path must.
pub fn is_one_host(gid: Gid) -> bool {
    let ip = Ipv6Addr::from(gid.0).to_canonical();
    !ip.is_multicast() && !ip.is_unspecified() && ip != Ipv4Addr::BROADCAST
}
