# SPDX-License-Identifier: GPL-2.0
"""rdma_disconnect on an id that is still connecting."""

from errno import ECONNABORTED

from lib import ucma
from lib.ktap import equal, includes
from lib.network import W
from lib.rdma import Event, QpState
from lib.rdma_scenes import carry_on

from .stage import both_families, ours_only, stay_quiet


def withdraw(active):
    active.call("disconnect")
    includes(active.expect(Event.CONNECT_ERROR), status=-ECONNABORTED)
    active.call("disconnect")


@both_families
def test_request_is_withdrawn(stage):
    listener = stage.listener(stage.far)
    for until, qps in ("requested", True), ("requested", False), ("accepted", False):
        active, passive = carry_on(stage.client(stage.near), listener, until, qps=qps)
        if until == "accepted":
            active.expect(Event.CONNECT_RESPONSE)
        withdraw(active)
        passive.expect(Event.REJECTED)
        assert passive.errno("accept", qp_num=1) and active.errno("accept", bare=1)
        if qps:
            includes(active.call("query_qp"), qp_state=QpState.ERR)
        stay_quiet(active, passive)


@both_families
def test_server_that_has_missed_the_withdrawal_is_rejected(stage):
    active, passive = carry_on(stage.client(stage.near), stage.listener(stage.far), "requested", qps=True)
    with stage.far.dropping("rej"):
        withdraw(active)
        stay_quiet(passive)
    passive.accept()
    passive.expect(Event.REJECTED)
    stay_quiet(active, passive)


@both_families
def test_request_to_a_dead_host_is_withdrawn(stage):
    active = stage.client(stage.near)
    with stage.dead(stage.far):
        active.call("connect", qp_num=1)
        withdraw(active)
        sent = stage.near.counter("tx_msgs/req")
        stay_quiet(active, seconds=1)
        equal(stage.near.counter("tx_msgs/req"), sent)


@ours_only
def test_no_event_follows_a_final_one_and_passive_ids_are_as_in_c(stage):
    listener = stage.listener(stage.far)
    rejected, _ = carry_on(stage.client(stage.near), listener, "rejected")
    rejected.errno("disconnect")
    active, passive = carry_on(stage.client(stage.near), listener, "requested")
    passive.call("disconnect")
    stay_quiet(rejected, active, passive)
    passive.accept()
    active.finish(passive)


@ours_only
def test_no_event_follows_unreachable_or_our_own_rejection(stage):
    listener = stage.listener(stage.far)
    active, _ = carry_on(stage.client(stage.near), listener, "accepted")
    active.expect(Event.CONNECT_RESPONSE)
    active.call("reject")
    active.errno("disconnect")
    stay_quiet(active)
    active.call("destroy")

    active, passive = carry_on(stage.client(stage.near, 7001), stage.listener(stage.far, 7001), "requested")
    stage.near.pin_neighbour(stage.far.ip, "02:00:00:00:00:99")
    active.expect(Event.UNREACHABLE)
    stage.repair()
    active.pending()
    stage.here.events[active.index].clear()
    active.call("disconnect")
    passive.expect(Event.REJECTED)
    stay_quiet(active)


@ours_only
def test_withdrawal_races_with_the_reply(stage):
    listener = stage.listener(stage.far)
    listener.call("behave", proceed_as=5)
    outcomes = []
    for number in range(40):
        active = stage.client(stage.near).with_qp()
        active.call("connect")
        active.pending(number / 2000)
        active.call("disconnect")
        outcomes.append(Event(active.next_event()["type"]))
        if outcomes[-1] == Event.ESTABLISHED:
            active.expect(Event.DISCONNECTED)
        equal(active.pending(0.02), [])
        active.call("destroy")
    assert set(outcomes) <= {Event.ESTABLISHED, Event.CONNECT_ERROR}, outcomes
    print(f"# {outcomes.count(Event.CONNECT_ERROR)} of {len(outcomes)} were withdrawn in time")


@ours_only
def test_program_sees_no_reply_that_it_has_not_read(stage):
    with ucma.File() as client, ucma.File() as server:
        active = client.routed()
        active.connect(server.listen()).accept()
        assert client.poll(client.patience)
        active.call("DISCONNECT")
        includes(client.expect("CONNECT_ERROR"), status=-ECONNABORTED)
        server.expect("REJECTED")
        equal(client.poll(0.2), 0)


@ours_only
@both_families
def test_iwarp_request_is_withdrawn(stage):
    listener, active = stage.here.listen(W, stage.at(W)), stage.here.routed(stage.at(W), W)
    _, passive = carry_on(active, listener, "requested", qps=True)
    withdraw(active)
    # A provider cannot take a request back, so the server may get as far as connecting.
    if passive.errno("accept", qp_num=passive.qp_num) == 0:
        passive.expect(Event.ESTABLISHED)
        passive.expect(Event.DISCONNECTED)
    stay_quiet(active)
