# SPDX-License-Identifier: GPL-2.0
"""rdma_cm by IPoIB's addresses, and IPoIB's own connections."""

import os
from itertools import product

from lib.cables import empty_cables
from lib.hca import B1
from lib.ktap import equal, includes
from lib.rdma import MADE_UP_QPN, PORT, PS_IPOIB, PS_UDP, UD, Event, address
from lib.rdma_scenes import hang_up

from ..rdma_parity.connections import ASKED, GRANTED, SEND_ONLY, look
from .fabric import FAR, FAR_CHILD, NEAR, NEAR_CHILD, OTHER_PORT, await_links, exchange

FULL_MEMBER = 1


def ip_of(host, ipv6):
    return host.ip6 if ipv6 else host.ip


def converse(play, server, ip, listens_on, pkey=0xFFFF):
    listener = play.listen(server, address(listens_on, PORT))
    active = play.routed(address(ip, PORT), NEAR).with_qp()
    includes(active.call("show"), pkey=pkey)
    passive = active.connect(listener, data=b"hello", **ASKED).with_qp()
    includes(passive.request, data=b"hello")
    passive.accept(data=b"welcome", **GRANTED)
    includes(active.finish(passive)[0], data=b"welcome")
    for sender, receiver in (active, passive), (passive, active):
        receiver.call("post_recv")
        sender.call("post_send", data=b"ping")
        sender.completions()
        includes(receiver.completions()[0], data=b"ping")
    look(active, passive)
    hang_up(active, passive)
    for end in active, passive:
        end.expect(Event.TIMEWAIT_EXIT)


def test_connections(stage):
    for ipv6, wildcard in product((False, True), repeat=2):
        ip = ip_of(FAR, ipv6)
        with stage(ip, wildcard) as play:
            converse(play, FAR, ip, ("::" if ipv6 else "0.0.0.0") if wildcard else ip)
    with stage("to itself") as play:
        converse(play, NEAR, NEAR.ip, NEAR.ip)


def test_partitions(stage):
    for server, ipv6 in product((FAR_CHILD, OTHER_PORT), (False, True)):
        with stage(ip := ip_of(server, ipv6)) as play:
            converse(play, server, ip, ip, pkey=0x8001)


def test_refusals(stage):
    listeners = {
        "another port": (FAR, address(FAR.ip, PORT + 1)),
        "another family": (FAR, address(FAR.ip6, PORT)),
        "another partition": (FAR, address(FAR_CHILD.ip, PORT)),
        "another namespace": (OTHER_PORT, address("0.0.0.0", PORT)),
    }
    for name, place in listeners.items():
        with stage(name) as play:
            play.listen(*place)
            active = play.routed(address(FAR.ip, PORT), NEAR)
            active.call("connect", qp_num=MADE_UP_QPN)
            active.expect(Event.REJECTED)
    with stage("nobody has the address") as play:
        end = play.create(NEAR)
        end.call("resolve_addr", dst=address("10.1.0.99", PORT), timeout_ms=500)
        end.expect(Event.ADDR_ERROR)


def test_datagram_services(stage):
    for space, ipv6 in product((PS_UDP, PS_IPOIB), (False, True)):
        with stage(space, ipv6) as play:
            kind, at = UD | dict(ps=space), address(ip_of(FAR, ipv6), PORT)
            listener, active = play.listen(FAR, at, **kind), play.routed(at, NEAR, **kind).with_qp()
            passive = active.connect(listener, data=b"where").with_qp()
            passive.accept(data=b"here")
            active.expect(Event.ESTABLISHED)
            passive.call("post_recv")
            active.call("post_send", data=b"ping")
            includes(passive.completions()[0], data=b"ping")
            look(active, passive)


def joined(play, host, group, space=PS_UDP, state=FULL_MEMBER):
    """Returns the id, and its group's GID."""
    end = play.bound(host, address(ip_of(host, ":" in group), PORT), **UD | dict(ps=space))
    end.call("join", addr=address(group), join_state=state)
    mgid = end.expect(Event.MULTICAST_JOIN)["ah_dgid"]
    # C takes no join from an id that has a QP.
    return end.with_qp(), mgid


def test_multicast(stage):
    ways = [(NEAR, FAR, space, group) for space in (PS_UDP, PS_IPOIB) for group in ("239.1.2.3", "ff0e::123")]
    for near, far, space, group in [*ways, (NEAR_CHILD, FAR_CHILD, PS_UDP, "239.1.2.3")]:
        with stage(near.link, space, group) as play:
            sender, mgid = joined(play, near, group, space, SEND_ONLY)
            member, _ = joined(play, far, group, space)
            equal(play.members(mgid), [SEND_ONLY, 0, FULL_MEMBER, 0])
            member.call("attach_to_group")
            member.call("post_recv")
            sender.call("post_send", data=b"to all")
            includes(member.completions()[0], data=b"to all")
            look(sender, member)
            member.call("attach_to_group", off=1)
            member.call("leave", addr=address(group))
            equal(play.members(mgid), [SEND_ONLY, 0, 0, 0])
            sender.call("destroy")
            equal(play.members(mgid), None)


def test_peer_loses_its_cable(stage):
    with stage("under a member and before a route") as play:
        member, mgid = joined(play, FAR, "239.1.2.3")
        active = play.resolved(address(FAR.ip, PORT), NEAR)
        B1.pull()
        try:
            member.expect(Event.MULTICAST_ERROR)
            active.call("resolve_route")
            active.expect(Event.ROUTE_ERROR)
        finally:
            B1.plug()
        await_links()
        member.call("leave", addr=address("239.1.2.3"))
        equal(play.members(mgid), None)
    with stage("afterwards") as play:
        converse(play, FAR, FAR.ip, FAR.ip)


def set_mode(mode, mtu):
    for host in NEAR, FAR:
        host.sh(f"ip link set {host.link} type ipoib mode {mode}")
        host.sh(f"ip link set {host.link} mtu {mtu}")
        host.sh(f"ip neigh flush dev {host.link}")


def test_connected_mode(stage):
    def note_messages():
        """Each direction has a connection of its own."""
        picked = ("tid", "local_id", "remote_id", "qpn", "psn", "service", "data")
        mads = [it for it in play.mads + empty_cables() if it.kind != "sa"]
        play.mads = []
        seen = {(it.kind, it.route): {key: it.fields[key] for key in it.fields if key not in picked} for it in mads}
        play.steps += [(f"sent {kind} along {route}", fields) for (kind, route), fields in sorted(seen.items())]
        return sorted(kind for kind, _ in seen)

    with stage("up and down") as play:
        set_mode("connected", 65520)
        try:
            play.mads += await_links()
            for ends, ipv6 in product(((NEAR, FAR), (FAR, NEAR)), (False, True)):
                # Too large for datagram mode, and sent whole.
                data = os.urandom(60_000)
                assert exchange(*ends, data, ipv6) == data
            equal(note_messages(), ["rep", "rep", "req", "req", "rtu", "rtu"])
        finally:
            set_mode("datagram", 2044)
        play.mads += await_links()
        equal(note_messages(), ["drep", "drep", "dreq", "dreq"])
