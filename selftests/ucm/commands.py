# SPDX-License-Identifier: GPL-2.0
"""What each command does. Every test runs over both interfaces, from 64 and from 32 bits."""

import select
from errno import EAGAIN, EBUSY, EINVAL, EISCONN, ENOENT

from lib.ktap import equal, includes
from lib.network import A, B, gid
from lib.peer import GUID
from lib.ucm import Event, Ioctl, path
from lib.ucm_scenes import (
    A_TO_B,
    QPN,
    REQ,
    SERVICE,
    SIDR_REQ,
    connected,
    rep_rcvd,
    rep_sent,
    req_rcvd,
    req_sent,
    sidr_request,
)

COOKIE = 0x1122_3344_5566_7788
ALL = 2**64 - 1
COMM_EST, PATH_MIG = 4, 6
RESPONSE_TIMEOUT = 20


def full(size):
    """Data that fills its field."""
    return bytes(1 + index % 100 for index in range(size))


def extras(file, **fields):
    """What only the ioctl reports."""
    return fields if isinstance(file, Ioctl) else {}


def test_active_side(file, peer):
    active = file.create(COOKIE)
    me = {"id": active, "uid": COOKIE}
    local_id = file.call("ATTR_ID", id=active)["local_id"]
    equal(file.call("ATTR_ID", id=active), {"local_id": local_id})

    way = path(A.ip, B.ip, packet_life_time=8, flow_label=0x12345, traffic_class=32, hop_limit=9, sl=2, rate=3)
    offer = dict(psn=0xABCDE, responder_resources=3, initiator_depth=4, retry_count=5, rnr_retry_count=6, srq=1)
    timeouts = dict(remote_cm_response_timeout=24, local_cm_response_timeout=22)
    file.call("SEND_REQ", id=active, **REQ | offer | timeouts | {"primary_path": way}, data=full(92))
    req = peer.expect("req")
    includes(req, **offer, local_id=local_id, service=SERVICE, qpn=QPN, transport=0, flow_control=0, data=full(92))
    includes(req, remote_timeout=24, local_timeout=22, cm_retries=15, mtu=3, pkey=0xFFFF)
    includes(req, sgid=gid(A.ip), dgid=gid(B.ip), flow_label=0x12345, traffic_class=32, hop_limit=9, sl=2, rate=3)
    equal(file.errno("INIT_QP_ATTR", id=active, qp_state=2), EINVAL)

    peer.answer(req, "mra", service_timeout=25, data=full(222))
    equal(file.expect(Event.MRA), me | {"service_timeout": 25, "data": full(222)})
    agreed = dict(failover_accepted=2, flow_control=1, rnr_retry_count=5, srq=1, data=full(196))
    rep = peer.accept(req, **agreed, qkey=7, psn=99, responder_resources=1, initiator_depth=2, ack_delay=3)
    theirs = dict(remote_ca_guid=GUID, remote_qkey=7, remote_qpn=rep["qpn"], starting_psn=99, target_ack_delay=3)
    equal(file.expect(Event.REP), me | agreed | theirs | {"responder_resources": 2, "initiator_depth": 1})
    ids = {"local_id": local_id, "remote_id": rep["local_id"]}
    equal(file.call("ATTR_ID", id=active), ids | {"service_id": SERVICE, "service_mask": ALL})

    rtr = file.call("INIT_QP_ATTR", id=active, qp_state=2)
    includes(rtr, qp_state=2, path_mtu=3, dest_qp_num=rep["qpn"], rq_psn=0xABCDE, max_dest_rd_atomic=2)
    includes(rtr["ah_attr"], is_global=1, port_num=1, sl=2, static_rate=3)
    includes(rtr["ah_attr"]["grh"], dgid=gid(B.ip), flow_label=0x12345, traffic_class=32, hop_limit=9, sgid_index=1)
    rts = dict(qp_attr_mask=0x12E01, qp_state=3, sq_psn=99, max_rd_atomic=1, timeout=9, retry_cnt=5, rnr_retry=5)
    equal(file.call("INIT_QP_ATTR", id=active, qp_state=3), rts)

    file.call("SEND_RTU", id=active, data=full(224))
    includes(peer.expect("rtu"), **ids, data=full(224))
    file.call("SEND_DREQ", id=active, data=full(220))
    includes(dreq := peer.expect("dreq"), **ids, data=full(220))
    peer.answer(dreq, "drep", data=full(224))
    equal(file.expect(Event.DREP), me | {"data": full(224)})
    equal(file.expect(Event.TIMEWAIT_EXIT), me)
    equal(file.destroy(active), 4)
    equal(file.errno("ATTR_ID", id=active), ENOENT)


def test_passive_side(file, peer):
    listener = file.listen(SERVICE, COOKIE)
    same = dict(flow_control=1, retry_count=5, rnr_retry_count=6, srq=1, data=full(92))
    way = dict(flow_label=0x12345, traffic_class=32, sl=2, rate=3)
    turned = dict(responder_resources=1, initiator_depth=2, local_timeout=23, remote_timeout=24)
    req = peer.request(SERVICE, **same, **way, **turned, qkey=7, psn=99)
    event = file.expect(Event.REQ, new_uid=5)
    passive = event.pop("id")
    assert passive != listener
    way |= dict(sgid=gid(A.ip), dgid=gid(B.ip), pkey=0xFFFF, mtu=3, packet_life_time=23, reversible=1, hop_limit=64)
    equal(event.pop("primary_path"), way | dict(mtu_selector=2, rate_selector=2, packet_life_time_selector=2))
    same |= dict(responder_resources=2, initiator_depth=1, local_cm_response_timeout=24, remote_cm_response_timeout=23)
    same |= dict(remote_ca_guid=GUID, remote_qkey=7, remote_qpn=req["qpn"], starting_psn=99, qp_type=2, port=1)
    equal(event, same | dict(uid=COOKIE, present=4) | extras(file, listen_id=listener, service_id=SERVICE, pkey=0xFFFF))
    includes(file.call("ATTR_ID", id=passive), service_id=SERVICE, service_mask=ALL, remote_id=req["local_id"])

    offer = dict(qpn=QPN, psn=8, responder_resources=1, initiator_depth=2, failover_accepted=3, rnr_retry_count=4)
    offer |= dict(flow_control=1, srq=1, data=full(196))
    file.call("SEND_REP", id=passive, uid=5, **offer)
    includes(rep := peer.expect("rep"), **offer)
    me = {"id": passive, "uid": 5}
    peer.answer(rep, "rtu", data=full(224))
    equal(file.expect(Event.RTU), me | {"data": full(224)})
    equal(file.destroy(listener), 1)
    peer.answer(rep, "dreq", qpn=QPN, data=full(220))
    equal(file.expect(Event.DREQ), me | {"data": full(220)})
    file.call("SEND_DREP", id=passive, data=full(224))
    includes(peer.expect("drep"), data=full(224))
    equal(file.destroy(passive), 2)


def test_notify(file, peer):
    passive, _ = rep_sent(file, peer)
    for event in (0, 5, PATH_MIG, 1 << 31):
        equal(file.errno("NOTIFY", id=passive, event=event), EINVAL)
    file.call("NOTIFY", id=passive, event=COMM_EST)
    equal(file.expect(Event.USER_ESTABLISHED), {"id": passive})
    equal(file.errno("NOTIFY", id=passive, event=COMM_EST), EISCONN)
    equal(file.errno("NOTIFY", id=passive, event=PATH_MIG), EINVAL)


def test_reject(file, peer):
    active, req = req_sent(file, peer)
    peer.answer(req, "rej", reason=28, info_len=5, info=full(9), data=full(148))
    equal(file.expect(Event.REJ), {"id": active, "status": 28, "info": full(5), "data": full(148)})
    file.call("SEND_REQ", id=active, **REQ | {"qp_type": 3})
    includes(req := peer.expect("req"), transport=1, hop_limit=64)
    peer.answer(req, "rej", reason=8)
    equal(file.expect(Event.REJ), {"id": active, "status": 8, "data": bytes(148)})
    file.call("SEND_REQ", id=active, **REQ | {"qp_type": 9})
    includes(peer.expect("req"), transport=3, extended_transport=1)

    passive, _ = req_rcvd(file, peer)
    file.call("SEND_REJ", id=passive, status=0xFFFF, info=full(72), data=full(148))
    includes(peer.expect("rej"), reason=0xFFFF, info_len=72, info=full(72), data=full(148))


def test_sidr(file, peer):
    active = file.create(COOKIE)
    file.call("SEND_SIDR_REQ", id=active, **SIDR_REQ, data=full(216))
    includes(req := peer.expect("sidr_req"), service=SERVICE, pkey=0xFFFF, data=full(216))
    peer.answer(req, "sidr_rep", status=4, qpn=5, qkey=6, info_len=7, info=full(7), data=full(136))
    answer = dict(status=4, remote_qpn=5, remote_qkey=6, info=full(7), data=full(136))
    equal(file.expect(Event.SIDR_REP), answer | {"id": active, "uid": COOKIE})

    listener = file.listen(SERVICE, 9)
    sidr_request(peer, data=full(216))
    event = file.expect(Event.SIDR_REQ)
    passive = event.pop("id")
    equal(
        event, dict(uid=9, pkey=0xFFFF, port=1, data=full(216)) | extras(file, listen_id=listener, service_id=SERVICE)
    )
    file.call("SEND_SIDR_REP", id=passive, status=3, qpn=5, qkey=6, info=full(72), data=full(136))
    includes(peer.expect("sidr_rep"), status=3, qpn=5, qkey=6, info=full(72), data=full(136))


def test_timeouts(file, peer):
    hasty = {"primary_path": A_TO_B | {"packet_life_time": 0}, "max_cm_retries": 0}
    active, _ = req_sent(file, peer, **hasty)
    equal(file.expect(Event.REQ_ERROR), {"id": active, "status": RESPONSE_TIMEOUT})
    file.call("SEND_SIDR_REQ", id=active, **SIDR_REQ | {"timeout_ms": 1}, max_cm_retries=1)
    equal(file.expect(Event.SIDR_REQ_ERROR), {"id": active, "status": RESPONSE_TIMEOUT})
    equal([message["kind"] for message in peer.sync()], ["sidr_req"] * 2)
    passive, _ = rep_sent(file, peer, local_timeout=0, cm_retries=0)
    equal(file.expect(Event.REP_ERROR), {"id": passive, "status": RESPONSE_TIMEOUT})


def test_listen_with_a_mask(file, peer):
    base, mask = 0x5000_0000_0000_0000, ALL ^ 0xF0F
    listener = file.listen(base | 0x101, COOKIE, service_mask=mask)
    includes(file.call("ATTR_ID", id=listener), service_id=base, service_mask=mask)
    peer.request(base | 0xA0B)
    event = file.expect(Event.REQ)
    includes(event, uid=COOKIE, **extras(file, service_id=base | 0xA0B))
    includes(file.call("ATTR_ID", id=event["id"]), service_id=base | 0xA0B, service_mask=ALL)
    peer.request(base | 0x010)
    includes(peer.expect("rej"), reason=8)

    other = file.create()
    file.listen(base | 0x125)
    for service, clashing in ((base | 0x303, 0), (base, ALL ^ 0xF0), (base | 0x20, mask), (base, 0xFF << 56)):
        equal(file.errno("LISTEN", id=other, service_id=service, service_mask=clashing), EBUSY)
    file.listen(base | 0x10, service_mask=mask)
    file.destroy(listener)
    file.call("LISTEN", id=other, service_id=base | 0x303)


def test_listen_on_an_assigned_id(file, peer):
    assign = 0x02 << 56
    listener = file.listen(assign, service_mask=ALL ^ 0xFF)
    attributes = file.call("ATTR_ID", id=listener)
    equal((attributes["service_id"] >> 56, attributes["service_mask"]), (2, ALL))
    peer.request(attributes["service_id"])
    file.expect(Event.REQ)
    other = file.create()
    equal(file.errno("LISTEN", id=other, service_id=assign | 1), EINVAL)
    equal(file.errno("LISTEN", id=other, service_id=1 << 40, service_mask=ALL >> 8), EINVAL)


def test_events_keep_their_order(file, peer):
    equal((file.poll(), file.errno("EVENT")), (0, EAGAIN))
    (first, req1), (second, req2) = req_sent(file, peer), req_sent(file, peer)
    steps = ((req2, "mra"), (req1, "mra"), (req1, "rej"), (req2, "rej"))
    for req, kind in steps:
        peer.answer(req, kind, **{"service_timeout": 25} if kind == "mra" else {})
        peer.sync()
    equal(file.poll(60), select.POLLIN | select.POLLRDNORM)
    equal([file.expect(Event[kind.upper()])["id"] for _, kind in steps], [second, first, first, second])
    equal((file.poll(), file.errno("EVENT")), (0, EAGAIN))


def test_destroy_tells_the_peer(file, peer):
    def dreq_rcvd(file, peer):
        active, rtu = connected(file, peer)
        peer.answer(rtu, "dreq", qpn=QPN)
        file.expect(Event.DREQ)
        return active, rtu

    for scene, kind, fields in (
        (req_sent, "rej", {"reason": 4, "info_len": 8}),
        (req_rcvd, "rej", {"reason": 28}),
        (rep_sent, "rej", {"reason": 28}),
        (rep_rcvd, "rej", {"reason": 28}),
        (connected, "dreq", {}),
        (dreq_rcvd, "drep", {}),
    ):
        file.destroy(scene(file, peer)[0])
        includes(peer.expect(kind), **fields)

    listener = file.listen(SERVICE)
    sidr_request(peer)
    file.destroy(file.expect(Event.SIDR_REQ)["id"])
    includes(peer.expect("sidr_rep"), status=2)
    peer.request(SERVICE)
    assert file.poll(60)
    equal(file.destroy(listener), 1)
    includes(peer.expect("rej"), reason=28)
    equal(file.poll(), 0)


def test_mra(file, peer):
    passive, req = req_rcvd(file, peer)
    equal(file.errno("SEND_MRA", id=passive, service_timeout=25, data=full(223)), EINVAL)
    file.call("SEND_MRA", id=passive, service_timeout=25, data=full(222))
    includes(peer.expect("mra"), subject=0, service_timeout=25, data=full(222))
    peer.resend(req)
    includes(peer.expect("mra"), subject=0, service_timeout=25, data=full(222))
    equal(file.errno("SEND_MRA", id=passive, service_timeout=25), EINVAL)


def test_no_alternate_path_on_roce(file, peer):
    active, _ = connected(file, peer)
    equal(file.errno("SEND_LAP", id=active, path=A_TO_B), EINVAL)
    equal(file.errno("SEND_APR", id=active), EINVAL)
    peer.expect_nothing()
