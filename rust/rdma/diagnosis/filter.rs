// SPDX-License-Identifier: GPL-2.0

//! What a reader has asked for. Context: may sleep, but does not.

use super::{
    Attr,
    Endpoint,
    Host,
    Name,
    Service,
    Subject,
    Viewer, //
};
use crate::os::{
    genetlink::Request,
    memcg, //
};
use core::net::IpAddr;
use kernel::prelude::*;
use rdma_proto::report::{
    number,
    Part, //
};

/// Matches the endpoints that have all that it has. The default has nothing.
#[derive(Default)]
struct Pattern {
    wanted: Endpoint,
    /// How many bits at the end of an address do not count.
    free_bits: u32,
}

impl Pattern {
    fn read(request: &Request<'_>, attr: Attr) -> Result<Self> {
        let Some(nest) = request.attrs().nest(attr) else {
            return Ok(Self::default());
        };
        let hosts = [Part::Ip4, Part::Ip6, Part::Lid].map(|it| nest.get(it).is_some());
        let services = [Part::Port, Part::Service].map(|it| nest.get(it).is_some());
        if hosts.iter().filter(|&&it| it).count() > 1 || services == [true; 2] {
            return Err(request.refuse(EINVAL, c"an endpoint has one address and one service"));
        }
        let wanted = Endpoint::read(|part| nest.get(part));
        let free_bits = match (wanted.0, nest.get(Part::PrefixLen).and_then(number)) {
            (_, None) => 0,
            (Host::Ip(IpAddr::V4(_)), Some(length @ ..=32)) => 32 - length as u32,
            (Host::Ip(IpAddr::V6(_)), Some(length @ ..=128)) => 128 - length as u32,
            _ => return Err(request.refuse(EINVAL, c"the prefix length does not fit the address")),
        };
        Ok(Self { wanted, free_bits })
    }

    fn matches(&self, end: &Endpoint) -> bool {
        let bits = |ip: IpAddr| match ip {
            IpAddr::V4(ip) => ip.to_bits().into(),
            IpAddr::V6(ip) => ip.to_bits(),
        };
        let is_host = match (self.wanted.0, end.0) {
            (Host::Any, _) => true,
            (Host::Ip(wanted), Host::Ip(ip)) => {
                // A socket address for IPv6 can hold one of IPv4.
                let ip = if wanted.is_ipv4() {
                    ip.to_canonical()
                } else {
                    ip
                };
                let difference = (bits(wanted) ^ bits(ip)).checked_shr(self.free_bits);
                wanted.is_ipv4() == ip.is_ipv4() && difference.unwrap_or(0) == 0
            }
            (wanted, host) => wanted == host,
        };
        is_host && self.wanted.1.is_none_or(|it| Some(it) == end.1)
    }
}

/// A reader, and the conditions that it has given.
pub(super) struct Filter {
    pub(super) viewer: Viewer,
    local: Pattern,
    remote: Pattern,
    either: Pattern,
    port: Option<Service>,
    states: Option<u64>,
    device: Option<Name<64>>,
    interface: Option<u64>,
    owner: Option<Name<64>>,
    pid: Option<u64>,
    netns: Option<u64>,
}

impl Filter {
    #[inline(never)]
    pub(super) fn of(request: &Request<'_>) -> Result<KBox<Self>> {
        let (attrs, viewer) = (request.attrs(), Viewer::of_caller(request.socket()));
        let number = |attr| attrs.get(attr).and_then(number);
        if number(Attr::Pid).is_some() && !viewer.sees_pids() {
            return Err(request.refuse(
                EINVAL,
                c"process ids are known only in the first PID namespace",
            ));
        }
        let filter = try_init!(Self {
            viewer,
            local: Pattern::read(request, Attr::Local)?,
            remote: Pattern::read(request, Attr::Remote)?,
            either: Pattern::read(request, Attr::Either)?,
            port: number(Attr::EitherPort).map(|it| Service::Port(it as u16)),
            states: number(Attr::States),
            device: attrs.get(Attr::Device).map(Name::new),
            interface: number(Attr::Ifindex),
            owner: attrs.get(Attr::Owner).map(Name::new),
            pid: number(Attr::Pid),
            netns: number(Attr::Netns),
        });
        KBox::init(filter, memcg::CALLERS)
    }

    /// Returns whether the reader may see it, and wants to.
    pub(super) fn admits(&self, it: &Subject) -> bool {
        let ends = [&it.local, &it.remote];
        let is_in = |mask: u64| {
            it.states
                .iter()
                .flatten()
                .any(|&state| mask >> state & 1 != 0)
        };
        self.viewer.sees(it.owner.account())
            && self.local.matches(&it.local)
            && self.remote.matches(&it.remote)
            && ends.iter().any(|end| self.either.matches(end))
            && (self.port.is_none() || ends.iter().any(|end| end.1 == self.port))
            && self.states.is_none_or(is_in)
            && (self.device.is_none() || self.device == it.device)
            && self
                .interface
                .is_none_or(|index| index == it.interface as u64)
            && it.owner.fits(self.owner.as_ref(), self.pid, self.netns)
    }
}
