# SPDX-License-Identifier: GPL-2.0
"""Failures and misuse leave no trace, ends are final, and destroy may come at any time."""

import random
import socket
from errno import EINVAL, ENOMEM
from itertools import product

from lib.ktap import equal, includes
from lib.network import A, B, Host, W
from lib.rdma import MADE_UP_QPN, PORT, UD, Event, address, ib_address
from lib.rdma_scenes import connection, hang_up, querying
from lib.system import SOAK, failing_allocations, sh

GROUP = address("239.1.2.3")


def test_failed_bind_or_resolve_changes_nothing(probe):
    probe.bound()
    for command, args in (
        ("bind", dict(addr=address(A.ip, PORT))),
        ("bind", dict(addr=address("0.0.0.0", PORT))),
        ("bind", dict(addr=address(B.ip, PORT))),
        ("bind", dict(addr=address("fe80::1", PORT, scope=999))),
        ("bind", dict(addr=ib_address(A.ip6))),
        ("resolve_addr", dict(src=address(A.ip, PORT), dst=address(B.ip, PORT))),
        ("resolve_addr", dict(src=address(A.ip6), dst=address(B.ip, PORT))),
        ("resolve_addr", dict(dst=ib_address("fd99::1"))),
    ):
        end = probe.create()
        before = end.call("show")
        assert end.errno(command, **args), args
        equal(end.call("show"), before)
        end.call("bind", addr=address(W.ip))

    end = probe.bound(A, address(A.ip))
    before = end.call("show")
    equal(end.errno("resolve_addr", dst=address(B.ip6, PORT)), EINVAL)
    equal(end.call("show"), before)
    end.resolve_addr(address(B.ip, PORT))


def test_misuse(probe):
    """The C module warns of each, or crashes."""
    for deviceless in (probe.create(), probe.listen(A, address("0.0.0.0", 6000))):
        equal(deviceless.errno("init_qp_attr"), EINVAL)
        includes(deviceless.call("iw_cm_id"), given=0)
        includes(deviceless.call("reject_data", status=28), given=0, len=0)
        assert deviceless.call("reject_msg", value=28)["text"]
        deviceless.call("destroy_qp")

    datagrams = probe.bound(**UD)
    equal(datagrams.errno("set_min_rnr_timer", value=1), EINVAL)
    equal(datagrams.with_qp().errno("join", addr=GROUP), EINVAL)

    listener, active = probe.listen(), probe.routed()
    equal(active.errno("connect", bare=1), EINVAL)
    active.call("destroy_qp")
    active.join(listener)


def test_listener_is_destroyed_under_a_lock_of_its_connections(probe):
    """It is lockdep that would object."""
    for ip in (B.ip, "0.0.0.0"):
        listener, active = probe.listen(B, address(ip, PORT)), probe.routed()
        passive = active.join(listener)
        listener.call("destroy", configuring=1)
        hang_up(active, passive)
        passive.call("destroy")


def test_no_error_after_the_end(probe):
    ended = [*connection(probe, "disconnected"), *connection(probe, "rejected", port=PORT + 1)]
    alive, _ = connection(probe, "established", port=PORT + 2)
    try:
        for mac in ("02:00:00:00:00:98", "02:00:00:00:00:99"):
            A.pin_neighbour(B.ip, mac)
            B.pin_neighbour(A.ip, mac)
        alive.expect(Event.UNREACHABLE)
    finally:
        A.pin_neighbour(B.ip, B.mac)
        B.pin_neighbour(A.ip, A.mac)
    equal([end.pending() for end in ended], [[]] * 4)


def test_neighbours_of_another_namespace(probe):
    """Its link has the index of ours, and its neighbour the address of our peer."""
    stranger = Host("none", "x0", A.ip, A.ip6, namespace="stranger")
    sh("ip netns add stranger")
    stranger.ip_batch(f"link add x0 index {socket.if_nametoindex(A.link)} type dummy\nlink set x0 up")
    active, _ = connection(probe, "established")
    stranger.pin_neighbour(B.ip, "02:00:00:00:00:99")
    equal(active.pending(1), [])


def test_calls_without_memory(probe):
    """A call that cannot have memory fails, and works afterwards."""
    refused = []

    def starved(end, command, **args):
        with failing_allocations("rdma_cm"):
            errno = end.errno(command, **args)
        if errno:
            equal(errno, ENOMEM)
            refused.append(command)
            end.call(command, **args)

    with failing_allocations("rdma_cm"):
        equal(probe.attempt("create", user=1)["ret"], -ENOMEM)
    listener, active, member = probe.create(B), probe.create(), probe.bound(**UD)
    starved(listener, "bind", addr=address("0.0.0.0", PORT))
    starved(listener, "listen")
    starved(active, "resolve_addr", dst=address(B.ip, PORT))
    active.expect(Event.ADDR_RESOLVED)
    starved(active, "resolve_route")
    active.expect(Event.ROUTE_RESOLVED)
    starved(active, "connect", qp_num=MADE_UP_QPN)
    passive = listener.next_request()
    passive.accept()
    active.finish(passive)
    starved(member, "join", addr=GROUP)
    member.expect(Event.MULTICAST_JOIN)
    assert {"listen", "connect"} <= set(refused), refused
    with failing_allocations("rdma_cm"):
        for end in (listener, active, passive, member):
            end.call("destroy")


def test_destroy_at_any_time(probe):
    """The handlers drive each connection on, while its ends and the listener go at some point."""
    chance = random.Random(1)
    querying(probe).call("destroy")
    for number, (kind, ip) in enumerate([*product(({}, UD), (B.ip, "0.0.0.0"))] * (100 if SOAK else 8)):
        listener = probe.listen(B, address(ip, PORT), terse=1, proceed_as=MADE_UP_QPN + 2 * number, **kind)
        active = probe.create(terse=1, proceed_as=MADE_UP_QPN + 2 * number + 1, **kind)
        active.call("resolve_addr", dst=address(B.ip, PORT))
        for _ in range(chance.randrange(3)):
            active.next_event()
        for end in chance.sample((active, listener), 2):
            end.call("destroy")
        for request in probe.events.pop(listener.index, ()):
            probe.call("destroy", id=request["id"])
    equal(B.sh("rdma resource show cm_id"), "")
