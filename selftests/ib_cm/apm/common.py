# SPDX-License-Identifier: GPL-2.0
"""The part of the apm suite that the C managers pass too."""

from errno import EINVAL

from lib.apm import (
    ALTERNATE,
    MASK_ALT_PATH,
    MASK_AV,
    PRIMARY,
    RETRY_EXC_ERR,
    SERVICE,
    IbEnd,
    IbPair,
    Migration,
    RdmaEnd,
    RdmaPair,
    rearming,
)
from lib.hca import A1, A2, ALWAYS, B1, B2, SM_LID, path
from lib.ktap import equal, includes
from lib.probe import QP_INIT, QP_RTR, QP_RTS, Event
from lib.rdma import Event as RdmaEvent


def test_adapter_checks_transitions(probe, switch):
    listener, active = IbEnd.on(probe, B1), IbEnd.on(probe, A1)
    listener.call("listen", service=SERVICE)
    active.call("req", service=SERVICE, path=PRIMARY, alternate=ALTERNATE)
    end = IbEnd(probe, listener.expect(Event.REQ)["id"]).with_qp()
    equal([end.errno("receive"), end.errno("qp_attr", state=QP_RTR, apply=1)], [EINVAL] * 2)
    end.move_qp(QP_INIT)
    equal(end.errno("qp_attr", state=QP_RTS, apply=1), EINVAL)
    equal(end.errno("qp_attr", state=QP_RTR, apply=1, omit=MASK_AV), EINVAL)
    end.call("qp_attr", state=QP_RTR, apply=1, omit=MASK_ALT_PATH)
    # There is no alternate path to arm.
    equal([end.errno("qp_attr", state=QP_RTS, apply=1), end.errno("send")], [EINVAL] * 2)


def test_adapter_carries_datagrams(probe, switch):
    got = probe.call("datagram", dev=A1.device, dlid=A2.lid, info=b"wrong key", data=b"hello")
    includes(got, status=0, data=b"hello", byte_len=40 + 5, slid=A1.lid, from_sender=1)


def test_request_carries_both_paths(probe, switch):
    pair = IbPair(probe, alternate=path(A2, B2, packet_life_time=14, sl=3))
    equal(pair.request["path"], path(B1, A1))
    equal(pair.request["alternate"], path(B2, A2, packet_life_time=14, sl=3))
    for end, own, peer in ((pair.active, A1, B1), (pair.passive, B1, A1)):
        includes(end.call("qp_attr", state=QP_INIT), port_num=1, pkey_index=own.pkey_index)
        alternate = rearming(own.sibling, peer.sibling, alt_timeout=15)
        includes(end.call("qp_attr", state=QP_RTR), dlid=peer.lid, **alternate)
        includes(end.call("qp_attr", state=QP_RTS), timeout=11, path_mig_state=Migration.REARM, alt_dlid=None)


def test_one_failover(probe, switch):
    pair = IbPair(probe, qps=True).start()
    pair.await_armed()
    pair.fail_over()
    assert pair.stop()
    pair.disconnect()
    equal(switch.expect("dreq", local_id=switch.expect("req").fields["local_id"]).route, (A2.lid, B2.lid))


def test_one_path_does_not_survive(probe, switch):
    pair = IbPair(probe, qps=True, alternate=None).start()
    for end in pair.ends:
        end.flow(more=2)
    A1.pull()
    includes(pair.active.call("await", migrations=1), status=RETRY_EXC_ERR, migrations=0)


def test_path_query_and_af_ib(probe, switch):
    pair = RdmaPair(probe, migrating=False).start()
    assert {(A1.lid, SM_LID), (SM_LID, A1.lid)} <= {seen.route for seen in switch.take("sa")}
    includes(pair.active.call("show"), port_num=1, path=PRIMARY, alternate=None)
    includes(pair.passive.call("show"), port_num=1, path=path(B1, A1), alternate=None)
    pair.active.flow(more=5)
    pair.stop()
    pair.disconnect()


def test_path_query_by_the_second_port(probe, switch):
    end = RdmaEnd.querying(probe, A2, B1)
    end.expect(RdmaEvent.ROUTE_RESOLVED)
    includes(end.call("show"), port_num=2, path=path(A2, B1))


def test_path_query_for_a_dead_port(probe, switch):
    B1.pull()
    includes(RdmaEnd.querying(probe).expect(RdmaEvent.ROUTE_ERROR), status=-EINVAL)


def test_comm_est_recovers_a_lost_rtu(probe, switch):
    switch.drop("rtu", ALWAYS)
    listener, active = RdmaEnd.listening(probe), RdmaEnd.routed(probe)
    active.with_qp(managed=1).call("connect")
    passive = listener.next_request().with_qp()
    passive.move_qp(QP_INIT, QP_RTR)
    passive.call("receive")
    passive.call("accept")
    active.expect(RdmaEvent.ESTABLISHED)
    assert switch.expect("rtu").lost
    equal(passive.pending(), [])

    active.call("send")
    passive.expect(RdmaEvent.ESTABLISHED)
    includes(passive.flow(more=5), comm_ests=1)
    passive.move_qp(QP_RTS)
    active.call("receive")
    passive.call("send")
    active.flow(more=5)
    equal(passive.pending(), [])
