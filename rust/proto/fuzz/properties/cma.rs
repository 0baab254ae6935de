// SPDX-License-Identifier: GPL-2.0

//! The header of an `rdma_cm` request, as a listener reads it and as a consumer's addresses make it.
//!
//! An input is a service id, two socket addresses, a byte of options, and private data.

use super::{
    is_zero,
    Reader,
    Rng,
    Tally, //
};
use rdma_proto::{
    cma::*,
    wire::ServiceId, //
};
use std::net::{
    IpAddr,
    Ipv6Addr, //
};

const HEADER_SIZE: usize = 36;

pub(super) fn property(input: &[u8], tally: Tally<'_>) {
    let mut input = Reader(input);
    let service_id = u64::from_be_bytes(input.array());
    let [local, remote] = [(); 2].map(|()| socket_address(&input.array()));
    let (options, data) = (input.u8(), input.0);

    let (space, port) = PortSpace::of_service(ServiceId(service_id));
    let mut bound = Address::ANY_V4;
    space.set_port(&mut bound, port);
    assert_eq!(space.service_id(&bound).0, service_id & 0xffff_ffff);

    sent(&Ends { local, remote }, data);

    let target = received(data, port);
    tally(format_args!("header"), target.is_some());
    let listener = Claim {
        local,
        remote: local.blank(),
        reusable: false,
        family_only: options & 1 != 0,
    };
    let (interface, ingress) = (i32::from((options >> 1) & 3), i32::from(options >> 3));
    match target {
        None => (),
        Some(target @ Target::Native) => {
            let taken = target.suits(&listener, interface, ingress);
            assert_eq!(taken, matches!(local, Address::Ib(_)));
            tally(format_args!("native listener"), taken);
        }
        Some(target @ Target::Ip(ends)) => {
            let taken = target.suits(&listener, interface, ingress);
            let elsewhere = interface != 0 && interface != ingress;
            let off_link = elsewhere && ends.local.link_scope().is_some();
            assert_eq!(taken, covers(&listener, &ends.local) && !off_link);
            let family = ends.local.family();
            tally(format_args!("listener for family {family}"), taken);
            assert_eq!(ends.are_plausible(), !is_forged(&ends));
            tally(format_args!("addresses"), ends.are_plausible());
        }
    }
}

/// Every byte that the family uses comes back, and no other.
fn socket_address(bytes: &[u8; Address::SIZE]) -> Address {
    let family = u16::from_ne_bytes([bytes[0], bytes[1]]);
    let used = match family {
        2 => 8,
        10 => 28,
        27 => 48,
        _ => 2,
    };
    let address = Address::decode(bytes);
    let encoded = address.encode();
    assert_eq!(encoded[..used], bytes[..used]);
    assert!(is_zero(&encoded[used..]));
    assert!((used..=Address::SIZE).contains(&Address::size_of(family)));
    assert_eq!(address.family(), family);
    address
}

/// The listener finds the sender's hosts and port, and the consumer's data behind them.
fn sent(ends: &Ends, data: &[u8]) {
    let is_native = matches!(ends.local, Address::Ib(_));
    let start = if is_native { 0 } else { HEADER_SIZE };
    assert_eq!(RequestData::header_size(&ends.local), start);
    let request = RequestData::new(ends, data);
    assert_eq!(request.is_some(), start + data.len() <= 255);
    let Some(bytes) = request.as_ref().map(RequestData::bytes) else {
        return;
    };
    if is_native {
        assert_eq!(bytes.get(1..), data.get(1..));
        assert_eq!(bytes.first(), data.first().and(Some(&0)));
        return;
    }
    assert_eq!(&bytes[start..], data);
    let is_ip = ends.local.ip().is_some() && ends.local.family() == ends.remote.family();
    match Target::parse(bytes, ends.remote.port()).unwrap() {
        Target::Native => assert!(!is_ip && is_zero(&bytes[..start])),
        Target::Ip(seen) => {
            let on_wire = |address: Address| (address.ip(), address.port());
            assert_eq!(on_wire(seen.local), on_wire(ends.remote));
            assert_eq!(on_wire(seen.remote), on_wire(ends.local));
        }
    }
}

/// What is read makes the same header again, but for the bytes that mean nothing.
fn received(data: &[u8], port: u16) -> Option<Target> {
    let target = Target::parse(data, port);
    assert_eq!(target.is_some(), data.len() >= HEADER_SIZE && data[0] == 0);
    let (target, ip_version) = (target?, data[1] >> 4);
    assert_eq!(target != Target::Native, [4, 6].contains(&ip_version));
    if let Target::Ip(Ends { local, remote }) = target {
        assert_eq!(local.port(), port);
        // A sender must not be able to choose our interface.
        assert_eq!(
            [local, remote].map(|it| it.link_scope().unwrap_or(0)),
            [0; 2]
        );

        let mut canonical = data[..HEADER_SIZE].to_vec();
        canonical[1] &= 0xf0;
        if ip_version == 4 {
            canonical[4..16].fill(0);
            canonical[20..32].fill(0);
        }
        let (local, remote) = (remote, local);
        let again = RequestData::new(&Ends { local, remote }, &[]).unwrap();
        assert_eq!(again.bytes(), canonical);
    }
    Some(target)
}

fn covers(listener: &Claim, wanted: &Address) -> bool {
    let family_fits = !listener.family_only || listener.local.family() == wanted.family();
    match listener.local {
        Address::Ib(_) => true,
        own if own.is_wildcard() => family_fits,
        own => own.ip() == wanted.ip(),
    }
}

fn is_forged(ends: &Ends) -> bool {
    let [Some(IpAddr::V4(local)), Some(IpAddr::V4(remote))] = [ends.local.ip(), ends.remote.ip()]
    else {
        return false;
    };
    let no_host = |ip: [u8; 4]| matches!(ip, [0, 0, 0, 0] | [127, ..] | [255, 255, 255, 255]);
    no_host(local.octets()) || no_host(remote.octets()) || local.octets()[0] >> 4 == 0xe
}

/// Few, so that a request often names its listener. IPv4 takes the last four bytes.
fn host(rng: &mut Rng) -> [u8; 16] {
    let text = rng.pick(&[
        "::",
        "::1",
        "fd00::10.0.0.1",
        "fd00::10.0.0.1",
        "fe80::10.0.0.2",
        "fe80::10.0.0.2",
        "ff02::224.0.0.1",
        "::ffff:127.0.0.1",
        "fd00::255.255.255.255",
    ]);
    let mut host = text.parse::<Ipv6Addr>().unwrap().octets();
    if rng.one_in(8) {
        rng.damage(&mut host);
    }
    host
}

pub(super) fn generate(rng: &mut Rng) -> Vec<u8> {
    let mut input = rng.bytes(8);
    for _ in 0..2 {
        let (mut address, host) = (rng.bytes(Address::SIZE), host(rng));
        let family: u16 = rng.pick(&[2, 2, 2, 10, 10, 10, 27, 27, 0, 99]);
        address[..2].copy_from_slice(&family.to_ne_bytes());
        address[4..8].copy_from_slice(&host[12..]);
        address[8..24].copy_from_slice(&host);
        input.extend(address);
    }
    input.push(rng.below(32) as u8);

    let mut data = vec![0, rng.pick(&[0x40, 0x60, 0x4f, 0x61, 0, 0x50])];
    data.extend(rng.bytes(2));
    data.extend(host(rng));
    data.extend(host(rng));
    data.extend(rng.bytes(220));
    if rng.one_in(4) {
        rng.damage(&mut data[..2]);
    }
    data.truncate(rng.pick(&[0, 35, 36, 92, 92, 92, 216, 219, 220, 255, 256]));
    input.extend(data);
    input
}
