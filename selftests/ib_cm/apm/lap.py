# SPDX-License-Identifier: GPL-2.0
"""The part of the apm suite that is about LAP and APR, when something goes wrong."""

import time
from errno import EINVAL, EOPNOTSUPP

from lib import network, rdma, scenes
from lib.apm import (
    ALTERNATE,
    IMPATIENT,
    MASK_ALT_PATH,
    MASK_PATH_MIG_STATE,
    PRIMARY,
    RESP_TIMEOUT_ERR,
    SERVICE,
    IbEnd,
    IbPair,
    LapState,
    Migration,
    Probe,
    RdmaEnd,
    rearming,
)
from lib.hca import A1, A2, ALWAYS, B1, B2, path
from lib.ktap import equal, includes
from lib.probe import Event

INVALID_COMM_ID, UNSUPPORTED, REJECT, IS_CURRENT, INVALID_QPN, INVALID_LID, INVALID_GID = 1, 2, 3, 5, 6, 7, 8
MRA_FLAG_DELAY = 0x80
# A third path, which both ends can tell from ALTERNATE.
NEW = path(A2, B1)
# As a packet lifetime, it makes timewait last for minutes.
LONG = 24


def assert_alternate(pair, source, destination):
    """Both ends are at rest, and would re-arm with the path between these ports."""
    for end, ports in ((pair.active, (source, destination)), (pair.passive, (destination, source))):
        includes(end.call("qp_attr"), **rearming(*ports))
        equal(end.lap_state, LapState.IDLE)
    equal([pair.active.pending(), pair.passive.pending(0)], [[], []])


def accept(pair):
    pair.passive.expect(Event.LAP)
    pair.passive.call("apr")
    includes(pair.active.expect(Event.APR), status=0)


def test_lap_and_apr(probe, switch):
    pair = IbPair(probe, alternate=None)
    terms = dict(packet_life_time=13, sl=5, flow_label=0x12345, traffic_class=9, hop_limit=3)
    pair.active.call("lap", alternate=path(A2, B2, **terms), data=b"l" * 168)
    includes(pair.passive.expect(Event.LAP), alternate=path(B2, A2, **terms), data=b"l" * 168)
    equal([end.lap_state for end in pair.ends], [LapState.SENT, LapState.RCVD])
    lap = switch.expect("lap")
    equal(lap.route, (A1.lid, B1.lid))
    includes(lap.fields, slid=A2.lid, dlid=B2.lid, sgid=A2.gid, dgid=B2.gid, ack_timeout=14, sl=5, hop_limit=3)
    includes(lap.fields, qpn=switch.expect("rep").fields["qpn"], flow_label=0x12345, traffic_class=9)

    expected = dict(ret=0, mask=MASK_ALT_PATH | MASK_PATH_MIG_STATE, path_mig_state=Migration.REARM)
    equal(pair.passive.call("qp_attr"), expected | rearming(B2, A2, alt_timeout=14))
    pair.passive.call("apr", info=b"i" * 72, data=b"a" * 148)
    includes(pair.active.expect(Event.APR), status=0, info=b"i" * 72, data=b"a" * 148)
    includes(switch.expect("apr").fields, tid=lap.fields["tid"], status=0, info_len=72)
    equal(pair.active.call("qp_attr"), expected | rearming(A2, B2, alt_timeout=14))


def test_bad_calls_change_nothing(probe, switch):
    pair = IbPair(probe)
    equal(IbEnd.on(probe, A1).errno("lap", alternate=NEW), EINVAL)
    equal(pair.active.errno("lap", alternate=NEW, data=bytes(169)), EINVAL)
    equal(pair.active.errno("lap", alternate=path(B2, A2)), EINVAL)
    equal(pair.active.errno("lap", alternate=NEW | {"pkey": 0x8123}), EINVAL)
    equal([pair.active.errno(call) for call in ("lap", "apr", "mra")], [EINVAL] * 3)
    equal((pair.active.lap_state, switch.take("lap")), (LapState.UNINIT, []))

    pair.active.call("lap", alternate=NEW)
    pair.passive.expect(Event.LAP)
    equal([pair.active.errno("lap", alternate=ALTERNATE), pair.active.errno("apr")], [EINVAL] * 2)
    equal(pair.passive.errno("lap", alternate=path(B2, A2)), EINVAL)
    equal([pair.passive.errno("apr", info=bytes(73)), pair.passive.errno("apr", data=bytes(149))], [EINVAL] * 2)
    pair.passive.call("apr")
    pair.active.expect(Event.APR)
    assert_alternate(pair, A2, B1)


def test_when_path_mig_is_refused(probe, switch):
    connecting = IbEnd.on(probe, A1)
    switch.drop("req")
    connecting.call("req", service=SERVICE + 1, path=PRIMARY, alternate=ALTERNATE)
    equal(connecting.errno("notify"), EINVAL)
    switch.expect("req")
    connecting.call("destroy")
    equal([end.errno("notify") for end in IbPair(probe, alternate=None).ends], [EINVAL] * 2)

    pair = IbPair(probe)
    pair.active.call("lap", alternate=ALTERNATE)
    pair.passive.expect(Event.LAP)
    equal([end.errno("notify") for end in pair.ends], [EINVAL] * 2)
    pair.passive.call("apr")
    pair.active.expect(Event.APR)
    for end in pair.ends:
        end.call("notify")
        equal([end.errno("notify"), end.errno("qp_attr")], [EINVAL] * 2)


def test_timewait_follows_the_path_in_use(probe, switch):
    to_long = IbPair(probe, alternate=path(A2, B2, packet_life_time=LONG))
    to_short = IbPair(probe, path=path(A1, B1, packet_life_time=LONG))
    for pair in (to_long, to_short):
        for end in pair.ends:
            end.call("notify")
        pair.disconnect()
    for end in to_short.ends:
        end.expect(Event.TIMEWAIT_EXIT)
    equal([end.pending() for end in to_long.ends], [[], []])


def test_lap_along_the_alternate_path_is_a_migration(probe, switch):
    pair = IbPair(probe)
    A1.pull()
    pair.active.call("notify")
    pair.active.call("lap", alternate=PRIMARY)
    accept(pair)
    equal(switch.expect("apr").route, (B2.lid, A2.lid))
    assert_alternate(pair, A1, B1)
    # The consumer's own word of it comes late.
    pair.passive.call("notify")
    assert_alternate(pair, A1, B1)


def test_lap_times_out(probe, switch):
    pair = IbPair(probe, **IMPATIENT)
    switch.drop("lap", ALWAYS)
    pair.active.call("lap", alternate=NEW)
    includes(pair.active.call("qp_attr"), **rearming(A2, B1))
    includes(pair.active.expect(Event.LAP_ERROR), send_status=RESP_TIMEOUT_ERR)
    laps = switch.take("lap")
    assert len(laps) > 1 and len(set(laps)) == 1, laps
    equal(pair.active.lap_state, LapState.IDLE)
    includes(pair.active.call("qp_attr"), **rearming(A2, B2))

    switch.drop("lap", 0)
    pair.active.call("lap", alternate=NEW)
    accept(pair)
    assert_alternate(pair, A2, B1)


def test_refused_path_is_not_kept(probe, switch):
    def refuse(pair):
        pair.active.call("lap", alternate=NEW)
        pair.passive.expect(Event.LAP)
        pair.passive.call("apr", status=REJECT)
        includes(pair.active.expect(Event.APR), status=REJECT)
        return pair

    assert_alternate(refuse(IbPair(probe)), A2, B2)
    for end in refuse(IbPair(probe, alternate=None)).ends:
        equal([end.errno("qp_attr"), end.errno("notify")], [EINVAL] * 2)


def test_unusable_lap_is_told_why(probe, switch):
    pair = IbPair(probe)
    switch.drop("lap", ALWAYS)
    pair.active.call("lap", alternate=NEW)
    lap = switch.expect("lap")
    flaws = [
        (INVALID_COMM_ID, {"remote_id": lap.fields["remote_id"] ^ 0x5555}),
        (IS_CURRENT, {"slid": A1.lid, "sgid": A1.gid}),
        (INVALID_QPN, {"qpn": 5}),
        (INVALID_LID, {"dlid": B2.lid}),
        (INVALID_LID, {"slid": 0}),
        (INVALID_GID, {"dgid": bytes(range(16))}),
        (INVALID_GID, {"dgid": A1.gid, "dlid": A1.lid}),
    ]
    for tid, (status, flaw) in enumerate(flaws, 1):
        switch.replay(lap, tid=tid, **flaw)
        equal((flaw, switch.expect("apr", tid=tid).fields["status"]), (flaw, status))
    # Those answers belong to no LAP of the active end.
    equal([end.pending() for end in pair.ends], [[], []])
    switch.replay(lap)
    accept(pair)
    assert_alternate(pair, A2, B1)


def test_crossed_laps(probe, switch):
    """Whichever arrives first, that of the active end wins when it is resent."""
    for order in (list, reversed):
        pair = IbPair(probe)
        switch.take()
        switch.drop("lap", ALWAYS)
        pair.active.call("lap", alternate=NEW)
        pair.passive.call("lap", alternate=path(B2, A1))
        winner, loser = switch.expect("lap", slid=A2.lid), switch.expect("lap", slid=B2.lid)
        first, second = order([winner, loser])
        switch.replay(first)
        switch.replay(second)
        includes(pair.passive.expect(Event.APR), status=REJECT)
        switch.replay(winner)
        accept(pair)
        assert_alternate(pair, A2, B1)


def test_lost_lap(probe, switch):
    pair = IbPair(probe, cm_timeout=17)
    switch.drop("lap")
    pair.active.call("lap", alternate=NEW)
    accept(pair)
    equal([switch.expect("lap").lost for _ in range(2)], [True, False])
    assert_alternate(pair, A2, B1)


def test_lost_apr(probe, switch):
    pair = IbPair(probe, cm_timeout=17)
    switch.drop("apr")
    pair.active.call("lap", alternate=NEW)
    pair.passive.expect(Event.LAP)
    pair.passive.call("apr", data=b"once")
    includes(pair.active.expect(Event.APR), status=0, data=b"once")
    lost, again = switch.expect("apr"), switch.expect("apr")
    equal((lost.lost, again.raw), (True, lost.raw))
    assert_alternate(pair, A2, B1)


def test_duplicate_lap_and_apr(probe, switch):
    pair = IbPair(probe)
    pair.active.call("lap", alternate=NEW)
    pair.passive.expect(Event.LAP)
    lap = switch.expect("lap")
    switch.replay(lap)
    equal((pair.passive.pending(), switch.take("apr")), ([], []))
    pair.passive.call("apr")
    pair.active.expect(Event.APR)
    apr = switch.expect("apr")
    switch.replay(lap)
    equal(switch.expect("apr"), apr)
    assert_alternate(pair, A2, B1)

    # Nor does the old answer count for the next LAP.
    pair.active.call("lap", alternate=ALTERNATE)
    switch.replay(apr)
    equal((pair.active.pending(), pair.active.lap_state), ([], LapState.SENT))
    accept(pair)
    assert_alternate(pair, A2, B2)


def test_mra_for_a_lap(probe, switch):
    """Sent at once or held for a repeat, it keeps the LAP alive beyond its retries."""
    pairs = [IbPair(probe, **IMPATIENT) for _ in range(2)]
    for pair, flag in zip(pairs, (0, MRA_FLAG_DELAY), strict=True):
        pair.active.call("lap", alternate=NEW)
        pair.passive.expect(Event.LAP)
        pair.passive.call("mra", service_timeout=LONG | flag, data=b"wait")
        includes(pair.active.expect(Event.MRA), service_timeout=LONG, data=b"wait")
        equal([end.lap_state for end in pair.ends], [LapState.MRA_RCVD, LapState.MRA_SENT])
        equal(pair.passive.errno("mra"), EINVAL)
        tid = switch.expect("lap").fields["tid"]
        includes(switch.expect("mra", tid=tid).fields, subject=2, service_timeout=LONG)
        if flag:
            switch.expect("lap", tid=tid)
        switch.take()
    time.sleep(5)
    equal(switch.take("lap"), [])
    for pair in pairs:
        pair.passive.call("apr")
        includes(pair.active.expect(Event.APR), status=0)
        assert_alternate(pair, A2, B1)


def test_dreq_during_a_lap(probe, switch):
    for side in (0, 1):
        pair = IbPair(probe, cm_timeout=17)
        leaving, staying = pair.ends[side], pair.ends[1 - side]
        pair.active.call("lap", alternate=NEW)
        pair.passive.expect(Event.LAP)
        leaving.call("dreq")
        staying.expect(Event.DREQ)
        equal(pair.passive.errno("apr"), EINVAL)
        staying.call("drep")
        leaving.expect(Event.DREP)
        for end in pair.ends:
            end.expect(Event.TIMEWAIT_EXIT)
        switch.take()
        equal((pair.active.pending(1), pair.passive.pending(0), switch.take("lap")), ([], [], []))


def on_roce():
    network.set_up(modules="cm_probe", devices=(network.A,))
    with scenes.stage() as (probe, peer):
        active, rtu = scenes.connected(probe, peer)
        peer.answer(rtu, "lap")
        includes(peer.expect("apr"), status=UNSUPPORTED)
        equal(active.pending(), [])
    with Probe() as probe:
        end = RdmaEnd.new(probe)
        end.call("resolve_addr", dst=rdma.address(network.A.ip, rdma.PORT))
        end.expect(rdma.Event.ADDR_RESOLVED)
        end.call("resolve_route")
        end.expect(rdma.Event.ROUTE_RESOLVED)
        equal(end.errno("set_alt_path", alternate=ALTERNATE), EOPNOTSUPP)
