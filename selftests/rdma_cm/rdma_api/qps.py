# SPDX-License-Identifier: GPL-2.0
"""Read depths, and the transitions of the QPs that rdma_cm manages. A pair of depths is ORD, IRD."""

from errno import EINVAL, ENOMEM, ENOTCONN
from itertools import product

from lib.ktap import equal, includes
from lib.network import B, W
from lib.rdma import PORT, UD, Event, QpState, address

LIMIT = 128
REMOTE_READ = 4
ON_CREATE, ON_CONNECT = 0, 1
UP = (QpState.INIT, QpState.RTR, QpState.RTS)


def offer(depths):
    return dict(initiator_depth=depths[0], responder_resources=depths[1])


def depths_in(fields):
    return fields["initiator_depth"], fields["responder_resources"]


def depths_of_qp(end):
    attributes = end.call("query_qp")
    return attributes["max_rd_atomic"], attributes["max_dest_rd_atomic"]


def outcomes(*ends):
    return [depths_in(end.call("read_depths")) for end in ends]


def burst(reader, owner, count=16):
    source = owner.call("expose")
    reader.call("post_reads", count=count, addr=source["addr"], rkey=source["rkey"])
    equal([it["crc"] for it in reader.completions(count)], [source["crc"]] * count)


def test_depths_on_roce(probe):
    listener = probe.listen()
    for asked, granted, outcome in (
        ((1, 1), (16, 16), (1, 1)),
        ((16, 16), (1, 1), (1, 1)),
        ((0, 0), (16, 16), (16, 16)),
        ((16, 16), (0, 0), (0, 0)),
        ((8, 2), (4, 16), (8, 2)),
        ((16, 8), (2, 4), (4, 2)),
        ((200, 255), (255, 200), (LIMIT, LIMIT)),
    ):
        active = probe.routed().with_qp()
        equal(active.errno("read_depths"), ENOTCONN)
        passive = active.connect(listener, **offer(asked)).with_qp()
        equal(depths_in(passive.request), (min(asked[1], LIMIT), min(asked[0], LIMIT)))
        equal([end.errno("read_depths") for end in (active, passive)], [ENOTCONN] * 2)
        passive.accept(**offer(granted))
        both = [outcome, outcome[::-1]]
        equal([depths_in(event) for event in active.finish(passive)], both)
        # The passive end serves as many as it has given, whatever the peer has said.
        equal([depths_of_qp(end) for end in (active, passive)], [outcome, (outcome[1], min(granted[1], LIMIT))])
        equal(outcomes(active, passive), both)


def test_depths_of_a_consumers_own_qp_are_sent_as_given(probe):
    listener = probe.listen()
    active = probe.routed()
    passive = active.connect(listener, **offer((200, 255))).with_qp()
    equal(depths_in(passive.request), (255, 200))
    passive.accept(**offer((255, 255)))
    equal([depths_in(event) for event in active.finish(passive)], [(LIMIT, LIMIT)] * 2)
    equal(outcomes(active, passive), [(LIMIT, LIMIT)] * 2)

    # The passive end may have set its ORD already, so the active end must serve all of that.
    active = probe.routed().with_qp()
    passive = active.connect(listener, **offer((1, 1)))
    passive.accept(**offer((16, 8)))
    equal([depths_in(event) for event in active.finish(passive)], [(1, 16), (16, 8)])
    equal(depths_of_qp(active), (1, 16))
    equal(outcomes(active, passive), [(1, 16), (16, 8)])


def test_depths_on_iwarp(probe):
    """siw negotiates. Its ESTABLISHED events and its ib_query_qp have the pair the other way round."""
    listener = probe.listen(W)
    for asked, granted, both in (
        ((1, 1), (16, 16), [(16, 1), (1, 16)]),
        ((16, 16), (1, 1), [(16, 1), (1, 16)]),
        ((0, 0), (16, 16), [(16, 0), (0, 16)]),
        ((8, 2), (4, 8), [(8, 2), (2, 8)]),
        ((200, 255), (255, 200), [(LIMIT, LIMIT)] * 2),
    ):
        active = probe.routed(address(W.ip, PORT)).with_qp()
        passive = active.connect(listener, **offer(asked)).with_qp()
        equal(depths_in(passive.request), (min(asked[1], LIMIT), min(asked[0], LIMIT)))
        equal([end.errno("read_depths") for end in (active, passive)], [ENOTCONN] * 2)
        passive.accept(**offer(granted))
        equal([depths_in(event)[::-1] for event in active.finish(passive)], both)
        equal([depths_of_qp(end)[::-1] for end in (active, passive)], both)
        equal(outcomes(active, passive), both)

    active = probe.routed(address(W.ip, PORT)).with_qp(own=1)
    equal(active.errno("connect", qp_num=active.qp_num, **offer((LIMIT + 1, 1))), ENOMEM)


def test_read_burst_after_1_against_16(probe):
    for host in (B, W):
        listener, active = probe.listen(host), probe.routed(address(host.ip, PORT)).with_qp(readable=1)
        passive = active.connect(listener, **offer((1, 1))).with_qp(readable=1)
        passive.accept(**offer((16, 16)))
        active.finish(passive)
        burst(passive, active)
        burst(active, passive, 8)


def test_reads_after_an_offer_of_zero(probe):
    """The client goes by the reply, whether rdma_cm moves its QP or it does so itself, as librdmacm does."""
    listener = probe.listen()
    for own in (0, 1):
        active = probe.routed().with_qp(own=own, readable=1)
        passive = active.connect(listener, **offer((0, 0))).with_qp()
        passive.accept(**offer((8, 0)))
        if own:
            active.expect(Event.CONNECT_RESPONSE)
            active.move_qp(*UP)
            active.call("accept", bare=1)
        equal(depths_in(passive.expect(Event.ESTABLISHED)), (8, 0))
        burst(passive, active)

    # As with the C module, a server that has its own QP can let a client read that did not ask to.
    active = probe.routed().with_qp()
    passive = active.connect(listener, **offer((0, 0))).with_qp(own=1, readable=1)
    passive.call("init_qp_attr", state=int(QpState.INIT), apply=1, access=REMOTE_READ)
    passive.call("init_qp_attr", state=int(QpState.RTR), apply=1, max_dest_rd_atomic=8)
    passive.move_qp(QpState.RTS)
    passive.accept(**offer((0, 8)))
    active.finish(passive)
    equal(depths_of_qp(active), (8, 0))
    burst(active, passive)


def state(end):
    return end.call("query_qp")["qp_state"]


def transitions(end):
    return tuple(end.call("transitions")["states"])


def test_init_times(probe):
    """The READs show that the access flags have arrived, though INIT was not repeated."""
    for port, (host, time) in enumerate(product((B, W), (None, ON_CREATE, ON_CONNECT)), PORT):
        to = address(host.ip, port)
        listener, active = probe.bound(host, to), probe.routed(to)
        for end in (listener, active) if time is not None else ():
            end.call("set_qp_init_time", value=time)
        listener.call("listen")
        early = () if time == ON_CONNECT else UP[:1]

        equal(transitions(active.with_qp(readable=1)), early)
        passive = active.connect(listener, **offer((1, 1))).with_qp(readable=1)
        active.call("post_recv")
        equal(transitions(passive), early)
        if host == B:
            equal([state(active), state(passive)], [QpState.INIT, QpState.INIT if early else QpState.RESET])
        passive.accept(**offer((1, 1)))
        active.finish(passive)
        if host == B:
            equal([transitions(active), transitions(passive)], [UP, UP])
        equal([state(active), state(passive)], [QpState.RTS] * 2)

        passive.call("post_send", data=b"ping")
        includes(active.completions()[0], data=b"ping")
        passive.completions()
        burst(active, passive, 1)
        burst(passive, active, 1)


def test_init_time_limits(probe):
    end = probe.routed()
    equal(end.errno("set_qp_init_time", value=2), EINVAL)
    equal(end.with_qp().errno("set_qp_init_time", value=ON_CONNECT), EINVAL)

    datagrams = probe.routed(**UD)
    datagrams.call("set_qp_init_time", value=ON_CONNECT)
    equal(transitions(datagrams.with_qp()), UP)

    # A connect that fails and is tried again still makes for one INIT.
    listener, active = probe.listen(), probe.routed()
    active.call("set_qp_init_time", value=ON_CONNECT)
    equal(active.with_qp().errno("connect", data=bytes(100)), EINVAL)
    active.join(listener)
    equal(transitions(active), UP)
