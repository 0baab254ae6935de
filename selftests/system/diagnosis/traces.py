# SPDX-License-Identifier: GPL-2.0
"""The tracepoints, as trace-cmd and perf see them."""

import re
from contextlib import contextmanager

from lib.ktap import equal
from lib.network import A, B, W
from lib.rdma import Event, address
from lib.rdma_scenes import connection
from lib.system import sh


@contextmanager
def tracing(*systems):
    """Yields a list, which then gets the name and the text of each event."""
    events = []
    sh(f"trace-cmd start {' '.join(f'-e {it}' for it in systems)}")
    try:
        yield events
    finally:
        events += re.findall(r"\d: (\w+): +(.*)", sh("trace-cmd stop; trace-cmd show; trace-cmd reset"))


def texts(events, name):
    return [text for it, text in events if it == name]


def ways(events, name):
    """Returns the states that each id has entered."""
    states = {}
    for number, to in (re.fullmatch(r"id=(\d+) from=\w+ to=(\w+)", it).groups() for it in texts(events, name)):
        states.setdefault(number, []).append(to)
    return {" ".join(it) for it in states.values()}


def test_trace_of_a_connection(probe):
    with tracing("rust_rdma") as events, B.dropping("req", 1):
        connection(probe, "disconnected", port=1400)
        refused = probe.routed(address(B.ip, 1401))
        refused.call("connect", qp_num=1)
        refused.expect(Event.REJECTED)

    def messages(name, host):
        found = (re.match(rf"device={host.device} port=1 message=(\w+) ", it) for it in texts(events, name))
        return {it[1] for it in found if it} - {"MRA"}

    assert messages("ib_send", A) >= {"REQ", "RTU", "DREQ"} and messages("ib_send", B) >= {"REP", "DREP", "REJ"}
    assert "REQ" in messages("ib_resend", A) and messages("ib_receive", B) >= {"REQ", "RTU", "DREQ"}
    assert f"device={B.device} port=1 reason=no_listener" in texts(events, "ib_drop")
    entered = ways(events, "ib_transition")
    assert any(re.match(r"REQ_SENT .*REP_RCVD .*ESTABLISHED DREQ_SENT TIMEWAIT", it) for it in entered), entered
    assert any(re.match(r"REQ_RCVD .*REP_SENT .*ESTABLISHED DREQ_RCVD TIMEWAIT", it) for it in entered), entered
    assert any(it.endswith("ROUTE_RESOLVED CONNECT DISCONNECT") for it in ways(events, "rdma_transition"))
    assert {it.split("=")[-1] for it in texts(events, "ib_event")} >= {"REQ_RECEIVED", "RTU_RECEIVED", "REJ_RECEIVED"}


def test_trace_of_iwarp(probe):
    with tracing("rust_rdma") as events:
        connection(probe, "established", host=W, qps=True, port=1402)
    assert ways(events, "iw_transition") >= {"LISTENING", "CONNECTING ESTABLISHED", "REQUESTED ACCEPTING ESTABLISHED"}
    assert {it.split("=")[-1] for it in texts(events, "iw_event")} >= {"REQUEST", "GRANTED", "ESTABLISHED"}


def test_stock_tracepoints(probe):
    with tracing("ib_cma", "rdma_cma") as events:
        active, _ = connection(probe, "disconnected", qps=True, port=1403)
        active.call("destroy_qp")
        active.call("destroy")
        connection(probe, "rejected", port=1404)
    wanted = "icm_send_req icm_send_rep icm_send_rtu icm_send_dreq icm_send_drep icm_send_rej icm_dreq_skipped"
    wanted += " cm_id_attach cm_qp_create cm_send_req cm_req_handler cm_send_rep cm_send_rtu cm_send_rej"
    wanted += " cm_event_handler cm_event_done cm_disconnect cm_sent_dreq cm_sent_drep cm_qp_destroy cm_id_destroy"
    equal(set(wanted.split()) - {name for name, _ in events}, set())
    pattern = rf"cm.id=\d+ src={A.ip}:\d+ dst={B.ip}:1403 tos=0 qp_num={active.qp_num}"
    assert re.fullmatch(pattern, texts(events, "cm_send_req")[0]), events
    assert any("reason=REJ_CONSUMER_DEFINED" in it for it in texts(events, "icm_send_rej")), events


def test_perf(_probe):
    client = f"sh -c 'rping -c -a {B.ip} -p 1406 || true'"
    counts = sh(f"perf stat -a -x , -e rust_rdma:ib_send -e ib_cma:icm_issue_rej {client}")
    assert re.search(r"^[1-9]\d*,,rust_rdma:ib_send,", counts, re.MULTILINE), counts
    assert re.search(r"^1,,ib_cma:icm_issue_rej,", counts, re.MULTILINE), counts
