# SPDX-License-Identifier: GPL-2.0
"""Connections, datagram services and multicast."""

import socket
from errno import EBADF
from itertools import product
from pathlib import Path

from lib.ktap import equal, includes
from lib.network import A, B, W
from lib.peer import Peer
from lib.probe import QP_UC, QP_XRC_INI, QP_XRC_TGT
from lib.rdma import (
    MADE_UP_QPN,
    NODE_IB_CA,
    NODE_RNIC,
    PORT,
    PS_IB,
    PS_TCP,
    PS_UDP,
    UD,
    End,
    Event,
    QpState,
    address,
    ib_address,
    mask,
)
from lib.rdma_scenes import SILENT, connection, hang_up, header

from .addresses import SECOND_IP, TCP_SERVICE

# The depths suit each other; where they do not, ours differs on purpose.
ASKED = dict(responder_resources=2, initiator_depth=4, flow_control=1, retry_count=9, rnr_retry_count=6, srq=1)
GRANTED = dict(responder_resources=4, initiator_depth=2, flow_control=1, rnr_retry_count=200, srq=1)
SEND_ONLY = 1 << 3


def look(*ends):
    for end in ends:
        end.errno("show")
        end.errno("query_qp")


def test_connections(stage):
    ways = ((B, B.ip), (B, B.ip6), (A, A.ip), (W, W.ip), (W, W.ip6))
    for (host, ip), own in product(ways, (0, 1)):
        with stage(ip, own) as play:
            listener = play.listen(host, address(ip, PORT))
            active = play.routed(address(ip, PORT), source=address("::" if ":" in ip else "0.0.0.0", 6000 + own))
            active.call("set_min_rnr_timer", value=12)
            active.call("set_service_type", value=0x20)
            active.with_qp(own=own)
            look(active)
            passive = active.connect(listener, data=b"hello", vendor_id=0x15B3C7, attr_mod=5, **ASKED).with_qp(own=own)
            includes(passive.request, data=b"hello")
            passive.call("set_ack_timeout", value=17)
            if own and host != W:
                passive.move_qp(QpState.INIT, QpState.RTR, QpState.RTS)
            passive.accept(data=b"welcome", vendor_id=0x2C9, attr_mod=6, **GRANTED)
            if own and host != W:
                active.expect(Event.CONNECT_RESPONSE)
                active.move_qp(QpState.INIT, QpState.RTR, QpState.RTS)
                active.call("accept", bare=1)
            else:
                includes(active.expect(Event.ESTABLISHED), data=b"welcome")
            passive.expect(Event.ESTABLISHED)
            passive.call("post_recv")
            active.call("post_send", data=b"ping")
            includes(passive.completions()[0], data=b"ping")
            look(active, passive)
            hang_up(*(active, passive)[:: 1 if own else -1])
            look(active, passive)

    with stage("moves of the QPs") as play:
        for end in connection(play, "established", qps=True):
            end.call("transitions")
    with stage("an offer of no reads") as play:
        listener, active = play.listen(), play.routed().with_qp()
        passive = active.connect(listener).with_qp()
        passive.accept(**GRANTED)
        active.finish(passive)
        look(active, passive)
    with stage("link-local") as play:
        with B.entered():
            there = socket.if_nametoindex(B.link)
        listener = play.listen(B, address("fe80::2", PORT, scope=there))
        look(play.routed(address("fe80::2", PORT, scope=socket.if_nametoindex(A.link))).join(listener))
    with stage("timewait") as play:
        listener, active = play.listen(), play.resolved()
        active.call("set_ack_timeout", value=10)
        active.resolve_route()
        hang_up(active, passive := active.join(listener))
        active.expect(Event.TIMEWAIT_EXIT)
        passive.expect(Event.TIMEWAIT_EXIT)
    with stage("all from the handlers") as play:
        listener, active = play.listen(proceed_as=MADE_UP_QPN), play.create(proceed_as=MADE_UP_QPN + 1)
        active.call("resolve_addr", src=address(A.ip, 6000), dst=address(B.ip, PORT))
        listener.next_request().expect(Event.ESTABLISHED)
    with stage("the QP goes first") as play:
        listener, active = play.listen(), play.routed().with_qp()
        passive = active.connect(listener)
        active.call("destroy_qp")
        passive.accept()
        active.expect(Event.CONNECT_RESPONSE)
    with stage("a protection domain of another device") as play:
        assert play.routed().errno("create_qp", device_of=play.bound(B).index)
        assert play.create().errno("create_qp", device_of=play.bound(A).index)
        assert play.routed().errno("create_qp", depth=1 << 30)


def test_private_data_limits(stage):
    limits = {"RC": (B, {}, 56, 196, 148), "UD": (B, UD, 180, 136, 136), "iWARP": (W, {}, 250, 250, 250)}
    for (name, (host, kind, request, reply, refusal)), extra in product(limits.items(), (0, 1)):
        with stage(name, extra) as play:
            listener = play.listen(host, **kind)
            for answer, size in (("accept", reply), ("reject", refusal)):
                active = play.routed(address(host.ip, PORT), **kind).with_qp()
                if host == B:
                    assert active.errno("connect", data=b"q" * (request + 1))
                    assert active.errno("connect", data=b"q" * 255)
                passive = active.connect(listener, data=b"q" * request).with_qp()
                passive.errno(answer, data=b"a" * (size + extra))
                look(active, passive)


def test_refusals(stage):
    for host in (B, W):
        with stage("no listener", host.device) as play:
            active = play.routed(address(host.ip, PORT)).with_qp()
            active.errno("connect")
            look(active)
        for answer, args in (("reject", {}), ("reject", dict(reason=3, data=b"busy")), ("destroy", {})):
            with stage(answer, args, host.device) as play:
                listener, active = play.listen(host), play.routed(address(host.ip, PORT)).with_qp()
                active.connect(listener).call(answer, **args)
                active.next_event()
                look(active)
        with stage("texts", host.device) as play:
            end = play.bound(host)
            end.call("iw_cm_id")
            for status in (0, 8, 28, 999, -104, -110, -111):
                end.call("reject_msg", value=status % 2**32)
                end.call("reject_data", status=status % 2**32)
    with stage("names of events") as play:
        for event in (*range(22), 2**32 - 1):
            play.call("event_msg", value=event)
    for asked, served in product((QP_UC, QP_XRC_INI), (0, 2, QP_UC, QP_XRC_TGT)):
        with stage("QP types", asked, served) as play:
            listener = play.listen(ps=PS_IB, qp_type=served)
            play.routed(ps=PS_IB, qp_type=asked).call("connect", qp_num=MADE_UP_QPN)
            if listener.pending(0):
                look(listener.next_request())


def test_choice_of_listener(stage):
    """Who gets the request shows in the event. B calls A here, as A has more addresses."""
    listeners = {
        "IPv4 wildcard": [("0.0.0.0", {})],
        "IPv4 wildcard for all": [("0.0.0.0", {"set_afonly": 0})],
        "IPv6 wildcard": [("::", {})],
        "both wildcards": [("::", {"set_afonly": 1}), ("0.0.0.0", {})],
        "loopback": [("127.0.0.1", {})],
        "two addresses": [(A.ip, {}), (SECOND_IP, {})],
        "one address": [(A.ip6, {})],
        "only iWARP": [("::", {"restrict_node_type": NODE_RNIC})],
        "only IB": [("::", {"restrict_node_type": NODE_IB_CA})],
    }
    for name, places in listeners.items():
        with stage(name) as play:
            for ip, options in places:
                listener = play.create()
                for option, value in options.items():
                    listener.call(option, value=value)
                listener.call("bind", addr=address(ip, PORT))
                listener.errno("listen")
            for ip in (A.ip, SECOND_IP, A.ip6):
                play.routed(address(ip, PORT), B).call("connect", qp_num=MADE_UP_QPN + len(play.steps))
            play.routed(address(W.ip, PORT)).with_qp().errno("connect")
            look(*(End(play, index) for index, told in list(play.told.items()) if "listener" in told[0]))
    with stage("a wildcard in another namespace") as play:
        play.listen(A, address("0.0.0.0", PORT))
        active = play.routed()
        active.call("connect", qp_num=MADE_UP_QPN)
        active.expect(Event.REJECTED)
    with stage("bound, but not listening") as play:
        play.listen(B, address(B.ip6, PORT))
        play.bound(B)
        active = play.routed()
        active.call("connect", qp_num=MADE_UP_QPN)
        active.expect(Event.REJECTED)
    with stage("the listener goes first") as play:
        listener, active = play.listen(B, address("0.0.0.0", PORT)), play.routed()
        passive = active.connect(listener)
        listener.call("destroy")
        passive.accept()
        active.finish(passive)
        play.listen()


def test_scripted_peer(stage):
    headers = {
        "sound": header(),
        "unknown version": header(version=1),
        "no IP version": header(ip_version=0),
        "unknown IP version": header(ip_version=5),
        "IPv6 over IPv4": header(B.ip6, A.ip6, ip_version=6),
        "another of our addresses": header(target=SECOND_IP),
        "not our address": header(target=SILENT),
        "another link's address": header(target=W.ip),
        "no route back": header(source="192.0.2.1"),
        "from nowhere": header(source="0.0.0.0"),
        "from a group": header(source="224.0.0.9"),
        "to loopback": header(target="127.0.0.1"),
    }
    places = {"address": address(A.ip, PORT), "wildcard": address("::", PORT), "AF_IB": ib_address("::", TCP_SERVICE)}

    def hear(play, peer):
        for message in peer.sync():
            play.steps.append((message["kind"], message | dict(tid=None, local_id=None)))

    with B.without_device():
        for name, at in places.items():
            with stage(name) as play, Peer() as peer:
                listener = play.listen(A, at)
                for case, data in headers.items():
                    play.note("header", case)
                    peer.request(TCP_SERVICE, data=data)
                    play.settle()
                    if listener.pending(0):
                        look(passive := listener.next_request())
                        passive.call("destroy")
                    hear(play, peer)
        for ip, kind in product((B.ip, B.ip6), ({}, UD)):
            with stage("our request", ip, kind) as play, Peer(ip) as peer:
                active = play.routed(address(ip, PORT), source=address(peer.target, 6000), **kind)
                active.call("connect", qp_num=MADE_UP_QPN, data=b"hello", vendor_id=3, attr_mod=4, **ASKED)
                request = peer.receive()
                play.steps.append(("request", request | dict(tid=None, local_id=None)))


def test_datagram_services(stage):
    answers = {
        "default key": ("accept", dict(qp_num=5, data=b"here", vendor_id=7, attr_mod=8)),
        "own key": ("accept", dict(qp_num=5, qkey=0x77)),
        "bare": ("accept", dict(bare=1)),
        "reject": ("reject", dict(data=b"no")),
        "destroy": ("destroy", {}),
    }
    for (name, (answer, args)), qps in product(answers.items(), (False, True)):
        with stage(name, qps) as play:
            to = address(B.ip6 if qps else B.ip, PORT)
            listener, active = play.listen(B, to, **UD), play.routed(to, **UD)
            passive = (active.with_qp() if qps else active).connect(listener, data=b"where")
            (passive.with_qp() if qps else passive).errno(answer, **args)
            active.next_event()
            look(active, passive)
    for space in (PS_TCP, PS_UDP, PS_IB):
        with stage("port space", space) as play:
            listener, active = play.listen(ps=space, qp_type=0), play.routed(**UD | dict(ps=space))
            active.connect(listener).accept()
            active.next_event()
    with stage("served by a connected listener") as play:
        play.listen(ps=PS_UDP)
        active = play.routed(**UD)
        active.call("connect")
        active.expect(Event.UNREACHABLE)


def test_multicast(stage):
    def members(play):
        """Returns how many users our group has on the link."""
        lines = [line.split() for line in Path("/proc/net/igmp").read_text().splitlines()]
        play.note("users", users := sum(int(words[1]) for words in lines if words[0] == "030201EF"))
        return users

    group = address("239.1.2.3")
    for name, state in (("member", 1), ("sender", SEND_ONLY)):
        with stage(name) as play:
            end = play.bound(**UD)
            for context in (11, 12):
                end.call("join", addr=group, join_state=state, context=context)
                includes(end.expect(Event.MULTICAST_JOIN), context=context)
            members(play)
            end.call("leave", addr=address("239.9.9.9"))
            end.call("leave", addr=group)
            members(play)
            end.call("init_qp_attr")
            end.call("destroy")
            equal(members(play), 0)
    with stage("the first of two joins is left") as play:
        end = play.bound(**UD)
        end.call("join", addr=group, slot=0)
        end.call("join", addr=group, slot=1, join_state=SEND_ONLY)
        end.call("leave", addr=group, slot=0)
        members(play)
    for ip in ("0.0.0.0", "ff0e::1", "::", B.ip, "127.0.0.1"):
        with stage("group", ip) as play:
            play.bound(**UD).errno("join", addr=address(ip))
    with stage("resolved") as play:
        play.resolved(group, source=address(A.ip), **UD).call("join", addr=group)
    with stage("elsewhere") as play:
        for end in (play.bound(W, **UD), play.bound(A, address("0.0.0.0", 6000), **UD)):
            assert end.errno("join", addr=group)


def test_handler_destroys_the_id(stage):
    """Each run goes on for as long as there are ids to call. The port must come free."""
    connected = [
        ("active", Event.ADDR_RESOLVED),
        ("active", Event.ROUTE_RESOLVED),
        ("passive", Event.CONNECT_REQUEST),
        ("active", Event.ESTABLISHED),
        ("passive", Event.ESTABLISHED),
        ("active", Event.DISCONNECTED),
        ("passive", Event.DISCONNECTED),
        ("active", Event.REJECTED),
    ]
    cases = [(host, {}, *it) for host in (B, W) for it in connected] + [(B, {}, "active", Event.CONNECT_RESPONSE)]
    cases += [(B, UD, *it) for it in (connected[2], connected[3], ("active", Event.UNREACHABLE))]
    for port, (host, kind, doomed, event) in enumerate(cases, 6100):
        with stage(host.device, kind, doomed, event.name) as play:
            masks = {"active": 0, "passive": 0} | {doomed: mask(event)}
            source = address(A.ip if host == B else W.ip, port)
            listener = play.listen(host, destroy_on=masks["passive"], **kind)
            active = play.create(destroy_on=masks["active"], **kind)
            active.errno("set_ack_timeout", value=25)
            active.errno("resolve_addr", src=source, dst=address(host.ip, PORT))
            active.errno("resolve_route")
            if event != Event.CONNECT_RESPONSE:
                active.errno("create_qp")
            if not active.errno("connect", qp_num=MADE_UP_QPN):
                passive = listener.next_request()
                passive.errno("create_qp")
                passive.errno("reject" if event in (Event.REJECTED, Event.UNREACHABLE) else "accept")
                active.errno("disconnect")
                passive.errno("disconnect")
            equal((active if doomed == "active" else passive).errno("show"), EBADF)
            equal(play.create(**kind).errno("bind", addr=source) == 0, doomed == "active")
    with stage("ADDR_ERROR") as play:
        end = play.create(destroy_on=mask(Event.ADDR_ERROR))
        end.call("resolve_addr", src=address(A.ip, 6000), dst=address(SILENT, PORT), timeout_ms=50)
        end.expect(Event.ADDR_ERROR)
        play.settle()
        play.bound(A, address(A.ip, 6000))
