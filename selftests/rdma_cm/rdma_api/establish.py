# SPDX-License-Identifier: GPL-2.0
"""rdma_establish and rdma_notify, called from hard irq. The notify suite races them against the RTU."""

from errno import EINVAL, EISCONN, ENODEV

from lib.ktap import equal, includes
from lib.network import A, B, W
from lib.rdma import COMM_EST, PORT, UD, Event, address
from lib.rdma_scenes import connection, hang_up, querying
from lib.system import failing_allocations, finish, running

BOTH = ({}, {"event": COMM_EST})


def establish(end, **how):
    """Returns the errno of rdma_establish, or with an event that of rdma_notify."""
    result = end.probe.attempt("establish", id=end.index, irq=1, **how)
    assert result["in_hardirq"]
    return -result["ret"]


def test_iser_targets_pattern(probe):
    listener, active = probe.listen(), probe.routed().with_qp()
    with B.dropping("rtu"):
        passive = active.connect(listener).with_qp()
        for end in (active, passive):
            end.call("post_recv")
        passive.accept()
        active.expect(Event.ESTABLISHED)
        active.call("post_send", data=b"login")
        includes(passive.completions()[0], data=b"login")
        equal(passive.pending(), [])

        equal(establish(passive), 0)
        passive.expect(Event.ESTABLISHED)
        passive.call("post_send", data=b"welcome")
        equal({it["data"] for it in active.completions(2)}, {b"login", b"welcome"})
        equal(establish(passive), EISCONN)
        hang_up(active, passive)
        equal(passive.pending(), [])


def test_late_rtu_raises_nothing(probe):
    for port, how in enumerate(BOTH, PORT):
        active, passive = connection(probe, "accepted", port=port)
        equal([establish(passive, **how), establish(passive, **how)], [0, EISCONN])
        active.expect(Event.CONNECT_RESPONSE)
        with B.counting("rx_msgs/rtu"):
            active.call("accept", bare=1)
        passive.expect(Event.ESTABLISHED)
        hang_up(active, passive)


def test_established_comes_before_a_dreq_that_overtakes_it(probe):
    """The handler is still in the request when both happen."""
    listener = probe.listen(proceed_as=1, hold_on=1 << Event.CONNECT_REQUEST)
    active = probe.routed()
    passive = active.connect(listener)
    active.expect(Event.CONNECT_RESPONSE)
    equal(establish(passive), 0)
    with B.counting("rx_msgs/dreq"):
        active.call("accept", bare=1)
        active.call("disconnect")
    equal(passive.pending(), [])
    passive.call("behave", hold_on=0)
    passive.expect(Event.ESTABLISHED)
    passive.expect(Event.DISCONNECTED)


def test_establish_in_every_other_state(probe):
    ends = {
        "idle": probe.create(),
        "bound": probe.bound(),
        "listening": probe.listen(A, address(A.ip, 6000)),
        "listening to all": probe.listen(A, address("0.0.0.0", 6001)),
        "querying": querying(probe),
        "routed": probe.routed(),
    }
    for port, until in enumerate(("requested", "established", "disconnected", "rejected"), PORT):
        ends[until, "active"], ends[until, "passive"] = connection(probe, until, port=port)
    ends["datagrams"] = connection(probe, "requested", **UD)[1]
    ends["responded"], refused = connection(probe, "accepted", port=6002)
    ends["responded"].expect(Event.CONNECT_RESPONSE)
    active, ends["reply rejected"] = connection(probe, "accepted", port=6003)
    active.expect(Event.CONNECT_RESPONSE)
    active.call("reject")
    ends["reply rejected"].expect(Event.REJECTED)
    active, ends["told of a DREQ"] = connection(probe, "established", port=6004)
    active.call("disconnect")
    ends["told of a DREQ"].expect(Event.DISCONNECTED)

    expected = dict.fromkeys(ends, EINVAL) | {("established", end): EISCONN for end in ("active", "passive")}
    for how in BOTH:
        equal({name: establish(end, **how) for name, end in ends.items()}, expected)
    refused.pending()
    equal([name for name, end in ends.items() if end.pending(0)], [])


def test_establish_does_nothing_on_iwarp(probe):
    active, passive = connection(probe, "requested", host=W, qps=True)
    equal([establish(passive, **how) for how in BOTH], [0, 0])
    equal(passive.pending(), [])
    passive.accept()
    active.finish(passive)
    equal([establish(end, **how) for end in (active, passive) for how in BOTH], [0] * 4)
    equal(passive.pending() + active.pending(0), [])


def test_establish_needs_no_memory(probe):
    _, passive = connection(probe, "accepted")
    with failing_allocations("rdma_cm") as failures:
        equal(establish(passive), 0)
        passive.expect(Event.ESTABLISHED)
        equal(failures(), 0)


def test_establish_throughout_a_life(probe):
    """A timer on the other CPU makes both calls over and over, while lower ids come and go."""
    for host in (B, W):
        listener, active = probe.create(host), probe.create()
        for end in (listener, active):
            end.call("pester")
        listener.call("bind", addr=address(host.ip, PORT))
        listener.call("listen")
        active.resolve_addr(address(host.ip, PORT))
        active.resolve_route()
        # Too much data for RoCE, and no QP for iWARP.
        for _ in range(20):
            equal(active.errno("connect", data=bytes(100)), EINVAL)
        passive = active.with_qp().connect(listener).with_qp()
        passive.call("pester")
        passive.accept()
        active.finish(passive)
        hang_up(passive, active)
        for end in (listener, active, passive):
            result = end.call("stop_pestering")
            assert result["calls"] > 1 and not result["strange"], result
            assert host == W or result["succeeded"] <= (end == passive), result
            assert Event.ESTABLISHED not in end.pending(0)


def test_establish_after_device_removal(probe):
    listener = probe.listen()
    passive = probe.routed().connect(listener)
    listener.call("destroy")
    passive.accept()
    with running(B.command(f"rdma link del {B.device}")) as removal:
        try:
            passive.expect(Event.DEVICE_REMOVAL)
            equal([establish(passive, **how) for how in BOTH], [ENODEV, ENODEV])
            equal(passive.pending(), [])
        finally:
            passive.call("destroy")
            finish(removal)
            B.add_device()
