// SPDX-License-Identifier: GPL-2.0

//! The rules of `rdma_cm`.

#[path = "support/rng.rs"]
mod rng;

use rdma_proto::{
    cma::*,
    ib::PathKind,
    wire::{
        Gid,
        ServiceId, //
    },
};
use rng::Rng;
use std::net::{
    Ipv6Addr,
    SocketAddr, //
};

fn at(text: &str) -> Address {
    match text.parse().unwrap() {
        SocketAddr::V4(v4) => Address::V4(v4),
        SocketAddr::V6(v6) => Address::V6(v6),
    }
}

fn gid(text: &str) -> Gid {
    Gid(text.parse::<Ipv6Addr>().unwrap().octets())
}

fn native(service_id: u64, service_mask: u64) -> Address {
    Address::Ib(IbAddress {
        service_id,
        service_mask,
        ..IbAddress::default()
    })
}

fn claim(local: &str) -> Claim {
    Claim {
        local: at(local),
        remote: at(local).blank(),
        reusable: false,
        family_only: false,
    }
}

fn ends(local: &str, remote: &str) -> Ends {
    Ends {
        local: at(local),
        remote: at(remote),
    }
}

#[test]
fn socket_addresses_keep_their_bytes() {
    assert_eq!(at("1.2.3.4:258").encode()[2..9], [1, 2, 1, 2, 3, 4, 0]);
}

#[test]
fn ports_conflict_by_address_family_and_option() {
    use Conflict::*;
    for (one, other, plain, family_only) in [
        ("10.0.0.1:1", "10.0.0.2:1", None, None),
        (
            "10.0.0.1:1",
            "10.0.0.1:1",
            Some(SameAddress),
            Some(SameAddress),
        ),
        ("10.0.0.1:1", "0.0.0.0:1", Some(Wildcard), Some(Wildcard)),
        ("10.0.0.1:1", "127.0.0.9:1", Some(Wildcard), Some(Wildcard)),
        ("10.0.0.1:1", "[::]:1", Some(Wildcard), None),
        ("[fe80::1%2]:1", "[fe80::1%3]:1", None, None),
        (
            "[fd00::1%2]:1",
            "[fd00::1%3]:1",
            Some(SameAddress),
            Some(SameAddress),
        ),
    ] {
        let (mut one, mut other) = (claim(one), claim(other));
        (one.reusable, one.family_only) = (true, true);
        assert_eq!([one.conflict(&other), other.conflict(&one)], [plain; 2]);
        other.family_only = true;
        assert_eq!(one.conflict(&other), family_only);
        other.reusable = true;
        assert_eq!(one.conflict(&other), None);
    }
}

#[test]
fn an_ephemeral_port_is_shared_by_distinct_connections() {
    let to = |remote| Claim {
        remote: at(remote),
        ..claim("0.0.0.0:0")
    };
    assert!(to("10.0.0.1:1").is_distinct_from(&to("10.0.0.1:2")));
    assert!(to("10.0.0.1:1").is_distinct_from(&to("10.0.0.2:1")));
    assert!(!to("10.0.0.1:1").is_distinct_from(&to("10.0.0.1:1")));
    assert!(!to("10.0.0.1:1").is_distinct_from(&claim("0.0.0.0:0")));

    let ports: Vec<_> = ephemeral_ports(65531..=65535, 7, 65534).collect();
    assert_eq!(ports, [65533, 65535, 65531, 65532]);
}

#[test]
fn a_native_address_can_name_its_port_space() {
    let (tcp, udp) = (native(0x0106_1234, u64::MAX), native(0x0111_0000, !0xffff));
    assert_eq!(
        PortSpace::IB.for_address(&native(0, 0)),
        Some(PortSpace::IB)
    );
    assert_eq!(PortSpace::IB.for_address(&udp), Some(PortSpace::UDP));
    assert_eq!(PortSpace::TCP.for_address(&tcp), Some(PortSpace::TCP));
    assert_eq!(PortSpace::TCP.for_address(&udp), None);
    assert_eq!(PortSpace::IPOIB.for_address(&native(0, 0)), None);
    assert_eq!(PortSpace(7).for_address(&Address::ANY_V4), None);

    let mut bound = udp;
    PortSpace::UDP.set_port(&mut bound, 9);
    assert_eq!(PortSpace::UDP.service_id(&bound), ServiceId(0x0111_0009));
    assert_eq!(
        PortSpace::of_service(ServiceId(0x0111_0009)),
        (PortSpace::UDP, 9)
    );
}

#[test]
fn the_header_carries_both_addresses() {
    let v4 = RequestData::new(&ends("1.2.3.4:258", "5.6.7.8:9"), b"hi").unwrap();
    let mut expected = [0; 38];
    expected[1..4].copy_from_slice(&[0x40, 1, 2]);
    expected[16..20].copy_from_slice(&[1, 2, 3, 4]);
    expected[32..].copy_from_slice(&[5, 6, 7, 8, b'h', b'i']);
    assert_eq!(v4.bytes(), expected);

    for (client, server) in [
        ("1.2.3.4:258", "5.6.7.8:9"),
        ("[fd00::1]:258", "[fd00::2]:9"),
    ] {
        let data = RequestData::new(&ends(client, server), &[]).unwrap();
        assert_eq!(
            Target::parse(data.bytes(), 9),
            Some(Target::Ip(ends(server, client)))
        );
        assert_eq!(Target::parse(&data.bytes()[..35], 9), None);
    }
    assert!(RequestData::new(&ends("1.2.3.4:1", "5.6.7.8:9"), &[0; 220]).is_none());
    assert_eq!(Target::parse(&[1; 92], 9), None);
    assert_eq!(Target::parse(&[0; 92], 9), Some(Target::Native));
}

#[test]
fn a_request_finds_the_listener_that_it_is_for() {
    let to = |local: &str| Target::Ip(ends(local, local));
    let only = |local| Claim {
        family_only: true,
        ..claim(local)
    };
    assert!(to("10.0.0.1:1").suits(&claim("[::]:1"), 0, 2));
    assert!(!to("10.0.0.1:1").suits(&only("[::]:1"), 0, 2));
    assert!(to("10.0.0.1:1").suits(&only("10.0.0.1:1"), 3, 2));
    assert!(!to("10.0.0.1:1").suits(&only("10.0.0.2:1"), 2, 2));
    assert!(to("[fe80::1]:1").suits(&only("[fe80::1%2]:1"), 2, 2));
    assert!(!to("[fe80::1]:1").suits(&only("[fe80::1%3]:1"), 3, 2));
    assert!(!Target::Native.suits(&claim("[::]:1"), 0, 0));

    assert!(ends("10.0.0.1:1", "10.0.0.2:1").are_plausible());
    for forged in ["0.0.0.0:1", "127.0.0.1:1", "255.255.255.255:1"] {
        assert!(!ends("10.0.0.1:1", forged).are_plausible());
        assert!(!ends(forged, "10.0.0.1:1").are_plausible());
    }
}

#[test]
fn agreed_depths_never_overrun_either_end() {
    let mut rng = Rng(2);
    for _ in 0..10_000 {
        let [asked, given, client_limit, server_limit] = [(); 4].map(|()| Depths {
            initiator: rng.below(20) as u8,
            responder: rng.below(20) as u8,
        });
        let request = asked.within(client_limit);
        let server = given.answering(request.swapped(), server_limit);
        let client = request.after_reply(server.swapped(), client_limit);
        assert!(client.initiator <= server.responder && client.responder == server.initiator);
        if asked.initiator != 0 {
            assert_eq!(client, server.swapped());
        }
        assert_eq!(server.within(server_limit), server);
        assert_eq!(client.within(client_limit).initiator, client.initiator);

        // A server that does not negotiate has its reads served, and is not sent too many.
        let client = request.after_reply(given.swapped(), client_limit);
        assert!(client.initiator <= given.responder && client.responder == given.initiator);
    }
}

/// There, the server's QP has what it gives, and the client's has what the reply says.
#[test]
fn no_read_is_lost_that_the_c_module_allows() {
    let all = || {
        let depths = [0, 1, 8, 200];
        depths.into_iter().flat_map(move |initiator| {
            depths.map(|responder| Depths {
                initiator,
                responder,
            })
        })
    };
    let can = |it: Depths| (it.initiator != 0, it.responder != 0);
    for (asked, given) in all().flat_map(|asked| all().map(move |given| (asked, given))) {
        for limit in all() {
            let reply = given.answering(asked.swapped(), limit);
            let qp = given.serving(reply, limit);
            assert_eq!((can(reply), can(qp)), (can(given), can(given)));
            assert_eq!(qp.responder, given.within(limit).responder);
            let client = asked.after_reply(given.swapped(), limit);
            assert_eq!(can(client), can(given.swapped()));
        }
    }
}

#[test]
fn a_roce_path_follows_the_link() {
    assert_eq!(
        [351, 352, 1500, 4191, 9000].map(roce_mtu),
        [None, Some(1), Some(3), Some(4), Some(5)]
    );
    let mut route = RoceRoute {
        preferred: PathKind::RoceV1,
        labels_flows: true,
        device_mtu: 1500,
        tos: 8,
        priority: 3,
        ack_timeout: Some(0),
    };
    let (ends, mut link) = (ends("10.0.0.1:2", "10.0.0.2:3"), Link::default());
    let path = route.path(&ends, &link).unwrap();
    assert_eq!(
        (path.kind, path.flow_label, path.packet_life.get()),
        (PathKind::RoceV1, 65, 16)
    );
    assert_eq!(
        (path.dgid, path.traffic_class, path.sl),
        (gid("::ffff:10.0.0.2"), 8, 3)
    );
    (link.network, route.ack_timeout) = (Network::Ipv4, Some(14));
    let path = route.path(&ends, &link).unwrap();
    assert_eq!((path.kind, path.packet_life.get()), (PathKind::RoceV2, 13));
}

#[test]
fn multicast_addresses_map_to_groups() {
    let mut link = Link::default();
    link.broadcast[4..20].copy_from_slice(&gid("ff12:401b:8001::ffff:ffff").0);
    for (address, space, group) in [
        ("239.1.2.3:0", PortSpace::IPOIB, "ff12:401b:8001::f01:203"),
        ("239.1.2.3:0", PortSpace::UDP, "ff12:4001:8001::f01:203"),
        ("[ff05::1:3]:0", PortSpace::IPOIB, "ff12:601b:8001::1:3"),
        ("[ff15:a01b::7]:0", PortSpace::UDP, "ff15:a01b::7"),
        ("0.0.0.0:0", PortSpace::UDP, "::"),
    ] {
        assert_eq!(multicast::ib_group(&at(address), &link, space), gid(group));
    }
    let on_roce = |kind| multicast::roce_group(&at("239.1.2.3:0"), kind);
    assert_eq!(on_roce(PathKind::RoceV2), gid("::ffff:239.1.2.3"));
    assert_eq!(on_roce(PathKind::RoceV1), gid("ff0e::ffff:239.1.2.3"));
}

fn connecting() -> Machine {
    let mut machine = Machine::default();
    machine.begin(Call::ResolveAddr).unwrap();
    assert!(machine.admit(Happening::AddrQueryEnded(true)));
    machine.begin(Call::ResolveRoute).unwrap();
    assert!(machine.admit(Happening::RouteQueryEnded(true)));
    machine.begin(Call::Connect).unwrap();
    machine
}

#[test]
fn no_error_follows_the_end_of_a_connection() {
    for end in [Happening::Ended, Happening::Disconnected] {
        let mut machine = connecting();
        assert!(machine.admit(Happening::PeerMoved) && machine.admit(end));
        assert!(!machine.admit(Happening::PeerMoved));
        assert_eq!(
            machine.admit(Happening::TimewaitExit),
            end == Happening::Disconnected
        );
    }
}

#[test]
fn a_failed_call_does_not_undo_a_removal() {
    let mut machine = Machine::default();
    let begun = machine.begin(Call::Listen).unwrap();
    assert!(machine.begin(Call::Bind).is_none());
    assert!(machine.undo(begun) && machine == Machine::default());

    let begun = machine.begin(Call::Bind).unwrap();
    assert!(machine.admit(Happening::Removal));
    assert!(!machine.undo(begun) && !machine.admit(Happening::Removal));
    assert!(!machine.admit(Happening::Notice));
    assert!(machine.begin_destroy() && !machine.begin_destroy());
}
