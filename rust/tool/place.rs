// SPDX-License-Identifier: GPL-2.0

//! Addresses and ports, as people type them.

use anyhow::{
    anyhow,
    bail,
    ensure,
    Context,
    Result, //
};
use nix::net::if_::if_nametoindex;
use rdma_proto::{
    report::{
        Endpoint,
        Host,
        Service, //
    },
    wire::ServiceId,
};
use std::net::IpAddr;

/// An endpoint or a set of them.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Place {
    pub(crate) end: Endpoint,
    pub(crate) prefix_len: Option<u32>,
    /// The index of the interface after a `%`.
    pub(crate) scope: Option<u32>,
}

pub(crate) fn port(text: &str) -> Result<u16> {
    let number = text
        .trim()
        .trim_start_matches(':')
        .parse()
        .ok()
        .filter(|&it| it != 0);
    number.with_context(|| format!("a port is a number from 1 to 65535, not {text:?}"))
}

impl Place {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        ensure!(!text.is_empty(), "the address is empty");
        // As the listings show a service that is no port.
        if let Some((host, id)) = text.split_once("/0x").or(text.split_once("/0X")) {
            let id = u64::from_str_radix(id, 16).context("a service is a hexadecimal number")?;
            return Self::of_host(host, Some(Service::Id(ServiceId(id))));
        }
        let (host, number) = match text.strip_prefix('[') {
            Some(rest) => match rest.split_once(']').context("the ']' is missing")? {
                (host, "") => (host.to_owned(), None),
                (host, length) if length.starts_with('/') => (format!("{host}{length}"), None),
                (host, rest) => {
                    let number = rest
                        .strip_prefix(':')
                        .context("a ':' goes between ']' and the port")?;
                    (host.to_owned(), Some(number))
                }
            },
            None if text.bytes().all(|it| it.is_ascii_digit()) => (String::new(), Some(text)),
            None => match text.split_once(':') {
                Some((host, number)) if !number.contains(':') => (host.to_owned(), Some(number)),
                _ => (text.to_owned(), None),
            },
        };
        let number = number.filter(|&it| it != "*").map(port).transpose()?;
        Self::of_host(&host, number.map(Service::Port))
    }

    fn of_host(text: &str, service: Option<Service>) -> Result<Self> {
        let (text, length) = text
            .split_once('/')
            .map_or((text, None), |(a, b)| (a, Some(b)));
        let (text, scope) = text
            .split_once('%')
            .map_or((text, None), |(a, b)| (a, Some(b)));
        let mut lost_bits = 0;
        let host = match text.to_lowercase().strip_prefix("lid").map(str::parse) {
            _ if matches!(text, "" | "*") => Host::Any,
            Some(Ok(lid)) => Host::Lid(lid),
            _ => {
                let ip: IpAddr = text.parse().map_err(|_| not_an_address(text))?;
                lost_bits = if ip == ip.to_canonical() { 0 } else { 96 };
                Host::Ip(ip.to_canonical())
            }
        };
        let read_length = |text: &str| {
            let most = match host {
                Host::Ip(IpAddr::V4(_)) => 32,
                Host::Ip(IpAddr::V6(_)) => 128,
                _ => bail!("only an IP address can have a prefix length"),
            };
            let length = text
                .parse()
                .ok()
                .and_then(|it: u32| it.checked_sub(lost_bits));
            let range = format!("from {lost_bits} to {}", lost_bits + most);
            (length.filter(|&it| it <= most))
                .with_context(|| format!("the prefix length is a number {range}, not {text:?}"))
        };
        let read_scope = |name: &str| {
            let index = if_nametoindex(name).ok().or(name.parse().ok());
            index.with_context(|| format!("there is no interface {name:?}"))
        };
        Ok(Self {
            end: Endpoint(host, service),
            prefix_len: length.map(read_length).transpose()?,
            scope: scope.map(read_scope).transpose()?,
        })
    }

    /// Reads the IP address of one host.
    pub(crate) fn parse_peer(text: &str) -> Result<Self> {
        let place = Self::parse(text)?;
        let (Host::Ip(ip), None) = (place.end.0, place.prefix_len) else {
            bail!("it must be the IP address of one host");
        };
        ensure!(!ip.is_multicast(), "it must be the IP address of one host");
        let is_link_local = matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
        ensure!(
            !is_link_local || place.scope.is_some(),
            "a link-local address needs its interface, as in {ip}%eth0"
        );
        Ok(place)
    }
}

fn not_an_address(text: &str) -> anyhow::Error {
    let hint = match text.contains(':') {
        true => "with a port, IPv6 is written [::1]:4420",
        false if text.contains(char::is_alphabetic) => "host names are not looked up",
        false => "IPv4 has four numbers from 0 to 255",
    };
    anyhow!("{text:?} is no IP address; {hint}")
}
