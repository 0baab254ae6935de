# SPDX-License-Identifier: GPL-2.0
"""The part of the apm suite that is about rdma_set_alt_path()."""

from errno import EINVAL, EOPNOTSUPP, ETIMEDOUT

from lib.apm import (
    ALTERNATE,
    IMPATIENT,
    LOADED,
    NOT_LOADED,
    PRIMARY,
    SERVICE,
    IbEnd,
    Pair,
    RdmaEnd,
    RdmaPair,
    rearming,
)
from lib.hca import A1, A2, ALWAYS, B1, B2, path
from lib.ktap import equal, includes
from lib.probe import QP_INIT, QP_RTR, QP_RTS
from lib.probe import Event as IbEvent
from lib.rdma import Event

from .lap import REJECT, UNSUPPORTED


def facing_ib_cm(probe, **req):
    """Returns an active end of ib_cm, which sets the timeouts, and a passive one of rdma_cm."""
    listener, active = RdmaEnd.listening(probe), IbEnd.on(probe, A1)
    active.call("req", service=SERVICE, path=PRIMARY, **req)
    passive = listener.next_request()
    passive.call("accept")
    active.expect(IbEvent.REP)
    active.call("rtu")
    passive.expect(Event.ESTABLISHED)
    return active, passive


def test_alt_path_goes_into_the_req(probe, switch):
    pair = RdmaPair(probe)
    includes(switch.expect("req").fields, alt_slid=A2.lid, alt_dlid=B2.lid, alt_sgid=A2.gid, alt_dgid=B2.gid)
    includes(pair.passive.call("show"), path=path(B1, A1), alternate=path(B2, A2))
    includes(pair.active.call("query_qp"), **rearming(A2, B2))
    includes(pair.passive.call("query_qp"), **rearming(B2, A2))


def test_bad_alt_paths(probe, switch):
    equal(RdmaEnd.new(probe).errno("set_alt_path", alternate=ALTERNATE), EINVAL)
    for end in (RdmaEnd.routed(probe), RdmaPair(probe, migrating=False).active):
        for bad in (ALTERNATE | {"mtu": 3}, ALTERNATE | {"pkey": 0x8001}, path(B2, A2)):
            equal(end.errno("set_alt_path", alternate=bad), EINVAL)
        includes(end.call("show"), alternate=None)
        equal(end.errno("notify"), EINVAL)
    equal(switch.take("lap"), [])


def test_unaware_peer_is_armed_and_hears_nothing(probe, switch):
    """The path is proposed from within the handler."""
    listener, active = RdmaEnd.listening(probe), RdmaEnd.routed(probe)
    active.call("set_alt_path", alternate=ALTERNATE, deferred=1)
    active.with_qp(managed=1).call("connect")
    passive = listener.next_request().with_qp(managed=1)
    passive.call("accept")
    includes(active.expect(Event.ESTABLISHED), proposed=0)
    active.expect(LOADED)
    pair = Pair(active, passive).start()
    pair.await_armed()
    pair.fail_over()
    equal(passive.pending(), [Event.ESTABLISHED])


def test_unaware_peer_disconnects_along_the_path_of_its_qp(probe, switch):
    """The cable of the path that it has last heard of stays out."""
    listener = RdmaEnd.listening(probe)
    for farewell, failovers in (("disconnect", 1), ("destroy", 1), ("disconnect", 2)):
        active = RdmaEnd.routed(probe)
        active.call("set_alt_path", alternate=ALTERNATE)
        active.with_qp(managed=1).call("connect")
        passive = listener.next_request().with_qp(managed=1, unaware=1)
        passive.call("accept")
        for end in (active, passive):
            end.expect(Event.ESTABLISHED)
        pair = Pair(active, passive).start()
        pair.await_armed()
        pulled = pair.fail_over()
        if failovers == 2:
            pulled.plug()
            active.call("set_alt_path", alternate=pair.spare_path(0))
            active.expect(LOADED)
            pair.await_armed()
            pulled = pair.fail_over()
        pair.stop()
        passive.call(farewell)
        active.expect(Event.DISCONNECTED)
        pulled.plug()
        active.call("disconnect")


def test_consumer_with_its_own_qp_has_to_opt_in(probe, switch):
    listener, active = RdmaEnd.listening(probe), RdmaEnd.routed(probe)
    active.with_qp(managed=1).call("connect")
    passive = listener.next_request().with_qp()
    passive.move_qp(QP_INIT, QP_RTR, QP_RTS)
    passive.call("accept")
    for end in (active, passive):
        end.expect(Event.ESTABLISHED)
    active.call("set_alt_path", alternate=ALTERNATE)
    includes(active.expect(NOT_LOADED), status=UNSUPPORTED)
    includes(active.call("query_qp"), alt_dlid=0)
    equal(passive.pending(), [])

    passive.call("set_alt_path")
    active.call("set_alt_path", alternate=ALTERNATE)
    for end in (active, passive):
        end.expect(LOADED)
    passive.move_qp(QP_RTS)
    pair = Pair(active, passive).start()
    pair.await_armed()
    pair.fail_over()


def test_alt_path_refused_or_unanswered(probe, switch):
    peer, end = facing_ib_cm(probe, **IMPATIENT)
    end.call("set_alt_path", alternate=path(B2, A2))
    peer.expect(IbEvent.LAP)
    peer.call("apr", status=REJECT)
    includes(end.expect(NOT_LOADED), status=REJECT)
    switch.drop("lap", ALWAYS)
    end.call("set_alt_path", alternate=path(B2, A2))
    includes(end.expect(NOT_LOADED), status=-ETIMEDOUT)
    peer.call("dreq")
    end.expect(Event.DISCONNECTED)


def test_crossed_alt_paths(probe, switch):
    pair = RdmaPair(probe, migrating=False)
    switch.drop("lap", ALWAYS)
    pair.active.call("set_alt_path", alternate=ALTERNATE)
    pair.passive.call("set_alt_path", alternate=path(B2, A1))
    winner, loser = switch.expect("lap", slid=A2.lid), switch.expect("lap", slid=B2.lid)
    switch.replay(winner)
    switch.replay(loser)
    includes(pair.passive.expect(NOT_LOADED), status=REJECT)
    switch.replay(winner)
    for end in pair.ends:
        end.expect(LOADED)
    pair.start().await_armed()
    pair.fail_over()


def over_the_stock_ib_cm(probe, switch):
    """A path in the REQ works there, but no later one."""
    pair = RdmaPair(probe).start()
    pair.await_armed()
    pair.fail_over().plug()
    equal(pair.active.errno("set_alt_path", alternate=PRIMARY), EOPNOTSUPP)
    pair.stop()
    pair.disconnect()
    # The C module would lose the only path, or put the alternate's GID entry twice.
    for pair in (RdmaPair(probe, migrating=False), RdmaPair(probe, alternate=ALTERNATE | {"hop_limit": 2})):
        equal([end.errno("notify") for end in pair.ends], [EOPNOTSUPP] * 2)
        pair.disconnect()
