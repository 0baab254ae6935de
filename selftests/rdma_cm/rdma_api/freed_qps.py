# SPDX-License-Identifier: GPL-2.0
"""The consumer frees the id's QP with ib_destroy_qp, and leaves the pointer. It is KASAN that would object."""

from errno import EINVAL

from lib.ktap import equal, includes
from lib.network import B, W
from lib.rdma import PORT, UD, Event, QpState, address, mask
from lib.rdma_scenes import connection, hang_up

ON_CONNECT = 1


def test_rej_after_the_qp_is_freed(probe):
    listener = probe.listen()
    for origin in ({}, dict(own=1, put_in=1)):
        active = probe.routed().with_qp(**origin)
        passive = active.connect(listener)
        active.call("free_qp")
        passive.call("reject")
        active.expect(Event.REJECTED)

    active = probe.routed()
    passive = active.connect(listener).with_qp()
    passive.accept()
    active.expect(Event.CONNECT_RESPONSE)
    passive.call("free_qp")
    active.call("reject")
    passive.expect(Event.REJECTED)


def test_rep_after_the_qp_is_freed(probe):
    listener, active = probe.listen(), probe.routed().with_qp()
    passive = active.connect(listener)
    active.call("free_qp")
    passive.accept()
    includes(active.expect(Event.CONNECT_ERROR), status=-EINVAL)
    passive.expect(Event.REJECTED)


def test_calls_after_the_qp_is_freed(probe):
    ends = connection(probe, "established", qps=True)
    for end in ends:
        end.call("free_qp")
    hang_up(*ends)
    for end in ends:
        end.call("destroy_qp")

    for port, (host, kind) in enumerate(((B, {}), (B, UD), (W, {})), PORT + 1):
        place = address(host.ip, port)
        listener, active = probe.listen(host, place, **kind), probe.routed(place, **kind)
        active.call("set_qp_init_time", value=ON_CONNECT)
        active.with_qp().call("free_qp")
        equal(active.errno("connect"), EINVAL)
        # Another QP takes its place.
        passive = active.with_qp().connect(listener).with_qp()
        passive.call("free_qp")
        equal(passive.errno("accept"), EINVAL)
        active.expect(Event.UNREACHABLE if kind else Event.REJECTED)


def test_qp_is_freed_while_a_rej_flushes_it(probe):
    """The destruction waits for the verbs call, but not for the handler."""
    listener, active = probe.listen(), probe.routed().with_qp()
    passive = active.connect(listener)
    active.call("behave", hold_on=mask(Event.REJECTED))
    active.call("stall_qp", ms=1000)
    passive.call("reject")
    while not probe.others["stalled"]:
        assert probe.read(probe.patience), "the QP was not flushed"
    active.call("free_qp")
    active.expect(Event.REJECTED)


def test_qp_that_is_put_in_is_managed(probe):
    listener, active = probe.listen(), probe.routed().with_qp(own=1, put_in=1)
    passive = active.connect(listener)
    passive.accept()
    for end in (active, passive):
        end.expect(Event.ESTABLISHED)
    includes(active.call("query_qp"), qp_state=QpState.RTS)
    hang_up(active, passive)
    includes(active.call("query_qp"), qp_state=QpState.ERR)
