# SPDX-License-Identifier: GPL-2.0
"""AF_IB on the InfiniBand ports of soft_hca, whose routes come from a subnet administrator."""

import socket
import struct
from itertools import product

from lib.hca import A1, A2, B1, B2
from lib.ktap import equal, includes
from lib.network import A
from lib.rdma import LONG_TIMEWAIT, MADE_UP_QPN, PORT, PS_IB, PS_TCP, PS_UDP, UD, Event, address, ib_address, mask
from lib.rdma_scenes import hang_up
from lib.system import NETLINK_RDMA

from .addresses import IB_SERVICE, TCP_SERVICE, UDP_SERVICE, bind
from .connections import ASKED, GRANTED, look

GROUP_LOCAL_SERVICE = 3
PATH_GMP, PATH_PRIMARY, PATH_OUTBOUND, PATH_INBOUND = 1, 2, 8, 16


def at(port, service=TCP_SERVICE, **fields):
    return port.address(service, **fields)


def source(port, space=PS_TCP):
    """Returns an address whose port number is left to rdma_cm."""
    return at(port, space << 16)


def slow_path(source, destination):
    """Unlike the subnet administrator's, it keeps resends and TIMEWAIT_EXIT away for a minute."""
    ends = dict(sgid=source.gid, dgid=destination.gid, slid=source.lid, dlid=destination.lid)
    return ends | dict(hop_limit=0, packet_life=LONG_TIMEWAIT - 1)


def routed(play, end=None, **kind):
    """Returns an id with a slow path from A1 to B2."""
    space = kind.get("ps", PS_TCP)
    end = end or play.create(**kind)
    end.resolve_addr(at(B2, space << 16 | PORT), source(A1, space))
    end.call("set_ib_path", **slow_path(A1, B2))
    return end


def test_infiniband_binding(stage):
    places = {
        "first port": at(A1),
        "second port": at(B2),
        "any port number": source(A1),
        "unknown partition": at(A1, pkey=0x8123),
        "unknown GID": ib_address("fe80::99", TCP_SERVICE),
        "another space": at(A1, UDP_SERVICE),
        "any space": at(A1, 0, service_mask=0),
    }
    for (name, place), space in product(places.items(), (PS_TCP, PS_IB)):
        with stage(name, space) as play:
            end = play.create(ps=space)
            if not bind(end, place):
                end.errno("init_qp_attr")
                for rival in (place, at(A2), address(A.ip, PORT), ib_address("::", TCP_SERVICE)):
                    play.create(ps=space).errno("bind", addr=rival)


def test_infiniband_resolving(stage):
    cases = {
        "source given": dict(src=source(A2), dst=at(B1)),
        "source chosen": dict(dst=at(B1)),
        "loopback": dict(src=source(A1), dst=ib_address("::1", TCP_SERVICE)),
        "unknown peer": dict(src=source(A1), dst=ib_address("fe80::99", TCP_SERVICE)),
        "unknown partition": dict(src=at(A1, PS_TCP << 16, pkey=0x8123), dst=at(B1)),
    }
    for name, args in cases.items():
        with stage(name) as play:
            end = play.create()
            end.call("resolve_addr", **args)
            end.expect(Event.ADDR_RESOLVED)
            end.call("show")
            # After a failure the call can be repeated.
            for _ in range(2):
                if not end.errno("resolve_route") and end.next_event()["type"] == Event.ROUTE_RESOLVED:
                    end.call("show")
    with stage("the query") as play:
        play.routed(at(B1), source=source(A1))
        play.note("query", play.mads[0].raw[16:])
    with stage("a service") as play:
        end = play.bound(A, source(A1))
        for _ in range(2):
            end.call("resolve_ib_service", service=77)
            end.expect(Event.ADDRINFO_ERROR)
        end.resolve_addr(at(B1))
    with stage("no broadcast group") as play:
        assert play.bound(A, source(A1, PS_UDP), **UD).errno("join", addr=ib_address("ff12:401b::1"))
    with stage("the handler destroys the id") as play:
        end = play.resolved(at(B1), source=at(A1), destroy_on=mask(Event.ROUTE_RESOLVED))
        end.resolve_route()
        play.settle()
        play.bound(A, at(A1))


def answer_as_ibacm(service, dlids):
    """Answers one query with a path from A1 to B2 for each role, as for a peer in another subnet."""
    _, kind, _, sequence = struct.unpack_from("IHHI", service.recv(4096))
    records = b""
    for role, dlid in dlids.items():
        # Two hops, reversible, the default P_Key, 2,048 bytes, 10 Gb/s, and a long life.
        terms = struct.pack(">HHIxBHxxBBB7x", dlid, A1.lid, 2, 0x80, 0xFFFF, 4, 3, LONG_TIMEWAIT - 1)
        record = struct.pack("I12x", PATH_PRIMARY | role) + B2.gid + A1.gid + terms
        records += struct.pack("HH", 4 + len(record), 1) + record
    service.send(struct.pack("IHHII", 16 + len(records), kind, 0, sequence, 0) + records)


def test_infiniband_paths_for_each_direction(stage):
    for inbound, outbound in product((None, 0x71), (None, 0x72)):
        dlids = {PATH_GMP: B2.lid, PATH_INBOUND: inbound, PATH_OUTBOUND: outbound}
        with (
            stage(inbound, outbound) as play,
            socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_RDMA) as service,
        ):
            service.bind((0, 1 << GROUP_LOCAL_SERVICE - 1))
            service.settimeout(play.patience)
            active = play.resolved(at(B2), source=source(A1))
            active.call("resolve_route", timeout=60_000)
            answer_as_ibacm(service, {role: dlid for role, dlid in dlids.items() if dlid})
            active.expect(Event.ROUTE_RESOLVED)
            shown = active.call("show")
            equal((shown.get("inbound_dlid"), shown.get("outbound_dlid")), (inbound, outbound))
            active.call("connect", qp_num=MADE_UP_QPN)
            active.expect(Event.REJECTED)
            request = next(it for it in play.mads if it.kind == "req").fields
            play.note("LIDs", {key: value for key, value in request.items() if "lid" in key})


def test_infiniband_connections(stage):
    listeners = {"bound": at(B2), "wildcard": ib_address("::", TCP_SERVICE)}
    for name, place in listeners.items():
        with stage(name) as play:
            listener = play.listen(A, place)
            active = play.routed(at(B2), source=source(A1)).with_qp()
            assert active.errno("connect", data=b"q" * 93)
            # There is no header, but the first byte is taken for its version all the same.
            passive = active.connect(listener, data=b"q" * 92, **ASKED).with_qp()
            passive.accept(data=b"welcome", **GRANTED)
            active.finish(passive)
            passive.call("post_recv")
            active.call("post_send", data=b"ping")
            includes(passive.completions()[0], data=b"ping")
            look(active, passive)
            hang_up(active, passive)
            for end in (active, passive):
                end.expect(Event.TIMEWAIT_EXIT)
    refused = {"another port": (at(B1), b""), "data that looks like a header": (at(B2), b"\0@")}
    for name, (to, data) in refused.items():
        with stage(name) as play:
            play.listen(A, at(B2))
            active = play.routed(to, source=source(A1))
            active.call("connect", qp_num=MADE_UP_QPN, data=data)
            equal(active.next_event()["type"], Event.REJECTED)
    for space, service in ((PS_UDP, UDP_SERVICE), (PS_IB, IB_SERVICE)):
        with stage("datagrams", space) as play:
            kind = UD | dict(ps=space)
            listener = play.listen(A, at(B1, service), **kind)
            active = play.routed(at(B1, service), source=source(A2, space), **kind).with_qp()
            passive = active.connect(listener, data=b"\0\0where").with_qp()
            passive.accept(data=b"here")
            active.expect(Event.ESTABLISHED)
            look(active, passive)
